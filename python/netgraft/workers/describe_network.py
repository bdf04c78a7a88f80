"""A TensorRT network as plain data."""

from typing import Any

TYPE_NAMES = {"FLOAT": "float32", "HALF": "float16", "BF16": "bfloat16", "FP8": "float8e4m3fn", "FP4": "float4e2m1"}
NUMPY_TYPES = {
    name: TYPE_NAMES.get(name, name.lower()) for name in ("FLOAT", "HALF", "INT8", "UINT8", "INT32", "INT64", "BOOL")
}


class Refusal(Exception):
    """What TensorRT won't do, in words for the user."""


def type_name(dtype: Any) -> str:
    return str(TYPE_NAMES.get(dtype.name, dtype.name.lower()))


def layers_of(network: Any) -> Any:
    return [network.get_layer(i) for i in range(network.num_layers)]


def outputs_of(layer: Any) -> Any:
    return [y for y in map(layer.get_output, range(layer.num_outputs)) if y is not None]


def tensors_of(network: Any, markable: bool = False) -> Any:
    """By name. What is constant, only a shape, or inside a loop or a branch, can't be marked as an output."""
    tensors = {} if markable else {x.name: x for x in map(network.get_input, range(network.num_inputs))}
    is_inside = False
    for layer in layers_of(network):
        kind = layer.type.name
        is_inside = kind in ("TRIP_LIMIT", "ITERATOR", "RECURRENCE", "CONDITION", "CONDITIONAL_INPUT") or (
            is_inside and kind not in ("LOOP_OUTPUT", "CONDITIONAL_OUTPUT")
        )
        for y in outputs_of(layer):
            if not markable or not (is_inside or kind == "CONSTANT" or y.is_shape_tensor):
                tensors[y.name] = y
    return tensors


def describe_tensor(tensor: Any) -> Any:
    try:
        shape: Any = list(tensor.shape)
    except ValueError:
        # The bindings give an unknown rank as a negative length.
        shape = None
    return {"name": tensor.name, "dtype": type_name(tensor.dtype), "shape": shape}


def specialize(trt: Any, layer: Any) -> str:
    """The bindings hand out every layer as the base class, which hides its settings. Returns its kind."""
    kind: str = trt.ILayer.type.fget(layer).name
    spellings = [f"I{prefix}{kind.replace('_', '')}LAYER" for prefix in ("", "IF")]
    layer.__class__ = next((getattr(trt, name) for name in vars(trt) if name.upper() in spellings), trt.ILayer)
    return kind


def attributes_of(trt: Any, layer: Any) -> Any:
    specialize(trt, layer)
    own = type(layer)
    attributes = {}
    for name in sorted(set(dir(own)) - set(dir(trt.ILayer))):
        try:
            value = getattr(layer, name)
            if not name.startswith("_") and not callable(value):
                attributes[name] = (
                    f"{value.size} weights" if hasattr(value, "size") else str(getattr(value, "name", value))
                )
        except (ValueError, TypeError, RuntimeError):
            # A setting that a tensor supplies has no value.
            continue
    return attributes


def describe(trt: Any, network: Any, with_layers: bool) -> Any:
    layers = [
        {
            "name": layer.name,
            "type": layer.type.name,
            "inputs": [None if x is None else x.name for x in map(layer.get_input, range(layer.num_inputs))],
            "outputs": [describe_tensor(y) for y in outputs_of(layer)],
            "attributes": attributes_of(trt, layer),
        }
        for layer in (layers_of(network) if with_layers else [])
    ]
    return {
        "inputs": [describe_tensor(network.get_input(i)) for i in range(network.num_inputs)],
        "outputs": [describe_tensor(network.get_output(i)) for i in range(network.num_outputs)],
        "layer_count": network.num_layers,
        "layers": layers,
    }
