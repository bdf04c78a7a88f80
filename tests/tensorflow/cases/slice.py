import numpy as np
import tensorflow as tf

from harness.cases import bools, fed, floats
from harness.tensorflow_cases import raw, traced

S = np.s_


def int32(value):
    return fed(value, "int32")


def subscripts(*entries):
    return traced("StridedSlice", lambda x: [x[entry] for entry in entries], floats(3, 4, 5))


def every_range(x, start, end):
    """Bounds on both sides of both ends of the axis, in both directions."""
    return [x[start[i] : end[j] : step] for i in range(4) for j in range(4) for step in (2, -1)]


BOUNDS = [-9, -2, 1, 9]

CASES = [
    raw("Slice", input=floats(3, 4, 5), begin=[1, 0, 2], size=[2, -1, -1]).with_unknown_rank(),
    raw("Slice", input=bools(3, 4), begin=np.int64([3, 1]), size=np.int64([0, 2])),
    raw("Slice", input=floats(3, 4, 5), begin=int32([1, 2, 3]), size=[2, -1, 1]),
    raw("Slice", input=floats(3, 4), begin=int32([1, 2]), size=int32([-1, 1])),
    traced("Slice", lambda x, y: tf.slice(x, [0, 1], tf.shape(y)), floats(3, 4), floats(2, 2)),
    subscripts(S[1:], S[:, 1:3, ::2], S[-2:, :-1], S[2:1], S[:99, -99:]).with_unknown_rank(),
    subscripts(S[1], S[-1, :, 2], S[0, 1, -2], S[:, -1, 1:]).with_unknown_rank(),
    subscripts(S[..., 0], S[0, ..., 1:3], S[..., 1, -1], S[1, 2, ..., 3], S[...]).with_unknown_rank(),
    subscripts(S[None], S[..., None], S[0, None, ..., None, 1], S[None, 1:, None, 2, None]).with_unknown_rank(),
    subscripts(S[::-1], S[..., 3::-2], S[:, :1:-1], S[-2::-1], S[-9::-1], S[9:-9:-1]).with_unknown_rank(),
    traced("StridedSlice", lambda x: every_range(x, BOUNDS, BOUNDS), floats(5)),
    traced("StridedSlice", every_range, floats(5), int32(BOUNDS), int32(BOUNDS)),
    traced("StridedSlice", lambda x, i: (x[:, i], x[i:, ..., :i], x[i, None, i]), floats(3, 4, 5), int32(-1)),
    *(traced("StridedSlice", lambda x, k: (x[::k], x[1::k], x[-9:3:k]), floats(5), int32(k)) for k in (2, -2)),
    traced("StridedSlice", lambda x, y: x[: tf.shape(y)[0], tf.shape(y)[1] - 1], floats(3, 4), floats(2, 2)),
    traced("StridedSlice", lambda x: (x[::-1], x[1:], x[:, 1]), floats(0, 2)),
    # An index outranks the masks of its bounds, and a new axis outranks an index.
    raw(
        "StridedSlice",
        input=floats(3, 4),
        begin=[1, 2, 1],
        end=[0, 0, 3],
        strides=[1, 1, 1],
        begin_mask=1,
        end_mask=1,
        new_axis_mask=2,
        shrink_axis_mask=3,
    ),
]
