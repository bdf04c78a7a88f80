#include "inspect/listing.hpp"

#include <fmt/ranges.h>

#include <algorithm>

#include "onnx/extras.hpp"
#include "support/text.hpp"
#include "surgery/weights.hpp"

namespace netgraft {
namespace {

/// Without a final line feed, as Polygraphy has it.
std::string indented(std::string_view block, size_t level = 1) {
  if (block.ends_with('\n')) block.remove_suffix(1);
  const std::string tab(4 * level, ' ');
  return tab + fmt::to_string(fmt::join(split(block, '\n'), "\n" + tab));
}

template <typename Real>
std::string real_text(Real value) {
  const std::string text = fmt::to_string(value);
  return text.find_first_not_of("-0123456789") == std::string::npos ? text + ".0" : text;
}

class ArrayPrinter {
 public:
  explicit ArrayPrinter(const Tensor& tensor)
      : tensor_(tensor), bytes_(tensor.dtype() == DType::String ? Bytes() : tensor.bytes()) {}

  std::string text() {
    // The first round only finds how wide the columns are.
    block(0, 0);
    return block(0, 0);
  }

 private:
  static constexpr int64_t kMostShownWhole = 1000;
  static constexpr int64_t kEdgeItems = 3;
  static constexpr size_t kLineWidth = 75;

  std::string element(int64_t index) const {
    const DType dtype = tensor_.dtype();
    if (dtype == DType::String) return fmt::format("'{}'", tensor_.strings()[index]);
    const int bits = bit_width(dtype);
    const char* place = bytes_.data() + (index * bits / 8);
    if (is_float(dtype)) {
      double value = 0;
      decode(dtype, place, {&value, 1});
      return dtype == DType::Float64 ? real_text(value) : real_text(static_cast<float>(value));
    }
    if (is_arithmetic(dtype)) {
      int64_t value = 0;
      decode(dtype, place, {&value, 1});
      if (dtype == DType::Bool) return value != 0 ? "True" : "False";
      return is_unsigned(dtype) ? fmt::to_string(static_cast<uint64_t>(value)) : fmt::to_string(value);
    }
    if (dtype == DType::Complex64) return fmt::format("{}{:+}j", load<float>(place), load<float>(place, 1));
    if (dtype == DType::Complex128) return fmt::format("{}{:+}j", load<double>(place), load<double>(place, 1));
    const int code = (load<uint8_t>(place) >> (index * bits % 8)) & ((1 << bits) - 1);
    if (dtype == DType::Int4 || dtype == DType::Int2) return fmt::to_string(code - ((code >> (bits - 1)) << bits));
    return dtype == DType::UInt4 || dtype == DType::UInt2 ? fmt::to_string(code) : fmt::format("{:#04x}", code);
  }

  std::string block(int64_t axis, int64_t index) {
    if (axis == tensor_.rank()) {
      const std::string text = element(index);
      width_ = std::max(width_, text.size());
      return fmt::format("{:>{}}", text, width_);
    }
    const int64_t size = tensor_.shape()[axis];
    const int64_t inner_axes = tensor_.rank() - axis - 1;
    const std::string line_break = std::string(std::max<int64_t>(inner_axes, 1), '\n') + std::string(axis + 1, ' ');
    const int64_t per_line = inner_axes > 0 ? 1 : std::max<int64_t>(kLineWidth / (width_ + 1), (2 * kEdgeItems) + 1);
    std::string text = "[";
    for (int64_t i = 0, shown = 0; i < size; ++i, ++shown) {
      if (i > 0) text += shown % per_line == 0 ? line_break : " ";
      if (i == kEdgeItems && size > 2 * kEdgeItems && tensor_.count() > kMostShownWhole) {
        text += "...";
        i = size - kEdgeItems - 1;
      } else {
        text += block(axis + 1, (index * size) + i);
      }
    }
    return text + "]";
  }

  const Tensor& tensor_;
  Bytes bytes_;
  size_t width_ = 0;
};

Type with_labels(Type type, const std::string& extras) {
  const Strings labels = size_labels(extras);
  if (!type.shape || type.shape->size() != labels.size()) return type;
  for (size_t axis = 0; axis < labels.size(); ++axis) {
    Dim& size = (*type.shape)[axis];
    if (!size.is_named() && !labels[axis].empty()) size = Dim::named(labels[axis]);
  }
  return type;
}

std::string size_text(Dim size) {
  return size.is_constant() ? size.to_string() : size.is_named() ? fmt::format("'{}'", size) : "-1";
}

std::string tensor_text(const StatedTensor& tensor) {
  const Type& type = tensor.type;
  if (!type.is_known()) return tensor.name;
  if (!type.is_tensor()) return fmt::format("{} [type={}]", tensor.name, type.to_string());
  if (!type.shape) return fmt::format("{} [dtype={}]", tensor.name, type.dtype);
  Strings sizes;
  for (const Dim size : *type.shape) sizes.push_back(size_text(size));
  return fmt::format("{} [dtype={}, shape=({}{})]", tensor.name, type.dtype, fmt::join(sizes, ", "),
                     sizes.size() == 1 ? "," : "");
}

std::string braced(const Strings& items) { return fmt::format("{{{}}}", fmt::join(items, ",\n ")); }

class Lister {
 public:
  explicit Lister(const ListingOptions& options) : options_(options) {}

  std::string graph_text(const Graph& graph, size_t level) const {
    const std::string_view kind = graph.parent() == nullptr ? "Graph" : "Subgraph";
    std::string text;
    if (const std::string doc = options_.attributes ? doc_string_of(graph) : ""; !doc.empty()) {
      text += fmt::format("---- Docstring ----\n{}\n\n", doc);
    }
    Strings inputs;
    for (const Value* input : graph.inputs()) {
      if (!has_initializer(*input)) inputs.push_back(tensor_text(stated(*input)));
    }
    Strings outputs;
    for (size_t i = 0; i < graph.outputs().size(); ++i) outputs.push_back(tensor_text(stated_output(graph, i)));
    text += fmt::format("---- {} {} Input(s) ----\n{}\n\n", inputs.size(), kind, braced(inputs));
    text += fmt::format("---- {} {} Output(s) ----\n{}\n\n", outputs.size(), kind, braced(outputs));
    text += initializers_text(initializers_of(graph));
    text += fmt::format("---- {} Node(s) ----\n", graph.node_count());
    size_t index = 0;
    for (const Node* node = graph.first(); options_.layers && node != nullptr; node = node->next()) {
      text += node_text(*node, index++) + (options_.attributes ? attributes_text(*node, level) : "") + "\n";
    }
    return indented(text, level);
  }

  std::string operator()(int64_t value) const { return fmt::to_string(value); }
  std::string operator()(double value) const { return real_text(value); }
  std::string operator()(const std::string& value) const { return value; }
  std::string operator()(const Ints& values) const { return fmt::format("[{}]", fmt::join(values, ", ")); }
  std::string operator()(const Reals& values) const {
    Strings texts;
    for (const double value : values) texts.push_back(real_text(value));
    return fmt::format("[{}]", fmt::join(texts, ", "));
  }
  std::string operator()(const Strings& values) const {
    return values.empty() ? "[]" : fmt::format("['{}']", fmt::join(values, "', '"));
  }
  std::string operator()(const Tensor& value) const { return "Tensor: " + weights_text(Type::of(value), value); }
  std::string operator()(const OpaqueAttribute& value) const { return to_string(AttributeValue(value)); }

 private:
  std::string weights_text(const Type& type, const std::optional<Tensor>& content) const {
    std::string text = fmt::format("[dtype={}, shape=[{}]]", type.dtype, fmt::join(type.shape.value_or(Shape()), ", "));
    if (!options_.weights) return text;
    return text + " | Values:\n" + indented(content ? values_text(*content) : "<not read>");
  }

  std::string initializers_text(const Values& initializers) const {
    std::string text = fmt::format("---- {} Initializer(s) ----\n", initializers.size());
    if (!options_.weights && !options_.layers) return text + "\n";
    Strings items;
    for (const Value* value : initializers) {
      const Type type = stored_type(*value);
      items.push_back(options_.weights
                          ? fmt::format("Initializer | {} {}", value->name, weights_text(type, content_of(*value)))
                          : tensor_text({value->name, type}));
    }
    return text + (options_.weights && !items.empty() ? fmt::to_string(fmt::join(items, "\n\n")) : braced(items)) +
           "\n\n";
  }

  static Strings operands_text(const Values& values) {
    Strings items;
    for (const Value* value : values) {
      if (value == nullptr) {
        items.emplace_back();
      } else {
        items.push_back((has_initializer(*value) ? "Initializer | " : "") + tensor_text(stated(*value)));
      }
    }
    return items;
  }

  static std::string node_text(const Node& node, size_t index) {
    const bool two_lines = !node.inputs().empty() && node.output_count() > 0;
    const std::string results(trimmed(indented(braced(operands_text(node.outputs())), two_lines ? 1 : 0)));
    return fmt::format("Node {:<4} | {} [Op: {}]\n{}{}{}\n", index, node.name, node.op,
                       indented(braced(operands_text(node.inputs()))), two_lines ? "\n" : "",
                       indented(" -> " + results, two_lines ? 1 : 0));
  }

  std::string attributes_text(const Node& node, size_t level) const {
    std::string text;
    const auto add = [&](const std::string& name, const std::string& value) {
      text += indented(fmt::format("{}{}{} = {}", node.name, node.name.empty() ? "" : ".", name, value)) + "\n";
    };
    for (const Attribute& attribute : node.attributes) add(attribute.name, std::visit(*this, attribute.value));
    for (const Region& region : node.regions()) add(region.name, "\n" + graph_text(*region.graph, level + 2));
    return text.empty() ? text : indented("---- Attributes ----") + "\n" + text;
  }

  const ListingOptions& options_;
};

std::string opsets_text(const Opsets& opsets) {
  if (opsets.imports.empty()) return "";
  Strings others;
  for (const auto& [domain, version] : opsets.imports) {
    if (!domain.empty()) others.push_back(fmt::format("'{}': {}", domain, version));
  }
  return fmt::format(" | ONNX Opset: {}{}", opsets.version() != 0 ? fmt::to_string(opsets.version()) : "Unknown",
                     others.empty() ? "" : fmt::format(" | Other Opsets: {{{}}}", fmt::join(others, ", ")));
}

}  // namespace

StatedTensor stated(const Value& value) {
  for (const Use& use : value.uses()) {
    if (value.is_input() || !use.user->is_return()) continue;
    StatedTensor output = stated_output(use.user->graph(), use.index);
    if (output.name == value.name) return output;
  }
  return {value.name, with_labels(value.type, value.extras)};
}

StatedTensor stated_output(const Graph& graph, size_t index) {
  const GraphOutput& info = graph.output_info(index);
  const Value& value = *graph.outputs()[index];
  return {info.name.empty() ? value.name : info.name,
          with_labels(info.declared.is_known() ? info.declared : value.type, info.extras)};
}

std::string values_text(const Tensor& tensor) { return tensor.count() == 0 ? "[]" : ArrayPrinter(tensor).text(); }

std::string listing(const Model& model, const ListingOptions& options) {
  const std::string body = Lister(options).graph_text(*model.graph, 0);
  return printable(fmt::format("Name: {}{}\n\n{}", model.graph->name, opsets_text(model.opsets), trimmed(body)));
}

}  // namespace netgraft
