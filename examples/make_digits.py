"""Writes examples/digits, a small convolutional SavedModel with seeded, untrained weights."""

from pathlib import Path

import keras

keras.utils.set_random_seed(0)
image = keras.Input((28, 28, 1), name="image")
features = keras.layers.Conv2D(8, 3, strides=2, padding="same", use_bias=False)(image)
features = keras.layers.ReLU(6.0)(keras.layers.BatchNormalization(beta_initializer="random_normal")(features))
features = keras.layers.Conv2D(16, 3, strides=2, activation="relu")(features)
scores = keras.layers.Dense(10, activation="softmax")(keras.layers.GlobalAveragePooling2D()(features))
keras.Model({"image": image}, {"scores": scores}).export(Path(__file__).parent / "digits", verbose=False)
