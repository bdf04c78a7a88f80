"""Runs every linter, or with --fix the formatters: lint.py [--fix] [FILE...]. `make lint` supplies the environment.

clang-tidy is the slow one, so a file that passed is not checked again until it or a header of ours that it includes
changes.
"""

import argparse
import functools
import hashlib
import json
import os
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from structure import named_formats, shared_private_names

ROOT = Path(__file__).resolve().parent.parent
TOOLS = Path(sys.executable).parent
CACHE = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache")) / "netgraft" / "lint"
INCLUDE = re.compile(r'^#include [<"](.+)[>"]', re.MULTILINE)


def passes(tool: str, *arguments: str | Path) -> bool:
    done = subprocess.run([TOOLS / tool, *arguments], cwd=ROOT, capture_output=True, text=True)
    if done.returncode:
        print(done.stdout + done.stderr, flush=True)
    return done.returncode == 0


@functools.cache
def with_includes(file: Path) -> frozenset[Path]:
    found = {file}
    for name in INCLUDE.findall(file.read_text()):
        for folder in (ROOT / "src", ROOT / "include", file.parent):
            if (header := folder / name.replace(".pb.h", ".proto")).is_file():
                found |= with_includes(header)
    return frozenset(found)


def is_tidy(entry: dict[str, str]) -> bool:
    # The command and the tools' folder name both environments, whose names follow their content.
    key = hashlib.sha256(f"{TOOLS} {entry['command']}".replace(str(ROOT), "").encode())
    for file in [ROOT / ".clang-tidy", *sorted(with_includes(Path(entry["file"])))]:
        key.update(file.read_bytes())
    stamp = CACHE / key.hexdigest()
    if not stamp.exists() and passes("clang-tidy", "--quiet", "-p", "build/lint", entry["file"]):
        stamp.touch()
    return stamp.exists()


def project_files() -> list[Path]:
    command = ["git", "ls-files", "--cached", "--others", "--exclude-standard"]
    names = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, check=True).stdout.splitlines()
    return [ROOT / name for name in names if (ROOT / name).exists()]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--fix", action="store_true")
    parser.add_argument("files", nargs="*", type=Path)
    options = parser.parse_args()
    files = [file.resolve() for file in options.files] or project_files()
    cpp = [file for file in files if file.suffix in (".cpp", ".hpp")]
    python = [file for file in files if file.suffix == ".py"]
    if options.fix:
        results = [not cpp or passes("clang-format", "-i", *cpp)]
        if python:
            results += [passes("ruff", "format", *python), passes("ruff", "check", "--fix", *python)]
        return 0 if all(results) else 1

    CACHE.mkdir(parents=True, exist_ok=True)
    complaints = named_formats() + shared_private_names()
    for complaint in complaints:
        print(complaint, flush=True)
    results = [not complaints, not cpp or passes("clang-format", "--dry-run", "--Werror", *cpp)]
    if workflows := [file for file in files if file.parent.name == "workflows"]:
        results.append(passes("actionlint", *workflows))
    if python:
        results += [passes("ruff", "format", "--diff", *python), passes("ruff", "check", *python)]
        results.append(passes("mypy", "--cache-dir", CACHE / "mypy"))
    subprocess.run([ROOT / "scripts/build", "--preset", "lint", "lint_inputs"], check=True, stdout=subprocess.DEVNULL)
    entries = json.loads((ROOT / "build/lint/compile_commands.json").read_text())
    with ThreadPoolExecutor(int(os.environ.get("JOBS", os.cpu_count() or 1))) as pool:
        results += pool.map(is_tidy, [entry for entry in entries if Path(entry["file"]).resolve() in cpp])
    print(f"lint: {results.count(False)} of {len(results)} checks failed")
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
