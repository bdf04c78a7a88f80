"""How layers are wired, chosen and given their weights."""

import numpy as np

from harness.caffe_cases import layer, layer_text, net
from harness.caffemodel import blob, caffemodel, field, shape_field, stored_layer, varint
from harness.cases import floats, weights

X = floats(2, 3, 6, 7)
DENSE = "num_output: 4"
MATRIX = floats(2, 4)
LEARNED = {"conv": [weights(4, 3, 3, 3), weights(4)], "dense": [weights(5, 4 * 3 * 3), weights(5)]}
V0 = """
    input: "x" input_dim: 2 input_dim: 3 input_dim: 6 input_dim: 7
    layers { layer { name: "pad" type: "padding" pad: 1 } bottom: "x" top: "padded" }
    layers { layer { name: "conv" type: "conv" num_output: 4 kernelsize: 3 biasterm: true
                     blobs_lr: 1 weight_filler { type: 'xavier' } }
             bottom: "padded" top: "conv" }
    layers { layer { name: "relu" type: "relu" } bottom: "conv" top: "conv" }
    layers { layer { name: "pool" type: "pool" pool: AVE kernelsize: 3 stride: 2 } bottom: "conv" top: "pool" }
    layers { layer { name: "norm" type: "lrn" local_size: 3 alpha: 0.5 } bottom: "pool" top: "norm" }
    layers { layer { name: "dense" type: "innerproduct" num_output: 5 } bottom: "norm" top: "dense" }
    layers { layer { name: "drop" type: "dropout" dropout_ratio: 0.3 } bottom: "dense" top: "dense" }
"""
V1 = """
    layers { name: "conv" type: CONVOLUTION bottom: "x" top: "conv" blobs_lr: 1 weight_decay: 1
             convolution_param { num_output: 4 kernel_size: 3 pad: 1 } }
    layers { name: "tanh" type: TANH bottom: "conv" top: "conv" }
    layers { name: "pool" type: POOLING bottom: "conv" top: "pool" pooling_param { kernel_size: 3 stride: 2 } }
    layers { name: "dense" type: INNER_PRODUCT bottom: "pool" top: "dense" inner_product_param { num_output: 5 } }
    layers { name: "abs" type: ABSVAL bottom: "dense" top: "abs" include { phase: TEST } }
    layers { name: "prob" type: SOFTMAX bottom: "dense" top: "prob" }
"""
V2 = (
    layer_text("Convolution", "num_output: 4 kernel_size: 3 pad: 1", "x", "conv")
    + layer_text("Pooling", "kernel_size: 3 stride: 2", "conv", "pool")
    + layer_text("InnerProduct", "num_output: 5", "pool", "dense")
)
SHARING = 'param { name: "w" } param { name: "b" }'
SHARED = layer_text("InnerProduct", DENSE, "x", "a", more=SHARING) + layer_text(
    "InnerProduct", DENSE, "a", "b", more=SHARING
)
V1_SHARED = "".join(
    f'layers {{ name: "{top}" type: INNER_PRODUCT bottom: "{bottom}" top: "{top}" param: "w" '
    f"inner_product_param {{ {DENSE} }} }}"
    for bottom, top in ("xa", "ab")
)
PERMISSIVE = 'param { name: "w" share_mode: PERMISSIVE }'
RULES = [
    "include { phase: TRAIN }",
    "include { phase: TRAIN } include { phase: TEST }",
    "exclude { phase: TEST }",
    "exclude { phase: TRAIN }",
    'include { stage: "deploy" }',
    'include { stage: "deploy" stage: "other" }',
    'include { not_stage: "deploy" }',
    'exclude { phase: TEST not_stage: "other" }',
    "include { min_level: 1 }",
    "include { max_level: 0 }",
]
RULED = "".join(layer_text("Power", f"shift: {2**i}", "y", name=f"add{i}", more=rule) for i, rule in enumerate(RULES))
VIEWED = (
    layer_text("TanH", "", "x", "t")
    + layer_text("Flatten", "", "t", "view")
    + layer_text("ReLU", "", "view", "view", name="in_place")
)
GAINS = weights(3)
UNPACKED = b"".join(varint(5 << 3 | 5) + gain.tobytes() for gain in GAINS) + shape_field([3])


def dense():
    return [weights(4, 4), weights(4)]


CASES = [
    *(net(text, x=X, weights=caffemodel(LEARNED, generation)) for text in (V0, V1, V2) for generation in range(3)),
    net(
        layer_text("Input", "shape { dim: [2, 4] }", "", "b a"),
        layer_text("Concat", "", "a b"),
        b=MATRIX,
        a=floats(2, 4),
    ),
    net(
        layer_text("Input", "shape { dim: [2, 4] } shape { dim: 2 }", "", "x s"),
        layer_text("Scale", "axis: 0", "x s"),
        x=MATRIX,
        s=floats(2),
    ),
    net(
        layer_text("DummyData", "num: 2 channels: 1 height: 6 width: 7 data_filler { value: 3 }", "", "c"),
        layer_text("Concat", "", "x c"),
        x=X,
    ),
    # Caffe's Python interface can't start such a net without labels.
    net(
        layer_text("MemoryData", "batch_size: 2 channels: 3 height: 6 width: 7", "", "x label"), layer_text("TanH"), x=X
    ).defined_by(np.tanh),
    # A blob is read, overwritten, and read again, which only OpenCV allows.
    net(
        layer_text("TanH", "", "x", "t"),
        layer_text("AbsVal", "", "t", "before"),
        layer_text("ReLU", "", "t", "t", name="relu"),
        layer_text("Eltwise", "", "t before"),
        x=X,
    ).in_opencv(),
    net(
        layer_text("ReLU", "", "x", "x", name="relu"),
        layer_text("Scale", "", "x", "x", name="scale"),
        layer_text("TanH"),
        x=X,
    ),
    # A Flatten's top is a view of its bottom, so in Caffe the ReLU would change what the AbsVal reads.
    net(VIEWED, layer_text("AbsVal", "", "t"), x=X).refused("works in place on a view of 't'"),
    net(VIEWED, x=X),
    net(VIEWED.replace("ReLU", "Dropout"), layer_text("AbsVal", "", "t"), x=X),
    net('layers { name: "c" type: CROP bottom: "x" bottom: "x" top: "c" }', x=X).refused("CROP"),
    net('state { stage: "deploy" level: 2 }', layer_text("TanH"), RULED, x=MATRIX),
    net(SHARED, x=MATRIX),
    net(SHARED, x=MATRIX, weights={"a": dense()}),
    net(SHARED, x=MATRIX, weights={"b": dense(), "a": dense()}),
    net(V1_SHARED, x=MATRIX, weights={"a": dense(), "b": dense()}),
    net(
        layer_text("InnerProduct", "num_output: 2", "x", "a", more=PERMISSIVE),
        layer_text("InnerProduct", DENSE, "a", "b", more=PERMISSIVE),
        x=MATRIX,
    ),
    net(layer_text("Scale"), x=X, weights={"absent": [weights(7)], "y": [GAINS.astype(np.float64)]}),
    net(layer_text("Scale"), x=X, weights={"y": [UNPACKED]}),
    net(layer_text("Scale"), x=X, weights={"y": [GAINS.astype(np.float16)]}).in_opencv(),
    layer("Scale", "", X, more="blobs { shape { dim: 3 } data: [1, -2, 0.5] }"),
    layer("TanH", "", X, more="convolution_param { num_output: 3 } propagate_down: false"),
    # Caffe loads both entries into the first layer of that name. OpenCV pairs them in order.
    net(
        layer_text("Scale", "", "x", "a", name="same"),
        layer_text("Scale", "", "a", "b", name="same"),
        layer_text("ReLU", "", "b", name="same"),
        x=X,
        weights=stored_layer("same", [GAINS]) + stored_layer("same", [weights(3)]),
    ).in_opencv(),
    # In one fork field 147 is a Swish's message, and in another something else.
    net(
        layer_text("Scale"), x=X, weights=field(100, field(1, "y") + field(147, b"\xff\xff") + field(7, blob(GAINS)))
    ).defined_by(lambda x: x * GAINS[:, None, None]),
]
