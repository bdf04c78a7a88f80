import numpy as np

from harness.caffe_cases import layer, layer_text, net
from harness.cases import fed, floats

X = floats(2, 6, 4, 5)
SMALL = floats(1, 3, 2, 3)


def depth_to_space(x):
    """Darknet's kernel, run forwards with a stride of 2."""
    images, channels, height, width = x.shape
    y = np.empty((images, channels // 4, 2 * height, 2 * width))
    for channel in range(channels):
        offset, target = divmod(channel, channels // 4)
        y[:, target, offset // 2 :: 2, offset % 2 :: 2] = x[:, channel]
    return y


CASES = [
    layer("Concat", "", X, floats(2, 1, 4, 5), X),
    layer("Concat", "axis: -1", X, floats(2, 6, 4, 2)),
    layer("Concat", "concat_dim: 0", X, floats(1, 6, 4, 5)),
    layer("Concat", "", X),
    layer("Slice", "", X, tops=3),
    layer("Slice", "axis: -1 slice_point: 1 slice_point: 3", X, tops=3),
    layer("Slice", "slice_dim: 2 slice_point: 3", X, tops=2),
    layer("Slice", "", X, tops=4).refused("equal tops"),
    layer("Slice", "slice_point: 7", X, tops=2).refused("should rise"),
    layer("Select", "axis: 1 slice_point: 1 slice_point: 4", X).same_as(
        net(
            layer_text("Slice", "slice_point: [1, 4]", "x0", "before y after"),
            layer_text("Silence", "", "before after", "", name="silence"),
        )
    ),
    layer("Select", "axis: 3 slice_point: 2", X).defined_by(lambda x: x[..., 2:]),
    layer("Split", "", X, tops=2),
    net(layer_text("Slice", tops="y rest"), layer_text("Silence", "", "rest", "", name="silence"), x=X),
    layer("Crop", "", X, SMALL),
    layer("Crop", "offset: 2", X, SMALL),
    layer("Crop", "axis: 1 offset: [3, 0, 1]", X, SMALL),
    layer("Crop", "offset: 3", X, SMALL).refused("doesn't lie within"),
    layer("Flatten", "", X),
    layer("Flatten", "axis: 0", X),
    layer("Flatten", "axis: 1 end_axis: 2", X),
    layer("Flatten", "axis: -2", X),
    layer("Reshape", "shape { dim: 0 dim: -1 dim: 2 }", X),
    layer("Reshape", "shape { dim: [0, 2, -1] } axis: 1 num_axes: 2", X),
    layer("Reshape", "shape { dim: 1 } axis: -1 num_axes: 0", X),
    layer("Reshape", "shape { dim: 1 } axis: 1 num_axes: 0", X),
    layer("Reshape", "shape { dim: 7 dim: -1 }", X).refused("can't be reshaped"),
    layer("Tile", "tiles: 3", X),
    layer("Tile", "axis: -2 tiles: 2", X),
    layer("BatchReindex", "", X, fed([1.0, 1, 0])),
    layer("Filter", "", floats(4, 3), floats(4, 2, 2), fed([[0.0], [2], [0], [-1]]), tops=2),
    layer("Permute", "order: [0, 2, 3, 1]", X).in_opencv(),
    layer("Permute", "order: 2", X).defined_by(lambda x: x.transpose(2, 0, 1, 3)),
    layer("Permute", "order: [0, 0]", X).refused("permutation"),
    layer("ShuffleChannel", "group: 2", X).in_opencv(),
    layer("Reorg", "stride: 2", floats(2, 8, 4, 6)).in_opencv(),
    layer("Reorg", "stride: 2 reverse: true", floats(2, 8, 3, 5)).defined_by(depth_to_space),
]
