"""A .pt2 holds only for the dimensions that its guards and ranges allow: others are refused, or stop the runtime."""

import collections
import dataclasses
import json
import math

import onnx
import onnxruntime
import pytest
import torch
from onnxruntime.capi.onnxruntime_pybind11_state import Fail, RuntimeException
from torch import nn
from torch.export import Dim
from torch.utils import _pytree as pytree

from harness.program import assert_same, checked, convert, netgraft, netgraft_json, operators_of, refusal, run
from harness.torch_cases import Function, as_arrays, rewritten

AUTO = Dim.AUTO
ROOT = Dim("base", min=2, max=40)


def export(module, inputs, dimensions, folder, **options):
    if not isinstance(module, nn.Module):
        module, dimensions = Function(module), {"inputs": tuple(dimensions)}
    program = torch.export.export(module.eval(), tuple(inputs), dynamic_shapes=dimensions, **options)
    torch.export.save(program, folder / "model.pt2")
    return folder / "model.pt2"


def tensors(shapes):
    return [torch.randn(shape) for shape in shapes]


def as_users_run(path):
    """With the runtime's optimiser on."""
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4
    options.intra_op_num_threads = 1
    return onnxruntime.InferenceSession(str(path), options)


def assert_stops(session, inputs):
    with pytest.raises((Fail, RuntimeException), match="the model needs"):
        run(session, as_arrays(inputs))


def branching(condition):
    return lambda *inputs: inputs[0] * 2 if condition(*(size for x in inputs for size in x.shape)) else -inputs[0]


BOTH = [{0: AUTO, 1: AUTO}]
# The question that the code asks, its dynamic dimensions, shapes that must run (the first is the example), and others.
BRANCHES = {
    "multiple": (lambda _, w: w % 4 == 0, BOTH, [[(3, 8)], [(1, 4)], [(0, 12)]], [[(3, 9)], [(0, 6)], [(1, 1)]]),
    "other": (lambda _, w: w != 6, BOTH, [[(3, 8)], [(1, 1)], [(2, 0)]], [[(3, 6)]]),
    "above": (lambda _, w: w > 5, BOTH, [[(3, 8)], [(1, 6)]], [[(3, 5)], [(3, 0)]]),
    "ratio": (lambda h, w: h / w > 1.5, BOTH, [[(6, 3)], [(2, 1)]], [[(6, 4)]]),
    "root": (lambda h, w: int(h**0.5) + max(h, w) // 9 == 2, BOTH, [[(6, 3)], [(4, 8)]], [[(9, 3)], [(4, 9)]]),
    "square": (lambda h, w: h == w, BOTH, [[(3, 3)], [(1, 1)]], [[(3, 4)], [(1, 3)]]),
    "equal": (lambda a, b: a == b, [{0: AUTO}] * 2, [[(3,), (3,)], [(1,), (1,)]], [[(3,), (4,)], [(3,), (1,)]]),
    "twice": (lambda a, b: a == 2 * b, [{0: AUTO}] * 2, [[(6,), (3,)], [(2,), (1,)]], [[(7,), (3,)], [(6,), (2,)]]),
    "range": (lambda n: n < 50, [{0: ROOT}], [[(5,)], [(1,)], [(40,)]], [[(50,)]]),
    "even": (lambda n: n % 2 == 0, [{0: 2 * ROOT}], [[(6,)], [(80,)]], [[(7,)], [(82,)]]),
    "shifted": (lambda n: n >= 6, [{0: ROOT + 4}], [[(9,)], [(6,)]], [[(5,)], [(2,)]]),
    "siblings": (
        lambda a, b: a > 0,
        [{0: 3 * ROOT + 1}, {0: ROOT + 2}],
        [[(10,), (5,)]],
        [[(11,), (5,)], [(10,), (6,)]],
    ),
}


@pytest.mark.parametrize("name", BRANCHES)
def test_sizes_that_take_another_branch_are_refused_or_stop(name, tmp_path):
    condition, dimensions, good, bad = BRANCHES[name]
    function = branching(condition)
    source, target = export(function, tensors(good[0]), dimensions, tmp_path), tmp_path / "model.onnx"
    convert(source, target)
    convert(target, tmp_path / "again.onnx")
    for session in (as_users_run(target), as_users_run(tmp_path / "again.onnx")):
        for inputs in map(tensors, good):
            assert_same(run(session, as_arrays(inputs)), as_arrays(function(*inputs)))
        for inputs in map(tensors, bad):
            assert_stops(session, inputs)

    def flags(shapes):
        return ["--input-shapes", *(str(list(shape)) for shape in shapes)]

    assert operators_of(convert(source, target, *flags(good[1] if good[1:] else good[0]))) == ["Mul"]
    for shapes in bad:
        assert "it was exported" in refusal(source, tmp_path / "no.onnx", *flags(shapes))


@pytest.mark.parametrize("options", [{"strict": True}, {"prefer_deferred_runtime_asserts_over_guards": True}])
def test_other_ways_to_record_a_guard(options, tmp_path):
    function = branching(lambda _, w: w % 4 != 0)
    source = export(function, tensors([(3, 7)]), BOTH, tmp_path, **options)
    convert(source, tmp_path / "model.onnx")
    session, x = as_users_run(tmp_path / "model.onnx"), torch.randn(1, 5)
    assert_same(run(session, [x.numpy()]), as_arrays(function(x)))
    assert_stops(session, tensors([(3, 8)]))
    assert "on the condition" in refusal(source, tmp_path / "no.onnx", "--input-shapes", "[3,8]")


def test_a_check_of_data_counts_only_in_its_branch(tmp_path):
    def checks(x):
        count = (x > 0).sum().item()
        torch._check(count < 3)
        return x * 2 if count < 3 else x * 3

    def function(x):
        return torch.cond(x[0] > 0, checks, torch.neg, (x,))

    convert(export(function, [torch.tensor([1.0, -1, -1, -1])], [None], tmp_path), tmp_path / "model.onnx")
    session = as_users_run(tmp_path / "model.onnx")
    for x in (torch.tensor([1.0, 1, -1, -1]), torch.tensor([-1.0, 1, 1, 1])):
        assert_same(run(session, [x.numpy()]), as_arrays(x * 2 if x[0] > 0 else -x))
    assert_stops(session, [torch.ones(4)])


def test_a_guard_on_an_int(tmp_path):
    source = export(lambda x, n: x * n if n % 3 == 2 else -x, [torch.ones(2), 5], [None, Dim.DYNAMIC], tmp_path)
    convert(source, tmp_path / "model.onnx")
    session = as_users_run(tmp_path / "model.onnx")
    assert_same(run(session, as_arrays([torch.ones(2), 8])), as_arrays(torch.full([2], 8.0)))
    assert_stops(session, [torch.ones(2), 9])
    assert "inputs_1 is 9" in refusal(source, tmp_path / "no.onnx", "--set", "inputs_1=9")


Pair = collections.namedtuple("Pair", "first second")
pytree._register_namedtuple(Pair, serialized_type_name="test_guards.Pair")


@dataclasses.dataclass
class Record:
    left: torch.Tensor
    right: torch.Tensor


torch.export.register_dataclass(Record, serialized_type_name="test_guards.Record")


class Nested(nn.Module):
    def forward(self, Parts, unused, table, pair, record, *rest, named):
        chosen = [Parts[1], table["a'b"], table[0], pair.second, record.right, rest[1], named]
        return [x * 2 if x.shape[0] % (3 + index) == 2 else x for index, x in enumerate(chosen)]


def test_guards_find_their_inputs_in_containers(tmp_path):
    a, b, c, d, e, f, g, h, i, j, k = tensors([(2,)] * 11)
    inputs = ([a, b], None, {"a'b": c, 0: d}, Pair(e, f), Record(g, h), i, j)
    keywords = {"named": k}
    dimensions = torch.export.ShapesCollection()
    for x in (b, c, d, f, h, j, k):
        dimensions[x] = {0: AUTO}
    source = export(Nested(), inputs, dimensions, tmp_path, kwargs=keywords)
    summary = netgraft_json("convert", source, "-o", tmp_path / "model.onnx")
    names = [summary["inputs"][place]["name"] for place in (1, 2, 3, 5, 7, 9, 10)]
    assert summary["conditions"] == [f"{name}.shape[0] % {3 + index} == 2" for index, name in enumerate(names)]


@pytest.mark.parametrize("dtype", [torch.bool, torch.uint8, torch.int64, torch.float16, torch.float64])
def test_the_check_changes_no_value(dtype, tmp_path):
    x = torch.tensor([0, 1, 255, 2**60 + 1] if dtype == torch.int64 else [-0.0, 1, 255, 1e-7]).to(dtype)
    convert(export(lambda x: x.flip(0), [x], [{0: ROOT}], tmp_path), tmp_path / "model.onnx")
    session = as_users_run(tmp_path / "model.onnx")
    assert run(session, [x.numpy()])[0].tobytes() == x.flip(0).numpy().tobytes()
    assert_stops(session, [x.repeat(11)])


def test_many_equal_dimensions_are_compared_at_once(tmp_path):
    def function(new, *caches):
        lengths = [cache.shape[0] + new.shape[0] for cache in caches]
        return torch.cat([new, *caches]) * (2 if all(lengths[0] == length for length in lengths) else -1)

    source = export(function, tensors([(3,)] + [(5,)] * 8), [{0: AUTO}] * 9, tmp_path)
    assert operators_of(convert(source, tmp_path / "model.onnx")).count("Equal") == 1
    session = as_users_run(tmp_path / "model.onnx")
    for length in (0, 1, 7):
        inputs = tensors([(2,)] + [(length,)] * 8)
        assert_same(run(session, as_arrays(inputs)), as_arrays([function(*inputs)]))
    for odd in range(8):
        assert_stops(session, tensors([(2,)] + [(4 + (place == odd),) for place in range(8)]))


def test_conditions_are_shown_and_every_target_takes_them(tmp_path):
    source = export(branching(lambda _, w: w % 5 == 0), tensors([(6, 10)]), [{0: 2 * ROOT, 1: AUTO}], tmp_path)
    expected = ["inputs_0.shape[0] % 2 == 0", "inputs_0.shape[0] >= 4", "inputs_0.shape[0] <= 80"]
    expected.append("inputs_0.shape[1] % 5 == 0")
    summary = netgraft("convert", source, "-o", tmp_path / "model.onnx").stdout
    assert [line.split(None, 1)[1] for line in summary.splitlines() if line.startswith("  needs")] == expected
    metadata = {entry.key: entry.value for entry in onnx.load(tmp_path / "model.onnx").metadata_props}
    assert metadata["netgraft.conditions"].splitlines() == expected
    assert netgraft_json("convert", source, "--to", "paddle", "-o", tmp_path / "paddle")["conditions"] == expected
    for flags in (["--opset", "11"], ["--fp16"], ["--no-optimize"], ["--batch-size", "4"], ["--outputs", "mul"]):
        convert(source, tmp_path / "model.onnx", *flags)
        session = as_users_run(tmp_path / "model.onnx")
        assert_same(run(session, as_arrays(torch.ones(4, 5))), as_arrays(torch.full([4, 5], 2.0)))
        assert_stops(session, tensors([(4, 6)]))
    assert checked(source, tmp_path)["match"]


class Masked(nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("table", torch.randn(9, 9))

    def forward(self, x, mask):
        length = x.shape[1]
        return ((x * mask) @ self.table[:length, :length]).contiguous()


def test_ordinary_models_get_no_check(tmp_path):
    network = nn.Sequential(nn.Conv2d(3, 4, 3, 2, 1), nn.ReLU(), nn.MaxPool2d(3, 2, 1), nn.Conv2d(4, 2, 1))
    source = export(network, tensors([(2, 3, 16, 16)]), [{0: AUTO, 2: AUTO, 3: AUTO}], tmp_path)
    model = convert(source, tmp_path / "model.onnx")
    assert sorted(operators_of(model)) == ["Conv", "Conv", "MaxPool", "Relu"]
    x = torch.randn(1, 3, 3, 1)
    assert_same(run(model, [x.numpy()]), as_arrays(network(x)))
    convert(source, tmp_path / "model.onnx", "--input-shapes", "[1,3,3,1]")

    source = export(torch.mul, tensors([(2, 5)] * 2), BOTH * 2, tmp_path)
    assert netgraft_json("convert", source, "-o", tmp_path / "model.onnx")["conditions"] == []


def test_a_model_that_reads_a_shared_dimension_needs_it_equal(tmp_path):
    module = Masked()
    source = export(module, tensors([(2, 5)] * 2), BOTH * 2, tmp_path)
    conditions = ["mask.shape[0] == x.shape[0]", "mask.shape[1] == x.shape[1]", "x.shape[1] <= 9"]
    assert netgraft_json("convert", source, "-o", tmp_path / "model.onnx")["conditions"] == conditions
    for inputs in (tensors([(1, 9)] * 2), tensors([(3, 1)] * 2)):
        assert_same(run(tmp_path / "model.onnx", as_arrays(inputs)), as_arrays(module(*inputs)))

    source = export(lambda x: x[x > 0], tensors([(6,)]), [None], tmp_path)
    assert netgraft_json("convert", source, "-o", tmp_path / "model.onnx")["conditions"] == []


def test_a_dimension_that_would_have_been_squeezed_stops(tmp_path):
    source = export(lambda x: x[:, 1:].squeeze(1) + 1, tensors([(2, 5)]), BOTH, tmp_path)
    convert(source, tmp_path / "model.onnx")
    assert_stops(as_users_run(tmp_path / "model.onnx"), tensors([(2, 2)]))


def test_guards_mean_what_they_do_in_python(tmp_path):
    source = export(torch.neg, tensors([(2, 3)]), BOTH, tmp_path)

    def set_guard(guard):
        def change(entries):
            program = json.loads(entries["models/model.json"]) | {"guards_code": [guard]}
            return entries | {"models/model.json": json.dumps(program)}

        rewritten(source, change)

    guards = [
        "H - W - 1 >= -2**2 // 3 and not (H < 2 or W % 3 == 1)",
        "(H - 4) // 2 * 3 % W != (-1) + abs(W - H)",
        "(H if W > 2 else W + 1) & 2 == min(H, W, 2) | 2",
        "math.ceil(H / 2) - round(W / 2) == math.floor(torch._sym_sqrt(H)) - 1",
        "L['inputs'][0].stride()[0] ** 2 > H + L['inputs'][0].storage_offset()",
    ]
    for guard in guards:
        guard = guard.replace("H", "L['inputs'][0].size()[0]").replace("W", "L['inputs'][0].size()[1]")
        set_guard(guard)
        convert(source, tmp_path / "model.onnx")
        session = as_users_run(tmp_path / "model.onnx")
        for x in tensors((height, width) for height in range(1, 7) for width in range(1, 7)):
            if eval(guard, {"L": {"inputs": [x]}, "math": math, "torch": torch}):
                assert_same(run(session, [x.numpy()]), as_arrays(-x))
            else:
                assert_stops(session, [x])

    for guard, named in [("L['other'].size()[0] > 2", "other.size.0"), ("gamma(3) > 2", "gamma"), ("(" * 999, "nests")]:
        set_guard(guard)
        assert named in refusal(source, tmp_path / "no.onnx")
        convert(source, tmp_path / "model.onnx", "--input-shapes", "[2,3]")


def test_a_guard_that_would_divide_by_zero_kills_no_process(tmp_path):
    def program(x):
        return x + 1 if 120 % (x.shape[0] // 5) == 0 else x

    source = export(program, tensors([[20]]), [{0: AUTO}], tmp_path)
    netgraft("convert", source, "-o", tmp_path / "model.onnx")
    done = netgraft("run", tmp_path / "model.onnx", "--input-shapes", "[3]", status=None)
    assert done.returncode in (0, 1)
    assert_stops(as_users_run(tmp_path / "model.onnx"), tensors([[35]]))


def test_an_empty_output_carries_no_check(tmp_path):
    source = export(lambda x: (x * 2 if x.shape[0] > 5 else x, x[:0]), tensors([[8]]), [{0: AUTO}], tmp_path)
    convert(source, tmp_path / "model.onnx")
    assert_stops(as_users_run(tmp_path / "model.onnx"), tensors([[4]]))


def test_a_dimension_that_is_read_may_not_broadcast(tmp_path):
    source = export(lambda x, y: (x + y).var(0), tensors([[4, 3], [4, 3]]), [{0: ROOT}] * 2, tmp_path)
    convert(source, tmp_path / "model.onnx")
    assert_stops(as_users_run(tmp_path / "model.onnx"), tensors([[1, 3], [5, 3]]))
