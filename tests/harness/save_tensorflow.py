"""Saves the TensorFlow and Keras models that the manual's commands name, in the current folder."""

import json
from pathlib import Path

import keras
import numpy as np
import tensorflow as tf

v1 = tf.compat.v1


def network(size):
    x = keras.Input((size, size, 3), name="x")
    features = keras.layers.Conv2D(4, 3, 4, activation="relu", name="features")(x)
    return keras.Model(x, keras.layers.Dense(2, name="logits")(keras.layers.GlobalAveragePooling2D()(features)))


model = network(224)
for name in ("model.keras", "model.h5"):
    model.save(name)
Path("model.json").write_text(model.to_json())
model.save_weights("model.weights.h5")
network(None).export("efficientnet_saved_model")
archive = keras.export.ExportArchive()
archive.track(model)
archive.add_endpoint("predict", model.call, [tf.TensorSpec([None, 224, 224, 3], name="x")])
archive.write_out("saved_model")

with tf.Graph().as_default(), v1.Session() as session:
    x, is_training = v1.placeholder(tf.float32, [None, 4], "x"), v1.placeholder(tf.bool, [], "is_training")
    y = tf.matmul(x, v1.get_variable("w", initializer=np.eye(4, dtype=np.float32)))
    tf.identity(tf.cond(is_training, lambda: tf.nn.dropout(y, 0.5), lambda: y), "logits")
    session.run(v1.global_variables_initializer())
    v1.train.Saver().save(session, "checkpoints/model.ckpt", global_step=5000)
    frozen = v1.graph_util.convert_variables_to_constants(session, session.graph_def, ["logits"])
    Path("frozen.pb").write_bytes(frozen.SerializeToString())

Path("model.tflite").write_bytes(tf.lite.TFLiteConverter.from_keras_model(model).convert())

# A layers model, as TF.js's converter lays it out.
arrays = {variable.path: variable.numpy() for variable in model.weights}
entries = [{"name": name, "shape": array.shape, "dtype": "float32"} for name, array in arrays.items()]
manifest = [{"paths": ["shard.bin"], "weights": entries}]
topology = {"keras_version": keras.__version__, "model_config": json.loads(model.to_json())}
Path("web_model").mkdir()
Path("web_model/shard.bin").write_bytes(b"".join(array.tobytes() for array in arrays.values()))
Path("web_model/model.json").write_text(json.dumps({"modelTopology": topology, "weightsManifest": manifest}))
