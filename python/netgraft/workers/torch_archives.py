"""Opens a .pt2 archive without the packages that the model was written with."""

import contextlib
import importlib
import json
import logging
from collections.abc import Iterator
from typing import Any
from unittest import mock


def with_known_types(spec: Any, known: Any) -> Any:
    """A container of another package, such as a ModelOutput of transformers, becomes a tuple of its items."""
    spec = dict(spec, children_spec=[with_known_types(child, known) for child in spec["children_spec"]])
    if spec["type"] is None or (spec["type"] in known and spec["type"].startswith("builtins.")):
        return spec
    return dict(spec, type="builtins.tuple", context="null")


@contextlib.contextmanager
def logged_errors(name: str) -> Iterator[list[BaseException]]:
    errors: list[BaseException] = []

    def note(record: logging.LogRecord) -> bool:
        if record.exc_info and record.exc_info[1] is not None:
            errors.append(record.exc_info[1])
        return True

    logging.getLogger(name).addFilter(note)
    try:
        yield errors
    finally:
        logging.getLogger(name).removeFilter(note)


def load_exported(torch: Any, path: str) -> Any:
    """The graph takes and gives flat lists, so neither the containers around them nor the examples are needed."""
    pytree = importlib.import_module("torch.utils._pytree")
    serialize = importlib.import_module("torch._export.serde.serialize")
    deserialize = serialize.ExportedProgramDeserializer.deserialize

    def load_spec(text: str) -> Any:
        protocol, spec = json.loads(text)
        spec = with_known_types(spec, pytree.SERIALIZED_TYPE_TO_PYTHON_TYPE)
        return pytree.treespec_loads(json.dumps([protocol, spec]))

    def without_examples(self: Any, program: Any, state: Any, constants: Any, *_: Any, **options: Any) -> Any:
        return deserialize(self, program, state, constants, **options)

    with contextlib.ExitStack() as stack:
        stack.enter_context(mock.patch.object(serialize, "treespec_loads", load_spec))
        stack.enter_context(mock.patch.object(serialize.ExportedProgramDeserializer, "deserialize", without_examples))
        errors = stack.enter_context(logged_errors("torch.export"))
        try:
            return torch.export.load(stack.enter_context(open(path, "rb")))
        except Exception:
            # It logs what is wrong, and then raises an error that points to the log.
            if errors:
                raise errors[0] from None
            raise
