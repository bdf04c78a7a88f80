"""Files that ask for too much, and names that try to be more than text. docs/limits.md states the limits."""

import ast
import io
import json
import tarfile
import zipfile

import onnx
import pytest
from onnx import TensorProto, helper

from harness.caffemodel import field
from harness.onnx_text import parse, saved, with_weights
from harness.program import ROOT, convert, modest_refusal, netgraft, refusal

HEADER = '<ir_version: 8, opset_import: ["" : 18, "local" : 1]>'


def calling(count, calls):
    """Function i calls the next one `calls` times."""
    body = " ".join(f"v{j + 1} = local.f{{0}}(v{j})" for j in range(calls))
    head = '<domain: "local", opset_import: ["" : 18, "local" : 1]>'
    functions = [f"{head} f{i} (v0) => (v{calls}) {{ {body.format(i + 1)} }}" for i in range(count)]
    last = f"{head} f{count} (x) => (y) {{ y = Sin(x) }}"
    return f"{HEADER} g (float[2] x) => (float[2] y) {{ y = local.f0(x) }} {' '.join(functions)} {last}"


def nested_loops(depth):
    body = f"v{depth} = Sin(x{depth})"
    for i in reversed(range(depth)):
        inner = f"b (int64 i{i}, bool c{i}, float[2] x{i + 1}) => (bool c{i}, float[2] v{i + 1}) {{ {body} }}"
        body = f'v{i} = Loop(n, "", x{i}) <body = {inner}>'
    return f"g (int64 n, float[2] x0) => (float[2] v0) {{ {body} }}"


def convolution(pad):
    return f"g (float[1,1,n] x, float[1,1,3] w) => (float[1,1,m] y) {{ y = Conv<pads = [{pad}, 0]>(x, w) }}"


def stating(*dims):
    model = parse("g (float[1] x) => (float[1] y) { y = Add(x, w) }")
    model.graph.initializer.append(TensorProto(name="w", data_type=TensorProto.FLOAT, dims=dims, raw_data=bytes(4)))
    return model


@pytest.mark.limit
@pytest.mark.parametrize(
    ("model", "message"),
    [
        (calling(28, 2), "more nodes than the limit"),
        (calling(3, 1).replace("Sin", "local.f0"), "recursive"),
        (calling(100, 1), "deep"),
        (nested_loops(12), "loops nest deeper"),
        (f"g (float[{','.join(['1'] * 65)}] x) => (float y) {{ y = ReduceSum<keepdims = 0>(x) }}", "rank 65"),
        (stating(*[1] * 1000), "rank 1000"),
        (stating(2**32, 2**32, 1), "not a possible shape"),
        (stating(0, 2**40, 2**40), "not a possible shape"),
        (convolution(2**63 - 1), "pads are out of range"),
        (stating(2**40), "but there are 4"),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 40 else "",
)
def test_a_model_past_a_limit(model, message, tmp_path):
    assert message in modest_refusal(saved(model, tmp_path), tmp_path / "out.onnx")


@pytest.mark.limit
def test_messages_that_nest_too_deep(tmp_path):
    graph = b""
    for _ in range(5000):
        graph = field(1, field(5, field(6, graph)))
    (tmp_path / "m.onnx").write_bytes(field(1, 8) + field(7, graph))
    assert "nest" in modest_refusal(tmp_path / "m.onnx", tmp_path / "out.onnx")


@pytest.mark.limit
def test_a_kernel_that_is_too_long_to_write_out(tmp_path):
    text = "g (float[1,1,n] x) => (float[1,1,m] y) { y = MaxPool<kernel_shape = [1073741824], dilations = [2]>(x) }"
    assert "too long" in modest_refusal(saved(text, tmp_path), tmp_path / "out.onnx", "--opset", "9")


@pytest.mark.limit
def test_a_prototxt_that_nests_too_deep(tmp_path):
    (tmp_path / "m.prototxt").write_text('input: "x" input_shape { dim: 1 }' + "layer {" * 100_000)
    assert "nest" in modest_refusal(tmp_path / "m.prototxt", tmp_path / "out.onnx")


@pytest.mark.limit
@pytest.mark.parametrize(("depth", "message"), [(70, "blocks nest more than"), (50_000, "nested too deeply")])
def test_paddle_blocks_that_nest_too_deep(depth, message, tmp_path):
    start, end = '"regions":[{"blocks":[{"args":[],"ops":[', "]}]}]"
    loops = f'{{"#":"1.while","I":[],"A":[],"O":[],{start}' * depth + f"{end}}}" * depth
    (tmp_path / "m.json").write_text(f'{{"program":{{{start}{loops}{end}}}}}')
    assert message in modest_refusal(tmp_path / "m.json", tmp_path / "out.onnx")


def test_weights_behind_a_long_chain_are_stripped(tmp_path):
    count = 100_000
    model = with_weights("g (float[4,4] x) => (float[4,4] y) { y = MatMul(x, last) }", w0=(4, 4))
    product = model.graph.node.pop()
    model.graph.node.extend(helper.make_node("Transpose", [f"w{i}"], [f"w{i + 1}"]) for i in range(count))
    product.input[1] = f"w{count}"
    model.graph.node.append(product)
    netgraft("surgeon", "weight-strip", saved(model, tmp_path), "-o", tmp_path / "out.onnx")
    assert not onnx.load(tmp_path / "out.onnx").graph.initializer[0].raw_data


@pytest.mark.limit
def test_a_zip_bomb(tmp_path):
    with zipfile.ZipFile(tmp_path / "m.keras", "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        archive.writestr("metadata.json", "{}")
        archive.writestr("model.weights.h5", "")
        with archive.open("config.json", "w") as entry:
            for _ in range(400):
                entry.write(b" " * 2**20)
    assert "would decompress to" in modest_refusal(tmp_path / "m.keras", tmp_path / "out.onnx")


def test_a_huge_constant_is_left_to_the_runtime(tmp_path):
    text = """g (float x) => (float y) <int64[2] size = {1000000, 1000000}> {
        ones = ConstantOfShape(size) all = Add(ones, x) y = ReduceSum<keepdims = 0>(all) }"""
    assert convert(saved(text, tmp_path), tmp_path / "out.onnx").ByteSize() < 1000


def test_a_model_in_a_hugging_face_cache(tmp_path):
    model = with_weights("g (float[600] x) => (float[600] y) { y = Add(x, w) }", w=(600,))
    blobs, snapshot = tmp_path / "blobs", tmp_path / "snapshots/main/onnx"
    blobs.mkdir()
    snapshot.mkdir(parents=True)
    onnx.save(model, snapshot / "model.onnx", save_as_external_data=True, location="model.onnx_data")
    for index, file in enumerate(list(snapshot.iterdir())):
        file.rename(blobs / f"{index:064}")
        file.symlink_to(f"../../../blobs/{index:064}")
    assert len(convert(snapshot / "model.onnx", tmp_path / "out.onnx").graph.initializer[0].raw_data) == 2400


NAME = "a\x1b[2J\n[!] \"'''\\<script>{x}$(b)`c`\u202e"


def test_names_stay_text(tmp_path):
    ends = [helper.make_tensor_value_info(name, TensorProto.FLOAT, [NAME]) for name in (NAME, NAME + "y")]
    for op in ("Relu", "Sigmoid"):
        graph = helper.make_graph([helper.make_node(op, [NAME], [NAME + "y"], NAME)], NAME, ends[:1], ends[1:])
        saved(
            helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 18)]), tmp_path, f"{op}.onnx"
        )
    source = tmp_path / "Relu.onnx"
    assert json.loads(netgraft("inspect", source, "--json").stdout)["inputs"][0]["name"] == NAME
    runs = [
        netgraft("inspect", source, "--show", "layers"),
        netgraft("convert", source, "-o", tmp_path / "paddle", "--to", "paddle", "-vvvv"),
        netgraft("convert", source, "-o", tmp_path / "m.onnx", "--outputs", "missing", "--inputs", "a", status=1),
        netgraft("compare", source, tmp_path / "Sigmoid.onnx", "--report", tmp_path / "report.html", status=1),
    ]
    for done in runs:
        assert "\x1b" not in done.stdout + done.stderr and '\n[!] "' not in done.stdout + done.stderr
    assert "<script>{x}" not in (tmp_path / "report.html").read_text()
    code = ast.parse((tmp_path / "paddle/x2paddle_code.py").read_text())
    assert not {"b", "c", "script"} & {node.id for node in ast.walk(code) if isinstance(node, ast.Name)}


def tar_archive():
    content = io.BytesIO()
    with tarfile.open(fileobj=content, mode="w") as archive:
        archive.add(ROOT / "examples/digits", "digits")
    return content.getvalue()


LFS = b"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 12\n"
PAGE = b"\n<!DOCTYPE html>\n<html><title>404 Not Found</title></html>"


@pytest.mark.parametrize("name", ["m.onnx", "m.pt", "m.keras", "m.h5", "m.pdmodel", "m.prototxt", "m.pb", "m.json"])
@pytest.mark.parametrize(
    ("content", "cause"),
    [(LFS, "Git LFS"), (PAGE, "HTML page"), (tar_archive(), "tar archive")],
    ids=["lfs", "page", "tar"],
)
def test_a_stand_in_for_a_model_is_named(name, content, cause, tmp_path):
    (tmp_path / name).write_bytes(content)
    assert cause in refusal(tmp_path / name, tmp_path / "out.onnx")


def test_a_zipped_saved_model(tmp_path):
    with zipfile.ZipFile(tmp_path / "m.zip", "w") as archive:
        archive.write(ROOT / "examples/digits/saved_model.pb", "digits/saved_model.pb")
    assert "unpack it" in refusal(tmp_path / "m.zip", tmp_path / "out.onnx")
