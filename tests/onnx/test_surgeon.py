"""extract, insert, remove, merge and sanitize."""

import json
import re

import numpy as np
import onnx
import pytest

from harness.onnx_text import parse, random_inputs, saved, structure, with_weights
from harness.program import assert_same, netgraft, operators_of, run, shape_of
from harness.surgeon import Surgeon, names_of, polygraphy_flags, weights_of

CHAIN = """
chain (float[N,4] x, float[N,4] z) => (float[N,4] y) <float[4] bias = {1,2,3,4}> {
    [first] a = Relu(x)
    [second] b = Add(a, bias)
    [third] c = Sigmoid(b)
    [fourth] y = Mul(c, z)
}"""

CAPTURES = """
g (float[2] x, bool flag) => (float[2] y, float[2] other) <float[2] w = {3,4}, float[2] unused = {5,6}> {
    a = Neg(x)
    hidden = Identity(a)
    y = If(flag) <then_branch = t () => (float[2] r) { r = Mul(hidden, w) },
                  else_branch = e () => (float[2] s) { s = Abs(hidden) }>
    other = Add(x, unused)
}"""

PLUGIN = """
g (float[N,4] x) => (float[N,4] y) { a = Relu(x)  b = MyPlugin(a)  c = Neg(b)  y = Abs(c) }"""

# Only a run shows the rank of `shaped`.
RUN_TIME_RANK = """
g (float[N,6] x, int64[K] sizes) => (float y) {
    positive = Abs(sizes)
    shaped = Expand(x, positive)
    y = ReduceSum <keepdims = 0> (shaped)
}"""


@pytest.fixture
def surgeon(tmp_path):
    return Surgeon(tmp_path)


def interface(model):
    infos = [*model.graph.input, *model.graph.output]
    return [(info.name, info.type.tensor_type.elem_type, shape_of(info)) for info in infos]


def assert_same_values(result, source):
    inputs = random_inputs(result)
    assert_same(run(result, inputs), run(source, inputs))


@pytest.mark.parametrize(
    "command",
    [
        "extract --inputs a:auto:auto --outputs c:auto",
        "extract --inputs a:[2,4]:FLOAT32 --outputs c:float32 b:AUTO --force-fallback-shape-inference"
        " --model-inputs x:[2,4] z:[2,4]",
        "extract --inputs z:auto:auto c:auto:auto",
        "extract --outputs b:auto",
        "extract --inputs a:auto:auto --outputs c:auto --force-fallback-shape-inference",
        "insert --op LeakyRelu --name leak --inputs a --outputs c --attrs alpha=0.25",
        "insert --op Tanh --inputs b --outputs b",
        "insert --op Tanh --inputs x --outputs x",
        "insert --op Sub --inputs z a --outputs y",
        "sanitize",
        "sanitize --outputs mark all",
        "sanitize --outputs mark all --exclude-outputs a c",
        "sanitize --outputs b",
        "sanitize --outputs b --cleanup --toposort",
        "sanitize --override-input-shapes x:[7,4] z:[7,4]",
        "sanitize --override-inputs x:[batch,4] z:['batch',4] --no-onnxruntime-shape-inference",
        "sanitize --force-fallback-shape-inference",
    ],
)
def test_gives_what_polygraphy_gives(surgeon, command):
    ours, theirs = surgeon(CHAIN, command), surgeon.theirs(CHAIN, command)
    assert interface(ours) == interface(theirs)
    wiring = [[(n.op_type, n.input, n.output, n.attribute) for n in model.graph.node] for model in (ours, theirs)]
    assert wiring[0] == wiring[1]
    assert names_of(ours.graph.initializer) == names_of(theirs.graph.initializer)
    assert_same_values(ours, theirs)


@pytest.mark.parametrize("command", ["extract", "insert", "sanitize", "prune", "weight-strip", "weight-reconstruct"])
def test_takes_every_flag_of_polygraphy(command):
    ours = set(re.findall(r"-[\w-]+", netgraft("surgeon", command, "--help").stdout))
    assert polygraphy_flags(command) - ours == set()


def test_prints_a_banner_and_both_summaries(tmp_path):
    done = netgraft("surgeon", "extract", saved(CHAIN, tmp_path), "-o", tmp_path / "b.onnx", "--outputs", "a:auto")
    assert re.fullmatch(r"Original Model:\n.*4 Node\(s\).*New Model:\n.*1 Node\(s\) ----\n\n", done.stdout, re.S)
    assert re.fullmatch(r"\[I] RUNNING \| Command: .*\n\[I] PASSED \| Runtime: [\d.]+s \| Command: .*\n", done.stderr)
    failed = netgraft("surgeon", "prune", tmp_path / "none.onnx", "-o", tmp_path / "c.onnx", status=1)
    assert failed.stderr.splitlines()[-1].startswith("[E] FAILED | Runtime")
    quiet = netgraft("surgeon", "prune", tmp_path / "b.onnx", "-o", tmp_path / "c.onnx", "--silent")
    assert quiet.stdout + quiet.stderr == ""


def test_json_describes_the_model_before_and_after(tmp_path):
    output = tmp_path / "b.onnx"
    done = netgraft("surgeon", "remove", saved(CHAIN, tmp_path), "-o", output, "--ops", "Add", "--json")
    report = json.loads(done.stdout)
    assert (report["output"], report["bytes"]) == (str(output), output.stat().st_size)
    assert [(model["nodes"], model["parameters"]) for model in (*report["before"], report["after"])] == [(4, 4), (3, 0)]


@pytest.mark.parametrize(
    ("command", "expected"),
    [
        ("extract --inputs bais:auto:auto", "no tensor 'bais'; the nearest names are .*'bias'"),
        ("extract --outputs bia:auto", "no tensor 'bia'; the nearest names are 'bias'"),
        ("extract --inputs a:auto:auto", "also depend on 'z'.*z:auto:auto"),
        ("extract --inputs a:auto:auto a:auto:auto", "'a' is named twice"),
        ("extract --inputs a:[2,5]:auto --outputs b:auto", "with these inputs: node 'second'"),
        ("extract --outputs b:int32", "'b' is float32, not int32"),
        ("extract --force-fallback-shape-inference --model-inputs xx:[1,4]", "no input 'xx'.*'x'"),
        ("extract --force-fallback-shape-inference --model-inputs x:[1,5]", r"input 'x': shape \[1, 5] doesn't fit"),
        ("insert --op Relu --inputs bia --outputs c", "nearest names are 'bias'"),
        ("insert --op Relu --inputs c --outputs a", "cycle"),
        ("insert --op Relu --inputs z --outputs x", "'x' is an input"),
        ("insert --op Relu --inputs a --outputs c --attrs alpha=1", "no attribute 'alpha'"),
        ("insert --op Gelu --inputs a --outputs c", "at opset 18"),
        ("remove --nodes secnod", "no node 'secnod'; the nearest names are 'second'"),
        ("remove --ops relu", "nearest operators are 'Relu'"),
        ("remove --nodes first --keep-input 1", "'first' .* no input 1"),
        ("sanitize --outputs bia", "nearest names are 'bias'"),
        ("sanitize --exclude-outputs y", "no output is left"),
        ("sanitize --override-input-shapes x:[1,5]", "with these input shapes: node 'second'"),
        ("sanitize --set-unbounded-dds-upper-bound bia:5", "nearest names are 'bias'"),
    ],
)
def test_refuses_by_name(surgeon, command, expected):
    assert re.search(expected, surgeon.refusal(CHAIN, command))


@pytest.mark.parametrize(
    "command",
    [
        "extract --inputs a:[1,x:auto",
        "extract --val-range [1]",
        "extract --load-inputs a.json --data-loader-script b.py",
        "insert --op Relu --inputs a",
        "insert --op Relu --inputs a --outputs b --attrs alpha",
        "remove",
        "sanitize --override-input-shapes x",
        "sanitize --partitioning none",
        "sanitize --fold-size-threshold big",
    ],
)
def test_malformed_arguments_exit_with_2(surgeon, command):
    surgeon.refusal(CHAIN, command, status=2)


def test_extract_prefers_the_stored_shape(surgeon):
    model = CHAIN.replace("<float[4] bias", "<float[rows,4] a, float[4] bias")
    assert shape_of(surgeon(model, "extract --inputs a:auto:auto --outputs b:auto").graph.input[0]) == ["rows", 4]


def test_extract_leaves_no_shape_of_the_old_inputs_behind(surgeon):
    model = "g (float[1,4] x) => (float[1,4] y) <float[1,4] b> { a = Relu(x)  b = Neg(a)  y = Abs(b) }"
    result = surgeon(model, "extract --inputs a:[-1,4]:float32")
    assert [shape_of(info) for info in (*result.graph.value_info, *result.graph.output)] == [[None, 4]] * 2


def test_extract_runs_the_model_only_when_inference_fails(surgeon):
    surgeon(CHAIN, "extract --inputs b:auto:auto --outputs c:auto")
    assert "[W]" not in surgeon.log
    result = surgeon(
        RUN_TIME_RANK, "extract --inputs shaped:auto:auto --model-inputs x:[5,6] sizes:[3] --val-range [1,1]"
    )
    assert shape_of(result.graph.input[0]) == [1, 5, 6]
    assert "dynamic sizes may become fixed" in surgeon.log


def test_extract_runs_a_large_model_from_a_scratch_file(surgeon):
    model = with_weights("g (float[N,2048] x) => (float[N,2560] y) { h = MatMul(x, w)  y = Relu(h) }", w=(2048, 2560))
    result = surgeon(model, "extract --inputs h:auto:auto --force-fallback-shape-inference --model-inputs x:[3,2048]")
    assert interface(result) == [("h", 1, [3, 2560]), ("y", 1, [3, 2560])]
    assert sorted(path.name for path in surgeon.folder.iterdir()) == ["model.onnx", "result.onnx"]


def test_extract_works_around_a_plugin(surgeon):
    assert operators_of(surgeon(PLUGIN, "extract --outputs a:auto --force-fallback-shape-inference")) == ["Relu"]
    result = surgeon(PLUGIN, "extract --inputs b:[N,4]:float32 --outputs c:auto")
    assert interface(result) == [("b", 1, ["N", 4]), ("c", 1, ["N", 4])]
    assert "the run to find the type or shape of 'b' failed" in surgeon.refusal(PLUGIN, "extract --inputs b:auto:auto")
    result = surgeon(PLUGIN, "extract --outputs b:float32", check=False)
    assert not result.graph.output[0].type.tensor_type.HasField("shape")
    assert "rank of 'b' is unknown" in surgeon.log


def test_extract_counts_what_only_a_branch_reads(surgeon):
    result = surgeon(CAPTURES, "extract --outputs y:auto")
    assert (operators_of(result), names_of(result.graph.initializer)) == (["Neg", "Identity", "If"], ["w"])
    result = surgeon(CAPTURES, "extract --inputs hidden:auto:auto flag:auto:auto --outputs y:auto")
    assert operators_of(result) == ["If"]
    assert_same(run(result, [np.float32([1, 2]), True]), [np.float32([3, 8])])
    assert "'x'" in surgeon.refusal(CAPTURES, "extract --inputs flag:auto:auto --outputs y:auto")


def test_extract_cuts_at_one_output_of_several_and_at_weights(surgeon):
    model = """g (float[4] x) => (float[2] y) <float[2] w = {1,1}> {
        a, b = Split <num_outputs = 2> (x)  c = Sub(a, b)  y = Mul(c, w) }"""
    result = surgeon(model, "extract --inputs x:auto:auto b:auto:auto w:auto:auto")
    assert_same(run(result, map(np.float32, ([5, 6, 7, 8], [1, 1], [2, 3]))), [np.float32([8, 15])])


def test_extract_keeps_defaults_as_inputs_unless_inputs_are_listed(surgeon):
    model = "g (float[2] x, float[2] w = {1,2}) => (float[2] y) { a = Neg(x)  y = Add(a, w) }"
    assert names_of(surgeon(model, "extract").graph.input) == ["x", "w"]
    result = surgeon(model, "extract --inputs a:auto:auto")
    assert (names_of(result.graph.input), names_of(result.graph.initializer)) == (["a"], ["w"])


def test_insert_at_an_output_keeps_its_name_and_updates_its_type(surgeon):
    result = surgeon(CHAIN, "insert --op ArgMax --inputs y --outputs y --attrs axis=1 keepdims=0")
    assert interface(result)[-1] == ("y", onnx.TensorProto.INT64, ["N"])
    assert result.graph.node[-1].input == ["y_polygraphy_surgeon_insert_output"]


def test_insert_reads_attributes_as_polygraphy_does(surgeon):
    command = "insert --op Plug --inputs a --outputs c --attrs i=-3 f=1e-3 s=text q='53' is=[0,1] fs=[1.5,2.0] ss=[a,b]"
    ours, theirs = surgeon(CHAIN, command, check=False), surgeon.theirs(CHAIN, command)
    assert ours.graph.node[1].attribute == theirs.graph.node[1].attribute
    result = surgeon(CHAIN, "insert --op Elu --inputs a --outputs c --attrs alpha=2")
    assert result.graph.node[1].attribute[0].f == 2


def test_insert_reaches_readers_inside_branches(surgeon):
    result = surgeon(CAPTURES, "insert --op Neg --inputs hidden --outputs hidden")
    assert_same(run(result, [np.float32([1, 2]), True])[:1], [np.float32([3, 8])])


def test_insert_takes_one_output_from_a_node_with_several(surgeon):
    model = "g (float[4] x) => (float[2] a, float[2] b) { a, b = Split <num_outputs = 2> (x) }"
    result = surgeon(model, "insert --op Neg --inputs b --outputs a")
    assert_same(run(result, [np.float32([1, 2, 3, 4])]), [np.float32([-3, -4]), np.float32([3, 4])])


@pytest.mark.parametrize(
    ("flags", "body"),
    [
        ("--nodes second", "a = Relu(x)  c = Sigmoid(a)  y = Mul(c, z)"),
        ("--nodes a b --ops Sigmoid", "y = Mul(x, z)"),
        ("--nodes fourth second", "a = Relu(x)  y = Sigmoid(a)"),
        ("--nodes fourth --keep-input 1", "y = Identity(z)"),
    ],
)
def test_remove_rejoins_the_graph(surgeon, flags, body):
    result = surgeon(CHAIN, f"remove {flags}")
    expected = parse(f"g (float[N,4] x, float[N,4] z) => (float[N,4] y) {{ {body} }}")
    assert (structure(result.graph), interface(result)) == (structure(expected.graph), interface(expected))


def test_remove_follows_a_change_of_shape_or_refuses_it(surgeon):
    model = "g (float[2,3] x) => (float[3,2] y) { t = Transpose(x)  y = Relu(t) }"
    assert shape_of(surgeon(model, "remove --ops Transpose").graph.output[0]) == [2, 3]
    model = "g (float[2,3] x) => (float[3,3] y) { t = Transpose(x)  [product] y = MatMul(t, x) }"
    assert "without those nodes: node 'product'" in surgeon.refusal(model, "remove --ops Transpose")


def test_remove_reaches_into_branches_and_spares_other_outputs(surgeon):
    result = surgeon(CAPTURES, "remove --ops Mul")
    assert_same(run(result, [np.float32([1, 2]), True])[:1], [np.float32([-1, -2])])
    model = "g (float[2] x) => (float[2] y, bool[2] mask) { y, mask = Dropout(x) }"
    assert "'mask' is in use" in surgeon.refusal(model, "remove --ops Dropout")


def test_merge_computes_one_model_after_the_other(surgeon):
    # The names a and bias clash, and at opset 11 this Softmax spans both of its last axes.
    second = parse(
        """g (float[M,4] input) => (float[M,2,2] out) <int64[3] bias = {0,2,2}> {
            a = Reshape(input, bias)  out = Softmax <axis = 1> (a) }""",
        opset=11,
    )
    result = surgeon(CHAIN, f"merge {saved(second, surgeon.folder, 'second.onnx')} --connect y=input")
    assert interface(result) == [("x", 1, ["N", 4]), ("z", 1, ["N", 4]), ("out", 1, ["N", 2, 2])]
    inputs = random_inputs(result)
    assert_same(run(result, inputs), run(second, run(parse(CHAIN), inputs)))


def test_merge_parts_or_shares_names_as_told(surgeon):
    itself = saved(CHAIN, surgeon.folder, "second.onnx")
    assert "both models use the name 'z'" in surgeon.refusal(CHAIN, f"merge {itself} --connect y=x")
    assert names_of(surgeon(CHAIN, f"merge {itself} --connect y=x z=z").graph.input) == ["x", "z"]
    result = surgeon(CHAIN, f"merge {itself} --connect y=x --prefix b/ --keep-connected")
    assert (names_of(result.graph.input), names_of(result.graph.output)) == (["x", "z", "b/z"], ["y", "b/y"])
    result = surgeon(CHAIN, f"merge {itself} --prefix b/")
    assert [shape_of(info)[0] for info in result.graph.output] == ["N", "N_2"]


def test_merge_keeps_functions_of_one_name_apart(surgeon):
    template = """<ir_version: 8, opset_import: ["" : 18, "local" : 1]>
        g (float[2] x) => (float[2] y) {{ y = local.F(x) }}
        <domain: "local", opset_import: ["" : 18]> F (a) => (b) {{ b = {}(a) }}"""
    second = saved(template.format("Neg"), surgeon.folder, "second.onnx")
    result = surgeon(template.format("Abs"), f"merge {second} --connect y=x")
    assert_same(run(result, [np.float32([-1, 2])]), [np.float32([-1, -2])])


@pytest.mark.parametrize(
    ("declaration", "connection", "expected"),
    [
        ("float[N,5]", "y=input", r"'y' is float32\[N,4], which doesn't fit the input 'input'"),
        ("int32[N,4]", "y=input", "doesn't fit"),
        ("float[N,4]", "y=inptu", "no input 'inptu'; the nearest names are 'input'"),
        ("float[N,4]", "bia=input", "first model: there is no tensor 'bia'"),
    ],
)
def test_merge_refuses_what_does_not_connect(surgeon, declaration, connection, expected):
    second = saved(f"g ({declaration} input) => ({declaration} out) {{ out = Neg(input) }}", surgeon.folder, "b.onnx")
    assert re.search(expected, surgeon.refusal(CHAIN, f"merge {second} --connect {connection}"))


FOLDABLE = """
g (float[N,3,4] x) => (float[N,12] y, float[64,64] big) <float[12] w = {1,2,3,4,5,6,7,8,9,10,11,12}> {
    one = Constant <value = int64[1] {1}> ()
    shape = Shape(x)
    three = Gather(shape, one)
    four = Constant <value = int64[1] {4}> ()
    twelve = Mul(three, four)
    rest = Constant <value = int64[1] {-1}> ()
    target = Concat <axis = 0> (rest, twelve)
    flat = Reshape(x, target)
    same = Identity(flat)
    root = Sqrt(w)
    y = Add(same, root)
    sizes = Constant <value = int64[2] {64,64}> ()
    ones = ConstantOfShape <value = float[1] {1}> (sizes)
    total = ReduceSum <keepdims = 0> (x)
    big = Mul(ones, total)
}"""


@pytest.mark.parametrize(
    "flags",
    ["", "--no-fold-shapes", "--fold-size-threshold 1K", "--partitioning recursive --num-passes 4", "--num-passes 0"],
)
def test_folding_leaves_the_nodes_that_polygraphy_leaves(surgeon, flags):
    command = f"sanitize --fold-constants {flags}"
    result = surgeon(FOLDABLE, command)
    assert sorted(operators_of(result)) == sorted(operators_of(surgeon.theirs(FOLDABLE, command)))
    assert_same_values(result, parse(FOLDABLE))


def test_folding_flags_only_warn_without_folding(surgeon):
    result = surgeon(FOLDABLE, "sanitize --no-fold-shapes --no-per-pass-shape-inference")
    assert operators_of(result) == operators_of(parse(FOLDABLE))
    assert surgeon.log.count("is ignored without --fold-constants") == 2


@pytest.mark.parametrize("flags", ["", "--fold-constants", "--override-input-shapes x:[2,3,4]"])
def test_shapes_are_stored_unless_inference_is_off(surgeon, flags):
    assert "flat" in names_of(surgeon(FOLDABLE, f"sanitize {flags}").graph.value_info)
    assert not surgeon(FOLDABLE, f"sanitize {flags} --no-shape-inference").graph.value_info


def test_folding_inlines_a_constant_if_and_drops_idle_casts(surgeon):
    model = """g (float[2] x) => (float[2] y) <bool yes = {1}> {
        same = Cast <to = 1> (x)
        y = If(yes) <then_branch = t () => (float[2] r) <float[2] w = {3,4}> { r = Mul(same, w) },
                     else_branch = e () => (float[2] s) { s = Abs(x) }> }"""
    result = surgeon(model, "sanitize --fold-constants")
    assert operators_of(result) == ["Mul"]
    assert_same_values(result, parse(model))


def test_folding_spares_quantisation_randomness_defaults_and_plugins(surgeon):
    model = """g (float[2] open = {1,2}) => (float[2] y) <float[2] w = {1,2}, float scale = {0.5}> {
        q = QuantizeLinear(w, scale)  d = DequantizeLinear(q, scale)
        noise = RandomNormalLike(w)  n = Neg(open)  folded = Neg(w)  p = MyPlugin(folded)
        y = Sum(d, noise, n, p) }"""
    result = surgeon(model, "sanitize --fold-constants", check=False)
    assert operators_of(result) == ["QuantizeLinear", "DequantizeLinear", "RandomNormalLike", "Neg", "MyPlugin", "Sum"]


def test_a_failed_fold_fails(surgeon):
    model = """g (float[2] x) => (float[2] y) <float[3] w = {1,2,3}, int64[1] two = {2}> {
        [broken] r = Reshape(w, two)  y = Add(x, r) }"""
    assert "constant folding failed: node 'broken'" in surgeon.refusal(model, "sanitize --fold-constants")


def test_sanitize_sorts_nodes(surgeon):
    model = "g (float[2] x) => (float[2] y) { y = Abs(a)  a = Neg(x) }"
    assert operators_of(surgeon(model, "sanitize --toposort")) == ["Neg", "Abs"]


def test_stale_shapes_are_repaired_not_refused(surgeon):
    model = "g (float[8,4] x) => (float[1,4] y) <float[1,4] a> { a = Neg(x)  y = Abs(a) }"
    assert shape_of(surgeon(model, "sanitize --no-shape-inference").graph.output[0]) == [8, 4]
    assert "inferred again" in surgeon.log


DATA_DEPENDENT = """
g (int64[4] counts, float[N] x) => (int64[A] steps, int64[N] places) <int64 zero = {0}, int64 one = {1}> {
    limit = ReduceMax <keepdims = 0> (counts)
    steps = Range(zero, limit, one)
    size = Size(x)
    places = Range(zero, size, one)
}"""


def test_upper_bounds_cap_only_sizes_that_depend_on_data(surgeon):
    result = surgeon(DATA_DEPENDENT, "sanitize --set-unbounded-dds-upper-bound 3")
    steps, places = run(result, [np.int64([1, 9, 2, 3]), np.zeros(5, np.float32)])
    assert (len(steps), len(places)) == (3, 5)
    assert [(n.input, n.output) for n in result.graph.node if n.op_type == "Min"] == [
        (["limit_copy", "limit_upper_bound"], ["limit"])
    ]
    assert surgeon(result, "sanitize --set-unbounded-dds-upper-bound 2").graph.node == result.graph.node
    result = surgeon(DATA_DEPENDENT, "sanitize --set-unbounded-dds-upper-bound 3 limit:7 size:4")
    assert [weights_of(result)[f"{name}_upper_bound"] for name in ("limit", "size")] == [7, 4]


@pytest.mark.parametrize("command", ["sanitize", "extract", "prune"])
def test_fp16_keeps_the_interface(surgeon, command):
    model = with_weights("g (float[2,8] x) => (float[2,8] y) { h = MatMul(x, w)  y = Relu(h) }", w=(8, 8))
    single, half = surgeon(model, command), surgeon(model, f"{command} --fp-to-fp16")
    assert interface(half) == interface(model)
    assert [weight.dtype for weight in weights_of(half).values()] == [np.float16]
    inputs = random_inputs(model)
    np.testing.assert_allclose(run(half, inputs)[0], run(single, inputs)[0], atol=0.02)
