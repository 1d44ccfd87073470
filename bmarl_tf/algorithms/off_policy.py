"""What off-policy learners share: replay, the schedules, target networks and compiled updates."""

import abc
import collections
import math
from collections.abc import Sequence
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from bmarl_tf import seeds
from bmarl_tf.algorithms.optimizer import adam, descend
from bmarl_tf.envs.env import Action
from bmarl_tf.envs.team import Team
from bmarl_tf.networks.action_distributions import continuous_slots, encoded
from bmarl_tf.networks.actors import make_policy
from bmarl_tf.ops import distributions, losses
from bmarl_tf.ops.graphs import compiled, summed
from bmarl_tf.ops.value_scaler import ValueScaler
from bmarl_tf.seeds import Purpose
from bmarl_tf.training.algorithm import Algorithm
from bmarl_tf.training.exploration import Exploration
from bmarl_tf.training.replay import Replay, Transitions
from bmarl_tf.training.trajectory import Trajectory
from bmarl_tf.training.windows import Batch, Windows

_STAGED_BYTES = 2**25  # of the batches that one compiled call takes
_MOST_LOSSES = 16


def soft_update(targets: list[keras.Variable], lives: list[keras.Variable], tau: float) -> None:
    """Eq. 12: moves each target weight a share `tau` of the way to the live one."""
    for target, live in zip(targets, lives, strict=True):
        target.assign((1 - tau) * target.value + tau * live.value)


# PPO adds the bonus of a whole course to its advantages, and these learners that of one step.
_BONUS_SCALE = 6


class OffPolicy(Algorithm):
    """Stores each trajectory, and takes the gradient steps that the clock has earned.

    The clock counts episodes, and a long one once per `schedule_steps`. Every setting that is in
    episodes is read against it.
    """

    replay: Replay
    ends_rounds_early = True
    windows: Windows | None = None  # what it draws, in place of single transitions
    always_windows = False  # even without memory
    as_team = False  # whether one value is fitted for the whole team

    def __init__(self, settings: Any, team: Team) -> None:
        super().__init__(settings, team)
        rows = settings.buffer_size * (1 + 1 / (team.episode_length or math.inf))
        self._capacity = max(math.ceil(rows / settings.num_envs), 2 * self.rollout_length)
        self.replay = Replay(team, settings.num_envs, self._capacity, self.as_team)
        self._membership = (
            np.ones((1, 1), "f") if self.as_team else self.encoders.sharing.membership
        )
        owner = self._membership.argmax(0)
        self.value_scaler = ValueScaler(owner, settings.gamma, settings.reward_outliers)
        self.clock = 0
        self.exploration = settings.exploration(self.encoders)
        self._update = compiled(self._gradient_steps)

    @property
    def warming_up(self) -> bool:  # type: ignore[override]
        return self.clock <= self.settings.warmup

    def learn(self, trajectory: Trajectory) -> dict[str, float]:
        """Algorithm 1, after its rollout: store, refit and draw, then update."""
        settings, replay = self.settings, self.replay
        self.encoders.observe(trajectory.observation, trajectory.present, trajectory.global_state)
        if self.windows:
            self.windows.add(replay.end, trajectory.step, trajectory.final, trajectory.memory)
        self.value_scaler.observe(*replay.add(trajectory))
        full = (trajectory.step > 0) & (trajectory.step % settings.schedule_steps == 0)
        end = self.clock + int((trajectory.final | full).sum())
        if not replay.oldest and replay.steps < settings.warmup_steps:
            end = min(end, settings.warmup)
        metrics = collections.defaultdict(list)
        exploration = self.active_exploration
        explored = exploration.learn(trajectory) if exploration else {}
        # A round may earn many updates, and a posterior must keep up with the features.
        while (before := self.clock) < end:
            self.clock = min(before + settings.num_envs, end)
            if not self.warming_up:
                count = self._updates_by(self.clock) - self._updates_by(before)
                for figures in (self.refresh(before), *self.update(count)):
                    for name, value in figures.items():
                        metrics[name].append(float(value))
        return {name: float(np.mean(values)) for name, values in metrics.items()} | explored

    def refresh(self, before: int) -> dict[str, float]:
        """Readies the updates that the clock has earned since `before`. Returns metrics."""
        return {}

    def update(self, count: int) -> list[dict[str, tf.Tensor]]:
        """Takes `count` gradient steps. Returns the mean losses of each compiled call."""
        rng, staged = self.generator(Purpose.UPDATE), self._staged()
        return [
            self._update(
                self.batch(self.draw(rng, staged, self.batch_rows())),
                seeds.stateless(rng, staged, 2),
                np.int32(min(staged, count - done)),
            )
            for done in range(0, count, staged)
        ]

    def draw(self, rng: np.random.Generator, batches: int, steps: int) -> np.ndarray:
        """For each batch, the rows of `steps` transitions, or the first of windows with as many."""
        if not self.windows:
            return self.replay.draw(rng, batches, steps)
        return self.windows.draw(self.replay, rng, batches, math.ceil(steps / self.windows.length))

    def batch(self, rows: np.ndarray) -> Any:
        """The `Transitions` of `rows`, or with windows their `Batch`, with scaled rewards."""
        own, replay = self.settings, self.replay
        batch = (
            self.windows.batch(replay, rows, own.gamma, self.n_step(rows))
            if self.windows
            else replay.transitions(rows, own.gamma, self.n_step(rows))
        )
        return self.scaled(batch)

    def n_step(self, rows: np.ndarray) -> Any:
        """The turns that each of `rows`' targets sums."""
        own = self.settings
        return np.where(self.replay.newest(rows, own.n_step_share), own.n_step, 1)

    def scaled(self, batch: Any) -> Any:
        reward = self.value_scaler.reward(batch.reward, batch.discount)
        if exploration := self.active_exploration:
            reward += _BONUS_SCALE * exploration.weight * self._bonus(batch, exploration)
        return batch._replace(reward=reward)

    def transitions(self, batch: Transitions | Batch) -> Transitions:
        """Under a tape, the critic's loss then teaches recurrent actors what to remember."""
        return batch.transitions(self.policy) if isinstance(batch, Batch) else batch

    def next_action(
        self, batch: Transitions, seed: tf.Tensor, spread: float = 1.0
    ) -> tuple[tf.Tensor, tf.Tensor]:
        """The target policy's `encoded` draw after the turns, and its entropy [batch, N]."""
        outputs, _ = self.target_policy.logits(batch.next_observation, batch.next_memory)
        policy = self.target_policy.distribution(outputs, batch.next_legal, exploring=False)
        fixed = continuous_slots(self.team) & ~batch.next_legal
        stored = encoded(self.team, Action(batch.action, batch.next_components))
        return tf.where(fixed, stored, policy.relaxed(seed, spread)), policy.entropy()

    def next_number(self, batch: Transitions, seed: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        """`next_action` where actions are numbered: the draw [batch, N], and log π."""
        log_policy, _ = self.target_policy(
            batch.next_observation, batch.next_legal, batch.next_memory
        )
        return distributions.sample(log_policy, seed), log_policy

    def make_policies(self, **style: Any) -> None:
        """Sets `policy` and `target_policy`, and `windows` if they are recurrent."""
        own = self.settings
        self.policy, self.target_policy = (
            make_policy(self.encoders, own.hidden_size, own.memory == "gru", **style)
            for _ in range(2)
        )
        if (size := self.policy.memory_size) or self.always_windows:
            self.windows = Windows(self.team, own.num_envs, own.window, size)

    @abc.abstractmethod
    def gradient_step(self, batch: Any, seed: tf.Tensor) -> dict[str, tf.Tensor]:
        """Learns from one batch, with two stateless seeds [2, 2]. Returns its losses by name."""

    def optimise(
        self, live: Sequence[Any], targets: Sequence[Any], clip: float | None = None
    ) -> None:
        """Declares the models that are learned, and starts their target copies equal to them."""
        self.live_weights, self._targets = (
            [weight for model in models for weight in model.trainable_weights]
            for models in (live, targets)
        )
        for target, weight in zip(self._targets, self.live_weights, strict=True):
            target.assign(weight)
        # Adam treats each weight alone, so one optimizer equals one per network.
        self.optimizer = adam(self.settings, self.live_weights, clip)

    def descend(self, gradients: list[Any]) -> None:
        """One step of Adam for the weights of `optimise`, and then of their targets."""
        descend(self.optimizer, gradients, self.live_weights)
        soft_update(self._targets, self.live_weights, self.settings.tau)

    def descend_apart(self, tape: tf.GradientTape, both: tf.Tensor, critic: tf.Tensor) -> None:
        """`descend`, where the actors' loss runs through the critics and must not train them.

        `both` is the two losses' sum. The `critic`'s own reaches only the actors' memory.
        """
        actors = self.policy.trainable_weights
        gradients = tape.gradient(both, actors, unconnected_gradients="zero")
        self.descend(gradients + tape.gradient(critic, self.live_weights[len(actors) :]))

    def network_means(self, values: tf.Tensor, counted: tf.Tensor) -> tf.Tensor:
        """[batch, N, ...] -> each network's mean over the rows that count, [networks, ...]."""
        return losses.group_means(values, counted, self._membership)

    def generator(self, purpose: Purpose) -> np.random.Generator:
        return seeds.generator(self.settings.seed, purpose, self.clock)

    def batch_rows(self) -> int:
        return self.settings.batch_size

    def memory_needs(self, steps: int | None) -> dict[str, int]:
        rows = self._capacity * self.settings.num_envs
        rows = min(rows, rows if steps is None else int(1.2 * steps))
        size = self.settings.buffer_size
        return super().memory_needs(steps) | {
            f"a replay of {size:,} transitions; lower buffer_size": rows * self.team.step_bytes,
            "batches; lower the batch's size": 3 * self._staged() * self._batch_bytes(),
        }

    def _bonus(self, batch: Transitions | Batch, exploration: Exploration) -> np.ndarray:
        """That of each target's first step as it is now, so replay holds real rewards alone."""
        shape, count = batch.action.shape, math.prod(batch.action.shape[:-1])
        observation, *action = (
            x.reshape(count, *x.shape[len(shape) - 1 :])
            for x in (batch.observation, batch.action, batch.components)
        )
        bonus = exploration.standardised(observation, Action(*action)).numpy().reshape(shape)
        bonus = bonus[..., :-1, :, :] if isinstance(batch, Batch) else bonus
        return bonus.mean(-1, keepdims=True) if self.as_team else bonus

    def _batch_bytes(self) -> int:
        return 2 * self.batch_rows() * self.team.step_bytes

    def _staged(self) -> int:
        """How many batches go into each compiled call, which costs more than a small step."""
        if self.encoders.may_convolve:
            return 1
        usual = math.ceil(self.settings.num_envs * self.settings.updates_per_episode)
        return math.ceil(usual / math.ceil(usual * self._batch_bytes() / _STAGED_BYTES))

    def _updates_by(self, clock: int) -> int:
        due = self.settings.updates_per_episode * max(clock - self.settings.warmup, 0)
        return math.floor(due + 1e-6)  # 0.29 * 100 is just under 29 in binary

    def _gradient_steps(self, batches: Any, seeds: tf.Tensor, count: tf.Tensor) -> dict:
        names: list[str] = []

        def step(index: tf.Tensor) -> tf.Tensor:
            batch = tf.nest.map_structure(lambda stacked: stacked[index], batches)
            figures = self.gradient_step(batch, seeds[index])
            names[:] = figures
            means = tf.stack([tf.reduce_mean(values) for values in figures.values()])
            return tf.pad(means, [[0, _MOST_LOSSES - len(names)]])

        totals = summed(step, count, seeds.shape[0], _MOST_LOSSES)
        return dict(zip(names, tf.unstack(totals / tf.cast(count, tf.float32)), strict=False))
