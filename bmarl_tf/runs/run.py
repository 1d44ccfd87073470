"""A trained run, ready to act."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
import numpy.typing as npt
import tensorflow as tf

from bmarl_tf.config import Config
from bmarl_tf.data.rollout import make_env, team_of
from bmarl_tf.errors import UserError
from bmarl_tf.models import categorical
from bmarl_tf.models.policy import Policy
from bmarl_tf.runs.checkpoints import Arrays
from bmarl_tf.runs.metrics import Metrics
from bmarl_tf.seeds import Purpose, derive
from mpe_envs import catalog


class Run:
    """A run's policies, settings and metrics, as of one checkpoint."""

    def __init__(self, path: Path, config: Config, state: Arrays) -> None:
        self.path = path
        self.config = config
        self.episode = int(state["episode"])
        self.team = team_of(make_env(config, 1))
        self.policy = Policy(config, self.team)
        for name, variable in self.policy.variables().items():
            variable.assign(state[name])

        metrics = Metrics(self.team.role_names, config.log_every)
        metrics.restore(state)
        rows = metrics.rows + metrics.remainder(float(state["seconds"]))
        columns = np.reshape(rows, (-1, len(metrics.columns))).T
        self.metrics: dict[str, np.ndarray] = dict(zip(metrics.columns, columns, strict=True))
        self._calls = 0

    def act(
        self, observations: Mapping[str, npt.ArrayLike], greedy: bool = False
    ) -> dict[str, int]:
        """An action for each agent given, drawn from its policy unless `greedy`."""
        team = self.team
        padded = np.zeros((team.size, team.obs_dim, 1), np.float32)
        for agent, observation in observations.items():
            if agent not in team.agents:
                raise UserError(catalog.unknown("agent", str(agent), team.agents))
            index, values = team.agents.index(agent), np.asarray(observation, np.float32)
            size = team.obs_dims[index]
            if values.shape != (size,):
                raise UserError(f"{agent}'s observation has shape {values.shape}, not {(size,)}")
            if not np.isfinite(values).all():
                raise UserError(f"{agent}'s observation is not finite")
            padded[index, :size, 0] = values
        self._calls += 1
        seed = derive(self.config.seed, Purpose.ACT, self._calls)
        actions = self._act(padded, seed, greedy).numpy()
        return {agent: int(actions[team.agents.index(agent), 0]) for agent in observations}

    @tf.function(jit_compile=True, autograph=False)
    def _act(self, observation: tf.Tensor, seed: tf.Tensor, greedy: bool) -> tf.Tensor:
        log_policy = self.policy(observation, self.team.real_actions[..., None])
        uniform = tf.random.stateless_uniform([self.team.size, 1], seed)
        return categorical.sample(categorical.greedy(log_policy) if greedy else log_policy, uniform)
