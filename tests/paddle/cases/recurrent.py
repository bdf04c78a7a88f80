import numpy as np
import paddle
from paddle import nn

from harness.cases import Fixed, Input, floats
from harness.paddle_cases import api, renamed

STEPS, BATCH, FEATURES, HIDDEN = 5, 3, 4, 6


def recurrent(kind, *arguments, **options):
    def run(*values):
        paddle.seed(0)
        layer = kind(FEATURES, HIDDEN, **options)
        layer.eval()
        return layer(*values)

    shape = (STEPS, BATCH) if options.get("time_major") else (BATCH, STEPS)
    return api("rnn", run, floats(*shape, Fixed(FEATURES)), *arguments)


def state(count):
    return floats(Fixed(count), BATCH, Fixed(HIDDEN))


def lengths(*values):
    return Input(np.array(values, np.int32))


CASES = [
    recurrent(nn.LSTM),
    recurrent(nn.LSTM, (state(4), state(4)), lengths(5, 2, 0), num_layers=2, direction="bidirect", dropout=0.5),
    recurrent(nn.GRU, state(3), num_layers=3, time_major=True),
    recurrent(nn.GRU, None, lengths(1, 4, 3), direction="bidirect"),
    recurrent(nn.SimpleRNN, state(1), lengths(3, 5, 1)),
    recurrent(nn.SimpleRNN, activation="relu", num_layers=2, direction="bidirect"),
    api("rnn_/", lambda x: nn.GRU(FEATURES, HIDDEN)(x), floats(BATCH, STEPS, Fixed(FEATURES))).edited(
        renamed("rnn", "rnn_")
    ),
]
