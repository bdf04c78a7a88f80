"""The commands of `netgraft surgeon`. Each takes an ONNX model as a path, bytes or a ModelProto.

With an output path they return what `--json` prints, and without one the edited model's bytes.
"""

from __future__ import annotations

import contextlib
import sys
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, overload

from netgraft._commands import Output, Report, written_or_returned
from netgraft._flags import flags_of
from netgraft._process import run
from netgraft._sources import as_file

if TYPE_CHECKING:
    from typing_extensions import Unpack

    from netgraft._options import (
        ExtractOptions,
        InsertOptions,
        MergeOptions,
        PruneOptions,
        RemoveOptions,
        SanitizeOptions,
        WeightReconstructOptions,
        WeightStripOptions,
    )

__all__ = ["extract", "insert", "merge", "prune", "remove", "sanitize", "weight_reconstruct", "weight_strip"]


def _operate(name: str, models: list[Any], output: Output | None, options: Mapping[str, Any]) -> Any:
    with contextlib.ExitStack() as stack:
        files = [stack.enter_context(as_file(model)) for model in models]
        return written_or_returned(
            output, lambda path: run(["surgeon", name], [*files, "-o", path, *flags_of(options)])
        )


@overload
def extract(model: Any, output: None = None, **options: Unpack[ExtractOptions]) -> bytes: ...
@overload
def extract(model: Any, output: Output, **options: Unpack[ExtractOptions]) -> Report: ...
def extract(model: Any, output: Output | None = None, **options: Unpack[ExtractOptions]) -> Any:
    """Runs `netgraft surgeon extract`, whose flags are the options."""
    return _operate("extract", [model], output, {"python": sys.executable, **options})


@overload
def insert(model: Any, output: None = None, **options: Unpack[InsertOptions]) -> bytes: ...
@overload
def insert(model: Any, output: Output, **options: Unpack[InsertOptions]) -> Report: ...
def insert(model: Any, output: Output | None = None, **options: Unpack[InsertOptions]) -> Any:
    """Runs `netgraft surgeon insert`, whose flags are the options."""
    return _operate("insert", [model], output, options)


@overload
def prune(model: Any, output: None = None, **options: Unpack[PruneOptions]) -> bytes: ...
@overload
def prune(model: Any, output: Output, **options: Unpack[PruneOptions]) -> Report: ...
def prune(model: Any, output: Output | None = None, **options: Unpack[PruneOptions]) -> Any:
    """Runs `netgraft surgeon prune`, whose flags are the options."""
    return _operate("prune", [model], output, options)


@overload
def remove(model: Any, output: None = None, **options: Unpack[RemoveOptions]) -> bytes: ...
@overload
def remove(model: Any, output: Output, **options: Unpack[RemoveOptions]) -> Report: ...
def remove(model: Any, output: Output | None = None, **options: Unpack[RemoveOptions]) -> Any:
    """Runs `netgraft surgeon remove`, whose flags are the options."""
    return _operate("remove", [model], output, options)


@overload
def sanitize(model: Any, output: None = None, **options: Unpack[SanitizeOptions]) -> bytes: ...
@overload
def sanitize(model: Any, output: Output, **options: Unpack[SanitizeOptions]) -> Report: ...
def sanitize(model: Any, output: Output | None = None, **options: Unpack[SanitizeOptions]) -> Any:
    """Runs `netgraft surgeon sanitize`, whose flags are the options."""
    return _operate("sanitize", [model], output, {"python": sys.executable, **options})


@overload
def weight_reconstruct(model: Any, output: None = None, **options: Unpack[WeightReconstructOptions]) -> bytes: ...
@overload
def weight_reconstruct(model: Any, output: Output, **options: Unpack[WeightReconstructOptions]) -> Report: ...
def weight_reconstruct(model: Any, output: Output | None = None, **options: Unpack[WeightReconstructOptions]) -> Any:
    """Runs `netgraft surgeon weight-reconstruct`, whose flags are the options."""
    return _operate("weight-reconstruct", [model], output, options)


@overload
def weight_strip(model: Any, output: None = None, **options: Unpack[WeightStripOptions]) -> bytes: ...
@overload
def weight_strip(model: Any, output: Output, **options: Unpack[WeightStripOptions]) -> Report: ...
def weight_strip(model: Any, output: Output | None = None, **options: Unpack[WeightStripOptions]) -> Any:
    """Runs `netgraft surgeon weight-strip`, whose flags are the options."""
    return _operate("weight-strip", [model], output, options)


@overload
def merge(first: Any, second: Any, output: None = None, **options: Unpack[MergeOptions]) -> bytes: ...
@overload
def merge(first: Any, second: Any, output: Output, **options: Unpack[MergeOptions]) -> Report: ...
def merge(first: Any, second: Any, output: Output | None = None, **options: Unpack[MergeOptions]) -> Any:
    """Runs `netgraft surgeon merge`, whose flags are the options."""
    return _operate("merge", [first, second], output, options)
