"""A turn-based PettingZoo environment, with the parallel interface."""

from typing import Any

import gymnasium
import pettingzoo


class TurnTaking(pettingzoo.ParallelEnv):
    """`agents` lists the one whose turn it is. Each step pays everyone what that move earned."""

    def __init__(self, env: pettingzoo.AECEnv) -> None:
        self._env, self.possible_agents = env, env.possible_agents

    @property
    def unwrapped(self) -> Any:
        return self._env.unwrapped

    def observation_space(self, agent: Any) -> gymnasium.Space:
        return self._env.observation_space(agent)

    def action_space(self, agent: Any) -> gymnasium.Space:
        return self._env.action_space(agent)

    def reset(self, seed: int | None = None, options: Any = None) -> tuple[dict, dict]:
        self._env.reset(seed=seed)
        observations, *_, infos = self._until_next_turn({})
        return observations, infos

    def step(self, actions: dict) -> tuple[dict, dict, dict, dict, dict]:
        [(mover, action)] = actions.items()
        self._env.step(action)
        return self._until_next_turn({mover: 0.0} | self._env.rewards)

    def observations(self) -> dict:
        """Those of all agents in the game, for when it is cut short."""
        return {agent: self._env.observe(agent) for agent in self._env.agents}

    def state(self) -> Any:
        return self._env.state()

    def render(self) -> Any:
        return self._env.render()

    def close(self) -> None:
        self._env.close()

    def _until_next_turn(self, rewards: dict) -> tuple[dict, dict, dict, dict, dict]:
        """Steps past the agents that have ended, as the interface asks."""
        env, observations = self._env, {}
        terminated, truncated, infos = dict(env.terminations), dict(env.truncations), {**env.infos}
        for agent in env.agents:
            if truncated[agent] and not terminated[agent]:  # Its value bootstraps from this.
                observations[agent] = env.observe(agent)
        for _ in range(len(env.agents)):
            if not (terminated[env.agent_selection] or truncated[env.agent_selection]):
                break
            env.step(None)
        playing = any(not (terminated[agent] or truncated[agent]) for agent in env.agents)
        self.agents = [env.agent_selection] if playing else []
        observations |= {agent: env.observe(agent) for agent in self.agents}
        return observations, rewards, terminated, truncated, infos
