"""Lambda layers: the bytecode of each Python, every function that their code may call, and what is refused."""

import base64
import json
import marshal
import math
import random
import runpy
from pathlib import Path

import h5py
import keras
import numpy as np
import pytest
import tensorflow as tf
import tf_keras

from harness.keras_cases import check_model, outputs_of, saved
from harness.program import assert_same, checked, convert, netgraft, netgraft_json, operators_of, refusal, run

STORED = Path(__file__).with_name("stored")
SCRIPT = runpy.run_path(str(STORED / "write_bytecode.py"))
SOURCES = SCRIPT["LANGUAGE"] | SCRIPT["NEWER"]
BYTECODE = json.loads((STORED / "bytecode.json").read_text())
NAMES = {"tf": tf, "K": tf_keras.backend, "ops": keras.ops, "keras": keras, "np": np, "math": math, "__name__": "mine"}
X = np.random.default_rng(0).uniform(-2, 2, (2, 3, 4)).astype("float32")
both_releases = pytest.mark.parametrize("k", [tf_keras, keras], ids=["keras2", "keras3"])


def function_of(source):
    return SCRIPT["function_of"](source, dict(NAMES))


def model_of(k, functions, shape=(3, 4), **options):
    x = k.Input(shape)
    layers = [k.layers.Lambda(function, name=name, **options) for name, function in functions.items()]
    return k.Model(x, tf.nest.flatten([layer(x) for layer in layers]))


def edited(path, change):
    """`change` gets the config of each Lambda layer."""
    with h5py.File(path, "r+") as file:
        config = json.loads(file.attrs["model_config"])
        for layer in config["config"]["layers"][1:]:
            change(layer["config"])
        file.attrs["model_config"] = json.dumps(config)
    return path


@pytest.mark.parametrize("version", ["2.7", *(f"3.{minor}" for minor in range(5, 14))])
@pytest.mark.parametrize("as_text", [False, True], ids=["base64", "characters"])
def test_the_bytecode_of_each_python(version, as_text, tmp_path):
    model = model_of(tf_keras, {name: function_of(SOURCES[name]) for name in BYTECODE[version]})
    assert set(SCRIPT["LANGUAGE"]) <= set(BYTECODE[version])

    def exchange(config):
        code = BYTECODE[version][config["name"]]
        config["function"][0] = base64.b64decode(code).decode("latin-1") if as_text else code

    result = convert(edited(saved(model, tmp_path / "m.h5"), exchange), tmp_path / "m.onnx")
    for x in (X, X[:1]):
        assert_same(run(result, [x]), outputs_of(model, [x]))


def each(names, call):
    return [call.replace("F", name) for name in names.split()]


TENSORFLOW = [
    *each("abs atan cos cosh exp floor identity negative ones_like round sigmoid sign sin sinh square", "tf.F(x)"),
    *each("stop_gradient tan tanh zeros_like convert_to_tensor shape size transpose", "tf.F(x)"),
    *each("ceil erf expm1 is_finite is_nan log_sigmoid reciprocal", "tf.math.F(x)"),
    *each("acos asin log log1p rsqrt sqrt", "tf.math.F(abs(x) / 3)"),
    *each("elu gelu leaky_relu log_softmax relu relu6 selu silu softmax softplus softsign swish", "tf.nn.F(x)"),
    *each("add atan2 divide divide_no_nan equal floordiv floormod greater greater_equal", "tf.math.F(x, x[:, :1] + 3)"),
    *each("less less_equal maximum minimum mod multiply not_equal squared_difference subtract", "tf.math.F(x, 0.5)"),
    *each("logical_and logical_or", "tf.F(x > 0, tf.logical_not(x > 1))"),
    *each("logsumexp max mean min prod std sum variance", "tf.math.reduce_F(x, (1, 2), True)"),
    *each("reduce_all reduce_any", "tf.F(x > 0, 1)"),
    *each("argmax argmin argsort sort cumsum", "tf.F(x, 1)"),
    *each("add max min sub update", "tf.tensor_scatter_nd_F(x, [[0, 1]], x[0, :1])"),
    "tf.math.l2_normalize(x, -1)", "tf.norm(x, 1, -1)", "tf.nn.leaky_relu(x, 0.3)", "tf.nn.softmax(x, 1)",
    "tf.pow(x, 2)", "tf.truediv(x, 3.0)", "tf.scalar_mul(2.0, x)", "tf.add_n([x, x])", "tf.clip_by_value(x, 0, 1)",
    "tf.nn.bias_add(x, [1.0, 2, 3, 4])", "tf.where(x > 0, x, -1.0)", "tf.cast(x, tf.int32)", "tf.cast(x > 0, x.dtype)",
    "x + tf.constant([1, 2, 3, 4], tf.float32) + tf.constant(2.0, shape=(3, 1))", "x * tf.ones([4]) + tf.zeros((3, 1))",
    "tf.fill(tf.shape(x), 1.5)", "x + tf.range(0, 8, 2, tf.float32)", "tf.one_hot(tf.argmax(x, 1), 3, axis=1)",
    "tf.nn.moments(x, [1], keepdims=True)", "tf.math.top_k(x, 2).indices", "tf.matmul(x, x, transpose_b=True)",
    "tf.einsum('bij,bkj->bik', x, x)", "tf.tensordot(x, x[0], [[1], [0]])", "tf.tensordot(x, x[0], 2)",
    "tf.reshape(x, [-1, x.shape[1] * 2, 2])", "tf.broadcast_to(x[:, :1], tf.shape(x))", "tf.expand_dims(x, -1)",
    "tf.squeeze(x[:, :1], 1)", "tf.transpose(x, [0, 2, 1])", "tf.linalg.matrix_transpose(x)", "tf.concat([x, x], 2)",
    "tf.stack((x, x), 1)", "tf.split(x, 2, -1)", "tf.split(x, [1, -1], 1)[1]", "tf.unstack(x, axis=1)",
    "tf.tile(x, [1, 2, 1])", "tf.repeat(x, 2, 1)", "tf.pad(x, [[0, 0], [1, 1], [0, 2]], 'REFLECT')",
    "tf.reverse(x, [1])", "tf.roll(x, 1, 2)", "tf.slice(x, [0, 1, 0], [-1, 1, 2])", "tf.gather(x, [2, 0], axis=1)",
    "tf.gather_nd(x, [[0, 1]])", "tf.nn.depth_to_space(x[:, None], 2)", "tf.nn.space_to_depth(x[:, :2, :, None], 2)",
    "tf.image.resize(x[..., tf.newaxis], (5, 7))",
    "tf.image.resize(x[..., None], [6, 8], tf.image.ResizeMethod.NEAREST_NEIGHBOR)",
    "tf.compat.v1.image.resize_bilinear(x[..., None], (5, 7), align_corners=True)",
    "tf.compat.v1.image.resize_images(x[..., None], (5, 7), 1)", "tf.compat.v1.image.resize(x[..., None], (5, 7))",
    *each("flip_left_right flip_up_down per_image_standardization rgb_to_grayscale", "tf.image.F(x[:, None, :, :3])"),
    "tf.image.rgb_to_hsv(abs(x[:, None, :, :3]) / 2)", "tf.image.grayscale_to_rgb(x[..., None])",
    "tf.nn.local_response_normalization(x[:, None], 1, 2.0, 0.1, 0.75)",
    "(x - np.array([1, 2, 3, 4])) / np.asarray([[2.0], [3], [4]]) * np.sqrt(2)"
    " + np.pi + math.floor(2.5) + np.prod(x.shape[1:])",
]  # fmt: skip
BACKEND = [
    *each("abs cos exp round shape sigmoid sign sin softplus softsign square stop_gradient tanh", "K.F(x)"),
    *each("transpose sqrt relu elu softmax hard_sigmoid argmax argmin l2_normalize flatten batch_flatten", "K.F(x)"),
    *each("expand_dims ones_like zeros_like temporal_padding cumsum cumprod cast_to_floatx", "K.F(x)"),
    *each("equal greater greater_equal less less_equal maximum minimum not_equal", "K.F(x, 0.5)"),
    *each("max mean min prod std sum var", "K.F(x, 1)"),
    *each("all any mean", "K.F(x > 0, axis=-1, keepdims=True)"),
    *each("elu exponential gelu relu selu sigmoid softmax softplus softsign swish tanh mish", "keras.activations.F(x)"),
    "K.log(K.abs(x) + K.epsilon())", "K.pow(x, 2)", "K.clip(x, -1, 0.5)", "K.clip(x, 1, -1)", "K.clip(x, 0, None)",
    "K.relu(x, 0.1, 1.0, 0.5)", "K.switch(x[:, :, 0] > 0, x, -x)", "K.in_train_phase(x * 0, x)",
    "K.dot(x, K.transpose(x[0]))",
    "K.dot(x, K.permute_dimensions(x, (0, 2, 1)))", "K.batch_dot(x, x, axes=2)", "K.batch_dot(x[:, 0], x[:, 1])",
    "K.batch_dot(x, K.permute_dimensions(x, (0, 2, 1)))", "K.cast(x, 'int64')", "x * K.constant(2, shape=(4,))",
    "x + K.arange(4, dtype=K.floatx())", "K.one_hot(K.argmax(x), 5)", "x * K.ndim(x)", "K.cast(x > 0, K.dtype(x))",
    "K.squeeze(x[:, :1], 1)", "K.concatenate([x, x], axis=1)", "K.stack([x, x])", "K.tile(x, (1, 1, 2))",
    "K.repeat(x[:, 0], 3)", "K.repeat_elements(x, 2, 1)", "K.reverse(x, 1)", "K.gather(x[0], [2, 0])",
    "K.spatial_2d_padding(x[..., None], ((0, 1), (2, 0)))", "K.resize_images(x[..., None], 2, 3, 'channels_last')",
    "K.pool2d(x[..., None], (2, 2))", "K.pool2d(x[..., None], (2, 2), (2, 2), 'same', pool_mode='avg')",
]  # fmt: skip
OPS = [
    *each("abs absolute arcsinh arctan ceil copy cos cosh", "ops.F(x)"),
    *each("erf exp expm1 floor isfinite isinf isnan negative", "ops.F(x)"),
    *each("ravel reciprocal round sign sin sinh", "ops.F(x)"),
    *each("square stop_gradient tan tanh ones_like zeros_like transpose", "ops.F(x)"),
    *each("celu elu gelu glu hard_shrink", "ops.F(x)"),
    *each("hard_sigmoid hard_silu hard_swish hard_tanh leaky_relu log_sigmoid", "ops.F(x)"),
    *each("log_softmax relu relu6 selu sigmoid silu soft_shrink softmax softplus softsign sparse_plus", "ops.F(x)"),
    *each("sparse_sigmoid squareplus swish tanh_shrink argsort", "ops.F(x)"),
    *each("sort normalize tril triu convert_to_tensor flip", "ops.F(x)"),
    *each("arccos arcsin arctanh log log10 log1p log2 rsqrt sqrt", "ops.F(abs(x) / 3)"),
    *each("add arctan2 divide divide_no_nan equal", "ops.F(x, x[:, :1] + 3)"),
    *each("floor_divide greater greater_equal less less_equal", "ops.F(x, x[:, :1] + 3)"),
    *each("maximum minimum mod multiply not_equal power subtract true_divide", "ops.F(x, 2)"),
    *each("logical_and logical_or logical_xor", "ops.F(x > 0, ops.logical_not(x > 1))"),
    *each("amax amin argmax argmin logsumexp max mean min prod std sum var cumsum cumprod", "ops.F(x, 1)"),
    *each("all any", "ops.F(x > 0, -1, True)"),
    "ops.matmul(x, ops.swapaxes(x, 1, 2))", "ops.dot(x, x[0, 0])", "ops.clip(x, 0, 1)", "ops.where(x > 0, x, 2)",
    "ops.threshold(x, 0.5, 3.0)", "ops.norm(x, 1, 2)", "ops.top_k(x, 2)", "ops.einsum('bij->bji', x)",
    "ops.cast(x, 'int32')", "x + ops.array([1.0, 2, 3, 4]) * ops.ones((3, 1)) + ops.zeros((4,))",
    "x + ops.arange(4, dtype='float32')", "ops.one_hot(ops.argmax(x, 1), 3)", "ops.reshape(x, (ops.shape(x)[0], -1))",
    "x / ops.shape(x)[2] * ops.ndim(x)", "ops.broadcast_to(x[:, :1], ops.shape(x))",
    "ops.squeeze(ops.expand_dims(x, 1), 1)",
    "ops.stack([x, x], 1)", "ops.moveaxis(x, 1, 2)", "ops.concatenate([x, x], 1)", "ops.split(x, [1, 3], 2)",
    "ops.unstack(x, axis=1)", "ops.tile(x, [1, 2, 1])", "ops.repeat(x, 2, 1)", "ops.pad(x, [[0, 0], [1, 0], [0, 2]])",
    "ops.roll(x, 1, 1)", "ops.slice(x, [0, 1, 1], [1, 2, 2])", "ops.take(x, [2, 0], 1)", "ops.tensordot(x, x[0])",
    "ops.take_along_axis(x, ops.argsort(x), 2)", "ops.max_pool(x, 2)", "ops.average_pool(x, 2, 1, 'same')",
    "ops.image.resize(x[..., None], (5, 7))",
]  # fmt: skip


@pytest.mark.parametrize("calls", [TENSORFLOW, BACKEND, OPS], ids=["tf", "K", "ops"])
def test_the_functions_that_code_may_call(calls, tmp_path):
    functions = [function_of(f"f = lambda x: {call}") for call in calls]
    # The layers stand in for their functions while the model is built, so that any kind of result will do.
    counts = [len(tf.nest.flatten(function(tf.constant(X)))) for function in functions]
    model = model_of(tf_keras, {f"f{i}": function_of(f"f = lambda x: [x] * {count}") for i, count in enumerate(counts)})

    def exchange(config):
        code = functions[int(config["name"][1:])].__code__
        config["function"][0] = base64.b64encode(marshal.dumps(code)).decode()

    results = iter(run(convert(edited(saved(model, tmp_path / "m.h5"), exchange), tmp_path / "m.onnx"), [X]))
    wrong = []
    for call, function in zip(calls, functions, strict=True):
        expected = tf.nest.flatten(function(tf.constant(X)))
        try:
            assert_same([next(results) for _ in expected], expected)
        except AssertionError as error:
            wrong.append(f"{call}: {str(error)[:300]}")
    assert not wrong


@both_releases
def test_defaults_closures_and_arguments(k, tmp_path):
    scale, shape, means = 0.5, (2, 2), [1.0, 2.0, 3.0, 4.0]
    layers = [
        k.layers.Lambda(lambda x: (x - means) * scale),
        k.layers.Lambda(lambda x, power=2, shift=0: x**power + shift, arguments={"shift": 3}),
        k.layers.Lambda(lambda x: tf.reshape(x, (-1, 3, *shape))),
    ]
    check_model(k.Sequential([k.Input((3, 4)), *layers]), tmp_path, [X])


@both_releases
def test_several_inputs_and_results(k, tmp_path):
    a, b = k.Input((3, 4)), k.Input((3, 4))
    total, difference = k.layers.Lambda(lambda pair: [pair[0] + pair[1], pair[0] - pair[1]])([a, b])
    named = k.layers.Lambda(lambda given: given["top"] / (2 + abs(given["bottom"])))(
        {"top": total, "bottom": difference}
    )
    check_model(k.Model([a, b], [difference, named]), tmp_path, [X, X[::-1]])


def test_dynamic_dimensions_are_numbers_at_run_time(tmp_path):
    function = function_of(
        "f = lambda x: ops.reshape(x, (-1, ops.shape(x)[1] * 2, 2)) / ops.cast(ops.shape(x)[1], 'float32')"
    )
    model = model_of(keras, {"f": function}, (None, 4), output_shape=(None, 2))
    result = convert(saved(model, tmp_path / "m.keras"), tmp_path / "m.onnx")
    for x in (X, X[:1, :1]):
        assert_same(run(result, [x]), outputs_of(model, [x]))


@both_releases
@pytest.mark.parametrize("code", ["x", "x * 1", "x[:]"])
def test_a_mask_stays_only_with_the_very_tensor(k, code, tmp_path):
    layers = [k.layers.Embedding(5, 3, mask_zero=True), k.layers.Lambda(function_of(f"f = lambda x: {code}"))]
    model = k.Sequential([k.Input((4,), dtype="int32"), *layers, k.layers.GlobalAveragePooling1D()])
    check_model(model, tmp_path, [np.array([[1, 2, 0, 0], [3, 0, 4, 1]], np.int32)])


def test_random_numbers_have_their_distribution(tmp_path):
    calls = ["K.random_normal(K.shape(x), 3.0, 2.0)", "tf.random.uniform(tf.shape(x), -4, 2)"]
    model = model_of(tf_keras, {f"f{i}": function_of(f"f = lambda x: {call}") for i, call in enumerate(calls)})
    normal, uniform = run(convert(saved(model, tmp_path / "m.h5"), tmp_path / "m.onnx"), [np.tile(X, (500, 1, 1))])
    np.testing.assert_allclose([normal.mean(), normal.std(), uniform.min(), uniform.max()], [3, 2, -4, 2], atol=0.15)


def test_keras_checks_the_result(tmp_path):
    model = model_of(tf_keras, {"f": function_of("f = lambda x: K.square(x) + tf.abs(x)")})
    assert checked(saved(model, tmp_path / "m.h5"), tmp_path)["match"]


def with_code(source, path):
    """Keras never runs it."""
    code = source if isinstance(source, bytes) else marshal.dumps(function_of(source).__code__)
    saved(model_of(tf_keras, {"mine": function_of("f = lambda x: -x")}), path)
    return edited(path, lambda config: config.update(function=[base64.b64encode(code).decode(), None, None]))


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("f = lambda x: x * latent_size", "'latent_size'"),
        ("f = lambda x: tf.signal.dct(x)", "tf.signal.dct"),
        ("f = lambda x: tf.reduce_sum(x, where=1)", "'where'"),
        ("f = lambda x: x.numpy()", "'numpy'"),
        ("f = lambda x: x if x[0, 0, 0] > 0 else -x", "branches on a tensor"),
        ("f = lambda x: x if x.shape[0] else -x", "--input-shapes"),
        ("f = lambda x: sum(x)", "is given a tensor"),
        ("f = lambda x: x[[0, 1]]", "subscripts a tensor"),
        ("f = lambda x: x * (1 // 0)", "divides by zero"),
        ("f = lambda x, y: x", "'y'"),
        ("f = lambda x: {'y': x}", "returns a dict"),
        ("def f(x):\n    import os\n    return os.system('true')", "imports 'os'"),
        ("def f(x):\n    x.flag = 1", "STORE_ATTR"),
        ("def f(x):\n    while True:\n        pass", "steps"),
        ("f = lambda x: [x] * 10**12", "steps"),
        ("def f(x):\n    for i in range(10**5):\n        x = x + 1\n    return x", "steps"),
        ("def f(x):\n    g = lambda: g()\n    return g()", "nested"),
        ("def f(x):\n    y = [x]\n    y.append(y)\n    return K.concatenate(y)", "nested"),
    ],
)
def test_what_stops_it_is_named(source, message, tmp_path):
    source = with_code(source, tmp_path / "m.h5")
    said = refusal(source, tmp_path / "m.onnx")
    assert message in said and "'mine'" in said and "--op-library" in said, said
    assert "Lambda" in operators_of(convert(source, tmp_path / "m.onnx", "--keep-unsupported", "--batch-size", "N"))


@pytest.mark.parametrize(("k", "cut"), [(tf_keras, "dct:[N,3,4]:float32"), (keras, "dct")], ids=["keras2", "keras3"])
def test_cutting_at_one_that_is_refused(k, cut, tmp_path):
    x, last = k.Input((3, 4)), k.layers.Dense(2)
    source = saved(k.Model(x, last(k.layers.Lambda(lambda x: tf.signal.dct(x), name="dct")(x))), tmp_path / "m.keras")
    assert "tf.signal.dct" in netgraft_json("inspect", source)["unsupported"][0]["obstacle"]
    assert_same(run(convert(source, tmp_path / "m.onnx", "--inputs", cut), [X]), [last(X)])


def test_what_tensorflow_1_meant_otherwise_is_refused(tmp_path):
    source = with_code("f = lambda x: tf.image.resize(x, (5, 5))", tmp_path / "m.h5")
    with h5py.File(source, "r+") as file:
        file.attrs["keras_version"] = "2.2.4-tf"
    assert "TensorFlow 1 and 2" in refusal(source, tmp_path / "m.onnx")


def test_damaged_bytecode_is_never_an_internal_error(tmp_path):
    chance, source = random.Random(0), with_code("f = lambda x: x", tmp_path / "m.h5")
    for _ in range(150):
        code = bytearray(base64.b64decode(chance.choice(list(chance.choice(list(BYTECODE.values())).values()))))
        code[chance.randrange(min(len(code), 200))] = chance.randrange(256)
        edited(source, lambda config, code=code: config.update(function=[base64.b64encode(code).decode(), None, None]))
        done = netgraft("convert", source, "-o", tmp_path / "m.onnx", status=None)
        assert done.returncode in (0, 1) and "internal error" not in done.stderr, done.stderr
