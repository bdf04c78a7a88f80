"""Runs the commands and the Python of the README and of docs/."""

import os
import re
import shutil
import subprocess
import sys

import pytest

from harness.program import EXECUTABLE, ROOT, environment

PAGES = [*sorted(ROOT.glob("*.md")), *sorted((ROOT / "docs").rglob("*.md"))]
# tests/install builds, and the other targets are what runs this.
ELSEWHERE = ("cmake ", "make ")
# The Python that a command needs on the PATH.
PYTHONS = {r"\.engine|trt-network": "tensorrt", r"\.pdmodel.*--check": "paddle", r"run .*\.pt2": "torch"}


def blocks(language, pages=PAGES):
    return [
        pytest.param(block, id=f"{page.stem}-{index}")
        for page in pages
        for index, block in enumerate(re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.S | re.M))
    ]


def commands_in(block):
    return [line for line in block.splitlines() if not line.startswith(ELSEWHERE)]


@pytest.mark.parametrize("block", [block for block in blocks("sh") if commands_in(block.values[0])])
def test_the_commands_work(block, models, tmp_path):
    folder = shutil.copytree(models, tmp_path / "work", symlinks=True)
    (folder / "netgraft").symlink_to(EXECUTABLE)
    for line in commands_in(block):
        python = next((name for pattern, name in PYTHONS.items() if re.search(pattern, line)), "onnx")
        path = f"{folder}:{environment(python) / 'bin'}:{os.environ['PATH']}"
        done = subprocess.run(
            ["bash", "-c", line], cwd=folder, env=os.environ | {"PATH": path}, capture_output=True, text=True
        )
        assert done.returncode == 0, f"{line}\n{done.stderr}"
        # The next command is meant for a model of the reader's again.
        shutil.copy(models / "model.onnx", folder)


@pytest.mark.parametrize("block", blocks("python", [ROOT / "docs/python.md", ROOT / "docs/migrating.md"]))
def test_the_python_works(block, models, tmp_path):
    folder = shutil.copytree(models, tmp_path / "work", symlinks=True)
    subprocess.run(
        [sys.executable, "-c", block], cwd=folder, env=os.environ | {"PYTHONPATH": str(ROOT / "python")}, check=True
    )


def test_the_cpp_is_the_examples():
    example = " ".join((ROOT / "examples/cpp/edit_model.cpp").read_text().split())
    shown = [" ".join(block.values[0].split()) for block in blocks("cpp", [ROOT / "docs/cpp.md"])[1:]]
    assert shown and all(code in example for code in shown)


def old_and_new():
    return re.findall(r"^\| `(.+?)` \| `(netgraft .+?)` \|$", (ROOT / "docs/migrating.md").read_text(), re.M)


@pytest.mark.parametrize(("old", "new"), old_and_new())
def test_an_old_command_and_its_new_one_work(old, new, models, tmp_path):
    folder = shutil.copytree(models, tmp_path / "work", symlinks=True)
    through_compat = "netgraft compat " + re.sub(r"^python (-m )?(\w+)\.\w+", r"\2", old)
    path = f"{EXECUTABLE.parent}:{environment('tensorrt') / 'bin'}:{os.environ['PATH']}"
    for line in (new, through_compat):
        subprocess.run(["bash", "-c", line], cwd=folder, env=os.environ | {"PATH": path}, check=True)


def anchors_of(page):
    headings = re.findall(r"^#+ (.+)$", page.read_text(), re.M)
    return {re.sub(r"\]\(.*?\)|[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


def test_links_lead_somewhere():
    for page in PAGES:
        prose = re.sub(r"```.*?```", "", page.read_text(), flags=re.DOTALL)
        for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", prose):
            file = page.parent / target if target else page
            assert file.exists(), (page.name, target)
            assert not anchor or anchor in anchors_of(file), (page.name, anchor)


def test_the_generated_pages_are_current(tmp_path):
    subprocess.run([sys.executable, ROOT / "scripts/generate_docs.py", tmp_path], check=True)
    files = list(tmp_path.rglob("*.*"))
    assert len(files) == 4
    for file in files:
        assert file.read_text() == (ROOT / file.relative_to(tmp_path)).read_text(), "run `make docs`"
