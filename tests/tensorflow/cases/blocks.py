import numpy as np
import tensorflow as tf

from harness.cases import Fixed, fed, floats, ints, weights
from harness.tensorflow_cases import raw, traced

C = Fixed(3)
W = weights(3, 3, 3, 3)
BIAS = weights(3)
PER_ROW = weights(3, 1, 1)
MARGINS = [[1, 2], [0, 1]]


def detour(work, paddings=((2, 2), (2, 2)), crops=((0, 0), (0, 0)), back=(2, 2)):
    def function(x):
        return tf.batch_to_space(work(tf.space_to_batch(x, [2, 2], paddings)), back, crops)

    return traced("BatchToSpaceND", function, floats(2, 6, 8, C))


def conv(x, stride=1, padding="VALID"):
    return tf.nn.conv2d(x, W, stride, padding)


def crop_at_run_time(x, crops):
    return tf.batch_to_space(conv(tf.space_to_batch(x, [2, 2], [[2, 2], [2, 2]])), [2, 2], crops)


CASES = [
    raw("DepthToSpace", input=floats(2, 3, 4, 8), block_size=2),
    raw("DepthToSpace", input=ints(1, 2, 3, 18), block_size=3),
    raw("SpaceToDepth", input=floats(2, 4, 6, 3), block_size=2),
    raw("SpaceToDepth", input=ints(1, 3, 6, 2, low=0, dtype=np.uint8), block_size=3),
    raw("DepthToSpace", input=floats(2, 8, 3, 4), block_size=2, data_format="NCHW").compiled(),
    raw("SpaceToDepth", input=floats(2, 3, 4, 6), block_size=2, data_format="NCHW").compiled(),
    raw("SpaceToBatch", input=floats(2, 3, 5, 2), paddings=MARGINS, block_size=2),
    raw("BatchToSpace", input=floats(8, 3, 2, 2), crops=MARGINS, block_size=2),
    raw("SpaceToBatchND", input=floats(2, 3, 5, 2), block_shape=[2, 3], paddings=MARGINS),
    raw("SpaceToBatchND", input=floats(2, 3, 5), block_shape=[1, 3], paddings=fed(MARGINS, "int32")),
    raw("SpaceToBatchND", input=ints(2, 4, 2, 3), block_shape=[2], paddings=[[0, 0]]),
    raw("BatchToSpaceND", input=floats(12, 3, 2, 2), block_shape=[2, 3], crops=MARGINS),
    raw("BatchToSpaceND", input=floats(6, 5, 2), block_shape=[1, 3], crops=fed(MARGINS, "int32")),
    raw("BatchToSpaceND", input=floats(4, 2), block_shape=fed([2], "int32"), crops=[[0, 0]]).refused("block shape"),
    traced("BatchToSpaceND", lambda x: tf.nn.atrous_conv2d(x, W, 3, "VALID"), floats(2, 10, 11, C)),
    traced("BatchToSpaceND", lambda x: tf.nn.pool(x, [2, 2], "MAX", dilations=[2, 3]), floats(1, 7, 8, C)),
    traced("BatchToSpaceND", crop_at_run_time, floats(2, 6, 8, C), fed([[3, 0], [1, 1]], "int32")),
    detour(conv, crops=[[3, 0], [1, 4]]),
    detour(lambda x: conv(tf.sigmoid(x) + BIAS), crops=MARGINS),
    detour(lambda x: conv(tf.nn.relu(conv(x))), crops=[[0, 1], [1, 0]]),
    # None of these is a dilated convolution.
    detour(lambda x: conv(x, stride=2)),
    detour(lambda x: conv(x, padding="SAME"), crops=MARGINS),
    detour(lambda x: conv(x) * PER_ROW),
    detour(lambda x: tf.transpose(conv(x), [0, 2, 1, 3])),
    detour(conv, back=(4, 1)),
]
