"""Spells the executable's rows of options as the manual's page of flags, and as the Python package's types."""

import json
import keyword
import subprocess
from pathlib import Path
from typing import Any

Row = dict[str, Any]
Commands = dict[str, list[Row]]

TYPES_HEADER = '''"""The options of each command. `make docs` generates this file. None leaves an option out."""

import os
from collections.abc import Mapping, Sequence
from typing import Any, Literal, TypedDict

StrPath = str | os.PathLike[str]
# One value, a list that repeats the flag, or a dict of named values.
Several = StrPath | float | Sequence[Any] | Mapping[str, Any]
'''
VALUE_TYPES = {"N": "int", "X": "float", "N|NAME": "int | str", "BYTES": "int | str"}
# The package takes these as arguments, or gives them itself.
NOT_OPTIONS = {"--output", "--json"}
PYTHON_COMMANDS = ("convert", "inspect", "compare", "surgeon")


def commands_of(executable: Path) -> Commands:
    """Without the other tools' command lines."""
    listed = json.loads(subprocess.check_output([executable, "completions", "json"]))
    named = {name.removeprefix("netgraft "): rows for name, rows in listed.items()}
    return {name: rows for name, rows in named.items() if not name.startswith(("compat", "completions"))}


def table_row(row: Row) -> str:
    value = {"nothing": "", "one": " {}", "one or none": " [{}]", "several": " {}...", "any number": " [{}...]"}
    flags = ", ".join(row["flags"]) + value[row["takes"]].format(row["value"])
    return "| `{}` | {} |".format(flags.replace("|", "\\|"), row["help"].replace("|", "\\|"))


def flags_page(commands: Commands) -> str:
    """A group of flags stands in full under the first command that has it."""
    lines = ["# Flags", "", "`make docs` generates this page, from the rows that `--help` shows."]
    first_with: dict[str, str] = {}
    for command, rows in commands.items():
        groups: dict[str, list[str]] = {}
        for row in rows:
            if row["flags"][0].startswith("-"):
                groups.setdefault(row["group"], []).append(table_row(row))
        lines += ["", f"## {command}"]
        shared = []
        for group, table in groups.items():
            owner = first_with.setdefault("".join(table), command)
            if owner == command:
                lines += ["", f"| {group} | |", "|---|---|", *table]
            else:
                shared.append(f"- {group}: as for [{owner}](#{owner.replace(' ', '-')})")
        lines += ["", *shared] if shared else []
    return "\n".join(lines) + "\n"


def python_type(row: Row) -> str:
    value = row["value"]
    if row["takes"] == "nothing":
        return "bool"
    if row["takes"] in ("several", "any number"):
        return "Several" if row["takes"] == "several" else "Several | bool"
    if row["takes"] == "one or none":
        return "StrPath | bool"
    if row["is_path"]:
        return "StrPath | Sequence[StrPath]"
    if value.islower():
        return f"Literal{json.dumps(value.split('|'))}"
    return VALUE_TYPES.get(value, "str")


def python_fields(rows: list[Row]) -> list[str]:
    fields = []
    for row in rows:
        for flag in row["flags"]:
            if flag.startswith("--") and flag not in NOT_OPTIONS:
                name = flag[2:].replace("-", "_")
                fields.append(f"{name}{'_' * keyword.iskeyword(name)}: {python_type(row)} | None")
            if flag == "--no-optimize":
                fields.append("optimize: bool | None")
    return fields


def python_types(commands: Commands) -> str:
    """The options that the same commands have share a base class."""
    fields = {name: python_fields(rows) for name, rows in commands.items() if name.startswith(PYTHON_COMMANDS)}
    by_owners: dict[tuple[str, ...], list[str]] = {}
    for field in dict.fromkeys(field for own in fields.values() for field in own):
        by_owners.setdefault(tuple(name for name, own in fields.items() if field in own), []).append(field)
    shared = {owners: f"_Shared{i}" for i, owners in enumerate(owners for owners in by_owners if len(owners) > 1)}

    def definition(name: str, bases: list[str], body: list[str]) -> str:
        head = f"class {name}({', '.join(bases)}, total=False):"
        if len(head) > 120:
            head = "\n".join([f"class {name}(", *(f"    {base}," for base in bases), "    total=False,", "):"])
        return "\n".join([head, *(f"    {line}" for line in body or ["pass"])]) + "\n"

    classes = [definition(name, ["TypedDict"], by_owners[owners]) for owners, name in shared.items()]
    for command in fields:
        name = command.removeprefix("surgeon ").title().replace("-", "") + "Options"
        bases = [base for owners, base in shared.items() if command in owners]
        classes.append(definition(name, bases, by_owners.get((command,), [])))
    return "\n\n".join([TYPES_HEADER, *classes])
