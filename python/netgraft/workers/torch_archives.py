"""Opens a .pt2 archive without the packages that the model was written with."""

import contextlib
import importlib
import json
import logging
import zipfile
from collections.abc import Iterator
from typing import Any
from unittest import mock


def with_known_types(spec: Any) -> Any:
    """A container of another package, such as a ModelOutput of transformers, becomes a tuple of its items."""
    spec = dict(spec, children_spec=[with_known_types(child) for child in spec["children_spec"]])
    if spec["type"] is None or spec["type"] in ("builtins.tuple", "builtins.list", "builtins.dict"):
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


def load_program(path: str, name: str) -> Any:
    """torch.export.load finds only a program that is called "model"."""
    with zipfile.ZipFile(path) as archive:
        entries = [entry for entry in archive.namelist() if "/models/" in entry and entry.endswith(".json")]
    with open(path, "rb") as file:
        if all(entry.endswith("/models/model.json") for entry in entries):
            return importlib.import_module("torch.export").load(file)
        programs = importlib.import_module("torch.export.pt2_archive._package").load_pt2(file).exported_programs
    return programs[name or next(iter(programs))]


def load_exported(path: str, name: str) -> Any:
    """The graph takes and gives flat lists, so neither the containers around them nor the examples are needed."""
    pytree = importlib.import_module("torch.utils._pytree")
    serialize = importlib.import_module("torch._export.serde.serialize")
    deserialize = serialize.ExportedProgramDeserializer.deserialize

    def load_spec(text: str) -> Any:
        protocol, spec = json.loads(text)
        return pytree.treespec_loads(json.dumps([protocol, with_known_types(spec)]))

    def without_examples(self: Any, program: Any, state: Any, constants: Any, *_: Any, **options: Any) -> Any:
        return deserialize(self, program, state, constants, **options)

    with contextlib.ExitStack() as stack:
        stack.enter_context(mock.patch.object(serialize, "treespec_loads", load_spec))
        stack.enter_context(mock.patch.object(serialize.ExportedProgramDeserializer, "deserialize", without_examples))
        errors = stack.enter_context(logged_errors("torch.export"))
        try:
            return load_program(path, name)
        except Exception:
            # It logs what is wrong, and then raises an error that points to the log.
            if errors:
                raise errors[0] from None
            raise
