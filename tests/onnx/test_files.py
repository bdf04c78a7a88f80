"""netgraft replaces only what it was asked to write, or wrote itself."""

import os
import shutil
import signal
import stat
import subprocess
from pathlib import Path

import numpy as np
import onnx
import pytest

from harness.folders import contents, scaling
from harness.program import EXECUTABLE, ROOT, netgraft, netgraft_json, run

PADDLE = ["--to", "paddle", "-o", "pd"]
FAILING_CHECK = ["--fp16", "--check", "--atol", "0", "--rtol", "0"]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    scaling("a.onnx", 1.2345)
    scaling("b.onnx", 2)
    return tmp_path


def factor_of(model):
    return pytest.approx(run(model, [np.ones((1, 32), np.float32)])[0][0, 0], rel=1e-3)


def refusal(*words, status=1):
    """The message of a command that must fail and change no file."""
    before = contents(Path.cwd())
    message = netgraft(*words, status=status).stderr
    assert contents(Path.cwd()) == before
    return message


@pytest.mark.parametrize("name", ["model.pdparams", "x2paddle_code.py", "inference_model/model.pdiparams.info"])
def test_a_file_of_the_users_in_a_paddle_folder_goes_only_when_asked(name):
    Path("pd/inference_model").mkdir(parents=True)
    Path("pd", name).write_text("trained")
    assert f"pd/{name} is in the way" in refusal("convert", "a.onnx", *PADDLE)
    assert "--overwrite" in refusal("compat", "x2paddle", "-f", "onnx", "-m", "a.onnx", "-s", "pd")
    netgraft("convert", "a.onnx", *PADDLE, "--overwrite")
    assert b"trained" not in contents(Path("pd")).values()


@pytest.mark.parametrize("layout", ["current", "legacy", "legacy-pytorch"])
def test_a_paddle_result_is_replaced_until_the_user_changes_it(layout):
    flags = ["--to", "paddle", "--paddle-layout", layout]
    netgraft("convert", "b.onnx", *flags, "-o", "fresh")
    netgraft("convert", ROOT / "examples/digits", *flags, "-o", "first")
    # A plain copy has other times and inodes.
    shutil.copytree("first", "pd", copy_function=shutil.copyfile)
    Path("pd/notes.txt").write_text("mine")
    netgraft("convert", "b.onnx", *flags, "-o", "pd/")
    assert contents(Path("pd")) == contents(Path("fresh")) | {"notes.txt": b"mine"}
    for name, content in contents(Path("fresh")).items():
        middle = len(content) // 2
        for changed in (content[:middle] + bytes([content[middle] ^ 1]) + content[middle + 1 :], content + b"x = 1\n"):
            Path("pd", name).write_bytes(changed)
            assert "is in the way" in refusal("convert", "a.onnx", *flags, "-o", "pd")
        Path("pd", name).write_bytes(content)


@pytest.mark.parametrize("layout", ["current", "legacy"])
def test_a_paddle_result_is_read_by_its_folder_and_takes_other_results(layout):
    netgraft("convert", "b.onnx", *PADDLE, "--paddle-layout", layout)
    for _ in range(2):
        netgraft("convert", "pd", "-o", "pd/back.onnx")
        netgraft("run", "pd", "--save-outputs", "pd/inference_model/outputs.json")
    assert factor_of("pd/back.onnx") == 2
    assert "is an input" in refusal("convert", "pd", *PADDLE, "--paddle-layout", layout, "--overwrite")


@pytest.mark.parametrize("more", [[], ["--no-save-all-tensors-to-one-file"]])
def test_external_data_stays_with_the_model_that_owns_it(more):
    flags = ["--save-external-data", "weights.bin", *more]
    for source in ("b.onnx", "a.onnx"):
        netgraft("convert", source, "-o", "out/a.onnx", *flags)
    assert "is in the way" in refusal("convert", "b.onnx", "-o", "out/b.onnx", *flags)
    assert factor_of("out/a.onnx") == 1.2345
    netgraft("convert", "b.onnx", "-o", "out/b.onnx", *flags, "--overwrite")
    # Now both name it, so neither may replace it.
    assert "another model uses it" in refusal("surgeon", "prune", "out/b.onnx", "-o", "out/b.onnx", *flags)


def test_weights_that_are_named_after_a_model_go_with_it():
    for flags in (["--no-save-all-tensors-to-one-file", "--save-external-data"], ["--save-external-data"], []):
        netgraft("convert", "a.onnx", "-o", "out/m.onnx", *flags)
        assert len(contents(Path("out"))) == (2 if flags else 1)
    netgraft("convert", "a.onnx", "-o", "out/m.onnx", "--save-external-data")
    shutil.copy("out/m.onnx", "out/backup.onnx")
    netgraft("convert", "b.onnx", "-o", "out/m.onnx")
    assert "is in the way" in refusal("convert", "b.onnx", "-o", "out/m.onnx", "--save-external-data")
    assert factor_of("out/backup.onnx") == 1.2345


def test_only_onnx_replaces_onnx_in_place():
    scaling("c.onnx", 3, "c.bin")
    in_place = ["convert", "c.onnx", "-o", "c.onnx"]
    assert "holds the weights" in refusal(*in_place, "--ignore-external-data", "--save-external-data", "c.bin")
    assert "needs the source" in refusal(*in_place, "--check", status=2)
    assert "only ONNX" in refusal(*in_place, "--to", "trt", status=2)
    netgraft(*in_place, "--save-external-data", "c.bin")
    assert factor_of("c.onnx") == 3


def test_a_repro_replaces_only_an_earlier_one():
    for _ in range(2):
        assert "To see it again" in netgraft("compare", "a.onnx", "b.onnx", "--save-repro", ".", status=1).stdout
    scaling("model.onnx", 5)
    assert "is in the way" in refusal("compare", "a.onnx", "b.onnx", "--save-repro", ".")
    assert "is an input" in refusal("compare", "model.onnx", "b.onnx", "--save-repro", ".", "--overwrite")


@pytest.mark.parametrize("flags", [[], ["--save-external-data"]])
def test_a_result_that_fails_its_check_is_kept_under_another_name(flags):
    netgraft("convert", "b.onnx", "-o", "out/m.onnx", *flags)
    good = contents(Path("out"))
    words = ["convert", "a.onnx", "-o", "out/m.onnx", *flags, *FAILING_CHECK]
    kept = netgraft_json(*words, "--report", "report.html", status=1)["output"]
    assert kept == ("out/m.failed/m.onnx" if flags else "out/m.failed.onnx")
    assert factor_of(kept) == 1.2345 and Path("report.html").exists()
    assert "out/m.failed-2" in netgraft(*words, status=1).stderr
    assert contents(Path("out")).items() > good.items()
    report = netgraft_json("convert", "a.onnx", "-o", "out/m.onnx", *flags, "--check")
    assert report["output"] == report["check"]["second"] == "out/m.onnx" and factor_of("out/m.onnx") == 1.2345


def test_a_command_that_fails_writes_none_of_its_files():
    np.save("x.npy", np.ones((1, 32), np.float32))
    flags = ["--int8", "--load-inputs", "x.npy", "--calibration-cache", "cache", "--tensor-dtypes", "missing:int8"]
    assert "missing" in refusal("convert", "a.onnx", "-o", "b.onnx", *flags)


def test_a_log_replaces_another_kind_of_file_only_on_success():
    Path("log").write_text("notes")
    assert "log is no log" in refusal("convert", "a.onnx", "-o", "c.onnx", "--outputs", "missing", "--log-file", "log")
    netgraft("convert", "a.onnx", "-o", "c.onnx", "-v", "--log-file", "log")
    assert "[V] Reading" in Path("log").read_text()
    netgraft("convert", "a.onnx", "-o", "c.onnx", "--outputs", "missing", "--log-file", "log", status=1)
    assert "missing" in Path("log").read_text()


@pytest.mark.parametrize("flags", [["-o", "m.onnx"], ["-o", "m.onnx", "--save-external-data"], PADDLE])
def test_replacing_keeps_the_mode(flags, folder):
    sources = set(contents(folder))
    netgraft("convert", "a.onnx", *flags)
    written = set(contents(folder)) - sources
    for name in written:
        Path(name).chmod(0o640)
    netgraft("convert", "b.onnx", *flags)
    assert {stat.S_IMODE(Path(name).stat().st_mode) for name in written} == {0o640}


@pytest.mark.parametrize("target", ["b.onnx", "new.onnx", "served/1/model.onnx"])
def test_a_link_is_written_through(target):
    Path("middle").symlink_to(target)
    Path("current.onnx").symlink_to("middle")
    netgraft("convert", "a.onnx", "-o", "current.onnx")
    assert Path("current.onnx").is_symlink() and factor_of(target) == 1.2345
    words = ["convert", "a.onnx", "-o", "current.onnx", "--save-external-data"]
    if "/" in target:
        assert "link into another folder" in refusal(*words)
        return
    for _ in range(2):
        netgraft(*words)
    assert Path(f"{target}.data").exists() and factor_of("current.onnx") == 1.2345


def test_a_loop_of_links_is_an_error():
    Path("loop.onnx").symlink_to("loop.onnx")
    assert "symbolic links" in refusal("convert", "a.onnx", "-o", "loop.onnx")


@pytest.mark.parametrize("flags", [[], ["--check"]])
def test_a_pipe_gets_the_model(flags):
    netgraft("convert", "a.onnx", "-o", "file.onnx")
    os.mkfifo("pipe.onnx")
    with subprocess.Popen(["cat", "pipe.onnx"], stdout=subprocess.PIPE) as reader:
        netgraft("convert", "a.onnx", "-o", "pipe.onnx", *flags)
        assert reader.stdout.read() == Path("file.onnx").read_bytes()
    assert Path("pipe.onnx").is_fifo()
    assert "device or a pipe" in refusal("convert", "a.onnx", "-o", "pipe.onnx", "--save-external-data")


@pytest.mark.parametrize("command", [["convert"], ["surgeon", "sanitize"]])
def test_standard_output_gets_the_model_and_nothing_else(command):
    netgraft(*command, "a.onnx", "-o", "file.onnx")
    expected = Path("file.onnx").read_bytes()
    Path("stdout.onnx").symlink_to("/proc/self/fd/1")
    words = [EXECUTABLE, *command, "a.onnx", "-o", "stdout.onnx"]
    assert subprocess.run(words, capture_output=True, check=True).stdout == expected
    Path("joined").write_bytes(b"before")
    with Path("joined").open("ab") as file:
        subprocess.run(words, stdout=file, check=True)
    assert Path("joined").read_bytes() == b"before" + expected and Path("stdout.onnx").is_symlink()

    reading, writing = os.pipe()
    os.close(reading)
    done = subprocess.run(words, stdout=writing, stderr=subprocess.PIPE, text=True)
    os.close(writing)
    assert done.returncode == 1 and "Broken pipe" in done.stderr


def test_x2paddle_spares_a_model_that_netgraft_did_not_write():
    netgraft("convert", "a.onnx", *PADDLE)
    words = ["compat", "x2paddle", "-f", "paddle2onnx", "-m", "pd", "-s", "out"]
    for _ in range(2):
        netgraft(*words)
    onnx.save(onnx.load("b.onnx"), "out/x2paddle_model.onnx")
    assert "is in the way" in refusal(*words)


def test_weights_stay_while_a_copy_of_the_model_names_them():
    netgraft("convert", "a.onnx", "-o", "m.onnx", "--save-external-data")
    shutil.copy("m.onnx", "v1.onnx")
    for source in ("b.onnx", "m.onnx"):
        assert "m.onnx.data is in the way" in refusal("convert", source, "-o", "m.onnx", "--save-external-data")
    netgraft("convert", "b.onnx", "-o", "m.onnx")
    assert factor_of("v1.onnx") == 1.2345


def test_nothing_beside_a_source_is_removed():
    scaling("e.onnx", 3, "e.onnx.data")
    Path("other").mkdir()
    shutil.copy("e.onnx.data", "other")
    netgraft("convert", "e.onnx", "-o", "e.onnx", "--external-data-dir", "other")
    assert Path("e.onnx.data").exists()


def test_weights_are_not_written_through_a_link_into_another_folder():
    netgraft("convert", "a.onnx", "-o", "m/m.onnx", "--save-external-data")
    Path("m/m.onnx.data").rename("far.data")
    Path("m/m.onnx.data").symlink_to("../far.data")
    assert "another folder" in refusal("convert", "b.onnx", "-o", "m/m.onnx", "--save-external-data")


def test_new_weights_are_as_private_as_their_model():
    Path("a.onnx").chmod(0o600)
    netgraft("convert", "a.onnx", "-o", "a.onnx", "--save-external-data")
    assert stat.S_IMODE(Path("a.onnx.data").stat().st_mode) == 0o600


def test_a_read_only_file_stays():
    Path("b.onnx").chmod(0o444)
    as_a_user = ["setpriv", "--bounding-set=-dac_override"] if os.geteuid() == 0 else []
    done = subprocess.run([*as_a_user, EXECUTABLE, "convert", "a.onnx", "-o", "b.onnx"], capture_output=True, text=True)
    assert done.returncode == 1 and "b.onnx is read-only" in done.stderr
    assert factor_of("b.onnx") == 2


def test_another_paddle_layout_replaces_the_whole_result():
    netgraft("convert", "a.onnx", *PADDLE, "--log-file", "pd/log.txt")
    Path("pd/log.txt").unlink()
    netgraft("convert", "b.onnx", *PADDLE, "--paddle-layout", "legacy")
    netgraft("convert", "b.onnx", "--to", "paddle", "-o", "fresh", "--paddle-layout", "legacy")
    assert contents(Path("pd")) == contents(Path("fresh"))


def test_a_failed_result_takes_no_name_of_another_output():
    netgraft("convert", "a.onnx", "-o", "b.onnx", *FAILING_CHECK, "--report", "b.failed.onnx", status=1)
    assert factor_of("b.failed-2.onnx") == 1.2345


def test_a_reader_that_has_gone_leaves_no_scratch(folder):
    reader, writer = os.pipe()
    os.close(reader)
    before = sorted(folder.iterdir())
    # The first message comes once the result waits in its scratch folder.
    command = [EXECUTABLE, "convert", "a.onnx", "-o", "b.onnx", *FAILING_CHECK, "-q", "--report", "report.html"]
    assert subprocess.run(command, stdout=writer, stderr=writer).returncode == -signal.SIGPIPE
    os.close(writer)
    assert not list(folder.glob(".netgraft-*")) and set(before) <= set(folder.iterdir())


@pytest.mark.parametrize(
    ("data", "flags", "message"),
    [
        (1, ["--calibration-cache", "b.onnx", "--calibrate-from", "data"], "b.onnx is not a calibration cache"),
        (1, ["--calibration-cache", "short", "--calibrate-from", "cache"], "line 2"),
        (np.nan, ["--calibration-cache", "new"], "has NaN in 'x'"),
        (1e300, [], "which float32 can't"),
    ],
)
def test_bad_calibration_changes_no_file(data, flags, message):
    np.save("x.npy", np.full((1, 32), data, np.float64))
    Path("short").write_text("TRT-100000-MinMaxCalibration\nx: 3bfde")
    assert message in refusal("convert", "a.onnx", "-o", "q.onnx", "--int8", "--load-inputs", "x.npy", *flags)


def test_a_folder_of_data_tells_what_it_leaves_out():
    Path("data/more").mkdir(parents=True)
    for name in ("data/0.npy", "data/more/1.npy"):
        np.save(name, np.ones((1, 32), np.float32))
    netgraft("run", "a.onnx", "--load-inputs", "data", "--save-outputs", "data/out.json")
    assert "'more/', 'out.json'" in netgraft("run", "a.onnx", "--load-inputs", "data").stderr
