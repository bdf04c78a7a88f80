"""Tiny random models of transformers, with each key that netgraft handles at its default or changed."""

import json

import numpy as np
import torch
import transformers

from harness.program import netgraft, runtime_session

transformers.logging.set_verbosity_error()
transformers.logging.disable_progress_bar()

WORDS = 50
ENCODER = {
    "vocab_size": WORDS,
    "hidden_size": 32,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "intermediate_size": 40,
}
DECODER = ENCODER | {"num_hidden_layers": 4, "num_key_value_heads": 2, "pad_token_id": 0}
PAIR = {"vocab_size": WORDS, "d_model": 32, "encoder_layers": 2, "decoder_layers": 3, "encoder_attention_heads": 2}
PAIR |= {"decoder_attention_heads": 4, "encoder_ffn_dim": 24, "decoder_ffn_dim": 40, "pad_token_id": 1}
IMAGE = {"hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 4, "image_size": 24, "patch_size": 8}
GEMMA = DECODER | {"num_hidden_layers": 6, "head_dim": 16, "sliding_window": 4}

BERT = {"hidden_act": "silu", "max_position_embeddings": 200, "layer_norm_eps": 0.01, "tie_word_embeddings": False}
LLAMA = {
    "max_position_embeddings": 200,
    "rms_norm_eps": 0.01,
    "rope_theta": 70.0,
    "head_dim": 12,
    "tie_word_embeddings": True,
}
RELU = {"hidden_act": "relu2"}
QWEN = LLAMA | RELU | {"use_sliding_window": True, "sliding_window": 3}
GEMMA_CHANGES = LLAMA | {
    "hidden_activation": "silu",
    "attention_bias": True,
    "query_pre_attn_scalar": 7,
    "sliding_window": 3,
}
GEMMA_CHANGES |= {"final_logit_softcapping": 2.0, "tie_word_embeddings": False}
BART = {
    "activation_function": "swish",
    "max_position_embeddings": 200,
    "scale_embedding": True,
    "tie_word_embeddings": False,
}
TOWER = {"hidden_act": "relu", "layer_norm_eps": 0.01}
TEXT, PICTURE = ENCODER | {"bos_token_id": 1, "eos_token_id": 7}, IMAGE | {"intermediate_size": 40}

# For each type the sizes that make it tiny, and then other values for all the rest.
ENCODERS = {
    "bert": (ENCODER, BERT | {"type_vocab_size": 3}),
    "roberta": (ENCODER, BERT | {"type_vocab_size": 1, "pad_token_id": 3}),
    "xlm-roberta": (ENCODER, BERT | {"type_vocab_size": 1, "pad_token_id": 3}),
    "distilbert": (
        {"vocab_size": WORDS, "dim": 32, "n_layers": 2, "n_heads": 4, "hidden_dim": 40},
        {
            "activation": "relu",
            "max_position_embeddings": 200,
            "sinusoidal_pos_embds": True,
            "tie_word_embeddings": False,
        },
    ),
    "electra": (ENCODER, BERT | {"type_vocab_size": 3, "embedding_size": 32}),
    "mpnet": (ENCODER, BERT | {"pad_token_id": 3}),
    "modernbert": (
        ENCODER | {"num_hidden_layers": 4, "pad_token_id": 0},
        {"hidden_activation": "silu", "norm_eps": 0.01, "norm_bias": True, "attention_bias": True, "mlp_bias": True}
        | {
            "decoder_bias": False,
            "classifier_bias": True,
            "classifier_pooling": "mean",
            "classifier_activation": "tanh",
        }
        | {"local_attention": 5, "global_attn_every_n_layers": 2, "global_rope_theta": 90.0, "local_rope_theta": 20.0}
        | {"rope_scaling": {"rope_type": "linear", "factor": 2.0}, "tie_word_embeddings": False},
    ),
    "deberta-v2": (
        ENCODER,
        BERT
        | {"type_vocab_size": 3, "relative_attention": True, "max_relative_positions": 20, "position_buckets": 8}
        | {
            "position_biased_input": False,
            "pos_att_type": "p2c|c2p",
            "norm_rel_ebd": "layer_norm",
            "share_att_key": True,
        }
        | {
            "conv_kernel_size": 3,
            "conv_groups": 2,
            "conv_act": "gelu",
            "embedding_size": 24,
            "pooler_hidden_act": "tanh",
        },
    ),
}
DECODERS = {
    "gpt2": (
        {"vocab_size": WORDS, "n_embd": 32, "n_layer": 3, "n_head": 4, "pad_token_id": 0},
        {
            "n_inner": 40,
            "n_positions": 200,
            "activation_function": "relu",
            "layer_norm_epsilon": 0.01,
            "scale_attn_weights": False,
        }
        | {"scale_attn_by_inverse_layer_idx": True, "reorder_and_upcast_attn": True, "tie_word_embeddings": False},
    ),
    "llama": (DECODER, LLAMA | RELU | {"attention_bias": True, "mlp_bias": True}),
    "mistral": (DECODER, LLAMA | RELU | {"sliding_window": 3}),
    "qwen2": (DECODER, QWEN | {"max_window_layers": 2}),
    "qwen3": (DECODER, QWEN | {"attention_bias": True, "layer_types": ["sliding_attention", "full_attention"] * 2}),
    "phi3": (
        DECODER,
        LLAMA
        | RELU
        | {"head_dim": 8, "sliding_window": 5, "partial_rotary_factor": 0.5, "original_max_position_embeddings": 8}
        | {"rope_scaling": {"type": "longrope", "short_factor": [1.0, 1.5], "long_factor": [2.0, 5.0]}},
    ),
    "gemma2": (GEMMA, GEMMA_CHANGES | {"attn_logit_softcapping": 1.5}),
    "gemma3_text": (
        GEMMA,
        GEMMA_CHANGES
        | {
            "sliding_window_pattern": 3,
            "rope_local_base_freq": 30.0,
            "rope_scaling": {"rope_type": "linear", "factor": 3.0},
        },
    ),
    "smollm3": (
        DECODER,
        QWEN | {"attention_bias": True, "mlp_bias": True, "no_rope_layer_interval": 2, "tie_word_embeddings": False},
    ),
    "mixtral": (DECODER, LLAMA | RELU | {"sliding_window": 3, "num_local_experts": 5, "num_experts_per_tok": 3}),
    "qwen3_moe": (
        DECODER | {"num_experts": 10, "moe_intermediate_size": 16},
        QWEN
        | {"attention_bias": True, "num_experts_per_tok": 2, "norm_topk_prob": True}
        | {"decoder_sparse_step": 2, "mlp_only_layers": [1]},
    ),
}
PAIRS = {
    "t5": (
        {"vocab_size": WORDS, "d_model": 32, "d_kv": 6, "d_ff": 40, "num_layers": 2, "num_heads": 4},
        {"num_decoder_layers": 3, "relative_attention_num_buckets": 8, "relative_attention_max_distance": 16}
        | {"layer_norm_epsilon": 0.01, "feed_forward_proj": "gated-gelu", "tie_word_embeddings": False},
    ),
    "bart": (PAIR, BART),
    "marian": (PAIR, BART | {"share_encoder_decoder_embeddings": False, "decoder_vocab_size": WORDS + 3}),
    "whisper": (
        PAIR | {"max_source_positions": 10},
        {"num_mel_bins": 6, "max_target_positions": 60, "activation_function": "relu", "scale_embedding": True}
        | {"tie_word_embeddings": False},
    ),
}
VISION = {
    "vit": (PICTURE, TOWER | {"qkv_bias": False, "num_channels": 2, "image_size": [16, 24], "patch_size": [4, 8]}),
    "dinov2": (IMAGE, TOWER | {"qkv_bias": False, "num_channels": 2, "mlp_ratio": 3, "use_swiglu_ffn": True}),
    "clip": (
        {"text_config": TEXT, "vision_config": PICTURE},
        {"projection_dim": 20, "text_config": TEXT | TOWER | {"eos_token_id": 2, "max_position_embeddings": 200}}
        | {"vision_config": PICTURE | TOWER | {"num_channels": 2}},
    ),
    "siglip": (
        {"text_config": TEXT, "vision_config": PICTURE},
        {"text_config": TEXT | TOWER | {"hidden_size": 24, "projection_size": 32, "max_position_embeddings": 200}}
        | {"vision_config": PICTURE | TOWER | {"num_channels": 2}},
    ),
    "clip_text_model": (TEXT, TOWER | {"projection_dim": 20}),
    "clip_vision_model": (PICTURE, TOWER | {"projection_dim": 20}),
    "siglip_text_model": (TEXT, TOWER | {"projection_size": 20}),
    "siglip_vision_model": (PICTURE, TOWER | {"vision_use_head": False}),
}
ARCHITECTURES = ENCODERS | DECODERS | PAIRS | VISION


def edit_config(folder, **changes):
    path = folder / "config.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


def saved(folder, model_type, kind="AutoModel", is_changed=False, **keys):
    """Returns the model, as transformers loads the folder.

    config.json has just the keys that were given, as transformers 4 spells them. With `is_changed=None` it stays as
    transformers 5 writes it, for the changed model.
    """
    sizes, changes = ARCHITECTURES.get(model_type, ({}, {}))
    given = sizes | ({} if is_changed is False else changes) | keys
    kind = getattr(transformers, kind)
    config = transformers.AutoConfig.for_model(model_type, **json.loads(json.dumps(given)))
    model = kind.from_config(config) if hasattr(kind, "from_config") else kind(config)
    if model_type == "t5" and is_changed is not False and hasattr(model, "lm_head"):
        model.lm_head.weight = torch.nn.Parameter(model.lm_head.weight.clone())
    torch.manual_seed(0)
    with torch.no_grad():
        for name, weight in model.state_dict().items():
            if weight.is_floating_point() and not (model_type == "marian" and "positions" in name):
                spread = weight[0].numel() ** -0.5 if weight.dim() > 1 and len(weight) > 1 else 0.3
                weight.normal_(float("norm" in name.lower() and name.endswith("weight")), spread)
    model.save_pretrained(folder)
    if is_changed is not None:
        facts = {"model_type": model_type, "architectures": [type(model).__name__]}
        (folder / "config.json").write_text(json.dumps(facts | given))
    return kind.from_pretrained(folder, attn_implementation="eager").eval()


def opened(folder, *flags, part="model"):
    """The result lies in the folder `out` beside the source."""
    netgraft("convert", folder, "-o", folder.parent / "out/model.onnx", *flags)
    return runtime_session(folder.parent / f"out/{part}.onnx")


def results_of(session, inputs):
    feeds = {info.name: np.asarray(inputs[info.name]) for info in session.get_inputs()}
    return dict(zip((info.name for info in session.get_outputs()), session.run(None, feeds), strict=True))


def assert_close(actual, expected):
    expected = expected.detach().numpy()
    assert (actual.shape, actual.dtype) == (expected.shape, expected.dtype)
    np.testing.assert_allclose(actual, expected, rtol=1e-4, atol=1e-4)


def texts(batch, length, pad_id=0, side="right"):
    """Each row has more padding than the one before."""
    mask = torch.stack([torch.arange(length) < max(length - 2 * row, 1) for row in range(batch)]).long()
    mask = mask.flip(1) if side == "left" else mask
    return {"input_ids": torch.randint(8, WORDS, (batch, length)).where(mask == 1, pad_id), "attention_mask": mask}


def empty_cache(session, batch):
    infos = [info for info in session.get_inputs() if info.name.startswith("past_key_values")]
    return {info.name: np.zeros((batch, info.shape[1], 0, info.shape[3]), np.float32) for info in infos}


def as_past(results):
    return {name.replace("present", "past_key_values"): x for name, x in results.items() if name.startswith("present")}


@torch.no_grad()
def assert_decodes_alike(model, session, sizes=((1, 1), (2, 6), (3, 17)), compare=assert_close):
    """A prompt that is padded on the left, and then steps of one token and of several."""
    for batch, length in sizes:
        inputs = texts(batch, length, side="left")
        cache, past = transformers.DynamicCache(), empty_cache(session, batch)
        for count in (1, 1, 3, 1):
            places = (inputs["attention_mask"].cumsum(1) - 1).clamp(min=0)[:, -inputs["input_ids"].shape[1] :]
            expected = model(**inputs, position_ids=places, past_key_values=cache, use_cache=True).logits
            results = results_of(session, inputs | past | {"position_ids": places})
            compare(results["logits"], expected)
            past = as_past(results)
            inputs["input_ids"] = torch.randint(8, WORDS, (batch, count))
            inputs["attention_mask"] = torch.nn.functional.pad(inputs["attention_mask"], (0, count), value=1)
