"""Evaluates the policy during training, without changing the course of training."""

import numpy as np

from bmarl_tf import inheritance
from bmarl_tf.config import Config
from bmarl_tf.envs.settings import EnvSettings
from bmarl_tf.evaluation.arena import Arena
from bmarl_tf.evaluation.duels import Duels
from bmarl_tf.networks.policy import Policy
from bmarl_tf.seeds import Purpose
from bmarl_tf.training.loop import Loop
from bmarl_tf.training.metrics import RATES, summarise
from bmarl_tf.training.table import Table

_SCORES = ("reward_", "return_std", "entropy", "team_", "episode_length", "info_", *RATES)


class Evaluator:
    """Plays the same starts each time, and the policy as it would be stored."""

    def __init__(self, config: Config, loop: Loop, opponent: Policy | None = None) -> None:
        self._config, self._loop = config, loop
        self._arena: Arena | None = None
        self._opponent = opponent
        self.rows = Table()

    def evaluate(self, seconds: float) -> bool:
        """Adds a row, and says whether it has the best return so far of the roles that learn."""
        loop, team = self._loop, self._loop.env.team
        self._arena = self._arena or self._open()
        summary = summarise(self._arena.records(self._config.seed, Purpose.VALIDATE), team)
        row = {"episode": loop.episode, "env_steps": loop.step, "seconds": round(seconds, 2)}
        row |= {name: value for name, value in summary.items() if name.startswith(_SCORES)}
        self.rows = self.rows.extended(row)
        fixed, columns = inheritance.fixed_agents(self._config, team), self.rows.columns()
        sides = {agent: side for side, own in team.sides.items() for agent in own}
        pairs = zip(team.agents, team.roles, strict=True)
        roles = [sides.get(agent, role) for agent, role in pairs if agent not in fixed]
        scores = np.mean([columns[f"reward_per_episode_{role}"] for role in roles], 0)
        return bool(scores[-1] >= scores.max())

    def close(self) -> None:
        if self._arena:
            self._arena.close()

    def _open(self) -> Arena:
        settings, policy = (
            self._config.of(EnvSettings).replace(global_state=False),
            self._loop.policy,
        )
        if not (self._loop.env.compiled or settings.workers):
            # A simulator may be one per process, or draw from the process's own generator.
            settings = settings.replace(workers=1)
        exploring = [agent for agent, seat in policy.seats.items() if seat.epsilon is not None]
        stored = policy.with_epsilon(0.0, exploring)
        given = settings, stored, self._config.eval_episodes, "the run"
        if policy.team.zero_sum and not self._config.fixed_role:
            return Duels(*given, self._opponent)
        return Arena(*given)
