import numpy as np
import tensorflow as tf

from harness.cases import fed, floats, ints
from harness.tensorflow_cases import raw, traced

OUTER = fed([0, 1, 1, 4], "int64")
INNER = fed([0, 0, 3, 3, 5], "int64")


def int32(value):
    return fed(value, "int32")


def to_dense(indices, shape, values, default):
    return raw("SparseToDense", sparse_indices=indices, output_shape=shape, sparse_values=values, default_value=default)


def padded(shape, values, default, **partitions):
    """A partition's keyword is its kind, with a number to tell two of a kind apart."""
    return raw(
        "RaggedTensorToTensor",
        shape=np.int64(shape),
        values=values,
        default_value=default,
        row_partition_tensors=list(partitions.values()),
        row_partition_types=[kind.rstrip("2").upper() for kind in partitions],
    )


def embed(indices, ids, table):
    return tf.nn.safe_embedding_lookup_sparse(table, tf.SparseTensor(indices, ids, [4, 3]))


CASES = [
    to_dense(int32([[0, 1], [2, 0]]), [3, 2], floats(2), 7.0),
    to_dense(int32([1, 3]), int32([5]), True, False),
    to_dense(int32(1), [3], ints(), 0),
    raw(
        "SparseReshape",
        input_indices=fed([[0, 0, 1], [1, 2, 3], [1, 0, 2]], "int64"),
        input_shape=fed([2, 3, 4], "int64"),
        new_shape=np.int64([4, -1]),
    ),
    *(
        raw("SparseFillEmptyRows", indices=at, values=floats(len(at.value)), dense_shape=[5, 3], default_value=7.0)
        for at in (fed([[3, 2], [1, 0], [3, 1]], "int64"), ints(0, 2, dtype=np.int64))
    ),
    traced(
        "SparseFillEmptyRows", embed, fed([[0, 0], [0, 2], [2, 1]], "int64"), fed([4, -1, 2], "int64"), floats(5, 2)
    ),
    raw("RaggedRange", starts=int32([2, 5, 8, 1]), limits=int32([7, 5, 1, 0]), deltas=int32([2, 1, -3, 1])),
    raw("RaggedRange", starts=0.5, limits=fed([0.0, 2.0]), deltas=0.5, Tsplits=tf.int32),
    raw("RaggedTensorToSparse", rt_nested_splits=[OUTER, INNER], rt_dense_values=ints(5)).sized_by_values(),
    raw("RaggedTensorToSparse", rt_nested_splits=[INNER], rt_dense_values=floats(5, 2, 3)).sized_by_values(),
    padded(-1, floats(5), 9.0, row_splits=OUTER, row_splits2=INNER),
    padded([6, 2, -1], floats(5, 2), [8.0, 9.0], row_splits=INNER).sized_by_values(),
    padded([-1, 4], ints(3), 0, first_dim_size=fed(5, "int64"), value_rowids=fed([1, 1, 3], "int64")),
]
