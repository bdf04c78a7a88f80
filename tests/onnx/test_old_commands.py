"""Polygraphy's command lines on ONNX files, links that are named after a tool, and completions."""

import argparse
import subprocess

import numpy as np
import onnx
import pytest
from polygraphy.tools.convert import Convert

from harness.drop_in import assert_interchangeable
from harness.onnx_text import random_inputs, saved, with_weights
from harness.program import EXECUTABLE, assert_same, netgraft, operators_of
from harness.surgeon import polygraphy, polygraphy_flags

MODEL = with_weights(
    "g (float[N,4] x) => (float[N,300] y) { t = Transpose(w) p = MatMul(x, t) r = Relu(p) y = Tanh(r) }", w=(300, 4)
)


@pytest.mark.parametrize(
    "line",
    [
        "convert",
        "convert --convert-to onnx --model-type onnx --opset 11 --input-shapes x:[2,4]",
        "convert --shape-inference --onnx-outputs p y",
        "convert --shape-inference --onnx-outputs mark all --onnx-exclude-outputs t r",
        "convert --save-external-data weights.bin",
        "surgeon sanitize --fold-constants",
        "surgeon extract --outputs r:auto",
    ],
)
def test_polygraphy_gives_the_same_files_interface_and_values(line, tmp_path):
    words = line.split()
    split = 2 if words[0] == "surgeon" else 1
    arguments = [*words[:split], saved(MODEL, tmp_path), *words[split:], "-o"]
    ours, theirs = tmp_path / "ours/m.onnx", tmp_path / "theirs/m.onnx"
    theirs.parent.mkdir()
    netgraft("compat", "polygraphy", *arguments, ours)
    polygraphy(*arguments, theirs)
    result = assert_interchangeable(ours, theirs, random_inputs(MODEL), assert_same)
    assert operators_of(result) == operators_of(onnx.load(theirs))
    assert {path.name for path in ours.parent.iterdir()} == {path.name for path in theirs.parent.iterdir()}


def test_fp_to_fp16_keeps_the_interface(tmp_path):
    netgraft("compat", "polygraphy", "convert", saved(MODEL, tmp_path), "--fp-to-fp16", "-o", tmp_path / "half.onnx")

    def as_halves(ours, theirs):
        np.testing.assert_allclose(ours[0], theirs[0], atol=4e-3)

    result = assert_interchangeable(tmp_path / "half.onnx", MODEL, random_inputs(MODEL), as_halves)
    assert result.graph.initializer[0].data_type == onnx.TensorProto.FLOAT16


@pytest.mark.parametrize("show", [[], ["--show", "layers", "attrs"]])
def test_inspect_model_has_polygraphys_lines(show, tmp_path):
    arguments = ["inspect", "model", saved(MODEL, tmp_path), *show]
    ours = " ".join(netgraft("compat", "polygraphy", *arguments).stdout.split())
    theirs = [" ".join(line.split()) for line in polygraphy(*arguments).splitlines() if line.startswith("    ")]
    assert len(theirs) > 5
    assert [line for line in theirs if line not in ours] == []


def known_flags(*command):
    return set(netgraft("compat", "polygraphy", *command, "--help").stdout.replace(",", " ").split())


def test_every_flag_of_the_original_is_known():
    assert set(
        Convert().setup_parser(argparse.ArgumentParser().add_subparsers())._option_string_actions
    ) <= known_flags("convert")
    for name in ("extract", "insert", "sanitize", "prune", "weight-strip", "weight-reconstruct"):
        assert polygraphy_flags(name) <= known_flags("surgeon", name)


@pytest.mark.parametrize("flag", ["--fp16", "--opset=13", "--sparse-weights", "--freeze-graph", "--seed=3"])
def test_a_flag_without_effect_gets_a_notice(flag, tmp_path):
    log = netgraft("compat", "polygraphy", "convert", saved(MODEL, tmp_path), flag, "-o", tmp_path / "m.onnx").stderr
    assert f"{flag.partition('=')[0]} is not needed" in log


@pytest.mark.parametrize(("flag", "name"), [("--save-tactics=t.json", "tactic replay"), ("--model-type=uff", "UFF")])
def test_a_refusal_names_the_feature(flag, name, tmp_path):
    done = netgraft(
        "compat", "polygraphy", "convert", saved(MODEL, tmp_path), flag, "-o", tmp_path / "m.engine", status=1
    )
    assert name in done.stderr


@pytest.mark.parametrize("tool", ["polygraphy", "x2paddle", "paddle2onnx", "tf2onnx", "create_onnx", "create_onnx.py"])
def test_a_link_stands_for_the_tool(tool, tmp_path):
    (tmp_path / tool).symlink_to(EXECUTABLE)
    shown = subprocess.check_output([tmp_path / tool, "--help"], text=True)
    assert shown == netgraft("compat", tool.removesuffix(".py"), "--help").stdout


@pytest.mark.parametrize(
    ("line", "offered"),
    [
        ("netgraft con", "convert"),
        ("netgraft surgeon sani", "sanitize"),
        ("netgraft convert m.onnx --input-sh", "--input-shapes"),
    ],
)
def test_bash_completes_commands_and_flags(line, offered):
    script = f"""{netgraft("completions", "bash").stdout}
    COMP_WORDS=({line}); COMP_CWORD={len(line.split()) - 1}; _netgraft; echo "${{COMPREPLY[@]}}" """
    assert subprocess.check_output(["bash", "-c", script], text=True).split() == [offered]
