import numpy as np
import tensorflow as tf

from harness.cases import bools, fed, floats, ints
from harness.tensorflow_cases import raw, traced

INF, NAN = float("inf"), float("nan")
SPECIAL = [0.0, -0.0, 1.5, -2.5, INF, -INF, NAN]
LARGE = [3, -5, 2**31 + 5, 2**32 - 1, -(2**31) - 7, 2**62 + 1]
TINY = fed([1e-10, -1e-10, 3e-7, -2e-5, 1e-3, 0.3])
TIES = fed([-2.5, -1.5, -0.5, 0.5, 1.5, 2.5, 0.49999997, 2.6, 8388609.0])


def column(values, dtype=None):
    """Meets every element of a vector."""
    return fed([[value] for value in values], dtype)


def relatively(actual, expected):
    np.testing.assert_allclose(actual[0], expected[0], rtol=1e-5)


def divisions(op):
    """Every pairing of signs, exact quotients, and the ends of the range."""
    return [
        raw(op, x=column([-7, 7, -6, 6, 0, -(2**31), 2**31 - 1], "int32"), y=fed([2, -2, 3, -3, 9], "int32")),
        raw(op, x=fed([-7, 7, -(2**63), 2**62 + 1], "int64"), y=np.int64(3)),
        raw(op, x=column([-7.0, 7.0, -6.0, 0.0, 5.25]), y=fed([2.0, -2.0, 0.75, -3.0])),
    ]


def sizes_divided(x):
    rows = tf.shape(x)[0]
    return rows // 2, (rows - 10) // 3, (rows - 10) % 3, -rows // 2, rows // -2, (1 - rows) // -3


CASES = [
    *(raw(op, x=floats(2, 3)) for op in ("Asinh", "Atan", "Cos", "Cosh", "Erf", "Erfc", "Exp", "Sin", "Sinh", "Tan")),
    *(raw(op, x=floats(2, 3, low=-0.9, high=0.9)) for op in ("Acos", "Asin", "Atanh")),
    raw("Acosh", x=floats(2, 3, low=1, high=5)),
    *(raw(op, x=fed(SPECIAL)) for op in ("Abs", "Ceil", "Floor", "Inv", "Log", "Neg", "Reciprocal", "Sign", "Sqrt")),
    *(raw(op, x=fed(SPECIAL)) for op in ("IsFinite", "IsInf", "IsNan", "Square")),
    raw("Rsqrt", x=fed([0.0, 4.0, -1.0, INF, 1e-3])),
    *(raw(op, x=fed(SPECIAL, "float16")) for op in ("IsFinite", "IsInf")),
    *(raw(op, x=ints(2, 3)) for op in ("Abs", "Neg", "Sign", "Square")),
    raw("Round", x=ints(2, 3)).refused("rounding int32"),
    *(raw(op, x=TIES) for op in ("Rint", "Round")),
    *(raw(op, x=TINY).compared_by(relatively) for op in ("Expm1", "Log1p")),
    *(raw(op, x=fed([*SPECIAL, -1.0, 30.0, -30.0, 1e30])) for op in ("Expm1", "Log1p")),
    raw("Atan2", y=column(SPECIAL), x=fed(SPECIAL)),
    *(raw(op, x=floats(2, 1, 3), y=floats(4, 1)) for op in ("Add", "AddV2", "Div", "Mul", "RealDiv", "Sub")),
    raw("AddV2", x=ints(5, low=100, high=255, dtype=np.uint8), y=np.uint8(200)).since(14),
    raw("Mul", x=floats(2, 3, dtype=np.float16), y=floats(3, dtype=np.float16)),
    raw("Sub", x=floats(0, 3, dtype=np.float64), y=floats(3, dtype=np.float64)),
    raw("AddN", inputs=[ints(2, 3), ints(2, 3), ints(2, 3)]),
    raw("AddN", inputs=[floats(2)]),
    raw("AccumulateNV2", inputs=[floats(2, 3), floats(2, 3)], shape=[2, 3]),
    raw("SquaredDifference", x=floats(2, 3), y=floats(3)),
    raw("Pow", x=column([-2.0, 0.0, 1.5]), y=fed([0.0, 2.0, 3.0, -1.0, 0.5])),
    raw("Pow", x=fed([3, -7], "int64"), y=fed([39, 21], "int64")),
    raw("Pow", x=ints(2, 3), y=ints(3, low=0, high=5)),
    *(case for op in ("Div", "FloorDiv", "FloorMod", "Mod", "TruncateDiv", "TruncateMod") for case in divisions(op)),
    raw("FloorDiv", x=ints(9), y=np.int32(-2)),
    raw("FloorDiv", x=ints(9, low=0, high=255, dtype=np.uint8), y=np.uint8(7)).since(14),
    raw("FloorMod", x=fed([-7.0, 7.0, -1e-3, 1e9]), y=2.0),
    traced("FloorDiv", sizes_divided, floats(5)),
    *(raw(op, x=column([0.0, 3.0, INF, NAN]), y=fed([0.0, -2.0, 0.5, INF])) for op in ("DivNoNan", "MulNoNan")),
    *(raw(op, x=column([0.0, 3.0]), y=fed([0.0, -1.0, 0.5, NAN])) for op in ("Xdivy", "Xlog1py", "Xlogy")),
    *(raw(op, x=column(SPECIAL), y=fed(SPECIAL)) for op in ("Maximum", "Minimum")),
    raw("Maximum", x=ints(2, 3), y=np.int32(0)),
    raw("Minimum", x=ints(2, 3, dtype=np.int16), y=ints(3, dtype=np.int16)),
    raw("ClipByValue", t=floats(3, 4), clip_value_min=-1.0, clip_value_max=0.5),
    raw("ClipByValue", t=floats(3, 4), clip_value_min=1.0, clip_value_max=-1.0),
    raw("ClipByValue", t=ints(3, 4), clip_value_min=ints(3, 4), clip_value_max=ints(3, 4)),
    *(
        raw(op, x=column(SPECIAL), y=fed(SPECIAL))
        for op in ("Equal", "Greater", "GreaterEqual", "Less", "LessEqual", "NotEqual")
    ),
    raw("Equal", x=bools(2, 4), y=bools(4)),
    raw("Equal", x=fed([2**60, 2**60 + 1], "int64"), y=np.int64(2**60), incompatible_shape_error=False),
    raw("NotEqual", x=fed([1, 2], "int32"), y=fed([1, 2, 3], "int32"), incompatible_shape_error=False),
    raw("GreaterEqual", x=ints(20, low=0, dtype=np.uint8), y=np.uint8(4)),
    raw("ApproximateEqual", x=fed([1.0, 1.000001, 1.001]), y=fed([1.0, 1.0, 1.0])),
    raw("ApproximateEqual", x=fed([1.0, 1.25, 1.5]), y=fed([1.0, 1.0, 1.0]), tolerance=0.5),
    *(raw(op, x=column([True, False]), y=fed([True, False])) for op in ("LogicalAnd", "LogicalOr")),
    raw("LogicalNot", x=bools(2, 3)),
    *(raw(op, x=ints(2, 3), y=ints(3)).since(18) for op in ("BitwiseAnd", "BitwiseOr", "BitwiseXor")),
    raw("Invert", x=fed([0, -1, 5, -(2**31), 2**31 - 1], "int32")),
    raw("Invert", x=fed([0, 5, 255], "uint8")),
    *(
        raw(op, x=column(values, dtype), y=fed(places, dtype))
        for op in ("LeftShift", "RightShift")
        for dtype, values, places in [
            ("int32", [-7, 7, -(2**31)], [-1, 0, 1, 31, 40]),
            ("int64", [-7, 2**62 + 1], [1, 63]),
            ("uint8", [1, 200], [0, 3, 9]),
        ]
    ),
    raw("Cast", x=fed([-2.7, -0.2, 0.0, 0.9, 2.5]), DstT=tf.int32),
    raw("Cast", x=fed([*SPECIAL, 0.2]), DstT=tf.bool),
    raw("Cast", x=fed([-1, 255, 256, 300], "int32"), DstT=tf.uint8),
    raw("Cast", x=bools(4), DstT=tf.float16),
    raw("Cast", x=floats(4), DstT=tf.float64, Truncate=True),
    raw("Cast", x=floats(4), DstT=tf.float16, Truncate=True).refused("truncates the mantissa"),
    traced("Cast", lambda x: tf.cast(tf.cast(x, tf.bfloat16), tf.float32), floats(8)),
    raw("Select", condition=fed([True, False, True]), x=floats(3, 3), y=floats(3, 3)).with_unknown_rank(),
    raw("Select", condition=bools(2, 3), x=ints(2, 3), y=ints(2, 3)),
    raw("Select", condition=fed(False), x=floats(2, 3), y=floats(2, 3)),
    raw("SelectV2", condition=fed([True, False, True]), t=floats(3, 3), e=floats(3, 1)),
    raw("SelectV2", condition=bools(4, 4), t=bools(4), e=bools(4, 1)),
    raw("SelectV2", condition=bools(8), t=ints(8, dtype=np.int8), e=np.int8(-3)),
    traced("SelectV2", lambda x: tf.where(x > 0, tf.math.log(x), 0.0), fed([-1.0, 0.0, 0.5, 3.0])),
    *(raw(op, x=column(LARGE, "int64"), y=fed(LARGE, "int64")) for op in ("FloorDiv", "Maximum", "Minimum")),
    raw("Maximum", x=fed([1, 2**31 + 5], "uint32"), y=np.uint32(7)),
    raw("ClipByValue", t=fed(LARGE, "int64"), clip_value_min=np.int64(0), clip_value_max=np.int64(2**32)),
    raw("Sign", x=fed([0, *LARGE], "int64")),
    *(raw(op, x=floats(2, 3, dtype=np.float64)) for op in ("Cos", "Sin", "Tan")),
    raw("CheckNumericsV2", tensor=floats(3), message="x"),
]
