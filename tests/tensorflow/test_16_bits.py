"""--fp32 on Keras files and SavedModels that compute in float16 or bfloat16."""

import keras
import numpy as np
import pytest

from harness.program import convert, run


@pytest.mark.parametrize("policy", ["mixed_float16", "mixed_bfloat16", "bfloat16"])
def test_fp32_gives_what_the_weights_compute_in_float32(policy, tmp_path):
    def network(dtype):
        x = keras.Input((6, 4))
        y = keras.layers.Conv1D(4, 2, activation="relu", dtype=dtype)(x)
        y = keras.layers.LayerNormalization(dtype=dtype)(y)
        y = keras.layers.MultiHeadAttention(2, 4, dtype=dtype)(y, y, use_causal_mask=True)
        return keras.Model(x, keras.layers.Dense(3, dtype=dtype)(y))

    keras.utils.set_random_seed(0)
    narrow, wide = network(policy), network("float32")
    wide.set_weights([weight.astype("float32") for weight in narrow.get_weights()])
    x = np.random.default_rng(0).normal(size=(2, 6, 4)).astype("float32")
    narrow.save(tmp_path / "model.keras")
    narrow.export(tmp_path / "saved_model", verbose=False)
    for source in ("model.keras", "saved_model"):
        [y] = run(convert(tmp_path / source, tmp_path / "model.onnx", "--fp32"), [x])
        np.testing.assert_allclose(y, wide(x).numpy(), atol=2e-2, strict=True, err_msg=source)
