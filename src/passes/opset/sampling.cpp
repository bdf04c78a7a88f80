// Resize, Upsample, GridSample and RoiAlign.
#include <algorithm>
#include <array>
#include <cmath>

#include "passes/opset/resample.hpp"
#include "passes/opset/tools.hpp"
#include "platform/error.hpp"

namespace netgraft::opset {
namespace {

constexpr std::string_view kTransformation = "coordinate_transformation_mode";

Value* real_list(Builder& b, const Reals& values) {
  return b.constant(Tensor::of_reals(DType::Float32, {std::ssize(values)}, values));
}

std::optional<Reals> constant_reals(const Value* list) {
  return list != nullptr && list->constant ? std::optional(list->constant->reals()) : std::nullopt;
}

bool is_whole(double scale) { return scale == std::floor(scale); }
bool enlarges(double scale) { return scale >= 1; }

/// The scale that gives exactly that size, in whichever precision a runtime multiplies.
std::optional<double> scale_between(Dim from, Dim to) {
  if (from == to) return 1;
  if (!from.is_constant() || !to.is_constant()) {
    const auto factor = floor_div(to, from).constant();
    return factor > 0 && from * *factor == to ? std::optional<double>(*factor) : std::nullopt;
  }
  const float scale = static_cast<float>(to.value()) / static_cast<float>(from.value());
  const auto gives_size = [&](auto product) { return std::floor(product) == static_cast<double>(to.value()); };
  const bool exact = scale > 0 && gives_size(scale * static_cast<float>(from.value())) &&
                     gives_size(scale * static_cast<double>(from.value()));
  return exact ? std::optional<double>(scale) : std::nullopt;
}

/// For a Resize that lists all axes.
std::optional<Reals> known_scales(const Node& node) {
  if (resize_operand(node, 3) == nullptr) return constant_reals(node.input(2));
  const auto sizes = elements_of(node.input(3));
  const Value* x = node.required_input(0);
  if (!sizes || !x->has_rank() || sizes->size() != x->shape().size()) return std::nullopt;
  Reals scales;
  for (size_t axis = 0; axis < sizes->size(); ++axis) {
    const auto scale = scale_between(x->shape()[axis], (*sizes)[axis]);
    if (!scale) return std::nullopt;
    scales.push_back(*scale);
  }
  return scales;
}

/// The first Resize has asymmetric coordinates. It rounds down when it enlarges, and up when it shrinks.
bool samples_as_first_resize(const Attributes& attributes, const Reals& scales) {
  const std::string mode = attributes.text("mode", "nearest");
  const std::string transformation = attributes.text(kTransformation, "half_pixel");
  const std::string rounding = attributes.text("nearest_mode", "round_prefer_floor");
  if (mode != "nearest") return mode == "linear" && transformation == "asymmetric";
  if (transformation == "asymmetric") return rounding == "floor" && std::ranges::all_of(scales, enlarges);
  const bool centred = transformation == "tf_half_pixel_for_nn"
                           ? rounding == "floor"
                           : transformation.ends_with("half_pixel") && rounding.starts_with("round");
  return centred && std::ranges::all_of(scales, is_whole);
}

void to_first_resize(Node& node, Crossing& b) {
  const auto scales = known_scales(node);
  if (!scales || !samples_as_first_resize(node.attributes, *scales)) {
    resize_by_gather(node, b);
    return;
  }
  node.set_inputs({node.input(0), real_list(b, *scales)});
  node.attributes = {{"mode", node.attributes.text("mode", "nearest")}};
}

Value* asymmetric_resize(Builder& b, Value* x, Value* scales, const std::string& mode, const std::string& rounding) {
  Attributes attributes{{"mode", mode}, {kTransformation, std::string("asymmetric")}};
  if (mode == "nearest") attributes.set({"nearest_mode", rounding});
  return b.op("Resize", {x, nullptr, scales}, attributes);
}

void from_first_resize(Node& node, Crossing& b) {
  Value* x = node.required_input(0);
  Value* scales = node.required_input(1);
  const std::string stated = node.attributes.text("mode", "nearest");
  const std::string mode = stated == "bilinear" ? "linear" : stated;
  const auto known = constant_reals(scales);
  if (node.op == "Upsample" || mode != "nearest" || (known && std::ranges::all_of(*known, enlarges))) {
    b.replace(asymmetric_resize(b, x, scales, mode, "floor"));
    return;
  }
  Value* one = b.scalar(DType::Float32, 1);
  Value* shrunk = asymmetric_resize(b, x, b.op("Min", {scales, one}), mode, "ceil");
  const bool only_shrinks = known && std::ranges::all_of(*known, [](double scale) { return scale <= 1; });
  b.replace(only_shrinks ? shrunk : asymmetric_resize(b, shrunk, b.op("Max", {scales, one}), mode, "floor"));
}

void upsample_to_resize(Node& node, Crossing& b) {
  if (b.target() > 10) {
    from_first_resize(node, b);
    return;
  }
  const bool nearest = node.attributes.text("mode", "nearest") == "nearest";
  b.replace(b.speaking(10).op("Resize", node.inputs(), {{"mode", std::string(nearest ? "nearest" : "linear")}}));
}

void resize_to_upsample(Node& node, Crossing& b) {
  const auto scales = constant_reals(node.required_input(1));
  if (scales && std::ranges::all_of(*scales, enlarges)) {
    b.replace(b.speaking(9).op("Upsample", node.inputs(), node.attributes));
  } else if (node.attributes.text("mode", "nearest") == "nearest") {
    from_first_resize(node, b);
  } else {
    node.set_inputs({node.input(0), nullptr, node.input(1)});
    node.attributes.set({kTransformation, std::string("asymmetric")});
    resize_by_gather(node, b);
  }
}

void upsample_scales_to_attribute(Node& node, Crossing& /*b*/) {
  const auto scales = constant_reals(node.required_input(1));
  require(scales.has_value(), "its scales must be constant");
  node.attributes.set({"scales", *scales});
  keep_inputs(node, 1);
}

void upsample_scales_to_input(Node& node, Crossing& b) {
  node.set_input(1, real_list(b, node.attributes.reals("scales")));
  node.attributes.erase("scales");
}

void resize_with_empty_operands(Node& node, Crossing& b) {
  for (const size_t index : {1, 2}) {
    if (node.input(index) == nullptr) node.set_input(index, real_list(b, {}));
  }
}

void resize_without_empty_operands(Node& node, Crossing& b) {
  for (size_t index = 1; index < node.inputs().size(); ++index) node.set_input(index, resize_operand(node, index));
  if (node.input(3) != nullptr) node.set_input(2, nullptr);
  if (node.attributes.text(kTransformation, "") != "tf_half_pixel_for_nn") return;
  if (node.attributes.text("mode", "nearest") != "nearest" || node.attributes.text("nearest_mode", "") != "floor") {
    resize_by_gather(node, b);
    return;
  }
  node.attributes.set({kTransformation, std::string("half_pixel")});
  node.attributes.set({"nearest_mode", std::string("round_prefer_ceil")});
}

/// `listed` has `groups` entries for each of `axes`, and `defaults` as many for every axis.
Value* for_all_axes(Crossing& b, Value* listed, Value* defaults, const Ints& axes, int64_t rank, int64_t groups = 1) {
  Ints sources = axis_range(0, groups * rank);
  for (int64_t i = 0; i < groups * std::ssize(axes); ++i) {
    sources[(i / std::ssize(axes) * rank) + axes[i % axes.size()]] = (groups * rank) + i;
  }
  return take(b, b.concat({b.cast(defaults, known_dtype(listed)), listed}, 0), b.ints(sources));
}

void resize_all_axes(Node& node, Crossing& b) {
  if (!node.attributes.has("axes")) return;
  Value* x = node.required_input(0);
  const int64_t rank = x->rank();
  const Ints axes = normalize_axes(node.attributes.ints("axes"), rank);
  node.attributes.erase("axes");
  if (Value* region = resize_operand(node, 1)) {
    Reals whole(rank, 0);
    whole.resize(2 * rank, 1);
    node.set_input(1, for_all_axes(b, region, real_list(b, whole), axes, rank, 2));
  }
  if (Value* scales = resize_operand(node, 2))
    node.set_input(2, for_all_axes(b, scales, real_list(b, Reals(rank, 1)), axes, rank));
  if (Value* sizes = resize_operand(node, 3)) node.set_input(3, for_all_axes(b, sizes, b.shape_of(x), axes, rank));
}

void resize_without_policies(Node& node, Crossing& b) {
  if (resize_operand(node, 3) != nullptr && node.attributes.text("keep_aspect_ratio_policy", "stretch") != "stretch") {
    resize_by_gather(node, b);
    return;
  }
  node.attributes.erase("keep_aspect_ratio_policy");
  resize_all_axes(node, b);
  if (node.attributes.flag("antialias") && node.attributes.text("mode", "nearest") != "nearest") {
    const auto scales = known_scales(node);
    if (!scales || !std::ranges::all_of(*scales, enlarges)) {
      resize_by_gather(node, b);
      return;
    }
  }
  node.attributes.erase("antialias");
}

/// It differs from half_pixel only where a size is rounded.
void resize_without_symmetry(Node& node, Crossing& b) {
  if (node.attributes.text(kTransformation, "") != "half_pixel_symmetric") return;
  const auto scales = constant_reals(resize_operand(node, 2));
  const bool stretches =
      resize_operand(node, 3) != nullptr && node.attributes.text("keep_aspect_ratio_policy", "stretch") == "stretch";
  if (stretches || (scales && std::ranges::all_of(*scales, is_whole))) {
    node.attributes.set({kTransformation, std::string("half_pixel")});
  } else {
    resize_by_gather(node, b);
  }
}

void grid_sample_of_images(Node& node, Crossing& b) {
  if (node.required_input(0)->rank() != 4) {
    grid_sample_by_gather(node, b);
    return;
  }
  const std::string mode = node.attributes.text("mode", "linear");
  if (mode == "linear" || mode == "cubic") node.attributes.set({"mode", "bi" + mode});
}

void grid_sample_of_any_rank(Node& node, Crossing& /*b*/) {
  const std::string mode = node.attributes.text("mode", "");
  if (mode.starts_with("bi")) node.attributes.set({"mode", mode.substr(2)});
}

/// Shifting the boxes wouldn't do: the older definition also widens them to one pixel.
void roi_align_without_shift(Node& node, Crossing& /*b*/) {
  require(node.attributes.text(kTransformation, "half_pixel") == "output_half_pixel",
          "it has no half_pixel coordinates");
  node.attributes.erase(kTransformation);
}

void roi_align_stating_no_shift(Node& node, Crossing& /*b*/) {
  node.attributes.set({kTransformation, std::string("output_half_pixel")});
}

}  // namespace

std::span<const Step> sampling_steps() {
  static constexpr auto kSteps = std::to_array<Step>({
      {7, "Upsample", nullptr, nullptr},
      {9, "Upsample", upsample_scales_to_attribute, upsample_scales_to_input},
      introduced(10, "Resize", resize_to_upsample),
      {10, "Upsample", same, upsample_to_resize},
      {11, "Resize", to_first_resize, from_first_resize},
      {13, "Resize", resize_with_empty_operands, resize_without_empty_operands},
      introduced(16, "GridSample", grid_sample_by_gather),
      {16, "RoiAlign", roi_align_without_shift, roi_align_stating_no_shift},
      {18, "Resize", resize_without_policies},
      {19, "Resize", resize_without_symmetry},
      {20, "GridSample", grid_sample_of_images, grid_sample_of_any_rank},
  });
  return kSteps;
}

}  // namespace netgraft::opset
