"""Exports a torch module at the sizes that the conversion asks for, so that no other size is baked into it."""

import inspect
import re
import sys
from collections.abc import Mapping
from typing import Any

# For each axis its size, or None if it is to be dynamic.
Wanted = list[int | None]


def _sizes_in(shape: Any) -> Wanted:
    if isinstance(shape, str):
        shape = re.findall(r"[^,\s]+", shape[shape.find("[") + 1 : shape.rfind("]")]) if "[" in shape else []
    return [int(size) if str(size).isdigit() else None for size in shape]


def _wanted_shapes(tensors: dict[str, Any], options: Mapping[str, Any]) -> dict[str, Wanted]:
    wanted: dict[str, Wanted] = {name: list(x.shape) for name, x in tensors.items()}
    shapes = options.get("input_shapes") or {}
    if not isinstance(shapes, Mapping):
        specs = shapes.split() if isinstance(shapes, str) else shapes
        names = (spec.partition(":[")[0] if isinstance(spec, str) and ":[" in spec else None for spec in specs)
        shapes = {name or own: spec for name, own, spec in zip(names, tensors, specs, strict=False)}
    given = {
        name: sizes for name, shape in shapes.items() if len(sizes := _sizes_in(shape)) == len(wanted.get(name, []))
    }
    if options.get("batch_size") is not None:
        batches = [sizes for sizes in wanted.values() if sizes]
        for sizes in [sizes for sizes in batches if sizes[0] == batches[0][0]]:
            sizes[0] = _sizes_in([options["batch_size"]])[0]
    return wanted | {name: sizes for name, sizes in given.items() if name in wanted}


def _resized(x: Any, sizes: Wanted) -> Any:
    """Repeats or drops elements. torch.export takes a size of 1 for a fixed one, so a dynamic axis gets at least 2."""
    for axis, size in enumerate(sizes):
        count = max(x.shape[axis], 2) if size is None else size
        if count != x.shape[axis] and x.shape[axis] > 0:
            x = x.index_select(axis, sys.modules["torch"].arange(count, device=x.device) % x.shape[axis])
    return x


def _named_shapes(tensors: dict[str, Any], dynamic_shapes: Any) -> dict[str, list[int | str]]:
    """The file doesn't keep the names of torch.export.Dim. Empty unless every dynamic axis has a plain one."""
    by_name = (
        dynamic_shapes if isinstance(dynamic_shapes, Mapping) else dict(zip(tensors, dynamic_shapes, strict=False))
    )
    shapes = {}
    for name, x in tensors.items():
        spec = by_name.get(name) or {}
        dims = spec if isinstance(spec, Mapping) else dict(enumerate(spec))
        labels = {
            axis % x.dim(): getattr(dim, "__name__", "")
            for axis, dim in dims.items()
            if not isinstance(dim, int | None)
        }
        if not all(label.isidentifier() for label in labels.values()):
            return {}
        shapes[name] = [labels.get(axis, size) for axis, size in enumerate(x.shape)]
    return shapes


def export_module(module: Any, args: tuple[Any, ...], kwargs: dict[str, Any], options: dict[str, Any]) -> Any:
    """Takes `dynamic_shapes` out of `options`, and may put `input_shapes` in."""
    torch = sys.modules["torch"]
    dynamic_shapes = options.pop("dynamic_shapes", None)
    parameters = inspect.signature(module.forward).parameters.values()
    names = [parameter.name for parameter in parameters if parameter.kind == parameter.POSITIONAL_OR_KEYWORD]
    names += [f"argument {index}" for index in range(len(names), len(args))]
    arguments = dict(zip(names, args, strict=False)) | kwargs
    tensors = {name: x for name, x in arguments.items() if isinstance(x, torch.Tensor)}
    has_only_tensors = len(tensors) == len(arguments)
    if dynamic_shapes is not None:
        program = torch.export.export(module, args, kwargs, dynamic_shapes=dynamic_shapes)
        is_plain = has_only_tensors and isinstance(dynamic_shapes, Mapping | tuple | list)
        keeps_inputs = is_plain and set(program.graph_signature.user_inputs) == set(tensors)
        if keeps_inputs and "input_shapes" not in options and (shapes := _named_shapes(tensors, dynamic_shapes)):
            options["input_shapes"] = shapes
        return program
    # Tensors in containers would keep their sizes, and no longer fit the others.
    if any(isinstance(x, list | tuple | Mapping) for x in arguments.values()):
        return torch.export.export(module, args, kwargs)
    dynamic = torch.export.ShapesCollection()
    for name, sizes in _wanted_shapes(tensors, options).items():
        arguments[name] = _resized(tensors[name], sizes)
        dynamic[arguments[name]] = {axis: torch.export.Dim.AUTO for axis, size in enumerate(sizes) if size is None}
    values = list(arguments.values())
    kwargs = {name: arguments[name] for name in kwargs}
    return torch.export.export(module, tuple(values[: len(args)]), kwargs, dynamic_shapes=dynamic)
