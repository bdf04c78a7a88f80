"""Pretrained transformers under --fp16, with rounding after every node, against PyTorch in float32."""

import numpy as np
import pytest
import torch
import transformers
from torch import nn

from harness.half import emulated
from harness.program import convert, run

TEXTS = [
    "translate English to German: The house is wonderful.",
    "Rain fell all night, and by dawn the river had risen.",
]


class Encoder(nn.Module):
    name, kind = "sentence-transformers/all-MiniLM-L6-v2", transformers.AutoModel

    def __init__(self):
        super().__init__()
        self.network = self.kind.from_pretrained(self.name, use_cache=False, dtype=torch.float32)

    def forward(self, ids, mask):
        return self.network(input_ids=ids, attention_mask=mask)[0]


class Decoder(Encoder):
    name, kind = "distilbert/distilgpt2", transformers.AutoModelForCausalLM


class Translator(Encoder):
    name, kind = "google-t5/t5-small", transformers.AutoModelForSeq2SeqLM

    def forward(self, ids, mask):
        started = torch.cat([torch.zeros_like(ids[:, :1]), ids[:, :-1]], 1)
        return self.network(input_ids=ids, attention_mask=mask, decoder_input_ids=started)[0]


class GatedTranslator(Translator):
    """Its activations reach 100,000."""

    name = "google/flan-t5-small"


@pytest.mark.parametrize("build", [Encoder, Decoder, Translator, GatedTranslator], ids=lambda build: build.name)
@torch.no_grad()
def test_finite_close_and_half_the_size(build, tmp_path):
    network = build().eval()
    tokenizer = transformers.AutoTokenizer.from_pretrained(build.name)
    tokenizer.pad_token = tokenizer.pad_token or tokenizer.eos_token
    tokens = tokenizer(TEXTS, padding=True, return_tensors="pt")
    ids, mask = tokens["input_ids"], tokens["attention_mask"]
    expected = network(ids, mask).numpy()
    source, single, half = tmp_path / "model.pt2", tmp_path / "single.onnx", tmp_path / "half.onnx"
    torch.export.save(torch.export.export(network, (ids, mask)), source)
    np.savez(tmp_path / "inputs.npz", ids=ids.numpy(), mask=mask.numpy())
    convert(source, single)
    for flags in ([], ["--load-inputs", tmp_path / "inputs.npz"]):
        [actual] = run(emulated(convert(source, half, "--fp16", *flags)), [ids.numpy(), mask.numpy()])
        error, size = np.abs(actual - expected).max() / np.abs(expected).max(), half.stat().st_size
        print(f"{build.name} {flags[:1]}: error {error:.1e}, size {size / single.stat().st_size:.1%}")
        assert error < 1e-2 and size <= 0.55 * single.stat().st_size
