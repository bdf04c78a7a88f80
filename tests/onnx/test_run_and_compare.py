"""`run`, `compare`, and `convert --check` on ONNX sources."""

import subprocess
import sys
from html.parser import HTMLParser
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import numpy_helper
from polygraphy.comparator import RunResults
from polygraphy.json import load_json

from harness.onnx_text import parse, saved
from harness.program import checked, netgraft, netgraft_json, run

RNG = np.random.default_rng(0)
WEIGHTS = {name: RNG.normal(0, 0.3, (4, 4, 3, 3)).astype(np.float32) for name in ("a", "b", "c")}
PAIR = "g (float[n,3] x, int64[n] k) => (float[n,3] y, int64[n] m) { y = Tanh(x) m = Add(k, k) }"


def network(folder, name, pads="1, 1, 1, 1", scale=1.0, middle="middle", **weights):
    model = parse(f"""g (float[n,4,h,w] x) => (float[n,4,h,w] y) {{
        t = Conv<pads = [1, 1, 1, 1]>(x, a) u = Relu(t) v = Conv<pads = [{pads}]>(u, b) s = Add(v, u)
        z = Conv<pads = [1, 1, 1, 1]>(s, c) y = Mul(z, scale) }}""")
    values = WEIGHTS | weights | {"scale": np.float32(scale)}
    model.graph.initializer.extend(numpy_helper.from_array(value, key) for key, value in values.items())
    model.graph.node[2].name = middle
    return saved(model, folder, name)


SHAPES = ["--input-shapes", "x:[2,4,6,6]"]


def polygraphy(*arguments):
    command = [Path(sys.executable).with_name("polygraphy"), *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True)


def test_run_gives_statistics_and_latency(tmp_path):
    x = RNG.normal(size=(5, 3)).astype(np.float32)
    np.savez(tmp_path / "set.npz", k=np.arange(5), x=x)
    result = netgraft_json("run", saved(PAIR, tmp_path), "--load-inputs", tmp_path / "set.npz", "--warm-up", 1)
    y, m = result["outputs"]
    assert (y["name"], y["shape"], m["max"]) == ("y", [5, 3], 8)
    wanted = [function(np.tanh(x)) for function in (np.min, np.max, np.mean, np.std)]
    np.testing.assert_allclose([y[key] for key in ("min", "max", "mean", "std")], wanted, rtol=1e-5)
    assert result["median_seconds"] > 0


def test_a_folder_of_arrays_is_read_in_order(tmp_path):
    (tmp_path / "data").mkdir()
    for number in (10, 2):
        np.save(tmp_path / f"data/{number}_first.npy", np.full((1, 3), number, np.float32))
        np.save(tmp_path / f"data/{number}_second.npy", np.int64([number]))
    (tmp_path / "data/notes.txt").write_text("not data")
    netgraft("run", saved(PAIR, tmp_path), "--load-inputs", tmp_path / "data", "--save-outputs", tmp_path / "out.json")
    ((_, results),) = RunResults.load(tmp_path / "out.json").items()
    assert [result["m"][0] for result in results] == [4, 20]


def test_polygraphy_reads_our_files_and_we_read_its(tmp_path):
    model = saved(PAIR, tmp_path)
    data = ["--input-shapes", "x:[2,3]", "k:[2]", "--val-range", "k:[3,9]", "--iterations", 2, "--seed", 5]
    ours, theirs = ([tmp_path / f"{who}_in.json", tmp_path / f"{who}_out.json"] for who in ("our", "their"))
    netgraft("run", model, *data, "--save-inputs", ours[0], "--save-outputs", ours[1])
    done = polygraphy("run", model, "--onnxrt", "--load-inputs", ours[0], "--load-outputs", ours[1])
    assert done.returncode == 0 and "2/2" in done.stdout, done.stdout
    data[1:3] = ["x:[2,3]", "k:[3]"]
    assert (
        polygraphy("run", model, "--onnxrt", *data, "--save-inputs", theirs[0], "--save-outputs", theirs[1]).returncode
        == 0
    )
    assert netgraft_json("compare", model, "--load-inputs", theirs[0], "--load-outputs", theirs[1])["match"]
    other = saved(PAIR.replace("Tanh", "Sigmoid"), tmp_path, "other.onnx")
    netgraft("compare", other, "--load-inputs", theirs[0], "--load-outputs", theirs[1], status=1)
    assert polygraphy("run", other, "--onnxrt", "--load-inputs", ours[0], "--load-outputs", ours[1]).returncode == 1


def test_strings_are_saved(tmp_path):
    words = np.array(["é", "", "日本語"])
    np.save(tmp_path / "x.npy", words)
    model = saved("g (string[n] x) => (string[n] y) { y = Identity(x) }", tmp_path)
    netgraft("run", model, "--load-inputs", tmp_path / "x.npy", "--save-inputs", tmp_path / "in.json")
    np.testing.assert_array_equal(load_json(tmp_path / "in.json")[0]["x"], words)


@pytest.mark.parametrize("scale", [1e-6, 1.0, 1e6])
def test_a_wrong_padding_fails_at_any_scale(scale, tmp_path):
    right = network(tmp_path, "right.onnx", scale=scale)
    netgraft("convert", right, "-o", tmp_path / "simple.onnx")
    assert netgraft_json("compare", right, tmp_path / "simple.onnx", *SHAPES)["match"]
    wrong = network(tmp_path, "wrong.onnx", "2, 2, 0, 0", scale)
    first = netgraft_json("compare", right, wrong, *SHAPES, status=1)["first_difference"]
    assert (first["node"], first["op"], first["tensor"]) == ("middle", "Conv", "v")


def test_the_tolerance_suits_the_precision(tmp_path):
    right, wrong = network(tmp_path, "right.onnx"), network(tmp_path, "wrong.onnx", "2, 2, 0, 0")
    for source in (right, wrong):
        netgraft("convert", source, "-o", source.with_suffix(".half.onnx"), "--fp16")
    result = netgraft_json("compare", right, right.with_suffix(".half.onnx"), *SHAPES)
    assert (result["precision"], result["outputs"][0]["error"] > 1e-4) == ("float16", True)
    result = netgraft_json("compare", right, wrong.with_suffix(".half.onnx"), *SHAPES, status=1)
    assert result["first_difference"]["node"] == "middle"


@pytest.mark.parametrize(
    "flags",
    [
        "--atol 0.05",
        "--atol 0.2",
        "--rtol 0.02",
        "--rtol y:0.2 --atol 0",
        "--atol 0.01 --check-error-stat max",
        "--atol 0.02 --check-error-stat mean",
        "--atol 0.005 --check-error-stat y:mean",
        "--atol 0 --rtol 0 --check-error-stat median",
        "--atol 0.01 --check-error-stat quantile --error-quantile 0.8",
        "--atol 0.01 --check-error-stat quantile",
    ],
)
def test_tolerances_mean_what_they_do_in_polygraphy(flags, tmp_path):
    """One element in ten is off by 0.1."""
    text = "g (float[10] x) => (float[10] y) <float[10] c = {%s,1,1,1,1,1,1,1,1,1}> { y = Add(x, c) }"
    first, second = saved(text % 1, tmp_path, "a.onnx"), saved(text % 1.1, tmp_path, "b.onnx")
    netgraft("run", second, "--save-outputs", tmp_path / "b.json")
    stored = ["--load-outputs", tmp_path / "b.json", *flags.split()]
    wanted = polygraphy("run", first, "--onnxrt", *stored)
    assert "Accuracy Summary" in wanted.stdout
    netgraft("compare", first, *stored, status=wanted.returncode)


def test_non_finite_values(tmp_path):
    root = saved("g (float[4] x) => (float[4] y) { y = Sqrt(x) }", tmp_path)
    guarded = saved("g (float[4] x) => (float[4] y) { t = Relu(x) y = Sqrt(t) }", tmp_path, "guarded.onnx")
    data = ["--val-range", "[-1,1]"]
    netgraft("compare", root, root, *data)
    assert "NaN" in netgraft("compare", root, root, *data, "--validate", status=1).stdout
    assert "in only one" in netgraft("compare", root, guarded, *data, status=1).stdout
    assert "NaN" in netgraft("run", root, *data, "--validate", status=1).stderr


def test_the_repro_is_one_node_and_shows_the_difference(tmp_path):
    right, wrong = network(tmp_path, "right.onnx"), network(tmp_path, "wrong.onnx", b=WEIGHTS["b"] * 1.01)
    netgraft("compare", wrong, right, *SHAPES, "--save-repro", tmp_path / "repro", status=1)
    model, inputs, outputs = (tmp_path / "repro" / name for name in ("model.onnx", "inputs.json", "outputs.json"))
    assert [node.name for node in onnx.load(model).graph.node] == ["middle"]
    again = netgraft_json("compare", model, "--load-inputs", inputs, "--load-outputs", outputs, status=1)
    assert again["outputs"][0]["error"] == pytest.approx(0.01 / 1.01, rel=1e-3)


def test_a_renamed_tensor_is_not_blamed(tmp_path):
    """Tools keep the name of a tensor whose value they change, and make up for it later."""
    text = """g (float[8] x) => (float[8] y) <float k = {%s}> {
        [scaling] t = Mul(x, k) u = Div(t, k) [last] v = %s(u) y = Neg(v) }"""
    first, second = saved(text % (2, "Tanh"), tmp_path, "a.onnx"), saved(text % (4, "Sin"), tmp_path, "b.onnx")
    assert netgraft_json("compare", first, second, status=1)["first_difference"]["node"] == "last"


def test_inner_tensors_come_in_bounded_batches(tmp_path):
    steps = " ".join(f"t{i + 1} = Neg(t{i})" for i in range(60))
    text = "g (float[4000000] t0) => (float[4000000] y) { %s [last] u = %s(t60) y = Neg(u) }"
    first, second = saved(text % (steps, "Abs"), tmp_path, "a.onnx"), saved(text % (steps, "Neg"), tmp_path, "b.onnx")
    measure = """import resource, subprocess, sys
subprocess.run(sys.argv[1:])
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"""
    command = [sys.executable, "-c", measure, netgraft("--version").args[0], "compare", first, second]
    lines = subprocess.run(command, capture_output=True, text=True).stdout.splitlines()
    assert "'last'" in lines[-2]
    # Each side's tensors take 976 MB together.
    assert int(lines[-1]) < 700_000


class Page(HTMLParser):
    def __init__(self, file):
        super().__init__()
        self.tags, self.text = [], ""
        self.feed(file.read_text())

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        assert not {"src", "href", "onload"} & dict(attributes).keys()

    def handle_data(self, data):
        self.text += data


def test_the_report_keeps_names_as_text(tmp_path):
    name = '</title><script>alert("x")</script><img src=x onload=y>&amp;'
    right, wrong = network(tmp_path, "<i>.onnx", middle=name), network(tmp_path, "b.onnx", "0, 0, 2, 2", middle=name)
    netgraft("compare", right, wrong, *SHAPES, "--report", tmp_path / "page.html", status=1)
    page = Page(tmp_path / "page.html")
    # The drawing has its data and its code.
    assert not {"img", "i", "link"} & set(page.tags) and page.tags.count("script") == 2
    assert f"The first node that differs is {name} (Conv)" in page.text
    assert (page.tags.count("circle"), page.tags.count("svg"), page.tags.count("table")) == (6, 2, 3)


def test_open_sizes_are_checked_at_two(tmp_path):
    source = network(tmp_path, "source.onnx")
    assert checked(source, tmp_path)["input_sets"] == ["x: float32[1,4,64,64]", "x: float32[2,4,96,96]"]
    assert checked(source, tmp_path, "--check-shapes", "x:[3,4,5,6]")["input_sets"] == ["x: float32[3,4,5,6]"]
    assert "not compared" in netgraft("convert", source, "-o", tmp_path / "plain.onnx").stdout


@pytest.mark.parametrize(
    "flags",
    [
        ["--batch-size", 3],
        ["--rename", "x=image", "y=x"],
        ["--inputs", "u", "--outputs", "s"],
        ["--opset", 11],
        ["--fp16"],
    ],
)
def test_a_changed_interface_is_checked(flags, tmp_path):
    model = onnx.load(network(tmp_path, "source.onnx"))
    for info in (*model.graph.input, *model.graph.output):
        for dim, size in zip(info.type.tensor_type.shape.dim, (2, 4, 6, 6), strict=True):
            dim.dim_value = size
    assert checked(saved(model, tmp_path), tmp_path, *flags)["match"]


def test_an_output_that_ignores_the_input_gets_a_warning(tmp_path):
    source = saved("g (float[4] x) => (float[4] y, float[4] z) { n = Neg(x) y = Relu(n) z = Sin(x) }", tmp_path)
    done = netgraft("convert", source, "-o", tmp_path / "result.onnx", "--check")
    assert "'y' doesn't depend on the inputs" in done.stderr


def test_an_optimisation_that_is_to_blame_is_named(tmp_path):
    """Folding a batch norm into the weights rounds differently, which tolerances of 0 show."""
    model = parse("""g (float[2,4,5,5] x) => (float[2,4,3,3] y)
        <float[4] some = {0.3,0.7,0.9,1.1}, float[4] zero = {0,0,0,0}> {
        t = Conv(x, w) [norm] u = BatchNormalization(t, some, zero, zero, some) y = Relu(u) }""")
    model.graph.initializer.append(numpy_helper.from_array(WEIGHTS["a"], "w"))
    source, exact = saved(model, tmp_path), ["--atol", 0, "--rtol", 0]
    result = checked(source, tmp_path, *exact, status=1)
    (blamed,) = result["blamed_passes"]
    assert f"--skip-passes {blamed}" in result["notes"][0]
    assert result["first_difference"]["tensor"] == "u"
    assert checked(source, tmp_path, *exact, "--skip-passes", blamed)["match"]
    x = np.full((2, 4, 5, 5), 0.1, np.float32)
    np.testing.assert_array_equal(run(tmp_path / "checked.onnx", [x]), run(source, [x]))


def test_a_precision_that_is_to_blame_is_named(tmp_path):
    text = """g (float[9,2] x) => (float[9,2] y) <float[2,2] k = {3001,1,2,3003}> {
        s = Tanh(x) t = MatMul(s, k) y = Sin(t) }"""
    assert "--keep-fp32" in " ".join(checked(saved(text, tmp_path), tmp_path, "--fp16", status=1)["notes"])


@pytest.mark.parametrize(
    "arguments",
    ["compare M", "compare M M --load-outputs x.json", "compare M M --atol -1", "convert M -o M --check"],
)
def test_bad_usage(arguments, tmp_path):
    model = saved(PAIR, tmp_path)
    netgraft(*(model if word == "M" else word for word in arguments.split()), status=2)


def test_inputs_of_another_layout_are_named(tmp_path):
    first = saved("g (float[1,3,8,8] x) => (float[1,3,8,8] y) { y = Relu(x) }", tmp_path, "first.onnx")
    netgraft("convert", first, "-o", tmp_path / "second.onnx", "--layout", "nhwc")
    assert "but float32[1,8,8,3] in" in netgraft("compare", first, tmp_path / "second.onnx", status=1).stderr


def test_a_crash_of_the_runtime_is_an_error(tmp_path):
    text = "g (float[n,5] x) => (float[n,2] y, int64[n,2] i) <int64[1] k = {2}> { y, i = TopK(x, k) }"
    done = netgraft("run", saved(text, tmp_path), "--input-shapes", "x:[0,5]", status=1)
    assert "ONNX Runtime crashed on this model" in done.stderr


def test_an_empty_constant_does_not_crash_the_folding(tmp_path):
    text = "g () => (float[0,2] y, int64[0,2] i) <float[0,5] x = {}, int64[1] k = {2}> { y, i = TopK(x, k) }"
    netgraft("convert", saved(text, tmp_path), "-o", tmp_path / "out.onnx")
    assert len(onnx.load(tmp_path / "out.onnx").graph.output) == 2
