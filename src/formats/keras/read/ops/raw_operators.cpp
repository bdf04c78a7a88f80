// TensorFlowOpLayer, in which TensorFlow 2.0 to 2.3 kept one node of a graph.
#include <absl/strings/escaping.h>

#include <array>

#include "formats/keras/read/ops/families.hpp"
#include "support/text.hpp"

namespace netgraft::keras {
namespace {

constexpr std::string_view kNodeAttributes = "node_def.attr.";

std::string from_base64(const std::string& text) {
  std::string bytes;
  require(absl::Base64Unescape(text, &bytes), "'{}' is not base64", text);
  return bytes;
}

DType tensorflow_dtype(std::string_view name) {
  if (name == "DT_FLOAT") return DType::Float32;
  if (name == "DT_DOUBLE") return DType::Float64;
  if (name == "DT_HALF") return DType::Float16;
  const auto dtype = name.starts_with("DT_") ? dtype_named(name.substr(3)) : std::nullopt;
  require(dtype.has_value(), "the type {} is not supported", name);
  return *dtype;
}

/// An attribute of a NodeDef, which protobuf's JSON gives as `key`.`kind`, with 64-bit integers as text.
void add_node_attribute(Context& c, const std::string& name, const std::string& key, Attributes& attributes) {
  const auto integer = [&](const std::string& text) {
    const auto value = parse_integer(text);
    require(value.has_value(), "its attribute {} is not a number", key);
    return *value;
  };
  const std::string_view kind = std::string_view(name).substr(kNodeAttributes.size() + key.size());
  if (kind == ".i") attributes.set({key, integer(c.text_attr(name))});
  if (kind == ".b") attributes.set({key, c.flag(name)});
  if (kind == ".f") attributes.set({key, number(c, name)});
  if (kind == ".s") attributes.set({key, from_base64(c.text_attr(name))});
  if (kind == ".type") attributes.set({key, tensorflow_dtype(c.text_attr(name))});
  if (kind != ".list.i") return;
  Ints values;
  for (const std::string& item : c.strings_attr(name)) values.push_back(integer(item));
  attributes.set({key, values});
}

Outputs raw_operator(Context& c) {
  Attributes attributes;
  for (const Attribute& attribute : c.source().attributes) {
    const std::string& name = attribute.name;
    if (!name.starts_with(kNodeAttributes)) continue;
    const std::string key =
        name.substr(kNodeAttributes.size(), name.find('.', kNodeAttributes.size()) - kNodeAttributes.size());
    // Those with an underscore are TensorFlow's own notes.
    if (key.starts_with('_')) c.ignore(name);
    if (!key.starts_with('_')) add_node_attribute(c, name, key, attributes);
  }
  c.ignore("node_def.name");
  c.ignore("node_def.device");
  const Values tensors = operands(c, "0");
  require(!tensors.empty(), "it has no input");
  const DType dtype = attributes.dtype("T", tensors[0]->dtype());
  Values inputs;
  size_t taken = 0;
  for (const size_t count = c.strings_attr("node_def.input").size(); inputs.size() < count;) {
    // Constants have lost their types: floats are the operator's, and integers are too where they can be.
    if (const auto numbers = literal(c, item_name("constants", inputs.size()))) {
      const DType real = is_float(dtype) ? dtype : DType::Float32;
      const DType integer = dtype == DType::Int64 ? dtype : DType::Int32;
      inputs.push_back(c.cast(c.constant(*numbers), is_float(numbers->dtype()) ? real : integer));
    } else {
      require(taken < tensors.size(), "it has too few inputs");
      inputs.push_back(tensors[taken++]);
    }
  }
  require(taken == tensors.size(), "it has too many inputs");
  return tensorflow::translate_node(c, c.text_attr("node_def.op"), inputs, c.source().output_count(), attributes);
}

}  // namespace

Family raw_operators() {
  static constexpr auto kTranslators = std::to_array<Translator>({
      {"TensorFlowOpLayer", raw_operator},
  });
  return kTranslators;
}

}  // namespace netgraft::keras
