"""Scores a policy in a zero-sum game, where its return against itself is always 0."""

import numpy as np

from bmarl_tf.envs.settings import EnvSettings
from bmarl_tf.envs.team import Team
from bmarl_tf.evaluation.arena import ROWS, Arena
from bmarl_tf.networks.policy import Policy
from bmarl_tf.seeds import Purpose
from bmarl_tf.training.episodes import Records
from bmarl_tf.training.metrics import RATES
from bmarl_tf.training.rollout import Rollout


def lineups(policy: Policy, opponent: Policy | None) -> dict[str, Policy]:
    """For each side, the team in which it plays `policy`, and the rest `opponent` or chance."""
    team = policy.team
    others = policy.with_seats(opponent or policy.with_epsilon(1.0, team.agents), team.agents)
    return {side: others.with_seats(policy, own) for side, own in team.sides.items()}


def outcomes(records: Records, team: Team) -> Records:
    """Whether each side won and lost each episode: whether its return is above or below 0."""
    signs = dict(zip(RATES, (1, -1), strict=True))
    return {
        f"{name}_{side}": sign * records[f"reward/{side}"] > 0
        for name, sign in signs.items()
        for side in team.sides
    }


class Duels(Arena):
    """Plays its episodes once for each side.

    A record has each side's figures from the episode in which `policy` played that side.
    """

    def __init__(
        self,
        settings: EnvSettings,
        policy: Policy,
        episodes: int,
        run: object,
        opponent: Policy | None = None,
    ) -> None:
        super().__init__(settings, policy, episodes, run)
        teams = lineups(policy, opponent).items()
        self._rollouts = {side: Rollout(self.env, own, ROWS) for side, own in teams}

    def records(self, seed: int, purpose: Purpose) -> Records:
        team, played = self.env.team, {}
        for side, rollout in self._rollouts.items():
            self.rollout = rollout
            played[side] = super().records(seed, purpose)
        names = [name for name in played[side] if all(name in own for own in played.values())]
        records = {name: np.mean([own[name] for own in played.values()], 0) for name in names}
        for kind in ("reward", "steps"):
            own = {f"{kind}/{side}": played[side][f"{kind}/{side}"] for side in played}
            records |= {f"{kind}/{team.roles[0]}": sum(own.values())} | own
        records |= (by_side := outcomes(records, team))
        for name in RATES:
            records[name] = np.mean([by_side[f"{name}_{side}"] for side in played], 0)
        return records
