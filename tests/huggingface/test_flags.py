"""The other flags, targets and ways in, with a folder as the source."""

import json
import sys

import numpy as np
import onnx
import pytest
import torch

import netgraft as api
from harness.hub_models import (
    DECODER,
    ENCODER,
    PAIR,
    assert_close,
    assert_decodes_alike,
    empty_cache,
    opened,
    results_of,
    saved,
    texts,
)
from harness.program import EXECUTABLE, checked, netgraft, netgraft_json, refusal, runtime_session, shape_of

TARGET = ["--target", "onnxruntime"]
WIDE = {"hidden_size": 128, "intermediate_size": 192, "vocab_size": 256, "num_hidden_layers": 2}


@pytest.fixture
def folder(tmp_path):
    return tmp_path / "model"


def within(share):
    def compare(actual, expected):
        assert np.sqrt(np.mean((actual - expected.numpy()) ** 2)) < share * expected.std()

    return compare


def test_target_fuses_a_decoder_and_describes_it(folder, tmp_path):
    saved(folder, "qwen3", "AutoModelForCausalLM", eos_token_id=[3, 4])
    fused = netgraft_json("convert", folder, "-o", tmp_path / "out/small.onnx", *TARGET)["fused"]
    assert (fused["MultiHeadAttention"], fused["RotaryEmbedding"]) == (4, 8)
    model = json.loads((tmp_path / "out/genai_config.json").read_text())["model"]
    assert (model["decoder"]["filename"], model["decoder"]["head_size"], model["eos_token_id"]) == (
        "small.onnx",
        128,
        [3, 4],
    )


@pytest.mark.parametrize("model_type", ["llama", "phi3", "gpt2", "mixtral"])
@pytest.mark.parametrize(
    ("flags", "error"),
    [
        (["--quantize", "weights-int4", *TARGET], 0.45),
        (["--quantize", "weights-int8"], 0.15),
        (["--quantize", "dynamic-int8", *TARGET], 0.3),
        (["--fp16"], 0.01),
        (["--opset", "23"], 1e-4),
    ],
    ids=str,
)
def test_precisions(model_type, flags, error, folder):
    keys = WIDE | {"tie_word_embeddings": True} | ({"num_experts_per_tok": 8} if model_type == "mixtral" else {})
    model = saved(folder, model_type, "AutoModelForCausalLM", **({"n_embd": 128} if model_type == "gpt2" else keys))
    assert_decodes_alike(model, opened(folder, *flags), sizes=[(1, 6)], compare=within(error))


@pytest.mark.parametrize("model_type", ["llama", "qwen2"], ids=["plain", "biased"])
def test_quantised_queries_and_keys_share_a_product(model_type, folder, tmp_path):
    model = saved(folder, model_type, "AutoModelForCausalLM", **WIDE)
    flags = ["--quantize", "weights-int8", *TARGET]
    fused = netgraft_json("convert", folder, "-o", tmp_path / "small.onnx", *flags)["fused"]
    assert fused["RotaryEmbedding"] == fused["MultiHeadAttention"]
    assert_decodes_alike(model, opened(folder, *flags), compare=within(0.15))


@pytest.mark.parametrize("flag", ["--fp16", "--bf16"])
def test_late_positions_keep_their_angles_in_16_bits(flag, folder, tmp_path):
    saved(folder, "llama", "AutoModelForCausalLM", **WIDE)
    inputs = texts(1, 9) | {"position_ids": torch.arange(20001, 20010)[None]} | empty_cache(opened(folder), 1)
    np.savez(tmp_path / "late.npz", **inputs)
    netgraft("convert", folder, "-o", tmp_path / "half.onnx", flag)
    netgraft("compare", tmp_path / "out/model.onnx", tmp_path / "half.onnx", "--load-inputs", tmp_path / "late.npz")


def test_experts_without_tokens_and_empty_batches(folder):
    saved(folder, "mixtral", "AutoModelForCausalLM", **WIDE)
    for flags in ([], ["--quantize", "dynamic-int8"], ["--quantize", "weights-int4", *TARGET]):
        session = opened(folder, *flags)
        inputs = texts(1, 1) | {"position_ids": [[0]]} | empty_cache(session, 1)
        assert np.isfinite(results_of(session, inputs)["logits"]).all()
    inputs = {name: np.asarray(x)[:0] for name, x in inputs.items()}
    assert results_of(opened(folder), inputs)["logits"].shape == (0, 1, 256)


def test_one_size_holds_for_all_inputs(folder, tmp_path):
    model = saved(folder, "llama", "AutoModelForCausalLM")
    session = opened(folder, "--input-shapes", "input_ids:[2,3]", "past_key_values.0.key:[2,2,0,8]")
    assert [x.shape for x in session.get_inputs()[:5]] == [[2, 3]] * 3 + [[2, 2, 0, 8]] * 2
    inputs = texts(2, 3) | {"position_ids": torch.arange(3).expand(2, 3)}
    assert_close(results_of(session, inputs | empty_cache(session, 2))["logits"], model(**inputs).logits)
    shapes = ["--input-shapes", "input_ids:[2,3]", "position_ids:[2,4]"]
    assert "two sizes" in refusal(folder, tmp_path / "bad.onnx", *shapes)


def test_images_keep_the_size_of_their_positions(folder, tmp_path):
    saved(folder, "vit")
    assert "the weights fit only" in refusal(folder, tmp_path / "bad.onnx", "--input-shapes", "[1,3,8,72]")


def test_tasks_and_cuts(folder, tmp_path):
    model = saved(folder, "llama", "AutoModelForCausalLM")
    inputs = texts(2, 5) | {"position_ids": torch.arange(5).expand(2, 5)}
    expected = model(**inputs, output_hidden_states=True)
    assert_close(results_of(opened(folder, "--task", "text-generation"), inputs)["logits"], expected.logits)
    for flags in (["--task", "feature-extraction"], ["--task", "text-generation", "--outputs", "norm"]):
        assert_close(*results_of(opened(folder, *flags), inputs).values(), expected.hidden_states[-1])
    assert "doesn't build the task fill-mask" in refusal(folder, tmp_path / "bad.onnx", "--task", "fill-mask")
    assert "'score.weight' is missing" in refusal(folder, tmp_path / "bad.onnx", "--task", "text-classification")
    assert "is not one of" in refusal(folder, tmp_path / "bad.onnx", "--task", "poetry", status=2)


def test_to_paddle(folder, tmp_path):
    saved(folder, "bert")
    netgraft("convert", folder, "-o", tmp_path / "paddle", "--to", "paddle")
    netgraft("compare", folder, tmp_path / "paddle", "--input-shapes", "[2,5]", "[2,5]", "[2,5]")


@pytest.mark.parametrize(
    ("model_type", "kind", "flags"),
    [
        ("llama", "AutoModelForCausalLM", TARGET),
        ("bart", "AutoModelForSeq2SeqLM", ["--signature", "decoder_model_merged"]),
        ("clip", "AutoModel", ["--batch-size", "2"]),
    ],
)
def test_check(model_type, kind, flags, folder, tmp_path):
    saved(folder, model_type, kind, True)
    assert checked(folder, tmp_path, *flags)["match"]


def test_failed_check_writes_nothing_beside_an_earlier_result(folder, tmp_path):
    saved(folder, "gpt2", "AutoModelForCausalLM")
    (tmp_path / "checked.onnx").write_text("earlier")
    assert not checked(folder, tmp_path, "--fp16", "--atol", "1e-7", "--rtol", "1e-7", status=1)["match"]
    assert (tmp_path / "checked.onnx").read_text() == "earlier" and not (tmp_path / "config.json").exists()


def test_another_decoder_through_python(folder):
    model = saved(folder, "olmo2", "AutoModelForCausalLM", **DECODER | {"num_hidden_layers": 1})
    assert_decodes_alike(model, opened(folder, "--python", sys.executable, *TARGET))
    assert (folder.parent / "out/genai_config.json").exists()


@pytest.mark.long
def test_another_encoder_through_python(folder):
    model = saved(folder, "albert", "AutoModelForSequenceClassification", **ENCODER)
    session = opened(folder, "--python", sys.executable, "--check")
    for size in ((1, 1), (2, 6), (3, 50)):
        inputs = texts(*size) | {"token_type_ids": torch.ones(size).long()}
        assert_close(results_of(session, inputs)["logits"], model(**inputs).logits)


@pytest.mark.long
def test_another_encoder_decoder_through_python(folder, tmp_path):
    saved(folder, "pegasus", "AutoModelForSeq2SeqLM", **PAIR)
    report = netgraft_json("convert", folder, "-o", tmp_path / "out/model.onnx", "--python", sys.executable, "--check")
    assert [part["check"]["match"] for part in report["parts"]] == [True] * 3


def test_live_model(folder, tmp_path, monkeypatch):
    monkeypatch.setenv("NETGRAFT", str(EXECUTABLE))
    model = saved(folder, "gpt2", "AutoModelForCausalLM")
    api.convert(model, tmp_path / "out/model.onnx", target="onnxruntime")
    assert_decodes_alike(model, runtime_session(tmp_path / "out/model.onnx"))
    plain = onnx.load_from_string(api.convert(model, task="text-generation"))
    assert shape_of(plain.graph.output[0]) == ["batch_size", "sequence_length", 50]


def test_sentences(folder):
    """tests/models/test_consumers.py compares every kind of pooling with sentence-transformers itself."""
    model = saved(folder, "bert")
    kinds = {"": "Transformer", "1_Pooling": "Pooling", "2_Normalize": "Normalize"}
    modules = [{"path": path, "type": f"sentence_transformers.models.{kind}"} for path, kind in kinds.items()]
    (folder / "modules.json").write_text(json.dumps(modules))
    (folder / "1_Pooling").mkdir()
    (folder / "1_Pooling/config.json").write_text('{"word_embedding_dimension": 32, "pooling_mode_mean_tokens": true}')
    inputs = texts(3, 7) | {"token_type_ids": torch.zeros(3, 7).long()}
    sums = (model(**inputs)[0] * inputs["attention_mask"][..., None]).sum(1)
    results = results_of(opened(folder, "--task", "sentence-similarity"), inputs)
    assert_close(results["sentence_embedding"], torch.nn.functional.normalize(sums))
    assert (folder.parent / "out/1_Pooling/config.json").exists()
