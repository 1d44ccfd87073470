"""Agents cover as many landmarks without bumping into each other (`simple_spread`)."""

import dataclasses

import tensorflow as tf

from mpe_envs.scenario import Landmarks, Role, Scenario, size
from mpe_envs.world import World, distances, join, offsets, others, squared_norm

RADIUS = 0.15


@dataclasses.dataclass(frozen=True, kw_only=True)
class CooperativeNavigation(Scenario):
    agents: int = size(3, 1, 128)
    landmarks: int | None = size(None, 1, 128)  # one per agent unless given

    def roles(self) -> list[Role]:
        return [Role("agent", self.agents, push=5.0, radius=RADIUS, solid=True)]

    def scenery(self) -> Landmarks:
        return Landmarks(self.landmarks or self.agents, radius=0.05)

    def observe(self, world: World) -> list[tf.Tensor]:
        position = world.position
        landmarks = offsets(position, world.landmarks)
        neighbours = others(position) - position[:, None]
        # The original's unused message channel, kept so that its policies fit.
        silence = tf.zeros_like(neighbours)
        return [join([world.velocity, position, landmarks, neighbours, silence])]

    def reward(self, world: World) -> list[tf.Tensor]:
        position = world.position
        uncovered = tf.reduce_sum(tf.reduce_min(distances(position, world.landmarks), 0), 0)
        touching = squared_norm(others(position) - position[:, None]) < (2 * RADIUS) ** 2
        return [-0.5 * (uncovered + tf.reduce_sum(tf.cast(touching, tf.float32), 1))]
