#include "formats/paddle/read/operators.hpp"

#include <algorithm>
#include <array>
#include <map>

#include "formats/paddle/read/ops/families.hpp"
#include "formats/paddle/read/paddle.hpp"
#include "frontend/lowering.hpp"
#include "support/text.hpp"

namespace netgraft::paddle {
namespace {

using Index = std::map<std::string, const Operator*, std::less<>>;

Index make_index(std::initializer_list<Family> families) {
  Index index;
  const auto add = [&](std::string_view prefix, std::string_view names, const Operator& entry) {
    for (const std::string_view name : split(names, ' ')) {
      if (name.empty()) continue;
      // A name with a dot says its dialect itself.
      const std::string full = std::string(name.contains('.') ? "" : prefix).append(name);
      ensure(index.emplace(full, &entry).second, "an operator has two translators");
    }
  };
  for (const Family family : families) {
    for (const Operator& entry : family) {
      add(kPirPrefix, entry.pir_names, entry);
      add("", entry.old_names, entry);
    }
  }
  return index;
}

const Index& index() {
  static const Index all = make_index({
      activation_ops(), anchor_ops(),        array_ops(),   control_ops(),      convolution_ops(),
      creation_ops(),   elementwise_ops(),   fourier_ops(), gather_ops(),       interpolation_ops(),
      matrix_ops(),     normalization_ops(), pooling_ops(), quantization_ops(), rearrange_ops(),
      recurrent_ops(),  reduce_ops(),        region_ops(),  shape_ops(),        slice_ops(),
      sequence_ops(),   suppression_ops(),   viterbi_ops(),
  });
  return all;
}

/// These choose among kernels and devices that compute the same, or matter in training only.
bool is_inert(std::string_view attribute) {
  constexpr auto kInert = std::to_array<std::string_view>(
      {"exhaustive_search", "force_cpu", "force_fp32_output", "is_test", "mkldnn_data_type", "name", "onednn_data_type",
       "place_type", "skip_eager_deletion_vars", "use_addto", "use_cudnn", "use_mkldnn", "use_onednn", "use_quantizer",
       "workspace_size_MB", "x_data_format", "y_data_format"});
  // What calibration noted for runtimes that compute in 8 bits. The program itself is still in floating point.
  constexpr auto kCalibration =
      std::to_array<std::string_view>({"activation_bits", "bit_length", "enable_int8", "quantization_type", "scale_out",
                                       "scale_x", "scale_y", "skip_quant", "weight_bits"});
  // Arguments of the fusions below.
  constexpr auto kUnused = std::to_array<std::string_view>({"fuse_alpha", "fuse_beta", "fuse_brelu_threshold"});
  return std::ranges::contains(kInert, attribute) || std::ranges::contains(kCalibration, attribute) ||
         std::ranges::contains(kUnused, attribute) || attribute.starts_with("Scale_") || attribute == "out_threshold" ||
         (attribute.ends_with("_threshold") && attribute.find_first_of("0123456789") != std::string_view::npos);
}

/// Paddle's own optimiser may fuse more work into an operator. Exported programs list those switches, all off.
bool is_idle_fusion(const Attribute& attribute) {
  const AttributeValue& value = attribute.value;
  return attribute.name.starts_with("fuse") &&
         (value == AttributeValue(int64_t{0}) || value == AttributeValue(std::string()) ||
          value == AttributeValue(Ints()));
}

/// Until release 2.5 no tensor had rank 0: one number had shape [1]. The file says which it was for each variable.
void restore_old_ranks(Context& c, Values& results) {
  for (size_t i = 0; i < std::min(results.size(), c.source().output_count()); ++i) {
    const Value& stated = *c.source().output(i);
    Value*& result = results[i];
    if (result == nullptr || !result->type.is_tensor() || !result->has_rank() || result->rank() != 0) continue;
    if (stated.has_rank() && stated.rank() == 1) result = c.unsqueeze(result, {0});
  }
}

Outputs translate(Context& c) {
  for (const Attribute& attribute : c.source().attributes) {
    if (is_idle_fusion(attribute)) c.ignore(attribute.name);
  }
  if (auto results = translate_if_complex(c)) return *results;
  Outputs results = find_operator(c.source_op())->translate(c);
  if (!c.source_op().contains('.') && c.source().regions().empty()) restore_old_ranks(c, results.values);
  return results;
}

}  // namespace

const Operator* find_operator(std::string_view op) {
  const auto found = index().find(op);
  return found == index().end() ? nullptr : found->second;
}

bool is_bookkeeping(std::string_view attribute) {
  constexpr auto kBookkeeping = std::to_array<std::string_view>(
      {"chunk_id", "op_callstack", "op_device", "op_namescope", "op_role", "op_role_var", "origin_id", "persistable",
       "place", "stop_gradient", "struct_name", "with_quant_attr"});
  return std::ranges::contains(kBookkeeping, attribute);
}

const OperatorTable& operators() {
  static const std::vector<Translator> translators = [] {
    std::vector<Translator> list;
    for (const auto& [name, entry] : index()) list.push_back({name, translate});
    return list;
  }();
  static const OperatorTable table({translators}, is_inert);
  return table;
}

}  // namespace netgraft::paddle
