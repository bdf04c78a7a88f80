"""--fp32 and --fp16 on modules that compute in float16 or bfloat16."""

import copy

import numpy as np
import onnx
import pytest
import torch
from torch import nn

import netgraft
from harness.program import checked, convert, run
from harness.torch_cases import Function


def network(dtype):
    torch.manual_seed(0)
    attention = nn.TransformerEncoderLayer(8, 2, 16, activation="gelu", batch_first=True)
    return nn.Sequential(nn.Conv1d(3, 5, 3), nn.BatchNorm1d(5), nn.SiLU(), attention, nn.RMSNorm(8)).to(dtype).eval()


@pytest.mark.parametrize("form", ["model.pt", "model.pt2"])
@pytest.mark.parametrize(
    ("dtype", "flag"), [(torch.bfloat16, "--fp32"), (torch.float16, "--fp32"), (torch.bfloat16, "--fp16")]
)
def test_the_result_computes_what_the_weights_do_in_float32(dtype, flag, form, tmp_path):
    module, x, source = network(dtype), torch.randn(2, 3, 10), tmp_path / form
    if form == "model.pt":
        torch.jit.trace(module, x.to(dtype), check_trace=False).save(source)
    else:
        torch.export.save(torch.export.export(module, (x.to(dtype),)), source)
    [y] = run(convert(source, tmp_path / "model.onnx", flag), [x.numpy()])
    np.testing.assert_allclose(y, copy.deepcopy(module).float()(x).detach().numpy(), atol=2e-2, strict=True)


def test_the_python_api_widens_a_live_module():
    module, x = network(torch.bfloat16), torch.randn(2, 3, 10)
    [y] = run(onnx.load_from_string(netgraft.convert(module, example_inputs=x.bfloat16(), fp32=True)), [x.numpy()])
    np.testing.assert_allclose(y, module.float()(x).detach().numpy(), atol=2e-2, strict=True)


def test_bfloat16_lacks_kernels_but_can_be_checked(tmp_path):
    source = tmp_path / "model.pt2"
    torch.export.save(torch.export.export(network(torch.bfloat16), (torch.ones(2, 3, 10).bfloat16(),)), source)
    missing = netgraft.convert(source, tmp_path / "model.onnx")["missing_cpu_kernels"]
    assert ("MatMul", "bfloat16") in [(kernel["op"], kernel["dtype"]) for kernel in missing]
    for flags in ([], ["--fp32"], ["--fp16"]):
        assert checked(source, tmp_path, *flags)["match"]


def test_an_operator_without_bfloat16_computes_in_float32(tmp_path):
    x = torch.randperm(12).reshape(2, 6).bfloat16()
    torch.export.save(torch.export.export(Function(lambda x: tuple(x.topk(2))), (x,)), tmp_path / "model.pt2")
    convert(tmp_path / "model.pt2", tmp_path / "model.onnx")
    assert checked(tmp_path / "model.pt2", tmp_path)["outputs"][0]["match"]
