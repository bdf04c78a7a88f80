"""Every family of transformers, from both exporters."""

import pytest

from harness.architectures import ARCHITECTURES, check_fused


@pytest.mark.parametrize("exporter", ["pt2", "onnx"])
@pytest.mark.parametrize("family", ARCHITECTURES)
def test_every_attention_is_fused(family, exporter, tmp_path):
    # PyTorch fails to export T5's other attention to ONNX.
    settings = {"attn_implementation": "eager"} if (family, exporter) == ("t5", "onnx") else {}
    check_fused(family, exporter, tmp_path, **settings)


@pytest.mark.parametrize("family", ["bert", "gpt2", "llama", "vit"])
def test_eager_attention_is_fused(family, tmp_path):
    check_fused(family, "pt2", tmp_path, attn_implementation="eager")
