"""Each tower guides one blind rover to a goal. Pairs and goals change every episode."""

import dataclasses

import tensorflow as tf

from mpe_envs.scenario import Choice, Landmarks, Role, Scenario, size
from mpe_envs.world import World, heard, join, one_hot, pick, squared_norm

SYMBOLS = 5
ARRIVAL_BONUS = 10.0
ARRIVAL_SQUARED_DISTANCE = 0.1725


@dataclasses.dataclass(frozen=True, kw_only=True)
class RoverTower(Scenario):
    PHYSICS = ("maac",)

    pairs: int = size(4, 1, 256)
    landmarks: int = size(6, 1, 256)

    def roles(self) -> list[Role]:
        return [
            Role("rover", self.pairs, push=2.25, max_speed=1.0),
            Role("tower", self.pairs, symbols=SYMBOLS),
        ]

    def scenery(self) -> Landmarks:
        return Landmarks(self.landmarks)

    def choices(self) -> dict[str, Choice]:
        return {
            "rover_of_tower": Choice(self.pairs, self.pairs, inverse="tower_of_rover"),
            "goal_of_tower": Choice(self.pairs, self.landmarks),
        }

    def observe(self, world: World) -> list[tf.Tensor]:
        n, tower, rover = self.pairs, world.task["tower_of_rover"], world.task["rover_of_tower"]
        message = heard(world, slice(n, None), SYMBOLS, tower)
        return [
            join([one_hot(tower, n), message, world.position[:n], world.velocity[:n]]),
            join([one_hot(rover, n), *self._rovers_and_goals(world)]),
        ]

    def reward(self, world: World) -> list[tf.Tensor]:
        rovers, goals = self._rovers_and_goals(world)
        miss = squared_norm(rovers - goals)
        of_tower = tf.where(miss < ARRIVAL_SQUARED_DISTANCE, ARRIVAL_BONUS, 0.0) - miss
        return [pick(of_tower[:, None], world.task["tower_of_rover"])[:, 0], of_tower]

    def errands(self, task: dict[str, list[int]]) -> list[tuple[int, int, int]]:
        pairs = zip(task["rover_of_tower"], task["goal_of_tower"], strict=True)
        return [(self.pairs + tower, rover, goal) for tower, (rover, goal) in enumerate(pairs)]

    def _rovers_and_goals(self, world: World) -> tuple[tf.Tensor, tf.Tensor]:
        """Where each tower's rover is, and where it should be: [pairs, 2, batch] each."""
        return (
            pick(world.position, world.task["rover_of_tower"]),
            pick(world.landmarks, world.task["goal_of_tower"]),
        )
