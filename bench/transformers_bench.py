"""How fast and how right fused and quantised results are in ONNX Runtime on one thread, beside its own tools'.

Arguments choose among smollm, smollm-int8, minilm and resnet.
"""

import logging
import random
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from pydoc_data.topics import topics
from typing import Any

import torch  # isort: skip. It needs the environment's C++ library, which must be the first to be loaded.
import huggingface_hub
import numpy as np
import onnxruntime
import skimage
import transformers
from onnxruntime import quantization
from onnxruntime.transformers.optimizer import optimize_model

from timing import MODELS, NETGRAFT, ROOT, Timing, environment, measure, print_table
from transformer_models import NAMES

Feeds = dict[str, Any]
# Python's own manual is the text. Calibration and measurement take different topics.
TEXTS = [" ".join(text.split()) for _, text in sorted(topics.items()) if len(text) > 2500]
TARGET = ["--target", "onnxruntime"]
LOADS = 15
CACHES = [f"past_key_values.{layer}.{part}" for layer in range(30) for part in ("key", "value")]


def exported(name: str) -> Path:
    if not (MODELS / f"{name}.pt2").exists():
        MODELS.mkdir(parents=True, exist_ok=True)
        python = environment("torch") / "bin/python"
        subprocess.run([python, ROOT / "bench/transformer_models.py", MODELS, name], check=True)
    return MODELS / f"{name}.pt2"


class Result:
    def __init__(self, path: Path, making: Timing | str) -> None:
        self.path = path
        self.megabytes = sum(file.stat().st_size for file in path.parent.glob(f"{path.name}*")) / 1e6
        self.making = making

    def load(self) -> None:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        self.session = onnxruntime.InferenceSession(self.path, options)

    def run(self, feeds: Feeds) -> list[Any]:
        return list(self.session.run(None, {info.name: feeds[info.name] for info in self.session.get_inputs()}))

    def columns(self) -> list[object]:
        return [self.making, f"{self.megabytes:.1f} MB"]


def converted(source: Path, folder: Path, *flags: str | Path) -> Result:
    path = Path(tempfile.mkdtemp(dir=folder), "model.onnx")
    return Result(path, measure([NETGRAFT, "convert", source, "-o", path, *flags], 1, path))


def made_by(path: Path, make: Callable[[], object]) -> Result:
    start = time.perf_counter()
    make()
    return Result(path, f"{time.perf_counter() - start:.1f} s")


def saved(sets: list[Feeds], folder: Path) -> list[str | Path]:
    data = Path(tempfile.mkdtemp(dir=folder))
    for number, feeds in enumerate(sets):
        np.savez(data / f"{number}.npz", **feeds)
    return ["--load-inputs", data]


def milliseconds(results: dict[str, Result], feeds: Feeds, rounds: int) -> dict[str, float]:
    """The medians, of runs that take turns. A session's place in memory moves its time by 3%, so each gets several."""
    times: dict[str, list[float]] = {name: [] for name in results}
    order, rng = list(results.items()), random.Random(0)
    for _ in range(LOADS):
        rng.shuffle(order)
        for _, result in order:
            result.load()
        for _ in range(rounds):
            for name, result in order:
                start = time.perf_counter()
                result.run(feeds)
                times[name].append(time.perf_counter() - start)
    return {name: 1e3 * statistics.median(seconds) for name, seconds in times.items()}


def decoder_feeds(ids: list[int], cached: int = 0) -> Feeds:
    feeds = {
        "input_ids": np.array([ids]),
        "attention_mask": np.ones((1, cached + len(ids)), np.int64),
        "position_ids": np.arange(cached, cached + len(ids))[None],
    }
    return feeds | {name: np.zeros((1, 3, cached, 64), np.float32) for name in CACHES}


def with_exported_names(feeds: Feeds) -> Feeds:
    return feeds | {f"past_{i}": feeds[name] for i, name in enumerate(CACHES)}


def perplexity(result: Result, passages: list[list[int]]) -> float:
    losses = []
    for ids in passages:
        logits = torch.from_numpy(result.run(with_exported_names(decoder_feeds(ids)))[0][0, :-1])
        losses.append(torch.nn.functional.cross_entropy(logits, torch.tensor(ids[1:])).item())
    return float(np.exp(np.mean(losses)))


def language_models(folder: Path, is_int8: bool) -> None:
    source = Path(
        huggingface_hub.snapshot_download(NAMES["smollm"], allow_patterns=["*.json", "*.txt", "model.safetensors"])
    )
    tokenizer = transformers.AutoTokenizer.from_pretrained(source)
    flags = [*TARGET, "--fp32"]
    passages = [tokenizer(text[:4000]).input_ids[:256] for text in TEXTS]
    data = saved([decoder_feeds(ids[:128]) for ids in passages[1::2][:8]], folder)
    results = {"float32": converted(source, folder, *flags)}
    if is_int8:
        results["`--int8`"] = converted(source, folder, *flags, "--int8", *data)
    else:
        start = "import torch, runpy; runpy.run_module('onnxruntime_genai.models.builder', run_name='__main__')"
        builder = [sys.executable, "-c", start, "-m", NAMES["smollm"], "-p", "int4"]
        builder += ["-e", "cpu", "-o", str(folder / "built"), "-c", str(MODELS / "hub")]
        built = measure([*builder, "--extra_options", "hf_token=false"], 1, folder / "built")
        int4 = ["--quantize", "weights-int4"]
        results |= {
            "onnxruntime-genai's builder, int4": Result(folder / "built/model.onnx", built),
            "`weights-int4`": converted(source, folder, *flags, *int4),
            "`weights-int4` with data": converted(source, folder, *flags, *int4, *data),
            "`weights-int4` from a `.pt2`": converted(exported("smollm"), folder, *TARGET, *int4),
        }
    step = with_exported_names(decoder_feeds([7], 128))
    times = milliseconds(results, step, 30)
    scores = {name: perplexity(result, passages[::2][:12]) for name, result in results.items()}
    rows = [
        [
            name,
            *result.columns(),
            f"{times[name]:.2f} ms",
            f"{scores[name]:.1f}: {scores[name] / scores['float32']:.3f}",
        ]
        for name, result in results.items()
    ]
    print_table(["SmolLM2-135M", "To make", "Size", "A token", "Perplexity"], rows)


def minilm(folder: Path) -> None:
    # An export from transformers 4, since ONNX Runtime's optimiser fuses no attention in today's.
    source, fused, small = (folder / f"{name}.onnx" for name in ("plain", "fused", "small"))
    shutil.copy(huggingface_hub.hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"), source)
    tokenizer = transformers.AutoTokenizer.from_pretrained("sentence-transformers/all-MiniLM-L6-v2")
    results = {
        "float32": converted(source, folder, *TARGET),
        "ONNX Runtime's optimiser": made_by(
            fused, lambda: optimize_model(str(source), "bert").save_model_to_file(fused)
        ),
        "`dynamic-int8`": converted(source, folder, *TARGET, "--quantize", "dynamic-int8"),
    }
    floats = {"DefaultTensorType": 1}
    results["That and `quantize_dynamic`"] = made_by(
        small,
        lambda: quantization.quantize_dynamic(fused, small, per_channel=True, reduce_range=True, extra_options=floats),
    )
    sentences = [sentence[:400] for text in TEXTS for sentence in text.split(". ")[2:6]][:120]

    def embeddings(result: Result) -> Any:
        means = np.array([result.run(dict(tokenizer([s], return_tensors="np")))[0][0].mean(0) for s in sentences])
        return means / np.linalg.norm(means, axis=1, keepdims=True)

    times = []
    for shape, rounds in (((1, 16), 100), ((8, 128), 3)):
        feeds = {"input_ids": np.full(shape, 2000), "attention_mask": np.ones(shape, np.int64)}
        feeds["token_type_ids"] = np.zeros(shape, np.int64)
        times.append(milliseconds(results, feeds, rounds))
    exact = embeddings(results["float32"])
    rows = [
        [
            name,
            *result.columns(),
            *(f"{t[name]:.2f} ms" for t in times),
            f"{(embeddings(result) * exact).sum(1).mean():.4f}",
        ]
        for name, result in results.items()
    ]
    print_table(["all-MiniLM-L6-v2", "To make", "Size", "1x16", "8x128", "Mean cosine"], rows)
    subprocess.run([NETGRAFT, "convert", source, "-o", small], check=True, capture_output=True)
    count = optimize_model(str(small), "bert").get_fused_operator_statistics()["Attention"]
    print(f"After netgraft's simplifier, ONNX Runtime's optimiser fuses {count} of 6 attentions.")


def photographs(seed: int, count: int) -> list[Feeds]:
    rng = np.random.default_rng(seed)
    pictures = [getattr(skimage.data, name)() for name in ("astronaut", "chelsea", "coffee", "rocket")]
    sets = []
    for number in range(count):
        picture = pictures[number % len(pictures)]
        side = rng.integers(224, min(picture.shape[:2]))
        top, left = (rng.integers(size - side + 1) for size in picture.shape[:2])
        crop = skimage.transform.resize(picture[top : top + side, left : left + side], (224, 224))
        normalised = (crop - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]
        sets.append({"image": normalised.transpose(2, 0, 1)[None].astype(np.float32)})
    return sets


def resnet(folder: Path) -> None:
    source, calibration, images = exported("resnet"), photographs(0, 16), photographs(1, 32)
    plain, static = folder / "plain.onnx", folder / "static.onnx"
    subprocess.run([NETGRAFT, "convert", source, "-o", plain], check=True, capture_output=True)
    reader = quantization.CalibrationDataReader
    remaining = iter(calibration)
    sets = type("Sets", (reader,), {"get_next": lambda _: next(remaining, None)})()
    results = {
        "float32": converted(source, folder, *TARGET),
        "`--int8`": converted(source, folder, *TARGET, "--int8", *saved(calibration, folder)),
        "`quantize_static`": made_by(
            static, lambda: quantization.quantize_static(plain, static, sets, per_channel=True)
        ),
    }
    times = milliseconds(results, images[0], 4)
    logits = {name: np.concatenate([result.run(feeds)[0] for feeds in images]) for name, result in results.items()}
    errors = {
        name: np.sqrt(np.mean((y - logits["float32"]) ** 2)) / logits["float32"].std() for name, y in logits.items()
    }
    rows = [
        [name, *result.columns(), f"{times[name]:.1f} ms", f"{errors[name]:.1%}"] for name, result in results.items()
    ]
    print_table(["ResNet-50", "To make", "Size", "An image", "Error of the logits"], rows)


PARTS: dict[str, Callable[[Path], None]] = {
    "smollm": lambda folder: language_models(folder, is_int8=False),
    "smollm-int8": lambda folder: language_models(folder, is_int8=True),
    "minilm": minilm,
    "resnet": resnet,
}

if __name__ == "__main__":
    logging.disable(logging.WARNING)
    for part in sys.argv[1:] or PARTS:
        with tempfile.TemporaryDirectory() as scratch:
            PARTS[part](Path(scratch))
