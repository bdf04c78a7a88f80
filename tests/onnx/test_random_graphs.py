"""Simplifying keeps a random graph's values, at two sizes, and settles."""

import onnx
import pytest
from onnxruntime.capi.onnxruntime_pybind11_state import RuntimeException

from harness.onnx_text import saved
from harness.program import assert_same, convert, run
from harness.random_graphs import random_model
from harness.roundings import assert_within_roundings, reference_session
from harness.seeds import seeds
from harness.wild_graphs import wild_model

SEEDS = seeds(200)


def require_reference(model, feeds):
    """Of a thousand sources, about one meets a fault in ONNX's inference or in the runtime."""
    is_half = model.graph.input[0].type.tensor_type.elem_type == onnx.TensorProto.FLOAT16
    try:
        if is_half:
            onnx.shape_inference.infer_shapes(model, strict_mode=True)
        else:
            session = reference_session(model)
            for feed in feeds:
                run(session, feed)
    except (onnx.shape_inference.InferenceError, RuntimeException) as error:
        pytest.skip(f"the source doesn't run: {error}")


def simplified(model, folder):
    result = convert(saved(model, folder), folder / "once.onnx")
    assert convert(folder / "once.onnx", folder / "twice.onnx") == result
    return result


@pytest.mark.parametrize("seed", SEEDS)
def test_ordinary_numbers_are_kept(seed, tmp_path):
    model, feeds = random_model(seed)
    require_reference(model, feeds)
    result = simplified(model, tmp_path)
    assert_within_roundings(result, model, feeds)
    for feed in feeds:
        assert_same(run(result, feed), run(reference_session(model), feed))


@pytest.mark.parametrize("seed", SEEDS)
def test_extreme_and_exact_numbers_are_kept(seed, tmp_path):
    model, feeds = wild_model(seed)
    require_reference(model, feeds)
    assert_within_roundings(simplified(model, tmp_path), model, feeds)
