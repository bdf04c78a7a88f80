"""Every family of transformers, from both exporters, with both of its own ways to attend."""

import pytest

from harness.architectures import ARCHITECTURES, check_fused


@pytest.mark.parametrize("exporter", ["pt2", "onnx"])
@pytest.mark.parametrize("family", ARCHITECTURES)
def test_every_attention_is_fused(family, exporter, tmp_path):
    check_fused(family, exporter, tmp_path)


@pytest.mark.parametrize("family", ["bert", "gpt2", "llama", "vit"])
def test_eager_attention_is_fused(family, tmp_path):
    check_fused(family, "pt2", tmp_path, attn_implementation="eager")
