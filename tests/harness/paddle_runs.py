"""Converts to Paddle, and runs the result in each way that the installed Paddle has, with default flags."""

import runpy

import numpy as np
import paddle
from paddle import inference

from harness.paddle_cases import IS_PIR
from harness.program import assert_same, netgraft

# After a crash, its handler can hang.
paddle.disable_signal_handler()


def to_paddle(source, folder, *flags, status=0):
    return netgraft("convert", source, "--to", "paddle", "-o", folder, *flags, status=status)


def predictor_for(program, parameters):
    config = inference.Config(str(program), str(parameters) if parameters.exists() else "")
    config.disable_glog_info()
    return inference.create_predictor(config)


def predict(program, parameters, inputs):
    return run_predictor(predictor_for(program, parameters), inputs)


def predict_with(config, inputs):
    return run_predictor(inference.create_predictor(config), inputs)


def run_predictor(predictor, inputs):
    """`inputs` is a dict. Returns a dict too."""
    assert predictor.get_input_names() == list(inputs)
    for name, value in inputs.items():
        predictor.get_input_handle(name).copy_from_cpu(np.array(value, order="C"))
    predictor.run()
    return {name: predictor.get_output_handle(name).copy_to_cpu() for name in predictor.get_output_names()}


def _by_predictor(suffix):
    def run(folder, inputs):
        prefix = folder / "inference_model/model"
        return list(predict(prefix.with_suffix(suffix), prefix.with_suffix(".pdiparams"), inputs).values())

    return run


def _called(function, inputs):
    paddle.disable_static()
    results = function(*(paddle.to_tensor(np.array(value)) for value in inputs.values()))
    return [result.numpy() for result in (results if isinstance(results, list | tuple) else [results])]


def _by_jit(folder, inputs):
    paddle.disable_static()
    layer = paddle.jit.load(str(folder / "inference_model/model"))
    layer.eval()
    return _called(layer, inputs)


def _by_executor(folder, inputs):
    paddle.enable_static()
    try:
        with paddle.static.scope_guard(paddle.static.Scope()):
            executor = paddle.static.Executor(paddle.CPUPlace())
            program, names, results = paddle.static.load_inference_model(
                str(folder / "inference_model/model"), executor
            )
            return executor.run(program, dict(zip(names, map(np.array, inputs.values()), strict=True)), results)
    finally:
        paddle.disable_static()


def code_of(folder):
    return runpy.run_path(str(folder / "x2paddle_code.py"))


RUNNERS = {
    "predictor on .pdmodel": _by_predictor(".pdmodel"),
    **({"predictor on .json": _by_predictor(".json")} if IS_PIR else {}),
    "jit.load": _by_jit,
    "load_inference_model": _by_executor,
    "code": lambda folder, inputs: _called(code_of(folder)["main"], inputs),
}


def assert_every_way_gives(folder, inputs, expected, compare=assert_same):
    for way, run in RUNNERS.items():
        try:
            compare(run(folder, inputs), expected)
        except Exception as error:
            raise AssertionError(f"{way}: {error}") from error
