"""Runs the executable."""

import json
import logging
import os
import shutil
import socket
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from netgraft import _mappers
from netgraft._errors import Error, UnsupportedOperator, UnsupportedOperators, UsageError

LOG = logging.getLogger("netgraft")
LEVELS = {"[W]": logging.WARNING, "[I]": logging.INFO} | {f"[{letter}]": logging.DEBUG for letter in "USXVE!"}


def is_this_launcher(command: Path) -> bool:
    """The script that pip installs would only start itself again."""
    if not command.is_file():
        return False
    with command.open("rb") as file:
        start = file.read(1024)
    return start.startswith(b"#!") and b"netgraft.__main__" in start


def executable() -> Path:
    """The one that NETGRAFT names, or the wheel's, or the checkout's."""
    package = Path(__file__).resolve().parent
    bundled = package / "_bundle/bin/netgraft"
    found = bundled if bundled.exists() else package / "../../build/bin/netgraft"
    named = os.environ.get("NETGRAFT")
    if named and not is_this_launcher(Path(shutil.which(named) or named)):
        found = Path(shutil.which(named) or named)
    if not found.exists():
        raise Error(f"there is no executable at {found}; install netgraft with pip, or run `make build`")
    return found


def log_lines(text: str) -> None:
    level = logging.INFO
    for line in text.splitlines():
        level = LEVELS.get(line[:3], level)
        LOG.log(level, "%s", line[4:] if line[:3] in LEVELS else line)


def raise_failure(failure: dict[str, Any], status: int) -> None:
    if "unsupported" in failure:
        fields = ("op", "count", "example", "skeleton")
        operators = [UnsupportedOperator(*(entry[field] for field in fields)) for entry in failure["unsupported"]]
        raise UnsupportedOperators(failure["error"], operators)
    raise (UsageError if status == 2 else Error)(failure["error"])


def run(command: Sequence[str], arguments: Sequence[Any], maps: bool = False, is_interactive: bool = False) -> Any:
    """Returns what the command prints as JSON. `maps` says whether it takes the registered mappers."""
    server = _mappers.Server()
    ours, theirs = socket.socketpair()
    with ours, theirs, tempfile.TemporaryFile() as printed, tempfile.TemporaryFile() as logged:
        mapping = [f"--op-mappers={theirs.fileno()}"] if maps and server.mappers else []
        with subprocess.Popen(
            [executable(), *command, "--json", *arguments, *mapping],
            stdin=sys.__stdin__ if is_interactive else subprocess.DEVNULL,
            stdout=printed,
            stderr=None if is_interactive else logged,
            pass_fds=[theirs.fileno()] if mapping else [],
        ) as process:
            try:
                theirs.close()
                server.serve(ours)
                status = process.wait()
            except BaseException:
                # It then ends its own children, and removes its scratch files.
                process.terminate()
                process.wait()
                raise
        printed.seek(0)
        logged.seek(0)
        output, log = printed.read(), logged.read().decode(errors="replace")
    log_lines(log)
    if server.failure is not None and status != 0:
        raise server.failure
    if status < 0:
        raise Error(f"netgraft was killed by signal {-status}")
    result = json.loads(output) if output else {"error": log.removeprefix("[!] ").strip()}
    if isinstance(result, dict) and "error" in result:
        raise_failure(result, status)
    return result
