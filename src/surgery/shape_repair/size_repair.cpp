#include "surgery/shape_repair/size_repair.hpp"

#include <algorithm>
#include <cctype>
#include <ranges>

#include "analysis/operands.hpp"
#include "analysis/traits.hpp"
#include "ir/dim_parts.hpp"
#include "platform/error.hpp"

namespace netgraft::shape_repair {
namespace {

bool is_changed(Dim old, Dim now) { return old.is_constant() && old != now; }

Value* size_from(Builder& b, const Values& values, Dim size) {
  for (Value* value : values) {
    if (value == nullptr || !value->has_rank() || !value->type.is_tensor()) continue;
    const auto found = std::ranges::find(value->shape(), size);
    if (found != value->shape().end()) return b.sizes_of(value, {found - value->shape().begin()});
  }
  return nullptr;
}

/// The nearest value that has the size is taken, unless that is an input of the model.
Value* size_from_earlier_value(Builder& b, const Node& user, Dim size) {
  for (const Node* place = &user; place != nullptr; place = place->graph().parent()) {
    if (Value* found = size_from(b, place->graph().inputs(), size)) return found;
    if (Value* found = size_from(b, place->inputs(), size)) return found;
    for (const Node* node = place->previous(); node != nullptr; node = node->previous()) {
      if (Value* found = size_from(b, node->outputs(), size)) return found;
    }
  }
  return nullptr;
}

/// The only operand whose shape has changed, if there is just one.
std::optional<size_t> only_changed(const Values& operands, const Snapshot& old) {
  std::optional<size_t> found;
  for (size_t i = 0; i < std::min(operands.size(), old.inputs.size()); ++i) {
    if (changed_axes_of(operands[i], old.inputs[i]).empty()) continue;
    if (found) return std::nullopt;
    found = i;
  }
  return found;
}

/// Whether the axis is a multiple of that of an operand, plus or minus a fixed amount.
bool is_upsampled(const Value& result, int64_t axis, const Values& operands) {
  constexpr int64_t kLargestStride = 64;
  for (const Value* operand : operands) {
    if (operand == nullptr || !operand->has_rank() || operand->rank() != result.rank()) continue;
    for (int64_t stride = 1; stride <= kLargestStride; ++stride) {
      if ((result.dim(axis) - (operand->dim(axis) * stride)).is_constant()) return true;
    }
  }
  return false;
}

}  // namespace

Value* size_value(Builder& b, const Node& user, Dim size) {
  if (size.is_constant()) return b.ints({size.value()});
  if (Value* found = size_from_earlier_value(b, user, size)) return found;
  const auto parts = parts_of(size);
  using enum DimParts::Operation;
  const std::map<DimParts::Operation, std::string_view> operators = {
      {Add, "Add"}, {Sub, "Sub"}, {Mul, "Mul"}, {FloorDiv, "Div"}};
  require(parts && operators.contains(parts->operation), "a new size of {} can't be computed here", size);
  return b.op(operators.at(parts->operation), {size_value(b, user, parts->left), size_value(b, user, parts->right)});
}

SizeRepair::SizeRepair(const Resizing& resizing, const std::vector<Type>& old_inputs,
                       const std::vector<Type>& new_inputs, bool is_translation)
    : resizing_(resizing), is_translation_(is_translation) {
  for (const auto& [old, now] : std::views::zip(old_inputs, new_inputs)) {
    if (!old.shape || !now.shape || old.shape->size() != now.shape->size()) continue;
    remember(*old.shape, *now.shape);
    Ints axes = axis_range(0, std::ssize(*old.shape));
    // With a batch of 1, a product would only name the other sizes.
    std::erase_if(axes, [&](int64_t axis) { return (*old.shape)[axis] == 1; });
    remember_counts(*old.shape, *now.shape, axes);
  }
}

void SizeRepair::remember(const Shape& old, const Shape& now) {
  Shape changed;
  for (const auto& [before, after] : std::views::zip(old, now)) {
    if (is_changed(before, after)) changed.push_back(before);
  }
  if (changed.empty()) return;
  for (const Dim size : changed) changed_sizes_.insert(size.value());
  changed_sizes_.insert(product(changed).value());
  std::erase(history_, std::pair(old, now));
  history_.emplace_back(old, now);
}

void SizeRepair::remember_counts(const Shape& old, const Shape& now, const Ints& axes) {
  for (size_t first = 0; first < axes.size(); ++first) {
    Dim count = 1;
    bool has_changed = false;
    for (const int64_t axis : axes | std::views::drop(first)) {
      if (!old[axis].is_constant()) break;
      count = count * old[axis];
      has_changed = has_changed || old[axis] != now[axis];
      if (!has_changed) continue;
      counts_.insert(count.value());
      changed_sizes_.insert(count.value());
    }
  }
}

std::vector<Shape> SizeRepair::successors(const Shape& shape, const Ints& axes) const {
  std::vector<Shape> found;
  for (const auto& [old, now] : history_ | std::views::reverse) {
    if (old.size() != shape.size()) continue;
    if (permuted(old, axes) == permuted(shape, axes) && permuted(now, axes) != permuted(shape, axes))
      found.push_back(now);
  }
  return found;
}

Factors SizeRepair::factors_of(const Value* value, const Shape& old, int64_t axis) const {
  const Factor whole{old[axis], value->dim(axis)};
  const auto axes = merged_.find(value);
  if (axes == merged_.end() || !axes->second.contains(axis)) return {whole};
  Factor total{1, 1};
  for (const Factor& factor : axes->second.at(axis)) total = {total.old * factor.old, total.now * factor.now};
  const bool adds_up = total.old == whole.old && (total.now == whole.now || !whole.now.is_named());
  return adds_up ? axes->second.at(axis) : Factors{whole};
}

bool SizeRepair::stems_from(const Node& node, std::initializer_list<std::string_view> words) const {
  if (!is_translation_) return true;
  if (!node.origin) return false;
  std::string op = node.origin->op;
  std::ranges::transform(op, op.begin(), [](unsigned char letter) { return std::tolower(letter); });
  return std::ranges::any_of(words, [&](std::string_view word) { return op.contains(word); });
}

bool SizeRepair::may_derive_from(int64_t number, int64_t old) const {
  // The smallest fraction of a size that a program is expected to work out.
  constexpr int64_t kFinestDivision = 8;
  if (number < -old || number > old || number == 0 || number == -1) return false;
  const int64_t length = std::abs(number);
  if (is_specialised()) return length == 1 ? old <= 3 : length >= old / kFinestDivision;
  const bool is_half = length == old / 2 || length == (old + 1) / 2;
  return length == old || (length > 1 && (length == old - 1 || is_half));
}

bool SizeRepair::is_kept(const Node& node) {
  if (resizing_.kept.nodes.empty()) return false;
  Strings names{node.name, node.op};
  if (node.origin) {
    const std::string& op = node.origin->op;
    names = {node.origin->name, op, op.substr(op.find_last_of(".:") + 1)};
  } else if (node.output_count() > 0) {
    names.push_back(node.output()->name);
  }
  std::erase_if(names, [&](const std::string& name) { return !std::ranges::contains(resizing_.kept.nodes, name); });
  kept_names.insert(names.begin(), names.end());
  return !names.empty();
}

void SizeRepair::doubt(const Node& node, Doubt doubt) {
  doubt.subject = node.describe();
  // A translator may resize by other means.
  if (!is_translation_ || !node.is("Resize")) doubt.op = node.op;
  const auto is_constant = [](const Value* input) { return input == nullptr || input->constant; };
  const bool will_be_folded =
      is_deterministic(node) && node.regions().empty() && std::ranges::all_of(node.inputs(), is_constant);
  if (!is_translation_) {
    doubt.node = &node;
  } else if (!will_be_folded) {
    doubt.origin = node.origin;
  }
  doubts.push_back(std::move(doubt));
}

void SizeRepair::repair(const NodeChange& change) {
  const Node& node = change.node;
  regrouped_.clear();
  if (const Shape* old = change.old_shape(0); old != nullptr && is_reduction(node))
    remember_counts(*old, node.input(0)->shape(), reduced_axes(node).value_or(Ints()));
  if (is_kept(node)) return;
  if (node.is("Reshape") || node.is("Flatten")) regrouped_ = repair_reshape(*this, change);
  check_arithmetic(*this, change);
  repair_restated_sizes(*this, change);
  check_fixed_sizes(*this, change);
  repair_partners(*this, change);
}

/// An axis that comes through a node unchanged still consists of the same factors.
MergedAxes SizeRepair::inherited_axes(const NodeChange& change, const Value& output, const Shape& old) const {
  MergedAxes inherited;
  for (int64_t axis = 0; axis < output.rank(); ++axis) {
    std::optional<AxisMap> map;
    for (size_t i = 0; i < change.node.inputs().size(); ++i) {
      const Value* input = change.node.input(i);
      const Shape* from = change.old_shape(i);
      if (!merged_.contains(input) || from == nullptr) continue;
      if (!map) map = axis_map(change.node, change.opset);
      // The factors may have changed although their product hasn't, as when an image is turned upright.
      for (const int64_t own : std::views::keys(merged_.at(input))) {
        if ((*from)[own] != old[axis] || input->dim(own) != output.dim(axis)) continue;
        const bool is_source = map && map->target(i, own) == axis;
        const bool may_be_source = !inherited.contains(axis) && (!map || own == axis || old[axis] != output.dim(axis));
        if (is_source || may_be_source) inherited[axis] = factors_of(input, *from, own);
      }
    }
  }
  return inherited;
}

/// Where upsampling gave an earlier size back and no longer does, the code may crop or pad to that size. An exporter
/// drops a crop that takes nothing off, and writes a padding as the number that it came to.
void SizeRepair::check_upsampling(const Node& node, const Shape& old) {
  if (!is_specialised() || is_kept(node)) return;
  for (const int64_t axis : axis_range(2, std::ssize(old))) {
    const Dim size = node.output()->dim(axis);
    if (!is_changed(old[axis], size) || !size.is_constant()) continue;
    const std::vector<Shape> earlier = successors(old, {axis});
    const auto has_this_size = [&](const Shape& shape) { return std::ranges::contains(shape, size); };
    if (earlier.empty() || std::ranges::any_of(earlier, has_this_size)) continue;
    doubt(node, {.reason = fmt::format("it restored the size {}, and would give {} in place of {}", old[axis], size,
                                       earlier[0][axis])});
  }
}

/// A few patches may be a fixed number of them, whose size follows from the image's.
void SizeRepair::check_window_count(const Node& source, const Shape& old, const Shape& now) {
  const auto count_in = [&](const Shape& shape) { return shape.size() == 4 ? shape[1] * shape[2] : shape.back(); };
  const int64_t most = is_specialised() ? 16 : 4;
  const int64_t count = count_in(old).constant().value_or(INT64_MAX);
  if (count > most || count_in(now) == count) return;
  doubts.push_back(
      {.reason = fmt::format("it cuts {} patches, whose size may be fixed or follow from the old one", count),
       .subject = source.describe(),
       .origin = source.origin});
}

void SizeRepair::note_results(const NodeChange& change) {
  const Node& node = change.node;
  for (const auto& [output, before] : std::views::zip(node.outputs(), change.old.outputs)) {
    merged_.erase(output);
    const Shape* old = old_shape_of(output, before);
    if (old == nullptr) continue;
    if (node.is("ConvTranspose") || node.is("DepthToSpace") || node.is("Resize")) check_upsampling(node, *old);
    remember(*old, output->shape());
    MergedAxes axes = node.is("Reshape") || node.is("Flatten") ? regrouped_ : inherited_axes(change, *output, *old);
    std::erase_if(axes, [](const auto& entry) { return entry.second.size() < 2; });
    if (!axes.empty()) merged_[output] = std::move(axes);
  }
}

/// Some operators are told the sizes of their result, and no node of their translation shows that.
void SizeRepair::check_stated_result(const Node& source, const Snapshot& old, const Values& operands,
                                     const Value& result) {
  const Shape* to = old_shape_of(&result, old.outputs[0]);
  if (to == nullptr || !is_translation_) return;
  Ints changed;
  for (const auto& [operand, before] : std::views::zip(operands, old.inputs)) {
    for (const int64_t axis : changed_axes_of(operand, before)) changed.push_back((*before.shape)[axis].value());
  }
  if (stems_from(source, {"im2col", "extractimagepatches", ".unfold"})) check_window_count(source, *to, result.shape());
  const bool cuts_windows = stems_from(source, {"::unfold"});
  int64_t added_axes = 0;
  if (cuts_windows || stems_from(source, {"one_hot", "onehot"})) added_axes = 1;
  if (stems_from(source, {"col2im", ".fold"})) added_axes = 2;
  // A transposed convolution. TensorFlow's always has the size as an operand, which the model may compute.
  const bool is_told_size =
      stems_from(source, {"d_transpose"}) ||
      (stems_from(source, {"backpropinput"}) && is_same_constant(operands[0], old.inputs[0], kLoweringOpset));
  for (int64_t axis = 0; axis < result.rank(); ++axis) {
    const int64_t size = (*to)[axis].constant().value_or(0);
    const auto may_be_source = [&](int64_t was) { return may_derive_from(size, was); };
    const bool is_kept_axis =
        axis >= result.rank() - added_axes && result.dim(axis) == size &&
        (changed_sizes_.contains(size) || (cuts_windows && std::ranges::any_of(changed, may_be_source)));
    const bool is_cut = is_told_size && !result.dim(axis).is_constant() && !is_upsampled(result, axis, operands);
    if (size < 2 || (!is_kept_axis && !is_cut)) continue;
    doubts.push_back(
        {.reason = fmt::format("axis {} of its result has the size {}, which may be fixed or follow from an old one",
                               axis, size),
         .subject = source.describe(),
         .origin = source.origin});
  }
}

void SizeRepair::check_operator(const Node& source, const Snapshot& old, const Values& operands,
                                const Values& results) {
  if (is_kept(source)) return;
  require(results.size() == old.outputs.size(), "it gave {} results, and would give {}", old.outputs.size(),
          results.size());
  if (results.empty()) return;
  check_stated_result(source, old, operands, *results[0]);
  const auto index = only_changed(operands, old);
  if (!index) return;
  const Value* operand = operands[*index];
  const Value* result = results[0];
  const Shape& from = *old.inputs[*index].shape;
  const Shape* to = old_shape_of(result, old.outputs[0]);
  const Ints changed = changed_axes_of(operand, old.inputs[*index]);
  if (to == nullptr || to->size() != from.size()) return;
  if (product(from) == product(*to) && product(operand->shape()) == product(result->shape()) && from != *to) return;
  const bool absorbs_a_change = changed_axes_of(result, old.outputs[0]).size() < changed.size();

  for (const int64_t axis : changed) {
    const int64_t was = from[axis].value();
    const int64_t size = (*to)[axis].constant().value_or(0);
    const auto now = operand->dim(axis).constant();
    require(size == 0 || result->dim(axis) != 0 || now == 0,
            "axis {} of its result had {} elements, and would have none", axis, size);
    const bool is_capped = !now && result->dim(axis) == minimum(size, operand->dim(axis));
    const bool keeps_size = is_capped || (absorbs_a_change && result->dim(axis) == size);
    const bool no_longer_cuts = now && *now < size && size < was && result->dim(axis) == *now;
    if (size < 2 || (!keeps_size && !no_longer_cuts)) continue;
    const bool is_within_a_stride = now && std::abs(*now - was) < (was + size - 1) / size && *now > size;
    if (is_within_a_stride || !(may_derive_from(size, was) || (is_specialised() && size > was))) continue;
    Doubt doubt{
        .reason = fmt::format("it takes axis {} from {} to {}, which may be a fixed size or follow from the old one",
                              axis, was, size),
        .evidence = Evidence::DenseLayer,
        .subject = source.describe()};
    if (!is_translation_) {
      doubt.node = &source;
    } else if (result->producer() != nullptr && result->producer()->origin == source.origin) {
      doubt.origin = source.origin;
    }
    doubts.push_back(std::move(doubt));
  }
}

void SizeRepair::check_outputs(const Graph& graph, const std::vector<ValueSnapshot>& old, int opset) {
  for (size_t i = 0; i < std::min(graph.outputs().size(), old.size()); ++i) {
    const Value* output = graph.outputs()[i];
    if (!old[i].content) continue;
    const Tensor& content = *old[i].content;
    if (!is_same_constant(output, old[i], opset)) {
      if (is_translation_ || content.count() == 1) ++sizes_as_numbers;
      continue;
    }
    const std::string& name = graph.output_info(i).name;
    if (std::ranges::contains(resizing_.kept.nodes, name)) {
      kept_names.insert(name);
      continue;
    }
    Ints numbers = content.shape();
    // Only a leading 1 is likely to be a size.
    if (!is_specialised() || numbers.size() < 2 || numbers[0] != 1) std::erase(numbers, 1);
    if (is_integer(content.dtype()) && content.count() <= kMostTrackedElements)
      std::ranges::copy_if(content.ints(), std::back_inserter(numbers), [](int64_t number) { return number > 1; });
    for (const int64_t number : numbers) {
      if (!changed_sizes_.contains(number)) continue;
      doubts.push_back({.reason = fmt::format("it is a constant that may be made for the old size {}", number),
                        .restated = number,
                        .subject = fmt::format("the output '{}'", name)});
    }
  }
}

}  // namespace netgraft::shape_repair
