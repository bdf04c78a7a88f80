"""What every conversion has in common: files, messages, logging and progress."""

import os
import pty
import re
import shutil
import subprocess
import time

import pytest

from harness.program import EXECUTABLE, ROOT, netgraft, netgraft_json, refusal

EXAMPLE = ROOT / "examples/digits"
PROGRAM = (EXAMPLE / "saved_model.pb").read_bytes()


def test_the_summary(tmp_path):
    target = tmp_path / "new/folders/model.onnx"
    summary = netgraft_json("convert", EXAMPLE, "-o", target)
    assert (summary["source_format"], summary["opset"], summary["bytes"]) == ("tensorflow", 18, target.stat().st_size)
    assert summary["inputs"] == [{"name": "image", "dtype": "float32", "shape": ["batch", 28, 28, 1]}]
    assert summary["outputs"] == [{"name": "scores", "dtype": "float32", "shape": ["batch", 10]}]
    assert "not compared" in netgraft("convert", EXAMPLE, "-o", target).stdout


def test_the_same_model_gives_the_same_bytes(tmp_path):
    for source, name in ((EXAMPLE, "a.onnx"), (EXAMPLE / "saved_model.pb", "b.onnx"), (f"{EXAMPLE}/", "c.onnx")):
        netgraft("convert", source, "-o", tmp_path / name)
    assert len({file.read_bytes() for file in tmp_path.iterdir()}) == 1


def test_it_needs_nothing_activated(tmp_path):
    subprocess.run([EXECUTABLE, "convert", EXAMPLE, "-o", tmp_path / "m.onnx"], env={}, check=True)
    assert (tmp_path / "m.onnx").exists()


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (None, "No such file"),
        (b"", "empty"),
        (PROGRAM[: len(PROGRAM) // 2], "truncated"),
        (PROGRAM[:-1], "truncated"),
        (b"Dear reader,\n", "no format that netgraft reads"),
        (b"version https://git-lfs.github.com/spec/v1\n", "git lfs pull"),
        (b"\x1f\x8b\x08\x00", "unpack"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_file_gets_one_message(content, cause, tmp_path):
    if content is not None:
        (tmp_path / "bad.pb").write_bytes(content)
    (message,) = refusal(tmp_path / "bad.pb", tmp_path / "m.onnx").splitlines()
    assert "bad.pb" in message
    assert cause in message


def test_a_folder_without_a_model(tmp_path):
    assert "holds no saved_model.pb, no Paddle program" in refusal(tmp_path, tmp_path / "m.onnx")


def test_a_failure_while_writing_leaves_the_old_output(tmp_path):
    shutil.copytree(EXAMPLE, tmp_path / "digits")
    (data,) = tmp_path.glob("digits/variables/*.data-*")
    content = bytearray(data.read_bytes())
    content[::100] = bytes(len(content[::100]))
    data.write_bytes(content)
    (tmp_path / "out").mkdir()
    (tmp_path / "out/m.onnx").write_text("precious")
    assert "checksum" in netgraft("convert", tmp_path / "digits", "-o", tmp_path / "out/m.onnx", status=1).stderr
    assert [file.read_text() for file in (tmp_path / "out").iterdir()] == ["precious"]


@pytest.mark.parametrize("arguments", [[], ["transmute"], ["convert", "m"], ["convert", "m", "-o", "m.txt"], ["ops"]])
def test_bad_usage(arguments):
    assert netgraft(*arguments, status=2).stderr


def test_the_list_of_operators(tmp_path):
    names = netgraft("ops", "--from", "tensorflow").stdout.splitlines()
    assert names == sorted(names) == netgraft_json("ops", "--from", "tensorflow")
    assert "Conv2D" in names
    netgraft("ops", "--from", "tensorflow", "-o", tmp_path / "names.txt")
    assert (tmp_path / "names.txt").read_text().splitlines() == names


def test_logging(tmp_path):
    def log(*flags):
        return netgraft("convert", EXAMPLE, "-o", tmp_path / "m.onnx", *flags).stderr

    assert log() == log("-v", "-q") == log("-v", "--silent") == ""
    assert all("[V] Reading" in log(*flags) for flags in (["-v"], ["-vv"], ["--verbosity", "VERBOSE"]))
    assert ".cpp:" in log("-v", "--log-format", "line-info", "no-colors")
    assert time.strftime("%Y") in log("-v", "--log-format", "timestamp")
    assert log("-v", "--log-file", tmp_path / "log.txt") == ""
    assert "[V] Reading" in (tmp_path / "log.txt").read_text()


def terminal_output(folder, delay):
    """The log is a named pipe, which holds the program up until it is opened here."""
    screen, terminal = pty.openpty()
    command = [EXECUTABLE, "convert", EXAMPLE, "-o", folder / "m.onnx", "--log-file", folder / "log"]
    with subprocess.Popen(command, stderr=terminal):
        time.sleep(delay)
        (folder / "log").read_text()
    os.write(terminal, b"$")
    shown = b""
    while not shown.endswith(b"$"):
        shown += os.read(screen, 1 << 16)
    return shown.decode()


def test_progress_shows_on_a_terminal_after_a_second(tmp_path):
    os.mkfifo(tmp_path / "log")
    # On a busy machine the program's own second starts late.
    shown = next(text for delay in (1.5, 5, 20) if "Writing" in (text := terminal_output(tmp_path, delay)))
    assert re.search(r"Writing \[[# ]+\] +\d+%", shown)
    assert shown.endswith("\r\033[K$")
