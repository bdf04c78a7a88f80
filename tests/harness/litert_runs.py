"""Runs what netgraft writes as TFLite: with the reference kernels, in XNNPACK, on the GPU path and in Micro."""

import multiprocessing
import os
import sys
from pathlib import Path

import numpy as np
from ai_edge_litert.interpreter import Interpreter, OpResolverType

from harness.onnx_text import parse, random_inputs, saved
from harness.program import assert_same, netgraft, run
from harness.tflite_files import read_model, schema

KERNELS = (OpResolverType.BUILTIN_REF, OpResolverType.AUTO)
OPERATOR_NAMES = {code: name for name, code in vars(schema.BuiltinOperator).items() if name.isupper()}


def _report(pipe, function, arguments):
    try:
        pipe.send(function(*arguments))
    except Exception as error:
        pipe.send(error)


def apart(function, *arguments):
    """Calls it in a process of its own, since a kernel may abort."""
    context = multiprocessing.get_context("fork")
    receiver, sender = context.Pipe(duplex=False)
    process = context.Process(target=_report, args=(sender, function, arguments))
    process.start()
    sender.close()
    try:
        result = receiver.recv()
    except EOFError:
        result = RuntimeError("LiteRT has crashed")
    process.join()
    if isinstance(result, Exception):
        raise result
    return result


def _invoke_signature(path, feeds, kernels):
    interpreter, results = Interpreter(str(path), experimental_op_resolver_type=kernels), []
    places = interpreter._get_full_signature_list()["serving_default"]["inputs"]
    for feed in feeds:
        for name, value in feed.items():
            interpreter.resize_tensor_input(places[name], np.shape(value), strict=True)
        interpreter.allocate_tensors()
        # LiteRT's Python can't pass a tensor that has no elements.
        for name, value in feed.items():
            if np.size(value):
                interpreter.set_tensor(places[name], np.asarray(value))
        interpreter.invoke()
        outputs = [(y["index"], np.empty(y["shape"], y["dtype"])) for y in interpreter.get_output_details()]
        results.append([interpreter.get_tensor(index) if like.size else like for index, like in outputs])
    return results


def run_tflite(path, *feeds, kernels=OpResolverType.AUTO):
    """The outputs for each dict of inputs, from one interpreter."""
    return apart(_invoke_signature, path, feeds, kernels)


def _invoke_on_gpu(path, feed):
    os.environ["VK_ICD_FILENAMES"] = str(next(Path(sys.prefix).glob("share/vulkan/icd.d/lvp_icd*.json")))
    from ai_edge_litert import compiled_model, options

    settings = options.Options(
        hardware_accelerators=compiled_model.HardwareAccelerator.GPU | compiled_model.HardwareAccelerator.CPU
    )
    settings.gpu_options.enforce_f32 = True
    model = compiled_model.CompiledModel.from_file(str(path), options=settings)
    inputs, outputs = model.create_input_buffers(0), model.create_output_buffers(0)
    plain = Interpreter(str(path))
    for buffer, detail in zip(inputs, plain.get_input_details(), strict=True):
        buffer.write(np.ascontiguousarray(feed[detail["name"]]))
    model.run_by_index(0, inputs, outputs)
    details = plain.get_output_details()
    results = [
        y.read(int(np.prod(x["shape"])), x["dtype"]).reshape(x["shape"]) for y, x in zip(outputs, details, strict=True)
    ]
    return model.is_fully_accelerated(), results


def run_on_gpu(path, feed):
    """Whether all of it ran there, and the outputs."""
    return apart(_invoke_on_gpu, path, feed)


def _invoke_in_micro(path, samples):
    from tflite_micro.python.tflite_micro import runtime

    interpreter, results = runtime.Interpreter.from_file(str(path), arena_size=8 << 20), []
    for x in samples:
        interpreter.set_input(x, 0)
        interpreter.invoke()
        results.append(interpreter.get_output(0).copy())
    return results


def run_in_micro(path, samples):
    """For a model with one input and one output."""
    return apart(_invoke_in_micro, path, samples)


def to_tflite(model, folder, *flags):
    netgraft("convert", saved(model, folder), "-o", folder / "model.tflite", *flags)
    return folder / "model.tflite"


def operators_in_file(path):
    model = read_model(path)
    codes = [OPERATOR_NAMES[code.builtinCode] for code in model.operatorCodes]
    return [codes[operator.opcodeIndex] for graph in model.subgraphs for operator in graph.operators]


def check_written(model, folder, *sizes, flags=(), compare=assert_same, inputs=None):
    """Compares with ONNX Runtime for each dict of sizes. Returns the file's operators."""
    model = parse(model)
    path, feeds = (
        to_tflite(model, folder, *flags),
        [inputs] if inputs else [random_inputs(model, x) for x in sizes or [{}]],
    )
    for kernels in KERNELS:
        for feed, results in zip(feeds, run_tflite(path, *feeds, kernels=kernels), strict=True):
            compare(results, run(model, feed))
    return operators_in_file(path)
