"""Small transformers of many families, with weights large enough that attention matters."""

import numpy as np
import onnx
import torch
import transformers
from torch import nn

from harness.program import count_attentions, netgraft, run, runtime_session

SIZES = {
    "vocab_size": 99,
    "hidden_size": 64,
    "intermediate_size": 96,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "max_position_embeddings": 64,
    "pad_token_id": 0,
    "bos_token_id": 1,
    "eos_token_id": 2,
}
GROUPED = {"num_key_value_heads": 2, "head_dim": 16}
BART = {"encoder_layers": 1, "decoder_layers": 1, "decoder_attention_heads": 4, "encoder_ffn_dim": 96}
IMAGES = {"image_size": 16, "patch_size": 4}
ENCODERS = {
    "bert": {},
    "roberta": {},
    "distilbert": {"hidden_dim": 96},
    "electra": {"embedding_size": 32},
    "albert": {"embedding_size": 32},
    "mpnet": {},
    "modernbert": {"local_attention": 4, "global_attn_every_n_layers": 2, "cls_token_id": 1, "sep_token_id": 2},
    "deberta-v2": {"relative_attention": True, "pos_att_type": ["p2c", "c2p"], "position_buckets": 16},
}
DECODERS = {
    "gpt2": {},
    "gpt_neox": {},
    "opt": {"ffn_dim": 96, "word_embed_proj_dim": 64},
    "llama": GROUPED,
    "mistral": GROUPED | {"sliding_window": 3},
    "qwen2": {"num_key_value_heads": 1},
    "qwen3": GROUPED,
    "phi3": {"num_key_value_heads": 2},
    "gemma3_text": GROUPED | {"sliding_window": 3},
}
TRANSLATORS = {
    "t5": {"d_kv": 16, "d_ff": 96, "num_hidden_layers": 1, "num_decoder_layers": 1},
    "bart": BART | {"decoder_ffn_dim": 96, "num_hidden_layers": 1},
}
VISION = {"vit": IMAGES, "dinov2": IMAGES, "clip_vision_model": IMAGES}
ARCHITECTURES = ENCODERS | DECODERS | TRANSLATORS | VISION


class Network(nn.Module):
    """A decoder takes its cache, and returns the new one. A translator takes the tokens that it has written."""

    def __init__(self, family, **settings):
        super().__init__()
        torch.manual_seed(0)
        self.family = family
        self.config = transformers.AutoConfig.for_model(family, **SIZES | ARCHITECTURES[family] | settings)
        kind = transformers.AutoModelForCausalLM if family in DECODERS else transformers.AutoModel
        self.model = kind.from_config(self.config).eval()
        with torch.no_grad():
            for weights in self.parameters():
                weights += torch.randn_like(weights) * 0.1
        self.attentions = 3 if family in TRANSLATORS else 2
        self.eval()

    def forward(self, x, mask=None, *past):
        if self.family in VISION:
            return (self.model(x)[0],)
        if self.family in ENCODERS:
            return (self.model(input_ids=x, attention_mask=mask)[0],)
        if self.family in TRANSLATORS:
            return (self.model(input_ids=x, attention_mask=mask, decoder_input_ids=past[0], use_cache=False)[0],)
        cache = transformers.DynamicCache()
        for layer in range(len(past) // 2):
            cache.update(past[2 * layer], past[2 * layer + 1], layer)
        logits = self.model(input_ids=x, attention_mask=mask, past_key_values=cache, use_cache=True).logits
        return logits, *(part for layer in cache.layers for part in (layer.keys, layer.values))

    def inputs(self, batch, length, cached):
        """The first row is padded: on the left for a decoder, and otherwise on the right."""
        if self.family in VISION:
            return (torch.randn(batch, 3, 16, 16),)
        ids = torch.randint(3, 99, (batch, length))
        if self.family not in DECODERS:
            mask = torch.ones(batch, length, dtype=torch.int64)
            mask[0, length // 2 + 1 :] = 0
            return (ids, mask, torch.randint(3, 99, (batch, cached + 2))) if self.family in TRANSLATORS else (ids, mask)
        mask = torch.ones(batch, cached + length, dtype=torch.int64)
        mask[0, : (cached + length) // 2] = 0
        heads = getattr(self.config, "num_key_value_heads", 4)
        return ids, mask, *(torch.randn(batch, heads, cached, 16) for _ in range(4))

    def exported(self):
        inputs, free = self.inputs(2, 5, 3), torch.export.Dim.DYNAMIC
        shapes = [{0: free}] if self.family in VISION else [{0: free, 1: free}] * 2
        if self.family in DECODERS | TRANSLATORS:
            shapes.append(({0: free, 2: free},) * 4 if self.family in DECODERS else ({0: free, 1: free},))
        return torch.export.export(self, inputs, dynamic_shapes=tuple(shapes))


def check_fused(family, exporter, folder, **settings):
    """Every attention is fused, for ONNX Runtime and at opset 23, and the values match at three sizes with padding."""
    network = Network(family, **settings)
    source, target = folder / f"model.{exporter}", folder / "fused.onnx"
    if exporter == "pt2":
        torch.export.save(network.exported(), source)
    else:
        torch.onnx.export(network.exported(), f=source, verbose=False)
    for flags in (["--target", "onnxruntime"], ["--opset", "23"]):
        netgraft("convert", source, "-o", target, *flags)
        assert count_attentions(onnx.load(target)) == (network.attentions, 0)
        session = runtime_session(target)
        # PyTorch exports OPT on the condition that its cache isn't empty.
        for sizes in ((1, 2, 2), (3, 7, int(family == "opt")), (2, 13, 6)):
            inputs = network.inputs(*sizes)
            arrays = [x.numpy() for x in inputs]
            with torch.no_grad():
                # PyTorch's own export gives other values than PyTorch for a token that may attend to nothing.
                expected = network(*inputs) if exporter == "pt2" else run(source, arrays)
            for actual, wanted in zip(run(session, arrays), expected, strict=True):
                np.testing.assert_allclose(actual, wanted, rtol=1e-4, atol=1e-4)
