"""Runs a TFLite model in LiteRT: a source with the reference kernels, and a result with the default ones."""

import importlib
from typing import Any

from .common import Arrays, Names, Settings, pinned, require_no_state, require_whole

litert: Any = None


def import_framework(settings: Settings) -> str:
    global litert
    litert = importlib.import_module("ai_edge_litert.interpreter")
    return f"LiteRT {importlib.import_module('ai_edge_litert').__version__}"


def scaling(details: Any) -> Any:
    """The scale and the zero point of a tensor that has one of each, or None."""
    return details["quantization"] if details["quantization"][0] else None


class Worker:
    def __init__(self, settings: Settings) -> None:
        require_whole(settings)
        self.settings = settings
        self.kernels = litert.OpResolverType.AUTO if settings.get("is_result") else litert.OpResolverType.BUILTIN_REF
        try:
            self.load().allocate_tensors()
        except (RuntimeError, ValueError):
            # Some operators have no reference kernel, and MediaPipe's run only in XNNPACK.
            self.kernels = litert.OpResolverType.AUTO
        interpreter = self.load()
        if any(op["op_name"] == "LOCAL_RESPONSE_NORMALIZATION" for op in interpreter._get_ops_details()):
            # Its reference kernel leaves out the last channel of each window.
            self.kernels = litert.OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES
        keys = list(interpreter.get_signature_list())
        self.key = settings["signature"] or ("serving_default" if "serving_default" in keys else next(iter(keys), ""))
        self.subgraph = interpreter.get_signature_runner(self.key)._subgraph_index if self.key else 0

    def load(self, keeps_all: bool = False) -> Any:
        """Anew for each run, since a model may keep state."""
        options = {"experimental_op_resolver_type": self.kernels, "experimental_preserve_all_tensors": keeps_all}
        return litert.Interpreter(self.settings["path"], **options)

    def run(self, inputs: Arrays, names: Names, keeps_all: bool) -> Arrays:
        import numpy

        require_no_state(inputs, names)
        interpreter = self.load(keeps_all)
        wrapped = interpreter._interpreter
        details = {x["index"]: x for x in interpreter.get_tensor_details(self.subgraph)}
        own_inputs = {x["name"]: x["index"] for x in interpreter.get_input_details()}
        own_outputs = {x["name"]: x["index"] for x in interpreter.get_output_details()}
        if self.key:
            signature = interpreter._get_full_signature_list()[self.key]
            own_inputs, own_outputs = signature["inputs"], signature["outputs"]
        by_tensor = {x["name"] or f"tensor_{index}": index for index, x in details.items()}
        values = {}
        for name, value in dict(inputs, **pinned(self.settings)).items():
            index = own_inputs.get(name, by_tensor.get(name))
            if index not in own_inputs.values():
                raise ValueError(f"LiteRT can't be given the inner tensor {name!r}")
            dtype = details[index]["dtype"]
            if self.settings["dequantize"] and (steps := scaling(details[index])):
                value = numpy.clip(
                    numpy.round(value / steps[0]) + steps[1], numpy.iinfo(dtype).min, numpy.iinfo(dtype).max
                )
            values[index] = numpy.asarray(value).astype(dtype)
            if name not in inputs:
                values[index] = numpy.broadcast_to(values[index], details[index]["shape"])
            wrapped.ResizeInputTensor(index, numpy.array(values[index].shape, "int32"), False, self.subgraph)
        wrapped.AllocateTensors(self.subgraph)
        for index, value in values.items():
            wrapped.SetTensor(index, value, self.subgraph)
        wrapped.Invoke(self.subgraph)

        results = {}
        for name in names:
            plain = name if name in own_outputs or name in by_tensor else name.rstrip("_")
            index = own_outputs.get(plain, by_tensor.get(plain))
            if index is None:
                continue
            # LiteRT's Python can't pass a tensor that has no elements.
            like = numpy.empty(wrapped.TensorSize(index, self.subgraph), details[index]["dtype"])
            results[name] = wrapped.GetTensor(index, self.subgraph) if like.size else like
            if self.settings["dequantize"] and (steps := scaling(details[index])):
                results[name] = (results[name].astype("float32") - steps[1]) * numpy.float32(steps[0])
        return results

    def inner(self, inputs: Arrays, names: Names) -> Arrays:
        return self.run(inputs, names, keeps_all=True)

    def outputs(self, inputs: Arrays, names: Names) -> Arrays:
        return self.run(inputs, names, keeps_all=self.settings["ends_inside"])
