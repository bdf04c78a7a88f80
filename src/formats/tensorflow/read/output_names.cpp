#include "formats/tensorflow/read/output_names.hpp"

#include <unordered_map>

#include "support/text.hpp"

namespace netgraft::tensorflow {

std::vector<std::string_view> output_names(std::string_view op) {
  static const std::unordered_map<std::string_view, std::string_view> names = {
      {"BlockLSTM", "i cs f o ci co h"},
      {"BlockLSTMV2", "i cs f o ci co h"},
      {"BroadcastGradientArgs", "r0 r1"},
      {"CTCGreedyDecoder", "decoded_indices decoded_values decoded_shape log_probability"},
      {"CombinedNonMaxSuppression", "nmsed_boxes nmsed_scores nmsed_classes valid_detections"},
      {"DenseToDenseSetOperation", "result_indices result_values result_shape"},
      {"FusedBatchNorm", "y batch_mean batch_variance reserve_space_1 reserve_space_2"},
      {"FusedBatchNormV2", "y batch_mean batch_variance reserve_space_1 reserve_space_2"},
      {"FusedBatchNormV3", "y batch_mean batch_variance reserve_space_1 reserve_space_2 reserve_space_3"},
      {"GRUBlockCell", "r u c h"},
      {"LSTMBlockCell", "i cs f o ci co h"},
      {"ListDiff", "out idx"},
      {"MaxPoolWithArgmax", "output argmax"},
      {"Merge", "output value_index"},
      {"NonMaxSuppressionV4", "selected_indices valid_outputs"},
      {"NonMaxSuppressionV5", "selected_indices selected_scores valid_outputs"},
      {"RaggedGather", "output_nested_splits output_dense_values"},
      {"RaggedRange", "rt_nested_splits rt_dense_values"},
      {"RaggedTensorToSparse", "sparse_indices sparse_values sparse_dense_shape"},
      {"SampleDistortedBoundingBox", "begin size bboxes"},
      {"SampleDistortedBoundingBoxV2", "begin size bboxes"},
      {"SoftmaxCrossEntropyWithLogits", "loss backprop"},
      {"SparseFillEmptyRows", "output_indices output_values empty_row_indicator reverse_index_map"},
      {"SparseReshape", "output_indices output_shape"},
      {"SparseSoftmaxCrossEntropyWithLogits", "loss backprop"},
      {"StringSplit", "indices values shape"},
      {"StringSplitV2", "indices values shape"},
      {"Switch", "output_false output_true"},
      {"TensorArrayConcatV3", "value lengths"},
      {"TensorArrayV3", "handle flow"},
      {"TensorListConcatV2", "tensor lengths"},
      {"TensorListPopBack", "output_handle tensor"},
      {"TopK", "values indices"},
      {"TopKV2", "values indices"},
      {"Unique", "y idx"},
      {"UniqueV2", "y idx"},
      {"UniqueWithCounts", "y idx count"},
      {"UniqueWithCountsV2", "y idx count"},
  };
  const auto found = names.find(op);
  return found == names.end() ? std::vector<std::string_view>() : split(found->second, ' ');
}

}  // namespace netgraft::tensorflow
