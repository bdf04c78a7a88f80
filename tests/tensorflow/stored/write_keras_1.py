"""Writes the keras_1_* files beside it. Run it with Keras 1.2.2, once for each KERAS_BACKEND: tensorflow and theano."""

import os

import keras
import numpy as np
from keras import layers as L
from keras.models import Model, Sequential

BACKEND = keras.backend.backend()
if BACKEND == "theano":
    import theano.ifelse  # noqa: F401  Keras counts on an older Theano, which imported this itself.


def images(ordering):
    order = {"dim_ordering": ordering}
    return Sequential(
        [
            L.ZeroPadding2D((1, 0), input_shape=(2, 7, 8) if ordering == "th" else (7, 8, 2), **order),
            L.Convolution2D(2, 3, 3, border_mode="same", activation="relu", **order),
            L.BatchNormalization(axis=1 if ordering == "th" else -1),
            L.Convolution2D(3, 2, 3, subsample=(2, 1), bias=False, **order),
            L.MaxPooling2D(**order),
            L.Dropout(0.5),
            L.Flatten(),
            L.Dense(3, activation="hard_sigmoid"),
        ]
    )


def sequences():
    def branch(*layers):
        return Sequential([L.Convolution1D(3, 2, input_shape=(7, 2)), *layers])

    first = branch(L.MaxPooling1D(2), L.LSTM(2, return_sequences=True), L.TimeDistributed(L.Dense(2)), L.GRU(2))
    second = branch(L.Bidirectional(L.LSTM(1, return_sequences=True, consume_less="gpu")), L.SimpleRNN(2))
    return Sequential([L.Merge([first, second], mode="concat"), L.Dense(2)])


def functional():
    x = L.Input((3,))
    y = L.Lambda(lambda v: v / 127.5 - 1.0)(L.Dense(3)(x))
    return Model(x, L.merge([L.merge([x, y], mode="sum"), L.merge([x, y], mode="mul")], mode="dot", dot_axes=1))


np.random.seed(0)
models = {"th": images("th"), "tf": images("tf")}
# Theano 1.0 fails on Keras 1's recurrent layers.
if BACKEND == "tensorflow":
    models.update(sequences=sequences(), functional=functional())
else:
    models.update(signal=Sequential([L.Convolution1D(3, 2, input_shape=(7, 2))]))
for name, model in models.items():
    for layer in getattr(model, "flattened_layers", model.layers):
        low = 0.5 if isinstance(layer, L.BatchNormalization) else -0.8
        layer.set_weights([np.random.uniform(low, 0.8, weight.shape) for weight in layer.get_weights()])
    shapes = model.input_shape if isinstance(model.input_shape, list) else [model.input_shape]
    inputs = [np.random.uniform(-1, 1, (2, *shape[1:])).astype("float32") for shape in shapes]
    stem = os.path.join(os.path.dirname(__file__), f"keras_1_{BACKEND}_{name}")
    model.save(stem + ".h5")
    np.savez(stem + ".npz", *inputs, model.predict(inputs))
