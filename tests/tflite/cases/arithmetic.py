import numpy as np
from ai_edge_litert.interpreter import OpResolverType

from harness.cases import Fixed, bools, fed, floats, ints, weights
from harness.tflite_cases import case, within_steps
from harness.tflite_files import RELU, RELU6, RELU_N1_TO_1, TANH, Scales, schema

INT64 = schema.TensorType.INT64
SCALES = Scales(np.float32(0.05), 3)
HALVES = fed([-2.5, -1.5, -0.5, 0.0, 0.5, 1.5, 2.5, 0.49999997, 1e9])


def positive(*shape):
    return floats(*shape, low=0.5, high=4)


def complex_numbers():
    return fed(weights(2, 3) + 1j * weights(2, 3), np.complex64)


def drawn_alike(actual, expected):
    (got,), (wanted,) = actual, expected
    assert (got.dtype, got.shape) == (wanted.dtype, wanted.shape)
    np.testing.assert_allclose([got.mean(), got.std()], [wanted.mean(), wanted.std()], atol=0.05)


CASES = [
    *(case(op, floats(3, 8)).coded() for op in ("ABS", "RELU", "HARD_SWISH", "EXP", "ELU")),
    *(case(op, floats(3, 8, low=-8, high=8)).coded() for op in ("RELU6", "RELU_0_TO_1", "RELU_N1_TO_1")),
    *(case(op, floats(3, 8)) for op in ("COS", "SIN", "NEG", "SQUARE")),
    *(case(op, HALVES) for op in ("CEIL", "FLOOR", "ROUND", "SIGN")),
    *(case(op, positive(3, 8)).coded() for op in ("LOG", "RSQRT", "SQRT")),
    *(case(op, ints(3, 8)) for op in ("ABS", "NEG", "SIGN")),
    case("LOGISTIC", floats(3, 8, low=-6, high=6)).coded(output=(1 / 256, -128)),
    case("TANH", floats(3, 8)).coded(output=(1 / 128, 0)),
    *(case("SOFTMAX", floats(2, 3, 8), beta=beta).coded(output=(1 / 256, -128)) for beta in (1, 0.5)),
    case("LOG_SOFTMAX", floats(3, 8)).coded(output=(1 / 16, 127)),
    case("L2_NORMALIZATION", floats(2, 3, 8), fusedActivationFunction=0).coded(output=(1 / 128, 0)),
    case("L2_NORMALIZATION", fed([[0.0, 0.0], [1e-8, 0.0]]), fusedActivationFunction=0),
    *(case("GELU", floats(3, 8), approximate=kind).coded() for kind in (False, True)),
    case("LEAKY_RELU", floats(3, 8), alpha=0.3).coded(np.int16),
    case("LEAKY_RELU", floats(3, 8), alpha=1.5),
    case("PRELU", floats(2, 3, 3, Fixed(4)), weights(1, 1, 4)).coded(),
    case("PRELU", floats(2, 3, 3, 4), floats(3, 1, 4)),
    # The reference kernel leaves out the last channel of each window.
    case("LOCAL_RESPONSE_NORMALIZATION", floats(2, 3, 3, Fixed(7)), radius=2, bias=1.5, alpha=0.3, beta=0.6).but(
        kernels=OpResolverType.AUTO
    ),
    case("FAKE_QUANT", floats(3, 8), min=-1.1, max=1.7, numBits=5),
    *(
        case(op, floats(2, 3, 4), floats(3, 1), fusedActivationFunction=activation).coded(np.uint8)
        for op in ("ADD", "SUB", "MUL")
        for activation in (0, RELU, RELU_N1_TO_1)
    ),
    case("ADD", floats(3, 4, high=9), floats(3, 4), fusedActivationFunction=RELU6, potScaleInt16=False).coded(np.int16),
    case("ADD", floats(3), floats(3), fusedActivationFunction=TANH).but(refused_with="TANH"),
    *(case(op, ints(3, 4), ints(4), fusedActivationFunction=RELU6) for op in ("ADD", "SUB", "MUL")),
    case("DIV", floats(3, 4), positive(4), fusedActivationFunction=RELU).coded(),
    case("DIV", ints(3, 4), fed([2, -2, 3, -3], np.int32), fusedActivationFunction=0),
    *(case(op, floats(3, 4), fed([0.7, -0.7, 1.5, -3])) for op in ("FLOOR_DIV", "FLOOR_MOD")),
    case("FLOOR_DIV", fed([0.5, 1, 7, -7]), fed([0.1, 0.1, 0.1, 0.1])),
    *(case(op, ints(3, 4), fed([2, -2, 3, -3], np.int32)) for op in ("FLOOR_DIV", "FLOOR_MOD")),
    *(case(op, floats(2, 3, 4), floats(4)).moved() for op in ("MAXIMUM", "MINIMUM")),
    case("SQUARED_DIFFERENCE", floats(3, 4), floats(4)).coded(),
    case("POW", positive(3, 4), floats(4)),
    case("POW", ints(3, 4, low=-3, high=3), ints(4, low=0, high=3)),
    case("ATAN2", floats(3, 4), floats(3, 4)),
    case("ADD_N", floats(3, 4), floats(3, 4), floats(3, 4)),
    *(
        each
        for op in ("EQUAL", "NOT_EQUAL", "LESS", "LESS_EQUAL", "GREATER", "GREATER_EQUAL")
        for each in (
            case(op, fed([[1.0, 2, -3]]), fed([[1.0], [-3]])).giving(bool).moved(),
            case(op, ints(5, 4, low=0, high=2), ints(4, low=0, high=2)).giving(bool),
        )
    ),
    *(case(op, bools(3, 4), bools(4)) for op in ("LOGICAL_AND", "LOGICAL_OR")),
    case("LOGICAL_NOT", bools(3, 4)),
    case("SELECT", bools(3), floats(3, 4), floats(3, 4)).giving(np.float32).moved(),
    case("SELECT_V2", bools(4), floats(3, 4), floats(3, 1)).giving(np.float32).moved(),
    case("BITWISE_XOR", ints(3, 4), ints(4)),
    case("RIGHT_SHIFT", ints(3, 4, low=-99, high=99), ints(4, low=0, high=5)),
    case("BITCAST", ints(3, 4)).giving(np.uint32),
    case("BITCAST", floats(3, 4)).giving(np.int32).but(refused_with="bit for bit"),
    *(case("CAST", floats(3, 4, low=-9, high=9)).giving(dtype) for dtype in (np.int32, np.int64, bool, np.float16)),
    case("CAST", ints(3, 4, low=0, high=255, dtype=np.uint8)).giving(np.float32),
    case("BUCKETIZE", HALVES, boundaries=[-1.5, 0, 2]).giving(np.int32),
    *(case("CUMSUM", floats(3, 4), -1, exclusive=a, reverse=b) for a in (False, True) for b in (False, True)),
    *(
        case(op, floats(2, 3, 4), axes, keepDims=keeps).coded()
        for op in ("MEAN", "SUM")
        for axes, keeps in (([1, -1], True), (0, False), ([1, 1], False))
    ),
    case("MEAN", floats(2, 5, 5, 4), [1, 2], keepDims=False).coded(np.uint8, np.int16),
    case("MEAN", ints(3, 4), [1], keepDims=False),
    *(case(op, floats(2, 3, 4), [0, 2], keepDims=False).moved() for op in ("REDUCE_MAX", "REDUCE_MIN")),
    case("REDUCE_PROD", floats(4, 3), [1], keepDims=True).coded(),
    *(case(op, bools(6, 2), [1], keepDims=False) for op in ("REDUCE_ALL", "REDUCE_ANY")),
    *(case(op, floats(3, 4), [1], outputType=INT64).giving(np.int64).coded() for op in ("ARG_MAX", "ARG_MIN")),
    *(case(op, ints(6, 4, low=0, high=1), -1, outputType=schema.TensorType.INT32) for op in ("ARG_MAX", "ARG_MIN")),
    case("QUANTIZE", floats(3, 8, low=-9, high=9)).giving(np.int8).but(scales={-1: SCALES}, compare=within_steps(1)),
    case("QUANTIZE", ints(3, 8, dtype=np.int8)).giving(np.uint8).but(scales={0: SCALES, -1: Scales(0.05, 131)}),
    case("DEQUANTIZE", ints(3, 8, dtype=np.int8)).giving(np.float32).but(scales={0: SCALES}),
    case("DEQUANTIZE", floats(3, 8, dtype=np.float16)).giving(np.float32),
    *(case(op, complex_numbers().value).giving(np.float32) for op in ("REAL", "IMAG", "COMPLEX_ABS")),
    *(case(op, [200, 100], seed=1).but(compare=drawn_alike) for op in ("RANDOM_UNIFORM", "RANDOM_STANDARD_NORMAL")),
    case("MULTINOMIAL", fed([[0.0, 1, -1]]), 20000, seed=1).giving(np.int64).but(compare=drawn_alike),
]
