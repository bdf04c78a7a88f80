"""Keras's attention layers become fused operators."""

import keras
import numpy as np
import pytest
import tf_keras

from harness.keras_cases import outputs_of, randomised, saved
from harness.program import assert_same, convert, count_attentions, run, runtime_session

LAYERS = {
    "heads": lambda k, x: k.layers.MultiHeadAttention(4, 8)(x, x),
    "causal": lambda k, x: k.layers.MultiHeadAttention(2, 8, value_dim=4, dropout=0.1)(x, x, use_causal_mask=True),
    "plain": lambda k, x: k.layers.Attention()([x, x]),
    "grouped": lambda k, x: k.layers.GroupQueryAttention(8, 4, 2)(x, x),
}
CASES = [(k, name, "keras") for k in (keras, tf_keras) for name in LAYERS if k is keras or name != "grouped"]


@pytest.mark.parametrize(("k", "name", "form"), [*CASES, (keras, "heads", "saved"), (tf_keras, "heads", "saved")])
def test_it_is_fused_and_right_with_padding(k, name, form, tmp_path):
    tokens = k.Input([None], dtype="int32")
    model = randomised(k.Model(tokens, LAYERS[name](k, k.layers.Embedding(20, 16, mask_zero=True)(tokens))))
    source = tmp_path / f"model.{form}"
    model.export(str(source)) if form == "saved" else saved(model, source)
    assert count_attentions(convert(source, tmp_path / "fused.onnx", "--target", "onnxruntime")) == (1, 0)
    session = runtime_session(tmp_path / "fused.onnx")
    for batch, length in ((1, 1), (2, 5), (3, 9)):
        ids = np.random.default_rng(0).integers(1, 20, (batch, length), np.int32)
        ids[0, length // 2 + 1 :] = 0
        assert_same(run(session, [ids]), outputs_of(model, [ids]))
