"""The stateful core that every adapter wraps: resets, checked steps and frames."""

import operator
from collections.abc import Mapping
from typing import Any

import numpy as np
from gymnasium import error, spaces

from mpe_envs import render
from mpe_envs.adapters.program import Program, program, require_unforked
from mpe_envs.adapters.window import Window
from mpe_envs.task import Task

METADATA = {"render_modes": ["human", "rgb_array"], "render_fps": render.FRAMES_PER_SECOND}


def checked_action(agent: str, action: Any, n_actions: int) -> int:
    """`action` as an int, or a ValueError that names the agent."""
    try:
        index = operator.index(action)
    except TypeError:
        raise ValueError(f"{agent}'s action must be a single integer, not {action!r}") from None
    if not 0 <= index < n_actions:
        raise ValueError(f"{agent}'s action is {index}, outside 0 to {n_actions - 1}")
    return index


def checked_weights(name: str, action: Any, shape: tuple[int, ...]) -> np.ndarray:
    """A continuous `action` as float32, or a ValueError that starts with `name`."""
    values = np.asarray(action)
    if values.shape != shape or values.dtype.kind not in "iuf" or not np.isfinite(values).all():
        raise ValueError(f"{name} must be finite numbers of shape {shape}, not {action!r:.60}")
    return values.astype(np.float32)


class Worlds:
    """A batch of worlds that remembers where it is."""

    def __init__(self, scenario: Task, batch_size: int, render_mode: str | None) -> None:
        if render_mode not in (None, "human", "rgb_array"):
            raise ValueError(f"render_mode must be 'human' or 'rgb_array', not {render_mode!r}")
        self.scenario = scenario
        self.batch_size = batch_size
        env = self._program.env
        self.agents, self.obs_dims, self.n_actions = env.agents, env.obs_dims, env.n_actions
        self.continuous = env.continuous
        self._endings = np.zeros((2, batch_size), bool)
        self._render_mode = render_mode
        self._window = Window()
        self._packed: np.ndarray | None = None

    @property
    def terminated(self) -> np.ndarray:
        """bool [batch]."""
        return self._endings[0]

    @property
    def truncated(self) -> np.ndarray:
        """bool [batch]."""
        return self._endings[1]

    def observation_space(self, *shape: int) -> spaces.Box:
        """A space of `shape` that holds any observed values."""
        return spaces.Box(*self._program.env.observation_range, shape, np.float32)

    def reset(
        self,
        rng: np.random.Generator,
        options: Mapping[str, Any] | None = None,
        mask: np.ndarray | None = None,
    ) -> np.ndarray:
        """Starts again where `mask` [batch] is true, or everywhere. Returns all observations."""
        require_unforked()
        start = {}
        if options and "start" in options:
            start = self._program.env.read_start(options["start"])
        fresh, observation = self._program.reset(rng.integers(2**31, size=2, dtype=np.int32))
        if start:
            self._program.overwrite(fresh, start)
        if mask is None:
            self._packed, self._endings = fresh, np.zeros_like(self._endings)
        else:
            self._packed = np.where(mask, fresh, self._started("a partial reset"))
            self._endings = self._endings & ~mask
        return self.observe() if start or mask is not None else observation

    def require_running(self) -> None:
        """Raises unless every world can take a step."""
        self._started("step()")
        if np.count_nonzero(self._endings):
            cause = f"episode_length is {self.scenario.episode_length}"
            if self.terminated.any():
                cause = "the episode terminated"
            raise error.ResetNeeded(
                f"step() was called after the end: {cause}, so call reset() first"
            )

    def checked(self, actions: Any, shape: tuple[int, ...]) -> np.ndarray:
        """The team's `actions`, of `shape`, as `BatchedEnv.step` takes them; or a ValueError."""
        if self.continuous:
            weights = checked_weights("actions", actions, (*shape, max(self.n_actions)))
            return weights.reshape(self.batch_size, *weights.shape[-2:])
        actions = np.asarray(actions)
        if actions.shape != shape or actions.dtype.kind not in "iu":
            raise ValueError(
                f"actions must be integers of shape {shape}, one for each of "
                f"{', '.join(self.agents)}; not {actions.dtype} of shape {actions.shape}"
            )
        actions = actions.reshape(self.batch_size, -1)
        wrong = (actions < 0) | (actions >= self.n_actions)
        if wrong.any():
            world, agent = np.argwhere(wrong)[0]
            name = f"in environment {world}, " * (len(shape) > 1) + self.agents[agent]
            checked_action(name, actions[world, agent], self.n_actions[agent])
        return actions.astype(np.int32)

    def step(self, actions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Checked `actions` [batch, agents] -> observations and rewards, as in `TimeStep`."""
        results = self._program.step(self._started("step()"), actions)
        self._packed, observation, reward, endings = results
        self._endings = endings.astype(bool)
        return observation, reward

    def observe(self) -> np.ndarray:
        """float32 [batch, agents, max(obs_dims)]."""
        return self._program.observe(self._started("state()"))[0]

    def frames(self) -> list[np.ndarray]:
        """A picture of each world."""
        state = self._program.unpack(self._started("render()"))
        return [self._program.env.frame(state, index) for index in range(self.batch_size)]

    def render(self) -> np.ndarray | None:
        """The first world, as `render_mode` asks."""
        if self._render_mode == "human":
            self._window.show(self.frames()[0])
        return self.frames()[0] if self._render_mode == "rgb_array" else None

    def close(self) -> None:
        self._window.close()

    @property
    def _program(self) -> Program:
        return program(self.scenario, self.batch_size)

    def _started(self, call: str) -> np.ndarray:
        require_unforked()
        if self._packed is None:
            raise error.ResetNeeded(f"{call} was called before reset()")
        return self._packed
