// What a Caffe translator sees: a Context, with the node's operands told apart into bottoms and blobs.
#pragma once

#include <initializer_list>
#include <optional>
#include <string_view>

#include "frontend/context.hpp"

namespace netgraft::caffe {

/// The reader's notes on a node: how many of its last operands are blobs, that --random-weights was given, and the
/// reason why it has no blobs.
inline constexpr std::string_view kBlobCount = "_blob_count";
inline constexpr std::string_view kStandIns = "_stand_ins";
inline constexpr std::string_view kWhyNoWeights = "_why_no_weights";

inline constexpr size_t kAnyNumber = SIZE_MAX;

/// Parameters were parsed without a schema, so these readers supply the types: 2 is a real too, and one value a list.
/// Every blob must be taken, as every parameter must be read.
class Layer : public Builder {
 public:
  /// Throws unless the number of bottoms is within the bounds.
  Layer(Context& context, size_t fewest_bottoms, size_t most_bottoms);

  int target_opset() const { return context_.target_opset(); }
  const Values& bottoms() const { return bottoms_; }
  Value* bottom(size_t index = 0) const { return bottoms_.at(index); }
  /// A bottom that must be [N, C, H, W].
  Value* image(size_t index = 0) const;
  size_t top_count() const { return context_.source().output_count(); }
  bool is_top_used(size_t index) const { return context_.is_output_used(index); }

  /// The next blob, in this shape. A size that is not a number is taken from the blob.
  Value* take_blob(const Shape& shape);
  size_t blob_count() const { return blobs_.size(); }
  /// For where the blobs have no bearing on the result.
  void ignore_blobs() { taken_ = blobs_.size(); }
  void require_all_blobs_taken() const;

  bool has(std::string_view name) const { return context_.has_attr(name); }
  void ignore(std::string_view name) { context_.ignore(name); }
  void ignore_starting_with(std::string_view prefix);
  bool flag(std::string_view name, bool fallback = false);
  /// Without a fallback, the parameter is required.
  int64_t int_param(std::string_view name, std::optional<int64_t> fallback = {});
  int64_t positive_param(std::string_view name, std::optional<int64_t> fallback = {});
  /// Rounded to float32, as Caffe holds it.
  double real_param(std::string_view name, std::optional<double> fallback = {});
  std::string text_param(std::string_view name) { return context_.text_attr(name, ""); }
  Ints ints_param(std::string_view name);
  Reals reals_param(std::string_view name);
  /// `names` are in the order of their numbers, which start at `first_number`.
  std::string_view enum_param(std::string_view name, std::initializer_list<std::string_view> names,
                              std::string_view fallback, int64_t first_number = 0);
  /// An axis of the first bottom, counted from the front.
  int64_t axis_param(std::string_view name, int64_t fallback);
  /// A value for each spatial axis, from `name` given once or for each, or from `stem_h` and `stem_w`.
  Ints spatial_param(std::string_view name, std::string_view stem, int64_t rank, std::optional<int64_t> fallback = {});
  /// Whether the layer has `phase: TRAIN`, which overrides the net's.
  bool is_training() const { return has("phase"); }

  Value* reals(const Ints& shape, const Reals& values) {
    return constant(Tensor::of_reals(DType::Float32, shape, values));
  }
  /// x * scale + shift, without the steps that change nothing.
  Value* affine(Value* x, double scale, double shift = 0);
  /// Appends axes of size 1, so that `x` broadcasts against the axes from `axis` on of `whole`.
  Value* aligned(Value* x, const Value* whole, int64_t axis);
  /// [product of the axes before `axis`, product of the rest]
  Value* as_matrix(Value* x, int64_t axis);

 private:
  const AttributeValue* read(std::string_view name);
  Value* stand_in(size_t index, const Shape& shape);

  Context& context_;
  Values bottoms_;
  Values blobs_;
  size_t taken_ = 0;
};

/// A table's entry for a translator that takes so many bottoms.
template <Outputs (*translate)(Layer&), size_t fewest_bottoms = 1, size_t most_bottoms = fewest_bottoms>
Outputs layer(Context& context) {
  Layer view(context, fewest_bottoms, most_bottoms);
  Outputs tops = translate(view);
  view.require_all_blobs_taken();
  return tops;
}

/// The sizes of the axes from `first` on, up to `last` or the end.
Shape sizes_between(const Value* x, int64_t first, std::optional<int64_t> last = {});
/// Throws if the two can't have the same shape.
void require_same_shape(const Value* a, const Value* b);

}  // namespace netgraft::caffe
