"""Writes in place and through views are tracked, or refused by name."""

import random
from pathlib import Path

import pytest
import torch
from torch import Tensor

from harness.listed import assert_as_listed
from harness.program import assert_same, run
from harness.torch_cases import FORMS, Function, Refused, as_arrays, check, converted, save

torch.manual_seed(0)
X = torch.randn(4, 6)


def columns(x: Tensor):
    y = x * 2
    y[:, 0] = 1
    y[1:, 1::2] += x[:-1, :3]
    y[-1].relu_()
    return y


def earlier_views_see_later_writes(x: Tensor):
    y = x.clone()
    row, flat, turned = y[1], y.view(-1), y.t()
    before = row + 0
    y.add_(1)
    flat[7] = 5
    turned[2].copy_(x[:, 0])
    return before, row, flat, turned, y


def parts(x: Tensor):
    y = x.clone()
    a, b = y.chunk(2, 1)
    a.mul_(b)
    y.split([1, 5], 1)[1].narrow(1, 1, 2).zero_()
    y.diagonal(1).fill_(7)
    y.unsqueeze(0).permute(2, 0, 1).squeeze(1)[3].neg_()
    return y, b


def by_indices(x: Tensor):
    y = x.clone()
    y[y > 1] = 0
    y[:, torch.tensor([4, -1])] = x[:, :2]
    y[torch.tensor([0, 2]), torch.tensor([1, 1])] += 3
    y[:, 2][x[:, 0] > 0] = -1
    y.view(-1, 2, 3)[:, torch.tensor([1]), torch.tensor([0, 2])] = x[:, :1]
    y[1:].masked_fill_(x[1:] < -1, 9).index_add_(1, torch.tensor([0, 0]), x[1:, :2])
    return y


def copies_stay_apart(x: Tensor):
    y = x + 1
    copied, cast, same = y.view(-1, 2, 3).transpose(1, 2).contiguous(), y.double(), y.float().contiguous()
    copied.add_(1)
    cast.add_(2)
    same.add_(3)
    y.reshape(-1)[0] = 4
    return y, copied, cast


def keeps_its_type(x: Tensor):
    y = torch.zeros(x.size(0), 6, dtype=torch.int64)
    y[:, 1:] = x[:, :5] * 4
    y |= 1
    z = x.clone().mul_(x.double())
    return y, z


def new_shapes(x: Tensor):
    y = x + 1
    y.unsqueeze_(0).transpose_(1, 2)
    y[0, 0] = 0
    return y


def into_the_input(x: Tensor):
    x[:, 0] = 0
    return x.relu_() + 1


PROGRAMS = [
    columns,
    earlier_views_see_later_writes,
    parts,
    by_indices,
    copies_stay_apart,
    keeps_its_type,
    new_shapes,
    into_the_input,
]


@pytest.mark.parametrize("form", [*FORMS, "decomposed"])
@pytest.mark.parametrize("program", PROGRAMS)
def test_writes(program, form, tmp_path):
    check(program, [X], form, tmp_path)


def in_branches(x: Tensor):
    y = x.clone()
    column = y[:, 1]
    if x.sum() > 0:
        column.add_(1)
    else:
        y[0] = 2
    for _ in range(x.size(0)):
        y[:, 1:3] *= column[:, None].clone().tanh()
    return y, column


def into_out(x: Tensor):
    y = torch.zeros_like(x)
    torch.add(x[0], x[1], out=y[2])
    return y, torch.mul(x, x, out=torch.empty(0))


@pytest.mark.parametrize("program", [*PROGRAMS, in_branches, into_out])
def test_writes_with_free_sizes(program, tmp_path):
    others = [[-X], [torch.randn(7, 6)]]
    check(program, [X], "scripted", tmp_path, free=lambda _, axis: axis == 0, others=others)


def maybe_a_copy(x: Tensor):
    y = x.clone()
    y[:, :3].reshape(-1).zero_()
    return y


def one_of_two(x: Tensor):
    a, b = x + 1, x + 2
    (a if x.sum() > 0 else b).zero_()
    return a + b


def overlapping(x: Tensor):
    y = x.clone()
    y.unfold(1, 3, 1).zero_()
    return y


@pytest.mark.parametrize("program", [maybe_a_copy, one_of_two, overlapping])
def test_a_write_that_cannot_be_followed_is_refused(program, tmp_path):
    with pytest.raises(Refused, match=r"node 'zero_' \(aten::zero_\)"):
        check(program, [X], "scripted", tmp_path)


def _random_program(seed):
    def program(x):
        rng = random.Random(seed)
        tensors = [x * 1]
        for step in range(12):
            y = rng.choice([tensor for tensor in tensors if tensor.dim() > 0 and tensor.numel() > 1])
            axis = rng.randrange(y.dim())
            place = rng.randrange(y.size(axis))
            action = rng.randrange(9)
            views = [
                lambda y=y, axis=axis, place=place: y.select(axis, place),
                lambda y=y, axis=axis, place=place: y[(slice(None),) * axis + (slice(place, None, 2),)],
                lambda y=y, axis=axis: y.transpose(0, axis),
                lambda y=y, axis=axis: y.unsqueeze(axis),
                y.flatten,
                y.contiguous,
                y.cos,
            ]
            if action < len(views):
                tensors.append(views[action]())
            else:
                y.add_(step + 1)
        return rng.sample(tensors, 2)

    return program


def test_random_views_and_writes(tmp_path):
    refused = []
    for seed in range(60):
        try:
            check(_random_program(seed), [torch.randn(3, 4, 5)], "traced", tmp_path)
        except Refused as refusal:
            assert "may have changed in place" in str(refusal)
            refused.append(f"seed {seed}")
    assert_as_listed(Path(__file__).with_name("refused.txt"), "random views and writes", refused)


def test_the_new_value_of_an_input_can_be_an_output(tmp_path):
    x = torch.randn(2, 3)
    save(Function(lambda x: x.add_(1) * 2).eval(), [x], "exported", tmp_path / "model.pt")
    target = converted(tmp_path / "model.pt", "--outputs", "output_0", "inputs_0_next")
    assert_same(run(target, [x.numpy()]), as_arrays([(x + 1) * 2, x + 1]))
