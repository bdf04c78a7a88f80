"""Operator mappers, and the side of the conversation that src/workers/python_mappers.cpp has with them."""

import base64
import functools
import json
import math
import socket
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeVar, overload


@dataclass
class Operand:
    """An input of a source node."""

    name: str
    dtype: str
    shape: list[int | str | None] | None
    """Numbers, names, and None for an unknown size. None as a whole if the rank is unknown."""
    is_constant: bool
    _fetch: Callable[[], Any] = field(repr=False)

    @functools.cached_property
    def value(self) -> Any:
        """A number or nested lists, or None unless it is constant. Read it before the mapper returns."""
        return self._fetch() if self.is_constant else None


@dataclass
class Result:
    """An output of a source node, typed as far as the file says."""

    name: str
    dtype: str
    shape: list[int | str | None] | None
    is_used: bool


@dataclass
class Node:
    op: str
    name: str
    attributes: dict[str, Any]
    inputs: list[Operand | None]
    """None stands for an optional input that is left out."""
    outputs: list[Result]


Mapper = Callable[[Node], Any]
SomeMapper = TypeVar("SomeMapper", bound=Mapper)
# Each with whether it addresses operands by Paddle's slots.
REGISTERED: dict[str, tuple[Mapper, bool]] = {}


def names_in(op: str | Sequence[str]) -> list[str]:
    return [op] if isinstance(op, str) else list(op)


@overload
def register_op_mapper(op: str | Sequence[str]) -> Callable[[SomeMapper], SomeMapper]: ...
@overload
def register_op_mapper(op: str | Sequence[str], mapper: SomeMapper) -> SomeMapper: ...
def register_op_mapper(op: str | Sequence[str], mapper: Mapper | None = None) -> Any:
    """Has `mapper` translate these source operators in all later conversions. It serves as a decorator too.

    It gets a Node, and returns an `onnx.FunctionProto` or a function in ONNX's text syntax. The text may start at the
    inputs, as in "(x) => (y) { y = Relu(x) }", and then speaks opset 23.
    """
    if mapper is None:
        return functools.partial(register_op_mapper, op)
    REGISTERED.update(dict.fromkeys(names_in(op), (mapper, False)))
    return mapper


def unregister_op_mapper(op: str | Sequence[str]) -> None:
    for name in names_in(op):
        del REGISTERED[name]


def nested(items: list[Any], shape: list[int]) -> Any:
    if len(shape) < 2:
        return items if shape else items[0]
    step = math.prod(shape[1:])
    return [nested(items[row * step : (row + 1) * step], shape[1:]) for row in range(shape[0])]


def decoded(value: Any) -> Any:
    if not isinstance(value, dict):
        return value
    return nested(value["items"] if "items" in value else [float(text) for text in value["floats"]], value["shape"])


def encoded(definition: Any) -> dict[str, str]:
    if isinstance(definition, str):
        return {"text": "mapped " + definition if definition.lstrip().startswith("(") else definition}
    if type(definition).__name__ != "FunctionProto":
        raise TypeError(f"a mapper must return an ONNX function, as text or as a FunctionProto, not {definition!r}")
    return {"proto": base64.b64encode(definition.SerializeToString()).decode()}


class Server:
    """Answers one run of the executable."""

    def __init__(self) -> None:
        self.mappers = dict(REGISTERED)
        self.failure: Exception | None = None

    def serve(self, connection: socket.socket) -> None:
        """Returns when the executable ends."""
        # The default may have been changed, and a conversion takes as long as it takes.
        connection.settimeout(None)
        with connection.makefile("rb") as lines:

            def exchange(answer: Any) -> Any:
                connection.sendall(json.dumps(answer).encode() + b"\n")
                return json.loads(lines.readline() or "null")

            if not lines.readline():
                return
            question = exchange([{"op": op, "reads_slots": slots} for op, (_, slots) in self.mappers.items()])
            while question is not None:
                question = exchange(self.define(question, exchange))

    def define(self, question: dict[str, Any], exchange: Callable[[Any], Any]) -> dict[str, str]:
        is_open = True

        def fetch(index: int) -> Any:
            if not is_open:
                raise RuntimeError("an operand's value can be read only while its mapper runs")
            return decoded(exchange({"operand": index}))

        node = Node(
            question["op"],
            question["name"],
            {name: decoded(value) for name, value in question["attributes"].items()},
            [x and Operand(**x, _fetch=functools.partial(fetch, i)) for i, x in enumerate(question["inputs"])],
            [Result(**y) for y in question["outputs"]],
        )
        try:
            return encoded(self.mappers[question["mapper"]][0](node))
        except Exception as error:
            self.failure = error
            return {"error": repr(error)}
        finally:
            is_open = False
