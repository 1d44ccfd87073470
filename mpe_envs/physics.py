"""One step of motion for a batch of worlds. Every mass is 1."""

import math

import numpy as np
import tensorflow as tf

from mpe_envs.scenario import Landmarks, Role
from mpe_envs.world import World, offsets, squared_norm

TIME_STEP = 0.1
DAMPING = 0.75
CONTACT_STIFFNESS = 100.0
CONTACT_MARGIN = 0.001


def contact_force(position: tf.Tensor, bodies: tf.Tensor, reach: np.ndarray) -> tf.Tensor:
    """The push on each agent from every body that it overlaps.

    position [agents, 2, batch], bodies [bodies, 2, batch], and reach [agents, bodies], the
    sum of two radii -> [agents, 2, batch].
    """
    towards = offsets(position, bodies)
    distance = tf.sqrt(squared_norm(towards))
    depth = CONTACT_MARGIN * tf.nn.softplus((reach[..., None] - distance) / CONTACT_MARGIN)
    # Bodies at one point, as an agent is with itself, have no line to push along.
    strength = CONTACT_STIFFNESS * depth / tf.maximum(distance, 1e-12)
    pushes = strength[:, :, None] * towards
    # On a CPU, XLA's reduction over a few rows takes longer than all the rest of a step.
    few = pushes.shape[1] <= 16
    return -(tf.add_n(tf.unstack(pushes, axis=1)) if few else tf.reduce_sum(pushes, axis=1))


class Physics:
    """Moves the agents of one scenario, under the `maac` or the `mpe2` rules."""

    def __init__(self, agents: list[Role], landmarks: Landmarks, rules: str, turn: int) -> None:
        self._turn = math.radians(turn)
        self._mpe2 = rules == "mpe2"
        # mpe2 orders the moves none, -x, +x, -y, +y: the mirror image of ours.
        sign = -1.0 if self._mpe2 else 1.0
        self._push = np.array([sign * a.push for a in agents], np.float32)[:, None, None]
        self._max_speed = np.array([a.max_speed or np.inf for a in agents], np.float32)[:, None]

        bodies: list[Role | Landmarks] = [*agents, *[landmarks] * landmarks.count]
        # A body that is not solid gets a radius that nothing can come within.
        radius = np.array([body.radius if body.solid else -1e6 for body in bodies], np.float32)
        movers = np.array([not a.symbols for a in agents])
        reach = np.where(movers, radius[: len(agents)], -1e6)[:, None] + radius
        self._reach = reach if landmarks.solid else reach[:, : len(agents)]

    def move(self, world: World, moves: tf.Tensor) -> World:
        """Applies a weight for each move, [agents, 5, batch], to the positions and velocities."""
        force = self._push * (moves[:, 1::2] - moves[:, 2::2])
        if self._turn:
            left = tf.stack([-force[:, 1], force[:, 0]], axis=1)
            force = math.cos(self._turn) * force + math.sin(self._turn) * left
        if (self._reach > 0).any():
            bodies = tf.concat([world.position, world.landmarks], 0)[: self._reach.shape[1]]
            force += contact_force(world.position, bodies, self._reach)

        velocity = DAMPING * world.velocity + TIME_STEP * force
        if np.isfinite(self._max_speed).any():
            excess = tf.sqrt(squared_norm(velocity)) / self._max_speed
            velocity /= tf.maximum(excess, 1.0)[:, None]
        travel = world.velocity if self._mpe2 else velocity
        return world._replace(position=world.position + TIME_STEP * travel, velocity=velocity)
