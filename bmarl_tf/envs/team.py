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


def plain_word(name: str) -> str:
    return re.sub(r"\W+", "_", name.lower()).strip("_")


def role_of(agent: str) -> str:
    """`Predator_2` -> `predator`. It is a plain word, as it names a column and a flag's value."""
    return plain_word(re.sub(r"[\W_]*\d+[\W\d_]*$", "", agent)) or "agent"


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
    turn_based: bool = False
    zero_sum: bool = False
    shares_across_roles: bool = False  # whether like spaces are enough to share networks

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
        kind = data["turn_based"], data["zero_sum"], data["shares_across_roles"]
        return cls(*names, spaces, data["episode_length"], data["masks"], *state, *kind)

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
        """Each agent's count of actions, or of `Actions.slots` if they are factored."""
        return tuple(spaces.actions.slots for spaces in self.spaces)

    @functools.cached_property
    def obs_dim(self) -> int:
        return max(self.obs_dims)

    @functools.cached_property
    def actions(self) -> int:
        return max(self.n_actions)

    @functools.cached_property
    def components(self) -> int:
        """The width of the rows that actions then take, or 0 if every action is one number."""
        factored = any(spaces.actions.factored for spaces in self.spaces)
        return factored * max(spaces.actions.width for spaces in self.spaces)

    @functools.cached_property
    def has_pixels(self) -> bool:
        return any(leaf.is_bytes for spaces in self.spaces for leaf in spaces.leaves)

    @functools.cached_property
    def row_size(self) -> int:
        """Of a stored observation: see `packing`."""
        return max(own.obs_bytes for own in self.spaces) if self.has_pixels else self.obs_dim

    @property
    def row_dtype(self) -> np.dtype:
        return np.dtype(np.uint8 if self.has_pixels else np.float32)

    @property
    def role_names(self) -> list[str]:
        return list(dict.fromkeys(self.roles))

    @property
    def membership(self) -> np.ndarray:
        """bool [N, roles]: which role each agent has."""
        return np.array(self.roles)[:, None] == np.array(self.role_names)

    @functools.cached_property
    def sides(self) -> dict[str, list[str]]:
        """The agents of each side of a zero-sum game: its roles, or with one role its agents."""
        if not self.zero_sum:
            return {}
        if len(self.role_names) > 1:
            return {role: self.members(role, "role") for role in self.role_names}
        words = list(map(plain_word, self.agents))
        if len({*words, *self.roles, ""}) < self.size + 2:
            words = [f"{self.roles[0]}_{index}" for index in range(self.size)]
        return {word: [agent] for word, agent in zip(words, self.agents, strict=True)}

    @functools.cached_property
    def groups(self) -> dict[str, np.ndarray]:
        """Those who are scored together, bool [N] by name: each role, then each other side."""
        sides = {name: np.isin(self.agents, own) for name, own in self.sides.items()}
        return dict(zip(self.role_names, self.membership.T, strict=True)) | sides

    @property
    def real_actions(self) -> np.ndarray:
        """bool [N, actions]: false for padding."""
        return np.arange(self.actions) < np.array(self.n_actions)[:, None]

    @property
    def step_bytes(self) -> int:
        """About what one step of one copy takes to store."""
        each = self.row_size * self.row_dtype.itemsize + self.actions + 4 * self.components + 20
        return self.size * each + 4 * self.state_size + 5

    def as_in(self, other: "Team") -> "Team":
        """This team in the order and the form of `other`, which it fits."""
        roles = tuple(self.roles[self.index[agent]] for agent in other.agents)
        names = "agents", "spaces", "turn_based", "zero_sum", "shares_across_roles"
        taken = {name: getattr(other, name) for name in names}
        return dataclasses.replace(self, roles=roles, **taken)

    def members(self, role: str, setting: str) -> list[str]:
        """The agents that the user meant by `setting`: a role, one agent's name, or "all"."""
        pairs = list(zip(self.agents, self.roles, strict=True))
        found = [agent for agent, own in pairs if role.lower() in (own, "all")]
        found = found or [agent for agent in self.agents if agent == role]
        found = found or [agent for agent in self.agents if plain_word(agent) == plain_word(role)]
        if not found:
            raise UserError(catalog.unknown(setting, role, [*self.role_names, "all", *self.agents]))
        return found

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
            if not ours.fits(theirs := env.spaces[env.index[agent]]):
                hint = "; train both with the same --factored_actions" * (
                    ours.actions.parts == theirs.actions.parts and ours.actions != theirs.actions
                )
                show = repr if str(ours) == str(theirs) else str
                raise UserError(
                    f"{run} does not fit the environment: {agent} has {show(ours)} in the run, "
                    f"and {show(theirs)} in the environment{hint}"
                )

    def _summary(self) -> str:
        shapes = dict.fromkeys(f"{r}: {s}" for r, s in zip(self.roles, self.spaces, strict=True))
        return f"the agents {', '.join(self.agents):.300} ({'; '.join(shapes):.600})"
