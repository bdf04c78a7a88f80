// Rows that belong to the images of a batch, such as regions or detections.
//
// Newer programs pass the number of rows of each image as a tensor. Older ones keep it beside the rows, as their LoD,
// which ONNX has no place for: those convert for one image.
#pragma once

#include "builder/builder.hpp"

namespace netgraft::paddle {

void require_one_image(const Value* batch);
/// The model's first input that is a batch of images, for an operator whose own operands don't show the batch.
const Value* model_images(const Builder& b);
/// The int32 number of rows for each of `batch` images, from the int64 image of each row. `batch` has one element.
Value* rows_per_image(Builder& b, Value* images, Value* batch);
/// A float32 vector.
Value* floats(Builder& b, const Reals& values);

}  // namespace netgraft::paddle
