#include <algorithm>
#include <array>

#include "formats/keras/read/keras.hpp"
#include "formats/keras/read/lambda/lambda.hpp"
#include "formats/keras/read/ops/families.hpp"
#include "frontend/lowering.hpp"

namespace netgraft::keras {
namespace {

/// The reader's own notes, what matters only in training, and the choice among kernels that compute the same.
bool is_inert(std::string_view attribute) {
  constexpr auto kInert = std::to_array<std::string_view>({kOperandNames, kVersion, kPolicy, kFunction, kGivesOneTensor,
                                                           "dropout", "flash_attention", "implementation",
                                                           "recurrent_dropout", "seed", "unit_forget_bias", "unroll"});
  return attribute.ends_with(kLengthSuffix) ||
         std::ranges::contains(kInert, attribute.substr(attribute.rfind('.') + 1));
}

}  // namespace

const OperatorTable& operators() {
  static const OperatorTable table(
      {
          activation_layers(),
          array_operators(),
          attention_layers(),
          convolution_layers(),
          core_layers(),
          elementwise_operators(),
          image_layers(),
          indexing_operators(),
          lambda_layers(),
          merge_layers(),
          normalization_layers(),
          preprocessing_layers(),
          qkeras_layers(),
          raw_operators(),
          recurrent_layers(),
          reduction_operators(),
          reshaping_layers(),
      },
      is_inert);
  return table;
}

}  // namespace netgraft::keras
