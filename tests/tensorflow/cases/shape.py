import numpy as np
import tensorflow as tf

from harness.cases import Fixed, bools, fed, floats, ints, weights
from harness.tensorflow_cases import raw, traced

VARIABLE = tf.Variable(weights(3, 2))
PADS = [[0, 0], [2, 1], [0, 3]]


def int32(value):
    return fed(value, "int32")


def split_heads(x):
    batch, length, _ = tf.unstack(tf.shape(x))
    return tf.reshape(x, [batch, length, 2, -1]), tf.reshape(x, [length, batch * 3, 2])


CASES = [
    raw("Shape", input=floats(2, 0, 3)).with_unknown_rank(),
    raw("Shape", input=floats(), out_type=tf.int64),
    raw("ShapeN", input=[floats(2, 3), floats(4)]),
    traced(
        "VariableShape",
        lambda x: x * tf.raw_ops.VariableShape(input=VARIABLE.handle) + tf.cast(VARIABLE[0], tf.int32),
        ints(2),
    ),
    raw("Size", input=floats(2, 3)).with_unknown_rank(),
    raw("Rank", input=floats(2, 3)).with_unknown_rank(),
    raw("Reshape", tensor=floats(2, 3, 4), shape=[-1, 6]).with_unknown_rank(),
    raw("Reshape", tensor=floats(2, 3, 4), shape=int32([4, -1])),
    raw("Reshape", tensor=floats(1, 1), shape=np.zeros(0, np.int32)),
    raw("Reshape", tensor=floats(2, 0), shape=[0, 5]).since(14),
    traced("Reshape", lambda x: tf.reshape(x, [tf.shape(x)[0], -1]), floats(0, Fixed(3), Fixed(4))),
    traced("Reshape", split_heads, floats(2, 5, Fixed(6))),
    raw("Squeeze", input=floats(1, 3, 1, 1), axis=[-1, 0]).with_unknown_rank(),
    traced("Squeeze", lambda x: tf.shape(tf.squeeze(x), tf.int64) + tf.size(x, tf.int64), floats(1, 3, 1)),
    raw("Squeeze", input=floats(Fixed(1), Fixed(3))),
    *(raw("ExpandDims", input=floats(2, 3), axis=axis).with_unknown_rank() for axis in (1, -1)),
    traced("ExpandDims", lambda x, axis: tf.shape(tf.expand_dims(x, axis)), floats(2, 3), int32(-2)),
    raw("Transpose", x=floats(2, 3, 4), perm=[2, 0, 1]).with_unknown_rank(),
    traced("Transpose", tf.transpose, bools(2, 3, 4)),
    raw("Transpose", x=floats(2, 3), perm=int32([1, 0])).refused("permutation must be known"),
    raw("ConjugateTranspose", x=floats(2, 3), perm=[1, 0]),
    raw("InvertPermutation", x=int32([3, 0, 1, 2])),
    traced("InvertPermutation", lambda x: tf.transpose(x, tf.math.invert_permutation([2, 0, 1])), floats(2, 3, 4)),
    raw("Concat", concat_dim=1, values=[floats(2, 3), floats(2, 1)]),
    raw("ConcatV2", values=[ints(2, 3), ints(2, 0), ints(2, 1)], axis=-1).with_unknown_rank(),
    raw("Pack", values=[floats(2, 3), floats(2, 3)], axis=-2).with_unknown_rank(),
    raw("Pack", values=[ints(), np.int32(4), ints()]),
    raw("Pack", values=[bools(2)], axis=1),
    raw("Unpack", value=floats(2, 3, 4), num=3, axis=-2).with_unknown_rank(),
    raw("Unpack", value=floats(1), num=1),
    raw("Split", axis=-1, value=floats(2, 6), num_split=3).with_unknown_rank(),
    raw("Split", axis=0, value=floats(Fixed(0), 2), num_split=2),
    *(
        raw("SplitV", value=floats(2, 7), size_splits=sizes, axis=1, num_split=4)
        for sizes in ([1, 0, 4, 2], [1, -1, 2, 1], [-1, 3, 0, 0], [2, 0, 5, -1])
    ),
    raw("SplitV", value=floats(7, 2), size_splits=int32([2, -1, 1]), axis=-2, num_split=3),
    raw("Tile", input=floats(2, 3), multiples=[2, 1]),
    raw("Tile", input=bools(2, 3), multiples=int32([0, 2])),
    raw("Tile", input=floats(), multiples=np.zeros(0, np.int32)),
    raw("BroadcastTo", input=floats(3, 1), shape=[2, 3, 4]),
    traced("BroadcastTo", lambda x, y: tf.broadcast_to(x, tf.shape(y)), ints(3), floats(2, 3)),
    raw("BroadcastArgs", s0=int32([2, 1, 1, 5]), s1=int32([0, 3, 1])),
    traced("BroadcastArgs", lambda x, y: tf.broadcast_dynamic_shape(tf.shape(x), tf.shape(y)), floats(3), floats(2, 1)),
    raw("Fill", dims=int32([2, 3]), value=True),
    raw("Fill", dims=np.int64([2, 3]), value=floats()),
    raw("Empty", shape=int32([2, 3]), dtype=tf.int64, init=True),
    raw("ZerosLike", x=fed([float("nan"), float("inf")])),
    raw("ZerosLike", x=bools(2, 3)).with_unknown_rank(),
    raw("OnesLike", x=ints(2, 3, dtype=np.int64)),
    raw("Range", start=int32(7), limit=int32(-2), delta=int32(-3)),
    traced("Range", lambda x: tf.range(tf.shape(x)[0]), floats(4)),
    *(raw("Range", start=0.0, limit=fed(limit), delta=0.1) for limit in (0.0, 0.3, 0.7, 5000.0)),
    *(raw("LinSpace", start=floats(), stop=3.0, num=count) for count in (1, 5, int32(4))),
    raw("Pad", input=floats(2, 3, 4), paddings=PADS).with_unknown_rank(),
    raw("Pad", input=ints(2, 3, 4), paddings=int32(PADS)),
    raw("Pad", input=floats(2, 0, 4), paddings=PADS),
    raw("PadV2", input=floats(2, 3, 4), paddings=PADS, constant_values=float("-inf")),
    raw("PadV2", input=bools(2, 3, 4), paddings=PADS, constant_values=fed(True)),
    *(raw("MirrorPad", input=floats(2, 3, 4), paddings=PADS, mode=mode) for mode in ("REFLECT", "SYMMETRIC")),
    raw("MirrorPad", input=floats(2, 3), paddings=[[1, 0], [1, 1]], mode="SYMMETRIC"),
    raw("MirrorPad", input=ints(2, 3), paddings=int32([[2, 0], [1, 3]]), mode="SYMMETRIC"),
    raw("Reverse", tensor=floats(2, 3, 4), dims=[True, False, True]),
    raw("ReverseV2", tensor=floats(2, 3, 4), axis=[-1, 1]).with_unknown_rank(),
    raw("ReverseV2", tensor=floats(2, 0), axis=[1]),
    raw("ReverseV2", tensor=floats(2), axis=np.zeros(0, np.int32)),
    *(
        raw("ReverseSequence", input=floats(3, 3, 3), seq_lengths=int32([2, 0, 3]), batch_dim=batch, seq_dim=time)
        for batch, time in [(0, 1), (1, 0), (2, 0), (1, 2)]
    ),
    raw("Roll", input=floats(2, 5, 4), shift=[-2, 9, 1], axis=[1, -1, 1]),
    raw("Roll", input=ints(5, 2), shift=int32(-7), axis=0),
    raw("Roll", input=floats(0, 2), shift=1, axis=0),
    traced("Tile", lambda x: x + tf.tile(weights(1, 3), [tf.shape(x)[0], 1]), floats(2, Fixed(3))),
]
