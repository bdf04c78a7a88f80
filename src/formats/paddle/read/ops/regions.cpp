// Sampling images at regions and grids, and sorting regions among the levels of a feature pyramid.
#include <numbers>

#include "builder/arithmetic.hpp"
#include "builder/boxes.hpp"
#include "builder/grid_sample.hpp"
#include "builder/indexing.hpp"
#include "builder/statistics.hpp"
#include "formats/paddle/read/ops/batches.hpp"
#include "formats/paddle/read/ops/families.hpp"

namespace netgraft::paddle {
namespace {

/// The int64 image of each region. `counts` is null where the program relies on a LoD, and then `batch` must be 1.
Value* image_of_each(Builder& b, Value* regions, Value* counts, const Value* batch) {
  if (counts != nullptr && counts->dim(0) != 1) return repeated_positions(b, b.cast(counts, DType::Int64));
  if (counts == nullptr) require_one_image(batch);
  return b.fill(b.sizes_of(regions, {0}), b.integer(0));
}

Outputs roi_align(Context& c) {
  const Attributes attributes{
      {"coordinate_transformation_mode", std::string(c.flag("aligned") ? "half_pixel" : "output_half_pixel")},
      {"output_height", c.int_attr("pooled_height", 1)},
      {"output_width", c.int_attr("pooled_width", 1)},
      {"sampling_ratio", std::max<int64_t>(c.int_attr("sampling_ratio", -1), 0)},
      {"spatial_scale", c.real_attr("spatial_scale", 1)}};
  return c.op("RoiAlign", {c.input(0), c.input(1), image_of_each(c, c.input(1), c.optional_input(2), c.input(0))},
              attributes);
}

Outputs roi_pool(Context& c) {
  Value* regions = c.input(1);
  Value* images = c.cast(image_of_each(c, regions, c.optional_input(2), c.input(0)), regions->dtype());
  return c.op("MaxRoiPool", {c.input(0), c.concat({c.unsqueeze(images, {1}), regions}, 1)},
              {{"pooled_shape", Ints{c.int_attr("pooled_height", 1), c.int_attr("pooled_width", 1)}},
               {"spatial_scale", c.real_attr("spatial_scale", 1)}});
}

/// The int64 level of each region, by its size.
Value* level_of_each(Context& c, Value* regions) {
  Value* size = box_sizes(c, regions);
  Value* whole = c.add(size, c.scalar_like(size, c.flag("pixel_offset", true) ? 1 : 0));
  Value* is_inverted = compare(c, "Less", c.reduce("ReduceMin", size, {1}, false), 0);
  Value* area = c.op("Where", {is_inverted, c.scalar_like(size, 0), c.reduce("ReduceProd", whole, {1}, false)});
  Value* ratio = c.op("Div", {c.op("Sqrt", {area}), c.scalar_like(size, number_attr(c, "refer_scale"))});
  Value* octaves = times(c, c.op("Log", {c.add(ratio, c.scalar_like(size, 1e-6))}), std::numbers::log2e);
  const auto level = [&](std::string_view name) { return c.scalar_like(size, number_attr(c, name)); };
  Value* nearest = c.op("Floor", {c.add(octaves, level("refer_level"))});
  return c.cast(c.op("Clip", {nearest, level("min_level"), level("max_level")}), DType::Int64);
}

/// The regions of each level, where each region went, and each level's count for each image. Paddle 3 has the last two
/// the other way round.
Outputs distribute(Context& c) {
  Value* regions = c.input(0);
  Value* counts = c.optional_input(1);
  Value* levels = level_of_each(c, regions);
  Values results;
  Values counts_by_level;
  require(c.int_attr("max_level") - c.int_attr("min_level") < std::ssize(c.source().outputs()),
          "it has fewer results than levels");
  for (int64_t level = c.int_attr("min_level"); level <= c.int_attr("max_level"); ++level) {
    Value* members = places_where(c, c.op("Equal", {levels, c.integer(level)}));
    results.push_back(c.gather(regions, members));
    if (counts == nullptr) continue;
    Value* images = c.gather(image_of_each(c, regions, counts, nullptr), members);
    counts_by_level.push_back(rows_per_image(c, images, size_of(c, counts, 0)));
  }
  Value* places = c.unsqueeze(c.cast(sorting_order(c, sorting_order(c, levels)), DType::Int32), {1});
  if (!is_pir(c)) results.push_back(places);
  results.insert(results.end(), counts_by_level.begin(), counts_by_level.end());
  if (is_pir(c)) {
    results.resize(c.source().output_count() - 1);
    results.push_back(places);
  }
  return results;
}

/// The best regions of all levels and all images together, by image and then by falling score.
Outputs collect(Context& c) {
  const Values regions = required_list(c, 0);
  const Values counts = list_input(c, 2);
  Value* scores = flattened(c, c.concat(required_list(c, 1), 0));
  Value* best = best_of_last_axis(c, scores, c.int_attr(either_name(c, "post_nms_topn", "post_nms_topN")))[1];
  Value* all = c.concat(regions, 0);
  if (counts.empty()) {
    require_one_image(model_images(c));
    return {c.gather(all, best), c.cast(c.shape_of(best), DType::Int32)};
  }
  require(counts.size() == regions.size(), "it has {} counts for {} levels", counts.size(), regions.size());
  Values images;
  for (size_t i = 0; i < regions.size(); ++i) images.push_back(image_of_each(c, regions[i], counts[i], nullptr));
  Value* owners = c.gather(c.concat(images, 0), best);
  return {c.gather(all, c.gather(best, sorting_order(c, owners))), rows_per_image(c, owners, size_of(c, counts[0], 0))};
}

Outputs grid_sample(Context& c) {
  const std::string mode = c.choice_attr("mode", {"bilinear", "nearest"});
  return sample_grid(c, c.input(0), c.input(1),
                     {.mode = mode == "bilinear" ? "linear" : mode,
                      .padding = c.choice_attr("padding_mode", {"zeros", "border", "reflection"}),
                      .aligns_corners = c.flag("align_corners", true),
                      .rounds_to_even = is_pir(c)});
}

Outputs affine_grid(Context& c) {
  return c.op("AffineGrid", {c.input(0), required_ints(c, 1, "output_shape")},
              {{"align_corners", c.flag("align_corners", true)}});
}

}  // namespace

Family region_ops() {
  static constexpr auto kOperators = std::to_array<Operator>({
      {"affine_grid", "affine_grid", affine_grid, "Theta OutputShape", "Output"},
      {"collect_fpn_proposals", "collect_fpn_proposals", collect, "MultiLevelRois MultiLevelScores MultiLevelRoIsNum",
       "FpnRois RoisNum"},
      {"distribute_fpn_proposals", "distribute_fpn_proposals", distribute, "FpnRois RoisNum",
       "MultiFpnRois RestoreIndex MultiLevelRoIsNum"},
      {"grid_sample", "grid_sampler", grid_sample, "X Grid", "Output"},
      {"roi_align", "roi_align", roi_align, "X ROIs RoisNum"},
      {"roi_pool", "roi_pool", roi_pool, "X ROIs RoisNum"},
  });
  return kOperators;
}

}  // namespace netgraft::paddle
