"""Every output flag of every command is aimed at every file that the command reads, and at every other output."""

import itertools
import re
import shutil
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pytest

from harness.folders import contents, scaling
from harness.program import ROOT, netgraft

# A flag that takes a path must be in one of these three. An output has the flags that it needs to take effect.
OUTPUTS = {
    "--output": "",
    "--onnx": "",
    "--save_file": "",
    "--save_dir": "",
    "--log-file": "",
    "--save-inputs": "",
    "--save-outputs": "",
    "--save-external-data": "",
    "--report": "--check",
    "--save-repro": "--check",
    "--calibration-cache": "--int8 --calibrate-from data",
    "--save-timing-cache": "--to trt",
}
# Each with the file that it is given.
INPUTS = {
    "--load-inputs": "data",
    "--load-outputs": "outputs.json",
    "--op-library": "library.txt",
    "--exclude-list": "names.txt",
    "--weights-from": "other.onnx",
    "--python": "python",
    "--load-timing-cache": "timings",
    "--plugins": "plugin.so",
    "--data-loader-script": "loader.py:load",
    "--trt-config-script": "config.py",
    "--trt-config-postprocess-script": "config_edit.py:edit",
    "--trt-network-postprocess-script": "network_edit.py",
}
# These are in the sources of COMMANDS, or are accepted and never used, or only matter past 2 GB.
OTHERS = [
    "--weights", "--external-data-dir", "--model", "--prototxt", "--weight", "--model_dir", "--saved-model",
    "--saved_model", "--graphdef", "--checkpoint", "--keras", "--save-tactic-replay", "--load-tactic-replay",
    "--combine-tensor-info", "--load-runtime", "--caffe_proto", "--project_dir", "--pretrain_model",
    "--save_calibration_file", "--output_frozen_graph", "--tflite", "--tfjs", "--load_op_libraries",
    "--external_filename", "--model_filename", "--params_filename",
]  # fmt: skip
ENGINE_FLAGS = re.compile("--trt|--plugins|--load-timing-cache")

ONNX = {"model.onnx": ["model.onnx", "weights.bin"]}
MOVED = {"moved.onnx --external-data-dir store": ["moved.onnx", "store/moved.bin"]}
PAIR = {"model.onnx other.onnx": ["model.onnx", "weights.bin", "other.onnx", "other.bin"]}
SAVED_MODEL = ["sm/saved_model.pb", "sm/fingerprint.pb", "sm/variables/variables.data-00000-of-00001"]
PADDLE = [f"pd/inference_model/model.{extension}" for extension in ("json", "pdmodel", "pdiparams")]
ANY = (
    ONNX
    | MOVED
    | {
        "sm": SAVED_MODEL,
        "sm/saved_model.pb": ["sm/variables/variables.index"],
        "pd": PADDLE,
        "pd/inference_model/model.pdmodel --weights trained": ["trained"],
        "net.prototxt": ["net.prototxt"],
    }
)


@dataclass
class Command:
    # The words that name a model, with the files that those stand for.
    sources: dict = field(default_factory=lambda: ONNX | MOVED)
    flags: str = "--output result.onnx"


SURGEON = {
    "surgeon extract": Command(),
    "surgeon insert": Command(flags="--output result.onnx --op Relu --inputs y --outputs y"),
    "surgeon remove": Command(flags="--output result.onnx --ops MatMul"),
    "surgeon merge": Command(PAIR, "--output result.onnx --connect y=x --prefix second"),
    "surgeon sanitize": Command(),
    "surgeon prune": Command(),
    "surgeon weight-strip": Command(),
    "surgeon weight-reconstruct": Command(),
}
COMMANDS = {
    "convert": Command(ANY, "--output result.onnx --to onnx"),
    "inspect": Command(ANY, ""),
    "run": Command(ANY, ""),
    "compare": Command(PAIR, ""),
    "ops": Command({"": []}, "--from caffe"),
    "completions": Command({}),
    **SURGEON,
    # They are the same code, so one source will do.
    **{f"compat polygraphy {name}": Command(PAIR if "merge" in name else ONNX, s.flags) for name, s in SURGEON.items()},
    "compat polygraphy convert": Command(ONNX | {"sm": SAVED_MODEL}, "--output result.onnx --convert-to onnx"),
    "compat polygraphy inspect model": Command(ONNX, ""),
    "compat x2paddle": Command(
        {"-f onnx --model model.onnx": ONNX["model.onnx"], "-f caffe -p net.prototxt -w trained": ["trained"]},
        "--save_dir result",
    ),
    "compat paddle2onnx": Command({"--model_dir pd/inference_model": PADDLE}, "--save_file result.onnx"),
    "compat tf2onnx": Command(
        {"--saved-model sm": SAVED_MODEL, "--saved-model sm --large_model": SAVED_MODEL}, "--output result.onnx"
    ),
    "compat create_onnx": Command({"--saved_model sm": SAVED_MODEL}, "--onnx result.onnx"),
}


def commands_below(words):
    listing = netgraft(*words, "--help").stdout.partition("SUBCOMMANDS:\n")[2].partition("\n\n")[0]
    names = re.findall(r"^  (\S+)", listing, re.M)
    return [command for name in names for command in commands_below([*words, name])] or [" ".join(words)]


def help_of(command):
    return netgraft(*command.split(), "--help", *["all"] * (command == "convert")).stdout


def path_flags(command):
    """The flags whose value is called a path, or whose name suggests one."""
    text = help_of(command)
    lines = re.findall(r"^ +(?:-\w, +)?(--[\w-]+)(?:, --[\w-]+)* (\S+)", text, re.M)
    suggestive = re.compile(r"--(save|write|dump)|(file|filename|dir|path|folder|cache)$")
    named = re.compile(r"\[?(FILE|FOLDER|PATH(?!:)|MODEL|LIBRARY|DIR)")
    return [flag for flag, value in lines if named.match(value) or suggestive.search(flag)]


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    folder = tmp_path_factory.mktemp("files")
    scaling(folder / "model.onnx", 2, "weights.bin")
    scaling(folder / "other.onnx", 3, "other.bin")
    scaling(folder / "moved.onnx", 4, "moved.bin")
    for name in ("store", "data"):
        (folder / name).mkdir()
    (folder / "moved.bin").rename(folder / "store/moved.bin")
    np.save(folder / "data/x.npy", np.ones((1, 32), np.float32))
    shutil.copytree(ROOT / "examples/digits", folder / "sm")
    netgraft("convert", folder / "model.onnx", "--to", "paddle", "-o", folder / "pd")
    shutil.copy(folder / PADDLE[2], folder / "trained")
    layer = 'layer {name: "y" type: "ReLU" bottom: "x" top: "y"}'
    (folder / "net.prototxt").write_text(f'input: "x" input_shape {{dim: 1 dim: 32}} {layer}')
    for value in INPUTS.values():
        if not (path := folder / value.partition(":")[0]).exists():
            path.write_text("# the user's\n")
    return folder


@pytest.fixture
def folder(original, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(original, tmp_path / "work"))
    return Path.cwd()


def spellings_of(file, turn):
    """A file by its own name, and by one of the others in turn."""
    yield file
    alias = Path("alias")
    if turn % 4 == 0:
        yield f"./data/../{file}" if turn % 8 else str(Path(file).absolute())
        return
    if turn % 4 == 1:
        alias.symlink_to(file)
    elif turn % 4 == 2:
        alias.hardlink_to(file)
    else:
        alias.symlink_to(".")
    yield f"alias/{file}" if alias.is_dir() else "alias"
    alias.unlink()


def aimed(command, flag, path):
    """The flags that make `flag` write to `path`."""
    needs = OUTPUTS[flag].split() if command == "convert" else []
    if (command, flag) == ("inspect", "--report") and not path.endswith(".html"):
        # A file of another extension is refused for that alone.
        Path("page.html").unlink(missing_ok=True)
        Path("page.html").symlink_to(path)
        return [flag, "page.html"]
    if flag != "--save-repro":
        return [*needs, flag, path]
    # It names a folder, so a file in that leads to the target.
    shutil.rmtree("repro", ignore_errors=True)
    Path("repro").mkdir()
    Path("repro/inputs.json").symlink_to(Path(path).absolute())
    return [*needs, flag, "repro"]


def is_allowed(flag, file, source):
    """ONNX in place."""
    return flag == "--output" and file.endswith(".onnx") and file in source.split()


def test_every_command_and_every_path_flag_is_covered():
    assert set(commands_below([])) == set(COMMANDS)
    flags = {flag for command in COMMANDS for flag in path_flags(command)}
    switches = {"--no-save-all-tensors-to-one-file", "--disable-compilation-cache"}
    assert flags - switches <= {*OUTPUTS, *INPUTS, *OTHERS}, "add the new flag to OUTPUTS or INPUTS"


@pytest.mark.parametrize("command", COMMANDS)
def test_no_output_replaces_an_input(command, folder):
    flags, setup = path_flags(command), COMMANDS[command]
    cases = [(source, file) for source, files in setup.sources.items() for file in files]
    for flag in filter(INPUTS.__contains__, flags):
        file = "data/x.npy" if flag == "--load-inputs" else INPUTS[flag].partition(":")[0]
        use = " --check" if command == "convert" and flag in ("--load-inputs", "--data-loader-script") else ""
        cases.append((f"{next(iter(setup.sources))} {flag} {INPUTS[flag]}{use}", file))
    before = contents(folder)
    force = ["--overwrite"] if "--overwrite" in help_of(command) else []
    for turn, (flag, (source, file)) in enumerate(itertools.product(filter(OUTPUTS.__contains__, flags), cases)):
        if is_allowed(flag, file, source.partition(" --")[0]) or {flag, file} == {"--save-timing-cache", "timings"}:
            continue
        for path in spellings_of(file, turn):
            words = [*command.split(), *source.split(), *setup.flags.split(), *aimed(command, flag, path), *force]
            done = netgraft(*words, status=None)
            assert all(Path(name).read_bytes() == content for name, content in before.items()), words
            # The other flags, or a cache that is only read, may stop it first.
            if flag in ("--output", "--log-file", "--report", "--save-outputs") and not ENGINE_FLAGS.search(source):
                assert done.returncode == 1 and re.search("is an input|holds the weights", done.stderr), words


def test_a_page_replaces_no_other_kind_of_file(folder):
    before = contents(folder)
    done = netgraft("inspect", "--report", "other.onnx", "model.onnx", status=2)
    assert "only an .html file" in done.stderr
    assert contents(folder) == before


@pytest.mark.parametrize("command", [name for name, setup in COMMANDS.items() if setup.sources])
def test_two_outputs_never_share_a_path_and_none_is_empty(command, folder):
    setup = COMMANDS[command]
    outputs = [flag for flag in path_flags(command) if flag in OUTPUTS]
    words = [*command.split(), *next(iter(setup.sources)).split(), *setup.flags.split()]
    Path("shared.html").write_text("the user's")
    for first, second in itertools.combinations(outputs, 2):
        # An engine has no external data.
        if {first, second} == {"--save-timing-cache", "--save-external-data"}:
            continue
        both = [*aimed(command, first, "shared.html"), *aimed(command, second, "./shared.html")]
        done = netgraft(*words, *both, status=2)
        assert re.search("would both be written|a file of its own", done.stderr), (first, second)
        assert Path("shared.html").read_text() == "the user's"
    before = contents(folder)
    for flag in outputs:
        # Without a value it has a name of its own.
        if flag != "--save-external-data":
            assert "the path is empty" in netgraft(*words, flag, "", status=2).stderr
            assert "the path is empty" in netgraft(*words, f"{flag}=", "--json", status=2).stderr
    assert contents(folder) == before
