"""A trained run, ready to act."""

import functools
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf

from bmarl_tf.config import Config
from bmarl_tf.data.external import choose
from bmarl_tf.data.rollout import make_env, team_of
from bmarl_tf.envs.spaces import MASK, mask_in
from bmarl_tf.envs.team import Team
from bmarl_tf.errors import UserError
from bmarl_tf.models.policy import Behaviour, Greedy, Lineup, Policy
from bmarl_tf.runs.checkpoints import Arrays
from bmarl_tf.runs.critic import Critic, Values
from bmarl_tf.runs.fixed import fixed_policy
from bmarl_tf.runs.metrics import Metrics
from bmarl_tf.seeds import Purpose
from mpe_envs import catalog


class Run:
    """A run's policies, settings and metrics, as of one checkpoint.

    It does not import or need an outside environment.
    """

    def __init__(self, path: Path, config: Config, state: Arrays) -> None:
        self.path = path
        self.config, self._state = config, state
        self.episode = int(state["episode"])
        self.team = team = (
            Team.from_json(str(state["team"])) if config.outside else team_of(make_env(config, 1))
        )
        self.policy = Policy(config, team).restore(state)
        self.policies = [self.policy] * team.size  # the one that each agent plays
        self.behaviour: Behaviour = self.policy
        if config.fixed_role:
            other, fixed = fixed_policy(state, team), team.members(config.fixed_role, "fixed_role")
            self.policies = [other if is_fixed else self.policy for is_fixed in fixed]
            self.behaviour = Lineup(self.policy, other, fixed)

        metrics = Metrics(team.role_names, config.log_every)
        metrics.restore(state)
        rows = metrics.rows + metrics.remainder(float(state["seconds"]))
        columns = np.reshape(rows, (-1, len(metrics.columns))).T
        self.metrics: dict[str, np.ndarray] = dict(zip(metrics.columns, columns, strict=True))
        self._greedy = Greedy(self.behaviour)
        self._rng = np.random.default_rng([config.seed, Purpose.ACT])
        self._choose = tf.function(choose, jit_compile=True, autograph=False)
        self.reset()

    def reset(self) -> None:
        """Clears the memory of recurrent agents. Call it as each episode starts."""
        self._memory = tf.zeros([self.team.size, self.behaviour.memory_size, 1])

    def act(
        self,
        observations: Mapping[Any, Any],
        greedy: bool = False,
        *,
        infos: Mapping[Any, Any] | None = None,
    ) -> dict[Any, Any]:
        """An action for each agent given, drawn from its policy unless `greedy`.

        `infos` is needed where the environment puts its action masks there.
        """
        team = self.team
        given = self.encode(observations, infos)
        uniform = self._rng.random((team.size, 1), np.float32)
        behaviour = self._greedy if greedy else self.behaviour
        actions, _, self._memory = self._choose(behaviour, *given, self._memory, uniform)
        numbers = actions.numpy()[0]
        places = {agent: team.agents.index(str(agent)) for agent in observations}
        return {agent: team.spaces[i].action(numbers[i]) for agent, i in places.items()}

    def values(
        self,
        observations: Mapping[Any, Any],
        actions: Mapping[Any, Any],
        *,
        infos: Mapping[Any, Any] | None = None,
    ) -> dict[Any, Values]:
        """For each agent in play, what each of its actions is worth if the others take theirs."""
        team = self.team
        observation, legal, live = (np.moveaxis(x, 0, -1) for x in self.encode(observations, infos))
        places = {agent: team.agents.index(str(agent)) for agent in observations}
        action = np.full((team.size, 1), -1, np.int32)
        for agent, index in places.items():
            if agent not in actions:
                raise UserError(f"{agent} has an observation but no action")
            try:
                action[index] = team.spaces[index].number(actions[agent])
            except ValueError as error:
                raise UserError(f"{agent}'s {error}") from None
        figures = np.array(self._values(observation, legal, action, live))[..., 0]
        return {agent: Values(*figures[:, i, : team.n_actions[i]]) for agent, i in places.items()}

    @functools.cached_property
    def critic(self) -> Critic:
        return Critic(self.config, self.team, self._state)

    @functools.cached_property
    def _values(self) -> Any:
        return tf.function(self.critic.values, jit_compile=True, autograph=False)

    def encode(
        self, observations: Mapping[Any, Any], infos: Mapping[Any, Any] | None = None
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """PettingZoo's dictionaries as observation [1, N, obs_dim], legal and live [1, N]."""
        team = self.team
        padded = np.zeros((team.size, team.obs_dim), np.float32)
        legal, live = team.real_actions, np.zeros(team.size, bool)
        for agent, observation in observations.items():
            if str(agent) not in team.agents:
                raise UserError(catalog.unknown("agent", str(agent), team.agents))
            if infos is None and team.masks.get(str(agent)) == "info":
                raise UserError(f"{agent}'s {MASK} is in its info; give infos=infos")
            index = team.agents.index(str(agent))
            spaces, live[index] = team.spaces[index], True
            try:
                padded[index, : spaces.obs_dim] = spaces.flatten(observation)
                for container in (infos or {}).get(agent), observation:
                    if (mask := mask_in(container)) is not None:
                        legal[index, : len(spaces.table)] = spaces.legal(mask)
            except ValueError as error:
                raise UserError(f"{agent}'s {error}") from None
        return padded[None], legal[None], live[None]
