// Finds a function by its name, and matches a call's arguments with its parameters.
#include "formats/keras/read/lambda/library.hpp"

#include <algorithm>
#include <array>
#include <limits>
#include <numbers>

#include "support/text.hpp"

namespace netgraft::keras::python {
namespace {

struct Alias {
  std::string_view name;
  std::string_view meaning;
};

/// The file doesn't hold a function's globals, so modules are known by what they are usually imported as.
constexpr auto kImportNames = std::to_array<Alias>({
    {"K", "K"},
    {"KB", "K"},
    {"kb", "K"},
    {"backend", "K"},
    {"keras_backend", "K"},
    {"keras", "keras"},
    {"tf_keras", "keras"},
    {"ops", "ops"},
    {"kops", "ops"},
    {"activations", "activations"},
    {"tf", "tf"},
    {"ktf", "tf"},
    {"tensorflow", "tf"},
    {"np", "np"},
    {"numpy", "np"},
    {"math", "math"},
});

/// Modules that export the same functions as another.
constexpr auto kSameModules = std::to_array<Alias>({
    {"K.backend", "K"},
    {"K.tf", "tf"},
    {"K.ops", "ops"},
    {"K.activations", "activations"},
    {"K.tensorflow_backend", "K"},
    {"keras.backend", "K"},
    {"keras.ops", "ops"},
    {"keras.activations", "activations"},
    {"ops.nn", "ops"},
    {"ops.numpy", "ops"},
    {"ops.linalg", "ops"},
    {"tf.keras", "keras"},
    {"tf.python", "tf"},
    {"tf.math", "tf"},
    {"tf.nn", "tf"},
    {"tf.linalg", "tf"},
    {"tf.dtypes", "tf"},
    {"tf.compat.v2", "tf"},
});

/// Keywords of TensorFlow 1.
constexpr auto kOldKeywords = std::to_array<Alias>({
    {"keep_dims", "keepdims"},
    {"reduction_indices", "axis"},
    {"dim", "axis"},
    {"dimension", "axis"},
    {"squeeze_dims", "axis"},
});

std::string_view meaning_in(std::span<const Alias> aliases, std::string_view name, std::string_view fallback) {
  const auto found = std::ranges::find(aliases, name, &Alias::name);
  return found != aliases.end() ? found->meaning : fallback;
}

const std::map<std::string_view, const Signature*>& signatures_by_function() {
  static const std::array kFamilies{backend_signatures(), keras_ops_signatures(), python_signatures(),
                                    tensorflow_signatures()};
  static const auto kIndex = [] {
    std::map<std::string_view, const Signature*> index;
    for (const Signature& signature : kFamilies | std::views::join) {
      for (const std::string_view function : signature.functions)
        ensure(index.emplace(function, &signature).second, "a function has two signatures");
    }
    return index;
  }();
  return kIndex;
}

std::optional<Object> library_constant(std::string_view path) {
  const std::string_view module = path.substr(0, path.rfind('.'));
  const std::string_view name = path.substr(path.rfind('.') + 1);
  if (module == "np" || module == "math") {
    if (name == "pi") return std::numbers::pi;
    if (name == "e") return std::numbers::e;
    if (name == "inf") return std::numeric_limits<double>::infinity();
  }
  if (module == "np" || module == "tf") {
    if (name == "newaxis") return None{};
    const auto dtype = dtype_named(name);
    if (dtype && is_arithmetic(*dtype) && name_of(*dtype) == name) return name_of(*dtype);
  }
  if (module == "tf.image.ResizeMethod") {
    if (name == "AREA") return std::string_view("area");
    if (name == "BICUBIC") return std::string_view("bicubic");
    if (name == "BILINEAR") return std::string_view("bilinear");
    if (name == "NEAREST_NEIGHBOR") return std::string_view("nearest");
  }
  return std::nullopt;
}

std::string translator_named_like(std::string_view function) {
  if (!function.starts_with("ops.")) return std::string(function);
  std::string op = "ops.";
  for (const std::string_view word : split(function.substr(op.size()), '_')) {
    op += static_cast<char>(word[0] - 'a' + 'A');
    op += word.substr(1);
  }
  return op;
}

}  // namespace

Call::Call(Tracer& into, std::string_view called, const Signature& signature, const Objects& arguments,
           const Keywords& keywords)
    : tracer(into), function(called), signature_(signature) {
  size_t taken = 0;
  for (const Parameter& parameter : signature.parameters) {
    if (parameter.name.starts_with('*')) {
      values_[parameter.name] = tracer.heap.tuple({arguments.begin() + taken, arguments.end()});
      taken = arguments.size();
    } else if (taken < arguments.size()) {
      values_[parameter.name] = arguments[taken++];
    }
  }
  require(taken == arguments.size(), "only {} positional arguments are supported", taken);
  for (const auto& [keyword, value] : keywords) {
    if (keyword == "name") continue;
    const std::string_view name = meaning_in(kOldKeywords, keyword, keyword);
    require(std::ranges::contains(signature.parameters, name, &Parameter::name) && !values_.contains(name),
            "the argument '{}' is not supported", keyword);
    values_[name] = value;
  }
  for (const Parameter& parameter : signature.parameters) values_.try_emplace(parameter.name, parameter.fallback);
}

Values Call::forward_n(size_t output_count) const {
  Keywords arguments;
  for (const Parameter& parameter : signature_.parameters) {
    const std::string_view own_name = arguments.empty() ? "0" : parameter.name;
    arguments[parameter.renamed.empty() ? own_name : parameter.renamed] = values_.at(parameter.name);
  }
  const std::string op = signature_.op.empty() ? translator_named_like(function) : std::string(signature_.op);
  return tracer.emit_n(op, arguments, output_count);
}

Object Call::forward_to_list(size_t output_count) const {
  require(output_count > 0, "it gives no tensor");
  const Values results = forward_n(output_count);
  return tracer.heap.list({results.begin(), results.end()});
}

Object resolve_global(std::string_view name, Heap& /*heap*/) {
  // Python 2 looks these up like any other name.
  if (name == "True" || name == "False") return name == "True";
  if (name == "None") return None{};
  if (name == "Ellipsis") return Ellipsis{};
  if (signatures_by_function().contains(name)) return Name{name};
  const std::string_view module = meaning_in(kImportNames, name, "");
  require(!module.empty(), "its code uses the name '{}', whose value is not in the file", name);
  return Name{module};
}

Object resolve_module(std::string_view module, Heap& heap) {
  const std::vector<std::string_view> parts = split(module, '.');
  constexpr auto kPackages = std::to_array<std::string_view>({"keras", "math", "numpy", "tensorflow", "tf_keras"});
  require(!parts.empty() && std::ranges::contains(kPackages, parts[0]), "its code imports '{}', which is not supported",
          module);
  Object found = resolve_global(parts[0], heap);
  for (const std::string_view part : parts | std::views::drop(1))
    found = resolve_name(fmt::format("{}.{}", found.as<Name>().path, part), heap);
  return found;
}

Object resolve_name(std::string path, Heap& heap) {
  if (const auto constant = library_constant(path)) return *constant;
  const std::string_view kept = heap.text(std::move(path));
  return Name{meaning_in(kSameModules, kept, kept)};
}

void require_known_name(std::string_view path) {
  const bool is_module = std::ranges::contains(kImportNames, path, &Alias::meaning);
  require(is_module || signatures_by_function().contains(path), "its code uses {}, which is not supported", path);
}

Object call_library(Tracer& tracer, std::string_view path, const Objects& arguments, const Keywords& keywords) {
  const auto found = signatures_by_function().find(path);
  require(found != signatures_by_function().end(), "its code calls {}, which is not supported", path);
  return in_context([&] { return fmt::format("its call of {}", path); },
                    [&] {
                      Call call(tracer, path, *found->second, arguments, keywords);
                      return found->second->evaluate != nullptr ? found->second->evaluate(call)
                                                                : Object(call.forward());
                    });
}

}  // namespace netgraft::keras::python
