"""Operators and forms of them that have no OpInfo samples, against PyTorch."""

import re
from pathlib import Path

import numpy as np
import pytest
import torch
import torchvision
from torch import nn
from torch.nn import functional as F
from torch.nn.utils import rnn

from harness.program import ROOT, netgraft, run
from harness.torch_cases import Function, as_arrays, check, converted, matched_operators, save

aten = torch.ops.aten
torch.manual_seed(0)


def r(*shape):
    return torch.randn(shape)


def labels(*shape, count=3):
    return torch.randint(0, count, shape)


IMAGES = r(2, 4, 6, 7)
LARGE = torch.tensor([[1, 2**31 + 5, 3, 4], [-1, -(2**31) - 7, 0, -(2**32) + 1]])
MATRIX = r(3, 4)
BOXES = torch.tensor([[0, 1.2, 0.5, 5.1, 4.4], [1, 0.0, 2.0, 3.5, 5.0], [1, 3.3, 1.1, 6.0, 2.9]])
STATISTICS = (r(4), r(4), r(4), r(4).abs())
BAG = (r(5, 3), labels(7), torch.tensor([0, 2, 2, 5]))


def call(name, *arguments, first=False, **keywords):
    """A direct call of an aten operator, whose tensor arguments are fed. `first` takes its first result alone."""

    def function(*inputs):
        remaining = iter(inputs)
        result = getattr(aten, name)(*(next(remaining) if torch.is_tensor(a) else a for a in arguments), **keywords)
        return result[0] if first else result

    return pytest.param(function, [a for a in arguments if torch.is_tensor(a)], id=name)


def code(name, function, *inputs):
    return pytest.param(function, list(inputs), id=name)


def on_complex(function):
    def wrapped(x, y):
        result = function(torch.view_as_complex(x), torch.view_as_complex(y))
        return torch.view_as_real(result.resolve_conj()) if result.is_complex() else result

    return wrapped


def random_boxes(count):
    corners = torch.rand(count, 2) * 8
    return torch.cat([corners, corners + 1 + torch.rand(count, 2) * 4], 1)


CASES = [
    call("_adaptive_avg_pool2d", IMAGES, [4, 3]),
    call("_adaptive_avg_pool3d", IMAGES, [3, 4, 3]),
    call("_cdist_forward", MATRIX, r(5, 4), 3.0, None),
    call(
        "_convolution", IMAGES, r(4, 3, 2, 3), r(6), [2, 1], [1, 0], [1, 2], True, [1, 0], 2, False, False, True, True
    ),
    call("_convolution_mode", IMAGES, r(3, 4, 2, 4), r(3), [1, 1], "same", [1, 2], 1),
    call("_dim_arange", MATRIX, 1),
    call("_embedding_bag", *BAG, False, 2, first=True),
    call("_embedding_bag_forward_only", *BAG, False, 1, first=True),
    call("_log_softmax", MATRIX, 0, False),
    call("_native_batch_norm_legit", IMAGES, *STATISTICS, False, 0.1, 1e-3, first=True),
    call("_native_batch_norm_legit", IMAGES, r(4), None, True, 0.1, 1e-3, first=True),
    call("_native_batch_norm_legit_no_training", IMAGES, *STATISTICS, 0.1, 1e-3, first=True),
    call("_safe_softmax", torch.tensor([[1.0, 2.0], [-torch.inf, -torch.inf]]), 1),
    call("_scaled_dot_product_flash_attention_for_cpu", IMAGES, IMAGES + 1, IMAGES * 2, 0.0, True, first=True),
    call("_softmax", MATRIX, 0, False),
    call("_to_copy", MATRIX * 3, dtype=torch.int32),
    call("_unique", labels(3, 4), True, True),
    call("_unsafe_view", MATRIX, [2, -1]),
    call("_weight_norm", r(3, 4, 2), r(1, 4, 1), 1),
    call("affine_grid_generator", r(2, 2, 3), [2, 1, 4, 5], False),
    call("affine_grid_generator", r(2, 3, 4), [2, 1, 3, 4, 5], True),
    call("alias", MATRIX),
    call("lift_fresh", MATRIX),
    call("max_pool1d", MATRIX, [2], [1], [1], [2]),
    call("max_pool2d", IMAGES, [3, 2], [2, 2], [1, 0], [1, 1], True),
    call("max_pool3d", IMAGES, [2, 2, 3]),
    call("norm", IMAGES, 3, [1, -1], True),
    call("bartlett_window", 7),
    call("blackman_window", 8, False),
    call("conv_tbc", r(6, 2, 3), r(3, 3, 4), r(4), 1),
    call("convolution", r(2, 4, 9), r(6, 2, 3), None, [2], [1], [2], False, [0], 2),
    call("col2im", r(2, 8, 6), [4, 5], [2, 2], [1, 1], [1, 0], [2, 2]),
    call("fake_quantize_per_channel_affine", IMAGES, torch.rand(4) / 20 + 0.01, labels(4).int(), 1, -128, 127),
    call("fake_quantize_per_channel_affine", IMAGES, torch.rand(6) / 2 + 0.01, labels(6).int(), 2, 0, 15),
    call("fake_quantize_per_tensor_affine", IMAGES, 0.013, 100, 0, 255),
    call("fake_quantize_per_tensor_affine", IMAGES, 0.3, 1, -8, 7),
    call("frobenius_norm", IMAGES, [1, 2], True),
    call("grid_sampler_2d", IMAGES, r(2, 3, 5, 2), 2, 1, False),
    call("hamming_window", 9, True, 0.6, 0.4),
    call("hann_window", 1),
    call("hann_window", 12),
    call("lift_fresh_copy", MATRIX),
    call("native_dropout", MATRIX, 0.5, False),
    call("native_group_norm", IMAGES, r(4), r(4), 2, 4, 42, 2, 1e-3, first=True),
    call("native_layer_norm", IMAGES, [6, 7], r(6, 7), None, 1e-3, first=True),
    call("native_batch_norm", IMAGES, *STATISTICS, False, 0.1, 1e-3, first=True),
    call("nll_loss", MATRIX, labels(3), r(4).abs(), 1, 0),
    call("nll_loss2d", IMAGES, labels(2, 6, 7), None, 2, 1),
    call("nonzero_numpy", labels(3, 4)),
    call("norm_except_dim", IMAGES, 2, 1),
    call("replication_pad1d", r(2, 3, 5), [2, -1]),
    call("replication_pad2d", IMAGES, [2, 1, 0, 3]),
    call("replication_pad3d", IMAGES, [2, 1, 0, 3, 1, 1]),
    call("reflection_pad1d", r(2, 3, 5), [2, -1]),
    call("reflection_pad2d", IMAGES, [2, 1, 0, 3]),
    call("reflection_pad3d", IMAGES, [2, 1, 0, 3, 1, 1]),
    call("rrelu", MATRIX, 0.1, 0.3),
    call("unsafe_split_with_sizes", MATRIX, [1, 3], 1),
    call("upsample_bilinear2d", IMAGES, [9, 10], False, 1.5, 1.5),
    call("upsample_nearest2d", IMAGES, [9, 10], 1.5, 1.5),
    *[
        call(name, MATRIX, 0.5, False)
        for name in ("dropout", "feature_dropout", "alpha_dropout", "feature_alpha_dropout")
    ],
    *[
        call(name, labels(3, 4, count=99) - 40, labels(4))
        for name in ("__and__", "__or__", "__xor__", "__lshift__", "__rshift__")
    ],
    code("_unsafe_index", lambda x, i: aten._unsafe_index(x, [None, i]), MATRIX, labels(2, 2)),
    code("_unsafe_index_put", lambda x, i: aten._unsafe_index_put(x, [None, i], x[:, :4], True), MATRIX, labels(4)),
    code("_index_put_impl_", lambda x, i: aten._index_put_impl_(x.clone(), [i], x[0], True), MATRIX, labels(4)),
    code("copy", lambda x, y: aten.copy(x, y), MATRIX, labels(4)),
    code("zero_", lambda x: x.clone().zero_() + x, MATRIX),
    code("fill_diagonal_", lambda x: x.clone().fill_diagonal_(3), MATRIX),
    code("conj", lambda x: aten.conj(x) + 1, MATRIX),
    code("detach", lambda x: x.detach() * 2, MATRIX),
    code("type_as", lambda x, y: (x * 3).type_as(y), MATRIX, labels(1)),
    code("embedding_renorm", lambda w, i: F.embedding(i, w.clone(), max_norm=1.0), MATRIX, labels(2, 2)),
    code("pad_sequence", lambda x, y: rnn.pad_sequence([x, y], True, 7.0), MATRIX, r(5, 4)),
    code("index apart", lambda x, i, j: x[i, :, j], IMAGES, labels(3, 1, count=2), labels(5) - 3),
    code("index adjacent", lambda x, i, j: x[:, i, j], IMAGES, labels(3, 1), labels(5)),
    code("index by mask", lambda x, m: x[:, m], IMAGES, r(4, 6) > 0),
    code(
        "promotion",
        lambda x, i, s: (x * s, i * s, i * 2.5, i / 2, s + 1, (i > 0) + i.int(), i.to(torch.uint8) - i.to(torch.int8)),
        MATRIX,
        labels(4),
        r(1).double()[0],
    ),
    code("half", lambda x, s: (x.half() * s, x.half() + x), MATRIX, r(1)[0]),
    code(
        "integer power", lambda x, y: x**y, torch.tensor([3, -7, 1, -1, 0, 2]), torch.tensor([39, 21, 999, -3, 0, -1])
    ),
    code("masked row", lambda q, m: F.scaled_dot_product_attention(q, q, q, m), IMAGES, torch.ones(6, 6).tril(-1) > 0),
    code(
        "grouped heads",
        lambda q, k: F.scaled_dot_product_attention(q, k, k * 2, enable_gqa=True, scale=0.3),
        IMAGES,
        r(2, 2, 5, 7),
    ),
    code(
        "wide output padding",
        lambda x, w, b: F.conv_transpose2d(x, w, b, (3, 2), (1, 2), (2, 3), 2, 4),
        IMAGES,
        r(4, 2, 4, 5),
        r(4),
    ),
    code("padded bag", lambda w, i, o: F.embedding_bag(i, w, o, padding_idx=-3), *BAG),
    code(
        "average with overhang",
        lambda x: F.avg_pool2d(x, 3, 2, 1, ceil_mode=True),
        torch.arange(1.0, 17).view(1, 1, 4, 4),
    ),
    code("resize by 1.5", lambda x: F.interpolate(x, scale_factor=1.5, mode="bilinear"), IMAGES),
    code("repeated indices", lambda x, i: x.scatter_add(0, i, x), r(3), torch.tensor([0, 0, 1])),
    code(
        "antialiased",
        lambda x: [F.interpolate(x, (4, 9), mode=m, antialias=True) for m in ("bilinear", "bicubic")],
        IMAGES,
    ),
    code("complex reversed difference", lambda x: torch.view_as_real(torch.rsub(x, 1 - 2j, alpha=2)), r(3)),
    code("complex from a number", on_complex(lambda x, y: torch.rsub(x, 3, alpha=2) - y), r(3, 2), r(3, 2)),
    code("complex product", on_complex(lambda x, y: (x * y + 2) / (y - x.real) - x.conj()), r(3, 4, 2), r(4, 2)),
    code(
        "complex functions",
        on_complex(lambda x, y: x.exp().abs() + aten._conj(y).angle() + (x @ y.T).imag.sum()),
        r(3, 4, 2),
        r(3, 4, 2),
    ),
    code(
        "complex moves",
        on_complex(lambda x, y: torch.cat([x.flip(0)[1:, None], y.view(1, 1, 4)]).sum(1)),
        r(3, 4, 2),
        r(4, 2),
    ),
    code("stft", lambda x: torch.stft(x, 20, 5, 16, torch.hann_window(16), return_complex=True).abs(), r(2, 80)),
    code("stft of 400", lambda x: torch.stft(x, 400, window=torch.hann_window(400), return_complex=True).abs(), r(900)),
    code("large integers", lambda x: (x.amax(1), x.amin(1), x.max(), x.cummax(1)[0], x.cummin(1)[0], x.sign()), LARGE),
    code("istft", lambda x: torch.istft(torch.view_as_complex(x), 16, 4, window=torch.hann_window(16)), r(2, 9, 10, 2)),
    code("nms", lambda boxes, scores: torchvision.ops.nms(boxes, scores, 0.3), random_boxes(30), r(30)),
    code("roi_align", lambda x, b: torchvision.ops.roi_align(x, b, (2, 3), 0.9, aligned=True), IMAGES, BOXES),
    code("roi_align old", lambda x, b: torchvision.ops.roi_align(x, b, 2, 0.5, 2), IMAGES, BOXES),
    code("roi_pool", lambda x, b: torchvision.ops.roi_pool(x, b, (2, 3), 0.9), IMAGES, BOXES),
    code(
        "deform_conv2d",
        lambda x, o, w, b, m: torchvision.ops.deform_conv2d(x, o, w, b, padding=1, mask=m),
        IMAGES,
        r(2, 36, 6, 7),
        r(6, 2, 3, 3),
        r(6),
        r(2, 18, 6, 7),
    ),
    code(
        "deform_conv2d bare",
        lambda x, o, w: torchvision.ops.deform_conv2d(x, o, w, stride=2),
        IMAGES,
        r(2, 8, 3, 3),
        r(3, 4, 2, 2),
    ),
]


@pytest.mark.parametrize("form", ["traced", "exported"])
@pytest.mark.parametrize(("function", "inputs"), CASES)
def test_matches_pytorch(function, inputs, form, tmp_path):
    check(function, inputs, form, tmp_path)


class Packed(nn.Module):
    def __init__(self):
        super().__init__()
        self.layer = nn.LSTM(4, 5, 2, bidirectional=True, batch_first=True)

    def forward(self, x, lengths):
        y, (h, c) = self.layer(rnn.pack_padded_sequence(x, lengths, batch_first=True, enforce_sorted=False))
        return rnn.pad_packed_sequence(y, batch_first=True, padding_value=2.0, total_length=7), h, c


SEQUENCES = r(3, 6, 4)
LAYERS = {
    "lstm": (lambda: nn.LSTM(4, 5, 2, batch_first=True, bidirectional=True, dropout=0.2), [SEQUENCES]),
    "projected lstm": (lambda: nn.LSTM(4, 5, 2, bidirectional=True, proj_size=3), [SEQUENCES]),
    "gru": (lambda: nn.GRU(4, 5, bias=False), [SEQUENCES, r(1, 6, 5)]),
    "rnn": (lambda: nn.RNN(4, 5, 2), [SEQUENCES]),
    "relu rnn": (lambda: nn.RNN(4, 5, nonlinearity="relu", bidirectional=True), [MATRIX]),
    "lstm cell": (lambda: nn.LSTMCell(4, 5), [MATRIX]),
    "gru cell": (lambda: nn.GRUCell(4, 5), [MATRIX, r(3, 5)]),
    "rnn cell": (lambda: nn.RNNCell(4, 5), [MATRIX]),
    "relu cell": (lambda: nn.RNNCell(4, 5, False, "relu"), [MATRIX]),
    "attention": (lambda: nn.MultiheadAttention(4, 2, batch_first=True), [SEQUENCES] * 3),
    "encoder": (lambda: nn.TransformerEncoderLayer(4, 2, 8, activation="gelu", batch_first=True), [SEQUENCES]),
    "transformer": (lambda: nn.Transformer(4, 2, 1, 1, 8, norm_first=True), [SEQUENCES, r(2, 6, 4)]),
    "weight norm": (lambda: nn.utils.parametrizations.weight_norm(nn.Conv1d(6, 2, 3)), [SEQUENCES]),
}


class Calls(nn.Module):
    """Gives a layer with overloads one forward method."""

    def __init__(self, layer):
        super().__init__()
        self.layer = layer

    def forward(self, x):
        return self.layer(x)


@pytest.mark.parametrize("form", ["traced", "exported"])
@pytest.mark.parametrize("name", LAYERS)
def test_layers(name, form, tmp_path):
    build, inputs = LAYERS[name]
    check(build(), inputs, form, tmp_path)


@pytest.mark.parametrize("name", ["lstm", "projected lstm", "lstm cell", "encoder"])
def test_scripted_layers_with_free_sizes(name, tmp_path):
    build, (x,) = LAYERS[name]
    longer = torch.randn(5, *x.shape[1:])
    check(Calls(build()), [x], "scripted", tmp_path, free=lambda _, axis: axis == 0, others=[[longer]])


@pytest.mark.parametrize("form", ["traced", "scripted"])
def test_packed_sequences(form, tmp_path):
    others = [[SEQUENCES, torch.tensor([6, 1, 3])]]
    check(Packed(), [SEQUENCES, torch.tensor([2, 5, 4])], form, tmp_path, others=others)


@pytest.mark.parametrize("mask_type", [None, 0, 1, 2])
def test_fused_attention_and_encoder(mask_type, tmp_path):
    attention = [r(12, 4), r(12), r(4, 4), r(4)]
    rest = [r(4), r(4), r(4), r(4), r(8, 4), r(8), r(4, 8), r(4)]
    mask = None
    if mask_type is not None:
        mask = torch.rand([(6, 6), (3, 6), (3, 2, 6, 6)][mask_type]) < 0.4
        mask[..., 0] = False

    def fused(x):
        alone = aten._native_multi_head_attention(x, x, x, 4, 2, *attention, mask, True, mask_type != 1, mask_type)
        layer = aten._transformer_encoder_layer_fwd(
            x, 4, 2, *attention, mask_type == 0, mask_type == 1, 1e-5, *rest, mask, mask_type
        )
        return alone, layer

    check(fused, [SEQUENCES], "traced", tmp_path)


LARGE = torch.full((200, 100), 0.3)
DRAWS = {
    "rand": lambda x: torch.rand(x.shape),
    "rand_like": torch.rand_like,
    "randn": lambda x: torch.randn(x.shape),
    "randn_like": torch.randn_like,
    "randint": lambda x: torch.randint(-2, 5, x.shape),
    "randint_like": lambda x: torch.randint_like(x, 4),
    "uniform_": lambda x: x.clone().uniform_(-3, 1),
    "normal": lambda x: torch.normal(x, 2.0),
    "normal_": lambda x: x.clone().normal_(1, 0.5),
    "bernoulli": torch.bernoulli,
    "multinomial": lambda x: torch.multinomial(x[:, :4] * torch.arange(1, 5), 100, True),
    "dropout": lambda x: F.dropout(x, 0.25, True),
}


@pytest.mark.parametrize("name", DRAWS)
def test_random_operators_have_pytorchs_distribution(name, tmp_path):
    operators = save(Function(DRAWS[name]).eval(), [LARGE], "traced", tmp_path / "model.pt")
    (actual,) = run(converted(tmp_path / "model.pt"), [LARGE.numpy()])
    (expected,) = as_arrays(DRAWS[name](LARGE))
    assert (actual.shape, actual.dtype) == (expected.shape, expected.dtype)
    # Two samples of 20,000 from one distribution are this far apart less than once in a million times.
    levels = np.quantile(expected, np.linspace(0, 1, 21)) + 1e-5
    assert max(abs((actual <= level).mean() - (expected <= level).mean()) for level in levels) < 0.03
    matched_operators.update(operators)


def test_shape_as_tensor(tmp_path):
    check(torch._shape_as_tensor, [IMAGES], "traced", tmp_path)


def test_empty_tensors_have_pytorchs_types(tmp_path):
    def filled(x):
        made = (
            torch.empty(2, 3),
            torch.empty_like(x),
            x.new_empty(4, dtype=torch.int32),
            torch.empty_strided((2, 2), (1, 2)),
        )
        return [tensor.fill_(3) for tensor in made]

    check(filled, [MATRIX], "exported", tmp_path)


def _table_rows():
    literal = r'((?:"[^"]*"\s*)+)'
    for file in (ROOT / "src/formats/torch/read/ops").glob("*.cpp"):
        table = Path(file).read_text().partition("kOperators =")[2]
        for names, signature in re.findall(rf"\{{{literal},\s*{literal},", table):
            for name in "".join(re.findall('"(.*?)"', names)).split():
                parameters = "".join(re.findall('"(.*?)"', signature)).replace("~", "").split(", ")
                yield name if "::" in name else f"aten::{name}", parameters


def test_defaults_are_pytorchs():
    """Files leave out the arguments that have their default, so a wrong one would go unnoticed."""
    compared = 0
    for name, parameters in _table_rows():
        arguments = [a for schema in torch._C._jit_get_schemas_for_operator(name) for a in schema.arguments]
        for parameter in filter(lambda text: "=" in text, parameters):
            key, text = re.fullmatch(r"(\w+).*?=(.*)", parameter).groups()
            theirs = [a.default_value for a in arguments if a.name == key and a.has_default_value()]
            ours = text if text.isalpha() and text.islower() else eval(text.replace(";", ","))
            # None stands for an overload that lacks the argument.
            if theirs and ours is not None:
                assert any(ours in (value, *(value if isinstance(value, list) else ())) for value in theirs), (
                    name,
                    key,
                )
                compared += 1
    assert compared > 300


def test_at_least_360_aten_operators_are_listed():
    listed = netgraft("ops", "--from", "torch").stdout.split()
    assert len([name for name in listed if name.startswith("aten::") and not re.search(r"[^_]_$", name)]) >= 360
