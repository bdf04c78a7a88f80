"""Models written for Paddle, against ONNX Runtime: their files, their code, and what ONNX's node tests leave out."""

import json
import runpy

import numpy as np
import onnx
import paddle
import pytest
from onnx import numpy_helper
from paddle import inference

from harness.paddle_cases import IS_PIR
from harness.paddle_runs import RUNNERS, assert_every_way_gives, code_of, predict, predict_with, to_paddle
from harness.program import assert_same, convert, netgraft, netgraft_json, run

RNG = np.random.default_rng(0)


def r(*shape):
    return RNG.uniform(-1, 1, shape).astype(np.float32)


def saved(folder, signature, body, opset=18, **weights):
    """A model in ONNX's text syntax. Its outputs get their types by inference."""
    imports = f'["" : {opset}, "ai.onnx.ml" : 1]'
    model = onnx.parser.parse_model(f"<ir_version: 10, opset_import: {imports}> g {signature} {{ {body} }}")
    model.graph.initializer.extend(numpy_helper.from_array(np.asarray(value), name) for name, value in weights.items())
    onnx.save(model, folder / "source.onnx")
    return folder / "source.onnx"


def check(source, *examples):
    """Returns the operators of the program."""
    folder = source.parent / "paddle"
    to_paddle(source, folder)
    names = [info.name for info in onnx.load(source).graph.input]
    for arrays in examples:
        assert_every_way_gives(folder, dict(zip(names, arrays, strict=True)), run(source, arrays))
    program = json.loads((folder / "inference_model/model.json").read_text())["program"]
    return [op["#"].removeprefix("1.") for op in program["regions"][0]["blocks"][0]["ops"]]


IMAGE = "(float[n,4,h,w] x) => (y)"
IMAGES = [[r(2, 4, 7, 8)], [r(1, 4, 10, 5)]]
ON_IMAGES = {
    "same padding": ('y = Conv<auto_pad = "SAME_UPPER", strides = [2, 2]>(x, w, b)', {"w": r(3, 4, 3, 2), "b": r(3)}),
    "dilated": ("y = Conv<pads = [2, 0, 1, 3], dilations = [2, 1], group = 2>(x, w)", {"w": r(6, 2, 2, 3)}),
    "transposed": (
        "y = ConvTranspose<strides = [2, 3], pads = [1, 1, 1, 1], group = 2>(x, w, b)",
        {"w": r(4, 3, 3, 4), "b": r(6)},
    ),
    "transposed and cut": (
        "y = ConvTranspose<strides = [2, 2], pads = [1, 0, 0, 0], output_padding = [1, 1]>(x, w)",
        {"w": r(4, 2, 3, 3)},
    ),
    "ceiling": ("y = AveragePool<kernel_shape = [3, 3], strides = [2, 2], pads = [1, 1, 1, 1], ceil_mode = 1>(x)", {}),
    "global norm": ("y = GlobalLpPool<p = 3>(x)", {}),
    "batch norm": ("y = BatchNormalization(x, s, b, m, v)", {"s": r(4), "b": r(4), "m": r(4), "v": r(4) + 2}),
    "doubled": (
        'y = Resize<mode = "nearest", nearest_mode = "floor", coordinate_transformation_mode = "asymmetric">(x, , s)',
        {"s": np.float32([1, 1, 2, 4])},
    ),
    "tripled": ('y = Resize<mode = "linear">(x, , s)', {"s": np.float32([1, 1, 3, 2])}),
    "by a fraction": ('y = Resize<mode = "linear">(x, , s)', {"s": np.float32([1, 1, 1.5, 0.75])}),
    "corners": (
        'y = Resize<mode = "linear", coordinate_transformation_mode = "align_corners">(x, , s)',
        {"s": np.float32([1, 1, 2, 2])},
    ),
    "asymmetric": (
        'y = Resize<mode = "linear", coordinate_transformation_mode = "asymmetric">(x, , s)',
        {"s": np.float32([1, 1, 2, 3])},
    ),
    "reflected": ('y = Pad<mode = "reflect">(x, p)', {"p": [0, 0, 2, 1, 0, 0, 0, 3]}),
    "every other": (
        "y = Slice(x, from, to, axes, steps)",
        {"from": [-2, 1], "to": [-99, 99], "axes": [2, 3], "steps": [-2, 3]},
    ),
    "regions": (
        "y = MaxRoiPool<pooled_shape = [2, 3], spatial_scale = 0.5>(x, boxes)",
        {"boxes": np.float32([[0, 1, 2, 8, 9], [0, 0, 0, 4, 12]])},
    ),
    "reshaped at run time": ("t = Transpose<perm = [0, 1, 3, 2]>(x) s = Shape(x) y = Reshape(t, s)", {}),
    "product reshaped at run time": (
        "t = Transpose<perm = [0, 2, 3, 1]>(x) m = MatMul(t, w) a = Add(m, b) s = Shape(x) y = Reshape(a, s)",
        {"w": r(4, 4), "b": r(4)},
    ),
    "heads split at run time": (
        """t = Transpose<perm = [0, 3, 2, 1]>(x) s = Shape(t) u = Reshape(x, s) q = Transpose<perm = [0, 2, 1, 3]>(u)
        k = Transpose<perm = [0, 2, 3, 1]>(u) m = MatMul(q, k) v = MatMul(m, q) j = Transpose<perm = [0, 2, 1, 3]>(v)
        z = Shape(x) y = Reshape(j, z)""",
        {},
    ),
    "detection heads": (
        """t = Transpose<perm = [0, 2, 3, 1]>(x) a = Reshape(t, s) n = Neg(x) u = Transpose<perm = [0, 2, 3, 1]>(n)
        b = Reshape(u, s) y = Concat<axis = 1>(a, b)""",
        {"s": [0, -1, 2]},
    ),
    "stacked transpositions": (
        """t = Transpose<perm = [0, 2, 3, 1]>(x) a = Unsqueeze(t, s) m = Mul(t, t) b = Unsqueeze(m, s)
        n = Neg(x) u = Transpose<perm = [0, 2, 3, 1]>(n) c = Unsqueeze(u, s) y = Concat<axis = 4>(a, b, c)""",
        {"s": [4]},
    ),
    "nearly equal": ("t = Mul(x, tiny) u = Neg(t) y = Equal(t, u)", {"tiny": np.float32(1e-10)}),
    "far apart": ("t = Mul(x, big) y = LogSoftmax(t)", {"big": np.float32(200)}),
    "ties": ("t = Sign(x) v, y = TopK<axis = 2>(t, k)", {"k": [5]}),
    "integers": (
        "t = Mul(x, big) i = Cast<to = 6>(t) q = Div(i, d) m = Mod<fmod = 1>(i, d) y = Sub(q, m)",
        {"big": np.float32(99), "d": np.int32(-7)},
    ),
}


@pytest.mark.parametrize("name", ON_IMAGES)
def test_operators_with_free_sizes(name, tmp_path):
    body, weights = ON_IMAGES[name]
    check(saved(tmp_path, IMAGE, body, **weights), *IMAGES)


@pytest.mark.parametrize(
    ("op", "gates", "attributes", "is_layer"),
    [
        ("LSTM", 4, 'direction = "bidirectional"', True),
        ("GRU", 3, 'direction = "bidirectional", linear_before_reset = 1', True),
        ("GRU", 3, 'direction = "bidirectional"', False),
        ("RNN", 1, 'direction = "bidirectional", activations = ["Relu", "Tanh"]', True),
        ("LSTM", 4, 'direction = "bidirectional", clip = 0.7', False),
        (
            "GRU",
            3,
            'direction = "bidirectional", activations = ["HardSigmoid", "Tanh", "HardSigmoid", "Relu"], '
            "activation_alpha = [0.2, 0.3], activation_beta = [0.5, 0.4]",
            False,
        ),
    ],
)
def test_recurrent_layers(op, gates, attributes, is_layer, tmp_path):
    weights = {"w": r(2, gates * 5, 3), "r": r(2, gates * 5, 5), "b": r(2, gates * 10)}
    source = saved(
        tmp_path, "(float[t,n,3] x) => (y, h)", f"y, h = {op}<hidden_size = 5, {attributes}>(x, w, r, b)", **weights
    )
    assert ("rnn" if is_layer else "while") in check(source, [r(6, 2, 3)], [r(2, 3, 3)])


def test_recurrent_layer_with_lengths(tmp_path):
    body = 'y, h, c = LSTM<hidden_size = 5, direction = "bidirectional">(x, w, r, , lengths)'
    source = saved(tmp_path, "(float[t,n,3] x, int32[n] lengths) => (y, h, c)", body, w=r(2, 20, 3), r=r(2, 20, 5))
    check(source, [r(6, 3, 3), np.int32([6, 2, 4])])


def test_nested_control_flow(tmp_path):
    body = """
        y, z, rows = Loop(count, , x, other) <body = step (int64 i, bool on, a, b) => (on2, b, a2, row) {
            on2 = Identity(on)
            total = ReduceSum<keepdims = 0>(a)
            is_big = Greater(total, zero)
            a2 = If(is_big) <then_branch = t () => (u) { u = Sub(a, w) },
                             else_branch = e () => (v) { v = Concat<axis = 0>(a, x) }>
            row = ReduceMax<keepdims = 0>(a2, first)
        }>"""
    source = saved(
        tmp_path,
        "(float[n,3] x, float[n,3] other, int64 count) => (y, z, rows)",
        body,
        zero=np.float32(0),
        w=r(3) + 1,
        first=[0],
    )
    check(source, [r(2, 3) + 1, r(2, 3), np.array(5)], [r(1, 3) - 1, r(1, 3), np.array(2)])


def test_a_branch_after_which_the_model_fails_is_dropped(tmp_path):
    body = """s = Shape<start = 2>(x) one = Constant<value_ints = [1]>() last = Constant<value_ints = [2]>()
        fits = Equal(s, one)
        t = If(fits) <then_branch = a () => (u) { u = Squeeze(x, last) }, else_branch = b () => (v) { v = Identity(x) }>
        y = Gemm(t, w)"""
    assert "if" not in check(saved(tmp_path, "(float[n,3,m] x) => (y)", body, w=r(3, 2)), [r(2, 3, 1)])
    either = saved(tmp_path, "(float[n,3,m] x) => (y)", body.replace("Gemm(t, w)", "Relu(t)"))
    assert "rank" in to_paddle(either, tmp_path / "either", status=1).stderr


def test_an_output_whose_rank_follows_the_input(tmp_path):
    body = "s = Shape(x) e = Equal(s, one) n = Not(e) t = Compress(s, n) y = Reshape(x, t)"
    check(saved(tmp_path, "(float[n,3,m] x) => (y)", body, one=1), [r(2, 3, 1)], [r(1, 3, 1)], [r(2, 3, 4)])


@pytest.mark.parametrize("layer", ["a = Conv(x, w)", "a = Conv(x, w, b)", "p = MatMul(x, m) a = Add(p, b)"])
def test_a_leaky_relu_after_what_paddle_fuses_it_with(layer, tmp_path):
    body = f"{layer} y = LeakyRelu<alpha = 0.2>(a)"
    check(saved(tmp_path, "(float[1,4,4,4] x) => (y)", body, w=r(4, 4, 1, 1), b=r(4), m=r(4, 4)), [r(1, 4, 4, 4)])


def test_joining_what_turns_out_empty(tmp_path):
    body = """m = Greater(x, one) t = Compress<axis = 0>(x, m) u = Unsqueeze(t, last) n = Neg(u)
        j = Concat<axis = 1>(u, n) k = Shape(t) v, i = TopK(t, k) o = Gather(j, i) y = Concat<axis = 0>(o, row)"""
    source = saved(tmp_path, "(float[n] x) => (y)", body, one=np.float32(1), last=[1], row=r(1, 2))
    check(source, [r(5) + 1])
    # Paddle 2's own kernel for concat crashes on empty tensors of any type.
    if IS_PIR:
        check(source, [r(5)])


def test_suppression_over_images_and_classes(tmp_path):
    source = saved(
        tmp_path,
        "(float[n,p,4] boxes, float[n,3,p] scores) => (y)",
        "y = NonMaxSuppression(boxes, scores, most, overlap, least)",
        most=[4],
        overlap=np.float32([0.2]),
        least=np.float32([0.6]),
    )
    check(source, [r(2, 30, 4), r(2, 3, 30)], [r(1, 5, 4), r(1, 3, 5) / 2])


@pytest.mark.parametrize("mode", ["wrap", "reflect", "edge"])
def test_padding_crops_first(mode, tmp_path):
    check(saved(tmp_path, "(float[2,5] x) => (y)", f'y = Pad<mode = "{mode}">(x, pads)', pads=[0, -1, 0, 3]), [r(2, 5)])


def test_inverse_fourier_transform(tmp_path):
    check(saved(tmp_path, "(float[1,10,10,2] x) => (y)", "y = DFT<axis = 1, inverse = 1>(x)"), [r(1, 10, 10, 2)])


def test_linear_regressor(tmp_path):
    body = """y = ai.onnx.ml.LinearRegressor
        <targets = 2, coefficients = [1.0, 2.0, 3.0, 4.0, 5.0, 6.0], intercepts = [0.5, 1.0]>(x)"""
    check(saved(tmp_path, "(float[n,3] x) => (float[n,2] y)", body), [r(4, 3)])


@pytest.mark.parametrize(
    ("body", "mean", "deviation"),
    [
        ("y = RandomNormalLike<mean = 1.0, scale = 2.0>(x)", 1, 2),
        ("y = RandomNormal<shape = [200, 100]>()", 0, 1),
        ("y = RandomUniformLike<low = -1.0, high = 5.0>(x)", 2, 3**0.5),
        ("y = RandomUniform<shape = [200, 100]>()", 0.5, 12**-0.5),
        ("y = Bernoulli(x)", 0.2, 0.4),
    ],
)
def test_random_operators(body, mean, deviation, tmp_path):
    to_paddle(saved(tmp_path, "(float[n,100] x) => (y, z)", body + " z = Neg(x)"), tmp_path)
    for way in RUNNERS.values():
        y, _ = way(tmp_path, {"x": np.full((200, 100), 0.2, np.float32)})
        assert (y.shape, y.dtype) == ((200, 100), np.float32)
        # Seven standard errors.
        np.testing.assert_allclose([y.mean(), y.std()], [mean, deviation], atol=0.05 * deviation)


def test_patterns_come_out_as_paddles_own_operators(tmp_path):
    body = """
        c = Conv<group = 4, pads = [1, 1, 1, 1]>(x, w, b) n = BatchNormalization(c, s, b, b, v)
        a1 = Clip(n, zero, six) g = Sigmoid(a1) a2 = Mul(a1, g) a3 = PRelu(a2, slopes)
        t = Add(a3, three) u = Clip(t, zero, six) p = Mul(a3, u) a = Div(p, six) a4 = MatMul(a, dense)
        m = ReduceMean<axes = [-1]>(a4) d = Sub(a4, m) q = Pow(d, two) e = ReduceMean<axes = [-1]>(q) f = Add(e, tiny)
        h = Sqrt(f) k = Div(d, h) l = Mul(k, gain) a5 = Add(l, shift)
        i = Div(a5, root) j = Erf(i) o = Add(j, one) z = Mul(a5, o) y = Mul(z, half)"""
    numbers = {"zero": 0, "six": 6, "three": 3, "two": 2, "tiny": 1e-5, "root": 2**0.5, "one": 1, "half": 0.5}
    weights = {
        "w": r(4, 1, 3, 3),
        "b": r(4),
        "s": r(4),
        "v": r(4) + 2,
        "slopes": r(4, 1, 1),
        "dense": r(8, 8),
        "gain": r(8),
        "shift": r(8),
    }
    source = saved(
        tmp_path, "(float[n,4,7,8] x) => (y)", body, 13, **weights, **{k: np.float32(v) for k, v in numbers.items()}
    )
    operators = [op for op in check(source, IMAGES[0]) if op not in ("p", "data", "fetch", "assign")]
    activations = ["relu6", "swish", "prelu", "hardswish"]
    assert operators == ["depthwise_conv2d", "add", *activations, "matmul", "layer_norm", "gelu"]
    layers = code_of(tmp_path / "paddle")["ONNXModel"]().sublayers()
    assert [type(layer).__name__ for layer in layers] == ["Conv2D", "PReLU", "Linear", "LayerNorm"]


@pytest.fixture(scope="module")
def resnet(tmp_path_factory):
    """The network, and its export."""
    prefix = tmp_path_factory.mktemp("resnet") / "model"
    paddle.disable_static()
    paddle.seed(0)
    network = paddle.vision.models.resnet18(num_classes=5)
    network.eval()
    paddle.jit.save(network, str(prefix), [paddle.static.InputSpec([None, 3, 32, 32], name="image")])
    return network, prefix


def test_paddle_to_onnx_to_paddle(resnet, tmp_path):
    network, prefix = resnet
    convert(prefix, tmp_path / "model.onnx")
    to_paddle(tmp_path / "model.onnx", tmp_path)
    x = r(2, 3, 32, 32)
    assert_every_way_gives(tmp_path, {"image": x}, [network(paddle.to_tensor(x)).numpy()])
    # What netgraft writes, it also reads.
    for program in ("model.pdmodel", "model.json"):
        assert_same(
            run(convert(tmp_path / "inference_model" / program, tmp_path / "again.onnx"), [x]),
            run(tmp_path / "model.onnx", [x]),
        )


def test_a_training_step_changes_every_weight(resnet, tmp_path):
    to_paddle(resnet[1], tmp_path)
    model = code_of(tmp_path)["PaddleModel"]()
    assert not any(model.set_state_dict(paddle.load(str(tmp_path / "model.pdparams"))))
    assert {type(layer).__name__ for layer in model.sublayers()} == {"Conv2D", "Linear"}
    before = [weight.numpy().copy() for weight in model.parameters()]
    optimizer = paddle.optimizer.SGD(0.1, parameters=model.parameters())
    paddle.nn.functional.cross_entropy(model(paddle.to_tensor(r(4, 3, 32, 32))), paddle.arange(4)).backward()
    optimizer.step()
    assert all((old != new.numpy()).any() for old, new in zip(before, model.parameters(), strict=True))


@pytest.mark.parametrize("flags", [[], ["--params-merge"]])
def test_legacy_layout(flags, tmp_path):
    body = "c = Conv(x, w, b) f = Reshape(c, shape) l = LSTM<hidden_size = 2>(f, u, v) y = Gather<axis = 3>(l, places)"
    weights = {
        "w": r(3, 4, 3, 3),
        "b": r(3),
        "shape": [-1, 3, 30],
        "u": r(1, 8, 30),
        "v": r(1, 8, 2),
        "places": [1, 0, 1],
    }
    source = saved(tmp_path, "(float[n,4,7,8] x) => (y)", body, **weights)
    to_paddle(source, tmp_path, "--paddle-layout", "legacy", *flags)
    (x,), folder = IMAGES[0], tmp_path / "inference_model"
    files = {file.name for file in folder.iterdir()}
    if flags:
        assert files == {"__model__", "__params__"}
        results = predict(folder / "__model__", folder / "__params__", {"x": x})
    else:
        assert {"__model__", "w", "places"} <= files
        results = predict_with(_folder_config(folder), {"x": x})
    assert_same(list(results.values()), run(source, [x]))

    paddle.enable_static()
    try:
        with paddle.static.program_guard(paddle.static.Program(), paddle.static.Program()):
            executor, inputs, outputs = runpy.run_path(str(tmp_path / "model_with_code/model.py"))["run_net"]()
            assert_same(executor.run(feed={inputs[0].name: x}, fetch_list=outputs), run(source, [x]))
    finally:
        paddle.disable_static()


def _folder_config(folder):
    config = inference.Config(str(folder))
    config.disable_glog_info()
    return config


def test_names_are_kept_and_never_become_code(tmp_path):
    source = saved(
        tmp_path,
        "(float[2,3] a, float[2,3] b) => (y, z, b)",
        "t = MatMul(a, w) y = Sub(t, b) z = Add(y, v)",
        w=r(3, 3),
        v=r(2, 3),
    )
    hostile = '"""\nraise SystemExit # {0}\\'
    names = {
        "a": "scope/input:0",
        "b": "class",
        "y": hostile.replace("#", ""),
        "z": "z@GRAD",
        "t": hostile,
        "w": "../../forward",
        "v": "paddle",
    }
    model = onnx.load(source)
    for item in (*model.graph.input, *model.graph.output, *model.graph.initializer):
        item.name = names[item.name]
    for node in model.graph.node:
        node.name, node.input[:], node.output[:] = (
            hostile + node.op_type,
            [names[n] for n in node.input],
            [names[n] for n in node.output],
        )
    onnx.save(model, source)
    inputs = {names["a"]: r(2, 3), "class": r(2, 3)}
    check(source, list(inputs.values()))
    folder = tmp_path / "paddle/inference_model"
    assert list(predict(folder / "model.pdmodel", folder / "model.pdiparams", inputs)) == [
        names["y"],
        "z_GRAD",
        "class_",
    ]
    to_paddle(source, tmp_path / "old/er", "--paddle-layout", "legacy")
    assert {path.parent.name for path in (tmp_path / "old").rglob("*") if path.is_file()} == {
        "inference_model",
        "model_with_code",
    }
    runpy.run_path(str(tmp_path / "old/er/model_with_code/model.py"))


def test_all_that_is_missing_is_reported_at_once(tmp_path):
    source = saved(
        tmp_path,
        "(float[4] x) => (y, z)",
        "y = Unique(x) s = SequenceConstruct(x, y) z = ConcatFromSequence<axis = 0, new_axis = 1>(s)",
    )
    failure = netgraft_json("convert", source, "--to", "paddle", "-o", tmp_path / "paddle", "--no-optimize", status=1)
    assert [entry["op"] for entry in failure["unsupported"]] == ["Unique", "SequenceConstruct", "ConcatFromSequence"]
    source = saved(
        tmp_path,
        "(uint32[4] x, float[1,1,4,4] image) => (y, z)",
        "y = Add(x, x) p, z = MaxPool<kernel_shape = [2, 2]>(image)",
    )
    message = to_paddle(source, tmp_path / "paddle", status=1).stderr
    assert "Paddle has no type uint32" in message
    assert "its indices are not supported" in message
    assert not (tmp_path / "paddle").exists()


def test_a_second_conversion_leaves_no_stale_weights(tmp_path):
    check(saved(tmp_path, "(float[3] x) => (y)", "y = Add(x, w)", w=r(3)), [r(3)])
    check(saved(tmp_path, "(float[3] x) => (y)", "y = Relu(x)"), [r(3)])


@pytest.mark.parametrize(
    "flags",
    [
        ["--to", "paddle", "--opset", "13"],
        ["--to", "paddle", "--params-merge"],
        ["--to", "onnx", "--paddle-layout", "legacy"],
    ],
)
def test_flags_of_another_target_are_refused(flags, tmp_path):
    netgraft("convert", saved(tmp_path, "(float[3] x) => (y)", "y = Relu(x)"), "-o", tmp_path / "out", *flags, status=2)
