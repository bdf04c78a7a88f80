import struct

import numpy as np
from ai_edge_litert.interpreter import OpResolverType
from flatbuffers import flexbuffers

from harness.cases import Fixed, fed, floats, weights
from harness.program import assert_same
from harness.tflite_cases import case

F = np.float32
ANCHORS = np.concatenate([weights(30, 2, low=0.3, high=0.7), weights(30, 2, low=0.2, high=0.4)], 1)
DETECTION = {
    "y_scale": 10.0,
    "x_scale": 8.0,
    "h_scale": 5.0,
    "w_scale": 4.0,
    "num_classes": 3,
    "max_detections": 8,
    "max_classes_per_detection": 1,
    "nms_score_threshold": 0.5,
    "nms_iou_threshold": 0.4,
}
MEDIAPIPE_SAME, MEDIAPIPE_VALID = 1, 2


def same_detections(actual, expected):
    """LiteRT leaves the rows after the last detection as it found them."""
    assert_same(actual[3:], expected[3:])
    rows = int(expected[3][0]) * expected[1].shape[1] // DETECTION["max_detections"]
    assert [y.shape for y in actual] == [y.shape for y in expected] and rows > 1
    assert_same([y[:, :rows] for y in actual[:3]], [y[:, :rows] for y in expected[:3]])


def detection(columns=4, decimals=6, **options):
    scores = fed(weights(1, 30, columns, low=0, high=1).round(decimals))
    operands = floats(Fixed(1), Fixed(30), Fixed(4)), scores, ANCHORS
    layer = case("TFLite_Detection_PostProcess", *operands).giving(F, F, F, F)
    return layer.but(custom=flexbuffers.Dumps(DETECTION | options), compare=same_detections)


def mediapipe(op, *operands, parameters, shapes):
    """Only XNNPACK runs them."""
    content = struct.pack(f"<{len(parameters)}i", *parameters)
    return case(op, *operands).but(custom=content, kernels=OpResolverType.AUTO, shapes=shapes).static()


def transposed_convolution(kernel, window, size):
    operands = floats(1, 4, 5, 3), weights(2, *kernel, 3), weights(2)
    return mediapipe("Convolution2DTransposeBias", *operands, parameters=window, shapes=[(1, *size, 2)])


CASES = [
    # Traps 9 and 10: classes come before scores, and a box may have several.
    detection(),
    detection(3, nms_score_threshold=0.9),
    detection(max_classes_per_detection=2),
    detection(use_regular_nms=True, detections_per_class=2),
    # Quantised scores are often tied.
    detection(decimals=1),
    detection(decimals=1, use_regular_nms=True),
    # Trap 8.
    transposed_convolution((2, 2), [MEDIAPIPE_SAME, 2, 2], (8, 10)),
    transposed_convolution((4, 4), [MEDIAPIPE_SAME, 2, 2], (8, 10)),
    transposed_convolution((3, 2), [MEDIAPIPE_VALID, 1, 2], (9, 6)),
    case("AudioSpectrogram", floats(Fixed(100), Fixed(2))).but(
        custom=flexbuffers.Dumps({"window_size": 24, "stride": 10, "magnitude_squared": True})
    ),
    case("Mfcc", floats(1, 3, Fixed(257), low=0.1), [16000]).but(
        custom=flexbuffers.Dumps(
            {
                "upper_frequency_limit": 4000,
                "lower_frequency_limit": 20,
                "filterbank_channel_count": 20,
                "dct_coefficient_count": 5,
            }
        )
    ),
    case("Unheard", floats(2)).but(custom=b"", refused_with="Unheard"),
]
