"""Slow predators chase faster prey around obstacles."""

import dataclasses

import tensorflow as tf

from mpe_envs.scenario import Landmarks, Role, Scenario, size
from mpe_envs.world import World, distances, join, offsets, others

PREDATOR_RADIUS = 0.075
PREY_RADIUS = 0.05
CATCH_REWARD = 10.0


def boundary_penalty(coordinate: tf.Tensor) -> tf.Tensor:
    """What prey pays for straying to `coordinate` on one axis."""
    u = tf.abs(coordinate)
    return tf.where(u < 1.0, 10 * tf.nn.relu(u - 0.9), tf.minimum(tf.exp(2 * u - 2), 10.0))


@dataclasses.dataclass(frozen=True, kw_only=True)
class PredatorPrey(Scenario):
    predators: int = size(3, 1, 128)
    prey: int = size(1, 1, 128)
    obstacles: int = size(2, 0, 128)

    def roles(self) -> list[Role]:
        chase, flee = (3.0, 4.0) if self.physics == "mpe2" else (9.0, 16.0)
        return [
            Role("predator", self.predators, 0, chase, 1.0, PREDATOR_RADIUS, solid=True),
            Role("prey", self.prey, 0, flee, 1.3, PREY_RADIUS, solid=True),
        ]

    def scenery(self) -> Landmarks:
        return Landmarks(self.obstacles, radius=0.2, spread=0.9, solid=True)

    def observe(self, world: World) -> list[tf.Tensor]:
        n, position = self.predators, world.position
        obstacles = offsets(position, world.landmarks)
        common = join([world.velocity, position, obstacles, others(position) - position[:, None]])
        prey_velocity = world.velocity[n:]
        return [
            join([common[:n], tf.tile(prey_velocity[None], [n, 1, 1, 1])]),
            join([common[n:], others(prey_velocity)]),
        ]

    def reward(self, world: World) -> list[tf.Tensor]:
        prey = world.position[self.predators :]
        distance = distances(world.position[: self.predators], prey)
        caught = tf.where(distance < PREDATOR_RADIUS + PREY_RADIUS, CATCH_REWARD, 0.0)
        shaping = 0.0 if self.physics == "mpe2" else 0.1
        return [
            tf.reduce_sum(caught, [0, 1]) - shaping * tf.reduce_sum(tf.reduce_min(distance, 1), 0),
            tf.reduce_sum(shaping * distance - caught, 0)
            - tf.reduce_sum(boundary_penalty(prey), 1),
        ]
