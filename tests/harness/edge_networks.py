"""Small networks with the parts that make phones' and microcontrollers' converters stumble."""

import numpy as np

from harness.onnx_text import with_weights


def network(text, **shapes):
    """The weights keep the size of the activations, as training does."""
    rng = np.random.default_rng(0)
    return with_weights(
        text, **{name: np.float32(rng.normal(0, np.prod(shape[1:]) ** -0.5, shape)) for name, shape in shapes.items()}
    )


SHUFFLE = network(
    """g (float[1,3,16,16] x) => (float[1,10] y) <int64[5] groups = {1,2,4,8,8}, int64[4] whole = {1,8,8,8}> {
    a = Conv<pads = [1,1,1,1], strides = [2,2]>(x, w0, b0)  r = Relu(a)
    left, right = Split<axis = 1, num_outputs = 2>(r)
    d = Conv<pads = [1,1,1,1], group = 4>(right, w1)  s = HardSwish(d)
    joined = Concat<axis = 1>(left, s)
    parts = Reshape(joined, groups)  mixed = Transpose<perm = [0,2,1,3,4]>(parts)  z = Reshape(mixed, whole)
    pooled = GlobalAveragePool(z)  excited = Conv(pooled, w2)  gate = HardSigmoid(excited)  gated = Mul(z, gate)
    m = MaxPool<kernel_shape = [3,3], strides = [2,2], pads = [1,1,1,1]>(gated)
    flat = Flatten(m)  y = Gemm<transB = 1>(flat, w3, b3) }""",
    w0=(8, 3, 3, 3),
    b0=(8,),
    w1=(4, 1, 3, 3),
    w2=(8, 8, 1, 1),
    w3=(10, 128),
    b3=(10,),
)
# As YOLO's: a pyramid, and one output with boxes in pixels beside scores.
DETECTOR = network(
    """g (float[1,3,16,16] x) => (float[1,7,80] y)
    <float[4] twice = {1,1,2,2}, int64[3] flat = {1,7,-1}, int64[2] sizes = {4,3}, float pixels = {640}> {
    a = Conv<pads = [1,1,1,1], strides = [2,2]>(x, w0)  s = Sigmoid(a)  fine = Mul(a, s)
    coarse = Conv<pads = [1,1,1,1], strides = [2,2]>(fine, w1)
    up = Resize<coordinate_transformation_mode = "asymmetric", nearest_mode = "floor">(coarse, , twice)
    both = Concat<axis = 1>(up, fine)
    h0 = Conv(both, w2)  h1 = Conv(coarse, w3)  f0 = Reshape(h0, flat)  f1 = Reshape(h1, flat)
    heads = Concat<axis = 2>(f0, f1)  places, logits = Split<axis = 1>(heads, sizes)
    shares = Sigmoid(places)  boxes = Mul(shares, pixels)
    scores = Sigmoid(logits)  y = Concat<axis = 1>(boxes, scores) }""",
    w0=(8, 3, 3, 3),
    w1=(8, 8, 3, 3),
    w2=(7, 16, 1, 1),
    w3=(7, 8, 1, 1),
)
SPOTTER = network(
    """g (float[1,10,49] x) => (float[1,4] y) {
    a = Conv<pads = [1,1]>(x, w0, b0)  r = Relu(a)
    d = Conv<pads = [2,2], group = 16, strides = [2]>(r, w1)  e = Relu(d)  p = Conv(e, w2)  q = Relu(p)
    m = MaxPool<kernel_shape = [2], strides = [2]>(q)  pooled = GlobalAveragePool(m)
    flat = Flatten(pooled)  logits = Gemm<transB = 1>(flat, w3, b3)  y = Softmax(logits) }""",
    w0=(16, 10, 3),
    b0=(16,),
    w1=(16, 1, 5),
    w2=(16, 16, 1),
    w3=(4, 16),
    b3=(4,),
)
ENCODER = network(
    """<ir_version: 9, opset_import: ["" : 20]> g (float[1,6,32] x, float[1,6] mask) => (float[1,6,32] y)
    <int64[4] heads = {1,6,4,8}, int64[3] rows = {1,6,32}, int64[4] keys = {1,1,1,6}, int64[4] square = {1,4,6,6}> {
    q0 = MatMul(x, wq)  q1 = Add(q0, bq)  q2 = Reshape(q1, heads)  q = Transpose<perm = [0,2,1,3]>(q2)
    k0 = MatMul(x, wk)  k1 = Reshape(k0, heads)  k = Transpose<perm = [0,2,3,1]>(k1)
    v0 = MatMul(x, wv)  v1 = Reshape(v0, heads)  v = Transpose<perm = [0,2,1,3]>(v1)
    m0 = Reshape(mask, keys)  m = Expand(m0, square)  s0 = MatMul(q, k)  s1 = Add(s0, m)  s = Softmax(s1)
    c0 = MatMul(s, v)  c1 = Transpose<perm = [0,2,1,3]>(c0)  c = Reshape(c1, rows)
    r = Add(c, x)  n = LayerNormalization(r, gain, shift)  placed = Mul(n, table)
    h0 = MatMul(placed, w0)  h = Gelu(h0)  y = MatMul(h, w1) }""",
    **dict.fromkeys(["wq", "wk", "wv"], (32, 32)),
    **dict.fromkeys(["bq", "gain", "shift"], (32,)),
    table=(6, 32),
    w0=(32, 64),
    w1=(64, 32),
)
NETWORKS = {"shuffle": SHUFFLE, "detector": DETECTOR, "spotter": SPOTTER, "encoder": ENCODER}
