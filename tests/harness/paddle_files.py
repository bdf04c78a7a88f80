"""Writes Paddle's files field by field, for what no installed Paddle would write: old programs and broken ones."""

import struct

import numpy as np
from paddle.base.proto import framework_pb2 as pb

DTYPES = {
    "bool": 0,
    "int16": 1,
    "int32": 2,
    "int64": 3,
    "float16": 4,
    "float32": 5,
    "float64": 6,
    "uint8": 20,
    "int8": 21,
}
DENSE_TENSOR, FEED_LIST, FETCH_LIST = 7, 9, 10
FIELDS = {
    pb.INT: "i",
    pb.LONG: "l",
    pb.FLOAT: "f",
    pb.FLOAT64: "float64",
    pb.STRING: "s",
    pb.BOOLEAN: "b",
    pb.VAR: "var_name",
    pb.INTS: "ints",
    pb.LONGS: "longs",
    pb.FLOATS: "floats",
    pb.FLOAT64S: "float64s",
    pb.STRINGS: "strings",
    pb.BOOLEANS: "bools",
    pb.VARS: "vars_name",
}
KINDS = {
    bool: (pb.BOOLEAN, pb.BOOLEANS),
    int: (pb.INT, pb.INTS),
    float: (pb.FLOAT, pb.FLOATS),
    str: (pb.STRING, pb.STRINGS),
}


def record(array):
    """One tensor of a parameter file."""
    desc = pb.VarType.TensorDesc(data_type=DTYPES[array.dtype.name], dims=array.shape).SerializeToString()
    return struct.pack("<IQIi", 0, 0, 0, len(desc)) + desc + array.tobytes()


def tensor_of(variable):
    """Paddle 3 renamed the field."""
    return getattr(variable.type, pb.VarType.DESCRIPTOR.fields_by_number[3].name).tensor


def kind_of(value):
    is_list = isinstance(value, list)
    return KINDS[type(value[0] if is_list and value else 0 if is_list else value)][is_list]


class ProgramDesc:
    """A program of one block. Its operators have exactly the attributes that they are given."""

    def __init__(self):
        self.desc = pb.ProgramDesc()
        self.block = self.desc.blocks.add(idx=0, parent_idx=-1)
        self.parameters = {}
        for name, kind in ("feed", FEED_LIST), ("fetch", FETCH_LIST):
            self.block.vars.add(name=name, persistable=True).type.type = kind

    def declare(self, name, dtype="float32", shape=(), persistable=False):
        """Replaces an earlier declaration."""
        variable = next((v for v in self.block.vars if v.name == name), None) or self.block.vars.add(name=name)
        variable.persistable = persistable
        variable.type.type = DENSE_TENSOR
        tensor = tensor_of(variable)
        tensor.data_type = DTYPES[np.dtype(dtype).name]
        tensor.dims[:] = [-1 if size is None else size for size in shape]
        return name

    def count(self, op):
        return sum(other.type == op for other in self.block.ops)

    def feed(self, name, dtype, shape):
        self.add("feed", {"X": ["feed"]}, {"Out": [self.declare(name, dtype, shape)]}, {"col": self.count("feed")})
        return name

    def fetch(self, name):
        self.add("fetch", {"X": [name]}, {"Out": ["fetch"]}, {"col": self.count("fetch")})

    def parameter(self, name, array):
        self.parameters[name] = array
        return self.declare(name, array.dtype, array.shape, persistable=True)

    def add(self, op, inputs, outputs, attributes=None, kinds=None):
        """`kinds` has the types of the attributes for which Python's own would mislead."""
        desc = self.block.ops.add(type=op)
        for slots, given in (desc.inputs, inputs), (desc.outputs, outputs):
            for slot, names in given.items():
                slots.add(parameter=slot, arguments=names)
        for name, value in (attributes or {}).items():
            kind = (kinds or {}).get(name)
            kind = kind if kind in FIELDS else kind_of(value)
            desc.attrs.add(name=name, type=kind, **{FIELDS[kind]: value})

    def save(self, folder):
        """Returns the program's file."""
        if self.parameters:
            (folder / "model.pdiparams").write_bytes(b"".join(record(v) for _, v in sorted(self.parameters.items())))
        (folder / "model.pdmodel").write_bytes(self.desc.SerializeToString())
        return folder / "model.pdmodel"
