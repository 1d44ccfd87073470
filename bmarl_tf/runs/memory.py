"""Refuses a run that cannot fit in memory, before anything large is allocated."""

import math

import psutil

from bmarl_tf.config import Config
from bmarl_tf.data.episodes import Team
from bmarl_tf.data.replay import replay_bytes
from bmarl_tf.errors import UserError


def replay_capacity(config: Config, team: Team) -> int:
    """`buffer_size` in episodes, rounded up to whole rounds."""
    per_round = config.num_envs * team.episode_length
    if config.buffer_size < per_round:
        raise UserError(
            f"buffer_size is {config.buffer_size}, but one round of {config.num_envs} episodes "
            f"(num_envs) is {per_round} transitions"
        )
    return math.ceil(config.buffer_size / per_round) * config.num_envs


def check(config: Config, team: Team, capacity: int) -> None:
    """Raises a UserError if replay and the learner need more than the machine has free."""
    free = psutil.virtual_memory().available
    left = free - replay_bytes(team, capacity)
    if left < 0:
        raise refusal(config, team, capacity, f"{_size(free)} is free")
    # A lower bound: the posterior's float64 systems, and a few layers of activations.
    width, rows = config.hidden_size, max(config.batch_size, config.refit_size)
    systems = 4 * 8 * team.size * team.actions * width**2
    activations = 4 * 4 * team.size * rows * max(width, config.encoder_size, team.obs_dim)
    if systems + activations > left:
        raise UserError(
            f"the learner needs at least {_size(systems + activations)} of memory, and replay "
            f"leaves {_size(left)}; lower hidden_size, batch_size, refit_size or buffer_size"
        )


def refusal(config: Config, team: Team, capacity: int, available: str) -> UserError:
    return UserError(
        f"a replay of {config.buffer_size:,} transitions needs "
        f"{_size(replay_bytes(team, capacity))} of memory, and {available}; lower buffer_size"
    )


def _size(count: int) -> str:
    return f"{count / 2**30:,.1f} GiB"
