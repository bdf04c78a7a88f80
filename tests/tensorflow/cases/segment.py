import numpy as np

from harness.cases import fed, floats, ints
from harness.tensorflow_cases import raw

INF = float("inf")
WITH_A_GAP = fed([0, 0, 0, 2, 3], "int32")
UNSORTED = fed([[3, 0, -1], [0, 3, 1]], "int64")
PICKS = fed([4, 0, 4, 1, 2], "int32")
NO_WEIGHTS = np.zeros(0, np.float32)

CASES = [
    *(
        raw(f"Segment{kind}", data=data, segment_ids=WITH_A_GAP)
        for kind in ("Max", "Mean", "Min", "Prod", "Sum")
        for data in (floats(5, 2, 3), ints(5))
    ),
    raw("SegmentMax", data=fed([-INF, -INF, -INF, -1.0, INF]), segment_ids=WITH_A_GAP),
    raw("SegmentSum", data=floats(0, 2), segment_ids=ints(0)),
    *(
        raw(f"UnsortedSegment{kind}", data=data, segment_ids=UNSORTED, num_segments=count)
        for kind in ("Max", "Min", "Prod", "Sum")
        for data, count in [(floats(2, 3, 4), 5), (ints(2, 3), fed(4, "int32"))]
    ),
    *(
        raw(f"SparseSegment{kind}{suffix}", data=floats(6, 2), indices=PICKS, segment_ids=WITH_A_GAP, **count)
        for kind in ("Mean", "SqrtN", "Sum")
        for suffix, count in [("", {}), ("WithNumSegments", {"num_segments": 6})]
    ),
    raw("Bincount", arr=ints(3, 4, low=0), size=6, weights=NO_WEIGHTS),
    raw("Bincount", arr=ints(9, low=0), size=fed(6, "int32"), weights=floats(9)),
    raw("DenseBincount", input=ints(3, 8, low=0), size=6, weights=floats(3, 8)),
    raw("DenseBincount", input=ints(9, low=0, high=3), size=5, weights=NO_WEIGHTS, binary_output=True),
    raw(
        "DynamicStitch",
        indices=[fed([[4, 0], [1, 2]], "int32"), fed(3, "int32"), fed([0], "int32")],
        data=[floats(2, 2, 3), floats(3), floats(1, 3)],
    ),
    raw("ParallelDynamicStitch", indices=[[2, 0], [1]], data=[ints(2), ints(1)]),
]
