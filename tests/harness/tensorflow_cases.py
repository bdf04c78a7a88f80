"""Builds operator cases in TensorFlow."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import onnx
import tensorflow as tf
from tensorflow.python.framework.meta_graph import strip_graph_default_valued_attrs

from harness.cases import Input, check_conversion
from harness.program import assert_same, refusal, shape_of


def without_defaults(graph):
    """Drops the attributes that have their default value, as saving a model does."""
    holder = tf.compat.v1.MetaGraphDef(graph_def=graph)
    strip_graph_default_valued_attrs(holder)
    return holder.graph_def


def save_with_variables(function, folder):
    module = tf.Module()
    module.state = list(function.variables)
    tf.saved_model.save(module, str(folder), signatures=function)
    return folder


def assert_shape_is_true(declared, actual):
    assert len(declared) == len(actual)
    for size, actual_size in zip(declared, actual, strict=True):
        assert size == actual_size or not isinstance(size, int), f"{declared} is declared for {actual}"


def assert_every_shape_is_fixed(graph):
    shapes = {
        info.name: shape_of(info)
        for info in (*graph.value_info, *graph.output)
        if info.type.tensor_type.HasField("shape")
    }
    for node in graph.node:
        for name in filter(None, node.output):
            assert all(isinstance(size, int) for size in shapes.get(name, [None])), (
                f"{node.op_type} {name} has the shape {shapes.get(name)}"
            )


def run_as_version(version, traced, values):
    graph = traced.graph.as_graph_def()
    graph.versions.producer = version
    for node in graph.node:
        # Its kernel asks for an attribute that only its successor has.
        if node.op == "TopK":
            node.op = "TopKV2"
            count = graph.node.add(name="count", op="Const")
            count.attr["dtype"].type = tf.int32.as_datatype_enum
            count.attr["value"].tensor.CopyFrom(tf.make_tensor_proto(node.attr["k"].i))
            del node.attr["k"]
            node.input.append("count")
    with tf.Graph().as_default(), tf.compat.v1.Session() as session:
        tf.import_graph_def(graph, name="")
        feeds = {x.name: value for x, value in zip(traced.inputs, values, strict=True)}
        return session.run([y.name for y in traced.outputs], feeds)


@dataclass
class Case:
    op: str
    function: Callable
    inputs: list
    oldest: int = 13
    compare: Callable = assert_same
    refused_with: str | None = None
    dynamic_refused_with: str | None = None
    rank_may_be_unknown: bool = False
    graph_version: int | None = None
    sizes_follow_values: bool = False

    def since(self, opset):
        """For a case that no opset up to 13 can express and run."""
        return replace(self, oldest=opset)

    def compared_by(self, compare):
        """For results that have no one right value, such as random ones."""
        return replace(self, compare=compare)

    def compiled(self):
        """For what TensorFlow can run on a CPU only through XLA."""
        return replace(self, function=tf.function(self.function, autograph=False, jit_compile=True))

    def in_graph_version(self, version):
        """For an operator that TensorFlow runs only in graphs from before it was retired."""
        return replace(self, graph_version=version)

    def sized_by_values(self):
        """For a case in which a size on the way depends on what is fed, though TensorFlow knows that of the result."""
        return replace(self, sizes_follow_values=True)

    def refused(self, message):
        return replace(self, refused_with=message, dynamic_refused_with=message)

    def refused_if_dynamic(self, message):
        return replace(self, dynamic_refused_with=message)

    def with_unknown_rank(self):
        """Also runs the case as without_ranks()."""
        return replace(self, rank_may_be_unknown=True)

    def without_ranks(self):
        """The same computation on inputs whose rank shows only at run time. Each result comes flat, with its shape."""

        def function(*arguments):
            pairs = zip(arguments[::2], arguments[1::2], strict=True)
            results = tf.nest.flatten(self.function(*(tf.reshape(flat, shape) for flat, shape in pairs)))
            return [(tf.reshape(result, [-1]), tf.shape(result)) for result in results]

        arrays = [array for x in self.inputs for array in (x.value.ravel(), np.array(x.value.shape, np.int64))]
        return replace(self, function=function, inputs=[Input(array) for array in arrays], oldest=max(self.oldest, 14))

    def trace(self, dynamic):
        specs = [tf.TensorSpec(x.shape(dynamic), x.value.dtype, f"x{i}") for i, x in enumerate(self.inputs)]

        def named_outputs(*arguments):
            if self.graph_version is not None:
                # A graph takes the oldest version that it imports.
                tf.import_graph_def(tf.compat.v1.GraphDef(versions={"producer": self.graph_version}))
            results = tf.nest.flatten(self.function(*arguments))
            return [tf.identity(result, f"y{i}") for i, result in enumerate(results)]

        return tf.function(named_outputs, autograph=False).get_concrete_function(*specs)

    def check(self, folder, dynamic):
        traced = self.trace(dynamic)
        graph = traced.graph.as_graph_def()
        functions = (function.node_def for function in graph.library.function)
        assert self.op in {node.op for nodes in (graph.node, *functions) for node in nodes}
        if traced.variables:
            source, flags = save_with_variables(traced, folder / "model"), []
        else:
            source = folder / "graph.pb"
            source.write_bytes((without_defaults(graph) if dynamic else graph).SerializeToString())
            flags = ["--outputs", *(f"y{i}" for i in range(len(traced.outputs)))]
            flags += ["--inputs", *(f"x{i}" for i in range(len(self.inputs)))] if self.inputs else []

        if message := self.dynamic_refused_with if dynamic else self.refused_with:
            assert message in refusal(source, folder / "converted.onnx", *flags)
            return
        values = [x.value for x in self.inputs]
        if self.graph_version is None:
            expected = [result.numpy() for result in traced(*map(tf.constant, values))]
        else:
            expected = run_as_version(self.graph_version, traced, values)
        check_conversion(source, folder, values, expected, since=self.oldest, flags=flags, compare=self.compare)
        result = onnx.load(str(folder / "converted.onnx")).graph
        for output, value in zip(result.output, expected, strict=True):
            assert_shape_is_true(shape_of(output), np.shape(value))
        tensors = (tensor for node in traced.graph.get_operations() for tensor in node.outputs)
        if not dynamic and not self.sizes_follow_values and all(t.shape.is_fully_defined() for t in tensors):
            assert_every_shape_is_fixed(result)


def traced(op, function, *inputs):
    """Any TensorFlow code whose graph holds `op`."""
    return Case(op, function, list(inputs))


def raw(op, /, **arguments):
    """One call of tf.raw_ops.OP. Arguments that are an Input, or a list with some, are fed."""
    leaves = tf.nest.flatten(arguments)

    def call(*fed):
        supply = iter(fed)
        values = [next(supply) if isinstance(leaf, Input) else leaf for leaf in leaves]
        return getattr(tf.raw_ops, op)(**tf.nest.pack_sequence_as(arguments, values))

    return Case(op, call, [leaf for leaf in leaves if isinstance(leaf, Input)])
