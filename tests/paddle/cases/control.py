"""Branches, loops, tensor arrays, and the operators that only pass a value on."""

import json

import numpy as np
import paddle
from paddle import _C_ops
from paddle.static.nn import case, cond, while_loop
from paddle.tensor import array_length, array_read, array_write, create_array
from paddle.tensor.manipulation import tensor_array_to_tensor

from harness.cases import Fixed, fed, floats, weights
from harness.paddle_cases import api, old, pir_operators, renamed


def number(value):
    return paddle.full([1], value, "int64")


def both_ways(x, y):
    def choose(condition):
        return cond(condition, lambda: (x + y, x), lambda: (paddle.concat([x, y]), y * 2))

    return choose(x.sum() > 0), choose(x.sum() <= 0)


def first_that_holds(x, k):
    return [case([(k > n, lambda: x + 1), (k == n, lambda: x * 3)], lambda: -x) for n in (1, 2, 3)]


def grow(x, count, w):
    def step(i, y):
        return i + 1, paddle.tanh(y @ w) + x

    return while_loop(lambda i, y: i < count, step, [number(0), x + 1])


def branch_in_loops(x, count):
    def inner(j, y):
        return j + 1, cond(j % 2 == 0, lambda: y * 0.5, lambda: y + x)

    def outer(i, y):
        return i + 1, while_loop(lambda j, y: j <= i, inner, [number(0), y])[1]

    return while_loop(lambda i, y: i < count, outer, [number(0), x * 2])[1]


def filled(*items):
    array = create_array("float32")
    for i, item in enumerate(items):
        array_write(item, number(i), array)
    return array


def collected(x, count):
    def step(i, array):
        return i + 1, array_write(x * i.astype("float32"), i, array)

    return while_loop(lambda i, array: i < count, step, [number(0), create_array("float32")])[1]


def collect_and_join(x, count):
    array = collected(x, count)
    joined = [tensor_array_to_tensor(array, axis, use_stack) for axis, use_stack in [(1, False), (0, True)]]
    return joined[0][0], joined[1][0], array_length(array), array_read(array, count - 2)


def overwrite(x, y, place):
    array = filled(x, y, x + y)
    array_write(x * y, place, array)
    return tensor_array_to_tensor(array, 0)[0]


def pop(array):
    item = _C_ops.array_pop(array, -1)
    return item, array_length(array)


def joined_slice(array):
    return tensor_array_to_tensor(_C_ops.slice_array(array, [1], [3]), 0)[0]


def assign_to(x):
    target = x * 2
    paddle.assign(x + 1, target)
    return target


def as_slices(file):
    """Paddle's passes take items from a list with builtin.slice, but its Python API only with builtin.split."""
    program = json.loads(file.read_text())
    (split,) = (op for op in pir_operators(program["program"]) if op["#"] == "0.split")
    split |= {"#": "0.slice", "O": split["O"][1:2], "A": [{"N": "index", "AT": {"#": "0.a_i32", "D": 1}}]}
    file.write_text(json.dumps(program))


def patches(x):
    windows = np.lib.stride_tricks.sliding_window_view(np.pad(x, [(0, 0), (0, 0), (1, 0), (0, 1)]), (2, 3), (2, 3))
    return windows[:, :, ::2].transpose(0, 2, 3, 1, 4, 5).reshape(-1, x.shape[1] * 6)


X, Y = floats(2, Fixed(3)), floats(2, Fixed(3))
FOUR = fed([4], np.int64)
SUMS = {"BatchSize": weights(4, low=5, high=9), "BatchSum": weights(4), "BatchSquareSum": weights(4, low=1, high=4)}

CASES = [
    api("if/conditional_block /select_input", both_ways, X, Y),
    api("if/conditional_block", first_that_holds, X, fed([2], np.int64)),
    api("while", grow, X, FOUR, weights(3, 3)),
    api("while", grow, X, fed([0], np.int64), weights(3, 3)),
    api("while if/conditional_block", branch_in_loops, X, FOUR),
    api(
        "create_array/ array_write_/write_to_array array_read/read_from_array array_length/lod_array_length "
        "array_to_tensor/tensor_array_to_tensor",
        collect_and_join,
        X,
        FOUR,
    ),
    api("array_to_tensor/", lambda x, count: tensor_array_to_tensor(collected(x, count)), X, FOUR),
    api("array_read/read_from_array", lambda x, y: array_read(filled(x, y), number(1)) + x, X, Y),
    api("array_write_/write_to_array", overwrite, X, Y, fed([1], np.int64)),
    api("array_write_/write_to_array", overwrite, X, Y, fed([3], np.int64)),
    api("array_pop/", lambda x, y: pop(filled(x, y)), X, Y),
    api("array_pop/", lambda x, count: pop(collected(x, count)), X, FOUR),
    api("slice_array/", lambda x, y: joined_slice(filled(x, y, x - y, x)), X, Y),
    api("slice_array/", lambda x, count: joined_slice(collected(x, count)), X, FOUR),
    api("slice_array_dense/", lambda x, count: collected(x, count)[2], X, FOUR),
    api("assign_array/", lambda x, y: array_read(paddle.assign(filled(x, y)), number(1)) + x, X, Y),
    api("assign_array_/", lambda x, y: array_read(paddle.assign(filled(x, y)), number(1)) + x, X, Y).edited(
        renamed("assign_array", "assign_array_")
    ),
    api("assign", paddle.assign, X),
    api("/assign", assign_to, X),
    api("assign_out_/", lambda x: _C_ops.assign_out_(x + 1, x * 2), X),
    api("assign_out/", lambda x: _C_ops.assign_out_(x + 1, x * 2), X).edited(renamed("assign_out_", "assign_out")),
    api("builtin.combine/ builtin.split/", lambda x, y: paddle.split(paddle.concat([x, y], 1), 3, 1), X, Y),
    api("builtin.slice/", lambda x: paddle.split(x, 3, 1)[1], X).edited(as_slices),
    api("increment/", lambda x: _C_ops.increment(x, 2.0), fed([3], np.int64)),
    api("increment_/", lambda x: _C_ops.increment_(x * 2, 1.5), fed([3.0])),
    api("/increment", lambda x: paddle.increment(x * 2, 1.5), fed([3.0])),
    api("print", lambda x: paddle.static.Print(x, summarize=1) + 1, X),
    api("share_data_/", lambda x: _C_ops.share_data_(x + 1), X),
    api("share_data/", lambda x: _C_ops.share_data_(x + 1), X).edited(renamed("share_data_", "share_data")),
    old("share_data", X=X),
    api("memcpy/", lambda x: _C_ops.memcpy(x, 0), X),
    old("memcpy", X=X, dst_place_type=0),
    old("lod_reset", X=X, target_lod=[0, 1, 2]),
    old("data_norm", "Y Means Scales", X=floats(3, Fixed(4)), **SUMS),
    old("im2sequence", X=floats(2, Fixed(3), 5, 6), kernels=[2, 3], strides=[2, 1], paddings=[1, 0, 0, 1]).defined_as(
        patches
    ),
    # Paddle's kernel needs a LoD.
    old("sequence_expand", X=floats(Fixed(1), 3), Y=floats(4, 2)).defined_as(lambda x, y: np.repeat(x, len(y), 0)),
]
