#include "formats/keras/read/lambda/lambda.hpp"

#include <absl/strings/escaping.h>

#include <algorithm>
#include <array>

#include "formats/keras/read/lambda/evaluator.hpp"
#include "formats/keras/read/lambda/library.hpp"
#include "formats/keras/read/ops/families.hpp"
#include "frontend/lowering.hpp"

namespace netgraft::keras {
namespace {

using python::Heap;
using python::Object;
using python::Objects;

constexpr size_t kLongestCode = 1 << 18;

/// Before Keras 2.1 each byte was written as the character of its number.
std::string marshalled_bytes(const std::string& text) {
  require(text.size() <= kLongestCode, "its bytecode is longer than {} bytes", kLongestCode);
  std::string bytes;
  if (!text.contains('\0')) {
    require(absl::Base64Unescape(text, &bytes), "its bytecode is damaged");
    return bytes;
  }
  for (size_t i = 0; i < text.size(); ++i) {
    const auto lead = static_cast<uint8_t>(text[i]);
    require(lead < 0x80 || (lead < 0xc4 && i + 1 < text.size()), "its bytecode is damaged");
    bytes += static_cast<char>(lead < 0x80 ? lead : (lead << 6U) | (static_cast<uint8_t>(text[++i]) & 0x3fU));
  }
  return bytes;
}

/// Unbound for what is more than numbers and text, so that only a use of it is refused.
Object stored_object(const Json& value, Heap& heap) {
  heap.spend(1);
  if (value.is_null()) return python::None{};
  if (value.is_boolean()) return value.get<bool>();
  if (value.is_number_float()) return value.get<double>();
  if (value.is_number()) return value.get<int64_t>();
  if (value.is_string()) return heap.text(value.get<std::string>());
  if (value.is_array()) {
    Objects items;
    for (const Json& item : value) items.push_back(stored_object(item, heap));
    return heap.sequence(python::Sequence::Kind::Stored, items);
  }
  const std::string type = text_member(value, "class_name");
  if (type == "__numpy__") return stored_object(member(member(value, "config"), "value"), heap);
  if (!type.empty() || value.contains("type")) return python::Unbound{};
  python::Keywords entries;
  for (const auto& [key, item] : value.items()) entries[heap.text(key)] = stored_object(item, heap);
  return heap.dict(entries);
}

/// The name under which the tables know a function of Keras or TensorFlow. Empty for the user's own.
std::string library_name(std::string_view module, std::string_view name) {
  const std::string_view package = module.substr(0, module.find('.'));
  if (package != "keras" && package != "tf_keras" && package != "tensorflow") return "";
  // Such a one was written inside the library, and its bytecode says what it does.
  if (name == "<lambda>") return "";
  if (module.ends_with("activations")) return fmt::format("activations.{}", name);
  if (module.ends_with("backend")) return fmt::format("K.{}", name);
  if (module.starts_with("keras.") && module.contains(".ops")) return fmt::format("ops.{}", name);
  if (module.starts_with("tensorflow.python.ops.") && !module.contains("image")) return fmt::format("tf.{}", name);
  return fmt::format("{}.{}", module, name);
}

/// A layer's function with its defaults and closure, from any of the forms in which Keras has stored them.
class StoredFunction {
 public:
  explicit StoredFunction(const Json& config) {
    const Json& stored = member(config, "function");
    const std::string type = text_member(stored, "class_name");
    if (type == "__lambda__") {
      // Keras 2's .keras files have the three as a list.
      const Json& details = member(stored, "config");
      if (details.contains("value")) {
        read_code(details["value"], "");
      } else {
        read_code(Json::array({member(details, "code"), member(details, "defaults"), member(details, "closure")}), "");
      }
    } else if (!type.empty()) {
      read_name(text_member(stored, "module"), text_member(stored, "config"));
    } else if (text_member(config, "function_type") == "function") {
      read_name(text_member(config, "module"), text_member(config, "function"));
    } else {
      read_code(stored.is_array() ? stored : Json::array({stored, nullptr, nullptr}), text_member(config, "module"));
    }
  }

  void check() {
    if (callable.is<python::Name>()) return python::require_known_name(callable.as<python::Name>().path);
    python::check_opening(codes_.front(), heap);
  }

  bool takes(std::string_view parameter) const {
    if (callable.is<python::Name>()) return false;
    const python::Code& code = codes_.front();
    return std::ranges::contains(std::span(code.variables).first(code.positional_count), parameter);
  }

  Heap heap;
  Object callable;

 private:
  void read_name(std::string_view module, std::string_view name) {
    const std::string path = library_name(module, name);
    require(!path.empty(), "the file holds only the name of its function, '{}'", name);
    callable = python::Name{heap.text(path)};
  }

  void read_code(const Json& parts, std::string_view module) {
    require(parts.is_array() && parts.size() == 3 && parts[0].is_string(), "its function is not stored as bytecode");
    codes_ = python::unmarshal(heap.text(marshalled_bytes(parts[0].get<std::string>())), heap);
    // The bytecode of a library's function would refer to that library's private names.
    if (!library_name(module, codes_.front().name).empty()) return read_name(module, codes_.front().name);
    python::Function* function = heap.function(&codes_.front());
    for (const Json& value : parts[1]) function->defaults.push_back(stored_object(value, heap));
    for (const Json& value : parts[2]) function->closure.push_back(heap.variable(stored_object(value, heap)));
    callable = function;
  }

  std::deque<python::Code> codes_;
};

/// What the layer was called with: a tensor, or a list or dict of them.
Object call_argument(Context& c, const std::string& name, Heap& heap) {
  if (Value* x = operand(c, name)) return x;
  const std::string prefix = name + '.';
  if (length_of(c, name) || is_given(c, item_name(name, 0))) {
    Objects items;
    while (items.size() < length_of(c, name).value_or(0) || is_given(c, item_name(name, items.size())))
      items.push_back(call_argument(c, item_name(name, items.size()), heap));
    return heap.list(items);
  }
  python::Keywords entries;
  for (const std::string& other : c.strings_attr(kOperandNames)) {
    if (other.starts_with(prefix)) entries[heap.text(other.substr(prefix.size()))] = operand(c, other);
  }
  require(!entries.empty(), "it is called with something other than tensors");
  return heap.dict(entries);
}

void collect_results(const Object& result, Values& tensors, Heap& heap, int depth) {
  heap.spend(1);
  require(depth <= python::kDeepestNesting, "its result is nested too deeply");
  if (!result.is<python::Sequence>()) {
    require(result.is<Value*>(), "its function returns {}, and not tensors", result.describe());
    return tensors.push_back(result.as<Value*>());
  }
  for (const Object& item : result.items()) collect_results(item, tensors, heap, depth + 1);
}

Values evaluated(Context& c, const Json& config) {
  StoredFunction function(config);
  Heap& heap = function.heap;
  require(!is_given(c, "1"), "it is called with more than one argument");
  const Object input = call_argument(c, "0", heap);
  python::Keywords keywords;
  for (const auto& [name, value] : member(config, "arguments").items()) {
    const Object argument = stored_object(value, heap);
    require(!argument.is<python::Unbound>(), "its argument '{}' is an object that the file doesn't hold whole", name);
    keywords[heap.text(name)] = argument;
  }
  if (function.takes("training")) keywords["training"] = false;
  if (function.takes("mask")) {
    require(input.is<Value*>(), "its function takes the masks of several inputs");
    Value* mask = c.optional_input(c.strings_attr(kOperandNames).size());
    keywords["mask"] = mask != nullptr ? Object(mask) : Object();
  }
  python::Tracer tracer(c, heap, member(config, "may_be_tensorflow_1") == true);
  Values results;
  collect_results(python::Evaluator(tracer).call(function.callable, {input}, keywords), results, heap, 0);
  require(results.size() == 1 || !c.flag(kGivesOneTensor), "its function returns {} tensors, where one is needed",
          results.size());
  return results;
}

Outputs lambda_layer(Context& c) {
  // The others restate the function's arguments, for operator libraries.
  for (const Attribute& attribute : c.source().attributes) c.ignore(attribute.name);
  return reading_json("its function is not as Keras stores it",
                      [&] { return evaluated(c, parse_model_json(c.text_attr(kFunction))); });
}

/// Keras 2.3.0-tf came with TensorFlow 2.2. Earlier releases ran on TensorFlow 1 as well, or only there.
bool may_be_for_tensorflow_1(std::string_view release) {
  constexpr auto kEarly = std::to_array<std::string_view>({"0.3.", "1.", "2.0.", "2.1.", "2.2.", "2.3."});
  return release != "2.3.0-tf" && std::ranges::any_of(kEarly, [&](auto start) { return release.starts_with(start); });
}

/// JSON has no NaN or infinity, but Python's words for them are read back.
std::string dumped(const Json& value) {
  if (value.is_number_float() && !std::isfinite(value.get<double>()))
    return std::isnan(value.get<double>()) ? "NaN" : value > 0 ? "Infinity" : "-Infinity";
  if (!value.is_structured()) return value.dump();
  Strings items;
  for (const auto& [key, item] : value.items())
    items.push_back(value.is_array() ? dumped(item) : fmt::format("{}:{}", Json(key).dump(), dumped(item)));
  return fmt::format("{}{}{}", value.is_array() ? '[' : '{', fmt::join(items, ","), value.is_array() ? ']' : '}');
}

}  // namespace

void attach_function(Node& node, const Layer& layer, std::string_view release) {
  Json config{{"may_be_tensorflow_1", may_be_for_tensorflow_1(release)}};
  for (const char* key : {"function", "function_type", "module", "arguments"}) config[key] = layer.option(key);
  try {
    StoredFunction(config).check();
  } catch (const Error& error) {
    node.attributes.set({kObstacleAttribute, std::string(error.what())});
    return;
  }
  node.attributes.set({kTranslatorAttribute, std::string("Lambda")});
  node.attributes.set({kFunction, dumped(config)});
}

Family lambda_layers() {
  static constexpr auto kTranslators = std::to_array<Translator>({
      {"Lambda", lambda_layer},
  });
  return kTranslators;
}

}  // namespace netgraft::keras
