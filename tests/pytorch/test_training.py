"""Models in training mode: refused where the mode matters, and otherwise converted as --training-mode says."""

import copy

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from torch import nn

from harness.program import assert_same, checked, convert, netgraft, refusal, run
from harness.torch_cases import FORMS, Function, as_arrays, matched_operators, save, shape_flags

KEEP = ["--training-mode", "keep"]
EVAL = ["--training-mode", "eval"]


def saved(module, x, form, folder):
    """Returns the file, and the flags that give its input's shape."""
    save(copy.deepcopy(module), [x], form, folder / "model.pt")
    return folder / "model.pt", shape_flags([x.numpy()]) if form == "scripted" else []


class Recurrent(nn.Module):
    def __init__(self, layers, dropout):
        super().__init__()
        self.layer = nn.GRU(4, 4, layers, dropout=dropout)

    def forward(self, x):
        return self.layer(x)[0]


@pytest.mark.parametrize("form", FORMS)
def test_a_mode_that_changes_nothing_needs_no_flag(form, tmp_path):
    network = nn.Sequential(nn.Dropout(0.0), Recurrent(2, 0.0), nn.BatchNorm1d(3, track_running_stats=False))
    x = torch.randn(2, 3, 4)
    source, flags = saved(network, x, form, tmp_path)
    assert netgraft("convert", source, "-o", tmp_path / "model.onnx", *flags).stderr == ""
    assert_same(run(tmp_path / "model.onnx", [x.numpy()]), as_arrays(network(x)))


class Branches(nn.Module):
    def forward(self, x):
        return x * (2.0 if self.training else 3.0)


def test_a_script_that_asks_for_its_mode(tmp_path):
    x = torch.randn(3)
    source, flags = saved(Branches(), x, "scripted", tmp_path)
    assert "node 'mul' (aten::mul) is in training mode" in refusal(source, tmp_path / "model.onnx", *flags)
    for mode, factor in [(KEEP, 2), (EVAL, 3)]:
        assert_same(run(convert(source, tmp_path / "model.onnx", *flags, *mode), [x.numpy()]), as_arrays(x * factor))
    assert checked(source, tmp_path, *flags, *KEEP)["match"]


class Measuring(nn.Module):
    """It returns the running statistics too, which makes them its state."""

    def __init__(self, norm):
        super().__init__()
        self.norm = norm

    def forward(self, x):
        return self.norm(x), self.norm.running_mean + self.norm.running_var


@pytest.mark.parametrize(
    ("norm", "form"), [*((nn.BatchNorm1d, form) for form in (*FORMS, "decomposed")), (nn.InstanceNorm1d, "exported")]
)
def test_batch_statistics(norm, form, tmp_path):
    module, x = Measuring(norm(3, momentum=0.3, track_running_stats=True)), torch.randn(4, 3, 5) * 3 + 1
    source, flags = saved(module, x, form, tmp_path)
    # Tracing has called the module.
    if form == "traced":
        module.load_state_dict(torch.jit.load(source).state_dict())
    assert "--training-mode keep" in refusal(source, tmp_path / "model.onnx", *flags)
    model = convert(source, tmp_path / "model.onnx", *flags, *EVAL, "--freeze-state")
    assert_same(run(model, [x.numpy()]), as_arrays(module.eval()(x)))
    model = convert(source, tmp_path / "model.onnx", *flags, *KEEP)
    state = {info.name: module.state_dict()[info.name].numpy().copy() for info in model.graph.input[1:]}
    for batch in (x, x * 2):
        y, statistics, *following = run(model, [batch.numpy(), *state.values()])
        state = dict(zip(state, following, strict=True))
        assert_same([y, statistics], as_arrays(module.train()(batch)))
    if form == "decomposed":
        matched_operators.add("aten::_native_batch_norm_legit_functional")


@pytest.mark.parametrize("form", ["traced", "exported"])
def test_the_function_instance_norm_has_no_mode(form, tmp_path):
    x = torch.randn(2, 3, 5) * 3 + 1
    module = Function(lambda x: F.instance_norm(x, module.mean, module.variance)).eval()
    module.register_buffer("mean", torch.zeros(3))
    module.register_buffer("variance", torch.ones(3))
    save(module, [x], form, tmp_path / "model.pt")
    assert_same(run(convert(tmp_path / "model.pt", tmp_path / "model.onnx"), [x.numpy()]), as_arrays(module(x)))


def _attention(x):
    """Each row attends to one key, so it is dropped as a whole."""
    rows = x.reshape(-1, 1, 1, 4)
    return F.scaled_dot_product_attention(rows, rows, rows, dropout_p=0.3).reshape(x.shape)


DROPOUTS = {
    "elements": (nn.Dropout(0.3), "decomposed"),
    "all": (nn.Dropout(1.0), "traced"),
    "channels": (nn.Dropout1d(0.3), "scripted"),
    "alpha": (nn.AlphaDropout(0.3), "exported"),
    "alpha channels": (nn.FeatureAlphaDropout(0.3), "traced"),
    "slopes": (nn.RReLU(0.1, 0.7), "scripted"),
    "attention": (Function(_attention), "exported"),
    "between layers": (Recurrent(2, 0.5), "traced"),
}


@pytest.mark.parametrize("name", DROPOUTS)
def test_dropout_that_is_kept_has_the_same_distribution(name, tmp_path):
    (module, form), x = DROPOUTS[name], torch.full([1, 20_000, 4], -2.0)
    source, flags = saved(module, x, form, tmp_path)
    assert "--training-mode keep" in refusal(source, tmp_path / "model.onnx", *flags)
    (actual,) = run(convert(source, tmp_path / "model.onnx", *flags, *KEEP), [x.numpy()])
    (expected,) = as_arrays(module(x))
    # Over all elements, and within each channel. The tolerance is more than six standard errors.
    for measure in (np.mean, np.std, lambda y: y.std(-1).mean(), lambda y: y.std(1).mean()):
        assert measure(actual) == pytest.approx(measure(expected), abs=0.07 * expected.std() + 1e-6)


class AlwaysOn(nn.Module):
    def __init__(self):
        super().__init__()
        self.usual = nn.Dropout(0.9)

    def forward(self, x):
        return F.dropout(self.usual(x), 0.5, True)


@pytest.mark.parametrize(("form", "is_training"), [("traced", False), ("scripted", False), ("scripted", True)])
def test_dropout_that_eval_leaves_on_stays(form, is_training, tmp_path):
    x = torch.ones(10_000)
    source, flags = saved(AlwaysOn().train(is_training), x, form, tmp_path)
    (y,) = run(convert(source, tmp_path / "model.onnx", *flags, *(EVAL if is_training else [])), [x.numpy()])
    assert set(y) == {0, 2}
    assert y.mean() == pytest.approx(1, abs=0.07)
