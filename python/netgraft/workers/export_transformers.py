"""Exports what a run_transformers.Worker runs, for the architectures that netgraft doesn't build itself."""

import importlib
import inspect
import re
from typing import Any

from .common import Arrays

# For each axis a number, or the name of a dynamic dimension.
Shapes = dict[str, list[Any]]
BATCH, TOKENS = "batch_size", "sequence_length"
# They differ, so that no two are taken for equal.
SIZES = {BATCH: 2, TOKENS: 5, "past_sequence_length": 4, "total_sequence_length": 9, "samples": 4000}
SIZES |= {"encoder_sequence_length": 7, "decoder_sequence_length": 3, "past_decoder_sequence_length": 4}


def own_shapes(model: Any, task: str, tokens: str) -> Shapes:
    """The inputs of a model without a cache, or of an encoder."""
    parameters = inspect.signature(model.forward).parameters
    config = model.config
    shapes: Shapes = {}
    if model.main_input_name == "input_ids" or task.startswith("zero-shot"):
        shapes["input_ids"] = shapes["attention_mask"] = [BATCH, tokens]
        if "token_type_ids" in parameters and getattr(config, "type_vocab_size", 0) > 1:
            shapes["token_type_ids"] = [BATCH, tokens]
        if "position_ids" in parameters and task == "text-generation":
            shapes["position_ids"] = [BATCH, tokens]
    if model.main_input_name == "pixel_values" or task.startswith("zero-shot"):
        vision = getattr(config, "vision_config", config)
        size = getattr(vision, "image_size", None) or 224
        batch = "image_batch_size" if shapes else BATCH
        shapes["pixel_values"] = [
            batch,
            getattr(vision, "num_channels", 3),
            *([size] * 2 if isinstance(size, int) else size),
        ]
    if model.main_input_name == "input_values":
        shapes["input_values"] = [BATCH, "samples"]
    if not shapes:
        raise ValueError(f"no example is known for its input {model.main_input_name!r}; export it with torch.export")
    return shapes


def examples_for(shapes: Shapes, torch: Any, named: dict[str, int] = SIZES) -> Arrays:
    def example(name: str, shape: list[Any]) -> Any:
        sizes = [named.get(size, 3) if isinstance(size, str) else size for size in shape]
        return torch.ones(sizes, dtype=torch.int64) if name.endswith(("_ids", "_mask")) else torch.randn(sizes)

    return {name: example(name, shape) for name, shape in shapes.items()}


def cache_shapes(outputs: Arrays) -> Shapes:
    """Of the cache that a first step has given."""
    lengths = {"decoder": "past_decoder_sequence_length", "encoder": "encoder_sequence_length"}
    shapes = {}
    for name, x in outputs.items():
        if name.startswith("present."):
            length = lengths.get(name.split(".")[2], "past_sequence_length")
            shapes[name.replace("present", "past_key_values")] = [BATCH, x.shape[1], length, x.shape[3]]
    if not shapes:
        raise ValueError("it keeps no keys and values; give a --task without -with-past")
    return shapes


def input_shapes(worker: Any, torch: Any) -> Shapes:
    model = worker.model
    if not worker.part:
        shapes = own_shapes(model, worker.task, TOKENS)
        if worker.has_cache:
            shapes |= cache_shapes(worker.run(examples_for(shapes, torch)))
            shapes["attention_mask"] = [BATCH, "total_sequence_length"]
        return shapes
    of_encoder = own_shapes(model.get_encoder(), worker.task, "encoder_sequence_length")
    if worker.part == "encoder_model":
        return of_encoder
    width = model.get_encoder()(**examples_for(of_encoder, torch))[0].shape[2]
    shapes = {"encoder_attention_mask": of_encoder["attention_mask"]} if "attention_mask" in of_encoder else {}
    shapes["input_ids"] = [BATCH, "decoder_sequence_length"]
    first_step = shapes | {"encoder_hidden_states": [BATCH, "encoder_sequence_length", width]}
    if worker.part == "decoder_model":
        return first_step
    return shapes | cache_shapes(worker.run(examples_for(first_step, torch)))


def parts_of(worker: Any) -> list[str]:
    config = worker.model.config
    if not config.is_encoder_decoder or worker.task in ("text-classification", "question-answering"):
        return []
    return ["encoder_model", "decoder_model", *(["decoder_with_past_model"] if worker.has_cache else [])]


def decoder_sizes(config: Any, shapes: Shapes) -> list[int]:
    """In the order of DecoderSizes, if onnxruntime-genai can run it."""
    caches = [shape for name, shape in shapes.items() if name.startswith("past_key_values")]
    if "position_ids" not in shapes or not caches or any(shape != caches[0] for shape in caches):
        return []
    sizes = [len(caches) // 2, config.num_attention_heads, caches[0][1], caches[0][3], config.hidden_size]
    return [*sizes, config.vocab_size, config.max_position_embeddings]


def allow_sizes_of_1(program: Any, module: Any, shapes: Shapes, torch: Any) -> None:
    """Asking whether there are several tokens or rows leaves guards. They go if the answer changes nothing."""
    asks_for_several = re.compile(r".* (!=|>) 1|\((\d+)\*.*\) != \2")
    others = [guard for guard in program._guards_code if not asks_for_several.fullmatch(guard)]
    if others == program._guards_code:
        return
    weights = program.state_dict | program.constants
    stored = [weights[spec.target] for spec in program.graph_signature.input_specs if spec.target]
    for batch, tokens, past in ((1, 1, 0), (1, 5, 1), (2, 1, 4)):
        sizes = {name: past if name.startswith("past") else tokens for name in SIZES if name.endswith("length")}
        sizes |= {BATCH: batch, "image_batch_size": batch, "total_sequence_length": past + tokens}
        inputs = list(examples_for(shapes, torch, SIZES | sizes).values())
        try:
            results = tuple(program.graph_module(*stored, *inputs))
            torch.testing.assert_close(results, module(inputs), rtol=1e-4, atol=1e-4)
        except (AssertionError, RuntimeError):
            return
    program._guards_code = others


def export(worker: Any, torch: Any, path: str) -> Any:
    if worker.task == "sentence-similarity":
        raise ValueError("only the architectures that netgraft builds get pooling; use --task feature-extraction")
    parts = parts_of(worker)
    if parts and worker.part not in ["", *parts]:
        raise ValueError(f"it has no part {worker.part!r}, only {parts}")
    worker.part = (worker.part or parts[0]) if parts else ""
    with torch.no_grad():
        shapes = input_shapes(worker, torch)
        examples = examples_for(shapes, torch)
        outputs = [name for name, y in worker.run(examples).items() if torch.is_tensor(y)]
        # As with optimum, whose users don't expect a pooler's output, which may have no trained weights.
        if worker.task == "feature-extraction" and "last_hidden_state" in outputs:
            outputs = ["last_hidden_state"]

        class Exported(torch.nn.Module):  # type: ignore[misc]
            def __init__(self) -> None:
                super().__init__()
                self.model = worker.model

            def forward(self, inputs: list[Any]) -> Any:
                results = worker.run({name: inputs[i] for i, name in enumerate(shapes)})
                return tuple(results[name] for name in outputs)

        dynamic = [
            {axis: torch.export.Dim.DYNAMIC for axis, size in enumerate(shape) if isinstance(size, str)}
            for shape in shapes.values()
        ]
        # Otherwise it takes each dynamic dimension to be at least 2, and so the mask to have at least 4 tokens.
        with importlib.import_module("torch.fx.experimental._config").patch(backed_size_oblivious=True):
            program = torch.export.export(Exported().eval(), (list(examples.values()),), dynamic_shapes=(dynamic,))
        allow_sizes_of_1(program, Exported(), shapes, torch)
    torch.export.save(program, path)
    sizes = decoder_sizes(worker.model.config, shapes)
    return {
        "path": path,
        "inputs": shapes,
        "outputs": outputs,
        "part": worker.part,
        "parts": parts,
        "decoder_sizes": sizes,
    }
