"""The agents of an environment."""

import dataclasses
import functools
import json
import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from bmarl_tf.envs.spaces import Spaces
from bmarl_tf.errors import UserError
from mpe_envs import catalog


def role_of(agent: str) -> str:
    """`Predator_2` -> `predator`. It is a plain word, as it names a column and a flag's value."""
    return (
        re.sub(r"\W+", "_", re.sub(r"[\W_]*\d+[\W\d_]*$", "", agent.lower())).strip("_") or "agent"
    )


@dataclasses.dataclass(frozen=True)
class Team:
    """Names, roles and spaces. Tensors pad all agents to the largest one's sizes."""

    agents: tuple[str, ...]
    roles: tuple[str, ...]
    spaces: tuple[Spaces, ...]
    episode_length: int = 0  # the time limit, or 0 where that is not known
    # The agents that have been given action masks, and whether in "observation" or "info".
    masks: dict[str, str] = dataclasses.field(default_factory=dict, compare=False)
    state_size: int = 0  # of the environment's global state, or 0 where it gives none
    state_keys: tuple[str, ...] = ()  # if that state is a dictionary

    @classmethod
    def plain(
        cls,
        agents: Sequence[str],
        roles: Sequence[str],
        obs_dims: Sequence[int],
        n_actions: Sequence[int],
        episode_length: int = 0,
    ) -> "Team":
        spaces = tuple(map(Spaces.plain, obs_dims, n_actions))
        return cls(tuple(agents), tuple(roles), spaces, episode_length)

    @classmethod
    def from_json(cls, text: str) -> "Team":
        data: dict[str, Any] = json.loads(text)
        spaces = tuple(map(Spaces.from_json, data["spaces"]))
        names = tuple(data["agents"]), tuple(data["roles"])
        state = data["state_size"], tuple(data["state_keys"])
        return cls(*names, spaces, data["episode_length"], data["masks"], *state)

    def to_json(self) -> str:
        return json.dumps(dataclasses.asdict(self))

    @property
    def size(self) -> int:
        return len(self.agents)

    @functools.cached_property
    def index(self) -> dict[str, int]:
        """Each agent's place on the agent axis, by name."""
        return {agent: i for i, agent in enumerate(self.agents)}

    @functools.cached_property
    def obs_dims(self) -> tuple[int, ...]:
        return tuple(spaces.obs_dim for spaces in self.spaces)

    @functools.cached_property
    def n_actions(self) -> tuple[int, ...]:
        return tuple(len(spaces.table) for spaces in self.spaces)

    @property
    def obs_dim(self) -> int:
        return max(self.obs_dims)

    @property
    def actions(self) -> int:
        return max(self.n_actions)

    @property
    def role_names(self) -> list[str]:
        return list(dict.fromkeys(self.roles))

    @property
    def membership(self) -> np.ndarray:
        """bool [N, roles]: which role each agent has."""
        return np.array(self.roles)[:, None] == np.array(self.role_names)

    @property
    def real_actions(self) -> np.ndarray:
        """bool [N, actions]: false for padding."""
        return np.arange(self.actions) < np.array(self.n_actions)[:, None]

    @property
    def step_bytes(self) -> int:
        """About what one step of one copy takes to store."""
        return self.size * (4 * self.obs_dim + self.actions + 20) + 4 * self.state_size + 5

    def in_order_of(self, other: "Team") -> "Team":
        """This team, with its agents in the order of `other`, which it fits."""
        roles = tuple(self.roles[self.index[agent]] for agent in other.agents)
        return dataclasses.replace(self, agents=other.agents, roles=roles, spaces=other.spaces)

    def members(self, role: str, setting: str) -> list[str]:
        """The agents that have `role`, which the user gave as `setting`. Everyone has "all"."""
        if role.lower() not in (valid := [*self.role_names, "all"]):
            raise UserError(catalog.unknown(setting, role, valid))
        return [a for a in self.agents if role.lower() in (self.roles[self.index[a]], "all")]

    def require_fit(self, env: "Team", run: object) -> None:
        """Refuses an environment in which this team, that of `run`, cannot play.

        Agents are matched by name, whatever their order.
        """
        if set(self.agents) != set(env.agents):
            raise UserError(
                f"{run} does not fit the environment: the run has {self._summary()}, "
                f"and the environment has {env._summary()}"
            )
        for agent, ours in zip(self.agents, self.spaces, strict=True):
            if ours != (theirs := env.spaces[env.index[agent]]):
                show = repr if str(ours) == str(theirs) else str
                raise UserError(
                    f"{run} does not fit the environment: {agent} has {show(ours)} in the run, "
                    f"and {show(theirs)} in the environment"
                )

    def _summary(self) -> str:
        shapes = dict.fromkeys(f"{r}: {s}" for r, s in zip(self.roles, self.spaces, strict=True))
        return f"the agents {', '.join(self.agents)} ({'; '.join(shapes)})"
