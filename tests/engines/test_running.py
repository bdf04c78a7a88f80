"""Engines as models, and the machines that lack something. Where a GPU is needed, mock_gpu.py stands in."""

import shlex
import sys
from pathlib import Path
from types import SimpleNamespace

import onnx
import pytest

from harness.engines import build, profile, residual_network
from harness.onnx_text import saved
from harness.program import netgraft, netgraft_json, refusal
from netgraft.workers.timing_cache import merge_cache, start_cache

ROWS = profile("x", [1, 3], [2, 3], [4, 3])


def scaling(folder, factor):
    text = f"g (float[n,3] x) => (float[n,3] y) <float k = {{{factor}}}> {{ y = Mul(x, k) }}"
    return saved(text, folder, f"times{factor}.onnx")


def mocked(folder, machine="gpu"):
    words = ["env", f"MOCK={machine}", sys.executable, str(Path(__file__).with_name("mock_gpu.py"))]
    (folder / "python").write_text(f'#!/bin/sh\nexec {shlex.join(words)} "$@"\n')
    (folder / "python").chmod(0o755)
    return ["--python", folder / "python"]


def test_the_check_runs_the_engine_where_it_can(tmp_path):
    flags = ["-o", tmp_path / "model.engine", *ROWS, "--check", *mocked(tmp_path)]
    result = netgraft_json("convert", scaling(tmp_path, 2), *flags)
    assert (result["checked"], result["values_compared"], result["check"]["match"]) == ("engine", True, True)
    assert "ran the engine" in netgraft("convert", scaling(tmp_path, 3), *flags, status=1).stdout


def test_an_engine_is_inspected_run_and_compared(tmp_path):
    engine, data = tmp_path / "model.engine", ["--input-shapes", "x:[2,3]", *mocked(tmp_path)]
    build(scaling(tmp_path, 2), engine, *ROWS)
    shown = netgraft_json("inspect", engine)
    assert [(x["name"], x["shape"]) for x in shown["inputs"] + shown["outputs"]] == [("x", [None, 3]), ("y", [None, 3])]
    assert netgraft_json("run", engine, *data)["outputs"][0]["shape"] == [2, 3]
    netgraft("compare", engine, scaling(tmp_path, 2), *data)
    netgraft("compare", scaling(tmp_path, 3), engine, *data, status=1)
    assert "no profile" in netgraft("run", engine, "--input-shapes", "x:[9,3]", *data[2:], status=1).stderr
    assert "no NVIDIA driver" in netgraft("run", engine, "--python", sys.executable, status=1).stderr
    assert "no graph" in refusal(engine, tmp_path / "back.onnx")

    (tmp_path / "cut.engine").write_bytes(engine.read_bytes()[:3000])
    assert "cut off" in netgraft("inspect", tmp_path / "cut.engine", status=1).stderr

    # Another tool's engine must be loaded to show its interface.
    engine.write_bytes(engine.read_bytes().replace(b"netgraft:", b"somebody:"))
    assert netgraft_json("inspect", engine, *data[2:])["inputs"] == shown["inputs"]


@pytest.mark.parametrize(("machine", "words"), [("no driver", "GPU and its driver: CUDA"), ("8.5.2.2", "too old")])
def test_what_the_machine_lacks_is_named(machine, words, tmp_path):
    assert words in refusal(scaling(tmp_path, 2), tmp_path / "model.engine", *ROWS, *mocked(tmp_path, machine))


def test_a_refittable_engine_keeps_its_weights_beside_it(tmp_path):
    # RTX builds with the flag only where there is a GPU.
    hook = tmp_path / "hook.py"
    hook.write_text(
        "import tensorrt as t\ndef postprocess_config(b, n, config): config.clear_flag(t.BuilderFlag.REFIT)"
    )
    source, kept = residual_network(tmp_path), tmp_path / "model.engine.onnx"
    command = [source, tmp_path / "model.engine", "--refittable", "--trt-cpps", hook, "--batch-size", 1]
    for _ in range(2):
        assert build(*command)["refit_source"] == str(kept)
    netgraft(
        "convert", source, "-o", tmp_path / "same.onnx", "--target=tensorrt", "--trt-version=1.7", "--batch-size=1"
    )
    assert onnx.load(kept) == onnx.load(tmp_path / "same.onnx")
    kept.write_text("mine")
    assert "in the way" in build(*command, status=1)["error"]


def test_a_bad_timing_cache_costs_no_engine(tmp_path):
    cache = tmp_path / "timings"
    cache.write_text("no cache")
    build(
        scaling(tmp_path, 2),
        tmp_path / "model.engine",
        *ROWS,
        "--load-timing-cache",
        cache,
        "--save-timing-cache",
        cache,
    )
    assert (tmp_path / "model.engine").exists()


@pytest.mark.parametrize(("earlier", "merged"), [(b"old", b"newold"), (b"bad", None), (b"other version", None)])
def test_timings_are_merged_into_the_new_cache(earlier, merged, tmp_path):
    class Cache(bytearray):
        def combine(self, other, _):
            return other == b"old" and not self.extend(other)

        def serialize(self):
            return self

    config = SimpleNamespace(
        create_timing_cache=lambda content: None if content == b"bad" else Cache(content),
        set_timing_cache=lambda cache, _: cache != b"other version",
        get_timing_cache=lambda: Cache(b"new"),
    )
    path, result, warnings = tmp_path / "cache", tmp_path / "merged", []
    path.write_bytes(earlier)
    assert start_cache(config, str(path), warnings) == (earlier if merged else b"")
    merge_cache(config, str(path), str(result), warnings)
    assert (result.read_bytes() if result.exists() else None, len(warnings)) == (merged, 0 if merged else 2)
