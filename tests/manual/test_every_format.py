"""What holds whatever the format."""

import os
import shutil
import subprocess

import pytest

from harness.one_of_each import SOURCES
from harness.program import EXECUTABLE, netgraft, refusal


def contents(folder):
    return {path.relative_to(folder): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.parametrize("source", SOURCES)
def test_the_bytes_depend_on_neither_the_run_nor_the_path(source, models, tmp_path):
    elsewhere = shutil.copytree(models, tmp_path / "my модели 模型", symlinks=True)
    for index, folder in enumerate((models, elsewhere, elsewhere)):
        # Another size of heap moves the addresses against one another.
        variables = os.environ | {"MALLOC_PERTURB_": str(index), "MALLOC_MMAP_THRESHOLD_": str(1 << (10 + index))}
        for target in (["m.onnx"], ["paddle", "--to", "paddle"]):
            command = [
                EXECUTABLE,
                "convert",
                folder / source,
                "-o",
                tmp_path / f"结果 {index}" / target[0],
                *target[1:],
            ]
            subprocess.run(command, env=variables, check=True)
    first, *others = (contents(tmp_path / f"结果 {index}") for index in range(3))
    assert len(first) >= 6 and others == [first, first]


@pytest.mark.parametrize(
    ("model", "weights"),
    [
        ("net.prototxt", "net.caffemodel"),
        ("inference.pdmodel", "inference.pdiparams"),
        ("export/inference.json", "export/inference.pdiparams"),
        ("model.json", "model.weights.h5"),
    ],
)
def test_swapped_model_and_weights(model, weights, models, tmp_path):
    assert "swapped" in refusal(models / weights, tmp_path / "m.onnx", "--weights", models / model)


@pytest.mark.parametrize(
    ("model", "weights"),
    [
        ("net.prototxt", "net.caffemodel"),
        ("det", "det/inference.pdiparams"),
        ("saved_model", "saved_model/variables/variables.data-00000-of-00001"),
        ("saved_model", "saved_model/variables/variables.index"),
        ("external.onnx", "external.onnx.data"),
    ],
)
def test_weights_that_git_lfs_did_not_fetch(model, weights, models, tmp_path):
    folder = shutil.copytree(models, tmp_path / "clone", symlinks=True)
    external = ["--save-external-data", "--external-data-size-threshold", "0"]
    netgraft("convert", folder / "model.onnx", "-o", folder / "external.onnx", *external)
    (folder / weights).write_text("version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 12\n")
    assert "git lfs pull" in refusal(folder / model, tmp_path / "m.onnx")


def test_a_saved_model_without_its_variables(models, tmp_path):
    shutil.copy(models / "saved_model/saved_model.pb", tmp_path)
    assert "variables/" in refusal(tmp_path, tmp_path / "m.onnx")


@pytest.mark.parametrize("source", SOURCES)
def test_a_model_in_a_hugging_face_cache(source, models, tmp_path):
    snapshot = shutil.copytree(models, tmp_path / "snapshots/main", ignore=shutil.ignore_patterns("venv", "examples"))
    (tmp_path / "blobs").mkdir()
    for index, name in enumerate(contents(snapshot)):
        blob = (snapshot / name).rename(tmp_path / f"blobs/{index:064}")
        (snapshot / name).symlink_to(os.path.relpath(blob, (snapshot / name).parent))
    for folder, result in ((snapshot, "linked.onnx"), (models, "plain.onnx")):
        netgraft("convert", folder / source, "-o", tmp_path / result)
    assert (tmp_path / "linked.onnx").read_bytes() == (tmp_path / "plain.onnx").read_bytes()


def test_help_is_short_and_has_topics():
    assert len(netgraft("convert", "--help").stdout.splitlines()) <= 60
    assert "--trt-version" in netgraft("convert", "--help", "tensorrt").stdout
    assert "--trt-version" not in netgraft("convert", "--help", "precision").stdout
    assert "'precision'" in netgraft("convert", "--help", "nothing", status=2).stderr
    assert "netgraft convert saved_model" in netgraft(status=2).stdout
