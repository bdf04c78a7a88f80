#include "formats/tflite/write/options.hpp"

#include <flatbuffers/minireflect.h>

#include <map>

#include "support/text.hpp"

namespace netgraft::tflite {
namespace {

/// Most tables are called as their operator is.
bool is_table_for(std::string_view table, std::string_view op) {
  static const std::map<std::string_view, std::string_view> others{
      {"AVERAGE_POOL_2D", "Pool2D"}, {"MAX_POOL_2D", "Pool2D"},
      {"MEAN", "Reducer"},           {"SUM", "Reducer"},
      {"REDUCE_MAX", "Reducer"},     {"REDUCE_MIN", "Reducer"},
      {"REDUCE_PROD", "Reducer"},    {"RANDOM_STANDARD_NORMAL", "Random"},
      {"RANDOM_UNIFORM", "Random"}};
  if (others.contains(op)) return others.at(op) == table;
  std::string letters(op);
  std::erase(letters, '_');
  return uppercase(table) == letters;
}

}  // namespace

std::pair<fb::Options, flatbuffers::Offset<void>> add_options(flatbuffers::FlatBufferBuilder& builder,
                                                              std::string_view op, const Attributes& attributes) {
  const flatbuffers::TypeTable& members = *fb::OptionsTypeTable();
  for (size_t member = 1; member < members.num_elems; ++member) {
    if (!is_table_for(members.names[member], op) || op == "RESHAPE") continue;
    const flatbuffers::TypeTable& table = *members.type_refs[members.type_codes[member].sequence_ref]();
    const flatbuffers::uoffset_t start = builder.StartTable();
    for (size_t index = 0; index < table.num_elems; ++index) {
      const char* name = table.names[index];
      if (!attributes.has(name)) continue;
      const auto field = flatbuffers::FieldIndexToOffset(static_cast<flatbuffers::voffset_t>(index));
      const auto type = static_cast<flatbuffers::ElementaryType>(table.type_codes[index].base_type);
      if (type == flatbuffers::ET_FLOAT) {
        builder.AddElement(field, static_cast<float>(attributes.real(name)));
      } else if (type == flatbuffers::ET_INT) {
        builder.AddElement(field, static_cast<int32_t>(attributes.integer(name)));
      } else {
        builder.AddElement(field, static_cast<uint8_t>(attributes.integer(name)));
      }
    }
    return {static_cast<fb::Options>(members.values[member]), builder.EndTable(start)};
  }
  return {fb::Options::NONE, 0};
}

}  // namespace netgraft::tflite
