"""Each architecture against transformers, in ONNX Runtime with its default flags."""

import json

import numpy as np
import pytest
import torch
import transformers
from transformers.core_model_loading import revert_weight_conversion

from harness.hub_models import (
    ARCHITECTURES,
    DECODERS,
    ENCODERS,
    PAIRS,
    VISION,
    WORDS,
    as_past,
    assert_close,
    assert_decodes_alike,
    opened,
    results_of,
    saved,
    texts,
)
from harness.program import netgraft, netgraft_json, runtime_session

SIZES = ((1, 1), (2, 6), (3, 150))
TARGET = ["--target", "onnxruntime"]
HEADS = ["", "ForMaskedLM", "ForSequenceClassification", "ForTokenClassification", "ForQuestionAnswering"]
# The defaults; the changed keys as transformers 4 writes them; and as 5 does, for the target.
forms = pytest.mark.parametrize(("is_changed", "flags"), [(False, []), (True, []), (None, TARGET)], ids=str)


@pytest.fixture
def folder(tmp_path):
    return tmp_path / "model"


@torch.no_grad()
def assert_matches(model, session, inputs):
    inputs = {info.name: inputs[info.name] for info in session.get_inputs()}
    expected = model(**inputs)
    for name, actual in results_of(session, inputs).items():
        assert_close(actual, expected[name])


def assert_reads_alike(model, session, side="right"):
    for batch, length in SIZES:
        inputs = texts(batch, length, model.config.pad_token_id, side)
        inputs["token_type_ids"] = torch.randint(2, (batch, length))
        assert_matches(model, session, inputs)


def test_all_that_are_listed_have_a_case():
    assert netgraft("ops", "--from", "huggingface").stdout.split() == sorted(ARCHITECTURES)


@forms
@pytest.mark.parametrize("model_type", ENCODERS)
def test_encoders(model_type, is_changed, flags, folder):
    for head in HEADS:
        labels = {"num_labels": 3} if "Classification" in head and is_changed is not False else {}
        model = saved(folder, model_type, "AutoModel" + head, is_changed, **labels)
        assert_reads_alike(model, opened(folder, *flags))


@pytest.mark.parametrize(
    "keys",
    [
        {"relative_attention": True, "pos_att_type": ["c2p"], "max_position_embeddings": 150, "attention_head_size": 8},
        {"relative_attention": True, "pos_att_type": ["p2c"], "max_relative_positions": 6, "legacy": False},
        {"relative_attention": True, "pos_att_type": "c2p|p2c", "position_buckets": 33, "max_relative_positions": 100},
    ],
)
def test_other_forms_of_deberta(keys, folder):
    assert_reads_alike(saved(folder, "deberta-v2", "AutoModelForMaskedLM", **keys), opened(folder))


@forms
@pytest.mark.parametrize("model_type", DECODERS)
def test_decoders(model_type, is_changed, flags, folder):
    model = saved(folder, model_type, "AutoModelForCausalLM", is_changed)
    session = opened(folder, *flags)
    assert_decodes_alike(model, session)
    names = [f"past_key_values.{i}.{kind}" for i in range(model.config.num_hidden_layers) for kind in ("key", "value")]
    assert [x.name for x in session.get_inputs()] == ["input_ids", "attention_mask", "position_ids", *names]
    assert list(as_past({y.name: y for y in session.get_outputs()})) == names


@pytest.mark.parametrize("model_type", ["gpt2", "llama"])
@pytest.mark.parametrize("head", [head for head in HEADS if head != "ForMaskedLM"])
def test_other_heads_of_decoders(model_type, head, folder):
    model = saved(folder, model_type, "AutoModel" + head, True)
    for side in ("left", "right"):
        assert_reads_alike(model, opened(folder), side)


def test_gemma_that_sees_both_sides(folder):
    model = saved(folder, "gemma3_text", is_changed=True, use_bidirectional_attention=True, sliding_window=7)
    assert_reads_alike(model, opened(folder))


@pytest.mark.parametrize(
    "scaling",
    [
        {"type": "linear", "factor": 3.0},
        {"rope_type": "dynamic", "factor": 3.0},
        {
            "rope_type": "llama3",
            "factor": 8.0,
            "low_freq_factor": 1.0,
            "high_freq_factor": 4.0,
            "original_max_position_embeddings": 12,
        },
        {"rope_type": "yarn", "factor": 4.0, "original_max_position_embeddings": 64},
        {
            "rope_type": "yarn",
            "factor": 4.0,
            "beta_fast": 2.0,
            "beta_slow": 0.3,
            "truncate": False,
            "mscale": 0.7,
            "mscale_all_dim": 2.0,
        },
        {"rope_type": "yarn", "factor": 4.0, "attention_factor": 1.5},
        {
            "rope_type": "longrope",
            "short_factor": [1.5] * 8,
            "long_factor": [3.0] * 8,
            "original_max_position_embeddings": 7,
        },
        {
            "rope_type": "longrope",
            "short_factor": [1.5] * 8,
            "long_factor": [3.0] * 8,
            "factor": 5.0,
            "attention_factor": 1.3,
        },
        {"rope_type": "proportional", "factor": 2.0, "partial_rotary_factor": 0.5},
    ],
    ids=lambda scaling: scaling.get("rope_type", "linear"),
)
@pytest.mark.parametrize("key", ["rope_scaling", "rope_parameters"])
def test_rotary_scaling(scaling, key, folder):
    """The lengths pass the context, where two kinds change their frequencies."""
    keys = {key: scaling, "rope_theta": 50.0, "head_dim": 16, "max_position_embeddings": 16, "num_hidden_layers": 1}
    model = saved(folder, "llama", "AutoModelForCausalLM", **keys)
    assert_decodes_alike(model, opened(folder, *(TARGET if key == "rope_scaling" else [])))


@torch.no_grad()
@forms
@pytest.mark.parametrize("model_type", PAIRS)
def test_encoder_decoders(model_type, is_changed, flags, folder):
    is_speech = model_type == "whisper"
    model = saved(folder, model_type, "AutoModelForSpeechSeq2Seq" if is_speech else "AutoModelForSeq2SeqLM", is_changed)
    encoder = opened(folder, *flags, part="encoder_model")
    first, later, merged = (
        runtime_session(folder.parent / f"out/decoder_{name}.onnx")
        for name in ("model", "with_past_model", "model_merged")
    )
    for batch, length in SIZES:
        inputs = texts(batch, length, model.config.pad_token_id)
        if is_speech:
            inputs = {"input_features": torch.randn(batch, model.config.num_mel_bins, 20)}
        encoded = results_of(encoder, inputs)["last_hidden_state"]
        assert_close(encoded, model.get_encoder()(**inputs)[0])
        ids = torch.randint(WORDS, (batch, 45))
        expected = model(**inputs, decoder_input_ids=ids).logits
        common = {"encoder_hidden_states": encoded, "encoder_attention_mask": inputs.get("attention_mask")}
        # optimum gives the merged model a cache of one token for its first step.
        unused = {
            x.name: np.ones((batch, x.shape[1], 1, x.shape[3]), np.float32)
            for x in later.get_inputs()
            if "past" in x.name
        }
        for sessions in ([first, later], [merged, merged]):
            past = unused
            for start, end in ((0, batch), (batch, 4), (4, 5), (5, 44), (44, 45)):
                step = {"input_ids": ids[:, start:end], "use_cache_branch": [start > 0]}
                results = results_of(sessions[start > 0], common | past | step)
                assert_close(results["logits"], expected[:, start:end])
                past = past | {name: x for name, x in as_past(results).items() if x.size > 0}


@pytest.mark.parametrize(
    ("model_type", "kind"),
    [("t5", "T5EncoderModel"), ("bart", "BartForSequenceClassification"), ("bart", "BartForQuestionAnswering")],
)
def test_encoder_decoders_in_one_file(model_type, kind, folder):
    model = saved(folder, model_type, kind, True, eos_token_id=5, decoder_start_token_id=4)
    session = opened(folder)
    for batch, length in SIZES:
        inputs = texts(batch, length, 1)
        inputs["input_ids"][range(batch), inputs["attention_mask"].sum(1) - 1] = 5
        assert_matches(model, session, inputs)


OTHER_CLASSES = {name: ["AutoModelForImageClassification"] for name in ("vit", "dinov2", "clip", "siglip")}
OTHER_CLASSES |= {f"clip_{side.lower()}_model": [f"CLIP{side}ModelWithProjection"] for side in ("Text", "Vision")}


@forms
@pytest.mark.parametrize("model_type", VISION)
def test_vision(model_type, is_changed, flags, folder):
    own = {"siglip_text_model": "SiglipTextModel"}.get(model_type, "AutoModel")
    for kind in [own, *OTHER_CLASSES.get(model_type, [])]:
        model = saved(folder, model_type, kind, is_changed)
        session = opened(folder, *flags)
        images = [x.shape[1:] for x in session.get_inputs() if x.name == "pixel_values"]
        for (batch, length), free in zip(((1, 1), (2, 6), (3, 40)), ([24, 24], [8, 41], [56, 32]), strict=True):
            inputs = texts(batch, length)
            inputs["input_ids"][:, length // 2] = 7
            for channels, *size in images:
                inputs["pixel_values"] = torch.randn(4 - batch, channels, *(free if model_type == "dinov2" else size))
            assert_matches(model, session, inputs)


@pytest.mark.parametrize("model_type", [*sorted(ENCODERS | DECODERS | PAIRS), "vit", "dinov2", "clip", "siglip"])
def test_sizes_default_to_those_of_the_class(model_type, folder):
    """The weights are holes in a file, which netgraft only has to find the right names and shapes in."""
    with torch.device("meta"):
        model = transformers.AutoModel.from_config(transformers.AutoConfig.for_model(model_type))
    header, end = {}, 0
    for name, weight in revert_weight_conversion(model, model.state_dict()).items():
        header[name] = {"dtype": "F16", "shape": list(weight.shape), "data_offsets": [end, end + 2 * weight.numel()]}
        end += 2 * weight.numel()
    text = json.dumps(header).encode()
    folder.mkdir()
    with open(folder / "model.safetensors", "wb") as file:
        file.write(len(text).to_bytes(8, "little") + text)
        file.truncate(8 + len(text) + end)
    (folder / "config.json").write_text(json.dumps({"model_type": model_type}))
    assert netgraft_json("inspect", folder)["outputs"]
