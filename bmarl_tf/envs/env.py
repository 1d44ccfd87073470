"""The interface of every environment. C counts copies and N agents."""

import abc
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from bmarl_tf.envs.team import Team


class TimeStep(NamedTuple):
    """What a batch of copies shows after a reset or a step."""

    observation: tf.Tensor  # [C, N, row_size], zero-padded: see `packing`
    legal: tf.Tensor  # bool [C, N, actions]
    present: tf.Tensor  # bool [C, N]: the agent acts next, or would but for truncation
    global_state: tf.Tensor  # float32 [C, state_size]
    reward: tf.Tensor  # float32 [C, N]: to learn from
    raw_reward: tf.Tensor  # float32 [C, N]: the environment's own, to score by
    terminated: tf.Tensor  # bool [C, N]: no value follows for this agent
    final: tf.Tensor  # bool [C]: the episode is over, and this is its final observation
    step: tf.Tensor  # int32 [C]: steps so far in the episode
    info: tf.Tensor  # float32 [C, infos]: the last info's numbers where `final`; NaN if missing


class Action(NamedTuple):
    """What the agents do in a step."""

    # int32 [C, N]: -1 for those who do not act. In a team with `components` the rest have 0.
    number: tf.Tensor
    components: tf.Tensor  # float32 [C, N, components]


class Env(abc.ABC):
    """A batch of copies that reset themselves.

    After an episode's final observation, that copy's next step is its reset: nobody acts in it,
    and it does not count as a step. Gymnasium calls this next-step autoreset.
    """

    team: Team
    copies: int
    compiled: bool  # whether `reset` and `step` compile with XLA
    info_names: list[str]  # of the first columns of `TimeStep.info`

    @abc.abstractmethod
    def reset(self, seed: tf.Tensor) -> tuple[Any, TimeStep]:
        """Starts every copy, from a stateless seed. Returns a nest of tensors as the state."""

    @abc.abstractmethod
    def step(
        self, state: Any, timestep: TimeStep, action: Action, seed: tf.Tensor
    ) -> tuple[Any, TimeStep]:
        """Goes on from `timestep`."""

    @abc.abstractmethod
    def frame(self, state: Any) -> np.ndarray:
        """A picture of the first copy, uint8 [height, width, 3]."""

    def run(self, graph: Callable[..., Any], *arguments: Any) -> Any:
        """Calls a `tf.function` that resets or steps this environment."""
        return graph(*arguments)

    def save(self) -> dict[str, np.ndarray]:
        """Whatever resuming needs besides the state."""
        return {}

    def restore(self, saved: dict[str, np.ndarray]) -> np.ndarray:
        """Goes back to `save`'s moment. Returns the copies whose episodes were lost, bool [C]."""
        return np.zeros(self.copies, bool)

    def repeatable(self) -> bool:
        """Whether the seed appears to decide the episodes."""
        return True

    def is_zero_sum(self) -> bool:
        """Whether one agent's gain appears to be the others' loss."""
        return False

    def has_still_pictures(self) -> bool:
        """Whether the agents' pictures appear not to be drawn."""
        return False

    def close(self) -> None:  # noqa: B027
        """Frees the copies."""


class CompiledEnv(Env):
    """Makes self-resetting copies of an environment that is two pure functions."""

    compiled = True
    batch_axis = 0  # of each tensor of the state: 0 or -1

    def __init__(self, team: Team, copies: int, max_episode_steps: int | None) -> None:
        self.team, self.copies, self.info_names = team, copies, []
        self._limit = max_episode_steps

    @abc.abstractmethod
    def advance(self, state: Any, action: tf.Tensor, seed: tf.Tensor) -> tuple[Any, TimeStep]:
        """Steps every copy, finished or not. `present` may leave out those who wait their turn.

        `action` is the numbers [C, N], or the components where the team has those.
        """

    def reset_some(self, seed: tf.Tensor, due: tf.Tensor) -> tuple[tf.Tensor, Any, TimeStep]:
        """Chooses at least one of the copies that are `due` [C], and gives `reset` for those.

        The other copies' rows are ignored, so an environment with a costly reset can skip them.
        """
        return due, *self.reset(seed)

    def timestep(self, observation: tf.Tensor, **given: tf.Tensor) -> TimeStep:
        """The fields that are not `given` are those of an episode's start, without masks."""
        team, agents = self.team, [self.copies, self.team.size]
        reward = given.get("reward", tf.zeros(agents))
        return TimeStep(
            observation=observation,
            legal=tf.broadcast_to(team.real_actions, [*agents, team.actions]),
            present=tf.ones(agents, tf.bool),
            global_state=tf.zeros([self.copies, 0]),
            reward=reward,
            raw_reward=reward,
            terminated=tf.zeros(agents, tf.bool),
            final=tf.zeros(self.copies, tf.bool),
            step=tf.zeros(self.copies, tf.int32),
            info=tf.fill([self.copies, len(self.info_names)], np.nan),
        )._replace(**given)

    def step(
        self, state: Any, timestep: TimeStep, action: Action, seed: tf.Tensor
    ) -> tuple[Any, TimeStep]:
        chosen = action.components if self.team.components else tf.maximum(action.number, 0)
        state, after = self.advance(state, chosen, ~seed)
        step = timestep.step + 1
        final = after.final | (step >= self._limit) if self._limit else after.final
        after = after._replace(present=after.present & ~after.terminated, final=final, step=step)

        def restart(due: tf.Tensor, state: Any, after: TimeStep) -> tuple[tf.Tensor, Any, TimeStep]:
            chosen, fresh, first = self.reset_some(seed, due)
            return (
                due & ~chosen,
                _select(chosen, fresh, state, self.batch_axis),
                _select(chosen, first, after, 0),
            )

        # Even for one turn a loop is faster, as XLA copies every tensor that passes a `tf.cond`.
        _, state, after = tf.while_loop(
            lambda due, *_: tf.reduce_any(due), restart, (timestep.final, state, after)
        )
        return state, after


def _select(mask: tf.Tensor, chosen: Any, otherwise: Any, axis: int) -> Any:
    """`tf.where` over two nests, with `mask` [C] along their first or last axis."""

    def where(left: tf.Tensor, right: tf.Tensor) -> tf.Tensor:
        trailing = 0 if axis else left.shape.rank - 1
        return tf.where(tf.reshape(mask, [-1] + [1] * trailing), left, right)

    return tf.nest.map_structure(where, chosen, otherwise)
