#include "driver/registry.hpp"

#include <algorithm>

#include "formats.hpp"
#include "platform/error.hpp"
#include "support/text.hpp"

namespace netgraft {
namespace {

/// A file goes to the first that recognises it.
std::vector<Format>& registered() {
  static std::vector<Format> list{
      huggingface_format(),  //
      tflite_format(),       //
      tfjs_format(),         //
      torch_format(),        //
      keras_format(),        //
      caffe_format(),        //
      tensorflow_format(),   //
      paddle_format(),       //
      onnx_format(),         //
      tensorrt_format(),     //
  };
  return list;
}

template <typename Entry>
const Entry& entry_named(const std::vector<const Entry*>& entries, std::string_view given) {
  const std::string name = lowercase(given);
  Strings names;
  for (const Entry* entry : entries) {
    if (entry->name == name || (entry->alias == name && !name.empty())) return *entry;
    if (!std::ranges::contains(names, entry->name)) names.emplace_back(entry->name);
  }
  throw UsageError(fmt::format("'{}' is not one of {}", given, quoted_list(names)));
}

}  // namespace

std::span<const Format> formats() { return registered(); }

void register_format(Format format) { registered().push_back(std::move(format)); }

std::vector<const Frontend*> frontends() {
  std::vector<const Frontend*> found;
  for (const Format& format : formats()) {
    if (format.frontend) found.push_back(&*format.frontend);
  }
  return found;
}

std::vector<const Target*> targets() {
  std::vector<const Target*> found;
  for (const Format& format : formats()) {
    for (const Target& target : format.targets) found.push_back(&target);
  }
  return found;
}

const Frontend& frontend_named(std::string_view name) { return entry_named(frontends(), name); }
const Target& target_named(std::string_view name) { return entry_named(targets(), name); }

const Target& variant_named(std::string_view name) {
  std::vector<const Target*> variants = targets();
  std::erase_if(variants, [](const Target* target) { return target->variant_of.empty(); });
  return entry_named(variants, name);
}

const Target& target_for(const Path& output) {
  const std::string extension = lowercase(output.extension().string());
  Strings known;
  for (const Target* target : targets()) {
    if (std::ranges::contains(target->extensions, extension)) return *target;
    known.insert(known.end(), target->extensions.begin(), target->extensions.end());
  }
  throw UsageError(
      fmt::format("'{}' doesn't end in any of {}; say what to write with --to", output.string(), quoted_list(known)));
}

const Frontend& native_frontend() {
  const std::vector<const Frontend*> all = frontends();
  return **std::ranges::find_if(all, &Frontend::is_native);
}

const Target& native_target() { return target_named(native_frontend().name); }

}  // namespace netgraft
