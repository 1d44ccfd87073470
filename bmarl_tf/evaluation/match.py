"""Who plays, and where, when a run is evaluated."""

import dataclasses
import math
from typing import Any

from bmarl_tf.config import Config
from bmarl_tf.envs.settings import EnvSettings
from bmarl_tf.errors import UserError
from bmarl_tf.networks.policy import Policy
from bmarl_tf.run import Run, require_run
from bmarl_tf.state import under
from bmarl_tf.storage.policies import load_policy
from mpe_envs import catalog

_OUTSIDE_EPISODES, _BUNDLED_EPISODES = 100, 1000


@dataclasses.dataclass(frozen=True)
class Match:
    """`other_role` is played by `other_run`, and `random_role` at random.

    In a zero-sum game with neither role, the run takes each side in turn against an `opponent`.
    """

    run: Run
    greedy: bool = False
    random_role: str = ""
    other_run: Run | None = None
    other_role: str = ""
    env: Any = None  # This and the rest are the run's own, if None.
    env_kwargs: dict[str, Any] | None = None
    observation_noise: float | None = None
    action_drop: float | None = None
    workers: int | None = None

    @classmethod
    def of(cls, run: Run, lineup: dict[str, Any]) -> "Match":
        """Checks what a user gave."""
        names = [field.name for field in dataclasses.fields(cls)][1:]
        for name in lineup.keys() - names:
            raise UserError(
                f"{catalog.unknown('keyword', name, names)} It takes {', '.join(names)}."
            )
        require_run("run", run)
        require_run("other_run", lineup.get("other_run") or run)
        return cls(run, **lineup)

    def policy(self) -> Policy:
        team, policy = self.run.team, self.run.team_policy
        if bool(self.other_run) != bool(self.other_role) and not self.is_duel:
            raise UserError("other_run and other_role go together: a run, and the role it plays")
        if self.other_run and self.other_role:
            self.other_run.team.require_fit(team, self.other_run.path)
            swapped = team.members(self.other_role, "other_role")
            policy = policy.with_seats(self.other_run.team_policy, swapped)
        if self.greedy:
            policy = policy.with_epsilon(0.0, team.agents)
        if self.random_role:
            policy = policy.with_epsilon(1.0, team.members(self.random_role, "random_role"))
        return policy

    @property
    def is_duel(self) -> bool:
        chosen = self.other_role or self.random_role or self.run.config.fixed_role
        return self.run.team.zero_sum and not chosen

    def opponent(self) -> Policy | None:
        """That of `other_run`, or the one that training was scored against; None is chance."""
        found, kept = None, under("opponent", self.run.state)
        if self.other_run:
            self.other_run.team.require_fit(self.run.team, self.other_run.path)
            found = self.other_run.team_policy
        elif kept:
            found = load_policy(kept, self.run.config.encoder)
        return found.with_epsilon(0.0, found.team.agents) if found and self.greedy else found

    def usual_episodes(self) -> int:
        outside = Config(env=self.env or self.run.config.env).outside
        return _OUTSIDE_EPISODES if outside else _BUNDLED_EPISODES

    def env_settings(self, for_critic: bool = False) -> EnvSettings:
        """No process gets more copies than in training, as a simulator may be one per process."""
        own = self.run.config
        place = Config(env=self.env or own.env)
        names = [
            "common_reward",
            "reward_noise",
            "reward_spikes",
            "observation_noise",
            "action_drop",
        ]
        if place.outside and own.outside:
            names += [
                "env_kwargs",
                "action_bins",
                "factored_actions",
                "max_episode_steps",
                "workers",
            ]
        settings = {k: getattr(own, k) for k in names + ["env_kwargs"] * (place.env == own.env)}
        settings |= {
            k: v for k, v in vars(self).items() if k in EnvSettings.declared() and v is not None
        }
        config = Config(**settings | {"env": place.env})
        per_process = math.ceil(own.num_envs / (own.workers or 1))
        copies, with_state = per_process * (config.workers or 1), for_critic and own.global_state
        return config.of(EnvSettings).replace(num_envs=copies, global_state=with_state)
