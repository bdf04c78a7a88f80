"""A Hugging Face folder to ONNX, beside optimum and onnxruntime-genai's builder. Arguments choose smollm or 7b."""

import json
import sys
import tempfile
from pathlib import Path

import huggingface_hub
import numpy as np

from timing import MODELS, NETGRAFT, Timing, environment, measure, measure_copy, print_table

INT4 = ["--target", "onnxruntime", "--quantize", "weights-int4"]


def converting(source: Path, out: Path, runs: int, *flags: str) -> Timing:
    return measure([NETGRAFT, "convert", source, "-o", out / "model.onnx", *flags], runs, out)


def smollm(out: Path) -> None:
    name, patterns = "HuggingFaceTB/SmolLM2-135M-Instruct", ["*.json", "*.txt", "model.safetensors"]
    source = Path(huggingface_hub.snapshot_download(name, allow_patterns=patterns))

    def module(python: str | Path, name: str) -> list[str | Path]:
        # torch needs the environment's C++ library, which must be the first to be loaded.
        return [python, "-c", f"import torch, runpy; runpy.run_module('{name}', run_name='__main__')"]

    optimum = [*module(sys.executable, "optimum.exporters.onnx"), "-m", source, "--task", "text-generation-with-past"]
    builder = module(environment("transformer-peers") / "bin/python", "onnxruntime_genai.models.builder")
    builder += ["-i", source, "-p", "int4", "-e", "cpu", "-o", out, "--extra_options", "hf_token=false"]
    pairs = {
        "float32, optimum": (converting(source, out, 5), measure([*optimum, out], 1, out)),
        "int4, onnxruntime-genai's builder": (
            converting(source, out, 5, *INT4),
            measure([*builder, "-c", out], 2, out),
        ),
    }
    rows = [[case, ours, peer, f"{peer.seconds / ours.seconds:.1f}"] for case, (ours, peer) in pairs.items()]
    print_table(["SmolLM2-135M", "netgraft", "The peer", "Times as fast"], rows)


def random_llama() -> Path:
    """Llama 2's 7 billion weights, in bfloat16."""
    folder = MODELS / "llama-7b"
    if (folder / "config.json").exists():
        return folder
    shapes = {"model.embed_tokens": [32000, 4096], "lm_head": [32000, 4096], "model.norm": [4096]}
    layer = {f"self_attn.{name}_proj": [4096, 4096] for name in "qkvo"}
    layer |= {"mlp.gate_proj": [11008, 4096], "mlp.up_proj": [11008, 4096], "mlp.down_proj": [4096, 11008]}
    layer |= {"input_layernorm": [4096], "post_attention_layernorm": [4096]}
    shapes |= {f"model.layers.{i}.{name}": shape for i in range(32) for name, shape in layer.items()}
    header, end = {}, 0
    for name, shape in shapes.items():
        start, end = end, end + 2 * int(np.prod(shape))
        header[f"{name}.weight"] = {"dtype": "BF16", "shape": shape, "data_offsets": [start, end]}
    text = json.dumps(header).encode()
    text += b" " * (-len(text) % 8)
    # Each tensor is another stretch of one pool of numbers.
    floats = np.random.default_rng(0).standard_normal(32000 * 4096 + 1000 * len(shapes), np.float32) * np.float32(0.02)
    pool = (floats.view(np.uint32) >> 16).astype(np.uint16)
    folder.mkdir(parents=True, exist_ok=True)
    with open(folder / "model.safetensors", "wb") as file:
        file.write(len(text).to_bytes(8, "little") + text)
        for index, shape in enumerate(shapes.values()):
            file.write(pool[1000 * index :][: np.prod(shape)].data)
    (folder / "config.json").write_text('{"model_type": "llama", "architectures": ["LlamaForCausalLM"]}')
    return folder


def seven_billion(out: Path) -> None:
    source = random_llama()
    copying = measure_copy(source, out, 1)
    timings = {"`--bf16`": converting(source, out, 1, "--bf16"), "int4": converting(source, out, 1, *INT4)}
    rows = [[case, timing, f"{timing.seconds / copying.seconds:.2f}"] for case, timing in timings.items()]
    print_table(["13.5 GB of bfloat16", "Time and memory", "Times `cp`"], [["`cp`", copying, "1"], *rows])


PARTS = {"smollm": smollm, "7b": seven_billion}

if __name__ == "__main__":
    for part in sys.argv[1:] or PARTS:
        with tempfile.TemporaryDirectory() as scratch:
            PARTS[part](Path(scratch, "out"))
