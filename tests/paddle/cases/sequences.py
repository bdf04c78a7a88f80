"""Operators on sequences, solvers and the median."""

import numpy as np
import paddle

from harness.cases import Fixed, Input, fed, floats, weights
from harness.paddle_cases import api, old

ROWS, SQUARES = floats(6, Fixed(4)), Input(weights(2, 3, 3) + 4 * np.eye(3, dtype=np.float32), (1, 2))
LENGTHS = Input(np.array([3, 1, 4]))


def lstm(**options):
    bias = weights(1, 14 if options.get("use_peepholes", True) else 8)
    return old(
        "lstm", "Hidden", Input=floats(6, Fixed(8)), Weight=weights(2, 8), Bias=bias, **options
    ).on_one_sequence()


def gru(**options):
    return old("gru", "Hidden", Input=floats(6, Fixed(9)), Weight=weights(3, 9), **options).on_one_sequence()


def convolution(length, start):
    return old("sequence_conv", X=ROWS, Filter=weights(4 * length, 3), contextLength=length, contextStart=start)


def viterbi(has_ends):
    def decode(scores, lengths, transitions):
        return paddle.text.viterbi_decode(scores, transitions, lengths, has_ends)

    return api("viterbi_decode", decode, floats(3, 5, Fixed(4)), LENGTHS, weights(4, 4))


def median(x, *arguments, **options):
    return api("median/", paddle.median, x, *arguments, **options)


CASES = [
    lstm(),
    lstm(use_peepholes=False, is_reverse=True, candidate_activation="relu"),
    lstm(H0=weights(1, 2), C0=weights(1, 2), cell_activation="sigmoid"),
    gru(),
    gru(Bias=weights(1, 9), H0=weights(1, 3), is_reverse=True, origin_mode=True),
    gru(Bias=weights(1, 9), activation="relu"),
    *(convolution(*context).on_one_sequence() for context in [(3, -1), (4, -2), (2, 1), (2, -3), (1, 0)]),
    *(
        old("sequence_pool", X=ROWS, pooltype=kind, is_test=True).on_one_sequence()
        for kind in ("AVERAGE", "SUM", "SQRT", "MAX", "FIRST", "LAST")
    ),
    old("sequence_softmax", X=floats(5, Fixed(1))).on_one_sequence(),
    old("sequence_reverse", "Y", X=ROWS).on_one_sequence(),
    old("crf_decoding", "ViterbiPath", Emission=ROWS, Transition=weights(6, 4)).on_one_sequence(),
    old("crf_decoding", "ViterbiPath", Emission=floats(3, 5, Fixed(4)), Transition=weights(6, 4), Length=LENGTHS),
    viterbi(True),
    viterbi(False),
    api("inverse", paddle.linalg.inv, SQUARES),
    api("det/determinant", paddle.linalg.det, SQUARES),
    api("solve", paddle.linalg.solve, SQUARES, floats(2, Fixed(3), 2)),
    api(
        "cholesky",
        lambda x: [paddle.linalg.cholesky(x @ x.transpose([0, 2, 1]), upper) for upper in (False, True)],
        SQUARES,
    ),
    median(ROWS, 1),
    median(floats(3, 5), None, True),
    median(ROWS, 0, True, mode="min"),
    median(fed([[1, np.nan, 3], [4, 6, 5.0]]), -1),
]
