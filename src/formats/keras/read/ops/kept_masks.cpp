#include "formats/keras/read/ops/kept_masks.hpp"

#include "analysis/operands.hpp"

namespace netgraft::keras {

Value* kept_or_lost_mask(Context& c) {
  Value* mask = raw_input(c);
  if (operand(c, kMaskedTensor) == operand(c, kMaskedResult)) return mask;
  return c.fill(c.shape_of(mask), c.scalar(DType::Bool, 1));
}

Value* kept_mask(Context& c, std::string_view name) {
  Value* mask = mask_operand(c, name);
  if (mask == nullptr) return nullptr;
  const Node* fill = mask->produced_by("ConstantOfShape");
  const std::optional<Tensor> content = fill != nullptr ? fill_value(*fill) : mask->constant;
  return content && content->uniform_value() == 1 ? nullptr : mask;
}

}  // namespace netgraft::keras
