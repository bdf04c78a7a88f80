"""Experts, complex numbers, and what an archive says besides its program."""

import json

import onnx
import pytest
import torch
import transformers
from torch.export import Dim

import netgraft
from harness.program import assert_same, run, shape_of
from harness.torch_cases import Refused, check, converted


class Experts(torch.nn.Module):
    def __init__(self, inner):
        super().__init__()
        self.inner = inner

    def forward(self, x):
        return self.inner(x).logits


def test_mixture_of_experts(tmp_path):
    sizes = {"hidden_size": 16, "intermediate_size": 24, "num_attention_heads": 2, "num_key_value_heads": 1}
    config = transformers.MixtralConfig(
        **sizes, vocab_size=50, num_hidden_layers=1, num_local_experts=4, use_cache=False
    )
    module = Experts(transformers.AutoModelForCausalLM.from_config(config))
    others = [(torch.randint(50, shape),) for shape in [(3, 7), (1, 1)]]
    shapes = ({0: Dim.AUTO, 1: Dim.AUTO},)
    check(module, (torch.randint(50, (2, 5)),), "exported", tmp_path, others=others, dynamic_shapes=shapes)


def test_a_grouped_product_with_an_empty_group(tmp_path):
    matrices, ends = torch.randn(3, 8, 8), torch.tensor([2, 2, 5], dtype=torch.int32)
    check(lambda x: torch._grouped_mm(x, matrices, ends), (torch.randn(5, 8),), "traced", tmp_path)


@pytest.mark.parametrize("form", ["traced", "exported"])
def test_complex_numbers(form, tmp_path):
    window = torch.hann_window(8)

    def function(x):
        z = torch.view_as_complex(x)
        wave = torch.istft(z, 8, window=window, onesided=False, return_complex=True)
        return [torch.view_as_real(y.resolve_conj()) for y in (z * (1 - 2j) + 0.5j, z.mH, z.adjoint() * 2, wave)]

    check(function, (torch.randn(8, 5, 2),), form, tmp_path)


def with_size(x):
    return x.reshape(torch.Size([3, 2]))


def with_complex_literal(x):
    return torch.view_as_real(torch.view_as_complex(x) * (-1.5 - 2j) + 3j)


@pytest.mark.parametrize("function", [with_size, with_complex_literal])
def test_scripted_literals(function, tmp_path):
    check(function, (torch.randn(3, 2),), "scripted", tmp_path)


def test_an_input_of_uint16(tmp_path):
    check(lambda x: x.to(torch.float32) / 7, (torch.tensor([1, 60000], dtype=torch.uint16),), "exported", tmp_path)


@pytest.mark.parametrize("form", ["traced", "exported"])
def test_extra_files_become_metadata(form, tmp_path):
    module, x, source = torch.nn.ReLU(), torch.randn(2), str(tmp_path / "m.pt2")
    files = {"config.txt": json.dumps({"names": {"0": "chèvre"}, "imgsz": [8, 8], "task": "detect"}), "note": "a\nb"}
    if form == "traced":
        torch.jit.save(torch.jit.trace(module, x), source, _extra_files=files)
    else:
        torch.export.save(torch.export.export(module, (x,)), source, extra_files=files)
    found = {entry.key: entry.value for entry in onnx.load(converted(tmp_path / "m.pt2")).metadata_props}
    assert found == files | {"names": '{"0":"chèvre"}', "imgsz": "[8,8]", "task": "detect"}


class Pair(torch.nn.Module):
    def forward(self, image, scale):
        # Only an export at a dynamic size, or at the very size, keeps these.
        return image[:, image.shape[1] // 2 :] * scale / (image.shape[0] + 1)


@pytest.mark.parametrize(
    ("options", "shape"),
    [
        ({"dynamic_shapes": {"image": {0: Dim.AUTO, 1: Dim.AUTO}, "scale": None}}, ["batch", "image_dim1"]),
        ({"dynamic_shapes": ({0: Dim("rows")}, None)}, ["rows", 6]),
        ({"input_shapes": {"image": ["N", "W"]}}, ["N", "W"]),
        ({"input_shapes": {"image": [5, 9]}}, [5, 9]),
        ({"batch_size": "N"}, ["N", 6]),
    ],
)
def test_sizes_reach_the_export_of_a_live_module(options, shape):
    examples = (torch.randn(3 if "dynamic_shapes" in options else 1, 6), torch.tensor(2.0))
    model = onnx.load_from_string(netgraft.convert(Pair(), example_inputs=examples, **options))
    assert shape_of(model.graph.input[0]) == shape
    x = torch.randn([size if isinstance(size, int) else 7 for size in shape])
    assert_same(run(model, [x, examples[1]]), [Pair()(x, examples[1])])


class Sliced(torch.nn.Module):
    def forward(self, x):
        return x[:, :, 1:] * 2


def test_the_rank_at_which_a_module_runs_is_taken(tmp_path):
    torch.jit.script(Sliced()).save(str(tmp_path / "m.pt"))
    assert len(shape_of(onnx.load(converted(tmp_path / "m.pt")).graph.input[0])) == 3
    torch.jit.script(torch.nn.ReLU()).save(str(tmp_path / "m.pt"))
    with pytest.raises(Refused, match="--input-shapes"):
        converted(tmp_path / "m.pt")
