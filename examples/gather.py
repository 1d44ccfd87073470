"""A scenario in one file, which trains compiled as the bundled ones do.

python -m launch.train --env=examples.gather:Gather --env_kwargs='{"walkers": 3}' \\
    --algorithm=bmarl_plus --episodes=1000
"""

import dataclasses

import tensorflow as tf

from mpe_envs.scenario import Landmarks, Role, Scenario, size
from mpe_envs.world import World, distances, join, offsets


@dataclasses.dataclass(frozen=True, kw_only=True)
class Gather(Scenario):
    """Everyone walks to the one landmark."""

    walkers: int = size(2, 1, 64)  # the default, and the limits

    def roles(self) -> list[Role]:
        return [Role("walker", self.walkers, push=5.0)]

    def scenery(self) -> Landmarks:
        return Landmarks(1)

    def observe(self, world: World) -> list[tf.Tensor]:
        """[count, size, batch] for each role."""
        return [join([world.velocity, offsets(world.position, world.landmarks)])]

    def reward(self, world: World) -> list[tf.Tensor]:
        """[count, batch] for each role."""
        return [-distances(world.position, world.landmarks)[:, 0]]
