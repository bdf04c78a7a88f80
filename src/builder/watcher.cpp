#include "builder/watcher.hpp"

#include <utility>

namespace netgraft {
namespace {

thread_local LoweringWatcher* current = nullptr;

}  // namespace

LoweringWatcher* lowering_watcher() { return current; }

Value* stated_image_sizes(Builder& b, Value* image, Value* sizes) {
  return current != nullptr ? current->before_resizing(b, image, sizes) : sizes;
}

Watching::Watching(LoweringWatcher* watcher) : outer_(std::exchange(current, watcher)) {}

Watching::~Watching() { current = outer_; }

}  // namespace netgraft
