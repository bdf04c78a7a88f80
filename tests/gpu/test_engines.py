"""Builds engines and runs them on an NVIDIA GPU, against ONNX Runtime."""

import ctypes
import importlib.util
import sys

import numpy as np
import pytest

from harness.engines import profile, residual_network
from harness.program import netgraft, run

IS_CLASSIC = importlib.util.find_spec("tensorrt") is not None
trt = importlib.import_module("tensorrt" if IS_CLASSIC else "tensorrt_rtx")


class Driver:
    def __init__(self):
        self.library = ctypes.CDLL("libcuda.so.1")
        context, self.stream = ctypes.c_void_p(), ctypes.c_void_p()
        self.call("cuInit", 0)
        self.call("cuDevicePrimaryCtxRetain", ctypes.byref(context), 0)
        self.call("cuCtxSetCurrent", context)
        self.call("cuStreamCreate", ctypes.byref(self.stream), 0)

    def call(self, name, *arguments):
        assert getattr(self.library, name)(*arguments) == 0, name

    def upload(self, array):
        address, size = ctypes.c_uint64(), ctypes.c_size_t(array.nbytes)
        self.call("cuMemAlloc_v2", ctypes.byref(address), size)
        self.call("cuMemcpyHtoD_v2", address, ctypes.c_void_p(array.ctypes.data), size)
        return address

    def download(self, address, array):
        self.call("cuStreamSynchronize", self.stream)
        self.call("cuMemcpyDtoH_v2", ctypes.c_void_p(array.ctypes.data), address, ctypes.c_size_t(array.nbytes))
        return array


def run_engine(file, x):
    driver, runtime = Driver(), trt.Runtime(trt.Logger())
    engine = runtime.deserialize_cuda_engine(file.read_bytes())
    context = engine.create_execution_context()
    assert context.set_input_shape("x", x.shape)
    y = np.zeros(tuple(context.get_tensor_shape("y")), np.float32)
    addresses = {"x": driver.upload(x), "y": driver.upload(y)}
    for name, address in addresses.items():
        context.set_tensor_address(name, address.value)
    assert context.execute_async_v3(driver.stream.value)
    return driver.download(addresses["y"], y)


@pytest.mark.parametrize(
    ("flags", "tolerance"),
    [([], 1e-3), (["--fp16"], 1e-2), (["--bf16"], 5e-2), (["--int8", "--calibrate-from=random"], 5e-2)],
)
def test_an_engine_gives_what_onnx_runtime_does(flags, tolerance, tmp_path):
    source = residual_network(tmp_path, 64)
    flags = [
        *flags,
        *profile("x", *([n, 16, 8, 8] for n in (1, 2, 8))),
        "--trt-flavor",
        "classic" if IS_CLASSIC else "rtx",
    ]
    netgraft("convert", source, "-o", tmp_path / "model.engine", "--python", sys.executable, *flags)
    for batch in (1, 8):
        x = np.random.default_rng(batch).random((batch, 16, 8, 8), np.float32)
        (expected,) = run(source, [x])
        np.testing.assert_allclose(
            run_engine(tmp_path / "model.engine", x), expected, atol=tolerance * np.abs(expected).max()
        )
