"""The forms that Keras's files take, old ones and broken ones."""

import io
import json
import zipfile

import h5py
import keras
import numpy as np
import pytest
import tf_keras

from harness.keras_cases import outputs_of, randomised, saved
from harness.program import assert_same, convert, netgraft, refusal, run

X = np.random.default_rng(0).uniform(-2, 2, (2, 4, 3)).astype("float32")
KERNEL = "model_weights/first/first/kernel:0"


def small_model(k):
    gru = k.layers.GRU(2, recurrent_activation="hard_sigmoid", reset_after=False, name="gru")
    return randomised(k.Sequential([k.Input((4, 3)), k.layers.Dense(3, name="first"), k.layers.Dense(3), gru]))


@pytest.fixture(scope="module")
def old():
    return small_model(tf_keras)


@pytest.fixture(scope="module")
def new():
    return small_model(keras)


def check(model, source, *flags):
    assert_same(run(convert(source, source.parent / "m.onnx", *flags), [X]), outputs_of(model, [X]))


def message_for(source, *flags):
    message = refusal(source, source.parent / "m.onnx", *flags)
    assert source.name in message
    return message


def edited(model, path, edit):
    """`edit` takes the open .h5 file and its config."""
    with h5py.File(saved(model, path), "r+") as file:
        config = json.loads(file.attrs["model_config"])
        edit(file, config)
        file.attrs["model_config"] = np.bytes_(json.dumps(config))
    return path


def entries_of(path):
    with zipfile.ZipFile(path) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def zipped(path, entries, compression=zipfile.ZIP_STORED):
    with zipfile.ZipFile(path, "w", compression) as archive:
        for name, content in entries.items():
            archive.writestr(name, content)
    return path


def test_an_archive_may_be_compressed_or_unpacked(new, tmp_path):
    check(new, zipped(tmp_path / "z.keras", entries_of(saved(new, tmp_path / "m.keras")), zipfile.ZIP_DEFLATED))
    new.save(tmp_path / "folder", zipped=False)
    check(new, tmp_path / "folder")


@pytest.mark.parametrize("release", ["old", "new"])
def test_weights_alone_need_the_architecture(release, request, tmp_path):
    model = request.getfixturevalue(release)
    weights = tmp_path / ("w.h5" if release == "old" else "m.weights.h5")
    model.save_weights(str(weights))
    assert "model.save(" in message_for(weights)
    (tmp_path / "elsewhere").mkdir()
    (tmp_path / "elsewhere/m.json").write_text(model.to_json())
    assert "--weights" in message_for(tmp_path / "elsewhere/m.json")
    check(model, tmp_path / "elsewhere/m.json", "--weights", weights)


def test_the_config_of_early_keras_2(old, tmp_path):
    def edit(file, config):
        file.attrs["keras_version"] = np.bytes_("2.0.5")
        config["config"] = config["config"]["layers"][1:]
        config["config"][0]["config"]["batch_input_shape"] = [None, 4, 3]
        for key in ("reset_after", "time_major", "return_state", "dtype"):
            del config["config"][2]["config"][key]
        group = file["model_weights/first"]
        for number, name in enumerate(group.attrs.pop("weight_names")):
            group.attrs[f"weight_names{number}"] = np.array([name], "S")

    check(old, edited(old, tmp_path / "m.h5", edit))


def test_the_weights_of_keras_2_13_on_windows(old, tmp_path):
    entries = entries_of(saved(old, tmp_path / "m.keras"))
    content = io.BytesIO(entries["model.weights.h5"])
    with h5py.File(content, "r+") as file:
        for name, renamed in [("dense", "dense"), ("dense_1", "dense_2"), ("gru/cell", "gru\\cell")]:
            file.move(f"layers/{name}", f"_layer_checkpoint_dependencies\\{renamed}")
        del file["layers"]
    check(old, zipped(tmp_path / "m.keras", entries | {"model.weights.h5": content.getvalue()}))


@pytest.mark.parametrize("options", [{"compression": "gzip", "chunks": (2, 2)}, {"dtype": ">f4"}, {"dtype": "f8"}])
def test_a_weight_may_be_stored_in_another_way(options, old, tmp_path):
    def edit(file, _):
        file.create_dataset(KERNEL, data=file.pop(KERNEL)[()], **options)

    check(old, edited(old, tmp_path / "m.h5", edit))


@pytest.mark.parametrize("kind", ["link", "storage", "virtual"])
def test_nothing_is_read_from_another_file(kind, old, tmp_path):
    other = str(saved(old, tmp_path / "other.h5"))

    def edit(file, _):
        del file[KERNEL]
        if kind == "link":
            file[KERNEL] = h5py.ExternalLink(other, KERNEL)
        elif kind == "storage":
            file.create_dataset(KERNEL, (3, 3), "f4", external=[(other, 0, 36)])
        else:
            layout = h5py.VirtualLayout((3, 3), "f4")
            layout[:] = h5py.VirtualSource(other, KERNEL, (3, 3))
            file.create_virtual_dataset(KERNEL, layout)

    assert "doesn't follow" in message_for(edited(old, tmp_path / "m.h5", edit))


def options_of(config, index):
    return config["config"]["layers"][index]["config"]


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda _, config: options_of(config, 1).update(mystery=3), "attribute mystery = 3 is not supported"),
        (lambda _, config: options_of(config, 1).update(units=4), "has the shape"),
        (lambda _, config: options_of(config, 1).update(use_bias=False), "has 2 weights for it, but it takes 1"),
        (lambda _, config: options_of(config, 1).update(activation="mine"), "activation 'mine'"),
        (lambda _, config: options_of(config, 1).update(dtype="mixed_float12"), "policy 'mixed_float12'"),
        (lambda _, config: options_of(config, 0).update(sparse=True), "sparse or ragged"),
        (lambda _, config: config["config"]["layers"].append(7), "no class_name"),
        (lambda _, config: config.update(config=json.loads("[" * 300 + "]" * 300)), "nested too deeply"),
        (lambda _, config: config.update(layers=[]) or config.pop("class_name"), "Keras 0.x"),
        (lambda file, _: file["model_weights"].pop("gru"), "has 0 weights"),
        (lambda file, _: file.update({"model_weights/again": file["model_weights"]}), "without end"),
    ],
)
def test_a_model_that_does_not_add_up_is_refused(edit, message, old, tmp_path):
    assert message in message_for(edited(old, tmp_path / "m.h5", edit))


def test_a_cycle_of_layers_is_refused(tmp_path):
    def edit(_, config):
        config["config"]["layers"][1]["inbound_nodes"] = [[["loop", 0, 0, {}]]]

    x = tf_keras.Input((3,))
    model = tf_keras.Model(x, tf_keras.layers.ReLU(name="loop")(x))
    assert "depends on itself" in message_for(edited(model, tmp_path / "m.h5", edit))


def test_a_damaged_heap_of_strings_is_not_walked_for_ever(old, tmp_path):
    content = bytearray(saved(old, tmp_path / "m.h5").read_bytes())
    first_entry = content.index(b"GCOL") + 16
    content[first_entry : first_entry + 16] = bytes(16)
    (tmp_path / "m.h5").write_bytes(content)
    message_for(tmp_path / "m.h5")


def test_python_may_write_an_infinity(tmp_path):
    model = tf_keras.Sequential([tf_keras.Input((4, 3), name="NaN"), tf_keras.layers.ReLU(float("inf"))])
    check(model, saved(model, tmp_path / "m.h5"))


@pytest.mark.parametrize("form", ["h5", "keras"])
def test_a_damaged_file_gives_an_error_and_no_crash(form, new, tmp_path):
    path = saved(new, tmp_path / f"m.{form}")
    content = path.read_bytes()
    for size in (4, 100, len(content) // 2, len(content) - 30):
        path.write_bytes(content[:size])
        message_for(path)
    rng = np.random.default_rng(0)
    for _ in range(30):
        damaged = np.frombuffer(content, np.uint8).copy()
        damaged[rng.integers(0, len(content), 8)] = rng.integers(0, 256, 8)
        path.write_bytes(damaged.tobytes())
        assert netgraft("convert", path, "-o", tmp_path / "m.onnx", status=None).returncode in (0, 1)


def dense_model(width, name="dense"):
    return randomised(tf_keras.Sequential([tf_keras.layers.Dense(width, input_shape=(3,), name=name)]))


def test_weights_and_graph_find_each_other(tmp_path):
    model, x = dense_model(2), np.ones((1, 3), "float32")
    (tmp_path / "net.json").write_text(model.to_json())
    (tmp_path / "settings.json").write_text("{}")
    dense_model(2, "other").save_weights(str(tmp_path / "other_names.h5"))
    assert "--weights" in refusal(tmp_path / "net.json", tmp_path / "m.onnx")
    dense_model(4).save_weights(str(tmp_path / "other_shapes.h5"))
    model.save_weights(str(tmp_path / "best.hdf5"))
    for named, found in [("net.json", "best.hdf5"), ("best.hdf5", "net.json")]:
        assert found in netgraft("convert", tmp_path / named, "-o", tmp_path / "m.onnx").stderr
        assert_same(run(tmp_path / "m.onnx", [x]), [model(x)])
    model.save_weights(str(tmp_path / "last.h5"))
    assert "'best.hdf5', 'last.h5'" in refusal(tmp_path / "net.json", tmp_path / "unclear.onnx")


def test_named_weights_go_by_order_where_their_names_differ(tmp_path):
    model, x = dense_model(2, "dense_7"), np.ones((1, 3), "float32")
    (tmp_path / "net.json").write_text(dense_model(2).to_json())
    model.save_weights(str(tmp_path / "w.h5"))
    assert_same(
        run(convert(tmp_path / "net.json", tmp_path / "m.onnx", "--weights", tmp_path / "w.h5"), [x]), [model(x)]
    )
