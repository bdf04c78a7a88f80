import numpy as np
import paddle
import paddle.nn.functional as F

from harness.cases import Fixed, bools, fed, floats, ints, weights
from harness.paddle_cases import api, old, renamed


def i64(values):
    return fed(values, np.int64)


def i32(*values):
    return fed(values, np.int32)


def subscripts(*keys):
    return lambda x: [x[key] for key in keys]


def assignments(*keys):
    return lambda x, value: [paddle.static.setitem(x * 1.5, key, value) for key in keys]


def sliced_at_run_time(x, i, j):
    return [x[i], x[i:j], x[:, -j:], x[j:i:-1], x[:, i::2], paddle.static.setitem(x * 2, slice(i, j), 7.0)]


S = np.s_
WRITTEN = S[1], S[-1], S[:, 1:3], S[..., ::2], S[::-1, 0], S[1:, None, -2], S[0, 1, 2], S[5:], S[:, 3:0:-2]

CASES = [
    # Paddle 2 refuses an end before the start.
    api("slice/", subscripts(S[:, 3:1]), floats(3, 4, 5)),
    api(
        "slice",
        subscripts(S[1], S[-1], S[:, 1:3], S[..., -2:], S[1, :, 2], S[0, 1, -1], S[1:99, None], S[:, 3:3]),
        floats(3, 4, 5),
    ),
    api(
        "strided_slice",
        subscripts(S[::2], S[::-1], S[1, 3:0:-2], S[..., -1:-4:-1], S[:, 99::-3], S[:, 1:-1:2, 0]),
        floats(3, 4, 5),
    ),
    api("slice", paddle.slice, floats(3, 4, 5), [2, 0], [-99, 1], [-1, 2**31 - 1]),
    api("slice", paddle.slice, floats(3, 4, 5), [0, 2], i32(1, -3), i32(3, 4)),
    api("strided_slice", paddle.strided_slice, floats(6, 5), [0, 1], i32(5, 0), i32(1, 9), i32(-2, 3)),
    api("strided_slice", paddle.strided_slice, floats(6, 5), [0], [4], [-1], [-1]),
    api("slice strided_slice", sliced_at_run_time, floats(4, 5), i64(1), i64(3)),
    old("slice", Input=floats(3, 4), axes=[1], starts=[1], ends=[3]),
    old("slice", Input=floats(3, 4), axes=[1], starts=[0], ends=[1], StartsTensor=i32(1), EndsTensorList=[i32(4)]),
    api("set_value_/set_value", assignments(*WRITTEN), floats(3, 4, 5), 2.5),
    api("set_value_/set_value", assignments(S[1], S[:, ::2]), ints(3, 4, dtype=np.int64), 2**40 + 1),
    api("set_value_/set_value", assignments(S[1]), bools(3, 4), True),
    api("set_value/", assignments(S[1:]), floats(3, 4), 2.5).edited(renamed("set_value_", "set_value")),
    api("set_value_with_tensor_/set_value", assignments(*WRITTEN), floats(3, 4, 5), floats()),
    api(
        "set_value_with_tensor_/set_value",
        assignments(S[1], S[:, 2], S[::-1], S[:, 1:3], S[0, 0]),
        floats(3, 4, 5),
        floats(5),
    ),
    api("set_value_with_tensor_/set_value", assignments(S[:, :, 1], S[..., -1]), floats(3, 4, 5), floats(3, 4)),
    api("set_value_with_tensor_/set_value", assignments(S[1]), floats(3, 4), floats(Fixed(1), 4)),
    api("set_value_with_tensor/", assignments(S[1:]), floats(3, 4), floats(4)).edited(
        renamed("set_value_with_tensor_", "set_value_with_tensor")
    ),
    # Until 2.5 there was a list for each type.
    old(
        "set_value",
        Input=floats(3, 2),
        axes=[0],
        starts=[1],
        ends=[2],
        steps=[1],
        dtype=5,
        shape=[2],
        fp32_values=[7.0, 8.0],
    ).defined_as(lambda x: np.float32([x[0], [7, 8], x[2]])),
    api(
        "gather",
        lambda x, i, j: [paddle.gather(x, i), paddle.gather(x, i[:, None], 1), paddle.gather(x, j, 1)],
        floats(3, 4),
        i32(2, 0, 2),
        i64(1),
    ),
    old("gather", X=floats(3, 4), Index=i32(2, 0)),
    old("gather", X=floats(3, 4), Index=i32(2, 0), Axis=np.int32([1])),
    api(
        "gather_nd",
        lambda x, i: [paddle.gather_nd(x, i), paddle.gather_nd(x, i[0])],
        floats(3, 4, 2),
        fed([[2, 0], [1, 3]], np.int32),
    ),
    api(
        "gather_nd",
        lambda x, i, mask: [x[i], x[:, i], x[i, i], x[i, :, i], x[mask]],
        floats(3, 4, 3),
        i64([2, 0]),
        bools(3, 4),
    ),
    api(
        "index_select index_sample",
        lambda x, i: [x.index_select(i[0], -1), x.index_sample(i)],
        floats(2, 4),
        i64([[3, 0, 0], [1, 2, 3]]),
    ),
    api("take_along_axis", paddle.take_along_axis, floats(Fixed(2), Fixed(4)), i64([[3, 0, 0], [1, 2, 3]]), 1),
    api("take_along_axis", paddle.take_along_axis, floats(Fixed(3), Fixed(4)), i64([[2], [0]]), 0),
    api(
        "embedding/lookup_table_v2",
        lambda i, w: [F.embedding(i, w), F.embedding(i, w, 2), F.embedding(i, w, -1)],
        i64([[0, 2], [4, 1]]),
        weights(5, 3),
    ),
    old("lookup_table", Ids=i64([[0], [2], [4]]), W=weights(5, 3), padding_idx=2),
    api(
        "nonzero/where_index",
        lambda x, mask: [paddle.nonzero(x), paddle.nonzero(mask, True)],
        ints(3, 4, low=0, high=2),
        bools(2, 3),
    ),
    api("masked_select", paddle.masked_select, floats(3, 4), bools(3, 4)),
    api("scatter", paddle.scatter, floats(4, 3), i64([2, 0]), floats(Fixed(2), 3)),
    api("scatter", paddle.scatter, floats(4, 3), i32(2, 0, 2), floats(Fixed(3), 3), False),
    api(
        "scatter_nd_add",
        paddle.scatter_nd_add,
        floats(3, 4, Fixed(2)),
        i64([[1, 1], [0, 3], [1, 1]]),
        floats(Fixed(3), Fixed(2)),
    ),
    api("index_add", paddle.index_add, floats(3, 4), i32(2, 0, 2), 1, floats(3, 3)),
    api(
        "put_along_axis",
        paddle.put_along_axis,
        floats(Fixed(2), Fixed(4)),
        i64([[3, 0], [1, 2]]),
        floats(Fixed(2), Fixed(2)),
        1,
    ),
    api(
        "put_along_axis",
        lambda *xs: [
            paddle.put_along_axis(*xs, 1, how, own)
            for how in ("add", "mul", "amax", "amin", "mean")
            for own in (True, False)
        ],
        floats(Fixed(2), Fixed(4)),
        i64([[3, 3], [1, 2]]),
        floats(Fixed(2), Fixed(2)),
    ),
    api("index_put", paddle.index_put, floats(3, 4, 2), (i64([2, 0]), i64([-1, 1])), floats(2)),
    api("index_put", paddle.index_put, floats(3, 4), (i64([2, 2]),), floats(2, 4), True),
    api("index_put", paddle.index_put, floats(3, 4), (bools(3, 4),), floats(Fixed(1))),
    api("unique", paddle.unique, ints(3, 4, low=0, high=4), True, True, True),
    api("unique", paddle.unique, fed([[2.0, 1], [0, 3], [2, 1]]), return_inverse=True, axis=0, dtype="int32"),
    old("unique", "Out Index", X=i32(3, 1, 3, 2), dtype=2),
    api("multiplex", paddle.multiplex, [floats(Fixed(3), 4), floats(Fixed(3), 4)], fed([[1], [0], [1]], np.int32)),
]
