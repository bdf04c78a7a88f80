"""PyTorch's samples of its operators, traced, with dynamic sizes, and exported. Each matches or is in refused.txt."""

import os
import re
from pathlib import Path

import pytest
import torch
from torch.testing._internal.common_methods_invocations import op_db
from torch.utils import _pytree as pytree

from harness.listed import assert_as_listed
from harness.program import assert_same, netgraft, run
from harness.torch_cases import Function, Refused, as_arrays, converted, matched_operators, save, shape_flags

# For each type, so many samples are spread over all that there are.
SAMPLES = int(os.environ.get("OPINFO_SAMPLES", "8"))
REFUSED = Path(__file__).with_name("refused.txt")
FORMS = ("traced", "traced free", "exported")
LISTED = {name.split("::")[1] for name in netgraft("ops", "--from", "torch").stdout.split()}
# Python functions that call listed operators of another name.
COMPOSITES = re.compile(
    r"nn\.functional\.(interpolate|upsample|grid_sample|unfold|normalize|cross_entropy|logsigmoid|soft|tanhshrink"
    r"|local_response_norm|triplet_margin_with)|__(getitem|r\w+)__$|(T|unique|bool|float|int|long|double|half)$"
    r"|(split_with_sizes|view|expand|permute|squeeze|unsqueeze|t|transpose|unbind|narrow|alias|diagonal)_copy$"
)
# Their results are random or undefined, or no tensors. test_operators.py and test_language.py have them.
ELSEWHERE = re.compile(r".*(rand|empty|dropout|bernoulli|multinomial|rrelu)|(normal|uniform|item|equal|allclose)$")
# For a GPU, for memory outside the tensor, for singular values, and for the activation of complex numbers.
FOREIGN_VARIANTS = ("without_cudnn", "partial_views", "nuc", "complex")
# Which of equal elements they take is not defined.
FLOATS_ONLY = ("topk", "sort", "argsort", "kthvalue", "median")


def _is_chosen(info):
    name = info.name.removeprefix("nn.functional.").replace(".", "_")
    is_listed = name in LISTED or COMPOSITES.match(info.name)
    return is_listed and not ELSEWHERE.match(info.name) and info.variant_test_name not in FOREIGN_VARIANTS


INFOS = {f"{info.name}-{info.variant_test_name}".rstrip("-"): info for info in op_db if _is_chosen(info)}


def _real(tensor):
    return torch.view_as_real(tensor.resolve_conj()) if tensor.is_complex() else tensor


class Sample:
    """A call whose tensors are inputs of the model."""

    def __init__(self, function, sample):
        self.function = function
        self.leaves, self.structure = pytree.tree_flatten((sample.input, sample.args, sample.kwargs))
        self.inputs = [_real(leaf.detach()).contiguous().clone() for leaf in self.leaves if torch.is_tensor(leaf)]
        self.expected = as_arrays(self(iter(tensor.clone() for tensor in self.inputs)))
        self.refused_in = []
        self.description = f"{function.__name__} {sample.summary()}"

    def __call__(self, inputs):
        def fed(leaf):
            return torch.view_as_complex(next(inputs)) if leaf.is_complex() else next(inputs)

        leaves = [fed(leaf) if torch.is_tensor(leaf) else leaf for leaf in self.leaves]
        first, arguments, keywords = pytree.tree_unflatten(leaves, self.structure)
        return [_real(result) for result in pytree.tree_leaves(self.function(first, *arguments, **keywords))]


def _is_training(info, sample):
    """Such a program needs --training-mode, which test_training.py tries."""
    if "batch_norm" in info.name:
        *_, mean, _, is_training, _, _ = (None,) * 5 + tuple(sample.args)
        return sample.kwargs.get("training") if sample.kwargs else is_training is True and mean is not None
    measures = sample.kwargs.get("running_mean") is not None and sample.kwargs.get("use_input_stats", True)
    return measures or sample.kwargs.get("dropout_p", 0) > 0


def samples_of(info):
    dtypes = [torch.float32] if info.name in FLOATS_ONLY else [torch.float32, torch.int64, torch.bool, torch.uint8]
    dtypes = [dtype for dtype in dtypes if info.supports_dtype(dtype, "cpu")] or [torch.complex64]
    samples = []
    for dtype in dtypes:
        drawn = [sample for sample in info.sample_inputs("cpu", dtype) if not _is_training(info, sample)]
        count = min(len(drawn), SAMPLES if dtype == dtypes[0] else SAMPLES // 3)
        samples += [Sample(info.op, drawn[(2 * i + 1) * len(drawn) // (2 * count)]) for i in range(count)]
        if dtype == dtypes[0]:
            samples += [Sample(alias.op, drawn[len(drawn) // 2]) for alias in info.aliases]
    return [sample for sample in samples if sample.expected]


def count_matches(samples, form, folder):
    """Samples go into one model, which is halved if PyTorch can't save it or netgraft refuses it."""

    def call_all(*inputs):
        remaining = iter(inputs)
        return tuple(result for sample in samples for result in sample(remaining))

    def by_halves():
        middle = len(samples) // 2
        return sum(count_matches(half, form, folder) for half in (samples[:middle], samples[middle:])) if middle else 0

    inputs = [tensor for sample in samples for tensor in sample.inputs]
    source = folder / "model.pt"
    try:
        operators = save(Function(call_all).eval(), inputs, form.removesuffix(" free"), source)
    except Exception:
        return by_halves()
    arrays = as_arrays(inputs)
    # Axis 0 would be taken for a batch, and an axis of 0 or 1 is seldom free.
    free = shape_flags(arrays, lambda index, axis: axis > 0 and arrays[index].shape[axis] > 1)
    # The samples run at the sizes of the trace, so its constants hold.
    flags = [*free, "--keep-constants"] if form.endswith("free") else []
    try:
        actual = iter(run(converted(source, *flags), arrays))
    except Refused as refusal:
        assert re.search(r"node '.*' \(\w+::\w+\)|\w+::\w+ \(\d+ nodes?, such as", str(refusal)), refusal
        if len(samples) == 1:
            samples[0].refused_in.append(form)
            print(f"refused {form}: {samples[0].description}: {refusal}")
        return by_halves()
    for sample in samples:
        try:
            assert_same([next(actual) for _ in sample.expected], sample.expected)
        except AssertionError as error:
            raise AssertionError(f"{form}: {sample.description}: {error}") from None
    assert next(actual, None) is None
    matched_operators.update(operators)
    return len(samples)


@pytest.mark.parametrize("name", INFOS)
def test_samples_match_or_are_refused(name, tmp_path, record_property):
    samples = samples_of(INFOS[name])
    matches = {form: count_matches(samples, form, tmp_path) for form in FORMS}
    record_property("matches", f"{len(samples)} {' '.join(map(str, matches.values()))}")
    if "OPINFO_SAMPLES" not in os.environ:
        numbers = {form: [str(i) for i, sample in enumerate(samples) if form in sample.refused_in] for form in FORMS}
        assert_as_listed(REFUSED, name, [f"{form}, samples {' '.join(each)}" for form, each in numbers.items() if each])
    # Samples that PyTorch can't save are neither matched nor refused.
    assert max(matches.values()) >= len(samples) / 2, f"{matches} of {len(samples)}"
