import numpy as np
from ai_edge_litert.interpreter import OpResolverType

from harness.cases import Fixed, floats, weights
from harness.tflite_cases import Bias, Weights, case
from harness.tflite_files import RELU, RELU6, SAME, VALID

WINDOWS = [
    {"padding": SAME, "strideH": 1, "strideW": 1},
    {"padding": SAME, "strideH": 2, "strideW": 3, "fusedActivationFunction": RELU6},
    {"padding": VALID, "strideH": 2, "strideW": 1, "fusedActivationFunction": RELU},
]
DILATED = {"padding": SAME, "strideH": 1, "strideW": 1, "dilationHFactor": 2, "dilationWFactor": 3}
SAMPLINGS = [{"alignCorners": False}, {"alignCorners": True}, {"halfPixelCenters": True}]


def image(channels=4):
    return floats(2, 8, 7, Fixed(channels))


def layer(op, x, shape, axis=0, **options):
    return case(op, x, Weights(weights(*shape), axis), Bias(weights(shape[axis or 0])), **options)


CASES = [
    *(layer("CONV_2D", image(), (5, 3, 2, 4), **window).coded(np.uint8, np.int16) for window in [*WINDOWS, DILATED]),
    layer("CONV_2D", image(), (6, 3, 3, 2), **WINDOWS[0]).coded(),
    *(
        layer("DEPTHWISE_CONV_2D", image(), (1, 3, 2, 4 * times), 3, depthMultiplier=times, **window).coded(np.uint8)
        for window in [*WINDOWS, DILATED]
        for times in (1, 2)
    ),
    *(
        case("TRANSPOSE_CONV", [2, *size, 5], Weights(weights(5, 3, 4, 4)), image(), Bias(weights(5)), **window)
        .coded()
        .static()
        for size, window in zip([(8, 7), (15, 21), (18, 10)], WINDOWS, strict=True)
    ),
    *(
        case("CONV_3D", floats(2, 4, 5, 6, Fixed(2)), weights(2, 3, 2, 2, 3), weights(3), strideD=2, **window)
        for window in WINDOWS
    ),
    case(
        "CONV_3D_TRANSPOSE",
        [1, 6, 8, 12, 3],
        weights(2, 3, 4, 3, 2),
        floats(1, 3, 4, 4, 2),
        weights(3),
        strideD=2,
        **WINDOWS[1],
    ).static(),
    *(
        case(op, image(), filterHeight=3, filterWidth=2, **window).moved(np.uint8)
        for op in ("AVERAGE_POOL_2D", "MAX_POOL_2D")
        for window in WINDOWS
    ),
    *(case("L2_POOL_2D", image(), filterHeight=3, filterWidth=2, **window) for window in WINDOWS),
    *(
        case(op, image(), size, **sampling).moved().but(kernels=kernels)
        # With int8, the reference kernel has only 10 bits for the ratio of the sizes.
        for op, kernels in (
            ("RESIZE_BILINEAR", OpResolverType.AUTO),
            ("RESIZE_NEAREST_NEIGHBOR", OpResolverType.BUILTIN_REF),
        )
        for sampling in SAMPLINGS
        for size in ([16, 14], [5, 9])
    ),
    case("RESIZE_BILINEAR", image(), [16, 14], halfPixelCenters=True).moved(),
    layer("FULLY_CONNECTED", floats(3, Fixed(16)), (5, 16), fusedActivationFunction=RELU).coded(np.uint8),
    layer("FULLY_CONNECTED", floats(2, 3, Fixed(16)), (5, 16), None, keepNumDims=True).coded(np.int16),
    # Trap 5: without keep_num_dims, all is cut into rows as long as the weights'.
    layer("FULLY_CONNECTED", floats(2, 3, 16), (5, 16), keepNumDims=False).coded(),
    layer("FULLY_CONNECTED", floats(2, Fixed(4), Fixed(4)), (5, 16), keepNumDims=False).coded(),
    case("FULLY_CONNECTED", floats(3, Fixed(16)), Weights(weights(5, 16)), None, keepNumDims=False).coded(),
    case("FULLY_CONNECTED", floats(3, 16), floats(5, 16), floats(5), keepNumDims=False),
    case("BATCH_MATMUL", floats(2, 1, 3, 4), floats(3, 4, 5), adjX=False).coded(np.int16),
    case("BATCH_MATMUL", floats(2, 4, 3), floats(2, 5, 4), adjX=True, adjY=True).coded(),
    case("BATCH_MATMUL", floats(2, 3, Fixed(4)), Weights(weights(5, 4), None), adjY=True).coded(),
]
