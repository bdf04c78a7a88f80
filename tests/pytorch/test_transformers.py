"""A sample of the transformers in tests/models, which also has PyTorch's own ONNX export of each."""

import onnx
import pytest
import torch
from onnxruntime.tools.symbolic_shape_infer import SymbolicShapeInference

from harness.architectures import Network, check_fused
from harness.program import netgraft


@pytest.mark.parametrize(("family", "exporter"), [("bert", "onnx"), ("mistral", "pt2"), ("t5", "pt2")])
def test_every_attention_is_fused(family, exporter, tmp_path):
    check_fused(family, exporter, tmp_path)


@pytest.mark.parametrize("family", ["bert", "llama"])
def test_the_runtimes_symbolic_inference_follows_a_standard_result(family, tmp_path):
    torch.export.save(Network(family).exported(), tmp_path / "model.pt2")
    netgraft("convert", tmp_path / "model.pt2", "-o", tmp_path / "model.onnx")
    inferred = SymbolicShapeInference.infer_shapes(onnx.load(tmp_path / "model.onnx"), auto_merge=True)
    assert inferred.graph.output[0].type.tensor_type.shape.dim[2].dim_value == {"bert": 64, "llama": 99}[family]
