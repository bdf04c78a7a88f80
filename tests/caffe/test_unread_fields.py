"""A field of a prototxt that nothing reads may be a mistake that changes the net."""

import pytest

from harness.caffe_cases import inputs_text, layer_text, saved_net
from harness.program import convert, operators_of, refusal

INPUT = inputs_text(x=(1, 2))
RELU = layer_text("ReLU")


@pytest.mark.parametrize(
    ("field", "text"),
    [
        ("layre", INPUT + RELU + layer_text("TanH", bottoms="y", tops="z").replace("layer", "layre")),
        ("phaze", INPUT + layer_text("ReLU", more="include { phaze: TRAIN }")),
        ("stages", 'state { stages: "deploy" }' + INPUT + RELU),
        ("dims", INPUT.replace("dim: 2", "dims: 2") + RELU),
        ("shapes", layer_text("Input", "shapes { dim: 1 }", bottoms="", tops="x") + RELU),
        ("filler", INPUT + layer_text("DummyData", "shape { dim: 1 } filler { value: 2 }", "", "z") + RELU),
    ],
)
def test_an_unknown_field_is_refused(field, text, tmp_path):
    message = refusal(saved_net(tmp_path, text), tmp_path / "net.onnx")
    assert f"'{field}'" in message and "line " in message


def test_the_tuning_of_forks_changes_nothing(tmp_path):
    text = 'engine: "MKLDNN" default_forward_type: FLOAT16 mem_param { optimize_test: true }' + INPUT + RELU
    assert operators_of(convert(saved_net(tmp_path, text), tmp_path / "net.onnx")) == ["Relu"]
