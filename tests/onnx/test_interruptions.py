"""Death, a full disk and a shrinking source, at every call that changes a file; and signals."""

import itertools
import os
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

from harness.onnx_text import saved, with_weights
from harness.program import EXECUTABLE, ROOT, netgraft

TARGETS = {
    "one file": "-o out/m.onnx",
    "external data": "-o out/m.onnx --save-external-data",
    "a file for each tensor": "-o out/m.onnx --save-external-data --no-save-all-tensors-to-one-file",
    "paddle": "-o out --to paddle",
    "paddle 1": "-o out --to paddle --paddle-layout legacy",
}


def network(width):
    text = "g (float[1,64] x) => (float[1,64] y) { h = MatMul(x, a) r = Relu(h) y = MatMul(r, b) }"
    return with_weights(text, a=(64, width), b=(width, 64))


def visible(folder):
    files = (path for path in folder.rglob("*") if path.is_file() and "/.netgraft" not in str(path))
    return {str(path.relative_to(folder)): path.read_bytes() for path in files}


def disturbed(source, flags, failure, at):
    variables = {"LD_PRELOAD": ROOT / "build/libfailing_calls.so", "FAILURE": failure, "FAIL_AT": at, "SHRINK": source}
    environment = os.environ | {name: str(value) for name, value in variables.items()}
    return subprocess.run([EXECUTABLE, "convert", source, *flags], env=environment, capture_output=True, text=True)


@pytest.mark.parametrize("failure", ["kill", "full"])
@pytest.mark.parametrize("target", TARGETS)
def test_the_result_is_wholly_the_old_one_or_the_new_one(target, failure, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    flags, out = TARGETS[target].split(), tmp_path / "out"
    source = saved(network(200), tmp_path, "new.onnx")
    netgraft("convert", source, *flags)
    new = visible(out)
    shutil.rmtree(out)
    netgraft("convert", saved(network(100), tmp_path, "old.onnx"), *flags)
    old = visible(out)
    out.rename("old")
    for at in itertools.count(1):
        shutil.copytree("old", out)
        done = disturbed(source, flags, failure, at)
        if done.returncode == 0:
            break
        if failure == "full":
            assert (done.returncode, visible(out) == old) == (1, True)
            assert "No space left" in done.stderr and not list(out.rglob(".netgraft*"))
        else:
            assert done.returncode == 137 and visible(out) in (old, new), at
            netgraft("convert", source, *flags)
            assert visible(out) == new and not list(out.rglob(".netgraft*"))
            assert not any(path.is_symlink() for path in out.rglob("*"))
        shutil.rmtree(out)
    assert at > 2 and visible(out) == new
    assert not any(path.is_symlink() for path in out.rglob("*"))


@pytest.mark.parametrize("flags", ["-o out/m.onnx", "-o out/m.onnx --fp16", "-o out --to paddle"])
def test_a_source_that_shrinks_gives_a_message(flags, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    done = disturbed(saved(network(2000), tmp_path), flags.split(), "shrink", 1)
    assert done.returncode == 1 and "model.onnx shrank or changed" in done.stderr
    assert visible(tmp_path / "out") == {}


@pytest.mark.parametrize(("output", "is_flushed"), [("model.onnx", True), ("other.onnx", False)])
def test_what_replaces_the_source_is_flushed_first(output, is_flushed, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    source = saved(network(100), tmp_path)
    before = source.read_bytes()
    done = disturbed(source, ["-o", output, "--fp16"], "flush", 1)
    assert (done.returncode, "Input/output error" in done.stderr) == (is_flushed, is_flushed)
    assert source.read_bytes() == before


# It starts a process of its own, says who both are, and never yields.
STUCK_LOADER = """
import os, subprocess, time
def load_data():
    child = subprocess.Popen(["sleep", "600" if os.environ["STARTS_CHILD"] else "0"])
    with open("ready", "w") as pipe:
        pipe.write(f"{os.getpid()} {child.pid}")
    time.sleep(600)
"""


def has_ended(process):
    for _ in range(600):
        try:
            if Path(f"/proc/{process}/stat").read_text().rpartition(")")[2].split()[0] == "Z":
                return True
        except OSError:
            return True
        time.sleep(0.05)
    return False


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGKILL])
def test_a_signal_leaves_no_process_and_no_scratch(number, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("TMPDIR", str(tmp_path / "tmp"))
    # Nothing can end a grandchild once netgraft is killed outright.
    monkeypatch.setenv("STARTS_CHILD", "" if number == signal.SIGKILL else "yes")
    Path("tmp/.netgraft-backup").mkdir(parents=True)
    Path("loader.py").write_text(STUCK_LOADER)
    os.mkfifo("ready")
    source = saved(network(100), tmp_path)
    flags = ["-o", "out/m.onnx", "--check", "--data-loader-script", "loader.py", "--python", sys.executable]

    def scratch():
        return list(tmp_path.rglob(".netgraft-scratch-*"))

    def heed_signals():
        for ignored in (signal.SIGINT, signal.SIGHUP):
            signal.signal(ignored, signal.SIG_DFL)

    with subprocess.Popen([EXECUTABLE, "convert", source, *flags], preexec_fn=heed_signals) as process:
        children = Path("ready").read_text().split()
        in_use = scratch()
        netgraft("convert", source, "-o", "out/other.onnx")
        assert {path.parent.name for path in in_use} == {"out", "tmp"} and scratch() == in_use
        process.send_signal(number)
    assert process.returncode == -number and all(map(has_ended, children))
    assert bool(scratch()) == (number == signal.SIGKILL)
    netgraft("convert", source, "-o", "out/other.onnx")
    assert not scratch() and list(visible(tmp_path / "out")) == ["other.onnx"] and Path("tmp/.netgraft-backup").exists()
