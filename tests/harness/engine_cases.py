"""A model for each rule about TensorRT. tests/engines judges them on the CPU, and tests/gpu runs their engines."""

from dataclasses import dataclass, field

import numpy as np

from harness.engines import profile
from harness.onnx_text import saved, with_weights

F, LONG = np.float32, np.int64


@dataclass
class Case:
    text: str
    # The last version with the rule. RTX has the rules that no version lost.
    version: str = "11.1"
    opset: int = 22
    weights: dict = field(default_factory=dict)
    flags: list = field(default_factory=list)
    is_listed: bool = True
    on_rtx: bool = True

    def save(self, folder):
        return saved(with_weights(self.text, self.opset, **self.weights), folder)


def unary(node, shape="2,3,4", result=None, **fields):
    return Case(f"g (float[{shape}] x) => (float[{result or shape}] y) {{ y = {node} }}", **fields)


POOL = "kernel_shape = [2,2], strides = [2,2], pads = [1,1,1,1], ceil_mode = 1"
ROWS = profile("x", [2, 3], [4, 3], [6, 3])
FIVE_CHANNELS = profile("x", *[[1, 5, 3, 3]] * 3)
NMS = """g (float[2,20,4] boxes, float[2,%d,20] x) => (int64[k,3] y) {
    s = Sub(x, half) y = NonMaxSuppression(boxes, s, %s) }"""
LIMITS = {"half": F(0.5), "most": LONG([9]), "overlap": F([0.5])}
CODES = {"s": F(0.01), "z": np.int8(0), "w": np.int8([[[[50]], [[-90]]], [[[7]], [[120]]]]), "t": F([0.01, 0.02])}
QUANTISED = """g (float[1,2,5,5] x) => (float[1,2,5,5] y) {
    q = QuantizeLinear(x, s, z) a = DequantizeLinear(q, s, z) k = DequantizeLinear<axis = 0>(w, t) %s }"""

CASES = {
    "max_pool_ceil_mode": unary(f"MaxPool<{POOL}>(x)", "1,1,5,5", "1,1,3,3"),
    "average_pool_ceil_mode": unary(
        f"AveragePool<{POOL}, count_include_pad = 1>(x)",
        "1,1,h,w",
        "1,1,a,b",
        flags=profile("x", [1, 1, 4, 4], [1, 1, 5, 6], [1, 1, 8, 8]),
    ),
    "negative_index": unary("Gather(x, i)", "n,3", "3", weights={"i": LONG(-1)}, flags=ROWS),
    "negative_indices": unary("GatherND(x, i)", "n,3", "2", weights={"i": LONG([[-1, 0], [0, -2]])}, flags=ROWS),
    "negative_scatter": unary("ScatterND(x, i, u)", "4,3", weights={"i": LONG([[-1]]), "u": (1, 3)}),
    "crossed_bounds": unary("Clip(x, low, high)", weights={"low": F(1), "high": F(0.5)}, is_listed=False),
    "uneven_scales": unary('Resize<mode = "linear">(x, , s)', "1,1,4,7", "1,1,2,4", weights={"s": F([1, 1, 0.6, 0.6])}),
    "nms_threshold": Case(NMS % (1, "most, overlap"), weights=LIMITS, on_rtx=False),
    "nms_classes": Case(NMS % (3, "most, overlap, least"), weights=LIMITS | {"least": F([0.1])}, on_rtx=False),
    "int32_bias": Case(
        QUANTISED % "bias = DequantizeLinear(b, u) y = Conv(a, k, bias)",
        weights=CODES | {"b": np.int32([100, -200]), "u": F(0.001)},
    ),
    "channel_scales": Case(
        "g (float[1,2,3] x) => (float[1,2,3] y) { q = QuantizeLinear(x, t, z) y = DequantizeLinear(q, t, z) }",
        weights={"t": CODES["t"], "z": np.int8([0, 0])},
    ),
    "hardmax_of_vector": unary("Hardmax(x)", "5"),
    "dynamic_channels": unary("Conv(x, k)", "1,h,3,3", "1,2,3,3", weights={"k": (2, 5, 1, 1)}, flags=FIVE_CHANNELS),
    "dynamic_channels_transposed": unary(
        "ConvTranspose(x, k)", "1,h,3,3", "1,2,3,3", weights={"k": (5, 2, 1, 1)}, flags=FIVE_CHANNELS
    ),
    "float32_attention": unary("Attention(x, x, x)", "1,2,16,64", opset=23),
    # Older versions.
    "layer_norm": unary("LayerNormalization(x, s, s)", version="8.5", weights={"s": (4,)}),
    "is_inf": Case("g (float[3] x) => (bool[3] y) { y = IsInf(x) }", "8.5"),
    "instance_norm": Case(
        "g (float[2,3,4] x, float[3] s) => (float[2,3,4] y) { y = InstanceNormalization(x, s, s) }", "8.5"
    ),
    "reverse_sequence": unary(
        "ReverseSequence(x, n)", "t,3", version="8.5", weights={"n": LONG([2, 1, 2])}, flags=ROWS
    ),
    "gelu": unary("Gelu(x)", version="8.6"),
    "mish": unary("Mish(x)", version="8.6"),
    "hardmax": unary("Hardmax(x)", version="8.6"),
    "cubic": unary(
        'Resize<mode = "cubic">(x, , s)', "1,1,4,4", "1,1,8,8", version="8.6", weights={"s": F([1, 1, 2, 2])}
    ),
    "wrap": unary('Pad<mode = "wrap">(x, p)', "2,3", "2,6", version="8.6", weights={"p": LONG([0, 1, 0, 2])}),
    "pad_axes": unary("Pad(x, p, , a)", "2,3", "2,6", version="10.3", weights={"p": LONG([1, 2]), "a": LONG([1])}),
    "stft": unary("STFT(x, step, w)", "1,16,1", "1,3,5,2", version="10.4", weights={"step": LONG(4), "w": (8,)}),
    "mixed_power": Case("g (float[3] x, int32[3] n) => (float[3] y) { y = Pow(x, n) }", "10.7"),
    "group_norm": unary("GroupNormalization<num_groups = 2>(x, s, s)", "2,4,3", version="10.8", weights={"s": (4,)}),
    "einsum": unary('Einsum<equation = "...ii->...i">(x)', "2,3,3", "2,3", version="10.11"),
    "rms_norm": unary("RMSNormalization(x, s)", version="10.14", opset=23, weights={"s": (4,)}),
    "swish": unary("Swish(x)", version="10.16", opset=24),
    "volume_sample": unary("GridSample(x, g)", "1,2,3,3,3", "1,2,2,2,2", weights={"g": (1, 2, 2, 2, 3)}),
    # Defaults and types, which are spelled out without being listed.
    "roi_align": unary(
        "RoiAlign(x, r, b)",
        "1,1,8,8",
        "1,1,1,1",
        version="10.1",
        opset=16,
        weights={"r": F([[0, 0, 6, 5]]), "b": LONG([0])},
        is_listed=False,
        on_rtx=False,
    ),
    "upper_triangle": unary("Trilu(x)", is_listed=False),
    "int8_weights": Case(QUANTISED % "y = Conv(a, k)", "8.6", weights=CODES, is_listed=False),
    "half_norm": Case(
        "g (float16[2,64] x) => (float16[2,64] y) { large = Mul(x, k) y = LayerNormalization(large, s) }",
        weights={"k": np.float16(900), "s": np.ones(64, np.float16)},
        is_listed=False,
    ),
}

BODY = """body = b (int64 i, bool c, float[3] v) => (bool d, float[3] w, float[3] row) {
    w = Add(v, v) sum = ReduceSum<keepdims = 0>(w) d = Less(sum, goal) row = Neg(w) }"""
LOOP = f"g (float[3] x) => (float[k,3] y) {{ last, y = Loop(%s, go, x) <{BODY}> }}"
SCAN = "Scan<num_scan_inputs = 1, body = b (float[3] v) => (float[3] w) { w = Neg(v) }>(x)"
# With the words of their refusal.
REFUSED = {
    "may end early": Case(LOOP % "most", weights={"most": LONG(40), "go": np.array(True), "goal": F(9)}),
    "it may end early": Case(LOOP % "", weights={"go": np.array(True), "goal": F(9)}),
    "--trt-truncate-nms": Case(
        "g (float[1,6000,4] boxes, float[1,1,6000] x) => (int64[k,3] y) { y = NonMaxSuppression(boxes, x, most) }",
        weights={"most": LONG([9])},
        on_rtx=False,
    ),
    "other activations": unary(
        'GRU<hidden_size = 2, activations = ["Sigmoid", "LeakyRelu"], activation_alpha = [0.3]>(x, w, r)',
        "3,1,2",
        "3,1,1,2",
        weights={"w": (1, 6, 2), "r": (1, 6, 2)},
    ),
    "would rename it": Case("g (float[3] x) => (float[3] x, float[3] y) { y = Neg(x) }"),
    "carry a state": unary(SCAN, "2,3"),
    "at most 8 axes": unary("Neg(x)", "2,1,1,1,1,1,1,1,2"),
    "k must be constant": Case("g (float[5] x, int64[1] k) => (float[n] y) { y, i = TopK(x, k) }", "8.5", on_rtx=False),
}
