"""A particle scenario as a batched environment."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import tensorflow as tf

from mpe_envs import render
from mpe_envs.env import BatchedEnv
from mpe_envs.physics import Physics
from mpe_envs.scenario import MOVES, Scenario
from mpe_envs.start import world_from
from mpe_envs.world import SILENT, World, one_hot


class ParticleEnv(BatchedEnv[Scenario, World]):
    """Moves bodies by `Physics`, and asks the scenario for observations and rewards."""

    # Nothing walls the world in, but no allowed start and episode length carries a body this far.
    observation_range = (-1e6, 1e6)

    def __init__(self, scenario: Scenario, batch_size: int) -> None:
        members = list(scenario.members().values())
        super().__init__(scenario, batch_size, {role.name: role.count for role in scenario.roles()})
        self.n_actions = [role.n_actions for role in members]
        self.continuous = scenario.continuous_actions
        self._physics = Physics(members, scenario.scenery(), scenario.physics, scenario.turn)
        seen = tf.function(lambda: scenario.observe(self._draw(tf.constant([0, 0]), 1)))
        shapes = [part.shape for part in seen.get_concrete_function().structured_outputs]
        self._set_obs_dims([size for count, size, _ in shapes for _ in range(count)])

    def frame(self, state: World, index: int = 0) -> np.ndarray:
        return render.frame(self.scenario, state, index)

    def read_start(self, start: Mapping[str, Any]) -> dict[str, Any]:
        world = world_from(self.scenario, start)
        world = world._replace(signal=self._signal(world.symbol))
        return tf.nest.map_structure(lambda column: np.asarray(column)[..., 0], world._asdict())

    def _signal(self, symbol: tf.Tensor) -> Any:
        return one_hot(symbol, max(self.n_actions)) if self.continuous else ()

    def _observe(self, state: World) -> tf.Tensor:
        width = max(self.obs_dims)
        padded = [
            tf.pad(part, [[0, 0], [0, width - part.shape[1]], [0, 0]])
            for part in self.scenario.observe(state)
        ]
        return tf.transpose(tf.concat(padded, 0), [2, 0, 1])

    def _advance(self, state: World, actions: tf.Tensor) -> tuple[World, tf.Tensor, tf.Tensor]:
        if self.continuous:
            moves = tf.pad(actions, [[0, 0], [0, MOVES], [0, 0]])[:, :MOVES]
            state = state._replace(signal=actions, symbol=tf.argmax(actions, 1, tf.int32))
        else:
            moves, state = one_hot(actions, MOVES), state._replace(symbol=actions)
        state = self._physics.move(state, moves)
        rewards = [
            tf.broadcast_to(reward, [role.count, self.batch_size])
            for role, reward in zip(self.scenario.roles(), self.scenario.reward(state), strict=True)
        ]
        return state, tf.concat(rewards, 0), tf.zeros([self.batch_size], tf.bool)

    def _draw(self, seed: tf.Tensor, batch: int) -> World:
        agents, scenery, choices = (
            len(self.agents),
            self.scenario.scenery(),
            self.scenario.choices(),
        )
        rows = [2 * agents, 2 * scenery.count, *(choice.count for choice in choices.values())]
        position, landmarks, *draws = tf.split(
            tf.random.stateless_uniform([sum(rows), batch], seed), rows
        )
        task, silent = {}, tf.fill([agents, batch], SILENT)
        for (name, choice), uniform in zip(choices.items(), draws, strict=True):
            if choice.inverse:
                task[name] = tf.argsort(uniform, axis=0)
                task[choice.inverse] = tf.argsort(task[name], axis=0)
            else:
                task[name] = tf.cast(uniform * choice.options, tf.int32)
        return World(
            position=tf.reshape(2 * position - 1, [agents, 2, batch]),
            velocity=tf.zeros([agents, 2, batch]),
            landmarks=tf.reshape(scenery.spread * (2 * landmarks - 1), [scenery.count, 2, batch]),
            symbol=silent,
            task=task,
            step=tf.zeros([batch], tf.int32),
            valid=tf.ones([batch], tf.bool),
            signal=self._signal(silent),
        )
