"""The agents of an environment."""

import dataclasses
import functools
import json
from collections.abc import Sequence
from typing import Any

import numpy as np

from bmarl_tf.envs.spaces import Spaces
from bmarl_tf.errors import UserError
from mpe_envs import catalog


@dataclasses.dataclass(frozen=True)
class Team:
    """Names, roles and spaces. Tensors pad all agents to the largest one's sizes."""

    agents: tuple[str, ...]
    roles: tuple[str, ...]
    spaces: tuple[Spaces, ...]
    episode_length: int = 0  # 0 where it varies
    # The agents that have been given action masks, and whether in "observation" or "info".
    masks: dict[str, str] = dataclasses.field(default_factory=dict, compare=False)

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
        return cls(*names, spaces, data["episode_length"], data["masks"])

    def to_json(self) -> str:
        return json.dumps(dataclasses.asdict(self))

    @property
    def size(self) -> int:
        return len(self.agents)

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

    def members(self, role: str, setting: str) -> np.ndarray:
        """bool [N]: who has `role`, which the user gave as `setting`. Everyone has "all"."""
        if role.lower() not in (valid := [*self.role_names, "all"]):
            raise UserError(catalog.unknown(setting, role, valid))
        return np.array([role.lower() in (own, "all") for own in self.roles])

    def require_fit(self, env: "Team", run: object) -> None:
        """Refuses an environment in which this team, that of `run`, cannot play."""
        if self.agents != env.agents:
            raise UserError(
                f"{run} does not fit the environment: the run has {self._summary()}, "
                f"and the environment has {env._summary()}"
            )
        for agent, ours, theirs in zip(self.agents, self.spaces, env.spaces, strict=True):
            if ours != theirs:
                show = repr if str(ours) == str(theirs) else str
                raise UserError(
                    f"{run} does not fit the environment: {agent} has {show(ours)} in the run, "
                    f"and {show(theirs)} in the environment"
                )

    def _summary(self) -> str:
        shapes = dict.fromkeys(f"{r}: {s}" for r, s in zip(self.roles, self.spaces, strict=True))
        return f"the agents {', '.join(self.agents)} ({'; '.join(shapes)})"
