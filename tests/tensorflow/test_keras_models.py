"""How Keras models are put together: nesting, sharing, names, policies, recurrence and code of the user's."""

import keras
import numpy as np
import onnx
import pytest
import tensorflow as tf
import tf_keras
from keras import layers

from harness.keras_cases import check_model, outputs_of, randomised, saved
from harness.program import assert_same, convert, library, netgraft, operators_of, refusal, run

both_releases = pytest.mark.parametrize("k", [tf_keras, keras], ids=["keras2", "keras3"])


def sample(*shape):
    return np.random.default_rng(0).uniform(-2, 2, shape).astype("float32")


def names_of(model):
    return [info.name for info in model.graph.input], [info.name for info in model.graph.output]


@both_releases
def test_a_sequential_model_is_named_after_its_layers(k, tmp_path):
    parts = [k.Input((3,), name="features"), k.Sequential([k.layers.Dense(4)]), k.layers.Dense(2, name="scores")]
    assert names_of(check_model(randomised(k.Sequential(parts)), tmp_path, [sample(2, 3)])) == (
        ["features"],
        ["scores"],
    )


@both_releases
@pytest.mark.parametrize("shares_across_models", [False, True])
def test_nested_and_shared_layers_keep_their_weights(k, shares_across_models, tmp_path):
    shared, frozen = k.layers.Dense(3, name="shared"), k.layers.BatchNormalization(trainable=False)
    left, right = k.Input((3,)), k.Input((3,))
    deeper = k.Sequential([k.layers.Dense(3), k.layers.BatchNormalization(), k.layers.Dense(3, trainable=False)])
    middle = k.layers.BatchNormalization()(deeper(frozen(shared(left) if shares_across_models else left)))
    inner = k.Model([left, right], [k.layers.Dense(3)(middle), k.layers.Subtract()([middle, right])], name="inner")
    twice = k.Sequential([k.Input((3,)), k.layers.Dense(3, "tanh")], name="twice")
    a, b = k.Input((3,), name="a"), k.Input((3,), name="b")
    first, second = inner([shared(a), twice(b)])
    model = k.Model([b, a], [*inner([twice(second), first]), shared(first), twice(first)])
    # Keras 2 then writes an .h5 file that has lost the outer model's calls of the layer.
    forms = ["keras"] if k is tf_keras and shares_across_models else ["keras", "h5"]
    result = check_model(randomised(model), tmp_path, [sample(2, 3), -sample(2, 3)], forms=forms)
    if "h5" not in forms:
        assert "save as .keras" in refusal(saved(model, tmp_path / "m.h5"), tmp_path / "m.onnx")
    assert names_of(result) == (["b", "a"], ["inner", "inner_1", "shared", "twice"])


@both_releases
def test_a_frozen_base_holds_every_kind_of_weight(k, tmp_path):
    x = tokens = k.Input((4,), dtype="int32")
    for layer in [
        k.layers.Embedding(5, 4),
        k.layers.Normalization(),
        k.layers.SeparableConv1D(4, 1),
        k.layers.PReLU(),
        k.layers.GroupNormalization(2, center=False),
        k.layers.Bidirectional(k.layers.GRU(2, return_sequences=True)),
        k.layers.RNN([k.layers.LSTMCell(2), k.layers.GRUCell(2, use_bias=False)], return_sequences=True),
        k.layers.TimeDistributed(k.layers.BatchNormalization()),
        k.layers.EinsumDense("abc,cd->abd", (4, 2), bias_axes="d"),
    ]:
        x = layer(x)
    x = k.layers.Attention(use_scale=True)([x, k.layers.MultiHeadAttention(1, 2)(x, x)])
    base = k.Model(tokens, k.layers.LayerNormalization(axis=1)(x))
    model = randomised(k.Sequential([k.Input((4,), dtype="int32"), base, k.layers.Dense(2)]))
    for base.trainable in (True, False):
        check_model(model, tmp_path, [np.int32([[0, 3, 1, 4]])], forms=["h5"])


@both_releases
def test_two_nested_models_may_name_their_layers_alike(k, tmp_path):
    x = k.Input((3,))
    towers = [k.Sequential([k.layers.Dense(2, name="dense")], name=name)(x) for name in ("left", "right")]
    check_model(randomised(k.Model(x, towers)), tmp_path, [sample(2, 3)])


@both_releases
def test_inputs_and_outputs_in_dicts_are_in_the_order_of_their_keys(k, tmp_path):
    a, b = k.Input((3,), name="a"), k.Input((3,), name="b")
    model = k.Model({"b": b, "a": a}, {"z": k.layers.Subtract(name="z")([a, b]), "y": k.layers.ReLU(name="y")(a)})
    result = convert(saved(model, tmp_path / "m.keras"), tmp_path / "m.onnx")
    assert names_of(result) == (["a", "b"], ["y", "z"])


@both_releases
def test_a_mixed_policy_computes_in_float16(k, tmp_path):
    half = {"dtype": k.mixed_precision.Policy("mixed_float16")}
    parts = [k.layers.Conv1D(3, 2, **half), k.layers.BatchNormalization(**half), k.layers.LayerNormalization(**half)]
    model = k.Sequential([k.Input((3, 2)), *parts, k.layers.Dense(2, "sigmoid", **half)])
    check_model(randomised(model), tmp_path, [sample(1, 3, 2)])


@both_releases
def test_state_carries_over_masked_steps_wherever_they_are(k, tmp_path):
    lstm = k.layers.LSTM(2, return_sequences=True)
    model = randomised(k.Sequential([k.Input((4,), dtype="int32"), k.layers.Embedding(6, 3, mask_zero=True), lstm]))
    tokens = np.int32([[0, 3, 0, 5]])
    [steps] = run(check_model(model, tmp_path, [tokens]), [tokens])[0]
    assert not steps[0].any() and (steps[2] == steps[1]).all() and (steps[3] != steps[2]).all()


@both_releases
def test_a_backward_lstm_gives_its_steps_in_the_order_it_took_them(k, tmp_path):
    model = k.Sequential([k.Input((4, 3)), k.layers.LSTM(2, go_backwards=True, return_sequences=True)])
    operators = operators_of(check_model(randomised(model), tmp_path, [sample(2, 4, 3)]))
    assert operators.count("LSTM") == 1


def test_recurrent_layers_become_single_nodes(tmp_path):
    parts = [layers.Embedding(9, 4), layers.Bidirectional(layers.LSTM(3, return_sequences=True)), layers.GRU(2)]
    model = randomised(keras.Sequential([keras.Input((5,), dtype="int32"), *parts, layers.Dense(5)]))
    operators = operators_of(check_model(model, tmp_path, [np.int32([[1, 0, 8, 2, 2]])]))
    assert (operators.count("LSTM"), operators.count("GRU")) == (1, 1)
    assert not {"Loop", "Scan"} & set(operators) and len(operators) <= 12


def test_a_model_is_cut_at_the_names_of_its_layers(tmp_path):
    model = randomised(keras.Sequential([keras.Input((3,)), *(layers.Dense(3, name=name) for name in "abc")]))
    result = convert(saved(model, tmp_path / "m.keras"), tmp_path / "m.onnx", "--inputs", "a", "--outputs", "b")
    assert_same(run(result, [sample(2, 3)]), [model.get_layer("b")(sample(2, 3)).numpy()])


class Scale(layers.Layer):
    def __init__(self, shift, **options):
        super().__init__(**options)
        self.shift = shift

    def build(self, shape):
        self.factor = self.add_weight(shape=shape[-1:])

    def call(self, x):
        return x * self.factor + self.shift


SCALE = """<domain: "keras"> Scale <shift> (x, factor) => (y) {
  shift = Constant <value_float: float = @shift> ()
  scaled = Mul (x, factor)
  y = Add (scaled, shift)
}"""


def test_a_custom_layer_goes_to_a_library(tmp_path):
    model = randomised(
        keras.Sequential([keras.Input((3,)), Scale(1.5), keras.Sequential([Scale(0.5, name="inner"), layers.Dense(2)])])
    )
    message = refusal(saved(model, tmp_path / "m.keras"), tmp_path / "m.onnx")
    assert "Scale <shift> (input0, input1)" in message and "--op-library" in message and "model.export(" in message
    check_model(model, tmp_path, [sample(2, 3)], *library(tmp_path, SCALE))


def minus(x):
    """A file holds only the names of this and the next."""
    return -x


def times(x):
    return x * x


@both_releases
def test_lambdas_that_differ_get_functions_of_their_own(k, tmp_path):
    negate, square = (
        k.layers.Lambda(lambda x: minus(x), name="negate"),
        k.layers.Lambda(lambda x: times(x), name="square"),
    )
    flags = library(tmp_path, "Lambda (x) => (y) { y = Neg (x) }")
    check_model(k.Sequential([k.Input((3,)), negate]), tmp_path, [sample(2, 3)], *flags)
    model = k.Sequential([k.Input((3,)), square, negate])
    assert "Lambda_square" in refusal(saved(model, tmp_path / "m.h5"), tmp_path / "m.onnx", *flags)
    flags = library(tmp_path, "Lambda_negate (x) => (y) { y = Neg (x) } Lambda_square (x) => (y) { y = Mul (x, x) }")
    check_model(model, tmp_path, [sample(2, 3)], *flags)


def test_a_custom_layer_is_not_taken_for_the_standard_one_of_its_name(tmp_path):
    dense = type("Dense", (layers.Dense,), {"call": lambda self, x: -(x @ self.kernel), "__module__": "mine"})
    model = keras.Sequential([keras.Input((3,)), dense(2)])
    assert "CustomDense" in refusal(saved(model, tmp_path / "m.keras"), tmp_path / "m.onnx")


def test_the_mask_of_a_custom_layer_is_not_guessed(tmp_path):
    parts = [layers.Embedding(5, 3, mask_zero=True), Scale(0.5), layers.GRU(2)]
    with pytest.warns(UserWarning, match="mask"):
        model = keras.Sequential([keras.Input((4,)), *parts])
    assert "needs the mask" in refusal(
        saved(model, tmp_path / "m.keras"), tmp_path / "m.onnx", *library(tmp_path, SCALE)
    )


def test_what_has_no_one_result_is_refused(tmp_path):
    x = tf_keras.Input((4, 3), batch_size=1)
    twice = tf_keras.layers.LSTM(3, stateful=True, return_sequences=True)
    for y, message in [
        (twice(twice(x)), "called twice"),
        (tf_keras.layers.Dropout(0.5)(x, training=True), "training=True"),
    ]:
        assert message in refusal(saved(tf_keras.Model(x, y), tmp_path / "m.h5"), tmp_path / "m.onnx")


def test_an_equation_without_a_result_is_refused(tmp_path):
    x = keras.Input((3,), batch_size=3)
    source = saved(keras.Model(x, keras.ops.einsum("cb,ba", x, x)), tmp_path / "m.keras")
    assert "states no result" in refusal(source, tmp_path / "m.onnx")


def test_a_tensor_is_not_ignored_where_a_number_is_expected(tmp_path):
    x = tf_keras.Input((3,))
    y = tf.nn.silu(x, beta=tf.reduce_max(x))
    assert "beta" in refusal(saved(tf_keras.Model(x, y), tmp_path / "m.h5"), tmp_path / "m.onnx")


def test_a_subclassed_model_is_refused(tmp_path):
    class Net(keras.Model):
        def call(self, x):
            return -x

    model = Net()
    outputs_of(model, [sample(1, 2)])
    message = refusal(saved(model, tmp_path / "net.keras"), tmp_path / "m.onnx")
    assert "net.keras" in message and "class Net" in message and "model.export(" in message


@pytest.mark.parametrize(
    ("change", "message"),
    [(lambda dense: dense.quantize("int8"), "quantised"), (lambda dense: dense.enable_lora(1), "LoRA")],
)
def test_changed_weights_are_refused(change, message, tmp_path):
    model = keras.Sequential([keras.Input((3,)), layers.Dense(2)])
    change(model.layers[0])
    text = refusal(saved(model, tmp_path / "net.keras"), tmp_path / "m.onnx")
    assert "net.keras" in text and message in text


@both_releases
def test_text_layers_can_be_cut_off(k, tmp_path):
    tokens = k.layers.TextVectorization(vocabulary=["a", "b"], output_sequence_length=3, name="tokens")
    embedding = randomised(k.Sequential([k.Input((3,), dtype="int64"), k.layers.Embedding(4, 2)]))
    source = saved(k.Sequential([k.Input((1,), dtype="string"), tokens, embedding]), tmp_path / "m.keras")
    assert "TextVectorization" in refusal(source, tmp_path / "m.onnx")
    result = convert(source, tmp_path / "m.onnx", "--inputs", "tokens", "--input-shapes", "tokens:[1,3]:int64")
    assert_same(run(result, [np.int64([[3, 0, 1]])]), outputs_of(embedding, [np.int64([[3, 0, 1]])]))


def test_a_custom_layer_can_be_kept_for_a_plugin(tmp_path):
    source = saved(keras.Sequential([keras.Input((3,)), Scale(0.5)]), tmp_path / "m.keras")
    netgraft("convert", source, "-o", tmp_path / "m.onnx", "--keep-unsupported")
    [node] = onnx.load(tmp_path / "m.onnx").graph.node
    assert (node.domain, node.op_type, [each.name for each in node.attribute]) == ("keras", "Scale", ["shift"])
