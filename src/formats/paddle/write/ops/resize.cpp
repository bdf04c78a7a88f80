// Resizing of images.
#include "formats/paddle/write/mapping.hpp"

namespace netgraft::paddle {
namespace {

Value* interpolated(Mapping& c, Value* sizes, spellings::Sampling sampling) {
  using enum spellings::Sampling;
  // Paddle samples an axis of one element at its start.
  if (sampling == CentresOnly) return nullptr;
  const auto size = [&](size_t index) { return sizes->constant ? sizes->constant->ints()[index] : -1; };
  return c.emit(sampling == Repeats ? "nearest_interp" : "bilinear_interp", {c.input(), c.sizes(sizes)},
                {{"out_h", size(0)},
                 {"out_w", size(1)},
                 {"interp_method", std::string(sampling == Repeats ? "nearest" : "bilinear")},
                 {"align_corners", sampling == Corners},
                 {"align_mode", sampling == Starts}});
}

Outputs resize(Mapping& c) {
  Value* y = spellings::plain_resize(c, interpolated);
  return y != nullptr ? y : decomposed();
}

}  // namespace

Mappers resize_mappers() {
  static constexpr auto kMappers = std::to_array<Mapper>({{"Resize", resize}});
  return kMappers;
}

}  // namespace netgraft::paddle
