// Gathering and scattering. TFLite's indices must not be negative.
#include "formats/tflite/write/mapping.hpp"
#include "passes/opset/tools.hpp"

namespace netgraft::tflite {
namespace {

/// The GPU takes only a vector of indices.
Outputs gather(Mapping& c) {
  Value* x = c.input();
  const int64_t axis = c.axis(0);
  Value* indices = c.input(1);
  if (const auto index = constant_ints(indices); index && index->size() == 1 && indices->rank() <= 1) {
    Value* part = c.slice(x, axis, index->at(0), index->at(0) == -1 ? INT64_MAX : index->at(0) + 1);
    return indices->rank() == 0 ? c.squeeze(part, {axis}) : part;
  }
  Value* places = c.cast(indices, DType::Int32);
  if (!opset::is_never_negative(indices))
    places = opset::from_front(c, places, c.cast(size_of(c, x, axis), DType::Int32));
  const auto sizes = c.output()->type.fixed_shape();
  if (!sizes || !places->constant || places->rank() == 1) return c.emit("GATHER", {x, places}, {{"axis", axis}});
  return c.reshape(c.gather(x, flattened(c, places), axis), c.ints(*sizes));
}

/// Of several updates for one element the last counts, as it does in ONNX Runtime.
Outputs scatter(Mapping& c) {
  static const std::map<std::string, std::pair<std::string_view, std::string_view>> reductions{
      {"add", {"UNSORTED_SEGMENT_SUM", "Add"}},
      {"mul", {"UNSORTED_SEGMENT_PROD", "Mul"}},
      {"max", {"UNSORTED_SEGMENT_MAX", "Max"}},
      {"min", {"UNSORTED_SEGMENT_MIN", "Min"}}};
  Value* x = flattened(c, c.input());
  Value* updates = flattened(c, c.input(2));
  Value* places = c.cast(flattened(c, spellings::scattered_places(c)), DType::Int32);
  const auto by_place = [&](std::string_view op, Value* values) {
    return c.emit_as({values->dtype(), x->type.shape}, op, {values, places, c.cast(size_of(c, x, 0), DType::Int32)});
  };
  const std::string reduction = c.attributes.text("reduction", "none");
  Value* y = nullptr;
  if (reduction == "none") {
    Value* count = size_of(c, x, 0);
    Value* sources = c.cast(c.op("Add", {positions(c, size_of(c, updates, 0)), count}), DType::Int32);
    Value* chosen = c.op("Max", {by_place("UNSORTED_SEGMENT_MAX", sources), c.cast(positions(c, count), DType::Int32)});
    y = c.emit_as(x->type, "GATHER", {c.concat({x, updates}, 0), chosen}, {{"axis", 0}});
  } else {
    require(reductions.contains(reduction), "there is no reduction '{}'", reduction);
    require(x->dtype() != DType::Int64, "TFLite combines updates only for float32 and int32");
    y = c.op(reductions.at(reduction).second, {x, by_place(reductions.at(reduction).first, updates)});
  }
  return reshape_to(c, y, c.sizes_of(c.input(), all_axes(c.input())));
}

Outputs nonzero(Mapping& c) {
  Value* x = c.cast(c.input(), DType::Bool);
  require(x->rank() > 0, "a scalar is not supported");
  return c.transpose(c.emit_as({DType::Int64, Shape{c.output()->dim(1), x->rank()}}, "WHERE", {x}), {1, 0});
}

}  // namespace

Mappers indexing_mappers() {
  static constexpr auto kMappers = std::to_array<Mapper>({
      {"Gather", gather, Takes::Codes},
      {"ScatterElements ScatterND", scatter},
      {"NonZero", nonzero, Takes::Anything},
  });
  return kMappers;
}

}  // namespace netgraft::tflite
