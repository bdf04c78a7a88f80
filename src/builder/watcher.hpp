// Lets the code that changes input sizes follow a translation node by node, whichever frontend makes it.
#pragma once

#include "builder/builder.hpp"

namespace netgraft {

class LoweringWatcher {
 public:
  virtual ~LoweringWatcher() = default;

  /// A builder has made `node`. Its operands and attributes may still be changed.
  virtual void before_inference(Node& node) = 0;
  /// It has its types now, and isn't folded yet.
  virtual void after_inference(const Node& node) = 0;
  /// An operator of the source has been translated. Operands and results may be null.
  virtual void after_translation(const std::shared_ptr<const Origin>& origin, const Values& operands,
                                 const Values& results) = 0;
  /// See stated_image_sizes().
  virtual Value* before_resizing(Builder& b, Value* image, Value* sizes) = 0;
};

/// For the sizes that a source gives an image of [N, C, ...]. They depend on the watcher, if there is one, so a
/// translator asks before it chooses a way to resize.
Value* stated_image_sizes(Builder& b, Value* image, Value* sizes);

/// The watcher of this thread, or null.
LoweringWatcher* lowering_watcher();

/// Sets the watcher of this thread, which may be null, for as long as it lives.
class Watching {
 public:
  explicit Watching(LoweringWatcher* watcher);
  Watching(const Watching&) = delete;
  Watching& operator=(const Watching&) = delete;
  ~Watching();

 private:
  LoweringWatcher* outer_;
};

}  // namespace netgraft
