"""Runs a folder's model in transformers, under optimum's names for its inputs and outputs. It can export it too."""

import importlib
import inspect
import os
from typing import Any

from .common import Arrays, Names, Settings, pinned, require_whole
from .export_transformers import export

torch: Any = None
transformers: Any = None

CLASSES = {
    "feature-extraction": "AutoModel",
    "fill-mask": "AutoModelForMaskedLM",
    "text-classification": "AutoModelForSequenceClassification",
    "token-classification": "AutoModelForTokenClassification",
    "question-answering": "AutoModelForQuestionAnswering",
    "text-generation": "AutoModelForCausalLM",
    "text2text-generation": "AutoModelForSeq2SeqLM",
    "automatic-speech-recognition": "AutoModelForSpeechSeq2Seq",
    "image-classification": "AutoModelForImageClassification",
    "zero-shot-image-classification": "AutoModel",
}


def import_framework(settings: Settings) -> str:
    global torch, transformers
    os.environ["HF_HUB_OFFLINE"] = "1"
    torch = importlib.import_module("torch")
    transformers = importlib.import_module("transformers")
    if settings["task"] == "sentence-similarity":
        return f"sentence-transformers {importlib.import_module('sentence_transformers').__version__}"
    return f"transformers {transformers.__version__}"


def load(folder: str, task: str) -> Any:
    if task == "sentence-similarity":
        sentences = importlib.import_module("sentence_transformers").SentenceTransformer
        return sentences(folder, device="cpu", model_kwargs={"attn_implementation": "eager"}).float().eval()
    config = transformers.AutoConfig.from_pretrained(folder, trust_remote_code=False)
    saved_by = (config.architectures or [""])[0]
    is_plain = saved_by.endswith(("EncoderModel", "WithProjection", "TextModel", "VisionModel"))
    is_own = (task == "feature-extraction" and is_plain) or (task.startswith("auto") and saved_by.endswith("ForCTC"))
    kind = getattr(transformers, saved_by if is_own else CLASSES[task])
    # Other attentions give other values for padding, or ignore a cap on the scores.
    options = {"attn_implementation": "eager", "torch_dtype": torch.float32, "trust_remote_code": False}
    model, report = kind.from_pretrained(folder, output_loading_info=True, **options)
    if missing := sorted(
        name for name in report["missing_keys"] if "pooler" not in name or task != "feature-extraction"
    ):
        raise ValueError(f"the weights {missing[:6]} are missing, so they would be random")
    return model.eval()


def cache_from(inputs: Arrays, side: str) -> Any:
    cache = transformers.DynamicCache()
    layer = 0
    while (name := f"past_key_values.{layer}.{side}") + "key" in inputs:
        cache.update(inputs[name + "key"], inputs[name + "value"], layer)
        layer += 1
    return cache


def presents(cache: Any, side: str) -> list[Arrays]:
    return [
        {f"present.{index}.{side}key": layer.keys, f"present.{index}.{side}value": layer.values}
        for index, layer in enumerate(cache.layers)
    ]


class Worker:
    obstacle = "transformers doesn't show its inner tensors"

    def __init__(self, settings: Settings) -> None:
        require_whole(settings)
        self.settings = settings
        self.task = settings["task"].removesuffix("-with-past")
        self.has_cache = self.task != settings["task"]
        self.part = settings["signature"]
        self.model = load(settings["files"]["folder"], self.task)

    def run_decoder(self, inputs: Arrays) -> Arrays:
        """Of an encoder-decoder."""
        uses_cache = "past_key_values.0.decoder.key" in inputs and bool(inputs.get("use_cache_branch", True))
        past = inputs if uses_cache else {}
        cache = transformers.EncoderDecoderCache(cache_from(past, "decoder."), cache_from(past, "encoder."))
        encoded = inputs.get("encoder_hidden_states")
        if uses_cache:
            batch, _, length, _ = inputs["past_key_values.0.encoder.key"].shape
            encoded = torch.zeros(batch, length, self.model.config.hidden_size)
        results = self.model(
            decoder_input_ids=inputs["input_ids"],
            encoder_outputs=transformers.modeling_outputs.BaseModelOutput(encoded),
            attention_mask=inputs.get("encoder_attention_mask"),
            past_key_values=cache,
            use_cache=True,
            return_dict=True,
        )
        outputs = dict([next(iter(results.items()))])
        own, cross = presents(cache.self_attention_cache, "decoder."), presents(cache.cross_attention_cache, "encoder.")
        for index, layer in enumerate(own if self.has_cache else []):
            outputs |= layer
            if not uses_cache:
                outputs |= cross[index]
            elif "use_cache_branch" in inputs:
                outputs |= {name: x[:0, :, :1] for name, x in cross[index].items()}
        return outputs

    def run(self, inputs: Arrays) -> Arrays:
        if self.task == "sentence-similarity":
            return self.model(inputs)
        if self.part == "encoder_model":
            return {"last_hidden_state": self.model.get_encoder()(**inputs)[0]}
        if self.part:
            return self.run_decoder(inputs)
        plain = {name: x for name, x in inputs.items() if not name.startswith("past_key_values")}
        if not self.has_cache:
            if "use_cache" in inspect.signature(self.model.forward).parameters:
                plain["use_cache"] = False
            return dict(self.model(**plain, return_dict=True).items())
        cache = cache_from(inputs, "")
        outputs = {"logits": self.model(**plain, past_key_values=cache, use_cache=True, return_dict=True).logits}
        for layer in presents(cache, ""):
            outputs |= layer
        return outputs

    def inner(self, inputs: Arrays, names: Names) -> Arrays:
        raise ValueError(self.obstacle)

    def outputs(self, inputs: Arrays, names: Names) -> Arrays:
        tensors = {name: torch.as_tensor(x) for name, x in inputs.items()}
        for name, value in pinned(self.settings).items():
            is_for_each_token = name != "use_cache_branch" and not isinstance(value, list)
            tensors[name] = (
                torch.full_like(tensors["input_ids"], value) if is_for_each_token else torch.as_tensor(value)
            )
        with torch.no_grad():
            results = self.run(tensors)
        if inner := [name for name in names if name not in results]:
            raise ValueError(f"{self.obstacle}, such as {inner[0]!r}")
        return {name: results[name].numpy() for name in names}

    def export(self, _: Any) -> Any:
        return export(self, torch, os.path.join(self.settings["scratch"], "model.pt2"))
