"""Holds a policy to its first lucky episodes (Oh et al. 2018). C counts copies.

PPO learns from an episode once. The bonus has moved the team on before a rare find comes again.
"""

from typing import Any

import keras
import numpy as np
import tensorflow as tf

from bmarl_tf.algorithms.optimizer import descend
from bmarl_tf.envs.env import Action
from bmarl_tf.networks.action_distributions import has_choice
from bmarl_tf.networks.policy import Policy
from bmarl_tf.ops.graphs import compiled
from bmarl_tf.state import Stateful
from bmarl_tf.training.exploration import Find
from bmarl_tf.training.trajectory import Trajectory

_FIELDS = ("observation", "legal", "memory", "action", "components")
_ROWS = 512  # of each copy's past
_KEPT, _BATCH, _STEPS = 2048, 256, 4
_MOST_BYTES = 2**26


class SelfImitation(Stateful):
    """Its arrays are empty while it is not in use, so that checkpoints stay small."""

    def __init__(self, policy: Policy, optimizer: keras.Optimizer, copies: int) -> None:
        self._policy, self._optimizer = policy, optimizer
        row = policy.team.step_bytes + 4 * policy.team.size * policy.memory_size
        fitting = max(_MOST_BYTES // row, 1)
        self._rows, self._kept = min(_ROWS, fitting // copies + 1), min(_KEPT, fitting)
        self._batch = min(_BATCH, fitting // 8 + 1)
        self._step = compiled(self._gradient_step)
        self.clear()

    def clear(self) -> None:
        self.past: dict[str, Any] = dict.fromkeys(_FIELDS, np.zeros(0))  # [rows, C, ...]
        self.lucky: dict[str, Any] = dict.fromkeys(_FIELDS, np.zeros(0))  # [rows, ...]

    def learn(self, trajectory: Trajectory, better: list[Find], rng: np.random.Generator) -> None:
        """Keeps the `better` episodes, which end in `trajectory`, and imitates the latest."""
        for name in _FIELDS:
            past = _joined(self.past[name], getattr(trajectory, name))
            for find in better:
                end = find.row + len(past) - len(trajectory.final)
                episode = past[max(end - find.length, 0) : end, find.copy]
                if name == "action":  # Those who lost are no example.
                    episode = np.where(find.gainers, episode, -1)
                self.lucky[name] = _joined(self.lucky[name], episode)[-self._kept :]
            self.past[name] = past[-self._rows :]
        if count := len(self.lucky["action"]):
            for chosen in rng.integers(count, size=(_STEPS, self._batch)):
                self._step(**{name: rows[chosen] for name, rows in self.lucky.items()})

    def _gradient_step(self, **rows: tf.Tensor) -> None:
        policy, weights = self._policy, self._policy.trainable_weights
        choosing = (rows["action"] >= 0) & has_choice(policy.team, rows["legal"])
        with tf.GradientTape() as tape:
            logits, _ = policy.logits(rows["observation"], rows["memory"])
            taken = Action(rows["action"], rows["components"])
            log_prob = policy.distribution(logits, rows["legal"]).log_prob(taken)
            loss = -tf.reduce_mean(tf.where(choosing, log_prob, 0.0))
        descend(self._optimizer, tape.gradient(loss, weights), weights)


def _joined(earlier: np.ndarray, later: np.ndarray) -> np.ndarray:
    return np.concatenate([earlier, later]) if len(earlier) else later
