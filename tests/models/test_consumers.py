"""Pretrained folders from Hugging Face, converted, and then loaded unedited by the programs that people use."""

import json

import torch  # isort: skip. It needs the environment's C++ library, which must be the first to be loaded.
import huggingface_hub
import numpy as np
import onnxruntime_genai as genai
import pytest
import sentence_transformers as st
import transformers
from optimum import onnxruntime as optimum
from optimum.exporters.onnx import main_export

from harness.program import netgraft, runtime_session

MINILM, SMOLLM = "sentence-transformers/all-MiniLM-L6-v2", "HuggingFaceTB/SmolLM2-135M-Instruct"
TEXTS = ["Gravity is", "A slow, careful film, and in the end a very moving one. It was"]
TARGET = ["--target", "onnxruntime"]
GREEDY = {"max_new_tokens": 20, "min_new_tokens": 20, "do_sample": False, "num_beams": 1}
targets = pytest.mark.parametrize("flags", [[], TARGET], ids=["standard", "onnxruntime"])


@pytest.fixture(autouse=True)
def _without_gradients():
    torch.set_num_threads(1)
    with torch.no_grad():
        yield


def converted(name, tmp_path, *flags):
    """The source's folder and the result's."""
    patterns = ["*.json", "*.txt", "*.model", "*.jinja", "model.safetensors"]
    source = huggingface_hub.snapshot_download(name, allow_patterns=patterns, ignore_patterns="onnx/*")
    netgraft("convert", source, "-o", tmp_path / "out/model.onnx", *flags)
    return source, str(tmp_path / "out")


def assert_close(actual, expected):
    np.testing.assert_allclose(actual, expected, atol=1e-4 * max(1, float(np.abs(np.asarray(expected)).max())))


def both(kind, source, result, **options):
    reference = getattr(transformers, f"AutoModel{kind}").from_pretrained(source, torch_dtype=torch.float32)
    return reference, getattr(optimum, f"ORTModel{kind or 'ForFeatureExtraction'}").from_pretrained(result, **options)


@targets
@pytest.mark.parametrize(
    ("name", "kind"),
    [(MINILM, ""), ("distilbert/distilbert-base-uncased-finetuned-sst-2-english", "ForSequenceClassification")],
)
def test_encoders(name, kind, flags, tmp_path):
    source, result = converted(name, tmp_path, *flags)
    inputs = transformers.AutoTokenizer.from_pretrained(result)(TEXTS, padding=True, return_tensors="pt")
    reference, model = both(kind, source, result)
    assert_close(model(**inputs)[0], reference(**inputs)[0])


@targets
def test_vit(flags, tmp_path):
    source, result = converted("google/vit-base-patch16-224", tmp_path, *flags)
    images = list(np.random.default_rng(0).integers(0, 256, (2, 9, 12, 3), np.uint8))
    inputs = transformers.AutoImageProcessor.from_pretrained(result)(images, return_tensors="pt")
    reference, model = both("ForImageClassification", source, result)
    assert_close(model(**inputs).logits, reference(**inputs).logits)


@targets
@pytest.mark.parametrize("name", ["openai-community/gpt2", SMOLLM])
def test_decoders(name, flags, tmp_path):
    source, result = converted(name, tmp_path, *flags)
    tokenizer = transformers.AutoTokenizer.from_pretrained(result, padding_side="left")
    tokenizer.pad_token = tokenizer.eos_token
    reference, model = both("ForCausalLM", source, result)
    inputs = tokenizer(TEXTS, padding=True, return_tensors="pt")
    assert model.generate(**inputs, **GREEDY).tolist() == reference.generate(**inputs, **GREEDY).tolist()
    inputs = tokenizer(TEXTS[1], return_tensors="pt")
    assert_close(model(**inputs).logits, reference(**inputs).logits)
    if flags:
        assert generated_by_genai(result, TEXTS[1]) == reference.generate(**inputs, **GREEDY)[0].tolist()


def generated_by_genai(folder, text):
    model = genai.Model(folder)
    ids = genai.Tokenizer(model).encode(text)
    parameters = genai.GeneratorParams(model)
    parameters.set_search_options(max_length=len(ids) + 20, min_length=len(ids) + 20)
    generator = genai.Generator(model, parameters)
    generator.append_tokens(ids)
    while not generator.is_done():
        generator.generate_next_token()
    return generator.get_sequence(0).tolist()


def test_genai_answers_in_4_bits(tmp_path):
    _, result = converted(SMOLLM, tmp_path, *TARGET, "--quantize", "weights-int4")
    ids = generated_by_genai(result, "The capital of France is")
    assert "Paris" in transformers.AutoTokenizer.from_pretrained(result).decode(ids)


@targets
@pytest.mark.parametrize("use_merged", [True, False])
@pytest.mark.parametrize(
    ("name", "kind"), [("google-t5/t5-small", "ForSeq2SeqLM"), ("openai/whisper-tiny", "ForSpeechSeq2Seq")]
)
def test_encoder_decoders(name, kind, use_merged, flags, tmp_path):
    source, result = converted(name, tmp_path, *flags)
    processor = transformers.AutoProcessor.from_pretrained(result)
    if "whisper" in name:
        sounds = [np.sin(np.arange(48000) ** 1.2 * pitch) for pitch in (0.01, 0.03)]
        inputs = processor(sounds, sampling_rate=16000, return_tensors="pt")
    else:
        inputs = processor(
            [f"translate English to German: {text}" for text in TEXTS], padding=True, return_tensors="pt"
        )
    reference, model = both(kind, source, result, use_merged=use_merged)
    expected = reference.generate(**inputs, **GREEDY)
    assert model.generate(**inputs, **GREEDY).tolist() == expected.tolist()
    assert_close(
        model(**inputs, decoder_input_ids=expected).logits, reference(**inputs, decoder_input_ids=expected).logits
    )


@targets
def test_sentence_transformers_backend(flags, tmp_path):
    source, result = converted(MINILM, tmp_path, *flags)
    model = st.SentenceTransformer(result, backend="onnx", model_kwargs={"export": False})
    assert_close(model.encode(TEXTS), st.SentenceTransformer(source).encode(TEXTS))


@pytest.mark.parametrize("mode", ["cls", "max", "mean", "mean_sqrt_len_tokens", "weightedmean", "lasttoken"])
def test_pooling(mode, tmp_path):
    source, _ = converted(MINILM, tmp_path)
    modules = [st.models.Transformer(source), st.models.Pooling(384, mode), st.models.Dense(384, 20)]
    model = st.SentenceTransformer(modules=[*modules, *([st.models.Normalize()] if mode == "max" else [])])
    model.save(str(tmp_path / "pooled"))
    netgraft("convert", tmp_path / "pooled", "-o", tmp_path / "sentences/model.onnx", "--task", "sentence-similarity")
    inputs = dict(model.tokenizer(TEXTS, padding=True, return_tensors="np"))
    embeddings = runtime_session(tmp_path / "sentences/model.onnx").run(["sentence_embedding"], inputs)[0]
    assert_close(embeddings, model.encode(TEXTS))


TINY = {"vocab_size": 50, "hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 8}
IMAGES = {key: value for key, value in TINY.items() if key != "vocab_size"}
PAIR = {"vocab_size": 50, "d_model": 12, "encoder_layers": 1, "decoder_layers": 1, "pad_token_id": 1}
PAIR |= {"encoder_attention_heads": 2, "decoder_attention_heads": 2, "decoder_start_token_id": 0}


@pytest.mark.parametrize(
    ("model_type", "kind", "task", "keys"),
    [
        ("bert", "ForQuestionAnswering", "question-answering", TINY),
        ("roberta", "ForMaskedLM", "fill-mask", TINY),
        ("llama", "ForCausalLM", "text-generation-with-past", TINY),
        (
            "t5",
            "ForSeq2SeqLM",
            "text2text-generation-with-past",
            {"vocab_size": 50, "d_model": 8, "num_layers": 1, "decoder_start_token_id": 0},
        ),
        ("marian", "ForSeq2SeqLM", "text2text-generation-with-past", PAIR),
        ("whisper", "ForSpeechSeq2Seq", "automatic-speech-recognition-with-past", PAIR),
        ("clip", "", "zero-shot-image-classification", {"text_config": TINY, "vision_config": IMAGES}),
        ("siglip", "", "zero-shot-image-classification", {"text_config": TINY, "vision_config": IMAGES}),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_files_names_and_order_are_optimums(model_type, kind, task, keys, tmp_path):
    config = transformers.AutoConfig.for_model(model_type, **json.loads(json.dumps(keys)))
    getattr(transformers, f"AutoModel{kind}").from_config(config).save_pretrained(tmp_path / "model")
    main_export(str(tmp_path / "model"), tmp_path / "theirs", task=task, do_validation=False)
    netgraft("convert", tmp_path / "model", "-o", tmp_path / "ours/model.onnx")

    def interfaces(folder):
        sessions = {file.name: runtime_session(file) for file in folder.glob("*.onnx")}
        return {name: [x.name for x in s.get_inputs() + s.get_outputs()] for name, s in sessions.items()}

    assert interfaces(tmp_path / "ours") == interfaces(tmp_path / "theirs")
