"""The optimizer of every built-in learner."""

from typing import Any

import keras
import tensorflow as tf

from bmarl_tf.algorithms.settings import LearnerSettings


def adam(
    settings: LearnerSettings, weights: list[keras.Variable], clip: float | None
) -> keras.Optimizer:
    """Its step size is learning_rate / (1 + updates / decay_updates).

    That does not depend on the budget, so an extended run equals an unbroken one.
    """
    size: Any = settings.learning_rate
    if settings.decay_updates:
        size = keras.optimizers.schedules.InverseTimeDecay(size, settings.decay_updates, 1.0)
    optimizer = keras.optimizers.Adam(size, global_clipnorm=clip)
    optimizer.build(weights)
    return optimizer


def descend(optimizer: keras.Optimizer, gradients: list[Any], weights: list[Any]) -> None:
    # An embedding's gradient is sparse, which Adam would treat in another way.
    optimizer.apply([tf.convert_to_tensor(each) for each in gradients], weights)
