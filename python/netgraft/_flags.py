"""Spells keyword options as the executable's flags."""

import os
from collections.abc import Mapping
from typing import Any

# Their entries are NAME=VALUE. Those of the others are NAME:VALUE.
ASSIGNMENTS = {"attrs", "connect", "keep_as", "rename", "set"}


def spelled(value: Any) -> str:
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, list | tuple):
        return "[" + ",".join(map(spelled, value)) + "]"
    if isinstance(value, bool):
        return str(value).lower()
    return "-1" if value is None else os.fspath(value) if isinstance(value, os.PathLike) else str(value)


def as_attribute(value: Any) -> Any:
    """Quotes keep "1" from being read as a number."""
    if isinstance(value, list | tuple):
        return [as_attribute(item) for item in value]
    return f"'{value}'" if isinstance(value, str) else int(value) if isinstance(value, bool) else value


def values_of(option: str, value: Any) -> list[str]:
    if isinstance(value, Mapping):
        sign = "=" if option in ASSIGNMENTS else ":"
        return [
            f"{key}{sign}{spelled(as_attribute(item) if option == 'attrs' else item)}" for key, item in value.items()
        ]
    is_list = isinstance(value, list | tuple)
    # A list of numbers is one shape or one range.
    if is_list and not any(isinstance(item, int | float) for item in value):
        return [spelled(item) for item in value]
    return [spelled(value)]


def flags_of(options: Mapping[str, Any]) -> list[str]:
    flags = []
    for option, value in options.items():
        if option == "optimize":
            option, value = "no_optimize", None if value is None else not value
        flag = "--" + option.rstrip("_").replace("_", "-")
        if value is True:
            flags.append(flag)
        elif value is not None and value is not False:
            flags += [f"{flag}={text}" for text in values_of(option, value)]
    return flags
