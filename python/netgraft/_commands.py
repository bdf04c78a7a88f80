from __future__ import annotations

import os
import sys
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, overload

from netgraft._errors import Error, Mismatch, UsageError
from netgraft._flags import flags_of
from netgraft._process import run
from netgraft._sources import as_argument, as_file, scratch_folder

if TYPE_CHECKING:
    from typing_extensions import Unpack

    from netgraft._options import CompareOptions, ConvertOptions, InspectOptions

Output = str | os.PathLike[str]
Report = dict[str, Any]


class Comparison(dict[str, Any]):
    """What `netgraft compare --json` prints. It is true if the models match."""

    def __bool__(self) -> bool:
        return bool(self["match"])


def written_or_returned(output: Output | None, write: Callable[[str], Report]) -> Any:
    if output is not None:
        return write(as_argument(output))
    with scratch_folder() as folder:
        report = write(os.fspath(folder / "result.onnx"))
        if report.get("parts"):
            raise UsageError("the result has several parts, so it needs an output path or a signature")
        if (folder / "result.onnx").is_dir():
            raise UsageError("a model in that format is a folder, so it needs an output path")
        beside = {"result.onnx", ".result.onnx.files", *(name.split("/")[0] for name in report.get("side_files", []))}
        if any(path.name not in beside for path in folder.iterdir()):
            raise Error("the result has its weights in a file of their own, so it needs an output path")
        return (folder / "result.onnx").read_bytes()


@overload
def convert(
    model: Any,
    output: None = None,
    *,
    example_inputs: Any = None,
    dynamic_shapes: Any = None,
    **options: Unpack[ConvertOptions],
) -> bytes: ...
@overload
def convert(
    model: Any,
    output: Output,
    *,
    example_inputs: Any = None,
    dynamic_shapes: Any = None,
    **options: Unpack[ConvertOptions],
) -> Report: ...
def convert(
    model: Any,
    output: Output | None = None,
    *,
    example_inputs: Any = None,
    dynamic_shapes: Any = None,
    **options: Unpack[ConvertOptions],
) -> Any:
    """Writes `output` and returns what `netgraft convert --json` prints. With no output it returns the file's bytes.

    `model` is a path, ONNX bytes, a ModelProto, a Keras or transformers model, a torch module, or a Paddle Layer or
    Program.
    """
    settings: dict[str, Any] = {"python": sys.executable, **options}
    if dynamic_shapes is not None:
        settings["dynamic_shapes"] = dynamic_shapes
    with as_file(model, example_inputs, settings) as source:
        if "dynamic_shapes" in settings:
            raise UsageError("dynamic_shapes go with a torch module; for any other model, use input_shapes")

        def write(path: str) -> Report:
            report: Report = run(["convert"], [source, "-o", path, *flags_of(settings)], maps=True)
            if report["check"] and not report["check"]["match"]:
                reasons = "; ".join(
                    f"{y['name']}: {y['objection']}" for y in report["check"]["outputs"] if not y["match"]
                )
                raise Mismatch(f"the result differs from the source. {reasons}", Comparison(report["check"]))
            return report

        return written_or_returned(output, write)


def inspect(model: Any, *, example_inputs: Any = None, **options: Unpack[InspectOptions]) -> Report:
    """What `netgraft inspect --json` prints."""
    settings: dict[str, Any] = {**options}
    with as_file(model, example_inputs, settings) as source:
        report: Report = run(["inspect"], [source, *flags_of(settings)], maps=True)
    return report


def compare(
    first: Any, second: Any = None, *, example_inputs: Any = None, **options: Unpack[CompareOptions]
) -> Comparison:
    """Runs both in ONNX Runtime. `example_inputs` serve to save `first`, if it is live."""
    settings: dict[str, Any] = {"python": sys.executable, **options}
    with as_file(first, example_inputs, settings) as one:
        if second is None:
            return Comparison(run(["compare"], [one, *flags_of(settings)], maps=True))
        with as_file(second) as other:
            return Comparison(run(["compare"], [one, other, *flags_of(settings)], maps=True))


def ops(framework: str | None = None, *, to: str | None = None) -> list[str]:
    """The operators of a framework that netgraft reads, or with `to="paddle"` the ONNX operators that it writes."""
    return list(run(["ops"], flags_of({"from": framework, "to": to})))
