"""Builds operator cases in TensorFlow."""

import os
from collections.abc import Callable
from dataclasses import dataclass, replace

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")

import numpy as np
import tensorflow as tf
from tensorflow.python.framework.meta_graph import strip_graph_default_valued_attrs

from harness.cases import Input, check_conversion
from harness.program import assert_same, refusal


def without_defaults(graph):
    """Drops the attributes that have their default value, as saving a model does."""
    holder = tf.compat.v1.MetaGraphDef(graph_def=graph)
    strip_graph_default_valued_attrs(holder)
    return holder.graph_def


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

    def since(self, opset):
        """For a case that no opset up to 13 can express and run."""
        return replace(self, oldest=opset)

    def compared_by(self, compare):
        """For results that have no one right value, such as random ones."""
        return replace(self, compare=compare)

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
            results = tf.nest.flatten(self.function(*arguments))
            return [tf.identity(result, f"y{i}") for i, result in enumerate(results)]

        return tf.function(named_outputs, autograph=False).get_concrete_function(*specs)

    def check(self, folder, dynamic):
        traced = self.trace(dynamic)
        graph = traced.graph.as_graph_def()
        functions = (function.node_def for function in graph.library.function)
        assert self.op in {node.op for nodes in (graph.node, *functions) for node in nodes}
        if dynamic:
            graph = without_defaults(graph)
        source = folder / "graph.pb"
        source.write_bytes(graph.SerializeToString())
        flags = ["--outputs", *(f"y{i}" for i in range(len(traced.outputs)))]
        flags += ["--inputs", *(f"x{i}" for i in range(len(self.inputs)))] if self.inputs else []

        if message := self.dynamic_refused_with if dynamic else self.refused_with:
            assert message in refusal(source, folder / "converted.onnx", *flags)
            return
        values = [x.value for x in self.inputs]
        expected = [result.numpy() for result in traced(*map(tf.constant, values))]
        check_conversion(source, folder, values, expected, since=self.oldest, flags=flags, compare=self.compare)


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
