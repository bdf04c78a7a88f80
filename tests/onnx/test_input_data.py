"""The DATA flags. Their values show only in shapes, so each model counts the elements that are as expected."""

import base64
import io
import json
import os
import sys
from pathlib import Path

import numpy as np
import pytest
from onnx import TensorProto, helper, numpy_helper
from polygraphy.common import TensorMetadata
from polygraphy.comparator import DataLoader
from polygraphy.json import save_json

from harness.program import shape_of
from harness.surgeon import Surgeon

FALLBACK = "extract --force-fallback-shape-inference"
NUMBERS = ["float32", "float16", "float64", "int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64"]


@pytest.fixture
def surgeon(tmp_path):
    return Surgeon(tmp_path)


@pytest.fixture(autouse=True)
def python_on_path(monkeypatch):
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")


def matcher(expected, open_shapes=False):
    nodes, inputs, outputs, weights = [], [], [], []
    for name, array in expected.items():
        kind = helper.np_dtype_to_tensor_dtype(array.dtype)
        wide = {"f": TensorProto.DOUBLE, "O": TensorProto.STRING}.get(array.dtype.kind, TensorProto.INT64)
        inputs.append(helper.make_tensor_value_info(name, kind, [None] * array.ndim if open_shapes else array.shape))
        weights.append(numpy_helper.from_array(array.astype(helper.tensor_dtype_to_np_dtype(wide)), f"{name}/wanted"))
        nodes += [
            helper.make_node("Cast", [name], [f"{name}/wide"], to=wide),
            helper.make_node("Equal", [f"{name}/wide", f"{name}/wanted"], [f"{name}/same"]),
            helper.make_node("NonZero", [f"{name}/same"], [f"{name}/places"]),
        ]
        outputs.append(helper.make_tensor_value_info(f"{name}/places", TensorProto.INT64, [array.ndim, None]))
    graph = helper.make_graph(nodes, "matcher", inputs, outputs, weights)
    return helper.make_model(graph, ir_version=9, opset_imports=[helper.make_opsetid("", 19)])


def assert_fed(surgeon, expected, flags, **options):
    result = surgeon(matcher(expected, **options), f"{FALLBACK} {flags}")
    assert [shape_of(info)[1] for info in result.graph.output] == [array.size for array in expected.values()]


def generated(types, shape=(3, 37), **options):
    metadata = TensorMetadata()
    for name in types:
        metadata.add(f"in:{name}", np.dtype(name), shape)
    return dict(DataLoader(input_metadata=metadata, **options)[0])


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@pytest.mark.parametrize(
    ("flags", "options"),
    [
        ("", {}),
        ("--seed 4000000000 --iters 3", {"seed": 4000000000}),
        ("--val-range [0,100.5]", {"val_range": (0, 100.5)}),
        ("--val-range [7,7] in:float64:[-1e3,2.5]", {"val_range": {"": (7, 7), "in:float64": (-1e3, 2.5)}}),
        ("--int-max 90 --float-min -3", {"int_range": (None, 90), "float_range": (-3.0, None)}),
    ],
)
def test_generated_inputs_are_polygraphys_bit_for_bit(surgeon, flags, options):
    assert_fed(surgeon, generated(["bool", *NUMBERS], **options), flags)


@pytest.mark.parametrize(
    ("dtype", "low", "high"),
    [
        ("int8", -128, 127),
        ("uint16", 0, 65535),
        ("int32", -(2**31), 2**31 - 1),
        ("int64", -5, 2**32 - 6),
        ("int64", -(2**40), 2**62 + 1),
        ("float32", 0, float("inf")),
    ],
)
def test_wide_ranges(surgeon, dtype, low, high):
    expected = generated([dtype], val_range=(low, high))
    assert_fed(surgeon, expected, f"--val-range [{low},{high}]")


def test_the_matcher_notices_other_data(surgeon):
    with pytest.raises(AssertionError):
        assert_fed(surgeon, generated(["float32"]), "--seed 2")


def test_open_sizes_are_1_unless_given(surgeon):
    assert_fed(surgeon, generated(["float32"], shape=(1, 1)), "", open_shapes=True)
    assert_fed(surgeon, generated(["float32", "int32"]), "--model-inputs in:*:[3,37]", open_shapes=True)


def test_a_shape_for_an_integer_vector_is_its_content(surgeon):
    assert_fed(surgeon, {"sizes": np.int64([4, 5, 6])}, "--model-inputs sizes:[4,5,6]")


def test_stored_inputs(surgeon):
    expected = generated(["bool", *NUMBERS], val_range=(0, 99))
    expected["columns"] = np.asfortranarray(np.arange(24, dtype=np.float32).reshape(2, 3, 4))
    expected["text"] = np.array(["a", "né", "€😀"])
    save_json([expected], str(surgeon.folder / "inputs.json"))
    expected["text"] = expected["text"].astype(object)
    assert_fed(surgeon, expected, f"--load-inputs {surgeon.folder / 'inputs.json'} --seed 5")


def test_stored_inputs_are_cast_and_matched_by_position_with_a_warning(surgeon):
    save_json([{"other": np.float64([1, 2])}], str(surgeon.folder / "inputs.json"))
    assert_fed(surgeon, {"x": np.float32([1, 2])}, f"--load-input-data {surgeon.folder / 'inputs.json'}")
    assert "cast from float64" in surgeon.log and "as 'other'" in surgeon.log


def test_stored_inputs_in_the_old_encoding(surgeon):
    file = io.BytesIO()
    np.savez(file, np.float32([1, -2]))
    item = {
        "array": file.getvalue().decode("latin-1"),
        "__polygraphy_encoded_ndarray": "polygraphy_serialized_json_type",
    }
    (surgeon.folder / "old.json").write_text(json.dumps([{"x": item}]))
    assert_fed(surgeon, {"x": np.float32([1, -2])}, f"--load-inputs {surgeon.folder / 'old.json'}")


def encoded(array, cut=0):
    file = io.BytesIO()
    np.save(file, array)
    return {"array": base64.b64encode(file.getvalue()[: -cut or None]).decode()}


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ("[{", "inputs.json: it is not JSON"),
        ({"lst": []}, "not a list of inputs"),
        ([], "gives no inputs"),
        ([{}], "no data for the input 'x'"),
        ([{"x": [1, 2]}], "tensor 'x': it is not an array"),
        ([{"x": {"tensor": ""}}], "torch tensor"),
        ([{"x": {"array": "AAAA"}}], "not in numpy's format"),
        ([{"x": encoded(np.float32([1, 2]), cut=1)}], "takes 8 bytes, but there are 7"),
        ([{"x": encoded(np.float32([1, 2]), cut=60)}], "cut short"),
        ([{"x": encoded(np.array([1, 2], "<M8[s]"))}], "'<M8[s]' is not supported"),
        ([{"x": encoded(np.float32([1, 2, 3]))}], "shape [3] doesn't fit"),
    ],
)
def test_bad_stored_inputs_are_refused(surgeon, content, expected):
    file = surgeon.folder / "inputs.json"
    file.write_text(content if isinstance(content, str) else json.dumps(content))
    assert expected in surgeon.refusal(matcher({"x": np.float32([1, 2])}), f"{FALLBACK} --load-inputs {file}")


def test_a_range_must_suit_the_type(surgeon):
    assert "doesn't suit uint8" in surgeon.refusal(matcher({"x": np.uint8([1])}), f"{FALLBACK} --val-range [-1,1]")


def test_data_loader_script(surgeon):
    (surgeon.folder / "beside.py").write_text("VALUES = [3, 4]")
    script = surgeon.folder / "loader.py"
    script.write_text(
        "import numpy, beside\n"
        "def load_data():\n"
        "    print('chatter')\n"
        "    while True: yield {'x': numpy.int32(beside.VALUES)}\n"
        "def other(): return [{'x': numpy.int32([5, 6])}]\n"
    )
    assert_fed(surgeon, {"x": np.int32([3, 4])}, f"--data-loader-script {script}")
    assert_fed(surgeon, {"x": np.int32([5, 6])}, f"--data-loader-script {script}:other")
    message = surgeon.refusal(matcher({"x": np.int32([5, 6])}), f"{FALLBACK} --data-loader-script {script}:missing")
    assert "loader.py: ValueError: it defines no function missing" in message
