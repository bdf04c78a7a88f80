"""Each is called three times, so that its state counts."""

import numpy as np

from harness.cases import floats, weights
from harness.tflite_cases import State, case
from harness.tflite_files import RELU, RELU6, TANH

F = np.float32
BATCH, WIDTH, CELLS = 2, 3, 4


def small(*shape):
    return weights(*shape, low=-0.7, high=0.7)


def sequence(time_major, width=WIDTH, batch=BATCH):
    return floats(5, batch, width) if time_major else floats(batch, 5, width)


def rnn_operands():
    return [small(CELLS, WIDTH), small(CELLS, CELLS), small(CELLS), State((BATCH, CELLS))]


def gates(*shape, coupled=False):
    return [None if coupled and gate == 0 else small(*shape) for gate in range(4)]


def lstm_weights(coupled=False, peepholes=False, projection=0):
    return [
        *gates(CELLS, WIDTH, coupled=coupled),
        *gates(CELLS, projection or CELLS, coupled=coupled),
        *(gates(CELLS, coupled=coupled)[:3] if peepholes else [None] * 3),
        *gates(CELLS, coupled=coupled),
        *([small(projection, CELLS), small(projection)] if projection else [None] * 2),
    ]


def lstm_state(projection=0, batch=BATCH, **_):
    return [State((batch, projection or CELLS)), State((batch, CELLS))]


def lstm(op, x, normalized=False, options=None, **kind):
    norms = gates(CELLS, coupled=kind.get("coupled")) if normalized else [None] * 4
    options = {"fusedActivationFunction": TANH} | (options or {})
    return case(op, x, *lstm_weights(**kind), *lstm_state(**kind), *norms, **options)


def bidirectional_lstm(time_major, merges, second=None, second_weights=(None,) * 8, batch=BATCH, **kind):
    states = [*lstm_state(batch=batch, **kind), *lstm_state(batch=batch, **kind)]
    operands = [sequence(time_major, batch=batch), *lstm_weights(**kind), *lstm_weights(**kind), *states, second]
    options = {"fusedActivationFunction": TANH, "timeMajor": time_major, "mergeOutputs": merges}
    return case("BIDIRECTIONAL_SEQUENCE_LSTM", *operands, *second_weights, **options).giving(*[F] * (2 - merges))


def bidirectional_rnn(time_major, merges, second=(None,) * 3):
    operands = [*rnn_operands(), *rnn_operands(), *second]
    options = {"fusedActivationFunction": TANH, "timeMajor": time_major, "mergeOutputs": merges}
    return case("BIDIRECTIONAL_SEQUENCE_RNN", sequence(time_major), *operands, **options).giving(*[F] * (2 - merges))


KINDS = [
    {},
    {"coupled": True, "peepholes": True},
    {"projection": 2, "peepholes": True, "options": {"cellClip": 0.4, "projClip": 0.3}},
    {"normalized": True},
    {"options": {"fusedActivationFunction": RELU, "cellClip": 10}},
]
LAYERS = [
    *(lstm("LSTM", floats(BATCH, WIDTH), **kind) for kind in KINDS),
    *(lstm("UNIDIRECTIONAL_SEQUENCE_LSTM", sequence(False), **kind) for kind in KINDS),
    lstm("UNIDIRECTIONAL_SEQUENCE_LSTM", sequence(True), options={"timeMajor": True}),
    bidirectional_lstm(True, False),
    # With the batch first and merged outputs, LiteRT keeps the second sample's state past the end of its tensor.
    bidirectional_lstm(False, True, batch=1, coupled=True, projection=2),
    bidirectional_lstm(False, False, coupled=True, projection=2),
    bidirectional_lstm(True, True, coupled=True, projection=2),
    bidirectional_lstm(True, False, sequence(True)),
    bidirectional_lstm(True, False, sequence(True, 2), gates(CELLS, 2) + gates(CELLS, 2)),
    case("RNN", floats(BATCH, WIDTH), *rnn_operands(), fusedActivationFunction=RELU),
    *(
        case("UNIDIRECTIONAL_SEQUENCE_RNN", sequence(by_time), *rnn_operands(), timeMajor=by_time, **activation)
        for by_time in (False, True)
        for activation in ({"fusedActivationFunction": TANH}, {"fusedActivationFunction": RELU6})
    ),
    bidirectional_rnn(True, False),
    bidirectional_rnn(True, True, (sequence(True), None, None)),
    bidirectional_rnn(False, True, (sequence(False), None, None)).but(refused_with="time comes first"),
    bidirectional_rnn(False, True, (sequence(False, 2), small(CELLS, 2), small(CELLS, 2))),
    *(
        case("SVDF", floats(BATCH, WIDTH), small(4, WIDTH), small(4, 2), small(4 // rank), State((BATCH, 8)), **options)
        for rank in (1, 2)
        for options in [{"rank": rank, "fusedActivationFunction": RELU}]
    ),
]
# Their state has a fixed batch.
CASES = [layer.static() for layer in LAYERS]
