import numpy as np
import tensorflow as tf

from harness.cases import fed, floats
from harness.tensorflow_cases import raw, traced

SHAPE = [200, 100]


def same_distribution(actual, expected):
    """Kolmogorov and Smirnov's test. Two right samples of this size fail it less than once in 10^10 times."""
    for got, wanted in zip(actual, expected, strict=True):
        assert (got.dtype, got.shape) == (wanted.dtype, wanted.shape)
        assert got.size >= 20000
        points = np.concatenate([got, wanted], axis=None)
        ranks = [np.searchsorted(np.sort(sample, axis=None), points, "right") for sample in (got, wanted)]
        assert np.abs(ranks[0] - ranks[1]).max() < 0.035 * got.size


def below_one(actual, expected):
    same_distribution(actual, expected)
    assert actual[0].max() < 1


def same_rows_in_another_order(actual, expected):
    assert sorted(actual[0].tolist()) == sorted(expected[0].tolist())
    assert actual[0].tolist() != ROWS.value.tolist()


def difference_of_draws(x):
    """Merging or folding the two nodes would make it zero."""
    return tf.random.uniform(tf.shape(x)) - tf.random.uniform(tf.shape(x))


def difference_of_seeded_draws():
    return tf.random.normal(SHAPE, seed=1) - tf.random.normal(SHAPE, seed=2)


ROWS = floats(50, 2)

CASES = [
    *(raw("RandomUniform", shape=SHAPE, dtype=dtype).compared_by(below_one) for dtype in (tf.float32, tf.float16)),
    *(
        case.compared_by(same_distribution)
        for case in (
            traced("RandomUniform", difference_of_draws, floats(*SHAPE)),
            raw("RandomStandardNormal", shape=fed(SHAPE, "int32"), dtype=tf.float64),
            traced("RandomStandardNormal", difference_of_seeded_draws),
            raw("RandomUniformInt", shape=SHAPE, minval=-3, maxval=fed(2, "int32")),
            raw("Multinomial", logits=fed([[0.0, 2.0, -1.0], [5.0, 4.0, -np.inf]]), num_samples=10000),
        )
    ),
    raw("RandomShuffle", value=ROWS).compared_by(same_rows_in_another_order),
]
