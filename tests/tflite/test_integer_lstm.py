"""LSTMs with int16 cells, in the forms that TensorFlow's converter doesn't make of a Keras layer."""

from functools import partial

import numpy as np
import pytest
from ai_edge_litert.interpreter import OpResolverType

from harness.program import convert, netgraft, run, runtime_session, session_for
from harness.tflite_files import TANH, Net, Scales, float_tensors, interpreter_for, invoke, run_litert

BATCH, STEPS, WIDTH, CELLS = 2, 6, 3, 4
OF_INPUTS, OF_RESULTS, OF_CELLS = Scales(1 / 64, 5), Scales(1 / 120, -3), Scales(2.0**-12)


def integer_lstm(
    coupled=False,
    peepholes=False,
    projects=False,
    size=1,
    clip=0,
    steps=STEPS,
    of_hidden=OF_RESULTS,
    of_output=OF_RESULTS,
):
    rng, net = np.random.default_rng(0), Net()
    graph = net.main

    def stored(shape, dtype, scale, most=127):
        return graph.constant(rng.integers(-most, most + 1, shape).astype(dtype), scales=Scales(scale))

    def gates(make, count=4):
        return [-1 if coupled and gate == 0 else make((1 + gate) * size / 400) for gate in range(count)]

    operands = [
        graph.input([BATCH, steps, WIDTH], np.int8, scales=OF_INPUTS),
        *gates(lambda scale: stored((CELLS, WIDTH), np.int8, scale)),
        *gates(lambda scale: stored((CELLS, CELLS), np.int8, scale)),
        *(gates(lambda scale: stored(CELLS, np.int16, scale / 256, 32767), 3) if peepholes else [-1] * 3),
        *gates(lambda scale: stored(CELLS, np.int32, scale * OF_INPUTS.scale, 4000)),
        stored((CELLS, CELLS), np.int8, 1 / 300) if projects else -1,
        -1,
        graph.tensor([BATCH, CELLS], np.int8, scales=OF_RESULTS, isVariable=True),
        graph.tensor([BATCH, CELLS], np.int16, scales=OF_CELLS, isVariable=True),
        *[-1] * 4,
    ]
    inner = [graph.tensor([0], np.int16, scales=OF_CELLS) for _ in range(4)]
    inner.append(graph.tensor([0], np.int8, scales=of_hidden))
    y = graph.tensor([BATCH, steps, CELLS], np.int8, scales=of_output)
    options = {"fusedActivationFunction": TANH, "cellClip": clip}
    graph.returns(graph.add("UNIDIRECTIONAL_SEQUENCE_LSTM", operands, [y], intermediates=inner, **options))
    return net


KINDS = {
    "plain": {},
    "one step": {"steps": 1},
    "coupled": {"coupled": True},
    "peepholes": {"peepholes": True},
    "projection": {"projects": True, "of_hidden": Scales(1 / 127)},
    "clipped": {"clip": 0.5},
    "saturating": {"size": 8},
    "three scales": {"of_hidden": Scales(1 / 100, 9), "of_output": Scales(1 / 90, -20)},
}


@pytest.mark.parametrize("kind", KINDS.values(), ids=KINDS)
def test_matches_the_integer_kernel_there_and_back(kind, tmp_path):
    source, middle, back = integer_lstm(**kind).save(tmp_path / "m.tflite"), tmp_path / "m.onnx", tmp_path / "b.tflite"
    convert(source, middle)
    netgraft("convert", middle, "-o", back)
    assert float_tensors(back) == []
    inputs = np.random.default_rng(1).integers(-128, 128, (3, BATCH, kind.get("steps", STEPS), WIDTH), np.int8)
    plain, optimised = session_for(middle), runtime_session(middle)
    in_onnx = [partial(run, session) for session in (plain, optimised)]
    in_litert = [partial(run_litert, back, kernels=kind) for kind in (OpResolverType.BUILTIN_REF, OpResolverType.AUTO)]
    for compute in in_onnx + in_litert:
        interpreter = interpreter_for(source)
        state = [np.full((BATCH, CELLS), OF_RESULTS.zero_point, np.int8), np.zeros((BATCH, CELLS), np.int16)]
        for x in inputs:
            y, *state = compute([x, *state])
            np.testing.assert_allclose(y.astype(int), invoke(interpreter, [x])[0], atol=1)


def test_without_integers_it_stays_within_their_rounding(tmp_path):
    kind = KINDS["three scales"]
    source = integer_lstm(**kind).save(tmp_path / "m.tflite")
    x = np.random.default_rng(1).integers(-128, 128, (BATCH, STEPS, WIDTH), np.int8)
    reals = np.float32((x.astype(int) - OF_INPUTS.zero_point) * OF_INPUTS.scale)
    (y,) = run(convert(source, tmp_path / "m.onnx", "--fp32", "--freeze-state"), [reals])
    np.testing.assert_allclose(kind["of_output"].codes(y, np.int8).astype(int), run_litert(source, [x])[0], atol=2)
