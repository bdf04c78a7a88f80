"""Constants that are stored in unusual ways."""

import numpy as np
import onnx
import pytest
from onnx import numpy_helper

from harness.onnx_text import parse, saved
from harness.program import convert, refusal, run

RANDOM = np.random.default_rng(0)


def test_strings_are_folded_past_a_nul(tmp_path):
    model = parse("g () => (bool[1] y) { y = Equal(a, b) }", 19)
    model.graph.initializer.extend(
        onnx.helper.make_tensor(name, onnx.TensorProto.STRING, [1], [b"x\0" + name.encode()]) for name in "ab"
    )
    assert run(convert(saved(model, tmp_path), tmp_path / "out.onnx"), {})[0].tolist() == [False]


def test_two_bit_weights_are_transposed_rightly(tmp_path):
    text = "g () => (float[5,3] y) <float s = {1}> { t = Transpose(w)  y = DequantizeLinear(t, s) }"
    model, weights = parse(text, 25), RANDOM.integers(-2, 2, (3, 5))
    model.graph.initializer.append(onnx.helper.make_tensor("w", onnx.TensorProto.INT2, [3, 5], weights.ravel()))
    np.testing.assert_array_equal(run(convert(saved(model, tmp_path), tmp_path / "out.onnx"), {})[0], weights.T)


def with_sparse_addend(indices):
    model = parse("g (float[2,3] x) => (float[2,3] y) { y = Add(x, w) }")
    values = numpy_helper.from_array(np.float32([5, 7]), "w")
    sparse = onnx.helper.make_sparse_tensor(values, numpy_helper.from_array(np.int64(indices)), [2, 3])
    model.graph.sparse_initializer.append(sparse)
    return model


@pytest.mark.parametrize("indices", [[1, 5], [[0, 1], [1, 2]]])
def test_a_sparse_initializer_is_filled_in(indices, tmp_path):
    result = convert(saved(with_sparse_addend(indices), tmp_path), tmp_path / "out.onnx")
    assert run(result, [np.ones((2, 3), np.float32)])[0].tolist() == [[1, 6, 1], [1, 1, 8]]


def test_a_sparse_index_out_of_range_is_refused(tmp_path):
    message = refusal(saved(with_sparse_addend([1, 6]), tmp_path), tmp_path / "out.onnx")
    assert "sparse initializer 'w'" in message and "index 6" in message
