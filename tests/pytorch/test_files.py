"""The kinds of archive, their inputs and their state, and files that are no model."""

import io
import json
import pickle
import re
import zipfile
from typing import Optional

import numpy as np
import pytest
import safetensors.torch
import torch
from torch import Tensor, nn
from torch._higher_order_ops import map as map_rows
from torch._higher_order_ops import scan
from torch.export import Dim

from harness.program import (
    assert_same,
    convert,
    library,
    modest_refusal,
    netgraft,
    netgraft_json,
    operators_of,
    refusal,
    run,
    shape_of,
)
from harness.torch_cases import FORMS, Function, as_arrays, check, matched_operators, rewritten, save

# ruff: noqa: UP045 (TorchScript has no unions with a bar)

torch.manual_seed(0)
IMAGES = torch.randn(2, 3, 8, 8)
ROWS = torch.randn(2, 4)


def small_network():
    norm = nn.BatchNorm2d(4)
    norm.running_mean.normal_()
    layers = [nn.Conv2d(3, 4, 3), norm, nn.ReLU(inplace=True), nn.Dropout(), nn.AdaptiveAvgPool2d(1), nn.Flatten()]
    return nn.Sequential(*layers, nn.Linear(4, 2))


def saved(module, inputs, form, folder, **options):
    module = module if isinstance(module, nn.Module) else Function(module).eval()
    save(module, inputs, form, folder / "model.pt", **options)
    return folder / "model.pt"


def matches(source, module, inputs, *flags):
    """Returns the ONNX model."""
    model = convert(source, source.with_name("model.onnx"), *flags)
    assert_same(run(model, as_arrays(inputs)), as_arrays(module(*inputs)))
    return model


@pytest.mark.parametrize("form", [*FORMS, "frozen", "decomposed"])
def test_every_form_gives_the_same_lean_graph(form, tmp_path):
    model = check(small_network(), [IMAGES], form, tmp_path)
    assert operators_of(model)[:2] == ["Conv", "Relu"]
    assert len(model.graph.node) <= 5
    assert [output.name for output in model.graph.output] == ["output_0"]


def test_mobile_archive(tmp_path):
    network = small_network().eval()
    torch.jit.freeze(torch.jit.script(network))._save_for_lite_interpreter(str(tmp_path / "model.ptl"))
    matches(tmp_path / "model.ptl", network, [IMAGES], "--input-shapes", "[2,3,8,8]")


@pytest.mark.parametrize("form", ["traced", "exported"])
def test_an_archive_that_was_zipped_again(form, tmp_path):
    network = small_network().eval()
    matches(rewritten(saved(network, [IMAGES], form, tmp_path), dict, zipfile.ZIP_DEFLATED), network, [IMAGES])


class WithConstants(nn.Module):
    def __init__(self):
        super().__init__()
        self.layer = nn.Linear(4, 4)
        self.window = torch.randn(6, 8).t()[1:5, 2]
        self.register_buffer("passing", torch.randn(4), persistent=False)

    def forward(self, x):
        return (self.layer(x) * self.window + self.passing).masked_fill(x > 0, -torch.inf)


@pytest.mark.parametrize("release", ["2.5", "2.8"])
def test_earlier_layouts_of_torch_export(release, tmp_path):
    module = WithConstants().eval()

    def pickled(tensors):
        torch.save(tensors, file := io.BytesIO())
        return file.getvalue()

    def in_old_layout(entries):
        program = entries["models/model.json"]
        weights, constants = pickled(module.state_dict()), pickled({"window": module.window, "passing": module.passing})
        if release == "2.8":
            kept = {name: entries[name] for name in ("archive_format", "archive_version", "models/model.json")}
            return kept | {"data/weights/model.pt": weights, "data/constants/model.pt": constants}
        assert b'"-Infinity"' in program
        return {
            "serialized_exported_program.json": program.replace(b'"-Infinity"', b"-Infinity"),
            "serialized_state_dict.pt": weights,
            "serialized_constants.pt": constants,
            "version": "7.3",
        }

    source = saved(module, [ROWS], "exported", tmp_path)
    matches(source, module, [ROWS])
    matches(rewritten(source, in_old_layout), module, [ROWS])


def test_symbolic_sizes_are_kept(tmp_path):
    def function(x, y):
        n = x.size(0)
        joined = torch.cat([x, y.view(n, 2, 4).sum(1)]) + n // 2
        return joined * (n / 2) ** 0.5 + torch.sym_max(n, 3), x[x[:, 0] > 0], torch.ones((x[:, 0] > -9).sum().item())

    rows = Dim("rows", max=9)
    shapes = {"inputs": ({0: rows}, {0: 2 * rows})}
    inputs, others = [torch.randn(3, 4), torch.randn(6, 4)], [[torch.randn(5, 4), torch.randn(10, 4)]]
    model = check(function, inputs, "exported", tmp_path, dynamic_shapes=shapes, others=others)
    (size, _), (doubled, _) = map(shape_of, model.graph.input)
    assert doubled == f"2*{size}"
    assert "at most 9, not 10" in refusal(
        tmp_path / "model.pt", tmp_path / "no.onnx", "--input-shapes", "[10,4]", "[20,4]"
    )


def _wrapped(x):
    with torch.enable_grad():
        y = x + 1
    with torch.no_grad(), torch.autocast("cpu", enabled=False):
        return y @ x.t()


def test_checks_are_dropped(tmp_path):
    def checked(x):
        torch.ops.aten._assert_async(x.abs().sum() > 0)
        return x + 1

    assert operators_of(check(checked, [ROWS], "exported", tmp_path)) == ["Add"]


HIGHER_ORDER = {
    "cond": lambda x: torch.cond(x.sum() > 0, lambda y: (y.sin(), y[0] + 1), lambda y: (y * 2, y[1] + 1), (x,)),
    "while_loop": lambda x: torch.while_loop(lambda y: y.sum() < 30, lambda y: (y.abs() * 2,), (x,)),
    "map": lambda x: map_rows(lambda row, y: row * y.sum(), x, x + 1),
    "scan": lambda x: scan(lambda total, row: (total + row, total * row), torch.ones(4), x),
    "wrappers": _wrapped,
}


@pytest.mark.parametrize("name", HIGHER_ORDER)
def test_higher_order_operators(name, tmp_path):
    others = [[-ROWS], [torch.randn(5, 4)]]
    check(HIGHER_ORDER[name], [ROWS], "exported", tmp_path, others=others, dynamic_shapes={"inputs": ({0: Dim.AUTO},)})


@pytest.mark.parametrize("form", FORMS)
def test_tied_weights_are_stored_once(form, tmp_path):
    network = nn.Sequential(nn.Embedding(500, 16), nn.Tanh(), nn.Linear(16, 500, bias=False))
    network[2].weight = network[0].weight
    model = check(network, [torch.randint(0, 500, (2, 3))], form, tmp_path)
    assert sum(np.prod(tensor.dims) == 8000 for tensor in model.graph.initializer) == 1


@pytest.mark.parametrize("form", [*FORMS, "decomposed"])
def test_training_mode_converts_as_after_eval_if_asked(form, tmp_path):
    network = small_network()
    network[1].momentum = 0.0
    source = saved(network, [IMAGES], form, tmp_path)
    assert "--training-mode eval" in refusal(source, tmp_path / "model.onnx")
    assert len(matches(source, network.eval(), [IMAGES], "--training-mode", "eval").graph.input) == 1


@pytest.mark.parametrize(
    ("layers", "example", "shape"),
    [
        ([nn.BatchNorm2d(3), nn.Conv2d(3, 2, 1)], IMAGES, ["batch", 3, "input_dim2", "input_dim3"]),
        ([nn.Tanh(), nn.Linear(4, 2)], ROWS, ["batch", 4]),
        ([nn.Flatten(), nn.Linear(4, 2)], ROWS, ["batch", "input_dim1"]),
        ([nn.Embedding(5, 2)], torch.tensor([[1, 4]]), ["batch", "input_dim1"]),
    ],
)
def test_rank_and_type_follow_from_the_first_use(layers, example, shape, tmp_path):
    network = nn.Sequential(*layers).eval()
    source = saved(network, [], "scripted", tmp_path)
    assert shape_of(matches(source, network, [example]).graph.input[0]) == shape
    matches(source, network, [example], "--input-shapes", str(list(example.shape)).replace(" ", ""))


def test_an_unknown_rank_shows_the_flag_to_add(tmp_path):
    source = saved(nn.Sequential(nn.Tanh()).eval(), [], "scripted", tmp_path)
    assert "--input-shapes input:[batch,...]:float32" in refusal(source, tmp_path / "model.onnx")


class Structured(nn.Module):
    def forward(self, pair: tuple[Tensor, Tensor], named: dict[str, Tensor], count: int, mask: Optional[Tensor] = None):
        y = (pair[0] + pair[1] * named["k"]) * count
        return y if mask is None else y * mask

    @torch.jit.export
    def other(self, parts: list[Tensor]):
        return torch.cat(parts)


def test_inputs_in_containers_and_optional_ones(tmp_path):
    source, target = saved(Structured(), [], "scripted", tmp_path), tmp_path / "model.onnx"
    shapes = ["--input-shapes", "pair.0:[2,4]", "pair.1:[2,4]", "named.k:[2,4]"]
    a, b, c = (ROWS * i for i in (1, 2, 3))
    model = convert(source, target, *shapes)
    assert [input.name for input in model.graph.input] == ["pair.0", "pair.1", "named.k", "count"]
    assert_same(run(model, as_arrays([a, b, c, 3])), as_arrays(Structured()((a, b), {"k": c}, 3)))
    model = convert(source, target, *shapes, "mask:[2,4]", "--set", "count=5")
    assert_same(run(model, as_arrays([a, b, c, a])), as_arrays(Structured()((a, b), {"k": c}, 5, a)))
    model = convert(source, target, "--signature", "other", "--input-shapes", "[2,4]", "[2,4]")
    assert_same(run(model, as_arrays([a, b])), as_arrays(torch.cat([a, b])))
    assert "--input-shapes named.KEY" in refusal(source, tmp_path / "no.onnx")
    assert "'forward', 'other'" in refusal(source, tmp_path / "no.onnx", "--signature", "third")


@pytest.mark.parametrize("form", ["traced", "exported"])
def test_the_batch_is_freed_where_that_is_right(form, tmp_path):
    def function(x):
        return x.view(2, -1)[:, :5] + torch.ones(x.size(0), 1)

    source = saved(function, [IMAGES], form, tmp_path)
    model = convert(source, tmp_path / "model.onnx", "--batch-size", "n")
    batch = torch.randn(6, 3, 8, 8)
    assert shape_of(model.graph.output[0]) == ["n", 5]
    assert_same(run(model, [batch.numpy()]), as_arrays(batch.view(6, -1)[:, :5] + 1))


@pytest.mark.parametrize("form", ["traced", "exported"])
@pytest.mark.parametrize("function", [lambda x: torch.stack([x[i] * 2 for i in range(2)]), lambda x: x * ROWS])
def test_a_baked_batch_names_its_node(function, form, tmp_path):
    message = refusal(saved(function, [ROWS], form, tmp_path), tmp_path / "model.onnx", "--batch-size", "n")
    assert "from 2 to n" in message
    assert "(aten::select)" in message or "(aten::mul)" in message


class Policy(nn.Module):
    def __init__(self):
        super().__init__()
        self.cell = nn.GRUCell(4, 3)
        self.register_buffer("memory", torch.randn(2, 3))
        self.register_buffer("calls", torch.zeros(()))

    def forward(self, x):
        self.memory[:] = self.cell(x, self.memory.clone())
        self.calls += 1
        return self.memory * 2


class Detector(nn.Module):
    """Its state starts empty, or None, or as a number."""

    previous: Optional[Tensor]

    def __init__(self):
        super().__init__()
        self.context = torch.zeros(0)
        self.previous = None
        self.count = 0

    def forward(self, x):
        if len(self.context) == 0:
            self.context = torch.ones(2, 1)
        previous = self.previous
        y = torch.cat([self.context, x if previous is None else x - previous], 1) * self.count
        self.context, self.previous = x[:, -1:], x
        self.count += 2
        return y + 1


@pytest.mark.parametrize("form", [*FORMS, "decomposed"])
def test_state_becomes_inputs_and_outputs(form, tmp_path):
    module = Policy().eval().requires_grad_(False)
    source = saved(module, [ROWS], form, tmp_path)
    shapes = ["--input-shapes", "[2,4]"]
    # Tracing has called the module.
    module = torch.jit.load(source) if form == "traced" else module
    memory = module.memory.numpy().copy()
    frozen = convert(source, tmp_path / "frozen.onnx", "--freeze-state", *shapes)
    model = convert(source, tmp_path / "model.onnx", *shapes)
    assert [input.name for input in model.graph.input] == ["x", "memory"]
    assert [output.name for output in model.graph.output] == ["output_0", "memory_next"]
    for call, x in enumerate([ROWS, -ROWS]):
        y, memory = run(model, [x.numpy(), memory])
        assert_same([y], as_arrays(module(x)))
        if call == 0:
            assert_same(run(frozen, [x.numpy()]), [y])


def test_state_that_starts_empty(tmp_path):
    module = Detector().eval()
    source, target = saved(module, [], "scripted", tmp_path), tmp_path / "model.onnx"
    notice = netgraft("convert", source, "-o", target, "--input-shapes", "[2,4]").stderr
    assert "'context' with an empty tensor [0,1] at first, and then with 'context_next'" in notice.replace(
        ", 1]", ",1]"
    )
    state = [np.zeros((0, 1), np.float32), np.array(False), np.zeros((2, 4), np.float32), np.array(0)]
    for x in (ROWS, ROWS * 3, -ROWS):
        y, *state = run(target, [x.numpy(), *state])
        assert_same([y], as_arrays(module(x)))


def _unknown(x):
    return torch.i0(x.sin()) + torch.digamma(x).cos() + torch.i0(x)


@pytest.mark.parametrize("form", ["traced", "exported"])
def test_unknown_operators_are_listed_cut_off_or_defined(form, tmp_path):
    source, target = saved(_unknown, [ROWS], form, tmp_path), tmp_path / "model.onnx"
    message = refusal(source, target)
    assert "aten::i0 (2 nodes" in message
    assert "aten::digamma (1 node" in message
    assert [entry["op"] for entry in netgraft_json("inspect", source)["unsupported"]] == [
        "aten::i0",
        "aten::digamma",
    ]
    assert_same(run(convert(source, target, "--outputs", "sin"), [ROWS.numpy()]), as_arrays(ROWS.sin()))
    model = convert(source, target, "--inputs", "digamma:[2,4]", "--outputs", "cos")
    assert_same(run(model, {"digamma": ROWS.numpy()}), as_arrays(ROWS.cos()))
    flags = library(
        tmp_path, "".join(f'<domain: "aten">\n{op} (x) => (y) {{ y = Neg(x) }}\n' for op in ("i0", "digamma"))
    )
    assert_same(run(convert(source, target, *flags), [ROWS.numpy()]), as_arrays(-ROWS.sin() + (-ROWS).cos() - ROWS))
    assert operators_of(convert(source, target, "--keep-unsupported")).count("i0") == 2


def test_inspect_shows_the_source_operators(tmp_path):
    listing = netgraft(
        "inspect", saved(small_network().eval(), [IMAGES], "scripted", tmp_path), "--show", "layers"
    ).stdout
    assert "0/conv2d" in listing
    assert "aten::batch_norm" in listing


def test_operators_that_only_old_archives_have(tmp_path):
    code = b"""    torch.sym_constrain_range(3, min=1)
    torch.sym_constrain_range_for_size(3)
    parts = torch.dict([("a", ops.prim.unchecked_unwrap_optional(input))])
    input = torch.add(parts["a"], ops.prim.shape(input)[1])
    return"""

    def changed(entries):
        return {
            name: text.replace(b"    return", code) if name.endswith(".py") else text
            for name, text in entries.items()
            if "debug" not in name
        }

    source = rewritten(saved(nn.Identity(), [ROWS], "traced", tmp_path), changed)
    assert_same(run(convert(source, tmp_path / "model.onnx"), [ROWS.numpy()]), as_arrays(torch.jit.load(source)(ROWS)))
    matched_operators.update(["prim::shape", "prim::unchecked_unwrap_optional", "aten::dict"])
    matched_operators.update(["aten::sym_constrain_range", "aten::sym_constrain_range_for_size"])


def test_old_archives_divide_integers_as_they_did(tmp_path):
    x = torch.tensor([7, -7])
    source = rewritten(
        saved(lambda x: torch.div(x, x * 0 + 2), [x], "traced", tmp_path),
        lambda entries: entries | {"version": "3\n", ".data/version": "3\n"},
    )
    assert matches(source, torch.jit.load(source), [x]).graph.output[0].type.tensor_type.elem_type == 7


@pytest.mark.parametrize(
    ("write", "named"),
    [
        (lambda module, path: torch.save(module.state_dict(), path), "a state_dict"),
        (lambda module, path: torch.save({"epoch": 3, "model": module.state_dict()}, path), "a checkpoint"),
        (torch.save, "a pickled module (torch.nn.modules.container.Sequential)"),
        (lambda module, path: torch.save(module, path, _use_new_zipfile_serialization=False), "old format"),
        (lambda module, path: safetensors.torch.save_file(module.state_dict(), path), "a safetensors file"),
    ],
)
def test_files_without_a_graph_are_named(write, named, tmp_path):
    write(small_network(), tmp_path / "model.bin")
    message = refusal(tmp_path / "model.bin", tmp_path / "model.onnx")
    assert named in message
    assert "torch.export.export(" in message
    assert "torch.export.save(" in message


def test_nothing_that_a_pickle_names_is_called(tmp_path):
    class Touches:
        def __reduce__(self):
            return open, (str(tmp_path / "touched"), "w")

    source = saved(nn.Tanh(), [ROWS], "traced", tmp_path)
    rewritten(source, lambda entries: entries | {"data.pkl": pickle.dumps(Touches(), 2)})
    assert "no code for its module" in refusal(source, tmp_path / "model.onnx")
    assert not (tmp_path / "touched").exists()


@pytest.mark.limit
@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("while True:\n      pass", "doesn't finish within"),
        ("while True:\n      input = torch.sin(input)", "doesn't finish within"),
        ("_0 = torch.mul([1], 4000000000000)", "doesn't finish within"),
        ("_0 = (self).forward(input, )", "or are recursive"),
        ("_0 = " + "[" * 1000 + "]" * 1000, "nests more than"),
        pytest.param("input = a.b" + ".value" * 20_000, "arguments: a function", id="a long name"),
        pytest.param("input = torch.__" + "i" * 20_000 + "__(input)", "iii__", id="a long operator"),
        ("_0 = torch.add(input, ", "line "),
        ('ops.prim.RaiseException("no way")', "raises: no way"),
        ("_0 = torch.softmax(input, input, input, input)", "node 'softmax' (aten::softmax): it is not supported with"),
    ],
)
def test_code_that_cannot_run(body, message, tmp_path):
    def changed(entries):
        (name,) = (name for name in entries if name.endswith(".py"))
        return entries | {name: entries[name].replace(b"    return", f"    {body}\n    return".encode())}

    source = rewritten(saved(nn.Tanh(), [ROWS], "traced", tmp_path), changed)
    assert message in modest_refusal(source, tmp_path / "model.onnx")


@pytest.mark.limit
def test_an_exported_argument_that_nests_too_deep(tmp_path):
    def changed(entries):
        deep = b'{"as_sym_int": {"as_sym_bool": ' * 100_000 + b'{"as_int": 1}' + b"}}" * 100_000
        program, count = re.subn(rb'\{"as_int": 1\}', deep, entries["models/model.json"], count=1)
        assert count == 1
        return entries | {"models/model.json": program}

    source = rewritten(saved(nn.Softmax(1), [ROWS], "exported", tmp_path), changed)
    assert "nested too deeply" in modest_refusal(source, tmp_path / "model.onnx")


def test_damaged_archives(tmp_path):
    def without(part):
        return lambda entries: {name: content for name, content in entries.items() if part not in name}

    def malformed(entries):
        program = json.loads(entries["models/model.json"])
        del program["graph_module"]["graph"]["nodes"][0]["inputs"]
        return entries | {"models/model.json": json.dumps(program)}

    for form, change, message in [
        ("traced", without("data/0"), "no entry"),
        ("traced", lambda entries: entries | {"data/0": b"1234"}, "too small"),
        ("traced", lambda entries: entries | {"data.pkl": entries["data.pkl"][:50]}, "data.pkl can't be read"),
        ("exported", without("weights_config"), "lacks the weights"),
        ("exported", without("models/"), "AOTInductor"),
        ("exported", malformed, "malformed"),
    ]:
        source = rewritten(saved(nn.Linear(4, 2), [ROWS], form, tmp_path), change)
        assert message in refusal(source, tmp_path / "model.onnx")
    source.write_bytes(source.read_bytes()[:900])
    assert "cut short" in refusal(source, tmp_path / "model.onnx")
