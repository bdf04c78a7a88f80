#include "formats/tflite/read/options.hpp"

#include <flatbuffers/flexbuffers.h>
#include <flatbuffers/minireflect.h>

#include "formats/tensorflow/read/lone_node.hpp"
#include "frontend/lowering.hpp"

namespace netgraft::tflite {
namespace {

using flatbuffers::Table;

template <typename T>
const flatbuffers::Vector<T>* list_at(const Table& table, flatbuffers::voffset_t field) {
  return table.GetPointer<const flatbuffers::Vector<T>*>(field);
}

AttributeValue field_of(const Table& table, flatbuffers::voffset_t field, flatbuffers::TypeCode code) {
  using enum flatbuffers::ElementaryType;
  const auto type = static_cast<flatbuffers::ElementaryType>(code.base_type);
  if (code.is_repeating != 0) {
    if (type == ET_FLOAT) return std::ranges::to<Reals>(items_of(list_at<float>(table, field)));
    if (type == ET_UCHAR) return ints_of(list_at<uint8_t>(table, field));
    return type == ET_LONG ? ints_of(list_at<int64_t>(table, field)) : ints_of(list_at<int32_t>(table, field));
  }
  if (type == ET_STRING) return text_of(table.GetPointer<const flatbuffers::String*>(field));
  if (type == ET_FLOAT) return double{table.GetField<float>(field, 0)};
  if (type == ET_LONG) return table.GetField<int64_t>(field, 0);
  return type == ET_INT ? int64_t{table.GetField<int32_t>(field, 0)} : int64_t{table.GetField<uint8_t>(field, 0)};
}

/// Of the member of a union that has this number.
void add_fields(const flatbuffers::TypeTable& members, int64_t number, const void* content, Attributes& attributes) {
  const int64_t member = flatbuffers::LookupEnum(number, members.values, members.num_elems);
  if (content == nullptr || member <= 0 || std::cmp_greater_equal(member, members.num_elems)) return;
  const flatbuffers::TypeTable& type = *members.type_refs[members.type_codes[member].sequence_ref]();
  const auto& table = *static_cast<const Table*>(content);
  const size_t stored_count = (flatbuffers::ReadScalar<flatbuffers::voffset_t>(table.GetVTable()) / 2) - 2;
  for (size_t index = 0; index < std::min<size_t>(stored_count, UINT8_MAX); ++index) {
    const auto field = flatbuffers::FieldIndexToOffset(static_cast<flatbuffers::voffset_t>(index));
    if (!table.CheckField(field)) continue;
    // One that a later schema has added stays unread, and so is refused.
    attributes.set(index < type.num_elems ? Attribute(type.names[index], field_of(table, field, type.type_codes[index]))
                                          : Attribute(fmt::format("option_{}", index), std::string("unknown")));
  }
}

void add_entries(const flexbuffers::Map& map, Attributes& attributes) {
  for (size_t i = 0; i < map.size(); ++i) {
    const std::string name = map.Keys()[i].AsKey();
    const flexbuffers::Reference value = map.Values()[i];
    // Those are notes for TensorFlow's converter, such as _output_quantized.
    if (name.starts_with('_')) continue;
    if (value.IsFloat()) {
      attributes.set({name, value.AsDouble()});
    } else if (value.IsIntOrUint() || value.IsBool()) {
      attributes.set({name, value.AsInt64()});
    } else {
      attributes.set({name, value.IsString() ? value.AsString().str() : std::string("no number or text")});
    }
  }
}

Attributes custom_options(const std::string& name, std::string_view content) {
  // MediaPipe stores the C struct of the builtin operator that is most alike.
  if (name == "Convolution2DTransposeBias" || name == "MaxPoolingWithArgmax2D" || name == "MaxUnpooling2D") {
    Ints numbers;
    for (size_t i = 0; i < content.size() / sizeof(int32_t); ++i) numbers.push_back(load<int32_t>(content.data(), i));
    return {{"parameters", numbers}};
  }
  if (content.empty()) return {};
  // A copy is aligned. The zero ends a key that runs to the end, which the verifier lets through.
  std::vector<uint8_t> bytes(content.begin(), content.end());
  bytes.push_back(0);
  std::vector<uint8_t> visited;
  if (!flexbuffers::VerifyBuffer(bytes.data(), content.size(), &visited))
    return {{"custom_options", Tensor::owning(DType::UInt8, {std::ssize(content)}, std::string(content))}};
  const flexbuffers::Reference root = flexbuffers::GetRoot(bytes.data(), content.size());
  Attributes attributes;
  if (root.IsMap()) {
    add_entries(root.AsMap(), attributes);
  } else if (name.starts_with("Flex") && root.IsUntypedVector()) {
    attributes = tensorflow::attributes_of_node(root.AsVector()[1].AsString().str());
  } else {
    attributes.set({"custom_options", Tensor::owning(DType::UInt8, {std::ssize(content)}, std::string(content))});
  }
  return attributes;
}

}  // namespace

Attributes options_of(const File& file, const fb::Operator& op) {
  if (file.is_custom(op)) {
    const FileRange content = file.bytes(op.custom_options(), op.custom_options_offset(), op.custom_options_size());
    return custom_options(file.operator_name(op), content.read().view);
  }
  Attributes attributes;
  add_fields(*fb::OptionsTypeTable(), std::to_underlying(op.options_type()), op.options(), attributes);
  add_fields(*fb::MoreOptionsTypeTable(), std::to_underlying(op.more_options_type()), op.more_options(), attributes);
  return attributes;
}

}  // namespace netgraft::tflite
