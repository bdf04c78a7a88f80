"""Follows the README's quick start and each guide in an empty folder, and compares what is printed.

With REWRITE_GUIDES=1 the pages get the new output. Read the difference before you commit it.
"""

import os
import re
import subprocess

import pytest

from harness.program import EXECUTABLE, ROOT, environment

# With the Python that its reader would have.
GUIDES = [
    ("README.md", "onnx"),
    ("docs/guides/debugging.md", "onnx"),
    ("docs/guides/editing.md", "onnx"),
    pytest.param("docs/guides/huggingface.md", "torch", marks=pytest.mark.long),
    ("docs/guides/phone.md", "litert"),
    ("docs/guides/pytorch.md", "torch"),
    ("docs/guides/tensorrt.md", "tensorrt"),
]
BLOCK = re.compile(r"^```(python|console)\n(.*?)^```", re.S | re.M)


def without_fractions(text):
    """Times and rounding errors differ between machines."""
    return re.sub(r"\d+\.\d+(e[-+]\d+)?|(?<=error )0\b", "#", text)


@pytest.mark.parametrize(("name", "python"), GUIDES)
def test_a_guide_prints_what_it_shows(name, python, tmp_path):
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    (tmp_path / "netgraft").symlink_to(EXECUTABLE)
    variables = os.environ | {"PATH": f"{tmp_path}:{environment(python) / 'bin'}:{os.environ['PATH']}"}

    def output_of(*command):
        streams = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
        done = subprocess.run(command, cwd=tmp_path, env=variables, text=True, **streams)
        assert done.returncode == ("MISMATCH" in done.stdout), f"{command}\n{done.stdout}"
        return done.stdout

    def followed(block):
        if block[1] == "python":
            output_of("python", "-c", block[2])
            return block[0]
        lines = re.findall(r"^\$ (.*)$", block[2], re.M)
        shown = "".join(f"$ {line}\n{output_of('bash', '-o', 'pipefail', '-c', line)}" for line in lines)
        return f"```console\n{shown}```"

    page = (ROOT / name).read_text()
    assert "```console" in page
    actual = BLOCK.sub(followed, page)
    if os.environ.get("REWRITE_GUIDES"):
        (ROOT / name).write_text(actual)
    else:
        assert without_fractions(actual) == without_fractions(page)


def test_every_guide_is_followed():
    listed = {getattr(guide, "values", guide)[0] for guide in GUIDES}
    assert {str(page.relative_to(ROOT)) for page in (ROOT / "docs/guides").glob("*.md")} <= listed
