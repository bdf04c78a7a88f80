"""Programs that were exported or traced at one size, converted for another."""

import functools
import math
import warnings

import numpy as np
import pytest
import torch
import torch.nn.functional as F

from harness.program import assert_same, convert, refusal, run
from harness.resizing import CHANNELS, Tally, old_sizes, resized
from harness.seeds import seeds
from harness.torch_cases import Function, save

KERNEL = torch.linspace(-0.4, 0.5, CHANNELS * CHANNELS * 9).reshape(CHANNELS, CHANNELS, 3, 3).sin()


def attention(x):
    n, c, h, w = x.shape
    tokens = x.reshape(n, c, h * w).transpose(1, 2)
    weights = (tokens @ tokens.transpose(1, 2) / math.sqrt(CHANNELS)).softmax(-1)
    return (weights @ tokens).transpose(1, 2).reshape(n, c, h, w)


def shuffle(x):
    n, c, h, w = x.shape
    return x.view(n, 2, c // 2, h, w).transpose(1, 2).reshape(n, -1, h, w)


def same_padding(x):
    height, width = (1 + size % 2 for size in map(int, x.shape[2:]))
    return F.conv2d(F.pad(x, (width // 2, 1, height // 2, 1)), KERNEL, stride=2)


def written_into(x):
    y = torch.zeros(x.shape)
    y[:, :2] = x[:, 2:]
    return y


# Each keeps the channels of [N, C, H, W]. These hold no size, or restate one where only a size can stand.
FOLLOWING = {
    "convolution": lambda x: F.conv2d(x, KERNEL, padding=1),
    "strided convolution": lambda x: F.conv2d(x, KERNEL, stride=2, padding=1),
    "transposed convolution": lambda x: F.conv_transpose2d(x, KERNEL, stride=2),
    "activations": lambda x: F.gelu(x) + F.hardswish(x),
    "ceil mode": lambda x: F.max_pool2d(x, 2, 2, ceil_mode=True),
    "average": lambda x: F.avg_pool2d(x, 3, 2, 1),
    "gate": lambda x: x * F.adaptive_avg_pool2d(x, 1).sigmoid(),
    "peak": lambda x: x - F.adaptive_max_pool2d(x, 1),
    "upsampling": lambda x: F.interpolate(x, scale_factor=2.0),
    "pyramid": lambda x: x + F.interpolate(F.max_pool2d(x, 2), size=x.shape[2:], mode="bilinear"),
    "variance": lambda x: x + x.var((2, 3), keepdim=True),
    "flatten": lambda x: x.flatten(2).softmax(-1).reshape(x.shape),
    "rows": lambda x: x.reshape(x.shape[0] * x.shape[1], x.shape[2], -1).cumsum(1).reshape(x.shape),
    "attention": attention,
    "shuffle": shuffle,
    "transpose": lambda x: x.transpose(2, 3).contiguous(),
    "flip": lambda x: x.flip(-1),
    "differences": lambda x: x[..., 1:] - x[..., :-1],
    "every other": lambda x: x[:, :, ::2],
    "expand": lambda x: torch.cat([x[:, :2], x[:, 2:].mean((2, 3), keepdim=True).expand(-1, -1, *x.shape[2:])], 1),
    "repeat": lambda x: x + x.amax(3, keepdim=True).repeat(1, 1, 1, x.shape[3]),
    "ones": lambda x: torch.cat([x[:, 1:], torch.ones(x.shape[0], 1, *x.shape[2:])], 1),
    "border": lambda x: F.pad(x, (1, 1, 1, 1), mode="reflect"),
    "group norm": lambda x: F.group_norm(x, 2),
}
# An export of one of these is the same file as that of some program which behaves otherwise at other sizes.
AMBIGUOUS = {
    "mean by hand": lambda x: x - x.sum((2, 3), keepdim=True) / (x.shape[2] * x.shape[3]),
    "reciprocal": lambda x: x * (1 / x.shape[3]),
    "root": lambda x: x / math.sqrt(x.shape[2]),
    "one less": lambda x: x / (x.shape[3] - 1),
    "offset": lambda x: x + x.shape[2],
    "batch as a number": lambda x: x / x.shape[0],
    "len": lambda x: x / len(x),
    "all elements": lambda x: x - x.sum() / x.numel(),
    "global window": lambda x: x + F.avg_pool2d(x, (int(x.shape[2]), int(x.shape[3]))),
    "fixed window": lambda x: F.max_pool2d(x, 4),
    "half": lambda x: x[..., : x.shape[3] // 2],
    "other half": lambda x: x[:, :, x.shape[2] // 2 :],
    "crop": lambda x: x[:, :, 1 : x.shape[2] - 1],
    "fixed crop": lambda x: x[..., :5],
    "last": lambda x: x + x[:, :, x.shape[2] - 1].unsqueeze(2),
    "middle": lambda x: x + x[..., x.shape[3] // 2].unsqueeze(3),
    "roll": lambda x: x.roll(int(x.shape[3]) // 2, 3),
    "fixed size": lambda x: F.interpolate(x, size=(5, 37), mode="bilinear"),
    "double size": lambda x: F.interpolate(x, size=(2 * x.shape[2], 2 * x.shape[3])),
    "bins": lambda x: F.adaptive_avg_pool2d(x, 3),
    "ramp": lambda x: x + torch.arange(x.shape[3]),
    "pad by half": lambda x: F.pad(x, (0, x.shape[3] // 2)),
    "pairs": lambda x: x[..., :4].reshape(x.shape[0], CHANNELS, -1, 2),
    "parts": lambda x: torch.cat(x.split(3, 2)[::-1], 2),
    "each sample": lambda x: torch.stack([x[i].softmax(0) for i in range(x.shape[0])]),
    "across samples": lambda x: x.softmax(0),
    "median": lambda x: x - x.median(-1, keepdim=True)[0],
    "largest": lambda x: x.topk(x.shape[3] // 2)[0],
    "filler": lambda x: torch.cat([x, torch.zeros(x.shape)], 2),
    "written into": written_into,
    "same padding": same_padding,
    "list of sizes": lambda x: x * torch.tensor([x.shape[3], x.shape[2]] * 2)[:, None, None],
    "bounds": lambda x: (x * 30).clamp(0, x.shape[3] - 1),
    "filled with a size": lambda x: x.masked_fill(x < 0, x.shape[3]),
    "fold": lambda x: F.fold(F.unfold(x, 3, padding=1), x.shape[2:], 3, padding=1),
    "one hot": lambda x: F.one_hot(x.argmax(3), x.shape[3]).float(),
    "middle value": lambda x: x.kthvalue(x.shape[3] // 2, keepdim=True)[0],
    "steps": lambda x: x[:, :, :: max(x.shape[2] // 2, 3)],
    "windows": lambda x: x.unfold(3, x.shape[3] // 2, 2).sum(3),
}
# The same, but they are tried one by one.
DISGUISED = {
    "logarithm": lambda x: x / math.log(x.shape[3]),
    "entropy": lambda x: x + math.log2(x.shape[2] * x.shape[3]),
    "patches": lambda x: F.unfold(x, int(x.shape[2]) // 2, stride=int(x.shape[2]) // 2),
    "six bins": lambda x: F.adaptive_avg_pool2d(x, 6),
    "dropped crop": lambda x: F.interpolate(x[:, :, ::2, ::2], scale_factor=2.0)[:, :, : x.shape[2], : x.shape[3]],
    "output padding": lambda x: F.conv_transpose2d(
        F.conv2d(x, KERNEL, stride=2, padding=1), KERNEL, None, 2, 1, 1 - int(x.shape[2]) % 2
    ),
}
STEPS = FOLLOWING | AMBIGUOUS
FORMS = ["exported", "traced", "onnx"]


def nchw(batch, height, width):
    return batch, CHANNELS, height, width


def saved(function, example, form, folder):
    module = function if isinstance(function, torch.nn.Module) else Function(function)
    path = folder / ("model.onnx" if form == "onnx" else "model.pt")
    with warnings.catch_warnings(action="ignore"):
        if form == "onnx":
            torch.onnx.export(module.eval(), (example,), path, dynamo=False, opset_version=18)
        else:
            save(module.eval(), [example], form, path)
    return path


def result_of(function, x):
    try:
        y = function(torch.from_numpy(x))
    except (RuntimeError, IndexError, ZeroDivisionError):
        return None
    return y.numpy() if y.numel() > 0 and y.isfinite().all() else None


def random_program(rng):
    names = [rng.choice(list(FOLLOWING)) for _ in range(rng.integers(1, 4))]
    if rng.integers(2):
        names.insert(rng.integers(2), rng.choice(list(AMBIGUOUS)))

    def program(x):
        for name in names:
            x = STEPS[name](x)
        return x

    return program, " > ".join(names)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("form", FORMS)
def test_a_resized_program_is_right_or_refused(form, tmp_path):
    tally = Tally()
    for seed in seeds(10):
        rng = np.random.default_rng([seed, FORMS.index(form)])
        program, label = random_program(rng)
        old = old_sizes(rng)
        example = torch.randn(nchw(*old))
        if result_of(program, example.numpy()) is None:
            continue
        try:
            source = saved(program, example, form, tmp_path)
        except (torch.onnx.OnnxExporterError, TypeError):  # The second is its fault on a fold.
            continue
        tally.check(source, nchw, rng, old, functools.partial(result_of, program), f"{seed}: {label}")
    tally.assert_sound()


def assert_follows(function, source, shape, *flags, stated=None):
    x = torch.randn(shape)
    target = resized(source, stated or shape, *flags)
    assert target is not None
    assert_same(run(target, [x.numpy()]), [function(x).numpy()])


@pytest.mark.parametrize("form", ["exported", "traced"])
def test_translators_see_the_new_size(form, tmp_path):
    def program(x):
        x = FOLLOWING["peak"](F.max_pool2d(F.conv2d(x, KERNEL), 3, 2, ceil_mode=True))
        return attention(shuffle(x)).flatten(2).median(-1)[0]

    source = saved(program, torch.randn(nchw(1, 11, 11)), form, tmp_path)
    assert_follows(program, source, nchw(1, 14, 18))
    assert_follows(program, source, nchw(3, 18, 14))


def test_a_size_that_a_dense_layer_needs_is_fixed(tmp_path):
    def program(x):
        return F.adaptive_avg_pool2d(x, 3).flatten(1) @ KERNEL.flatten(1).T

    assert_follows(program, saved(program, torch.randn(nchw(1, 6, 6)), "exported", tmp_path), nchw(2, 11, 8))


@pytest.mark.parametrize(
    ("name", "node"),
    [
        *[("mean by hand", "div"), ("global window", "avg_pool2d"), ("half", "slice"), ("double size", "upsample")],
        *[("list of sizes", "mul"), ("bounds", "clamp"), ("filled with a size", "masked_fill"), ("fold", "col2im")],
        *[("one hot", "one_hot"), ("middle value", "kthvalue"), ("steps", "slice"), ("windows", "unfold")],
    ],
)
def test_a_number_that_may_be_the_old_size_names_its_node(name, node, tmp_path):
    source = saved(AMBIGUOUS[name], torch.randn(nchw(1, 8, 8)), "exported", tmp_path)
    assert f"(aten::{node}" in refusal(source, tmp_path / "out.onnx", "--input-size", 12)


@pytest.mark.parametrize("form", ["exported", "onnx"])
@pytest.mark.parametrize("name", DISGUISED)
def test_a_size_in_disguise_is_right_or_refused(name, form, tmp_path):
    source = saved(DISGUISED[name], torch.randn(nchw(1, 18, 18)), form, tmp_path)
    if resized(source, nchw(1, 27, 27)) is not None:
        assert_follows(DISGUISED[name], source, nchw(1, 27, 27))


def test_upsampling_that_still_restores_the_size_follows(tmp_path):
    program = DISGUISED["output padding"]
    assert_follows(program, saved(program, torch.randn(nchw(1, 18, 18)), "exported", tmp_path), nchw(1, 28, 24))


@pytest.mark.parametrize("form", ["exported", "onnx"])
def test_another_shape_of_the_same_area(form, tmp_path):
    def program(x):
        return (x.flatten(2).transpose(1, 2) @ KERNEL[:, :, 0, 0]).softmax(1).transpose(1, 2).reshape(x.shape)

    assert_follows(program, saved(program, torch.randn(nchw(1, 6, 10)), form, tmp_path), nchw(1, 10, 6))


@pytest.mark.parametrize("form", ["exported", "onnx"])
def test_same_padding_holds_only_where_it_stays_the_same(form, tmp_path):
    source = saved(same_padding, torch.randn(nchw(1, 32, 32)), form, tmp_path)
    assert_follows(same_padding, source, nchw(1, 48, 40))
    assert resized(source, nchw(1, 37, 40)) is None


def test_kept_constants_stand_as_they_are(tmp_path):
    def program(x):
        return x.view(x.shape[0], CHANNELS, x.shape[2] * x.shape[3]) / 64

    source = saved(program, torch.randn(nchw(1, 8, 8)), "exported", tmp_path)
    assert_follows(program, source, nchw(1, 5, 6), "--keep-constants", "div")
    assert_follows(program, source, nchw(1, 4, 16), "--keep-constants")
    flags = [tmp_path / "out.onnx", "--input-size", 5, "--keep-constants"]
    assert "(aten::view)" in refusal(source, *flags)
    assert "'dvi'" in refusal(source, *flags, "div", "dvi")


@pytest.mark.parametrize("batch", [1, 2])
def test_a_trace_reads_the_new_batch_size(batch, tmp_path):
    def program(x):
        return x.view(len(x), -1) / x.shape[0]

    source = saved(program, torch.randn(nchw(batch, 3, 3)), "traced", tmp_path)
    if batch == 1:
        assert resized(source, nchw("N", 3, 3)) is None
    source = saved(AMBIGUOUS["batch as a number"], torch.randn(nchw(batch, 3, 3)), "traced", tmp_path)
    assert_follows(AMBIGUOUS["batch as a number"], source, nchw(5, 3, 3), stated=nchw("N", 3, 3))


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("noise", [torch.randn_like, lambda x: torch.rand(x.shape)], ids=["like", "shaped"])
def test_each_sample_gets_noise_of_its_own(form, noise, tmp_path):
    source = saved(lambda x: x + 3 * noise(x), torch.zeros(1, 6), form, tmp_path)
    (y,) = run(convert(source, tmp_path / "out.onnx", "--batch-size", "N"), [np.zeros((3, 6), np.float32)])
    assert len(np.unique(y)) == 18


def test_a_slice_beyond_the_new_size_is_refused(tmp_path):
    source = saved(AMBIGUOUS["other half"], torch.randn(nchw(1, 13, 4)), "exported", tmp_path)
    assert resized(source, nchw(1, 5, 4)) is None


@pytest.mark.parametrize("swaps", [False, True])
def test_a_new_batch_through_the_indexing_of_a_mask(swaps, tmp_path):
    def program(x):
        rows = torch.arange(len(x))
        return x[(rows.flip(0) if swaps else rows)[:, None, None], torch.arange(4)[None, None]]

    source = saved(program, torch.randn(3, 5), "exported", tmp_path)
    if swaps:
        assert "mix samples" in refusal(source, tmp_path / "out.onnx", "--batch-size", "N")
        return
    result = convert(source, tmp_path / "out.onnx", "--batch-size", "N")
    for x in (torch.randn(1, 5), torch.randn(7, 5)):
        assert_same(run(result, [x.numpy()]), [program(x).numpy()])
