import numpy as np

from harness.cases import Fixed, bools, fed, floats, ints, weights
from harness.tflite_cases import Body, case
from harness.tflite_files import schema

F, INT = np.float32, np.int32
SLICES = [
    ([0, 1, -3], [2, 3, 9], [1, 1, 2], {"beginMask": 0}),
    ([1, -1, 0], [2, 0, 0], [1, -1, 1], {"endMask": 6, "shrinkAxisMask": 1}),
    ([0, 0, 1], [0, 0, 3], [1, 1, 1], {"ellipsisMask": 1, "newAxisMask": 2}),
    ([0, 1, 1], [2, 1, 2], [1, 1, 1], {"offset": True}),
]
BOXES = fed([[0, 0, 1, 1], [0, 0.1, 1, 1.1], [0, 0, 1, 0.5], [0, 10, 1, 11], [0, 10.1, 1, 11.1], [0, 99, 1, 100]])
SCORES = fed([0.9, 0.75, 0.6, 0.95, 0.5, 0.3])
WINDOWS = {"offsetDims": [1, 2], "collapsedSliceDims": [0], "startIndexMap": [1, 0], "indexVectorDim": 1}
UPDATES = {"updateWindowDims": [1], "insertedWindowDims": [0], "scatterDimsToOperandDims": [0, 1], "indexVectorDim": 1}


def cube():
    return floats(2, 3, 4)


def indices(values):
    return fed(values, np.int32)


CASES = [
    case("RESHAPE", cube(), [4, -1]).moved(),
    case("RESHAPE", cube(), indices([4, 3, 2])),
    case("RESHAPE", cube(), newShape=[-1, 6]),
    case("RESHAPE", floats(1, 1), newShape=[0]).static(),
    case("SQUEEZE", floats(2, Fixed(1), 3, Fixed(1)), squeezeDims=[-1]).moved(),
    case("SQUEEZE", floats(2, 1, 3, 1), squeezeDims=[]).static(),
    case("EXPAND_DIMS", cube(), [-2]).moved(),
    case("TRANSPOSE", cube(), [2, 0, 1]).moved(),
    case("CONCATENATION", cube(), floats(2, 1, 4), axis=-2).moved(),
    case("PACK", cube(), cube(), valuesCount=2, axis=-1).moved(),
    case("UNPACK", floats(3, Fixed(2), 4), num=2, axis=1).giving(F, F).moved(),
    case("SPLIT", -1, cube(), numSplits=2).giving(F, F).moved(),
    case("SPLIT_V", cube(), [1, -1], [2], numSplits=2).giving(F, F).moved(),
    case("SLICE", cube(), [0, 1, 1], [-1, 2, 2]).moved(),
    case("SLICE", cube(), indices([0, 1, 1]), indices([-1, 2, 2])),
    *(case("STRIDED_SLICE", cube(), *bounds, **masks).moved() for *bounds, masks in SLICES),
    case("PAD", cube(), [[0, 0], [1, 2], [3, 0]]).moved(),
    case("PADV2", cube(), [[1, 0], [1, 2], [0, 0]], F(1.5)).moved(),
    *(case("MIRROR_PAD", cube(), [[0, 0], [1, 2], [3, 0]], mode=mode).moved() for mode in (0, 1)),
    case("TILE", cube(), [2, 1, 3]).moved(),
    case("BROADCAST_TO", floats(3, 1), [2, 3, 4]).moved(),
    case("BROADCAST_ARGS", indices([3, 1]), indices([2, 1, 4])),
    case("FILL", indices([2, 3]), F(1.5)).giving(F),
    case("ZEROS_LIKE", cube()),
    case("RANGE", indices(9), 1, -3),
    case("RANGE", fed(0.5), 3.0, 0.75),
    case("SHAPE", cube(), outType=schema.TensorType.INT64).giving(np.int64),
    case("RANK", cube()).giving(INT),
    case("REVERSE_V2", cube(), [1]).moved(),
    case("REVERSE_SEQUENCE", cube(), indices([3, 2]), seqDim=2, batchDim=0),
    case("DEPTH_TO_SPACE", floats(2, 2, 3, Fixed(8)), blockSize=2).moved(),
    case("SPACE_TO_DEPTH", floats(2, 4, 6, Fixed(3)), blockSize=2).moved(),
    case("SPACE_TO_BATCH_ND", floats(2, 3, 5, 2), [2, 3], [[1, 0], [0, 1]]).moved(),
    case("BATCH_TO_SPACE_ND", floats(12, 2, 2, 2), [2, 3], [[1, 0], [0, 1]]).moved(),
    case("MATRIX_DIAG", floats(2, 3)),
    case("MATRIX_SET_DIAG", cube(), floats(2, 3)),
    *(case("DYNAMIC_UPDATE_SLICE", cube(), floats(1, 2, 4), indices(at)).moved() for at in ([1, 0, 0], [-1, 5, 2])),
    case("GATHER", cube(), indices([[2, 0], [1, 1]]), axis=-2).moved(),
    case("GATHER", cube(), indices([[2, 0], [1, 1]]), axis=2, batchDims=1),
    case("GATHER", weights(5, 4), indices([4, 0]), axis=0).giving(F).moved(),
    case("GATHER_ND", cube(), indices([[1, 2], [0, 0]])).moved(),
    case("SCATTER_ND", indices([[1], [3], [1]]), floats(3, 2), [5, 2]).giving(F),
    case("EMBEDDING_LOOKUP", indices([4, 0, 4]), weights(5, 3)).giving(F),
    *(
        case(
            "EMBEDDING_LOOKUP_SPARSE",
            indices([1, 3, 0]),
            indices([[0, 0], [2, 0], [2, 1]]),
            [3, 2],
            fed([1.0, 2, 4]),
            weights(4, 3),
            combiner=combiner,
        ).giving(F)
        for combiner in range(3)
    ),
    case("HASHTABLE_LOOKUP", indices([7, 3, -2]), [-2, 0, 7], weights(3, 2)).giving(F, np.uint8),
    case("ONE_HOT", indices([[0, 3], [-1, 7]]), 4, 2.5, -1.0, axis=1).giving(F),
    case("TOPK_V2", cube(), 2).giving(F, INT).moved(),
    case("TOPK_V2", ints(4, 6, low=0, high=2), indices(3)).giving(INT, INT),
    case("UNIQUE", indices([3, 1, 3, 7, 1]), idxOutType=schema.TensorType.INT64).giving(INT, np.int64),
    case("WHERE", bools(3, 4)).giving(np.int64),
    case("SPARSE_TO_DENSE", indices([[0, 1], [2, 2]]), [3, 4], floats(2), -1.0, validateIndices=False).giving(F),
    case("SEGMENT_SUM", floats(4, 3), indices([0, 0, 1, 2])),
    *(
        case(f"UNSORTED_SEGMENT_{kind}", floats(4, 3), indices([2, 0, -1, 2]), 4)
        for kind in ("SUM", "PROD", "MAX", "MIN")
    ),
    # The third box overlaps the first by exactly the threshold.
    case("NON_MAX_SUPPRESSION_V4", BOXES, SCORES, 5, 0.5, 0.2).giving(INT, INT),
    *(case("NON_MAX_SUPPRESSION_V5", BOXES, SCORES, 6, 0.6, 0.2, sigma).giving(INT, F, INT) for sigma in (0.0, 0.5)),
    case("DILATE", cube(), [1, 2, 3], 0.5),
    case("REDUCE_WINDOW", floats(5, 7), 0.5, *np.int64([[2, 3], [2, 1], [1, 2]]), reduceFunction=1),
    *(case(f"STABLEHLO_{op}", cube(), cube()) for op in ("ADD", "MULTIPLY", "MAXIMUM", "MINIMUM")),
    case("STABLEHLO_AND", ints(3, 4), ints(3, 4)),
    case("STABLEHLO_SHIFT_LEFT", ints(3, 4), ints(3, 4, low=0, high=9)),
    case(
        "STABLEHLO_PAD", cube(), 0.5, edgePaddingLow=[1, -1, 0], edgePaddingHigh=[0, 2, -1], interiorPadding=[0, 1, 2]
    ),
    case(
        "STABLEHLO_REDUCE_WINDOW",
        floats(5, 7),
        -9.0,
        windowDimensions=[2, 3],
        windowStrides=[2, 1],
        baseDilations=[1, 2],
        windowDilations=[2, 1],
        padding=[1, 0, 2, 1],
        bodySubgraphIndex=Body("STABLEHLO_MAXIMUM"),
    ),
    case("STABLEHLO_GATHER", cube(), fed([[0, 1], [1, 0], [9, 1]], np.int64), sliceSizes=[1, 2, 3], **WINDOWS).but(
        shapes=[(3, 2, 3)]
    ),
    *(
        case(
            "STABLEHLO_SCATTER",
            floats(3, 4),
            fed([[0, 1], [2, 0], [7, 0]], np.int64),
            floats(3, 2),
            updateComputationSubgraphIndex=Body(body),
            **UPDATES,
        )
        for body in (None, "STABLEHLO_ADD")
    ),
]
