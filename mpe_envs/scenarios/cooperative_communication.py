"""A speaker that knows the goal guides a listener that can move."""

import dataclasses

import tensorflow as tf

from mpe_envs.scenario import Choice, Landmarks, Role, Scenario, size
from mpe_envs.world import World, heard, join, offsets, one_hot, pick, squared_norm


@dataclasses.dataclass(frozen=True, kw_only=True)
class CooperativeCommunication(Scenario):
    landmarks: int = size(3, 1, 256)

    def roles(self) -> list[Role]:
        return [Role("speaker", 1, symbols=self.landmarks), Role("listener", 1, push=5.0)]

    def scenery(self) -> Landmarks:
        return Landmarks(self.landmarks)

    def choices(self) -> dict[str, Choice]:
        return {"goal": Choice(1, self.landmarks)}

    def observe(self, world: World) -> list[tf.Tensor]:
        goal_colour = 0.15 + 0.5 * one_hot(world.task["goal"], self.landmarks)
        message = heard(world, slice(1), self.landmarks)
        landmarks = offsets(world.position[1:], world.landmarks)
        return [goal_colour, join([world.velocity[1:], landmarks, message])]

    def reward(self, world: World) -> list[tf.Tensor]:
        shared = -squared_norm(world.position[1:] - pick(world.landmarks, world.task["goal"]))
        return [shared, shared]

    def errands(self, task: dict[str, list[int]]) -> list[tuple[int, int, int]]:
        return [(0, 1, task["goal"][0])]
