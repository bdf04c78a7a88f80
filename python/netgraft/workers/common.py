"""What the workers that run a model share.

Each has import_framework(settings), and a Worker whose outputs() and inner() take the inputs and the names of tensors.
outputs() gives every one, in order. inner() gives those that it can find.
"""

import json
from typing import Any

Settings = Any
Arrays = Any
Names = Any


class Sequence:
    """An output that is a sequence of arrays in ONNX."""

    def __init__(self, items: Any) -> None:
        self.items = items


def pinned(settings: Settings) -> Arrays:
    """The values of --set."""

    def parse(literal: str) -> Any:
        try:
            return json.loads(literal.lower())
        except ValueError:
            return literal

    return {name: parse(literal) for name, literal in settings["pinned"]}


def by_position(names: Names, values: Any) -> Arrays:
    if len(names) != len(values):
        raise ValueError(f"the source has {len(values)} outputs, and the result {len(names)}")
    return {name: values[i] for i, name in enumerate(names)}


def require_whole(settings: Settings) -> None:
    if settings["starts_inside"]:
        raise ValueError("this framework can't start a model at the tensors of --inputs")


def require_no_state(inputs: Arrays, names: Names) -> None:
    for name in inputs:
        if name + "_next" in names:
            raise ValueError(f"{name!r} is state that the model keeps; check it with --freeze-state")
