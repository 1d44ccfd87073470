"""Encoders: each function returns a new Keras model from one agent's observation to features.

python -m launch.train --flagfile=communication_fast.flags --encoder=examples.encoders:normalised
"""

import keras


def normalised() -> keras.Model:
    """For vectors."""
    return keras.Sequential(
        [keras.layers.Dense(64), keras.layers.LayerNormalization(), keras.layers.ReLU()]
    )


def convolutional() -> keras.Model:
    """For a Box of [height, width, channels], such as PettingZoo's pursuit has."""
    return keras.Sequential(
        [
            keras.layers.Conv2D(8, 3, strides=2, padding="same", activation="relu"),
            keras.layers.Flatten(),
        ]
    )
