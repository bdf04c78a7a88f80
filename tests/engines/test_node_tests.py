"""ONNX's node tests. What the pre-flight check passes must build and match, and what it refuses must not."""

from dataclasses import replace

import numpy as np
import onnx
import pytest

from harness.backend_cases import DATA, load_case, operators_in, with_constants
from harness.program import netgraft, run

PARTS = 24
RANDOM = {"Bernoulli", "RandomNormal", "RandomUniform", "RandomUniformLike"}
# With align_corners, runtimes go by the rounded size, and ONNX's reference doesn't.
AS_IN_ONNX_RUNTIME = {f"test_resize_downsample_scales_{mode}_align_corners" for mode in ("cubic", "linear")}


def agree(actual, expected):
    for got, wanted in zip(actual, map(np.asarray, expected), strict=True):
        tolerance = 1e-2 if wanted.dtype == np.float16 else 1e-3 if wanted.dtype.kind == "f" else 0
        if (got.dtype, got.shape) != (wanted.dtype, wanted.shape):
            return False
        scale = np.abs(wanted.astype(float)).max(initial=1, where=np.isfinite(wanted.astype(float)))
        if not np.allclose(got.astype(float), wanted.astype(float), tolerance, tolerance / 100 * scale, equal_nan=True):
            return False
    return True


def fault_in(case, folder, parsed, builds):
    source, result = folder / "source.onnx", folder / "result.onnx"
    onnx.save(case.model, source)
    done = netgraft("convert", source, "-o", result, "--target", "tensorrt", "--trt-version", "1.7", status=None)
    assert done.returncode in (0, 1) and "internal error" not in done.stderr, (case.name, done.stderr)
    network = parsed(source if done.returncode else result)
    is_judged = network.is_parsed and not network.evaluator().obstacle() and not operators_in(case) & RANDOM
    if case.name in AS_IN_ONNX_RUNTIME:
        case = replace(case, expected=run(case.model, case.inputs))
    inputs = {name: np.asarray(x) for name, x in case.inputs.items() if is_judged}
    # A build would need a profile for the values of these.
    takes_shapes = any(network.network.get_input(i).is_shape_tensor for i in range(network.network.num_inputs))
    if done.returncode:
        is_needless = is_judged and not takes_shapes and network.builds() and agree(network.run(inputs), case.expected)
        return (
            f"is refused without need: {done.stderr[-150:]}"
            if is_needless and "--tensor-dtypes" not in done.stderr
            else ""
        )
    if not network.is_parsed:
        return f"isn't parsed: {network.parser.get_error(0).desc()[-150:]}"
    if is_judged and not agree(network.run(inputs), case.expected):
        return "is wrong"
    return "doesn't build" if builds and not takes_shapes and not network.builds() else ""


@pytest.mark.parametrize("part", [pytest.param(i, marks=[pytest.mark.long] if i % 8 else []) for i in range(PARTS)])
def test_verdicts(part, tmp_path, parsed):
    folders = [folder for folder in sorted((DATA / "node").iterdir()) if "_expanded" not in folder.name]
    faults = []
    for case in map(load_case, folders[part::PARTS]):
        # Models store their axes and sizes, which the tests feed.
        for form in [case, *([with_constants(case, first=1)] if len(case.inputs) > 1 else [])]:
            try:
                fault = fault_in(form, tmp_path, parsed, builds=True)
            except (ValueError, TypeError, KeyError) as error:
                fault = f"can't be evaluated: {error!r}"
            faults += [f"{case.name[5:]}{'' if form is case else '+'} {' '.join(fault.split())}"] if fault else []
    assert not faults, "\n".join(faults)
