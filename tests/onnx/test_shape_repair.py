"""--batch-size and --input-shapes on ONNX models whose constants hold the old sizes."""

import numpy as np
import pytest

from harness.onnx_text import parse, random_inputs, saved
from harness.program import assert_same, convert, netgraft, refusal, run, session_for, shape_of


def ints(name, *values):
    return f"int64[{len(values)}] {name} = {{{','.join(map(str, values))}}}"


def weights(name, *shape):
    values = np.random.default_rng(len(name)).uniform(-1, 1, shape).round(3).ravel()
    return f"float{list(shape)} {name} = {{{','.join(map(str, values))}}}"


def graph(inputs, outputs, body, *constants):
    listed = f"<{', '.join(constants)}>" if constants else ""
    return f"g ({inputs}) => ({outputs}) {listed} {{ {body} }}"


def assert_rows_match(original, result, size):
    """Runs `size` samples at once, and through the original as many at a time as it takes."""
    old = shape_of(original.graph.input[0])[0]
    total = -(-size // old) * old
    rng = np.random.default_rng(1)
    samples = [rng.uniform(-2, 2, [total, *shape_of(info)[1:]]).astype(np.float32) for info in original.graph.input]
    session = session_for(original)
    parts = [run(session, [x[start : start + old] for x in samples]) for start in range(0, total, old)]
    expected = [np.concatenate(outputs) for outputs in zip(*parts, strict=True)]
    assert_same(run(result, [x[:size] for x in samples]), [y[: len(y) * size // total] for y in expected])


BATCHED = {
    "reshape": graph("float[1,4,8,8] x", "float[1,256] y", "y = Reshape (x, s)", ints("s", 1, 256)),
    "reshape with an open size": graph("float[1,4,8,8] x", "float[1,256] y", "y = Reshape (x, s)", ints("s", 1, -1)),
    "a shape shared with a weight": graph(
        "float[1,2,3] x",
        "float[1,6] y",
        "a = Reshape (x, s) b = Reshape (w, s) y = Add (a, b)",
        ints("s", 1, 6),
        weights("w", 2, 3),
    ),
    "heads merged into the batch": graph(
        "float[2,4,6] x",
        "float[2,4,6] y",
        """a = Reshape (x, s) b = Transpose <perm = [0,2,1,3]> (a) c = Reshape (b, t) d = Transpose <perm = [0,2,1]> (c)
           e = MatMul (c, d) f = Softmax (e) h = MatMul (f, c) y = Reshape (h, u)""",
        ints("s", 2, 4, 3, 2),
        ints("t", 6, 4, 2),
        ints("u", 2, 4, 6),
    ),
    "time first": graph(
        "float[1,4,6] x",
        "float[1,4,6] y",
        """a = Transpose <perm = [1,0,2]> (x) b = Reshape (a, s) c = MatMul (b, w) d = Reshape (c, t)
           y = Transpose <perm = [1,0,2]> (d)""",
        ints("s", 4, 6),
        ints("t", 4, 1, 6),
        weights("w", 6, 6),
    ),
    "class token": graph(
        "float[2,4,3] x",
        "float[2,5,3] y",
        "t = Expand (w, s) y = Concat <axis = 1> (t, x)",
        ints("s", 2, 1, 3),
        weights("w", 1, 1, 3),
    ),
    "expand": graph("float[2,1,3] x", "float[2,4,3] y", "y = Expand (x, s)", ints("s", 2, 4, 3)),
    "resize": graph("float[1,2,3,3] x", "float[1,2,6,6] y", 'y = Resize (x, "", "", s)', ints("s", 1, 2, 6, 6)),
    "slice": graph("float[1,4] x", "float[1,2] y", "y = Slice (x, s, e)", ints("s", 0, 1), ints("e", 1, 3)),
    "squeeze": graph("float[1,4,1] x", "float[1,4] y", "a = Squeeze (x) y = Unsqueeze (a, s)", ints("s", 0)),
    "flatten": graph("float[1,2,3] x", "float[1,6] y", "y = Flatten <axis = 0> (x)"),
    "computed shape": graph(
        "float[2,2,3] x",
        "float[2,6] y",
        "n = Shape <end = 1> (x) s = Concat <axis = 0> (n, m) y = Reshape (x, s)",
        ints("m", -1),
    ),
    "two inputs": graph(
        "float[1,2,3] x, float[1,6] z", "float[1,6] y", "a = Reshape (x, s) y = Mul (a, z)", ints("s", 1, 6)
    ),
    "einsum with an implied result": graph(
        "float[1,2,3] x",
        "float[1,8] y",
        'a = Einsum <equation = "...kj,ji"> (x, w) y = Reshape (a, s)',
        weights("w", 3, 4),
        ints("s", 1, 8),
    ),
    "scan": graph(
        "float[1,2,3] x",
        "float[1,6] y",
        """last, all = Scan (w, x) <num_scan_inputs = 1, scan_input_axes = [1], scan_output_axes = [-1],
             body = b (float[1,3] t, float[1,3] e) => (float[1,3] u, float[1,3] o) { u = Add (t, e) o = Neg (u) }>
           y = Reshape (all, s)""",
        weights("w", 1, 3),
        ints("s", 1, 6),
    ),
    "initial state": graph(
        "float[1,4,3] x",
        "float[1,2] y",
        """a = Transpose <perm = [1,0,2]> (x) all, last = GRU <hidden_size = 2> (a, w, rr, "", "", h)
           y = Reshape (last, s)""",
        weights("w", 1, 6, 3),
        weights("rr", 1, 6, 2),
        weights("h", 1, 1, 2),
        ints("s", 1, 2),
    ),
    "loop": graph(
        "float[1,2,3] x",
        "float[1,6] y",
        """y = Loop (n, "", w) <body = b (int64 i, bool go, float[1,6] t) => (bool on, float[1,6] u) {
             on = Identity (go) r = Reshape (x, s) u = Add (t, r) }>""",
        "int64 n = {3}",
        weights("w", 1, 6),
        ints("s", 1, -1),
    ),
    "function": '<ir_version: 8, opset_import: ["" : 18, "local" : 1]>'
    + graph("float[1,2,3] x", "float[1,6] y", "y = local.Flat (x)")
    + """<domain: "local", opset_import: ["" : 18]>
         Flat (x) => (y) { s = Constant <value_ints = [1,-1]> () y = Reshape (x, s) }""",
}


@pytest.mark.parametrize("flags", [[], ["--no-optimize"]], ids=["optimised", "as it is"])
@pytest.mark.parametrize("name", BATCHED)
def test_each_sample_keeps_its_result(tmp_path, name, flags):
    model = parse(BATCHED[name])
    source = saved(model, tmp_path)
    fixed = convert(source, tmp_path / "fixed.onnx", "--batch-size", 8, *flags)
    assert shape_of(fixed.graph.output[0]) == [8, *shape_of(model.graph.output[0])[1:]]
    assert_rows_match(model, fixed, 8)
    free = convert(source, tmp_path / "free.onnx", "--batch-size", "N", *flags)
    assert shape_of(free.graph.input[0])[0] == "N"
    for size in (1, 3):
        assert_rows_match(model, free, size)


def test_input_shapes_change_the_batch_too(tmp_path):
    model = parse(BATCHED["reshape with an open size"])
    result = convert(saved(model, tmp_path), tmp_path / "out.onnx", "--input-shapes", "x:[8,4,8,8]")
    assert_rows_match(model, result, 8)


def test_stale_shapes_are_refreshed(tmp_path):
    text = graph("float[1,2,3] x", "float[1,6] y", "a = Reshape (x, s) y = Relu (a)", ints("s", 1, 6), "float[1,6] a")
    result = convert(saved(text, tmp_path), tmp_path / "out.onnx", "--batch-size", 8, "--no-optimize")
    assert all(shape_of(info) == [8, 6] for info in result.graph.value_info if info.name == "a")
    assert shape_of(result.graph.output[0]) == [8, 6]


@pytest.mark.parametrize(
    "text",
    [
        graph("float[1,4] x", "float[1,4] y", "[culprit] y = Softmax <axis = 0> (x)"),
        graph("float[1,4] x", "float[1,1] y", "[culprit] y = ReduceMean (x)"),
        graph("float[1,4] x", "float[2,4] y", "[culprit] y = Concat <axis = 0> (x, x)"),
        graph("float[2,4] x", "float[2,4] y", "[culprit] y = Add (x, w)", weights("w", 2, 4)),
        graph("float[2,3] x", "float[3,2] y", "[culprit] y = Reshape (x, s)", ints("s", 3, 2)),
        graph("float[1,4] x", "float[1,1] y", "t = Transpose (x) [culprit] y = MatMul (x, t)"),
        graph("float[1,4] x", "int64[2,?] y", "[culprit] y = NonZero (x)"),
        '<ir_version: 8, opset_import: ["" : 18, "acme" : 1]>'
        + graph("float[1,4] x", "float[1,4] y", "[culprit] y = acme.Op (x)"),
    ],
)
def test_what_may_mix_samples_is_refused_by_name(tmp_path, text):
    assert "'culprit'" in refusal(saved(text, tmp_path), tmp_path / "out.onnx", "--batch-size", 8)


def random_chain(rng, batch):
    """Reshapes, transposes and operators along one axis. Many of these mix samples."""
    shape = [batch, 2, 6]
    lines, constants = [], []
    for step in range(6):
        x, y = f"v{step}", f"v{step + 1}"
        axis = int(rng.integers(len(shape)))
        kind = rng.choice(["Reshape", "Reshape", "Transpose", "Softmax", "Add", "Concat"])
        if kind == "Reshape":
            rest, shape = int(np.prod(shape)), []
            for _ in range(rng.integers(1, 4)):
                shape.append(int(rng.choice([size for size in (1, 2, 3, 4) if rest % size == 0])))
                rest //= shape[-1]
            shape.append(rest)
            open_axis = rng.integers(2 * len(shape))
            constants.append(ints(f"s{step}", *(-1 if i == open_axis else size for i, size in enumerate(shape))))
            lines.append(f"{y} = Reshape ({x}, s{step})")
        elif kind == "Transpose":
            order = rng.permutation(len(shape)).tolist()
            shape = [shape[i] for i in order]
            lines.append(f"{y} = Transpose <perm = {order}> ({x})")
        elif kind == "Add":
            constants.append(weights(f"w{step}", *shape[axis:]))
            lines.append(f"{y} = Add ({x}, w{step})")
        else:
            shape[axis] *= 2 if kind == "Concat" else 1
            lines.append(f"{y} = {kind} <axis = {axis}> ({x}{f', {x}' if kind == 'Concat' else ''})")
    constants.append(ints("rows", batch, -1))
    body = " ".join([*lines, "y = Reshape (v6, rows)"])
    return parse(graph(f"float[{batch},2,6] v0", f"float[{batch},?] y", body, *constants))


def test_random_graphs_are_right_or_refused(tmp_path):
    rng = np.random.default_rng(0)
    converted = 0
    for trial in range(260):
        model = random_chain(rng, batch=1 + trial % 2)
        target = tmp_path / "out.onnx"
        done = netgraft(
            "convert", saved(model, tmp_path), "-o", target, "--batch-size", rng.choice(["N", "5"]), status=None
        )
        if done.returncode:
            assert done.returncode == 1
            assert "the batch size can't be changed" in done.stderr
        else:
            assert_rows_match(model, target, 5)
            converted += 1
    assert converted >= 40


def patches(h, w):
    return graph(
        f"float[1,2,{h},{w}] x",
        f"float[1,2,{h},{w}] y",
        "a = Reshape (x, s) b = Softmax (a) y = Reshape (b, t)",
        ints("s", 1, 2, h * w),
        ints("t", 1, 2, h, w),
    )


def pyramid(h, w):
    return graph(
        f"float[1,2,{h},{w}] x",
        f"float[1,2,{h},{w}] y",
        'a = MaxPool <kernel_shape = [2,2], strides = [2,2]> (x) b = Resize (a, "", "", s) y = Add (b, x)',
        ints("s", 1, 2, h, w),
    )


def image_pooling(h, w):
    return graph(
        f"float[1,2,{h},{w}] x",
        f"float[1,4,{h},{w}] y",
        "a = GlobalAveragePool (x) b = Expand (a, s) y = Concat <axis = 1> (b, x)",
        ints("s", 1, 2, h, w),
    )


def pixel_shuffle(h, w):
    return graph(
        f"float[1,2,{h},{w}] x",
        f"float[1,1,{h},{2 * w}] y",
        "a = Transpose <perm = [0,2,3,1]> (x) y = Reshape (a, s)",
        ints("s", 1, 1, h, 2 * w),
    )


@pytest.mark.parametrize("shape", ["[1,2,6,10]", "[1,2,H,W]", "[N,2,H,W]"])
@pytest.mark.parametrize("export", [patches, pyramid, image_pooling, pixel_shuffle])
def test_a_new_size_gives_what_an_export_at_that_size_gives(tmp_path, export, shape):
    result = convert(saved(export(4, 8), tmp_path), tmp_path / "out.onnx", "--input-shapes", f"x:{shape}")
    assert_rows_match(parse(export(6, 10)), result, 3 if "N" in shape else 1)


@pytest.mark.parametrize("shape", ["[1,6]", "[1,L]"])
@pytest.mark.parametrize(
    ("output", "body", "constant"),
    [
        ("[1,2]", "y = MatMul (x, w)", weights("w", 4, 2)),
        ("[1,4]", "y = Add (x, w)", weights("w", 4)),
        ("[1,2,2]", "y = Reshape (x, s)", ints("s", 1, 2, 2)),
        ("[1,1]", "y = Gather <axis = 1> (x, s)", ints("s", 3)),
    ],
)
def test_sizes_that_cannot_follow_are_refused_by_name(tmp_path, output, body, constant, shape):
    source = saved(graph("float[1,4] x", f"float{output} y", f"[culprit] {body}", constant), tmp_path)
    assert "'culprit'" in refusal(source, tmp_path / "out.onnx", "--input-shapes", f"x:{shape}")


def test_fixing_open_sizes_changes_no_constant(tmp_path):
    model = parse(graph("float[N,L] x", "float[1,?] y", "y = Reshape (x, s)", ints("s", 1, -1)))
    result = convert(saved(model, tmp_path), tmp_path / "out.onnx", "--input-shapes", "x:[3,3]")
    assert shape_of(result.graph.output[0]) == [1, 9]
    assert_same(run(result, random_inputs(model)), run(model, random_inputs(model)))


def pooled(size):
    body = f"[culprit] y = AveragePool <kernel_shape = [{size},{size}]> (x)"
    return graph(f"float[1,2,{size},{size}] x", "float[1,2,1,1] y", body)


@pytest.mark.parametrize(
    "text",
    [
        pooled(6),
        graph("float[1,2,6,6] x", "float[1,2,6,6] y", "r = Sqrt (c) [culprit] y = Div (x, r)", "float c = {36}"),
        graph("float[1,2,6,6] x", "float[1,2,12,12] y", '[culprit] y = Resize (x, "", "", s)', ints("s", 1, 2, 12, 12)),
        graph(
            "float[1,2,6,6] x",
            "float[1,2,6,3] y",
            "[culprit] y = Slice (x, s, e, a)",
            ints("s", 0),
            ints("e", 3),
            ints("a", 3),
        ),
    ],
    ids=["window", "divisor", "resize", "slice"],
)
@pytest.mark.parametrize(
    "command",
    [
        ["convert", "--input-shapes", "x:[1,2,8,8]"],
        ["surgeon", "sanitize", "--override-input-shapes", "x:[1,2,8,8]"],
        ["surgeon", "extract", "--inputs", "x:[1,2,8,8]:auto"],
    ],
    ids=["convert", "sanitize", "extract"],
)
def test_a_number_that_may_be_an_old_size_takes_a_flag(tmp_path, text, command):
    model, target = parse(text), tmp_path / "out.onnx"
    arguments = [*command[:-2], saved(model, tmp_path), "-o", target, *command[-2:]]
    message = netgraft(*arguments, status=1).stderr
    assert "'culprit'" in message
    assert "--keep-constants" in message
    for size in [*model.graph.input[0].type.tensor_type.shape.dim, *model.graph.output[0].type.tensor_type.shape.dim]:
        size.Clear()
    x = np.random.default_rng(0).uniform(-1, 1, [1, 2, 8, 8]).astype(np.float32)
    for names in ([], ["culprit"]):
        netgraft(*arguments, "--keep-constants", *names)
        assert_same(run(target, [x]), run(model, [x]))


def test_surgeon_repairs_constants_too(tmp_path):
    source, target = saved(patches(4, 8), tmp_path), tmp_path / "out.onnx"
    netgraft("surgeon", "sanitize", source, "-o", target, "--override-input-shapes", "x:[3,2,6,10]")
    assert_rows_match(parse(patches(6, 10)), target, 3)


def test_a_batch_size_that_is_read_as_a_number_is_the_new_one(tmp_path):
    body = "n = Shape <end = 1> (x) f = Cast <to = 1> (n) r = Reshape (x, s) y = Div (r, f)"
    source = saved(graph("float[2,2,3] x", "float[2,6] y", body, ints("s", 2, 6)), tmp_path)
    x = np.ones([5, 2, 3], np.float32)
    assert_same(run(convert(source, tmp_path / "out.onnx", "--batch-size", "N"), [x]), [x.reshape(5, 6) / 5])


@pytest.mark.parametrize("batch", [1, 2])
@pytest.mark.parametrize("size", ["N", 3])
def test_each_sample_gets_noise_of_its_own(tmp_path, batch, size):
    body = f"r = RandomUniform <shape = [{batch},4]> () e = Exp (r) y = Add (x, e)"
    source = saved(graph(f"float[{batch},4] x", f"float[{batch},4] y", body), tmp_path)
    (y,) = run(convert(source, tmp_path / "out.onnx", "--batch-size", size), [np.zeros([3, 4], np.float32)])
    assert len(np.unique(y)) == 12


def test_an_output_keeps_a_rank_that_cannot_be_inferred(tmp_path):
    text = '<ir_version: 8, opset_import: ["" : 18, "acme" : 1]>'
    text += graph("float[N,4] x", "float[N,4] y", "a = acme.Op (x) y = Relu (a)")
    result = convert(saved(text, tmp_path), tmp_path / "out.onnx", "--batch-size", 1)
    assert len(shape_of(result.graph.output[0])) == 2


def test_messages_speak_of_sizes_that_the_user_knows(tmp_path):
    body = "r = Reshape (x, s) j = Concat <axis = 1> (r, r) y = Mul (j, w)"
    text = graph("float[1,2,2,1] x", "float[1,8,1] y", body, ints("s", 1, 4, 1), weights("w", 8, 1))
    message = refusal(saved(text, tmp_path), tmp_path / "out.onnx", "--input-shapes", "x:[1,3,3,1]")
    assert "made for a size of 8, which would become 18" in message


def test_an_input_is_made_channels_first_once(tmp_path):
    body = 't = Transpose <perm = [0,3,1,2]> ("x:0") y = GlobalAveragePool (t)'
    source = saved(graph('float[1,8,6,3] "x:0"', "float[1,3,1,1] y", body), tmp_path)
    for flags in (["--layout", "nchw", "--as-nchw", "x"], ["--as-nchw", "x:0", "x"]):
        assert shape_of(convert(source, tmp_path / "out.onnx", *flags).graph.input[0]) == [1, 3, 8, 6]
