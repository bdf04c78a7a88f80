"""What survives reading and writing, and which files are refused."""

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper

from harness.onnx_text import parse, saved, with_weights
from harness.program import assert_same, convert, netgraft, operators_of, refusal, run, shape_of
from harness.surgeon import Surgeon, weights_of

SMALL_TYPES = [
    "FLOAT8E4M3FN",
    "FLOAT8E4M3FNUZ",
    "FLOAT8E5M2",
    "FLOAT8E5M2FNUZ",
    "FLOAT8E8M0",
    "FLOAT4E2M1",
    "INT4",
    "UINT4",
]


def annotate(item):
    item.doc_string = f"About {getattr(item, 'name', 'it')}."
    item.metadata_props.add(key="source", value="line 1")


def sparse(name):
    values, indices = numpy_helper.from_array(np.float32([5]), name), numpy_helper.from_array(np.int64([2]))
    return helper.make_sparse_tensor(values, indices, [4])


def everything():
    model = with_weights(
        """<ir_version: 12, opset_import: ["" : 24, "com.example" : 3, "local" : 1], producer_name: "someone",
            producer_version: "1.2", domain: "org.models", model_version: 7>
        all (float[N,4] x, bool flag, seq(float[2]) list, map(int64, float) table, float[4] default)
            => (float[N,4] y, seq(float[2]) same, float[rows,4] other)
            <float[N,found] opaque, float[N,4] scaled, float[2,2] reshaped, float[4] w> {
            [literal] k = Constant <value = float[4] {1,2,3,4}> ()
            number = Constant <value_float = 1.5> ()
            [call] scaled = local.Scale <by = 2.0> (x)
            [dead] idle = Identity(k)
            [custom] opaque, , sizes = com.example.Thing <mode = "a", ks = [1,2]> (scaled, , table, thin)
            reshaped = Reshape(w, sizes)
            other = Relu(opaque)
            same = Identity(list)
            y = If(flag) <then_branch = t () => (float[N,4] r) { r = Add(x, w) },
                          else_branch = e () => (float[N,4] s) { s = Add(x, default) }>
        }
        <domain: "local", opset_import: ["" : 24]> Scale <by> (a) => (b) {
            factor = Constant <value_float : float = @by> ()
            b = Mul(a, factor)
        }""",
        default=(4,),
        w=(4,),
        words=np.array(["a", "é"], object),
        empty=np.zeros((0, 3), np.int32),
        complex=np.complex64([1j]),
        **{name: np.ones(5, helper.tensor_dtype_to_np_dtype(getattr(TensorProto, name))) for name in SMALL_TYPES},
    )
    graph = model.graph
    graph.sparse_initializer.append(sparse("thin"))
    graph.node[0].attribute[0].t.CopyFrom(numpy_helper.from_array(np.float32([1, 2, 3, 4]), "literal"))
    graph.node[4].attribute.extend(
        [
            helper.make_attribute("kind", helper.make_tensor_type_proto(1, [2])),
            helper.make_attribute("tensors", [numpy_helper.from_array(np.int32([1]))]),
            helper.make_attribute("holes", sparse("holes")),
            helper.make_attribute("none", [], attr_type=onnx.AttributeProto.FLOATS, doc_string="Empty."),
        ]
    )
    graph.quantization_annotation.add(tensor_name="x").quant_parameter_tensor_names.add(key="SCALE_TENSOR", value="w")
    graph.input[0].type.denotation = "TENSOR"
    graph.input[0].type.tensor_type.shape.dim[0].denotation = "DATA_BATCH"
    parts = [*graph.input, *graph.output, *graph.value_info, *graph.initializer, *graph.node, *model.functions]
    for item in (model, graph, graph.node[0].attribute[0].t, graph.node[-1].attribute[0].g, *parts):
        annotate(item)
    return model


def canonical(message):
    """Without fields that are present but empty, and with value infos in one order."""
    for field, value in message.ListFields():
        if field.message_type is not None:
            for item in value if field.is_repeated else [value]:
                canonical(item)
        elif not field.is_repeated and value in ("", b""):
            message.ClearField(field.name)
    if isinstance(message, onnx.GraphProto):
        message.value_info.sort(key=lambda info: info.name)
    return message


@pytest.mark.parametrize(
    "command",
    ["convert --no-optimize", "surgeon sanitize", "surgeon sanitize --no-shape-inference", "surgeon prune"],
)
def test_nothing_is_lost(tmp_path, command):
    model = everything()
    words = command.split()
    verbs = [word for word in words if not word.startswith("-")]
    netgraft(*verbs, saved(model, tmp_path), "-o", tmp_path / "out.onnx", *words[len(verbs) :])
    result = onnx.load(tmp_path / "out.onnx")
    # Inference may add value infos.
    stated = {info.name for info in model.graph.value_info}
    for owner in (result.graph, *result.functions):
        for info in [info for info in owner.value_info if info.name not in stated]:
            owner.value_info.remove(info)
    assert str(canonical(result)) == str(canonical(model))


@pytest.mark.parametrize(
    "name", [*SMALL_TYPES, "FLOAT", "DOUBLE", "FLOAT16", "BFLOAT16", "INT8", "UINT32", "UINT64", "BOOL"]
)
def test_typed_fields_keep_their_values(tmp_path, name):
    model = parse("g (float x) => (float y) { y = Neg(x) }", opset=24)
    model.graph.initializer.append(helper.make_tensor("w", getattr(TensorProto, name), [3], [1, 2, 4]))
    result = convert(saved(model, tmp_path), tmp_path / "out.onnx", "--no-optimize")
    assert weights_of(result)["w"].tobytes() == weights_of(model)["w"].tobytes()


def test_labels_of_sizes_go_when_the_inputs_change(tmp_path):
    model = "g (float[N,4] x) => (float[N,4] y) <float[N,4] a> { a = Neg(x)  y = Abs(a) }"
    result = convert(saved(model, tmp_path), tmp_path / "out.onnx", "--no-optimize", "--input-shapes", "x:[-1,4]")
    assert shape_of(result.graph.value_info[0]) == [None, 4]


def test_sparse_initializers_follow_their_readers(tmp_path):
    model = parse("g (float[4] x) => (float[4] y) { a = Neg(x)  y = MyPlugin(a, thin) }")
    model.graph.sparse_initializer.append(sparse("thin"))
    surgeon = Surgeon(tmp_path)
    assert not surgeon(model, "extract --outputs a:auto").graph.sparse_initializer
    result = surgeon(model, f"merge {saved(model, tmp_path, 'b.onnx')} --connect y=x", check=False)
    names = [tensor.values.name for tensor in result.graph.sparse_initializer]
    assert len(set(names)) == 2 and names == [node.input[1] for node in result.graph.node if node.op_type == "MyPlugin"]


@pytest.mark.parametrize("command", [["convert"], ["surgeon", "sanitize"]])
def test_a_plugin_and_an_old_ir_version_stay_while_the_rest_is_simplified(tmp_path, command):
    model = """<ir_version: 6, opset_import: ["" : 11]>
        g (float[2] x) => (float[2] y) <float[2] w = {1,4}> {
            before = Sqrt(w)  a = Add(x, before)
            [plugin] p = MyPlugin <size = 3> (a)
            after = Neg(w)  y = Mul(p, after) }"""
    flags = ["--fold-constants"] if "sanitize" in command else []
    netgraft(*command, saved(model, tmp_path), "-o", tmp_path / "out.onnx", *flags)
    result = onnx.load(tmp_path / "out.onnx")
    assert (result.ir_version, result.opset_import) == (6, parse(model).opset_import)
    assert operators_of(result) == ["Add", "MyPlugin", "Mul"]
    assert canonical(result.graph.node[1]) == canonical(parse(model).graph.node[2])


def test_an_interface_without_ranks_is_kept(tmp_path):
    model = parse("g (float[] x) => (float[] y) { y = Neg(x) }")
    done = netgraft("convert", saved(model, tmp_path), "-o", tmp_path / "out.onnx")
    assert "rank of 'x', 'y' is unknown" in done.stderr
    assert_same(run(tmp_path / "out.onnx", [np.float32([[1]])]), [np.float32([[-1]])])


@pytest.fixture
def external(tmp_path):
    """A model with its weights, those of a Constant too, in weights.bin."""
    model = with_weights(
        "g (float[1,33] x) => (float[1,33] y) { a = MatMul(x, v)  b = MatMul(a, w)  y = MatMul(b, k) }",
        v=(33, 33),
        w=(33, 33),
    )
    model.graph.node.insert(0, helper.make_node("Constant", [], ["k"], value=model.graph.initializer[0]))
    path = tmp_path / "models" / "model.onnx"
    path.parent.mkdir()
    onnx.save(model, path, save_as_external_data=True, location="weights.bin", convert_attribute=True)
    return path


def results_of(path):
    return run(path, [np.ones((1, 33), np.float32)])


def entries_of(path):
    graph = onnx.load(path, load_external_data=False).graph
    return [{entry.key: entry.value for entry in tensor.external_data} for tensor in graph.initializer]


@pytest.mark.parametrize("command", [["convert"], ["surgeon", "sanitize"]])
def test_saving_again_and_over_the_input_changes_nothing(external, command):
    expected, sizes = results_of(external), set()
    other = external.parent.parent / "out" / external.name
    for target in (other, other, external, external):
        netgraft(*command, external, "-o", target, "--save-external-data", "weights.bin")
        sizes.add((target.stat().st_size, (target.parent / "weights.bin").stat().st_size))
        assert all(int(entry["offset"]) % 4096 == 0 for entry in entries_of(target))
        assert_same(results_of(target), expected)
    assert len(sizes) == 1
    assert sorted(path.name for path in external.parent.iterdir()) == ["model.onnx", "weights.bin"]


def test_a_failed_write_over_the_input_leaves_it_intact(external):
    before = {path: path.read_bytes() for path in external.parent.iterdir()}
    # Only validation, which runs while the weights are written, finds that `axis` has the wrong type.
    flags = ["--op", "Softmax", "--inputs", "a", "--outputs", "a", "--attrs", "axis=last"]
    done = netgraft(
        "surgeon", "insert", external, "-o", external, *flags, "--save-external-data", "weights.bin", status=1
    )
    assert "not be valid ONNX" in done.stderr
    assert {path: path.read_bytes() for path in external.parent.iterdir()} == before


@pytest.mark.parametrize("command", [["convert"], ["surgeon", "prune"]])
def test_the_weights_of_an_input_that_stays_are_never_replaced(external, command):
    weights = external.parent / "weights.bin"
    before = weights.read_bytes()
    for flags in (
        ["-o", external.parent / "other.onnx", "--save-external-data", "weights.bin"],
        ["-o", weights, *(["--to", "onnx"] if command == ["convert"] else [])],
    ):
        assert "holds the weights of the model that was read" in netgraft(*command, external, *flags, status=1).stderr
    assert weights.read_bytes() == before


def test_flags_for_external_data(external, tmp_path):
    expected, surgeon = results_of(external), Surgeon(tmp_path)
    surgeon(external, "sanitize --save-external-data --no-save-all-tensors-to-one-file")
    assert len({entry["location"] for entry in entries_of(surgeon.output)}) == 2
    assert_same(results_of(surgeon.output), expected)
    surgeon(external, "sanitize --external-data-path w.bin --external-data-size-threshold 1M")
    assert entries_of(surgeon.output) == [{}, {}]

    (external.parent / "weights.bin").rename(tmp_path / "weights.bin")
    surgeon(external, f"sanitize --external-data-dir {tmp_path}")
    assert_same(results_of(surgeon.output), expected)
    surgeon(external, "sanitize --fold-constants --ignore-external-data")
    assert entries_of(surgeon.output) == entries_of(external)
    assert_same(results_of(surgeon.output), expected)


def with_entry(path, key, value):
    model = onnx.load(path, load_external_data=False)
    next(entry for entry in model.graph.initializer[0].external_data if entry.key == key).value = value
    path.write_bytes(model.SerializeToString())
    return path


def test_missing_and_short_external_data_are_named(external, tmp_path):
    weights = external.parent / "weights.bin"
    weights.write_bytes(weights.read_bytes()[:5000])
    assert "initializer 'w': external data 'weights.bin': the file is truncated" in refusal(
        external, tmp_path / "o.onnx"
    )
    weights.unlink()
    assert "weights.bin is missing" in refusal(external, tmp_path / "o.onnx")


@pytest.mark.parametrize("location", ["../outside.bin", "sub/../../outside.bin", "{folder}/outside.bin", "link.bin"])
def test_external_data_outside_the_folder_is_refused(external, tmp_path, location):
    (tmp_path / "outside.bin").write_bytes((external.parent / "weights.bin").read_bytes())
    (external.parent / "link.bin").symlink_to(tmp_path / "outside.bin")
    location = location.format(folder=tmp_path)
    message = refusal(with_entry(external, "location", location), tmp_path / "o.onnx")
    assert f"initializer 'v': external data '{location}': it lies outside the model's folder" in message


@pytest.mark.parametrize(("key", "value"), [("offset", "-1"), ("offset", "9" * 18), ("length", "12"), ("length", "x")])
def test_impossible_offsets_and_lengths_are_refused(external, tmp_path, key, value):
    assert "initializer 'v'" in refusal(with_entry(external, key, value), tmp_path / "o.onnx")


def test_external_data_is_not_written_outside_the_folder(external, tmp_path):
    refusal(external, tmp_path / "out" / "o.onnx", "--save-external-data", "../w.bin", status=2)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("{ [loop] a = Add(x, y)  y = Neg(a) }", "cycle through node 'loop'"),
        ("{ [own] y = Add(x, y) }", "cycle through node 'own'"),
        (
            "<bool c = {1}> { [branch] y = If(c) <then_branch = t () => (float[2] r) { r = Neg(y) },"
            " else_branch = e () => (float[2] s) { s = Neg(x) }> }",
            "cycle through node 'branch'",
        ),
        ("{ a = Neg(x)  a = Abs(x)  y = Neg(a) }", "'a' is given to two tensors"),
        ("{ x = Constant <value_float = 1.0> ()  y = Neg(x) }", "'x' is given to two tensors"),
        ("<float w = {1}, float w = {2}> { y = Add(x, w) }", "'w' is given to two initializers"),
        ("{ [reader] y = Add(x, ghost) }", "node 'reader' (Add): nothing produces the tensor 'ghost'"),
        ("{ a = Neg(x) }", "nothing produces the tensor 'y'"),
        ("<float[2] w = {1}> { y = Add(x, w) }", "initializer 'w'"),
    ],
)
def test_broken_graphs_are_refused_by_name(tmp_path, text, expected):
    source = saved(f"g (float[2] x) => (float[2] y) {text}", tmp_path)
    assert expected in refusal(source, tmp_path / "o.onnx")
    assert expected in Surgeon(tmp_path).refusal(source, "sanitize")
    assert expected in netgraft("inspect", source, status=1).stderr


def test_a_truncated_file_is_refused_wherever_it_ends(tmp_path):
    whole = with_weights("g (float[4] x) => (float[4] y) { y = Add(x, w) }", w=(4,)).SerializeToString()
    for size in range(len(whole)):
        (tmp_path / "cut.onnx").write_bytes(whole[:size])
        message = refusal(tmp_path / "cut.onnx", tmp_path / "o.onnx")
        assert "cut.onnx" in message and any(word in message for word in ("truncated", "corrupt", "empty"))


def test_damaged_files_never_crash(tmp_path):
    whole = everything().SerializeToString()
    rng = np.random.default_rng(0)
    for _ in range(100):
        damaged = bytearray(whole)
        damaged[rng.integers(len(whole))] = rng.integers(256)
        (tmp_path / "bad.onnx").write_bytes(damaged)
        for command in (["inspect", "--show", "layers", "attrs", "weights"], ["convert", "-o", tmp_path / "o.onnx"]):
            done = netgraft(command[0], tmp_path / "bad.onnx", *command[1:], status=None)
            assert done.returncode in (0, 1) and "internal error" not in done.stderr
