// Hash tables, as ONNX-ML's LabelEncoder. The reader has given each table its keys and values as inputs.
#include "formats/tensorflow/read/ops/lookup.hpp"

#include <algorithm>
#include <array>

#include "builder/indexing.hpp"
#include "builder/tensors.hpp"
#include "formats/tensorflow/read/ops/families.hpp"
#include "formats/tensorflow/read/regions.hpp"

namespace netgraft::tensorflow {
namespace {

/// It stands for its keys.
Outputs table(Context& c) {
  // These name the table, or restate the types of its content.
  for (const char* name : {"container", "shared_name", "use_node_name_sharing", "key_dtype", "value_dtype"})
    c.ignore(name);
  return flattened(c, c.input(0));
}

Outputs find(Context& c) {
  c.ignore("Tout");  // That of the values.
  const Node* source = past_identities(c.source().input(0))->producer();
  require(source != nullptr && source->op.starts_with("HashTable"), "its table must be known when converting");
  return look_up(c, c.constant_input(0, "keys"), c.lowered(source->input(1)), c.input(1), c.input(2));
}

Outputs table_size(Context& c) { return c.integer(distinct_count(c.constant_input(0, "keys"))); }

}  // namespace

Value* look_up(Builder& b, const Tensor& keys, Value* values, Value* queries, Value* fallback) {
  const bool has_texts = keys.dtype() == DType::String;
  require(has_texts || !is_float(keys.dtype()), "keys of type {} are not supported", keys.dtype());
  Value* choices = b.concat({flattened(b, values), b.reshape(fallback, Ints{1})}, 0);
  if (keys.count() == 0) return b.fill(b.shape_of(queries), as_scalar(b, choices));

  Attributes attributes{{"values_int64s", axis_range(0, keys.count())}, {"default_int64", keys.count()}};
  attributes.set(has_texts ? Attribute("keys_strings", keys.strings()) : Attribute("keys_int64s", keys.ints()));
  Node& places = *b.begin("LabelEncoder", {has_texts ? queries : b.cast(queries, DType::Int64)}, 1, attributes);
  places.domain = "ai.onnx.ml";
  places.output()->type = {DType::Int64, queries->type.shape};
  return b.gather(choices, places.output());
}

int64_t distinct_count(const Tensor& keys) {
  const auto distinct = [](auto items) {
    std::ranges::sort(items);
    return std::ranges::unique(items).begin() - items.begin();
  };
  return keys.dtype() == DType::String ? distinct(keys.strings()) : distinct(keys.ints());
}

Family lookup_ops() {
  static constexpr auto kTranslators = std::to_array<Translator>({
      {"HashTable", table},
      {"HashTableV2", table},
      {"LookupTableFind", find},
      {"LookupTableFindV2", find},
      {"LookupTableSize", table_size},
      {"LookupTableSizeV2", table_size},
  });
  return kTranslators;
}

}  // namespace netgraft::tensorflow
