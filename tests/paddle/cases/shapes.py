import numpy as np
import paddle
import paddle.nn.functional as F

from harness.cases import Fixed, bools, fed, floats, ints
from harness.paddle_cases import api, old


def size(x, axis):
    return paddle.shape(x)[axis]


def i32(*values):
    return fed(values, np.int32)


def paddings(x, amounts, layout):
    return [F.pad(x, amounts, mode, 1.5, layout) for mode in ("constant", "reflect", "replicate", "circular")]


CASES = [
    api("shape64/shape numel/size", lambda x: [paddle.shape(x), paddle.numel(x)], floats(2, 3)),
    api("shape/", lambda x: paddle._C_ops.shape(x), floats(2, 3)),
    api("is_empty", lambda x: [paddle.is_empty(x), paddle.is_empty(x[2:])], floats(2, 3)),
    api("reshape/reshape2", lambda x: [x.reshape([0, -1]), x.reshape([size(x, 2), 1, -1])], floats(2, 3, 4)),
    api("reshape/reshape2", paddle.reshape, floats(2, 3, 4), i32(0, -1, 2)),
    old("reshape2", X=floats(2, 6), shape=[2, 6], Shape=i32(4, 3)),
    old("reshape2", X=floats(2, 6), shape=[2, 6], Shape=i32(4, 3), ShapeTensor=[i32(1), i32(12)]),
    old("reshape", X=floats(2, 6), shape=[0, 2, -1]),
    api(
        "flatten/flatten_contiguous_range",
        lambda x: [x.flatten(), x.flatten(1), x.flatten(1, 2), x.flatten(0, -2)],
        floats(2, 3, 4, 2),
    ),
    old("flatten2", X=floats(2, 3, 4), axis=2),
    old("flatten2", X=floats(2, 3, 4), axis=0),
    old("flatten", X=floats(2, 3, 4)).defined_as(lambda x: x.reshape(2, 12)),
    api(
        "squeeze/squeeze2", lambda x: [x.squeeze(), x.squeeze([0, -1]), x.squeeze(1)], floats(*map(Fixed, (1, 3, 1, 1)))
    ),
    api("squeeze/squeeze2", paddle.squeeze, floats(2, 1, 3, 2), [1, 2]),
    api("squeeze/squeeze2", lambda x: F.softmax(x.squeeze(1)), floats(2, 1, 3)),
    old("squeeze", X=floats(2, 1, 3), axes=[1]).defined_as(lambda x: x[:, 0]),
    api(
        "unsqueeze/unsqueeze2",
        lambda x: [x.unsqueeze(axes) for axes in (-1, [0, 0], [2, 0], [-1, -1], [1, 3])],
        floats(2, 3),
    ),
    old("unsqueeze2", X=floats(2, 3), axes=[0], AxesTensor=np.int32([2])),
    old("unsqueeze", X=floats(2, 3), axes=[1]).defined_as(lambda x: x[:, None]),
    api("transpose/transpose2", paddle.transpose, floats(2, 3, 4), [2, 0, 1]),
    old("transpose", X=floats(2, 3), axis=[1, 0]),
    api(
        "concat stack",
        lambda x, y: [paddle.concat([x, y], -1), paddle.concat([x]), paddle.stack([x, y], -1), paddle.stack([x])],
        floats(2, 3),
        floats(2, 3),
    ),
    old("concat", X=[floats(2, 3), floats(2, 3)], AxisTensor=np.int32([1]), axis=0),
    old("concat", X=[floats(2, 3), floats(2, 3)], AxisTensor=i32(1)).refused("must be known when converting"),
    api("split_with_num/split split/", lambda x: [x.split(2, 1), x.split([1, -1, 2], -1), x.chunk(1)], floats(2, 6)),
    api("split", lambda x, y: paddle.split(x, [size(y, 0), -1], 1), floats(2, 6), floats(2)),
    api("unbind unstack", lambda x: [paddle.unbind(x, 1), paddle.unstack(x, -2)], floats(2, Fixed(3), 4)),
    api(
        "expand/expand_v2",
        lambda x, y: [x.expand([2, -1, 4]), x.expand([size(y, 0), -1, size(y, 1)])],
        floats(3, Fixed(1)),
        floats(2, 5),
    ),
    api("expand/expand_v2", paddle.expand, bools(Fixed(1), 3), i32(2, -1)),
    api("expand_as/expand_as_v2", paddle.expand_as, floats(3, Fixed(1)), floats(2, 3, 4)),
    old("expand_as_v2", X=floats(Fixed(1), 3), target_shape=[2, 3]),
    old("expand_as", X=floats(2, 3), target_tensor=floats(4, 3)).defined_as(lambda x, _: np.tile(x, (2, 1))),
    old("expand", X=floats(2, 3), expand_times=[2, 3]),
    old("expand", X=floats(2, 3), expand_times=[-1, 1], expand_times_tensor=[i32(2), i32(1)]),
    api("broadcast_tensors", paddle.broadcast_tensors, [floats(Fixed(2), Fixed(1)), floats(Fixed(3))]),
    api("tile", lambda x: [x.tile([2]), x.tile([2, 1, 3]), x.tile([size(x, 1), 1])], floats(2, 3)),
    api("tile", paddle.tile, ints(2, 3), i32(2, 2)),
    api("flip", lambda x: [x.flip(0), x.flip([0, -1])], floats(2, 3, 4)),
    old("reverse", X=floats(2, 3), axis=[1]),
    api("roll", lambda x: [x.roll(2), x.roll(-1, 0), x.roll([7, -5], [0, -1])], floats(3, 4)),
    api("roll", paddle.roll, floats(3, 4), fed([-3], np.int64), 1),
    api("repeat_interleave", lambda x: [x.repeat_interleave(2, 0), x.repeat_interleave(3)], floats(2, 3)),
    api(
        "repeat_interleave_with_tensor_index/repeat_interleave", paddle.repeat_interleave, floats(2, 3), i32(2, 0, 3), 1
    ),
    old("partial_concat", X=[floats(2, 5), floats(2, 5)], start_index=1, length=2),
    old("partial_sum", X=[floats(2, 5), floats(2, 5)], start_index=2, length=-1),
    api("pad", F.pad, floats(2, 3), [1, 0, 2, 3], value=1.5),
    api("pad3d", paddings, floats(2, 2, 4, 5), [1, 2, 3, 0], "NCHW"),
    api("pad3d", paddings, floats(1, 3, 4, 5, 2), [1, 2, 0, 1, 2, 0], "NDHWC"),
    api("pad3d", lambda x: F.pad(x, [3, 5, 2, 0], "circular"), floats(1, 2, 1, 2)),
    api("pad3d", F.pad, floats(2, 2, 4, 5), i32(1, 2, 3, 0)),
    old("pad2d", X=floats(1, 2, 3, 4), paddings=[1, 0, 2, 1], mode="edge").defined_as(
        lambda x: np.pad(x, [(0, 0), (0, 0), (1, 0), (2, 1)], "edge")
    ),
    old("pad2d", X=floats(1, 2, 3, 4), paddings=[1, 0, 2, 1], pad_value=2.0, data_format="NHWC").defined_as(
        lambda x: np.pad(x, [(0, 0), (1, 0), (2, 1), (0, 0)], constant_values=2)
    ),
    old("pad_constant_like", X=floats(4, 5), Y=floats(2, 3), pad_value=1.5).defined_as(
        lambda _, y: np.pad(y, [(0, 2), (0, 2)], constant_values=1.5)
    ),
    api("crop/crop_tensor", lambda x: [paddle.crop(x, [2, 2], [1, 2]), paddle.crop(x, [-1, 3], [1, 0])], floats(4, 5)),
    api("crop/crop_tensor", paddle.crop, floats(4, 5), i32(2, 3), i32(1, 1)),
    old("crop", X=floats(4, 5), Y=floats(2, 3), offsets=[1, 2]),
    *(
        api(
            "pixel_shuffle pixel_unshuffle channel_shuffle",
            lambda x, layout=layout: [f(x, 2, layout) for f in (F.pixel_shuffle, F.pixel_unshuffle, F.channel_shuffle)],
            floats(2, Fixed(8), Fixed(4), Fixed(12)),
        )
        for layout in ("NCHW", "NHWC")
    ),
    old("shuffle_channel", X=floats(2, 6, 2, 2), group=3).defined_as(lambda x: x[:, [0, 2, 4, 1, 3, 5]]),
    api(
        "temporal_shift",
        lambda x: [F.temporal_shift(x, 3), F.temporal_shift(x, 2, 0.2, data_format="NHWC")],
        floats(6, 8, 2, 5),
    ),
    api("unfold", lambda x: [F.unfold(x, 2), F.unfold(x, [3, 2], [2, 1], [1, 0, 2, 1], [1, 2])], floats(2, 3, 5, 6)),
    api("fold", F.fold, floats(*map(Fixed, (2, 12, 12))), [5, 6], [3, 2], [2, 1], [1, 0], [1, 2]).since(18),
    api("fft_r2c as_real", lambda x: paddle.as_real(paddle.fft.rfft(x)), floats(2, 8)).since(17),
    api(
        "fft_r2c real imag",
        lambda x: [f(paddle.fft.fft2(x, norm="ortho")) for f in (paddle.real, paddle.imag, paddle.abs)],
        floats(2, 4, 6),
    ).since(17),
    api("fft_r2c", lambda x: paddle.as_real(paddle.fft.ihfft(x, axis=0)), floats(6, 2)).since(17),
    api("fft_r2c", lambda x: paddle.abs(paddle.fft.rfft(x)), floats(2, 400)).since(17),
    api("fft_r2c/", paddle.fft.rfft, floats(2, 8)).refused("its result is complex"),
    # Paddle 2 ends every program with a scale.
    api("/fft_r2c", paddle.fft.rfft, floats(2, 8)).refused("no arithmetic on complex numbers"),
]
