"""What a loader does to a SavedModel beyond restoring it: the init op, assets, and the objects of TensorFlow 2."""

import keras
import numpy as np
import pytest
import tensorflow as tf
from tensorflow.core.protobuf import saved_model_pb2

from harness.program import assert_same, convert, refusal, run
from harness.saved_models import check_saved_model, graph_mode, sample, save, signature, v1

X = sample(2, 3)


def export(folder, session, x, y, as_text=False, **options):
    session.run(v1.global_variables_initializer())
    builder = v1.saved_model.Builder(str(folder))
    builder.add_meta_graph_and_variables(session, ["serve"], {"predict": signature({"x": x}, {"y": y})}, **options)
    builder.save(as_text)
    return folder


def check_against_loader(folder, value):
    with graph_mode() as session:
        loaded = v1.saved_model.load(session, ["serve"], str(folder)).signature_def["predict"]
        expected = session.run([loaded.outputs["y"].name], {loaded.inputs["x"].name: value})
    assert_same(run(convert(folder, folder.parent / "model.onnx"), [value]), expected)


def scaled_by_weight(folder, init, use_resource=False, key="main_op"):
    with graph_mode() as session:
        x = v1.placeholder(tf.float32, [None, 3])
        weight, other = (
            v1.get_variable(name, initializer=sample(3, seed=seed), use_resource=use_resource)
            for seed, name in enumerate(["weight", "other"])
        )
        return export(folder, session, x, x * weight, **{key: tf.group(init(weight, other))})


def edit(folder, change):
    model = saved_model_pb2.SavedModel.FromString((folder / "saved_model.pb").read_bytes())
    change(model.meta_graphs[0])
    (folder / "saved_model.pb").write_bytes(model.SerializeToString())


@pytest.mark.parametrize("use_resource", [False, True])
@pytest.mark.parametrize("place", ["saved_model_main_op", "legacy_init_op", "signature"])
def test_the_init_op_gives_a_variable_its_value(place, use_resource, tmp_path):
    def move(graph):
        (name,) = graph.collection_def.pop("saved_model_main_op").node_list.value
        if place == "signature":
            graph.signature_def["__saved_model_init_op"].outputs["__saved_model_init_op"].name = name
        else:
            graph.collection_def[place].node_list.value.append(name)

    edit(scaled_by_weight(tmp_path / "m", lambda weight, other: weight.assign(other * 2 + 1), use_resource), move)
    check_against_loader(tmp_path / "m", X)


def test_local_variables_get_their_initial_values(tmp_path):
    with graph_mode() as session:
        x = v1.placeholder(tf.float32, [None, 3])
        y = x + v1.get_variable("shift", initializer=sample(3), collections=[v1.GraphKeys.LOCAL_VARIABLES])
        export(tmp_path / "m", session, x, y, main_op=v1.local_variables_initializer())
    check_against_loader(tmp_path / "m", X)


@pytest.mark.parametrize(
    "init",
    [
        lambda weight, other: weight.assign(tf.random.normal([3])),
        lambda weight, other: weight.assign_add(other),
        lambda weight, other: weight.assign(weight * 2),
        lambda weight, other: [weight.assign(other), other.assign(tf.zeros(3))],
        lambda weight, other: [weight.assign(other), weight.assign(-other)],
        lambda weight, other: tf.cond(other[0] > 0, lambda: weight.assign(other) + 0, lambda: other + 0),
    ],
)
def test_a_value_that_loading_leaves_open_is_refused(init, tmp_path):
    folder = scaled_by_weight(tmp_path / "m", init, use_resource=True)
    message = refusal(folder, tmp_path / "m.onnx")
    assert "when the model is loaded" in message and "--set" in message
    assert_same(run(convert(folder, tmp_path / "m.onnx", "--set", "weight=[1,2,3]"), [X]), [X * np.float32([1, 2, 3])])


def test_the_init_op_may_change_what_the_model_does_not_read(tmp_path):
    check_against_loader(scaled_by_weight(tmp_path / "m", lambda _, other: other.assign(tf.random.normal([3]))), X)


def test_only_the_loader_s_collections_must_be_known(tmp_path):
    folder = scaled_by_weight(tmp_path / "m", lambda *_: [])
    edit(folder, lambda graph: graph.collection_def["my_notes"].int64_list.value.append(1))
    check_against_loader(folder, X)
    edit(folder, lambda graph: graph.collection_def["saved_model_warm_up"].node_list.value.append("weight"))
    assert "'saved_model_warm_up'" in refusal(folder, tmp_path / "m.onnx")


def test_a_table_is_filled_by_the_node_that_the_loader_runs(tmp_path):
    with graph_mode() as session:
        x = v1.placeholder(tf.int64, [None])
        table = tf.raw_ops.HashTableV2(key_dtype=tf.int64, value_dtype=tf.int64, shared_name="table")
        fill = tf.raw_ops.InitializeTableV2
        fillers = [fill(table_handle=table, keys=np.int64([1]), values=np.int64([value])) for value in (5, 6)]
        y = tf.raw_ops.LookupTableFindV2(table_handle=table, keys=x, default_value=np.int64(0))
        (tmp_path / "graph.pb").write_bytes(session.graph_def.SerializeToString())
        export(tmp_path / "m", session, x, y, main_op=fillers[1])
    check_against_loader(tmp_path / "m", np.int64([1, 2]))
    assert "several nodes fill the table" in refusal(tmp_path / "graph.pb", tmp_path / "graph.onnx")


@pytest.mark.parametrize("as_text", [False, True])
def test_assets_of_one_name_stay_apart(as_text, tmp_path):
    with graph_mode() as session:
        x = v1.placeholder(tf.string, [None])
        found = []
        for words in ("ab", "ba"):
            (tmp_path / words).mkdir()
            (tmp_path / words / "words.txt").write_text("\n".join(words))
            source = tf.lookup.TextFileInitializer(str(tmp_path / words / "words.txt"), tf.string, -2, tf.int64, -1)
            found.append(v1.lookup.StaticHashTable(source, -1).lookup(x))
        assets = v1.get_collection(v1.GraphKeys.ASSET_FILEPATHS)
        export(
            tmp_path / "m",
            session,
            x,
            tf.stack(found),
            as_text,
            main_op=v1.tables_initializer(),
            assets_collection=assets,
        )
    check_against_loader(tmp_path / "m", np.array(["a", "b", "c"], object))


def test_keras_3_saved_by_tensorflow(tmp_path):
    layers = [
        keras.layers.Dense(3),
        keras.layers.BatchNormalization(),
        keras.layers.Dropout(0.5),
        keras.layers.Dense(3),
    ]
    model = keras.Sequential([keras.Input((3,)), *layers])
    function, spec = (lambda x: {"y": model(x, training=False)}), tf.TensorSpec([None, 3], name="x")
    check_saved_model(save(tmp_path / "inside", function, spec, model=model), {"x": X})
    tf.saved_model.save(model, str(tmp_path / "whole"))
    assert_same(run(convert(tmp_path / "whole", tmp_path / "whole.onnx"), [X]), [model(X).numpy()])
