"""Builds TFLite files operator by operator, with LiteRT's own schema, and runs them in LiteRT."""

import struct
from dataclasses import dataclass

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.interpreter import Interpreter, OpResolverType

# The tables of options whose names don't follow from their operator's.
OPTION_TABLES = {
    "Pool2D": "AVERAGE_POOL_2D L2_POOL_2D MAX_POOL_2D",
    "Reducer": "MEAN SUM REDUCE_ALL REDUCE_ANY REDUCE_MAX REDUCE_MIN REDUCE_PROD",
    "Random": "RANDOM_STANDARD_NORMAL RANDOM_UNIFORM MULTINOMIAL",
    "Conv3D": "CONV_3D_TRANSPOSE",
    "L2Norm": "L2_NORMALIZATION",
    "SequenceRNN": "UNIDIRECTIONAL_SEQUENCE_RNN",
}
SAME, VALID = schema.Padding.SAME, schema.Padding.VALID
RELU, RELU_N1_TO_1, RELU6, TANH = 1, 2, 3, 4


@dataclass
class Scales:
    scale: object
    zero_point: object = 0
    axis: int = 0

    def _along(self, numbers, rank):
        return np.reshape(numbers, [-1] + [1] * (rank - 1 - self.axis)) if np.ndim(numbers) else numbers

    def codes(self, reals, dtype):
        steps = np.round(reals / self._along(self.scale, reals.ndim)) + self._along(self.zero_point, reals.ndim)
        return np.asarray(np.clip(steps, np.iinfo(dtype).min, np.iinfo(dtype).max)).astype(dtype)

    @classmethod
    def covering(cls, arrays, dtype=np.int8):
        low, high = min(0, *(x.min() for x in arrays)), max(1e-3, *(x.max() for x in arrays))
        if dtype == np.int16:
            return cls(np.float32(max(-low, high) / 32767))
        scale = np.float32((high - low) / 255)
        return cls(scale, int(np.iinfo(dtype).min - round(low / scale)))

    @classmethod
    def symmetric(cls, weights, axis=None):
        others = None if axis is None else tuple(other for other in range(weights.ndim) if other != axis)
        return cls(np.abs(weights).max(others) / np.float32(127), 0, axis or 0)


def type_code(dtype):
    kind = np.dtype(dtype)
    return schema.TensorType.STRING if kind.kind in "OSU" else getattr(schema.TensorType, kind.name.upper())


def content_of(array):
    if array.dtype.kind not in "OSU":
        return array.tobytes()
    texts = [str(text).encode() for text in array.flat]
    offsets = np.cumsum([4 * (len(texts) + 2), *map(len, texts)])
    return struct.pack(f"<{len(texts) + 2}i", len(texts), *offsets) + b"".join(texts)


def options_for(op, fields):
    """The table, and the name that its unions know it by."""
    irregular = [table for table, ops in OPTION_TABLES.items() if op in ops.split()]
    wanted = (irregular[0] if irregular else op.replace("_", "")).lower() + "optionst"
    (name,) = (name for name in dir(schema) if name.lower() == wanted)
    return getattr(schema, name)(**fields), name[:-1]


class Subgraph:
    def __init__(self, net):
        self.net, self.index = net, len(net.model.subgraphs)
        self.stored = schema.SubGraphT(tensors=[], inputs=[], outputs=[], operators=[])
        net.model.subgraphs.append(self.stored)

    def tensor(self, shape=(), dtype=np.float32, name=None, scales=None, **fields):
        """A size of None is dynamic."""
        tensor = schema.TensorT(shape=[1 if size is None else size for size in shape], **fields)
        tensor.type = dtype if isinstance(dtype, int) else type_code(dtype)
        tensor.name = name or f"t{self.index}_{len(self.stored.tensors)}"
        if None in shape:
            tensor.shapeSignature = [-1 if size is None else size for size in shape]
        if scales:
            each = np.atleast_1d(scales.scale).astype(np.float32)
            tensor.quantization = schema.QuantizationParametersT(
                scale=each, zeroPoint=np.full(each.shape, scales.zero_point, np.int64), quantizedDimension=scales.axis
            )
        self.stored.tensors.append(tensor)
        return len(self.stored.tensors) - 1

    def input(self, *arguments, **fields):
        self.stored.inputs.append(self.tensor(*arguments, **fields))
        return self.stored.inputs[-1]

    def constant(self, value, **fields):
        """Python's numbers have 32 bits."""
        array = np.asarray(value)
        if not isinstance(value, np.ndarray | np.generic) and array.dtype.kind in "if":
            array = array.astype(np.int32 if array.dtype.kind == "i" else np.float32)
        fields = {"shape": array.shape, "dtype": array.dtype} | fields
        return self.tensor(buffer=self.net.buffer(content_of(array)), **fields)

    def add(self, op, inputs, outputs, custom=None, intermediates=None, **options):
        """`custom` is the bytes of a custom operator's options. Returns the first result."""
        code = getattr(schema.BuiltinOperator, op) if custom is None else schema.BuiltinOperator.CUSTOM
        codes = self.net.model.operatorCodes
        version = 2 if op == "BROADCAST_TO" else 1
        codes.append(schema.OperatorCodeT(min(code, 127), None if custom is None else op, version, code))
        operator = schema.OperatorT(len(codes) - 1, inputs, outputs, intermediates=intermediates)
        operator.customOptions = list(custom) if custom else None
        if options:
            table, name = options_for(op, options)
            if hasattr(schema.BuiltinOptions, name):
                operator.builtinOptions, operator.builtinOptionsType = table, getattr(schema.BuiltinOptions, name)
            else:
                operator.builtinOptions2, operator.builtinOptions2Type = table, getattr(schema.BuiltinOptions2, name)
        self.stored.operators.append(operator)
        return outputs[0] if outputs else None

    def op(self, op, *inputs, shape=(), dtype=np.float32, name=None, scales=None, **options):
        """An operator with one result, which is returned."""
        return self.add(op, list(inputs), [self.tensor(shape, dtype, name, scales)], **options)

    def returns(self, *outputs):
        self.stored.outputs = list(outputs)
        return self.index


class Net:
    def __init__(self):
        self.model = schema.ModelT(3, [], [], buffers=[schema.BufferT()], signatureDefs=[], metadata=[])
        self.main = Subgraph(self)

    def subgraph(self):
        return Subgraph(self)

    def buffer(self, content):
        self.model.buffers.append(schema.BufferT(np.frombuffer(content, np.uint8)))
        return len(self.model.buffers) - 1

    def sign(self, key, inputs, outputs, subgraph=0):
        """`inputs` and `outputs` are tensors by name."""
        maps = [[schema.TensorMapT(*entry) for entry in part.items()] for part in (inputs, outputs)]
        self.model.signatureDefs.append(schema.SignatureDefT(*maps, key, subgraph))

    def content(self):
        builder = flatbuffers.Builder()
        builder.Finish(self.model.Pack(builder), b"TFL3")
        return bytes(builder.Output())

    def save(self, path):
        path.write_bytes(self.content())
        return path


def read_model(path):
    return schema.ModelT.InitFromPackedBuf(path.read_bytes())


def interpreter_for(model, kernels=OpResolverType.BUILTIN_REF):
    """`model` is a path or the bytes of a file."""
    source = {"model_content": model} if isinstance(model, bytes) else {"model_path": str(model)}
    return Interpreter(**source, experimental_op_resolver_type=kernels)


def invoke(interpreter, inputs):
    """`inputs` and the results are in the subgraph's order. The interpreter keeps its state while the sizes stay."""
    details = interpreter.get_input_details()
    for detail, value in zip(details, inputs, strict=True):
        if tuple(detail["shape"]) != value.shape:
            interpreter.resize_tensor_input(detail["index"], value.shape, strict=True)
    if not hasattr(interpreter, "sizes") or interpreter.sizes != [value.shape for value in inputs]:
        interpreter.allocate_tensors()
        interpreter.sizes = [value.shape for value in inputs]
    for detail, value in zip(details, inputs, strict=True):
        interpreter.set_tensor(detail["index"], value)
    interpreter.invoke()
    results = [interpreter.get_tensor(detail["index"]) for detail in interpreter.get_output_details()]
    return [y.astype(str).astype(object) if y.dtype.kind in "OS" else y for y in results]


def float_tensors(path):
    tensors = [tensor for graph in read_model(path).subgraphs for tensor in graph.tensors]
    return [tensor.name for tensor in tensors if tensor.type == schema.TensorType.FLOAT32]


def run_litert(model, inputs, kernels=OpResolverType.BUILTIN_REF):
    return invoke(interpreter_for(model, kernels), inputs)
