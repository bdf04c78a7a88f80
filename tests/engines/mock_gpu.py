"""A Python whose TensorRT seems to have a GPU. Its engines double their input, in the host's memory.

It shows that netgraft's parts fit together, and nothing about NVIDIA's.
"""

import ctypes
import os
import sys
from types import SimpleNamespace

import numpy as np
import tensorrt_rtx as trt

MEMORY = {}


class Driver:
    def cuMemAlloc_v2(self, address, size):
        block = ctypes.create_string_buffer(size.value)
        address._obj.value = ctypes.addressof(block)
        MEMORY[address._obj.value] = block

    def cuMemFree_v2(self, address):
        del MEMORY[address.value]

    def cuMemcpyHtoD_v2(self, to, source, size):
        ctypes.memmove(to.value, source.value, size.value)

    cuMemcpyDtoH_v2 = cuMemcpyHtoD_v2

    def __getattr__(self, name):
        return lambda *_: 0


class Engine:
    num_io_tensors, num_optimization_profiles = 2, 1

    def __getattr__(self, method):
        answers = {
            "get_tensor_name": lambda i: "xy"[i],
            "get_tensor_mode": lambda name: trt.TensorIOMode.INPUT if name == "x" else trt.TensorIOMode.OUTPUT,
            "get_tensor_shape": lambda _: (-1, 3),
            "get_tensor_dtype": lambda _: trt.float32,
            "get_tensor_format": lambda _: trt.TensorFormat.LINEAR,
            "get_tensor_location": lambda _: trt.TensorLocation.DEVICE,
            "get_tensor_profile_shape": lambda *_: [(1, 3), (2, 3), (4, 3)],
            "is_shape_inference_io": lambda _: False,
            "create_execution_context": Context,
        }
        assert hasattr(trt.ICudaEngine, method)
        return answers[method]


class Context:
    def __init__(self):
        self.given = {}

    def __getattr__(self, method):
        assert hasattr(trt.IExecutionContext, method)
        return lambda key, value: self.given.update({(method, key): value}) or True

    def execute_async_v3(self, _):
        shape, allocator = self.given["set_input_shape", "x"], self.given["set_output_allocator", "y"]
        y = 2 * np.frombuffer(MEMORY[self.given["set_tensor_address", "x"]], np.float32)
        ctypes.memmove(allocator.reallocate_output("y", 0, y.nbytes, 256), y.ctypes.data, y.nbytes)
        allocator.notify_shape("y", shape)
        return True


def no_driver(logger):
    logger.log(trt.ILogger.ERROR, "CUDA initialization failure with error: 35")
    raise TypeError("pybind11::init(): factory function returned nullptr")


if os.environ["MOCK"] == "gpu":
    ctypes.CDLL = lambda _: Driver()
    trt.Runtime = lambda _: SimpleNamespace(deserialize_cuda_engine=lambda _: Engine())
elif os.environ["MOCK"] == "no driver":
    trt.Builder = no_driver
else:
    trt.__name__, trt.__version__, trt.init_libnvinfer_plugins = "tensorrt", os.environ["MOCK"], lambda *_: True

code, sys.argv = sys.argv[3], ["-c", *sys.argv[4:]]
exec(code)
