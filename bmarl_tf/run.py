"""A trained run, ready to act."""

import functools
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from bmarl_tf import seeds
from bmarl_tf.config import Config
from bmarl_tf.critic import Critic, StateValue, Values, critic_of
from bmarl_tf.envs import global_state, masks
from bmarl_tf.envs.masks import MASK
from bmarl_tf.errors import UserError
from bmarl_tf.networks.action_distributions import kinds_of
from bmarl_tf.networks.policy import Policy
from bmarl_tf.networks.sharing import Sharing
from bmarl_tf.networks.standalone import flat_observation, standalone_policy
from bmarl_tf.ops.graphs import compiled, of_one_shape
from bmarl_tf.state import Arrays
from bmarl_tf.storage import format2
from bmarl_tf.storage.policies import load_policy
from bmarl_tf.strangeness import novelty_model
from bmarl_tf.training.metrics import Metrics
from bmarl_tf.training.table import Table
from mpe_envs import catalog


def current(config: Config, state: Arrays) -> Arrays:
    """A checkpoint's state in today's format."""
    return state if "format" in state else format2.migrated(config, state)


def _choose(policy: Policy, given: tf.Tensor, memory: tf.Tensor, seed: tf.Tensor) -> tuple:
    """Each agent's row for `decode`, and the next memory.

    `given` is `Run._encode`'s arrays side by side, as each tensor adds to the cost of a call.
    """
    observation, legal, present = tf.split(given, [policy.team.obs_dim, -1, 1], -1)
    choice = policy.act(observation, legal > 0, present[..., 0] > 0, memory, seed)
    rows = choice.components if policy.team.components else choice.action[..., None]
    return rows[0], choice.memory


class Run:
    """A run's policies, settings and metrics, as of one checkpoint.

    Acting needs neither the environment nor the algorithm.
    """

    def __init__(self, path: Path, config: Config, state: Arrays) -> None:
        self.path, self.config, self.state = path, config, current(config, state)
        self.episode, self.step = int(self.state["episode"]), int(self.state["step"])
        self.team_policy = policy = load_policy(self.state, config.encoder)
        self.team = policy.team
        metrics = Metrics(self.team, config.log_every)
        metrics.restore(self.state)
        self.metrics = metrics.with_remainder(float(self.state["seconds"])).columns()
        self.evaluations = Table.restored(self.state, "evaluations").columns()
        self._rng = seeds.generator(config.seed, seeds.Purpose.ACT)
        greedy = policy.with_epsilon(0.0, self.team.agents)
        self._kinds = kinds_of(self.team)
        self._act = [of_one_shape(functools.partial(_choose, own)) for own in (policy, greedy)]
        self.reset()

    @property
    def finished(self) -> bool:
        """Whether the run has spent its budget."""
        return self.config.spent(self.episode, self.step) >= self.config.budget

    def reset(self) -> None:
        """Clears the memory of recurrent agents. Call it as each episode starts."""
        self._memory = np.zeros([1, self.team.size, self.team_policy.memory_size], np.float32)
        self._memory_before = self._memory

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
        given = np.dstack(self._encode(observations, infos))
        rows, memory = self._act[bool(greedy)](given, self._memory, seeds.stateless(self._rng))
        self._memory_before, self._memory, rows = self._memory, memory, rows.numpy()
        actions: dict[int, Any] = {}
        for members in self._kinds.members:
            decoded = self.team.spaces[members[0]].actions.decode(rows[members])
            actions.update(zip(members.tolist(), decoded, strict=True))
        return {agent: actions[self._place(agent)] for agent in observations}

    def policy(self, agent: Any, novelty: bool = False) -> keras.Model:
        """One agent's policy for batches, with the tensors of its exported signature.

        Its `novelty` [batch] is the share of training that was less strange than the observation.
        """
        name = self.team.agents[index := self._place(agent)]
        seat = self.team_policy.seats[name]
        masked, flat = name in self.team.masks, self.config.encoder == "dense"
        model = standalone_policy(seat, spaces := self.team.spaces[index], masked, flat)
        if not novelty:
            return model
        strangeness = self._novelty(index)(flat_observation(model.input, spaces))
        return keras.Model(model.input, model.output | {"novelty": strangeness}, name=model.name)

    def values(
        self,
        observations: Mapping[Any, Any],
        actions: Mapping[Any, Any] | None = None,
        *,
        infos: Mapping[Any, Any] | None = None,
        state: Any = None,
    ) -> dict[Any, Values | StateValue]:
        """For each agent in play, what each of its actions is worth if the others take theirs.

        Where actions have components, it is what the agent's own action is worth. A PPO learner
        needs no `actions`, and gives what the state is worth. `state` is the
        environment's global one, if the critic was trained on that. With memory, call `act` first.
        """
        team, critic = self.team, self.critic
        observation, legal, present = self._encode(observations, infos)
        places = {agent: self._place(agent) for agent in observations}
        inputs = {"observation": observation, "legal": legal, "present": present}
        inputs["memory"] = self._memory_before
        if critic.takes_actions:
            rows = self._components(places, actions or {})
            inputs["components"] = rows
            inputs["action"] = np.where(present, np.int32(rows[..., 0]), np.int32(-1))
        if "global_state" in critic.inputs:
            inputs["global_state"] = self._state(state)[None]
        figures = tf.nest.map_structure(lambda values: values.numpy()[0], self._values(inputs))
        return {agent: figures.of(i, team.n_actions[i]) for agent, i in places.items()}

    @functools.cached_property
    def critic(self) -> Critic:
        return critic_of(self.config, self.team, self.state)

    @functools.cached_property
    def _novelty(self) -> Callable[[int], keras.Model]:
        """From an agent's place to its model, which its role shares."""
        roles, seed = Sharing.of(self.team, by_role=True), self.config.seed
        of_role = functools.cache(
            lambda role: novelty_model(self.state, self.team, roles.members[role], seed)
        )
        return lambda index: of_role(roles.owner[index])

    @functools.cached_property
    def _values(self) -> Any:
        return compiled(self.critic.values)

    def _place(self, agent: Any) -> int:
        if str(agent) not in self.team.index:
            raise UserError(catalog.unknown("agent", str(agent), self.team.agents))
        return self.team.index[str(agent)]

    def _state(self, state: Any) -> np.ndarray:
        """A dictionary must have the keys of training, as they decide the order of its numbers."""
        if state is None:
            raise UserError("this run's critic sees the global state, so give state=env.state()")
        if (keys := global_state.keys(state)) not in ((), self.team.state_keys):
            raise UserError(
                f"the state has the keys {keys}, and had {self.team.state_keys} in training"
            )
        try:
            return global_state.flattened(state, self.team.state_size)
        except ValueError as error:
            raise UserError(str(error)) from None

    def _components(self, places: Mapping[Any, int], actions: Mapping[Any, Any]) -> np.ndarray:
        """The actions of the agents in `places`, as rows of components, float32 [1, N, width]."""
        rows = np.zeros((1, self.team.size, max(self.team.components, 1)), np.float32)
        for agent, index in places.items():
            if agent not in actions:
                raise UserError(f"{agent} has an observation but no action")
            try:
                own = self.team.spaces[index].actions
                rows[0, index, : own.width] = own.encode(actions[agent])
            except ValueError as error:
                raise UserError(f"{agent}'s {error}") from None
        return rows

    def _encode(
        self, observations: Mapping[Any, Any], infos: Mapping[Any, Any] | None
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """PettingZoo's dictionaries as observation [1, N, obs_dim], legal and present [1, N]."""
        team = self.team
        if not isinstance(observations, Mapping):
            raise UserError(f"observations must be a dictionary by agent: {', '.join(team.agents)}")
        padded = np.zeros((team.size, team.obs_dim), np.float32)
        legal, present = team.real_actions, np.zeros(team.size, bool)
        for agent, observation in observations.items():
            index = self._place(agent)
            if infos is None and team.masks.get(str(agent)) == "info":
                raise UserError(f"{agent}'s {MASK} is in its info; give infos=infos")
            spaces, present[index] = team.spaces[index], True
            try:
                padded[index, : spaces.obs_dim] = spaces.flatten(observation)
                masks.read(spaces.actions, observation, (infos or {}).get(agent), legal[index])
            except ValueError as error:
                raise UserError(f"{agent}'s {error}") from None
        return padded[None], legal[None], present[None]


def require_run(name: str, given: Any) -> None:
    if not isinstance(given, Run):
        raise UserError(f"{name} must come from bmarl_tf.load or train, not be {given!r}")
