"""Saves a MobileNetV2, and what TensorFlow's converter makes of it in float32 and in int8."""

import keras
import numpy as np
import tensorflow as tf

from timing import MODELS


def save() -> None:
    if (MODELS / "mobilenet_v2.keras").exists():
        return
    MODELS.mkdir(parents=True, exist_ok=True)
    keras.utils.set_random_seed(0)
    network = keras.applications.MobileNetV2(weights=None, input_tensor=keras.Input(batch_shape=(1, 224, 224, 3)))
    # Initial biases and statistics are all equal, which would let a converter share or drop them.
    for weight in network.weights:
        if weight.ndim == 1:
            weight.assign(keras.random.uniform(weight.shape, 0.5, 1.5))
    converter = tf.lite.TFLiteConverter.from_keras_model(network)
    (MODELS / "mobilenet_v2.float32.tflite").write_bytes(converter.convert())
    converter.optimizations = [tf.lite.Optimize.DEFAULT]
    converter.representative_dataset = lambda: ([x] for x in np.random.default_rng(0).random((4, 1, 224, 224, 3), "f"))
    (MODELS / "mobilenet_v2.int8.tflite").write_bytes(converter.convert())
    network.save(MODELS / "mobilenet_v2.keras")


if __name__ == "__main__":
    save()
