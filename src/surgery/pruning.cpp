#include "surgery/pruning.hpp"

#include <algorithm>
#include <array>

#include "onnx/extras.hpp"
#include "platform/error.hpp"
#include "support/log.hpp"
#include "surgery/weights.hpp"

namespace netgraft {

namespace {

constexpr int64_t kGroup = 4;

/// Calls `visit` with the four magnitudes of each group and the index of its first element, until that returns false.
/// Without its sign, a float's bit pattern orders as its magnitude does.
template <typename Bits, typename Visit>
bool all_groups(const char* data, int64_t count, int64_t stride, const Visit& visit) {
  constexpr Bits kMagnitude = std::numeric_limits<Bits>::max() >> 1;
  for (int64_t block = 0; block < count; block += kGroup * stride) {
    for (int64_t first = block; first < block + stride; ++first) {
      std::array<Bits, kGroup> sizes{};
      for (int64_t i = 0; i < kGroup; ++i) sizes[i] = load<Bits>(data, first + (i * stride)) & kMagnitude;
      if (!visit(sizes, first)) return false;
    }
  }
  return true;
}

int64_t stride_of(const Tensor& tensor, int64_t axis) {
  return element_count(std::span(tensor.shape()).subspan(axis + 1));
}

template <typename Bits>
void prune_in_place(char* data, int64_t count, int64_t stride) {
  all_groups<Bits>(data, count, stride, [&](const std::array<Bits, kGroup>& sizes, int64_t first) {
    // Of two equal ones the earlier counts as smaller. No branches: their outcome would be random.
    const auto [a, b, c, d] = sizes;
    const std::array<int, kGroup> smaller = {(b < a) + (c < a) + (d < a), (a <= b) + (c < b) + (d < b),
                                             (a <= c) + (b <= c) + (d < c), (a <= d) + (b <= d) + (c <= d)};
    for (int64_t i = 0; i < kGroup; ++i) {
      const int64_t index = first + (i * stride);
      store(data, index, static_cast<Bits>(load<Bits>(data, index) * static_cast<Bits>(smaller[i] >> 1)));
    }
    return true;
  });
}

}  // namespace

bool quantizes(const Node& node) { return node.op == "QuantizeLinear" || node.op == "TRT_FP8QuantizeLinear"; }
bool dequantizes(const Node& node) { return node.op == "DequantizeLinear" || node.op == "TRT_FP8DequantizeLinear"; }

SummedAxes::SummedAxes(const Graph& graph) {
  for (const Node* node : graph.all_nodes()) {
    if (node->is("Conv")) follow(node->input(1), 1);
    if (!node->is("Gemm") && !node->is("MatMul")) continue;
    follow(node->input(0), node->attributes.flag("transA") ? -2 : -1);
    follow(node->input(1), node->attributes.flag("transB") ? -1 : -2);
  }
}

std::optional<int64_t> SummedAxes::prunable_axis(const Value& initializer) const {
  const auto found = axes_.find(&initializer);
  const Type type = stored_type(initializer);
  if (found == axes_.end() || !is_float(type.dtype) || type.dtype == DType::Float64) return std::nullopt;
  const int64_t rank = std::ssize(*type.shape);
  if (found->second >= rank || rank == 0) return std::nullopt;
  // A vector in MatMul has only the one axis.
  const int64_t axis = normalize_axis(std::max(found->second, -rank), rank);
  return (*type.shape)[axis].value() % kGroup == 0 ? std::optional(axis) : std::nullopt;
}

void SummedAxes::follow(const Value* value, int64_t axis) {
  for (; value != nullptr && value->producer() != nullptr; value = value->producer()->input(0)) {
    const Node& node = *value->producer();
    if (node.is("Transpose")) {
      const Ints permutation = node.attributes.ints("perm", {});
      const int64_t rank = std::ssize(permutation);
      axis = rank == 0 ? -1 - axis : permutation[normalize_axis(std::max(axis, -rank), rank)];
    } else if (!node.is("Cast") && !quantizes(node) && !dequantizes(node)) {
      return;
    }
  }
  if (value != nullptr) axes_[value] = axis;
}

bool is_sparse(const Tensor& tensor, int64_t axis) {
  const auto half_zero = [](const auto& sizes, int64_t) { return std::ranges::count(sizes, 0U) >= 2; };
  const Bytes content = tensor.bytes();
  return bit_width(tensor.dtype()) == 32
             ? all_groups<uint32_t>(content.data(), tensor.count(), stride_of(tensor, axis), half_zero)
             : all_groups<uint16_t>(content.data(), tensor.count(), stride_of(tensor, axis), half_zero);
}

Tensor pruned(const Tensor& tensor, int64_t axis) {
  return Tensor::computed(tensor.dtype(), tensor.shape(), {&tensor, 1}, [tensor, axis](char* out) {
    tensor.stream([&](std::string_view piece, uint64_t offset) { std::ranges::copy(piece, out + offset); });
    const auto prune = bit_width(tensor.dtype()) == 32 ? prune_in_place<uint32_t> : prune_in_place<uint16_t>;
    prune(out, tensor.count(), stride_of(tensor, axis));
  });
}

size_t prune_weights(Model& model) {
  const SummedAxes axes(*model.graph);
  size_t count = 0;
  for (Value* value : initializers_of(*model.graph)) {
    const auto axis = axes.prunable_axis(*value);
    if (!axis || is_sparse_initializer(*value)) continue;
    std::optional<Tensor>& content = value->is_input() ? value->default_value : value->constant;
    require(content.has_value(), "'{}' can't be pruned, because its weights were stripped or ignored", value->name);
    log::verbose("Pruning '{}' along axis {}", value->name, *axis);
    content = pruned(*content, *axis);
    ++count;
  }
  return count;
}

}  // namespace netgraft
