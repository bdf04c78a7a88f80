import numpy as np

from harness.cases import Fixed, floats, ints
from harness.tensorflow_cases import raw


def pool(op, x, ksize, strides, padding, **options):
    return raw(
        op, **{"value" if op == "AvgPool" else "input": x}, ksize=ksize, strides=strides, padding=padding, **options
    )


def negative(*shape):
    """Padding with zeros would show in the maximum."""
    return floats(*shape, low=-3.0, high=-1.0)


def patches(x, ksizes, strides, rates, padding):
    lists = {"ksizes": [1, *ksizes, 1], "strides": [1, *strides, 1], "rates": [1, *rates, 1]}
    return raw("ExtractImagePatches", images=x, padding=padding, **lists)


HALVING = ([1, 3, 3, 1], [1, 2, 2, 1], "SAME")

CASES = [
    *(
        case
        for op in ("MaxPool", "AvgPool")
        for case in [
            pool(op, negative(2, 7, 8, 3), [1, 2, 3, 1], [1, 2, 2, 1], "VALID"),
            pool(op, negative(2, 7, 8, 3), [1, 2, 5, 1], [1, 1, 1, 1], "SAME"),
            pool(op, negative(2, 7, 8, 3), *HALVING),
            pool(op, negative(2, 10, 11, 3), [1, 2, 3, 1], [1, 5, 5, 1], "SAME"),
            pool(op, negative(2, 3, 7, 8), [1, 1, 3, 2], [1, 1, 2, 2], "SAME", data_format="NCHW"),
            pool(op + "3D", negative(1, 4, 5, 6, 2), [1, 2, 3, 3, 1], [1, 1, 2, 2, 1], "SAME"),
            pool(op + "3D", negative(1, 2, 4, 5, 6), [1, 1, 2, 3, 3], [1, 1, 2, 2, 1], "VALID", data_format="NCDHW"),
        ]
    ),
    pool("MaxPool", negative(1, 5, 6, 2), *HALVING[:2], "EXPLICIT", explicit_paddings=[0, 0, 2, 0, 1, 2, 0, 0]),
    pool("MaxPool", floats(2, 3, 4, 6), [1, 1, 1, 3], [1, 1, 1, 3], "VALID"),
    pool("MaxPool", ints(1, 5, 6, 2, low=0, high=255, dtype=np.uint8), *HALVING),
    pool("MaxPool", ints(1, 5, 6, 2, low=-(2**30), high=2**30), *HALVING),
    pool("MaxPool", ints(1, 5, 6, 2, dtype=np.int64), *HALVING).refused("can't pool int64"),
    pool("MaxPoolV2", negative(2, 7, 8, 3), *HALVING),
    pool("MaxPoolWithArgmax", floats(2, 7, 8, 3), *HALVING),
    pool("MaxPoolWithArgmax", floats(2, 7, 8, 3), *HALVING, include_batch_in_index=True),
    pool("MaxPoolWithArgmax", ints(2, 6, 4, 3, low=0, high=1, dtype=np.float32), [1, 2, 2, 1], [1, 2, 2, 1], "VALID"),
    patches(floats(2, 6, 8, Fixed(3)), (2, 4), (2, 4), (1, 1), "VALID"),
    patches(floats(2, 7, 8, 3), (3, 2), (2, 1), (1, 1), "SAME"),
    patches(floats(1, 10, 11, 2), (2, 3), (5, 5), (1, 1), "SAME"),
    patches(floats(1, 8, 9, 2), (3, 2), (2, 2), (2, 3), "SAME"),
    patches(ints(1, 8, 9, 2), (2, 2), (1, 3), (3, 2), "VALID"),
]
