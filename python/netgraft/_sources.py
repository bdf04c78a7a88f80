"""Gives the executable a file for whatever model it is handed. A live model's framework is imported already."""

import contextlib
import fcntl
import os
import shutil
import socket
import sys
import tempfile
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

from netgraft import _mappers
from netgraft._errors import UsageError
from netgraft._exporting import export_module

Options = dict[str, Any]


@contextlib.contextmanager
def scratch_folder() -> Iterator[Path]:
    """It is named and locked as the executable's own are, so a later run removes it if this process is killed."""
    with tempfile.TemporaryDirectory(prefix="netgraft-") as unlocked:
        folder = Path(unlocked).with_name(f".netgraft-scratch-{socket.gethostname()}-{Path(unlocked).name}")
        lock = os.open(unlocked, os.O_RDONLY)
        try:
            with contextlib.suppress(OSError):
                fcntl.flock(lock, fcntl.LOCK_EX)
            yield Path(unlocked).rename(folder)
        finally:
            shutil.rmtree(folder, ignore_errors=True)
            os.close(lock)


def is_a(model: Any, module: str, class_name: str) -> bool:
    known = getattr(sys.modules.get(module), class_name, None)
    return isinstance(known, type) and isinstance(model, known)


def as_tuple(examples: Any) -> tuple[Any, ...]:
    return tuple(examples) if isinstance(examples, list | tuple) else (examples,)


@contextlib.contextmanager
def evaluating(model: Any, parts: list[Any]) -> Iterator[None]:
    modes = [(part, part.training) for part in parts]
    model.eval()
    try:
        yield
    finally:
        for part, was_training in modes:
            part.training = was_training


def save_onnx(model: Any, folder: Path, examples: Any, options: Options) -> Path:
    (folder / "model.onnx").write_bytes(model if isinstance(model, bytes | bytearray) else model.SerializeToString())
    return folder / "model.onnx"


def save_torch(model: Any, folder: Path, examples: Any, options: Options) -> Path:
    torch = sys.modules["torch"]
    if isinstance(model, torch.jit.ScriptModule | torch.jit.ScriptFunction):
        is_module = isinstance(model, torch.nn.Module) and hasattr(model, "training")
        with evaluating(model, list(model.modules())) if is_module else contextlib.nullcontext():
            torch.jit.save(model, folder / "model.pt")
        if examples is not None and "input_shapes" not in options:
            options["input_shapes"] = [
                f"{list(x.shape)}:{str(x.dtype).removeprefix('torch.')}" for x in as_tuple(examples)
            ]
        return folder / "model.pt"
    if isinstance(model, torch.nn.Module):
        if examples is None:
            raise UsageError("a torch module needs example_inputs")
        # Unlike tracing, this refuses code that branches on values.
        with evaluating(model, list(model.modules())):
            by_name = isinstance(examples, Mapping)
            model = export_module(
                model, () if by_name else as_tuple(examples), dict(examples) if by_name else {}, options
            )
    torch.export.save(model, folder / "model.pt2")
    return folder / "model.pt2"


def save_transformers(model: Any, folder: Path, examples: Any, options: Options) -> Path:
    """With examples, or code of the user's, it is a torch module like any other."""
    if examples is not None or type(model).__module__.partition(".")[0] != "transformers":
        return save_torch(model, folder, examples, options)
    model.save_pretrained(folder / "model")
    return folder / "model"


def is_described_by_config(model: Any) -> bool:
    """Whether the model holds no code of the user's, which a .keras file would leave out."""
    kind = type(model)
    is_stock = kind.__module__.partition(".")[0] in ("keras", "tf_keras") and kind.__name__ != "Lambda"
    inner = [*getattr(model, "layers", []), *filter(None, (getattr(model, name, None) for name in ("layer", "cell")))]
    return kind.__name__ in _mappers.REGISTERED or (is_stock and all(map(is_described_by_config, inner)))


def save_keras(model: Any, folder: Path, examples: Any, options: Options) -> Path:
    if not model.built and examples is not None:
        model(examples)
    if is_described_by_config(model):
        model.save(folder / "model.keras")
        return folder / "model.keras"
    if examples is None:
        # A Sequential that has never been called has only the list.
        examples = model.input if hasattr(model, "input") else next(iter(getattr(model, "inputs", [])), None)
    if examples is None or "tensorflow" not in sys.modules:
        raise UsageError("a Keras model with code of its own needs example_inputs, and Keras's TensorFlow backend")
    tf = sys.modules["tensorflow"]
    specs = [tf.TensorSpec(x.shape, x.dtype, f"input_{i}") for i, x in enumerate(tf.nest.flatten(examples))]

    def call(*inputs: Any) -> dict[str, Any]:
        outputs = model(tf.nest.pack_sequence_as(examples, inputs), training=False)
        return outputs if isinstance(outputs, dict) else {f"output_{i}": y for i, y in enumerate(as_tuple(outputs))}

    function = tf.function(call, input_signature=specs).get_concrete_function()
    holder = tf.Module()
    holder.held = list(function.variables)
    tf.saved_model.save(holder, os.fspath(folder / "model"), signatures=function)
    return folder / "model"


def save_paddle_layer(model: Any, folder: Path, examples: Any, options: Options) -> Path:
    paddle = sys.modules["paddle"]
    spec = paddle.static.InputSpec

    def spec_of(x: Any) -> Any:
        return x if isinstance(x, spec) else spec.from_tensor(x) if paddle.is_tensor(x) else spec.from_numpy(x)

    if examples is None and type(model).__name__.endswith("TranslatedLayer"):
        examples = model._input_spec()
    if examples is None and not hasattr(model.forward, "concrete_program"):
        raise UsageError("a Paddle Layer needs example_inputs")
    specs = None if examples is None else [spec_of(x) for x in as_tuple(examples)]
    chosen = {"output_spec": options.pop("output_spec")} if options.get("output_spec") else {}
    with paddle.base.dygraph.guard(), evaluating(model, model.sublayers(include_self=True)):
        paddle.jit.save(model, os.fspath(folder / "model"), specs, **chosen)
    return folder / "model"


def save_paddle_program(model: Any, folder: Path, examples: Any, options: Options) -> Path:
    """Its parameters are those of the current scope. `inputs` and `outputs` may hold its variables."""
    paddle = sys.modules["paddle"]
    was_dynamic = paddle.in_dynamic_mode()
    paddle.enable_static()
    try:
        executor = paddle.static.Executor(paddle.CPUPlace())
        (save_program_desc if hasattr(model, "desc") else save_pir)(paddle, model, executor, folder, options)
    finally:
        if was_dynamic:
            paddle.disable_static()
    return folder / "model"


def save_program_desc(paddle: Any, program: Any, executor: Any, folder: Path, options: Options) -> None:
    program = program.clone(for_test=True)
    (folder / "model.pdmodel").write_bytes(program.desc.serialize_to_string())
    kept = [x for x in program.list_vars() if x.persistable and x.type.name in ("LOD_TENSOR", "DENSE_TENSOR")]
    if kept:
        paddle.static.save_vars(executor, os.fspath(folder), program, kept, filename="model.pdiparams")
    for side in {"inputs", "outputs"} & {name for name, value in options.items() if value is not None}:
        options[side] = [x if isinstance(x, str) else x.name for x in as_tuple(options[side])]


def save_pir(paddle: Any, program: Any, executor: Any, folder: Path, options: Options) -> None:
    operators = program.global_block().ops
    feeds = [op.result(0) for op in operators if op.name() in ("pd_op.data", "pd_op.feed")]
    fetches = [op.operand_source(0) for op in operators if op.name() == "pd_op.fetch"]
    if options.get("outputs") is not None and not isinstance(as_tuple(options["outputs"])[0], str):
        fetches = list(as_tuple(options.pop("outputs")))
    if not fetches:
        raise UsageError("the Program fetches nothing; pass its result variables as `outputs`")
    paddle.static.save_inference_model(os.fspath(folder / "model"), feeds, fetches, executor, program=program)


def saver_for(model: Any) -> Callable[[Any, Path, Any, Options], Path]:
    if isinstance(model, bytes | bytearray) or type(model).__name__ == "ModelProto":
        return save_onnx
    # Keras comes first, since on PyTorch's backend its models are modules too.
    if is_a(model, "keras", "Model") or is_a(model, "tf_keras", "Model"):
        return save_keras
    if is_a(model, "transformers", "PreTrainedModel"):
        return save_transformers
    if (
        is_a(model, "torch.nn", "Module")
        or is_a(model, "torch.export", "ExportedProgram")
        or is_a(model, "torch.jit", "ScriptFunction")
    ):
        return save_torch
    if is_a(model, "paddle.nn", "Layer"):
        return save_paddle_layer
    if is_a(model, "paddle.static", "Program") or is_a(model, "paddle.base.framework", "Program"):
        return save_paddle_program
    raise UsageError(
        f"a {type(model).__name__} is not a path, ONNX bytes, a ModelProto, a Keras model, a torch module, or a Paddle "
        "Layer or Program"
    )


@contextlib.contextmanager
def as_file(model: Any, examples: Any = None, options: Options | None = None) -> Iterator[str]:
    """Adds to `options` what the file doesn't say."""
    if isinstance(model, str | os.PathLike):
        if examples is not None:
            raise UsageError("example_inputs go with a live model; for a file, use input_shapes")
        yield as_argument(model)
        return
    save = saver_for(model)
    with scratch_folder() as folder:
        yield os.fspath(save(model, folder, examples, {} if options is None else options))


def as_argument(path: str | os.PathLike[str]) -> str:
    """A name that starts with a dash would be taken for a flag."""
    name = os.fspath(path)
    return "./" + name if name.startswith("-") else name
