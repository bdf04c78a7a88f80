"""test_pooling.py goes through the combinations of kernel, stride, padding and size."""

import numpy as np

from harness.caffe_cases import layer, layer_text, net
from harness.cases import fed, floats, ints

IMAGE = floats(2, 3, 7, 10)
NEGATIVE = floats(2, 3, 7, 10, low=-3, high=-1)
TIED = ints(2, 3, 7, 10, low=0, high=2, dtype="float32")
REGIONS = fed([[0, 0, 0, 19, 13], [1, 3, 5, 9, 7], [1, 4.9, 1, 5.1, 30], [0, 40, 40, 50, 50]])

UNPOOLING = "pool_k_h: 2 pool_k_w: 2 pool_stride_h: 2 pool_stride_w: 2 pool_pad_h: 0 pool_pad_w: 0"


def unpooled(pooling, upsampling, x):
    pool = layer_text("Pooling", pooling, tops="pooled mask")
    return net(pool, layer_text("Upsample", upsampling, "pooled mask"), x=x)


def only_maxima(x):
    """What SegNet's unpooling leaves of an image after pooling by 2."""
    y = np.zeros_like(x)
    for image, channel, row, column in np.ndindex(*x[..., ::2, ::2].shape):
        cell = np.s_[image, channel, 2 * row : 2 * row + 2, 2 * column : 2 * column + 2]
        y[cell].flat[x[cell].argmax()] = x[cell].max()
    return y


def bilinear(x, *sizes):
    """DeepLab's interpolation, in which the corners stay put."""
    for axis, size in enumerate(sizes, 2):
        old = np.arange(x.shape[axis])
        x = np.apply_along_axis(lambda row, *grids: np.interp(*grids, row), axis, x, np.linspace(0, old[-1], size), old)
    return x


CASES = [
    layer("Pooling", "pool: MAX kernel_size: 3 stride: 2", floats(1, 1, 112, 112)),
    layer("Pooling", "pool: MAX kernel_size: 3 stride: 3 pad: 1", floats(1, 1, 2, 2)),
    layer("Pooling", "pool: AVE kernel_size: 3 stride: 2 pad: 1", fed(np.arange(1.0, 17).reshape(1, 1, 4, 4))),
    layer("Pooling", "kernel_h: 2 kernel_w: 3 stride_h: 3 stride_w: 2 pad_h: 0 pad_w: 1", NEGATIVE),
    layer("Pooling", "pool: AVE kernel_h: 1 kernel_w: 3 stride_h: 4 stride_w: 2 pad_h: 0 pad_w: 2", IMAGE),
    layer("Pooling", "kernel_size: 3 stride: 2 pad: 1", TIED, tops=2),
    layer("Pooling", "global_pooling: true", TIED, tops=2),
    layer("Pooling", "pool: MAX global_pooling: true", NEGATIVE),
    layer("Pooling", "pool: AVE global_pooling: true stride: 1 pad: 0", IMAGE),
    layer("Pooling", "pool: AVE kernel_size: 1 stride: 2", floats(1, 2, 5, 7)).refused_if_dynamic("divides by zero"),
    layer("Pooling", "pool: AVE kernel_size: 1 stride: 2", floats(1, 2, 4, 4)).refused("divides by zero"),
    layer("Pooling", "pool: STOCHASTIC kernel_size: 2", IMAGE).refused("stochastic"),
    layer("Pooling", "kernel_size: 2 pad: 2", IMAGE).refused("less than its kernel"),
    layer("Pooling", "kernel_size: 9", IMAGE).refused("larger than its bottom"),
    layer("Pooling", "kernel_size: 2 torch_pooling: true", IMAGE).refused("torch_pooling"),
    layer("Pooling", "pool: AVE kernel_size: 3 stride: 2 pad: 1 ceil_mode: false", IMAGE).in_opencv(),
    layer("Pooling", "kernel_size: 2 stride: 2 round_mode: FLOOR", IMAGE).defined_by(
        lambda x: x[:, :, :6].reshape(2, 3, 3, 2, 5, 2).max((3, 5))
    ),
    layer("SPP", "pyramid_height: 1", IMAGE),
    layer("SPP", "pyramid_height: 3", NEGATIVE),
    layer("SPP", "pyramid_height: 3 pool: AVE", floats(2, 3, 13, 9)),
    layer("ROIPooling", "pooled_h: 2 pooled_w: 3 spatial_scale: 0.5", IMAGE, REGIONS).in_opencv(),
    layer("PSROIPooling", "output_dim: 2 group_size: 3 spatial_scale: 0.5", floats(2, 18, 7, 10), REGIONS).in_opencv(),
    layer("PSROIPooling", "output_dim: 2 group_size: 3 spatial_scale: 1", IMAGE, REGIONS).refused("3 channels"),
    layer("Upsample", "scale: 3", IMAGE).same_as(
        layer(
            "Deconvolution",
            "num_output: 3 group: 3 kernel_size: 3 stride: 3 bias_term: false",
            IMAGE,
            blobs=[np.ones((3, 1, 3, 3), np.float32)],
        )
    ),
    layer("Upsample", "", IMAGE).refused("it needs 'scale'"),
    unpooled("kernel_size: 2 stride: 2", "scale: 2", floats(2, 3, 6, 8)).defined_by(only_maxima),
    unpooled("kernel_size: 2 stride: 2", "pad_out_h: true", IMAGE).defined_by(only_maxima),
    unpooled("kernel_size: 2 stride: 2", "scale: 2 upsample_h: 7 upsample_w: 10", TIED).defined_by(only_maxima),
    unpooled("kernel_size: 2 stride: 2", "scale: 2", floats(1, 3, 6, 8)).same_as(
        net(
            layer_text("Pooling", "kernel_size: 2 stride: 2", tops="pooled mask"),
            layer_text("MaxUnpool", UNPOOLING, "pooled mask"),
        ).in_opencv()
    ),
    layer("Interp", "use_blob_size: true", IMAGE, floats(2, 1, 9, 4)).same_as(
        net(layer_text("Interp", "height: 9 width: 4", "x0")).in_opencv()
    ),
    layer("Interp", "zoom_factor: 4", IMAGE).in_opencv(),
    layer("Interp", "height: 14 width: 5", IMAGE).in_opencv(),
    layer("Interp", "height: 3 width: 4", floats(1, 2, 1, 1)).in_opencv(),
    layer("Interp", "shrink_factor: 4", IMAGE).defined_by(lambda x: bilinear(x, 2, 3)),
    layer("Interp", "zoom_factor: 2 pad_beg: -1 pad_end: -2", IMAGE).defined_by(
        lambda x: bilinear(x[..., 1:-2, 1:-2], 7, 13)
    ),
    layer("Interp", "", IMAGE, floats(2, 1, 9, 4)).defined_by(lambda x, _: bilinear(x, 9, 4)),
]
