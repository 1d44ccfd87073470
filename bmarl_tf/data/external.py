"""Plays a batch of whole episodes of an outside environment, with one actor call per step."""

import logging
from collections.abc import Callable

import numpy as np
import tensorflow as tf

from bmarl_tf.config import Config
from bmarl_tf.data.episodes import Episodes
from bmarl_tf.data.stress import Stress
from bmarl_tf.envs.copies import Copies, Recipe, Steps
from bmarl_tf.envs.workers import Workers
from bmarl_tf.models import categorical
from bmarl_tf.models.policy import Behaviour

_log = logging.getLogger(__name__)


def choose(
    behaviour: Behaviour,
    observation: tf.Tensor,
    legal: tf.Tensor,
    live: tf.Tensor,
    memory: tf.Tensor,
    uniform: tf.Tensor,
) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor]:
    """Actions and entropies [C, N], and memory [N, size, C], from the arrays of `Steps`.

    An agent that is not live gets action -1, and its memory stands still.
    """
    seen, allowed = (tf.transpose(values, [1, 2, 0]) for values in (observation, legal))
    log_policy, after = behaviour(seen, allowed, memory)
    action = tf.where(live, tf.transpose(categorical.sample(log_policy, uniform)), -1)
    memory = tf.where(tf.transpose(live)[:, None], after, memory)
    return action, tf.transpose(categorical.entropy(log_policy)), memory


class External:
    """`count` copies of the environment, in this process or in `config.workers` others."""

    def __init__(self, config: Config, count: int) -> None:
        recipe = Recipe(config.env, config.env_kwargs, config.action_bins, config.max_episode_steps)
        self.copies = (
            Workers(recipe, count, config.workers) if config.workers else Copies(recipe, count)
        )
        self.team = self.copies.team
        self._config, self._count = config, count
        self._warned = False
        self._choose = tf.function(choose, jit_compile=True, autograph=False)

    def play(
        self,
        behaviour: Behaviour,
        seed: tf.Tensor,
        played: int,
        watch: Callable[[], None] = lambda: None,
    ) -> tuple[Episodes, np.ndarray]:
        """As `rollout`, in NumPy, padded to the longest episode. `played` came before these."""
        count, team = self._count, self.team
        rng = np.random.default_rng(seed.numpy().view(np.uint32))
        numbers = range(played + 1, played + 1 + count)
        stress = Stress(self._config, team, seed)

        def noisy(steps: Steps, step: int) -> Steps:
            return steps._replace(observation=np.asarray(stress.observed(steps.observation, step)))

        steps = [noisy(self.copies.reset(numbers, rng.integers(2**31, size=count).tolist()), 0)]
        memory, moves = tf.zeros([team.size, behaviour.memory_size, count]), []
        while (now := steps[-1]).live.any():
            watch()
            uniform = rng.random((team.size, count), np.float32)
            *move, memory = self._choose(behaviour, *now[:3], memory, uniform)
            moves.append([values.numpy() for values in move])
            executed = np.asarray(stress.executed(moves[-1][0], now.legal, len(steps)))
            steps.append(noisy(self.copies.step(executed), len(steps)))
        observation, legal, _, reward, terminated, cut = (
            np.stack(values, 1) for values in zip(*steps, strict=True)
        )
        action, entropy = (np.stack(values, 1) for values in zip(*moves, strict=True))
        team.masks.update(self.copies.masks())
        if cut.any() and not self._warned:
            self._warned = True
            _log.warning(
                "an episode had not ended after %d steps and was truncated; "
                "max_episode_steps sets this limit",
                len(moves),
            )
        episodes = Episodes(observation, legal, np.int64(action), reward[:, 1:], terminated[:, 1:])
        return episodes, entropy

    def close(self) -> None:
        self.copies.close()
