"""The files of a folder as people have them, bad ones, and what goes beside the result."""

import json
import os
import shutil
import sys

import pytest
import torch
from safetensors.torch import load_file, save_file

from harness.hub_models import assert_close, edit_config, opened, results_of, saved, texts
from harness.program import modest_refusal, netgraft, netgraft_json, refusal


@pytest.fixture
def folder(tmp_path):
    return tmp_path / "model"


@pytest.fixture
def bert(folder):
    return saved(folder, "bert", "AutoModelForMaskedLM")


def assert_same_model(model, source, *flags):
    inputs = texts(2, 5) | {"token_type_ids": torch.zeros(2, 5).long()}
    assert_close(results_of(opened(source, *flags), inputs)["logits"], model(**inputs).logits)


def edit_weights(folder, edit):
    weights = load_file(folder / "model.safetensors")
    save_file(edit({name: x.clone() for name, x in weights.items()}), folder / "model.safetensors")


def refused(folder, *flags):
    message = refusal(folder, folder.parent / "out/model.onnx", *flags)
    assert not list(folder.parent.glob("out/*"))
    return message


def test_shards(bert, folder):
    shutil.rmtree(folder)
    bert.save_pretrained(folder, max_shard_size="20KB")
    shards = sorted(folder.glob("model-*"))
    assert len(shards) > 2
    assert_same_model(bert, folder)
    shutil.rmtree(folder.parent / "out")
    shards[1].unlink()
    assert f"the shard {shards[1].name} is missing" in refused(folder)
    (folder / "model.safetensors.index.json").write_text('{"weight_map": {"a": "../other.safetensors"}}')
    assert "outside its folder" in refused(folder)


@pytest.mark.parametrize("is_zip", [True, False])
@pytest.mark.parametrize("is_sharded", [True, False])
def test_pickles_with_old_names(is_zip, is_sharded, bert, folder):
    (folder / "model.safetensors").unlink()
    weights = {"bert.embeddings.position_ids": torch.arange(512).expand(1, -1)}
    for name, x in bert.state_dict().items():
        name = name.replace("LayerNorm.weight", "LayerNorm.gamma").replace("LayerNorm.bias", "LayerNorm.beta")
        weights[name] = x.T.contiguous().T if "dense.weight" in name else x
    places = {name: f"shard{i % 2}.bin" if is_sharded else "pytorch_model.bin" for i, name in enumerate(weights)}
    for file in set(places.values()):
        own = {name: x for name, x in weights.items() if places[name] == file}
        torch.save(own, folder / file, _use_new_zipfile_serialization=is_zip)
    if is_sharded:
        (folder / "pytorch_model.bin.index.json").write_text(json.dumps({"weight_map": places}))
    assert_same_model(bert, folder)


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16, torch.float64])
def test_any_floats_give_float32(dtype, folder):
    model = saved(folder, "bert", "AutoModelForMaskedLM", hidden_size=128, intermediate_size=203)
    model.to(dtype).save_pretrained(folder)
    assert_same_model(model.float(), folder)


def test_hub_cache(bert, folder, tmp_path):
    cache = tmp_path / "models--someone--bert"
    snapshot = cache / "snapshots/abc"
    for part in (snapshot, cache / "snapshots/older", cache / "refs", cache / "blobs"):
        part.mkdir(parents=True)
    (cache / "refs/main").write_text("abc")
    for number, file in enumerate(folder.iterdir()):
        file.rename(cache / f"blobs/{number}")
        (snapshot / file.name).symlink_to(f"../../blobs/{number}")
    for source in (cache, snapshot, snapshot / "config.json", snapshot / "model.safetensors"):
        assert_same_model(bert, source)
        assert not (source.parent / "out/config.json").is_symlink()


def test_lone_file(bert, folder, tmp_path):
    file = (folder / "model.safetensors").rename(tmp_path / "weights.safetensors")
    assert "cls.predictions.bias" in netgraft("inspect", file, "--show", "weights").stdout
    assert "weights but no graph" in refused(file)
    assert "no model.safetensors" in refused(folder)


def with_header(header, data=b""):
    text = header.encode() if isinstance(header, str) else json.dumps(header).encode()
    return len(text).to_bytes(8, "little") + text + data


def entry(start, end, dtype="U8", shape=None):
    return {"dtype": dtype, "shape": [end - start] if shape is None else shape, "data_offsets": [start, end]}


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (with_header({"a": entry(0, 8)}, bytes(4)), "the tensor 'a': the file is truncated"),
        (with_header({"a": entry(0, 4)})[:-3], "truncated"),
        (with_header({"a": entry(0, 4), "b": entry(2, 6)}, bytes(6)), "'b' overlaps"),
        (with_header({"a": entry(2, 4)}, bytes(4)), "leaves a gap"),
        (with_header({"a": entry(0, 4)}, bytes(6)), "belong to no tensor"),
        (with_header(f'{{"a": {json.dumps(entry(0, 2))}, "a": {json.dumps(entry(2, 4))}}}', bytes(4)), "leaves a gap"),
        (with_header({"a": entry(0, 4, "F32", [2])}, bytes(4)), "takes 8 bytes"),
        (with_header({"a": entry(0, 4, "Q4")}, bytes(4)), "'Q4' is unknown"),
        (with_header({"a": entry(0, 4, "U8", [2**40] * 2)}, bytes(4)), "not a possible shape"),
        (with_header({"a": {"dtype": "U8"}}), "its entry is damaged"),
        (b"version https://git-lfs.github.com/spec/v1\n", "git lfs pull"),
        (b"", "doesn't start as a safetensors file"),
        pytest.param((2**30).to_bytes(8, "little") + b'{"', "the limit is 100000000", marks=pytest.mark.limit),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_damaged_weights(content, cause, folder):
    folder.mkdir()
    (folder / "config.json").write_text('{"model_type": "bert"}')
    (folder / "model.safetensors").write_bytes(content)
    message = modest_refusal(folder, folder.parent / "model.onnx")
    assert "model.safetensors: " in message and cause in message


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"position_embedding_type": "relative_key"}, "only 'absolute'"),
        ({"is_decoder": True}, "'is_decoder' is true"),
        ({"use_alibi": True}, "'use_alibi', which netgraft doesn't handle"),
        ({"hidden_act": "laplace"}, "that activation is not supported"),
        ({"hidden_size": "32"}, "the key 'hidden_size': it has the wrong type"),
        ({"num_attention_heads": 0}, "it must be from 1"),
        ({"num_attention_heads": 5}, "5 heads"),
        ({"num_hidden_layers": 3}, "'encoder.layer.2.attention.self.key.weight' is missing"),
        ({"num_hidden_layers": 1}, "no place for the weights 'bert.encoder.layer.1."),
        ({"num_hidden_layers": 10**6}, "the limit is 4096"),
        ({"intermediate_size": 41}, "has the shape [40, 32], where config.json implies [41, 32]"),
        ({"tie_word_embeddings": False}, "'cls.predictions.decoder.weight' is missing"),
        ({"quantization_config": {"bits": 4}}, "--quantize"),
        ({"architectures": ["BertForPreTraining"]}, "--task"),
        ({"model_type": "albert"}, "--python python3"),
    ],
    ids=str,
)
def test_configs_that_dont_fit(changes, cause, bert, folder):
    edit_config(folder, **changes)
    assert cause in refused(folder)


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"rope_scaling": {"rope_type": "mrope"}}, "'rope_scaling.rope_type'"),
        ({"rope_scaling": {"rope_type": "linear"}}, "'rope_scaling.factor' is missing"),
        ({"rope_parameters": {"rope_type": "default", "alpha": 3}}, "'rope_parameters.alpha'"),
        ({"partial_rotary_factor": 0.5}, "partial_rotary_factor"),
        ({"sliding_window": 4}, "'sliding_window'"),
        ({"is_causal": False}, "'is_causal'"),
    ],
    ids=str,
)
def test_configs_of_decoders_that_dont_fit(changes, cause, folder):
    saved(folder, "llama", "AutoModelForCausalLM")
    edit_config(folder, **changes)
    assert cause in refused(folder)


def test_what_the_user_declares_unused(bert, folder):
    edit_config(folder, my_note="x", is_finetuned=False, hidden_dropout_prob=0.3, eos_token_id=[1, 2])
    edit_weights(
        folder, lambda weights: weights | {"adapter.up": torch.ones(2), "bert.pooler.dense.bias": torch.ones(32)}
    )
    assert "has 'my_note', which" in refused(folder)
    assert "the weights 'adapter.up'." in refused(folder, "--ignore-unused", "my_note")
    assert_same_model(bert, folder, "--ignore-unused", "my_note", "adapter.*")


def test_a_bias_that_the_head_has_no_place_for(folder):
    saved(folder, "llama", "AutoModelForCausalLM")
    edit_weights(folder, lambda weights: weights | {"lm_head.bias": torch.ones(50)})
    assert "'lm_head.bias'" in refused(folder)


def test_code_in_the_folder_is_never_run(bert, folder):
    (folder / "custom.py").write_text(f"open({str(folder / 'ran')!r}, 'w')")
    edit_config(folder, auto_map={"AutoConfig": "custom.Config", "AutoModelForMaskedLM": "custom.Model"})
    assert "never runs" in refused(folder)
    assert_same_model(bert, folder, "--ignore-unused", "auto_map", "--check", "--python", sys.executable)
    assert not (folder / "ran").exists()


def names_in(folder):
    return sorted(str(file.relative_to(folder)) for file in folder.rglob("[!.]*") if file.is_file())


def test_side_files_are_replaced_only_while_they_are_ours(bert, folder, tmp_path):
    out = tmp_path / "out"
    convert = ["convert", folder, "-o", out / "my model.onnx"]
    for name in ("vocab.txt", "tokenizer.json", "training_args.bin"):
        (folder / name).write_text("first")
    assert netgraft_json(*convert)["side_files"] == ["config.json", "tokenizer.json", "vocab.txt"]
    (out / "notes.txt").write_text("mine")
    (folder / "vocab.txt").unlink()
    (folder / "tokenizer.json").write_text("second")
    netgraft(*convert)
    assert names_in(out) == ["config.json", "my model.onnx", "notes.txt", "tokenizer.json"]
    assert (out / "tokenizer.json").read_text() == "second"

    # Another result shares the files that are the same, and can't take them over.
    other = ["convert", folder, "-o", out / "other.onnx"]
    netgraft(*other)
    (folder / "tokenizer.json").write_text("third")
    assert "tokenizer.json is in the way" in netgraft(*other, status=1).stderr
    assert "tokenizer.json is in the way" in netgraft(*convert, status=1).stderr
    (out / "tokenizer.json").write_text("edited")
    assert "--model-only" in netgraft(*convert, status=1).stderr
    netgraft(*convert, "--model-only")
    assert (out / "tokenizer.json").read_text() == "edited"
    netgraft(*convert, "--overwrite")
    assert (out / "tokenizer.json").read_text() == "third"


def test_into_its_own_folder(bert, folder):
    before = {file: file.read_bytes() for file in folder.iterdir()}
    for _ in range(2):
        netgraft("convert", folder, "-o", folder / "model.onnx")
    assert set(folder.iterdir()) == {*before, folder / "model.onnx"}
    assert all(file.read_bytes() == content for file, content in before.items())


def test_a_link_out_of_the_folder_is_not_copied(bert, folder, tmp_path):
    (tmp_path / "secret").write_text("key")
    (folder / "vocab.txt").symlink_to(tmp_path / "secret")
    assert "vocab.txt is a link out of the folder" in refused(folder)


def test_parts(folder, tmp_path):
    saved(folder, "t5", "AutoModelForSeq2SeqLM")
    out = tmp_path / "out"
    convert = ["convert", folder, "-o", out / "model.onnx"]
    parts = [os.path.basename(part["output"]) for part in netgraft_json(*convert, "--save-external-data")["parts"]]
    assert parts == [
        f"{name}.onnx" for name in ("encoder_model", "decoder_model", "decoder_with_past_model", "decoder_model_merged")
    ]
    netgraft(*convert)
    netgraft(*convert, "--task", "text2text-generation")
    assert names_in(out) == ["config.json", "decoder_model.onnx", "encoder_model.onnx", "generation_config.json"]
    (out / "decoder_model.onnx").write_text("mine")
    assert "decoder_model.onnx is in the way" in netgraft(*convert, status=1).stderr
    assert "--signature" in netgraft(*convert, "--save-external-data", "one.data", status=1).stderr
    assert "--signature" in netgraft("run", folder, status=1).stderr
    report = netgraft_json(*convert, "--signature", "encoder_model")
    assert report["output"] == str(out / "model.onnx") and report["outputs"][0]["name"] == "last_hidden_state"
