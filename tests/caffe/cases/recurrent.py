from harness.caffe_cases import layer, layer_text, net
from harness.cases import fed, floats

SEQUENCE = floats(4, 2, 5)
RESTARTS = fed([[0.0, 1], [1, 1], [1, 0], [0, 0.5]])
STEADY = floats(2, 3, 2)
EXPOSED = "num_output: 3 expose_hidden: true"

# Indicators that a net makes for itself: 0 at the first step, and 1 from then on.
STEADY_INDICATORS = layer_text(
    "DummyData", "shape { dim: [1, 2] } shape { dim: [3, 2] } data_filler {} data_filler { value: 1 }", "", "a b"
) + layer_text("Concat", "axis: 0", "a b", "continues")
ALWAYS_CONTINUES = layer_text("DummyData", "shape { dim: [4, 2] } data_filler { value: 1 }", "", "continues")

CASES = [
    layer("LSTM", "num_output: 3", SEQUENCE, RESTARTS),
    layer("LSTM", "num_output: 3", floats(4, 2, 3, 2), RESTARTS, STEADY),
    layer("LSTM", EXPOSED, SEQUENCE, RESTARTS, floats(1, 2, 3), floats(1, 2, 3), tops=3),
    layer("LSTM", EXPOSED, SEQUENCE, RESTARTS).refused("bottoms"),
    net(STEADY_INDICATORS, layer_text("LSTM", "num_output: 3", "x continues"), x=SEQUENCE),
    net(
        ALWAYS_CONTINUES,
        layer_text("LSTM", EXPOSED, "x continues h c", "y hT cT"),
        x=SEQUENCE,
        h=floats(1, 2, 3),
        c=floats(1, 2, 3),
    ),
    layer("LSTMUnit", "", floats(1, 3, 2), floats(1, 3, 8), fed([[0, 1, 0.5]]), tops=2),
    layer("RNN", "num_output: 3", SEQUENCE, RESTARTS),
    layer("RNN", EXPOSED, SEQUENCE, RESTARTS, STEADY, floats(1, 2, 3), tops=2),
    net(STEADY_INDICATORS, layer_text("RNN", "num_output: 3", "x continues"), x=SEQUENCE),
]
