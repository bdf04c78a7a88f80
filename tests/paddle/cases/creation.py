import numpy as np
import paddle
import paddle.nn.functional as F

from harness.cases import Fixed, bools, fed, floats, ints
from harness.paddle_cases import api, old


def i32(*values):
    return fed(values, np.int32)


def same_types(actual, expected):
    assert [(y.dtype, y.shape) for y in actual] == [(y.dtype, y.shape) for y in expected]


def same_distribution(actual, expected):
    """For 20,000 draws, whose quantiles are certain to well within a tenth of the spread."""
    same_types(actual, expected)
    shares = [0.1, 0.3, 0.7, 0.9]
    for got, wanted in zip(actual, expected, strict=True):
        np.testing.assert_allclose(np.quantile(got, shares), np.quantile(wanted, shares), atol=0.1 * wanted.std())


def same_sets(actual, expected):
    same_types(actual, expected)
    np.testing.assert_array_equal(np.sort(actual[0]), np.sort(expected[0]))


def constants(x):
    listed = np.float32([[1.5, -2]]), np.int64([2**40 + 1, 3]), np.int32(7), np.array([True, False])
    return [x + 1, *(paddle.assign(np.asarray(values)) for values in listed)]


def filled(x):
    return [
        x + paddle.full([1], 0.1),
        paddle.full([2], -np.inf),
        paddle.full([], True, "bool"),
        paddle.full([1], 2**40 + 1, "int64"),
        paddle.full([1], 0.1, "float64"),
        paddle.ones([paddle.shape(x)[1], 2], "int32"),
        paddle.zeros([0, 2]),
    ]


BATCH = {"Input": floats(2, 3), "shape": [4, -1], "input_dim_idx": 1, "output_dim_idx": 1}
MANY = 20_000

CASES = [
    api("full/fill_constant full_with_tensor/", filled, floats(2, 3)),
    api("full_with_tensor/fill_constant", paddle.full, i32(2, 3), fed([1.5])),
    api("full_int_array/", paddle.reshape, floats(2, 3), [-1]),
    old("fill_constant", ShapeTensorList=[i32(2), i32(3)], shape=[1], value=2.5),
    old("fill_constant", ShapeTensor=i32(2), value=1.0, str_value="16777217", dtype=3),
    api(
        "full_like/fill_any_like",
        lambda x: [paddle.full_like(x, 2.5), paddle.ones_like(x, "int64"), paddle.zeros_like(x, "bool")],
        floats(2, 3),
    ),
    old("fill_zeros_like", X=ints(2, 3)),
    old("fill_constant_batch_size_like", **BATCH, value=2.0, dtype=2),
    api(
        "full_batch_size_like/",
        lambda x: paddle._C_ops.full_batch_size_like(
            x, [4, -1], paddle.base.core.DataType.INT32, 2.0, 1, 1, paddle.CPUPlace()
        ),
        floats(2, 3),
    ),
    api("empty", lambda x: paddle.empty(paddle.shape(x), "int32"), floats(2, 3)).compared_by(same_types),
    api("empty_like/", lambda x: paddle._C_ops.empty_like(x, x.dtype, paddle.CPUPlace()), floats(2, 3)).compared_by(
        same_types
    ),
    api("assign_value_/assign_value", constants, floats(2)),
    api(
        "assign_value/",
        lambda x: [
            x + 1,
            paddle._C_ops.assign_value([2], paddle.base.core.DataType.FLOAT32, [1.5, 2.5], paddle.CPUPlace()),
        ],
        floats(2),
    ),
    api(
        "arange/range",
        lambda x: [
            paddle.arange(paddle.shape(x)[0]),
            paddle.arange(5, -3, -2, "int32"),
            paddle.arange(0, 1, 0.3, "float32"),
        ],
        floats(4),
    ),
    api("arange/range", paddle.arange, fed([0.5]), fed([4.0]), fed([0.75]), "float32"),
    api(
        "linspace",
        lambda a, b, n: [paddle.linspace(a, b, n), paddle.linspace(-3, 9, n, "int32"), paddle.linspace(a, b, 1)],
        fed([0.5]),
        fed([-4.0]),
        i32(6),
    ),
    api("eye", lambda x: [x * paddle.eye(4), paddle.eye(2, 4, "int64")], floats(Fixed(4))),
    api("eye/", lambda x: paddle.eye(paddle.shape(x)[0]), floats(4)),
    api("one_hot/one_hot_v2", F.one_hot, ints(2, 3, low=0, high=3, dtype=np.int64), 4),
    old("one_hot_v2", X=i32(1, 5, 0), depth=9, depth_tensor=i32(3), allow_out_of_range=True).defined_as(
        lambda x, _: np.float32(x[:, None] == np.arange(3))
    ),
    old("one_hot", X=fed([[1], [0]], np.int64), depth=3).defined_as(lambda x: np.float32(x == np.arange(3))),
    api("sequence_mask", lambda n: [F.sequence_mask(n), F.sequence_mask(n, 6, "float32")], fed([2, 0, 4], np.int64)),
    api("meshgrid", paddle.meshgrid, floats(2), floats(3), floats(4)),
    api(
        "tril/tril_triu triu/",
        lambda x, mask: [x.tril(), x.triu(1), x.tril(-2), mask.triu()],
        floats(2, 3, 4),
        bools(3, 3),
    ),
    api(
        "gaussian/gaussian_random",
        lambda x: [paddle.normal(1.0, 3.0, [MANY]), paddle.randn(paddle.shape(x))],
        floats(MANY),
    ).compared_by(same_distribution),
    api(
        "uniform/uniform_random",
        lambda x: [paddle.uniform([MANY], "float64", 2, 5), paddle.rand(paddle.shape(x))],
        floats(MANY),
    ).compared_by(same_distribution),
    old("uniform_random_batch_size_like", Input=floats(2, 3), shape=[-1, MANY], min=2.0, max=3.0).compared_by(
        same_distribution
    ),
    api("randint", lambda x: paddle.randint(-2, 2, paddle.shape(x)), floats(MANY)).compared_by(same_distribution),
    api("bernoulli", lambda x: paddle.bernoulli(x * 0 + 0.2), floats(MANY)).compared_by(same_distribution),
    api("multinomial", paddle.multinomial, fed([2.0, 0, 3, 3, 2]), MANY, True).compared_by(same_distribution),
    api("multinomial", paddle.multinomial, fed([[2.0, 0, 3, 1], [0, 1, 1, 1]]), 3).compared_by(same_sets),
]
