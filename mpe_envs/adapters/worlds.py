"""The stateful core that every adapter wraps: resets, checked steps and frames."""

import operator
from collections.abc import Mapping
from typing import Any

import numpy as np
from gymnasium import error, spaces

from mpe_envs import render
from mpe_envs.adapters.program import Program, program, require_unforked
from mpe_envs.adapters.window import Window
from mpe_envs.scenario import Scenario
from mpe_envs.start import world_from

METADATA = {"render_modes": ["human", "rgb_array"], "render_fps": render.FRAMES_PER_SECOND}
# Nothing walls the world in, but no allowed start and episode length carries a body this far.
_BOUND = 1e6


def observation_space(*shape: int) -> spaces.Box:
    return spaces.Box(-_BOUND, _BOUND, shape, np.float32)


def checked_action(agent: str, action: Any, n_actions: int) -> int:
    """`action` as an int, or a ValueError that names the agent."""
    try:
        index = operator.index(action)
    except TypeError:
        raise ValueError(f"{agent}'s action must be a single integer, not {action!r}") from None
    if not 0 <= index < n_actions:
        raise ValueError(f"{agent}'s action is {index}, outside 0 to {n_actions - 1}")
    return index


class Worlds:
    """A batch of worlds that remembers where it is."""

    def __init__(self, scenario: Scenario, batch_size: int, render_mode: str | None) -> None:
        if render_mode not in (None, "human", "rgb_array"):
            raise ValueError(f"render_mode must be 'human' or 'rgb_array', not {render_mode!r}")
        self.scenario = scenario
        self.batch_size = batch_size
        env = self._program.env
        self.agents, self.obs_dims, self.n_actions = env.agents, env.obs_dims, env.n_actions
        self.steps = np.zeros(batch_size, int)
        self._render_mode = render_mode
        self._window = Window()
        self._packed: np.ndarray | None = None

    @property
    def ended(self) -> np.ndarray:
        """bool [batch]."""
        return self.steps >= self.scenario.episode_length

    def reset(
        self,
        rng: np.random.Generator,
        options: Mapping[str, Any] | None = None,
        mask: np.ndarray | None = None,
    ) -> np.ndarray:
        """Starts again where `mask` [batch] is true, or everywhere. Returns all observations."""
        require_unforked()
        if options and "start" in options:
            start = self._program.pack(world_from(self.scenario, options["start"]))
            fresh = np.repeat(start, self.batch_size, axis=1)
        else:
            fresh = self._program.reset(rng.integers(2**31, size=2, dtype=np.int32))
        if mask is None:
            self._packed, self.steps = fresh, np.zeros_like(self.steps)
        else:
            self._packed = np.where(mask, fresh, self._started("a partial reset"))
            self.steps = np.where(mask, 0, self.steps)
        return self.observe()

    def require_running(self) -> None:
        """Raises unless every world can take a step."""
        self._started("step()")
        if self.steps.max() >= self.scenario.episode_length:
            raise error.ResetNeeded(
                f"step() was called after the end: episode_length is "
                f"{self.scenario.episode_length}, so call reset() first"
            )

    def checked(self, actions: Any, shape: tuple[int, ...]) -> np.ndarray:
        """The team's `actions`, of `shape`, as int32 [batch, agents]; or a ValueError."""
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
        self._packed, observation, reward = self._program.step(self._started("step()"), actions)
        self.steps += 1
        return observation, reward

    def observe(self) -> np.ndarray:
        """float32 [batch, agents, max(obs_dims)]."""
        return self._program.observe(self._started("state()"))

    def frames(self) -> list[np.ndarray]:
        """A picture of each world."""
        world = self._program.unpack(self._started("render()"))
        return [render.frame(self.scenario, world, index) for index in range(self.batch_size)]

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
