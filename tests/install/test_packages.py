"""The wheel, the tarball and the C++ library, as a user gets them."""

import os
import subprocess
import sys
import tarfile
import zipfile
from pathlib import Path

import numpy as np
import onnx
import pytest

import netgraft
from harness.one_of_each import SOURCES, save_models
from harness.onnx_text import parse, saved
from harness.program import EXECUTABLE, ROOT, assert_same, environment, run

BUILD = environment("build")
# Folding this needs ONNX Runtime, which is loaded on first use.
FOLDED = "g (float[1] x) => (float[1] y) <float[2,2] m = {1, 2, 3, 4}> { d = Det(m) y = Add(x, d) }"
LIBRARIES = {"libonnx", "onnxruntime-cpp", "libprotobuf", "hdf5", "libstdcxx", "cli11", "nlohmann_json"}
LIBRARIES |= {"libjpeg-turbo", "libpng"}


def output_of(*command, **options):
    done = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, **options)
    assert done.returncode == 0, done.stdout
    return done.stdout


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    return save_models(tmp_path_factory.mktemp("models"))


def assert_stands_alone(program, folder, models):
    """It converts outside the checkout, and the loader takes nothing from the build environment."""
    options = {"cwd": folder, "env": {"PATH": "/nowhere", "LD_DEBUG": "libs"}}
    log = output_of(program, "convert", ROOT / "examples/digits", "-o", "digits.onnx", **options)
    log += output_of(program, "convert", saved(FOLDED, folder), "-o", "folded.onnx", **options)
    assert "libonnxruntime" in log and str(BUILD) not in log
    onnx.checker.check_model(folder / "digits.onnx", full_check=True)
    assert [node.op_type for node in onnx.load(folder / "folded.onnx").graph.node] == ["Add"]
    for source in SOURCES:
        output_of(program, "convert", models / source, "-o", "installed.onnx", **options)
        output_of(EXECUTABLE, "convert", models / source, "-o", folder / "built.onnx")
        assert onnx.load(folder / "installed.onnx") == onnx.load(folder / "built.onnx"), source


def installed(requirement, folder):
    """Returns the bin folder of a new virtual environment."""
    output_of(sys.executable, "-m", "venv", folder / "venv")
    managers = ("conda", "mamba", "micromamba")
    path = [entry for entry in os.get_exec_path() if not any(Path(entry, name).exists() for name in managers)]
    # Where one lies among the system's programs, they are needed all the same.
    path = os.pathsep.join([*path, "/usr/bin", "/bin"])
    output_of(folder / "venv/bin/pip", "install", requirement, env=os.environ | {"PATH": path})
    return folder / "venv/bin"


@pytest.mark.long
def test_the_wheel(tmp_path, models):
    output_of("make", "wheel", cwd=ROOT)
    (wheel,) = (ROOT / "dist").glob(f"netgraft-{netgraft.__version__}-*.whl")
    assert wheel.stat().st_size < 60e6
    names = [Path(name) for name in zipfile.ZipFile(wheel).namelist()]
    assert {name.parts[3] for name in names if name.is_relative_to("netgraft/_bundle/licenses")} >= LIBRARIES
    programs = installed(wheel, tmp_path)
    assert_stands_alone(programs / "netgraft", tmp_path, models)
    script = "import netgraft; print(netgraft.convert('digits.onnx', 'again.onnx')['source_format'])"
    assert output_of(programs / "python", "-c", script, cwd=tmp_path, env={}) == "onnx\n"
    for command in (programs / "netgraft", "netgraft"):
        variables = {"NETGRAFT": str(command), "PATH": str(programs)}
        assert output_of(programs / "netgraft", "--version", env=variables, timeout=20).startswith("netgraft ")
        assert output_of(programs / "python", "-c", script, cwd=tmp_path, env=variables, timeout=20) == "onnx\n"
    (tmp_path / "tf2onnx").symlink_to(programs / "netgraft")
    assert "--saved-model" in output_of(tmp_path / "tf2onnx", "--help")


@pytest.mark.long
def test_pip_installs_from_git(tmp_path, models):
    assert_stands_alone(installed(f"git+file://{ROOT}", tmp_path) / "netgraft", tmp_path, models)


@pytest.mark.long
def test_the_tarball(tmp_path, models):
    output_of("make", "dist", cwd=ROOT)
    (archive,) = (ROOT / "dist").glob(f"netgraft-{netgraft.__version__}-*.tar.gz")
    with tarfile.open(archive) as opened:
        opened.extractall(tmp_path / "any where", filter="data")
    (folder,) = (tmp_path / "any where").iterdir()
    assert {path.name for path in (folder / "licenses").iterdir()} >= LIBRARIES
    assert archive.stat().st_size < 60e6
    assert_stands_alone(folder / "bin/netgraft", tmp_path, models)


def test_the_example_builds_against_the_installed_library(tmp_path):
    cmake, prefix = BUILD / "bin/cmake", tmp_path / "prefix"
    options = {"env": os.environ | {"PATH": f"{BUILD / 'bin'}:{os.environ['PATH']}"}}
    output_of(cmake, "--install", ROOT / "build", "--prefix", prefix)
    settings = [
        f"-DCMAKE_PREFIX_PATH={prefix};{BUILD}",
        f"-DCMAKE_CXX_COMPILER={next(BUILD.glob('bin/*-conda-*-g++'))}",
    ]
    output_of(cmake, "-S", ROOT / "examples/cpp", "-B", tmp_path / "build", "-G", "Ninja", *settings, **options)
    output_of(cmake, "--build", tmp_path / "build", **options)

    model = parse("""<ir_version: 8, opset_import: ["" : 18, "mine" : 1]>
        g (float[1,3] x) => (float[1,3] y) { a = mine.Affine<scale = 2.0, shift = 1.0>(x) y = Relu(a) }""")
    output_of(tmp_path / "build/edit_model", saved(model, tmp_path), tmp_path / "edited.onnx")
    assert_same(run(tmp_path / "edited.onnx", [np.float32([[-3, 5, 1]])]), [np.float32([[0, 6, 3]]), np.int64([1])])
    assert output_of(prefix / "bin/netgraft", "--version").split()[-1] == netgraft.__version__
