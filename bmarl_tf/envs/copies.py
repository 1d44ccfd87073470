"""Copies of an outside environment, stepped as one batch. C counts copies and N agents."""

import dataclasses
import re
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from bmarl_tf.envs import sources
from bmarl_tf.envs.spaces import Spaces, mask_in
from bmarl_tf.envs.team import Team
from bmarl_tf.errors import EnvError, UserError


@dataclasses.dataclass(frozen=True)
class Recipe:
    """What a process needs to make copies."""

    source: sources.Source
    kwargs: dict[str, Any]
    action_bins: int
    max_episode_steps: int


class Steps(NamedTuple):
    """What the copies return from a reset or a step."""

    observation: np.ndarray  # float32 [C, N, obs_dim]
    legal: np.ndarray  # bool [C, N, actions]
    live: np.ndarray  # bool [C, N]: the agent acts next
    reward: np.ndarray  # float32 [C, N]
    terminated: np.ndarray  # bool [C, N]
    cut: np.ndarray  # bool [C]: the episode has just met max_episode_steps


def role_of(agent: str) -> str:
    """`Predator_2` -> `predator`. It is a plain word, as it names a column and a flag's value."""
    return (
        re.sub(r"\W+", "_", re.sub(r"[\W_]*\d+[\W\d_]*$", "", agent.lower())).strip("_") or "agent"
    )


def describe(env: Any, action_bins: int) -> Team:
    names, spaces = tuple(map(str, env.possible_agents)), []
    if not names or len(set(names)) < len(names):
        raise UserError(f"possible_agents must list each agent once, and is {list(names)}")
    for agent in env.possible_agents:
        with sources.users_code(f"asking for {agent}'s spaces"):
            given = env.observation_space(agent), env.action_space(agent)
        try:
            spaces.append(Spaces.of(*given, action_bins))
        except ValueError as error:
            raise UserError(f"{agent}'s {error}") from None
    return Team(names, tuple(map(role_of, names)), tuple(spaces))


class Copies:
    """Steps its environments in turn, and checks all that they return."""

    def __init__(self, recipe: Recipe, count: int) -> None:
        self._limit = recipe.max_episode_steps
        self.envs = [sources.make(recipe.source, recipe.kwargs) for _ in range(count)]
        if len(set(map(id, self.envs))) < count:
            raise UserError("env must make a new environment at each call, not return the same one")
        self.team = describe(self.envs[0], recipe.action_bins)
        self._agents = list(self.envs[0].possible_agents)
        self._index = {agent: i for i, agent in enumerate(self._agents)}
        self._real = self.team.real_actions
        self._episodes: Sequence[int] = ()
        self._step = 0

    def reset(self, episodes: Sequence[int], seeds: Sequence[int]) -> Steps:
        """Starts each copy's episode. Its number is for messages."""
        self._episodes, self._step, steps = episodes, 0, self._blank()
        for copy, env in enumerate(self.envs):
            with sources.users_code(f"the environment's reset, for episode {episodes[copy]},"):
                observations, infos = env.reset(seed=int(seeds[copy]))
                if not env.agents:
                    raise self._misfit(copy, "the environment has no agents")
                self._look(steps, copy, env.agents, observations, infos)
        return steps

    def step(self, actions: np.ndarray) -> Steps:
        """actions [C, N] is -1 for those that are not live. Finished copies stay as they are."""
        self._step += 1
        steps, spaces = self._blank(), self.team.spaces
        for copy, numbers in enumerate(actions.tolist()):
            chosen = {self._agents[i]: spaces[i].action(n) for i, n in enumerate(numbers) if n >= 0}
            if chosen:
                with sources.users_code(f"the environment's {self._when(copy)}"):
                    self._advance(steps, copy, chosen)
        return steps

    def masks(self) -> dict[str, str]:
        return self.team.masks

    def close(self) -> None:
        with sources.users_code("closing the environment"):
            for env in self.envs:
                env.close()

    def _advance(self, steps: Steps, copy: int, chosen: dict[Any, Any]) -> None:
        env, movers = self.envs[copy], list(chosen)
        observations, rewards, terminations, truncations, infos = env.step(chosen)
        for agent in movers:
            index, reward = self._index[agent], rewards.get(agent)
            try:
                steps.reward[copy, index] = np.asarray(reward, np.float32).item()
            except (TypeError, ValueError):
                steps.reward[copy, index] = np.nan
            if not np.isfinite(steps.reward[copy, index]):
                raise self._misfit(copy, f"{agent}'s reward is {reward!r}, not a finite number")
            # With no last observation there is nothing to bootstrap from.
            ended = terminations.get(agent) or agent not in observations
            steps.terminated[copy, index] = ended
            if not ended:
                self._see(steps, copy, agent, observations, infos)
        live = [a for a in env.agents if not (terminations.get(a) or truncations.get(a))]
        if self._step < self._limit:
            self._look(steps, copy, live, observations, infos, seen=movers)
        else:
            steps.cut[copy] = bool(live)

    def _look(
        self,
        steps: Steps,
        copy: int,
        live: Sequence[Any],
        observations: Mapping,
        infos: Mapping,
        seen: Sequence[Any] = (),
    ) -> None:
        for agent in live:
            if agent not in self._index:
                raise self._misfit(copy, f"{agent} is in play but not in possible_agents")
            if agent not in observations:
                raise self._misfit(copy, f"{agent} is in play but has no observation")
            steps.live[copy, self._index[agent]] = True
            if agent not in seen:
                self._see(steps, copy, agent, observations, infos)

    def _see(
        self, steps: Steps, copy: int, agent: Any, observations: Mapping, infos: Mapping
    ) -> None:
        index = self._index[agent]
        spaces, observation = self.team.spaces[index], observations[agent]
        try:
            steps.observation[copy, index, : spaces.obs_dim] = spaces.flatten(observation)
            for place, container in (("observation", observation), ("info", infos.get(agent))):
                if (mask := mask_in(container)) is not None:
                    steps.legal[copy, index, : len(spaces.table)] = spaces.legal(mask)
                    self.team.masks[str(agent)] = place
                    break
        except ValueError as error:
            raise self._misfit(copy, f"{agent}'s {error}") from None

    def _blank(self) -> Steps:
        shape = len(self.envs), self.team.size
        return Steps(
            observation=np.zeros((*shape, self.team.obs_dim), np.float32),
            legal=np.tile(self._real, (shape[0], 1, 1)),
            live=np.zeros(shape, bool),
            reward=np.zeros(shape, np.float32),
            terminated=np.zeros(shape, bool),
            cut=np.zeros(shape[0], bool),
        )

    def _when(self, copy: int) -> str:
        return f"step {self._step} of episode {self._episodes[copy]}"

    def _misfit(self, copy: int, what: str) -> EnvError:
        return EnvError(f"at {self._when(copy)}{'' if self._step else ' (the reset)'}, {what}")
