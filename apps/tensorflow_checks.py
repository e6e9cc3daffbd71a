"""Trains a small Keras convolutional model on TensorFlow's GPU device and on its CPU, and compares the losses."""

from __future__ import annotations

import sys

import numpy as np
import tensorflow as tf
from verdicts import run_checks


def losses(device: str) -> list[float]:
    random = np.random.default_rng(1)
    images, labels = random.normal(size=(64, 16, 16, 3)).astype(np.float32), random.integers(10, size=64)
    with tf.device(device):
        layers = tf.keras.layers
        features = [layers.Input((16, 16, 3)), layers.Conv2D(8, 3, activation="relu"), layers.MaxPool2D()]
        model = tf.keras.Sequential([*features, layers.Flatten(), layers.Dense(10)])
        model.set_weights([random.normal(scale=0.1, size=weight.shape) for weight in model.get_weights()])
        model.compile("adam", tf.keras.losses.SparseCategoricalCrossentropy(from_logits=True))
        assert device in model.weights[0].device
        return list(model.fit(images, labels, batch_size=32, epochs=4, shuffle=False, verbose=0).history["loss"])


def train() -> None:
    assert tf.config.list_physical_devices("GPU"), "TensorFlow sees no GPU"
    got = losses("GPU:0")
    np.testing.assert_allclose(got, losses("CPU:0"), rtol=1e-3)
    assert got[-1] < got[0]


if __name__ == "__main__":
    run_checks({"keras": train}, sys.argv[1:])
