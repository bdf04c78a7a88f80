"""Operator libraries and kept operators on Paddle programs."""

import paddle
import paddle.nn.functional as F
import pytest
from onnx import helper

from harness.cases import check_conversion, floats
from harness.paddle_cases import IS_PIR, api, renamed
from harness.program import convert, library, netgraft_json, refusal

X = floats(2, 5)
NAME = "pd_op.my_shrink" if IS_PIR else "my_shrink"


@pytest.fixture
def unknown(tmp_path):
    """A program with an operator that netgraft doesn't know, and what Paddle computes."""
    source, expected = api("", lambda x: F.hardshrink(x, 0.75) + 1, X).save(tmp_path, True, True)
    renamed("hardshrink" if IS_PIR else "hard_shrink", "my_shrink")(source)
    return source, expected


def test_the_completed_skeleton_translates(unknown, tmp_path):
    source, expected = unknown
    (entry,) = netgraft_json("convert", source, "-o", tmp_path / "out.onnx", status=1)["unsupported"]
    assert entry["skeleton"] in refusal(source, tmp_path / "out.onnx")
    text = entry["skeleton"].replace("# output0 = ...", "output0 = Shrink <lambd: float = @threshold> (input0)")
    check_conversion(source, tmp_path, [X.value], expected, flags=library(tmp_path, text))


def test_a_library_overrides_a_translator(tmp_path):
    source, _ = api("", paddle.tanh, X).save(tmp_path, True, False)
    text = f'<domain: "paddle"> "{"pd_op.tanh" if IS_PIR else "tanh"}" (x) => (y) {{ y = Neg (x) }}'
    check_conversion(source, tmp_path, [X.value], [-X.value], flags=library(tmp_path, text))


def test_a_kept_operator_has_its_attributes(unknown, tmp_path):
    node = convert(unknown[0], tmp_path / "out.onnx", "--keep-unsupported").graph.node[0]
    assert (node.domain, node.op_type) == ("paddle", NAME)
    assert {a.name: helper.get_attribute_value(a) for a in node.attribute}["threshold"] == 0.75
