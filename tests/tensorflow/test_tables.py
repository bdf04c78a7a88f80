"""Lookup tables, which a node fills when the model is loaded."""

import numpy as np
import pytest
import tensorflow as tf

from harness.program import assert_same, convert, refusal, run
from harness.tensorflow_graphs import OLD_TABLES, TABLES, compare_with_session, old_session, source_operators, v1

WORDS = np.array([["b", "é"], ["", "a"]], object)
NUMBERS = np.array([[2, 0], [-1, 7]])
LINE, NUMBER = tf.lookup.TextFileIndex.WHOLE_LINE, tf.lookup.TextFileIndex.LINE_NUMBER


def from_constants(keys, values, default):
    return lambda _: tf.lookup.StaticHashTable(tf.lookup.KeyValueTensorInitializer(keys, values), default)


def from_file(text, default, *arguments, **options):
    def build(folder):
        (folder / "vocabulary.txt").write_bytes(text.encode())
        source = tf.lookup.TextFileInitializer(str(folder / "vocabulary.txt"), *arguments, **options)
        return tf.lookup.StaticHashTable(source, default)

    return build


CASES = {
    "words": (from_constants(["a", "b", "é"], [5, 6, 7], -1), WORDS),
    "names": (from_constants(np.int64([7, 2]), ["seven", "two"], "?"), NUMBERS),
    "weights": (from_constants([7, 2], [0.5, 1.5], 9.0), NUMBERS.astype(np.int32)),
    "lines": (from_file("a\r\nb\r\né\r\n", -1, tf.string, LINE, tf.int64, NUMBER, value_index_offset=2), WORDS),
    "returns": (from_file("a\r\r\nb\rb\né", -1, tf.string, LINE, tf.int64, NUMBER), WORDS),
    "first lines": (from_file("x\ny\nz", "?", tf.int64, NUMBER, tf.string, LINE, vocab_size=2), NUMBERS),
    "columns": (from_file("0.5,a\n-2,é\n", 0.0, tf.string, 1, tf.float32, 0, delimiter=","), WORDS),
}


def decoded(array):
    return np.vectorize(bytes.decode, [object])(array) if array.dtype == object else array


@pytest.mark.parametrize("name", CASES)
def test_in_a_saved_model(name, tmp_path):
    build, keys = CASES[name]
    module = tf.Module()
    module.table = build(tmp_path)
    spec = tf.TensorSpec([None, 2], tf.string if keys.dtype == object else keys.dtype)
    function = tf.function(lambda x: (module.table.lookup(x), module.table.size() + tf.size(x, tf.int64)))
    tf.saved_model.save(module, str(tmp_path / "model"), function.get_concrete_function(spec))
    expected = [decoded(np.asarray(y)) for y in function(tf.constant(keys))]
    (tmp_path / "vocabulary.txt").unlink(missing_ok=True)
    assert_same(run(convert(tmp_path / "model", tmp_path / "model.onnx"), [keys]), expected)


@pytest.mark.parametrize("name", ["words", "lines"])
def test_in_a_saved_model_of_tensorflow_1(name, tmp_path):
    with old_session() as session:
        x = v1.placeholder(tf.string, [None, 2])
        table = CASES[name][0](tmp_path)
        y = tf.map_fn(lambda row: tf.cast(table.lookup(row), tf.int64) + table.size(), x, fn_output_signature=tf.int64)
        assert source_operators(session) >= TABLES
        v1.saved_model.simple_save(session, str(tmp_path / "model"), {"x": x}, {"y": y}, v1.tables_initializer())
        session.run(v1.tables_initializer())
        expected = session.run([y], {x: WORDS})
    (tmp_path / "vocabulary.txt").unlink(missing_ok=True)
    assert_same(run(convert(tmp_path / "model", tmp_path / "model.onnx"), [WORDS]), expected)
    if name == "lines":
        (tmp_path / "model/assets/vocabulary.txt").unlink()
        assert "filled from 'vocabulary.txt'" in refusal(tmp_path / "model", tmp_path / "other.onnx")


def test_the_first_version_of_tables(tmp_path):
    with old_session() as session:
        x = v1.placeholder(tf.string, [None, 2])
        table = tf.raw_ops.HashTable(key_dtype=tf.string, value_dtype=tf.int64)
        found = tf.raw_ops.LookupTableFind(table_handle=table, keys=x, default_value=np.int64(-1))
        y = tf.identity(found + tf.raw_ops.LookupTableSize(table_handle=table), "y")
        (tmp_path / "empty.pb").write_bytes(session.graph_def.SerializeToString())
        session.run(tf.raw_ops.InitializeTable(table_handle=table, keys=["a", "b"], values=tf.range(2, dtype=tf.int64)))
        (tmp_path / "graph.pb").write_bytes(session.graph_def.SerializeToString())
        assert source_operators(session) >= OLD_TABLES
        compare_with_session(convert(tmp_path / "graph.pb", tmp_path / "graph.onnx"), session, [y], [{x: WORDS}])
    assert "nothing in the file fills the table" in refusal(tmp_path / "empty.pb", tmp_path / "empty.onnx")
