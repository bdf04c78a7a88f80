import numpy as np
import paddle

from harness.cases import Fixed, bools, fed, floats, ints, weights
from harness.paddle_cases import api, old


def each(ops, *arguments):
    """Operators whose function has the name that they have in Paddle 3."""
    functions = [getattr(paddle, word.split("/")[0]) for word in ops.split()]
    return api(ops, lambda *tensors: [function(*tensors) for function in functions], *arguments)


ARITHMETIC = (
    "add/elementwise_add subtract/elementwise_sub multiply/elementwise_mul "
    "maximum/elementwise_max minimum/elementwise_min"
)
COMPARISONS = "equal not_equal less_than less_equal greater_than greater_equal"
DIVISIONS = "floor_divide/elementwise_floordiv remainder/elementwise_mod"
BITWISE = "bitwise_and bitwise_or bitwise_xor"
SPECIAL = [np.nan, np.inf, -np.inf, 0.0, -1.5]

CASES = [
    each("abs ceil floor sign square trunc exp expm1 erf sin cos tan sinh cosh atan asinh", floats(3, 4)),
    each("log log2 log10 log1p sqrt rsqrt reciprocal acosh", floats(3, 4, low=1, high=9)),
    each("acos asin atanh", floats(3, 4, low=-0.9, high=0.9)),
    each("abs square exp log", ints(3, 4, low=1)),
    each("isnan/isnan_v2 isinf/isinf_v2 isfinite/isfinite_v2", fed(SPECIAL)),
    each("round", fed([-2.5, -1.5, -0.5, 0.49999997, 0.5, 1.5, 2.5, 2.7])),
    api("round/", lambda x: [paddle.round(x, 1), paddle.round(x, -1)], floats(3, 4, low=-99, high=99)),
    api("logit", lambda x: [paddle.logit(x), paddle.logit(x, 0.2)], floats(3, 4, low=0.01, high=0.99)),
    each(f"{ARITHMETIC} divide/elementwise_div", floats(2, 3, 4), floats(3, Fixed(1))),
    each(ARITHMETIC, ints(2, 3, dtype=np.int64), ints(dtype=np.int64)),
    each(ARITHMETIC, floats(2, 3, dtype=np.float64), weights(3, dtype=np.float64)),
    each(DIVISIONS, fed([7, -7, 7, -7, 6, 0], np.int32), fed([2, 2, -2, -2, -3, 5], np.int32)),
    each("remainder/elementwise_mod floor_divide/", floats(3, 4, low=-9, high=9), fed([2.5, -2.5, 0.75, -4.0])),
    each("atan2 fmax/elementwise_fmax fmin/elementwise_fmin", floats(3, 4), floats(3, 4)),
    each("fmax/elementwise_fmax fmin/elementwise_fmin", fed([np.nan, 1, np.nan]), fed([2, np.nan, np.nan])),
    each("heaviside/elementwise_heaviside", fed([-1.0, 0.0, 2.0]), floats(3)),
    each("floor_divide/", fed([1.0, -1.0, 0.7]), fed([0.1, 0.1, 0.1])),
    each("sign", fed([1, 2**31 + 5, -(2**31) - 7, 0], np.int64)),
    api("elementwise_pow", paddle.pow, floats(2, 3, low=0.1), floats(3)),
    api("pow", lambda x, n: [paddle.pow(x, 1.5), paddle.pow(n, 3)], floats(2, 3, low=0.1), ints(4)),
    old("pow", X=floats(2, 3), FactorTensor=fed([2.0]), factor=5.0),
    each(COMPARISONS, ints(3, 4, low=0, high=2), ints(4, low=0, high=2)),
    each(COMPARISONS, fed(SPECIAL[1:]), fed([np.inf, 1, 0, -2])),
    each(COMPARISONS, fed([np.nan, 1.0]), fed([1.0, np.nan])),
    each("equal not_equal", bools(3, 4), bools(3, 4)),
    api(
        "isclose allclose",
        lambda x, y: [f(x, y, 0.1, 0.5) for f in (paddle.isclose, paddle.allclose)],
        floats(9),
        floats(9),
    ),
    api("isclose", lambda x: [paddle.isclose(x, x), paddle.isclose(x, -x, equal_nan=True)], fed(SPECIAL)),
    api("equal_all", lambda x: [paddle.equal_all(x, y) for y in (x, x + 1, x[:1], x[0])], ints(2, 3)),
    each("logical_and logical_or logical_xor", bools(3, 4), bools(4)),
    each("logical_and logical_or logical_xor", ints(3, 4, low=0, high=2), ints(4, low=0, high=2)),
    each("logical_not bitwise_not", bools(3, 4)),
    each(BITWISE, bools(3, 4), bools(4)),
    each(BITWISE, ints(3, 4), ints(4)).since(18),
    each("bitwise_not", ints(3, 4)),
    # The operand of lower rank starts at `axis`. Against the last axis these sizes would fit too, and be wrong.
    old("elementwise_add", X=floats(2, 3, 3, 3), Y=weights(3), axis=1),
    old("elementwise_sub", X=floats(3), Y=floats(2, 3, 3), axis=1),
    old("elementwise_mul", X=floats(2, 2, 2, 2), Y=floats(2, 2), axis=0),
    old("elementwise_div", X=floats(2, 3, 3), Y=weights(3, low=1)),
    # Only the first releases dropped axes of size 1 at its end.
    old("elementwise_add", X=floats(2, 3, 4), Y=floats(4, Fixed(1)), axis=2).defined_as(lambda x, y: x + y[:, 0]),
    api("scale", lambda x: [paddle.scale(x, 2.5, 0.7), paddle.scale(x, 2.5, 0.7, False), -x], floats(2, 3)),
    api("scale", paddle.scale, ints(2, 3, dtype=np.int64), 2.0, 3.0),
    api("scale", paddle.scale, floats(2, 3), floats(Fixed(1)), 0.5),
    old("scale", X=floats(2, 3), scale=3.0),
    api("clip", lambda x: [x.clip(-1, 0.5), x.clip(min=0), x.clip(max=0)], floats(3, 4)),
    api("clip", paddle.clip, floats(3, 4), fed([-0.5]), fed([1.0])),
    api("clip", lambda x: x.clip(0, 100), fed([3_000_000_001, -3_000_000_001, 5, 2**31], "int64")),
    api("log2", lambda x: x.log2().floor(), fed([2.0**k for k in range(-30, 30)])),
    api("clip", lambda x: [x.clip(-3, 4), x.clip(min=0), x.clip(max=2)], ints(3, 4, dtype=np.int64)),
    api("cast", lambda x: [x.cast(to) for to in ("int32", "int64", "bool", "float64", "float16")], floats(9, low=-5)),
    api("add_n/sum", paddle.add_n, [floats(2, 3), floats(2, 3), floats(2, 3)]),
    api("where", paddle.where, bools(2, 3), floats(2, 3), floats(2, 3)),
    api("where", paddle.where, bools(2, Fixed(1)), ints(3, dtype=np.int64), ints(2, 3, dtype=np.int64)),
    api(
        "masked_fill/", lambda x, mask: paddle._C_ops.masked_fill(x, mask, paddle.full([], 7.0)), floats(2, 3), bools(3)
    ),
    api("lerp", paddle.lerp, floats(2, 3), floats(2, 3), floats(3)),
    *(
        old(name, X=fed(values)).defined_as(lambda x, test=test: np.array([test(x)]))
        for name, test in {
            "isnan": lambda x: np.isnan(x).any(),
            "isinf": lambda x: np.isinf(x).any(),
            "isfinite": lambda x: np.isfinite(x).all(),
        }.items()
        for values in (SPECIAL, [1.0, 2.0])
    ),
]
