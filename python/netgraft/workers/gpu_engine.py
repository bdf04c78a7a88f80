"""Runs an engine on an NVIDIA GPU, with memory from the driver's own library.

It follows python/src/infer/pyCore.cpp of TensorRT 11.1, and has run only against a mock.
"""

import ctypes
from typing import Any

import numpy as np

from .common import Arrays, Names
from .describe_network import NUMPY_TYPES, Refusal, type_name


class Driver:
    def __init__(self) -> None:
        try:
            self.library = ctypes.CDLL("libcuda.so.1")
        except OSError:
            raise Refusal("this machine has no NVIDIA driver") from None
        context, self.stream = ctypes.c_void_p(), ctypes.c_void_p()
        self.call("cuInit", 0)
        self.call("cuDevicePrimaryCtxRetain", ctypes.byref(context), 0)
        self.call("cuCtxSetCurrent", context)
        self.call("cuStreamCreate", ctypes.byref(self.stream), 0)
        self.held: list[ctypes.c_uint64] = []

    def call(self, name: str, *arguments: Any) -> None:
        if status := getattr(self.library, name)(*arguments):
            raise Refusal(f"the NVIDIA driver gives error {status} in {name}")

    def allocate(self, size: int) -> int:
        """Even an empty tensor needs an address."""
        address = ctypes.c_uint64()
        self.call("cuMemAlloc_v2", ctypes.byref(address), ctypes.c_size_t(max(size, 1)))
        self.held.append(address)
        return address.value

    def upload(self, array: Any) -> int:
        address, host = self.allocate(array.nbytes), ctypes.c_void_p(array.ctypes.data)
        self.call("cuMemcpyHtoD_v2", ctypes.c_uint64(address), host, ctypes.c_size_t(array.nbytes))
        return address

    def download(self, address: int, array: Any) -> Any:
        if array.size:
            host = ctypes.c_void_p(array.ctypes.data)
            self.call("cuMemcpyDtoH_v2", host, ctypes.c_uint64(address), ctypes.c_size_t(array.nbytes))
        return array

    def release(self) -> None:
        while self.held:
            self.call("cuMemFree_v2", self.held.pop())


def new_allocator(trt: Any, driver: Driver) -> Any:
    """Only through one of these does an output whose shape depends on the data get its memory."""

    def start(self: Any) -> None:
        trt.IOutputAllocator.__init__(self)
        self.addresses, self.shapes = {}, {}

    def reallocate_output(self: Any, name: str, _memory: int, size: int, _alignment: int) -> Any:
        self.addresses[name] = driver.allocate(size)
        return self.addresses[name]

    def notify_shape(self: Any, name: str, shape: Any) -> None:
        self.shapes[name] = tuple(shape)

    methods = {"__init__": start, "reallocate_output": reallocate_output, "notify_shape": notify_shape}
    return type("Allocator", (trt.IOutputAllocator,), methods)()


class GpuEngine:
    def __init__(self, trt: Any, logger: Any, path: str, may_run_host_code: bool = False) -> None:
        self.trt, self.logger, self.driver = trt, logger, Driver()
        self.runtime = trt.Runtime(logger)
        self.runtime.engine_host_code_allowed = may_run_host_code
        with open(path, "rb") as file:
            self.engine = self.runtime.deserialize_cuda_engine(file.read())
        self.require(self.engine is not None, "load the engine")
        names = [self.engine.get_tensor_name(i) for i in range(self.engine.num_io_tensors)]
        self.inputs = [name for name in names if self.engine.get_tensor_mode(name).name == "INPUT"]
        self.outputs = [name for name in names if name not in self.inputs]
        self.context: Any = None

    def require(self, condition: object, doing: str) -> None:
        if not condition:
            raise Refusal(f"TensorRT can't {doing}: {self.logger.failure()}")

    def interface(self) -> Any:
        def tensor(name: str) -> Any:
            shape = list(self.engine.get_tensor_shape(name))
            return {"name": name, "dtype": type_name(self.engine.get_tensor_dtype(name)), "shape": shape}

        return {"inputs": list(map(tensor, self.inputs)), "outputs": list(map(tensor, self.outputs))}

    def prepare(self) -> None:
        for name in self.inputs + self.outputs:
            if self.engine.get_tensor_format(name).name != "LINEAR":
                raise Refusal(f"{name!r} doesn't have the linear format")
            if self.engine.get_tensor_dtype(name).name not in NUMPY_TYPES:
                raise Refusal(f"{name!r} is {type_name(self.engine.get_tensor_dtype(name))}, which numpy lacks")
        self.context = self.engine.create_execution_context()
        self.require(self.context is not None, "start the engine")

    def dtype_of(self, name: str) -> Any:
        return NUMPY_TYPES[self.engine.get_tensor_dtype(name).name]

    def fits(self, profile: int, name: str, x: Any) -> bool:
        if self.engine.is_shape_inference_io(name):
            given, bounds = x.ravel(), self.engine.get_tensor_profile_values(profile, name)
        else:
            given, bounds = np.array(x.shape), self.engine.get_tensor_profile_shape(name, profile)
        lowest, highest = list(bounds[0]), list(bounds[2])
        return len(given) == len(lowest) and bool(((given >= lowest) & (given <= highest)).all())

    def choose_profile(self, inputs: Arrays) -> None:
        for profile in range(self.engine.num_optimization_profiles):
            if all(self.fits(profile, name, x) for name, x in inputs.items()):
                is_set = self.context.set_optimization_profile_async(profile, self.driver.stream.value)
                self.require(is_set, "use the profile")
                return
        shapes = {name: list(x.shape) for name, x in inputs.items()}
        raise Refusal(f"no profile of the engine takes {shapes}; give data that one takes")

    def run(self, inputs: Arrays, names: Names) -> Arrays:
        inputs = {name: np.array(inputs[name], self.dtype_of(name), order="C") for name in self.inputs}
        self.choose_profile(inputs)
        allocator = new_allocator(self.trt, self.driver)
        try:
            for name, x in inputs.items():
                self.require(self.context.set_input_shape(name, x.shape), f"take {name!r}")
                is_on_host = self.engine.get_tensor_location(name).name == "HOST"
                address = x.ctypes.data if is_on_host else self.driver.upload(x)
                self.require(self.context.set_tensor_address(name, address), f"take {name!r}")
            for name in self.outputs:
                self.context.set_tensor_address(name, 0)
                self.require(self.context.set_output_allocator(name, allocator), f"give {name!r}")
            self.require(self.context.execute_async_v3(self.driver.stream.value), "run the engine")
            self.driver.call("cuStreamSynchronize", self.driver.stream)
            blanks = {name: np.empty(allocator.shapes[name], self.dtype_of(name)) for name in names}
            return {name: self.driver.download(allocator.addresses.get(name), y) for name, y in blanks.items()}
        finally:
            self.driver.release()
