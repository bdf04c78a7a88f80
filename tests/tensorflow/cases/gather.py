import numpy as np
import tensorflow as tf

from harness.cases import Fixed, bools, fed, floats, ints, weights
from harness.tensorflow_cases import raw, traced

TABLE = tf.Variable(weights(3, 5, 2))
REPEATED = [[2], [0], [2]]
DISTINCT = [[2, 1], [0, 1]]


def int32(value):
    return fed(value, "int32")


def below(limit, *shape, **options):
    return ints(*shape, low=0, high=limit - 1, **options)


def one_hot(indices, depth=4, on=1.0, off=0.0, **options):
    return raw("OneHot", indices=indices, depth=depth, on_value=on, off_value=off, **options)


def gather_in_each_row(indices):
    """The subscript tells TensorFlow that the function has this variable."""
    return tf.raw_ops.ResourceGather(resource=TABLE.handle, indices=indices, dtype=tf.float32, batch_dims=1), TABLE[0]


def add_where_positive(x):
    places = tf.where(x > 0)
    return tf.scatter_nd(places, tf.gather_nd(x, places), tf.shape(x, tf.int64))


CASES = [
    raw("Gather", params=weights(5, 3), indices=below(5, 2, 4)),
    raw("GatherV2", params=floats(2, 5, 4), indices=below(5, dtype=np.int64), axis=-2).with_unknown_rank(),
    raw("GatherV2", params=bools(5, 2), indices=below(5, 0), axis=0),
    raw("GatherV2", params=floats(5, 2), indices=below(5, 3, dtype=np.int16), axis=0),
    raw("GatherV2", params=floats(2, 5, 4), indices=below(5, 2, 3), axis=1, batch_dims=1),
    raw("GatherV2", params=floats(2, 3, 4, 5, 2), indices=below(5, 2, 6, 3), axis=3, batch_dims=1),
    raw("GatherV2", params=floats(2, 3, 5), indices=below(5, 2, 3), axis=-1, batch_dims=2),
    raw("GatherV2", params=floats(2, 3, 5), indices=below(5, 2, 3, 4), axis=2, batch_dims=-1),
    traced("ResourceGather", TABLE.sparse_read, below(3, 2, 4)),
    traced("ResourceGather", gather_in_each_row, below(5, Fixed(3), 2)),
    traced("ResourceGatherNd", TABLE.gather_nd, below(3, 4, Fixed(2))),
    raw("GatherNd", params=floats(3, 4, 5), indices=below(3, 2, 6, Fixed(2))),
    raw("GatherNd", params=bools(3, 4), indices=[2, 1]),
    raw("GatherNd", params=floats(3, 4), indices=below(3, 0, Fixed(2))),
    raw("GatherNd", params=floats(3, 4), indices=below(3, 2, Fixed(0))),
    raw("GatherNd", params=floats(3), indices=[[5]], bad_indices_policy="IGNORE").refused("bad_indices_policy"),
    raw("ScatterNd", indices=int32(REPEATED), updates=floats(3, 2), shape=[4, 2]),
    raw("ScatterNd", indices=REPEATED, updates=ints(3), shape=[4]),
    raw("ScatterNd", indices=DISTINCT, updates=floats(2), shape=int32([3, 2])),
    traced("ScatterNd", add_where_positive, floats(3, 4)),
    raw("TensorScatterUpdate", tensor=floats(3, 2, 4), indices=int32(DISTINCT), updates=floats(2, 4)),
    raw("TensorScatterUpdate", tensor=bools(3), indices=below(3, 0, Fixed(1)), updates=bools(0)),
    *(
        case
        for op in ("TensorScatterAdd", "TensorScatterMax", "TensorScatterMin", "TensorScatterSub")
        for case in (
            raw(op, tensor=floats(4, 5), indices=int32(REPEATED), updates=floats(3, 5)),
            raw(op, tensor=ints(3, 2, 4), indices=DISTINCT, updates=ints(2, 4)),
        )
    ),
    one_hot(int32([0, -1, 3, 4, -4])).with_unknown_rank(),
    *(one_hot(below(4, 2, 3, dtype=np.int64), on=5, off=-1, axis=axis) for axis in (0, 1, 2)),
    one_hot(fed([0, 255, 44], "uint8"), depth=int32(300), on=False, off=True),
    one_hot(below(4), on=fed(float("inf"))),
    raw("Where", condition=bools(3, 4)).with_unknown_rank(),
    raw("Where", condition=fed([0.0, -0.0, 0.5, float("nan")])),
    raw("Where", condition=fed([[False, False]])),
    raw("Unique", x=int32([4, 1, 4, -2, 1])),
    raw("Unique", x=floats(0)),
    raw("UniqueWithCounts", x=fed([2.5, 1.0, 2.5, 2.5, 0.0]), out_idx=tf.int64),
    raw("UniqueV2", x=int32([[3, 1, 3], [0, 2, 0]]), axis=[1]),
    raw("UniqueWithCountsV2", x=below(3, 9), axis=np.zeros(0, np.int32)),
    raw("DynamicPartition", data=floats(2, 3, 4), partitions=below(2, 2, 3), num_partitions=3),
    raw("DynamicPartition", data=ints(4), partitions=int32(1), num_partitions=2),
]
