"""A format of one file gets all that the driver offers. tests/harness/toy_format.cpp has it."""

import json
import subprocess
import sys

import numpy as np
import onnx
import onnx.parser
import pytest

from harness.program import ROOT, assert_same, netgraft, operators_of, run

sys.path.append(str(ROOT / "scripts"))
import structure


def toy(*arguments, status=0):
    done = subprocess.run([ROOT / "build/bin/with_toy_format", *map(str, arguments)], capture_output=True, text=True)
    assert done.returncode == status, done.stderr
    return done


@pytest.fixture
def model(tmp_path):
    (tmp_path / "model.toy").write_text("toy 4\nscale 3\nrelu\nnegate\n")
    return tmp_path / "model.toy"


def test_it_converts_to_onnx_and_is_checked(model, tmp_path):
    report = json.loads(toy("convert", model, "-o", tmp_path / "out.onnx", "--check", "--json").stdout)
    assert report["check"]["match"]
    assert operators_of(onnx.load(tmp_path / "out.onnx")) == ["Mul", "Relu", "Neg"]
    assert_same(run(tmp_path / "out.onnx", [np.float32([-1, 0, 1, 2])]), [np.float32([0, 0, -3, -6])])


def test_it_is_written_with_its_flag_and_checked(model, tmp_path):
    netgraft("convert", model, "-o", tmp_path / "out.onnx", status=1)
    toy("convert", model, "-o", tmp_path / "out.onnx")
    done = toy(
        "convert", tmp_path / "out.onnx", "-o", tmp_path / "back.toy", "--toy-comment", "hi", "--check", "--json"
    )
    assert json.loads(done.stdout)["check"]["match"]
    assert (tmp_path / "back.toy").read_text() == model.read_text() + "# hi\n"


def test_its_files_are_compared(model, tmp_path):
    toy("convert", model, "-o", tmp_path / "same.toy", "--check")
    (tmp_path / "other.toy").write_text("toy 4\nscale 2\nrelu\nnegate\n")
    toy("compare", model, tmp_path / "same.toy")
    toy("compare", model, tmp_path / "other.toy", status=1)


def test_its_flag_is_in_the_help_and_applies_to_no_other_format(model, tmp_path):
    assert "--toy-comment" in toy("convert", "--help", "toy").stdout
    assert "--toy-comment" in toy("convert", model, "-o", tmp_path / "out.onnx", "--toy-comment=a", status=2).stderr
    assert "--freeze-state" in toy("convert", model, "-o", tmp_path / "out.onnx", "--freeze-state", status=1).stderr


def test_it_is_inspected_and_lists_its_operators(model):
    report = json.loads(toy("inspect", model, "--json").stdout)
    assert (report["source_format"], report["inputs"][0]["shape"]) == ("toy", [4])
    assert toy("ops", "--from", "toy").stdout.split() == ["negate", "relu", "scale"]
    assert toy("ops", "--to", "toy").stdout.split() == ["Mul", "Neg", "Relu"]


def test_what_it_lacks_is_refused_in_both_directions(model, tmp_path):
    model.write_text("toy 4\nsquare\n")
    assert "square" in toy("convert", model, "-o", tmp_path / "out.onnx", status=1).stderr
    text = '<ir_version: 8, opset_import: ["" : 18]> g (float[4] x) => (float[4] y) { y = Sin(x) }'
    onnx.save(onnx.parser.parse_model(text), tmp_path / "sin.onnx")
    assert "Sin" in toy("convert", tmp_path / "sin.onnx", "-o", tmp_path / "out.toy", status=1).stderr
    assert not (tmp_path / "out.toy").exists()


def test_lint_finds_a_format_above_the_registry_and_a_shared_private_name(tmp_path):
    private = "namespace {\nint helper(int x);\n}  // namespace\n"
    files = {"formats/toy/format.cpp": "", "cli/a.cpp": private + 'to == "toy"', "cli/b.cpp": private}
    for name, text in (files | {"driver/registry.cpp": "toy_format()"}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    assert [line.split(": ")[0] for line in structure.named_formats(tmp_path)] == ["src/cli/a.cpp:4"]
    assert ["'helper'" in line for line in structure.shared_private_names(tmp_path)] == [True]
