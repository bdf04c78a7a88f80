"""TorchScript as a language: what is known is folded, and the rest becomes If and Loop."""

import enum
import math
import warnings
from typing import NamedTuple, Optional

import pytest
import torch
from torch import Tensor, nn

from harness.program import assert_same, operators_of, run
from harness.torch_cases import Refused, as_arrays, check, converted

# ruff: noqa: UP045 (TorchScript has no unions with a bar)

torch.manual_seed(0)
X = torch.randn(4, 3).abs()
# Inputs that take the other branch, or another number of iterations.
OTHERS = [[-X], [torch.randn(6, 3)], [X[:1] * 9]]


def branches(x: Tensor):
    if x.sum() > 0:
        y, n = x * 2, 1
    else:
        y, n = x[:1] - 1, x.size(0)
    return y * n, n


def early_return(x: Tensor):
    if x.size(0) > 4:
        return x.sum(0)
    y = x + 1
    if bool(y.min() < 1):
        return y.mean(0)
    return y[0]


def checked(x: Tensor):
    assert x.dim() == 2, "rank {} is not {}".format(x.dim(), 2)  # noqa: UP032
    if x.max() > 1000:
        raise ValueError("too large")
    warnings.warn("fine", stacklevel=2)
    return x + 1


def counted_loop(x: Tensor):
    total = torch.zeros(3)
    for i in range(x.size(0)):
        if i % 2 == 1:
            continue
        total = total * 0.5 + x[i] * i
    return total


def loop_with_break(x: Tensor):
    steps = 0
    while True:
        x = x * 1.5
        steps += 1
        if x.abs().sum() > 100 or steps > 20:
            break
    return x, steps


def nested_loops(x: Tensor):
    y = torch.zeros_like(x)
    for i in range(x.size(0) - 1, -1, -1):
        for j in range(i + 1):
            y[i] += x[j]
    return y


def long_loop(x: Tensor):
    for _ in range(5000):
        x = torch.sin(x) + 0.5
    return x


def growing_tensor(x: Tensor):
    rows = x[:1]
    for row in x:
        if row[0] > 0.3:
            rows = torch.cat([rows, row[None]])
    return rows


def growing_lists(x: Tensor):
    rows = [x[0]]
    places: list[int] = []
    for i in range(len(x)):
        rows.append(rows[-1] + x[i])
        places.append(i * 2)
    rows[0] = rows.pop()
    return torch.stack(rows), torch.cat(rows), torch.tensor(places), len(places)


def optional_by_data(x: Tensor):
    best: Optional[Tensor] = None
    for i in range(x.size(0)):
        if x[i, 0] > 0:
            best = x[i] if best is None else torch.maximum(best, x[i])
    return x[0] * 0 if best is None else best


def empty_apart(x: Tensor):
    rows = x[x[:, 0] > 0]
    if rows.size(0) > 0:
        rows = rows.reshape(rows.size(0), 3, 1)
    return rows.reshape(-1, 3), rows.split(1, -1)[0].numel() * 0


def chosen_items(x: Tensor):
    factors, parts = [2, 3, 5], [x, x + 1, x * x]
    which = int(x[0].argmax())
    return parts[which] * factors[which], which in [0, 2]


def lists(x: Tensor):
    sizes = list(x.shape) + [7, 1] * 2
    sizes.extend(sizes[::-2])
    sizes.insert(1, 9)
    del sizes[0]
    sizes.reverse()
    known = [4, 1, x.size(1)]
    ordered = sorted(known)
    known.sort(reverse=True)
    copied = known.copy()
    known.clear()
    flags = [size > 2 for size in sizes]
    numbers = [sum(sizes), min(sizes), max(ordered), copied.index(3), len(known), int(any(flags)), int(all(flags))]
    return torch.tensor(sizes + numbers), list(x.shape) == [4, 3], copied != ordered


def dicts(x: Tensor):
    parts = {"a": x, "b": x + 1}
    parts["c"] = parts.get("d", x * 3) + parts.setdefault("e", x * 4)
    pairs = [("f", x - 1)]
    more = dict(pairs)
    more.update(parts)
    gone = more.pop("a")
    for key, value in more.items():
        if key in parts and key != "e":
            gone = gone + value
    names = [key + str(len(key)) for key in more.keys()]  # noqa: SIM118
    return (
        {names[0]: gone, names[1][:1]: torch.stack(list(more.values()))},
        names[1].lower().startswith("b"),
        names[1][0].endswith("c"),
    )


def numbers(x: Tensor):
    n, v = x.size(0), float(x[0, 0])
    whole = [
        n // 3,
        -n // 3,
        -n % 3,
        n << 2,
        n >> 1,
        n & 6,
        n | 8,
        n ^ 5,
        abs(-n),
        max(n, 5),
        min(n, 5),
        math.floor(v),
        math.ceil(v),
        int(v * 3),
        divmod(n, 3)[1],
    ]
    real = [n / 3, v**2, 2.0**n, math.sqrt(n), math.exp(v), math.log(n), math.tanh(v), v % 0.3, float("inf"), round(v)]
    return torch.tensor(whole), torch.tensor(real), x[0, 0].item(), not v > 0 and n >= 2, math.isnan(v)


def queries(x: Tensor):
    row: list[float] = x[0].tolist()
    facts = [
        x.is_floating_point(),
        x.is_complex(),
        x.is_cuda,
        x.is_cpu,
        x.is_sparse,
        x.is_quantized,
        x.is_nested,
        x.requires_grad,
    ]
    facts += [
        x.is_contiguous(),
        x.t().is_contiguous() and x.size(0) > 1,
        x.device.type == "cpu",
        x.layout == torch.strided,
    ]
    facts += [torch.is_autocast_enabled(), torch.is_autocast_cpu_enabled()]
    facts += [torch.equal(x, x.abs()), torch.allclose(x, x + 1e-9), x[0, 0].is_nonzero(), isinstance(x, Tensor)]
    y = torch.as_tensor(x.data.cpu().to(torch.device("cpu")), dtype=torch.result_type(x, 1))
    return torch.tensor(facts), torch.tensor([x.numel(), x.element_size(), len(x)]), torch.tensor(row), y


def implicit_numbers(x: Tensor):
    count = (x[0] > 0).sum()
    return torch.zeros(count, 2), torch.nn.functional.dropout(x, x[0, 0] * 0, False), torch.arange(0, 5, count + 1) // 2


def rare_operators(x: Tensor):
    torch.ops.aten.set_grad_enabled(False)
    return (
        torch.ops.aten.lift(x).to(torch.device(x.device.type)),
        torch.ops.aten.sym_numel(x),
        torch.ops.aten._local_scalar_dense(x[0, 0]),
    )


def old_operators(x: Tensor):
    return torch.ops.aten.floordiv(x.size(0), 2), torch.ops.aten.__interpolate(x[None], 5, None, "linear", False)


def without_gradients(x: Tensor):
    with torch.no_grad():
        y = x.detach().clone().requires_grad_(False) + 1
    return y


def forked(x: Tensor):
    return torch.jit.wait(torch.jit.fork(branches, x))


class Pair(NamedTuple):
    first: Tensor
    rest: list[Tensor]


class Mode(enum.Enum):
    DOUBLE = 1
    NEGATE = 2


class Accumulator:
    def __init__(self, start: Tensor):
        self.total = start

    def add(self, x: Tensor, mode: Mode = Mode.DOUBLE):
        self.total = self.total + (x * 2 if mode == Mode.DOUBLE else -x * mode.value)


def classes(x: Tensor):
    pair = Pair(x[0], [x, x + 1])
    sums = Accumulator(pair.first)
    for i in range(x.size(0)):
        sums.add(pair.rest[1][i])
    sums.add(x[0], Mode.NEGATE)
    a, b = x.chunk(2, 1)
    unwrapped = torch.jit._unwrap_optional(torch.jit.annotate(Optional[Tensor], a))
    return Pair(sums.total, [unwrapped, b])


PROGRAMS = [
    branches, early_return, checked, counted_loop, loop_with_break, nested_loops, long_loop, growing_tensor,
    growing_lists, optional_by_data, empty_apart, chosen_items, lists, dicts, numbers, queries,
    implicit_numbers, rare_operators, old_operators, without_gradients, forked, classes,
]  # fmt: skip


@pytest.mark.parametrize("program", PROGRAMS)
def test_with_fixed_sizes(program, tmp_path):
    check(program, [X], "scripted", tmp_path, others=OTHERS[:1])


@pytest.mark.parametrize("program", PROGRAMS)
def test_with_free_sizes(program, tmp_path):
    check(program, [X], "scripted", tmp_path, free=lambda _, axis: axis == 0, others=OTHERS)


def test_what_is_known_leaves_no_control_flow(tmp_path):
    assert operators_of(check(checked, [X], "scripted", tmp_path)) == ["Add"]
    assert not {"If", "Loop"} & set(operators_of(check(counted_loop, [X], "scripted", tmp_path)))
    assert "Loop" in operators_of(check(long_loop, [X], "scripted", tmp_path))


def test_nested_outputs_get_readable_names(tmp_path):
    def nested(x: Tensor):
        return x + 1, (x + 2, None), {"boxes": [x + 3, x + 4]}, x.size(0)

    for form in ("scripted", "exported"):
        names = [output.name for output in check(nested, [X], form, tmp_path).graph.output]
        assert names == ["output_0", "output_1", "boxes_0", "boxes_1", "output_4"]


def test_a_value_whose_type_depends_on_data_is_refused(tmp_path):
    def mixed(x: Tensor):
        return x.long() if x.sum() > 0 else x

    with pytest.raises(Refused, match="a tensor of int64 or of float32, depending on data"):
        check(mixed, [X], "scripted", tmp_path)


@torch.jit.interface
class Stage(nn.Module):
    def forward(self, input: Tensor) -> Tensor:
        pass


class Tree(nn.Module):
    __constants__ = ("repeats",)

    def __init__(self):
        super().__init__()
        self.repeats = 2
        self.mode = Mode.NEGATE
        self.scales = {"a": 2.0, "b": 0.5}
        self.stages = nn.ModuleList([nn.Linear(3, 3), nn.Tanh()])
        self.heads = nn.ModuleDict({"one": nn.Linear(3, 1), "two words": nn.Linear(3, 2)})

    def forward(self, x: Tensor, shift: float = 0.5):
        for i in range(self.repeats):
            stage: Stage = self.stages[i]
            x = stage.forward(x) * self.scales["b"] + shift
        return {name: head(-x if self.mode == Mode.NEGATE else x) for name, head in self.heads.items()}


def test_module_trees(tmp_path):
    check(Tree(), [X], "scripted", tmp_path)


def test_hooks_of_the_top_module(tmp_path):
    def before(module, inputs: tuple[Tensor]) -> Tensor:
        return inputs[0] * 2

    def after(module, inputs: tuple[Tensor], output: Tensor) -> Tensor:
        return output + inputs[0]

    layer = nn.Linear(3, 3)
    layer.register_forward_pre_hook(before)
    layer.register_forward_hook(after)
    check(layer, [X], "scripted", tmp_path)


class Restored(nn.Module):
    def __init__(self):
        super().__init__()
        self.weight = torch.randn(3)

    @torch.jit.export
    def __getstate__(self):
        return self.weight * 2, self.training

    @torch.jit.export
    def __setstate__(self, state: tuple[Tensor, bool]):
        self.weight = state[0] / 2
        self.training = state[1]

    def forward(self, x: Tensor):
        return x * self.weight


def test_setstate_is_evaluated(tmp_path):
    module = Restored().eval()
    torch.jit.script(module).save(tmp_path / "model.pt")
    assert_same(run(converted(tmp_path / "model.pt", "--input-shapes", "[4,3]"), [X.numpy()]), as_arrays(module(X)))
