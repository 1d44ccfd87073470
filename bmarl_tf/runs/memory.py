"""Refuses a run that cannot fit in memory, before anything large is allocated."""

import contextlib
from collections.abc import Iterator

import psutil
import tensorflow as tf

from bmarl_tf.config import Config
from bmarl_tf.data.episodes import episode_bytes
from bmarl_tf.envs.team import Team
from bmarl_tf.errors import UserError
from bmarl_tf.models.sharing import Sharing


@contextlib.contextmanager
def fitting(config: Config, team: Team) -> Iterator[int]:
    """Replay's capacity, to allocate within this block."""
    capacity, steps = config.replay_capacity(team.episode_length), team.episode_length
    row = episode_bytes(team, 1) - episode_bytes(team, 0)
    replay = capacity * (episode_bytes(team, steps) if steps else row)

    def refusal(available: str) -> UserError:
        return UserError(
            f"a replay of {config.buffer_size:,} transitions needs {_size(replay)} of memory, "
            f"and {available}; lower buffer_size"
        )

    free = psutil.virtual_memory().available
    if replay > free:
        raise refusal(f"{_size(free)} is free")
    if (learner := _learner_bytes(config, team)) > free - replay:
        raise UserError(
            f"the learner needs at least {_size(learner)} of memory, and replay leaves "
            f"{_size(free - replay)}; lower hidden_size, buffer_size, or a batch's or refit's size"
        )
    try:
        yield capacity
    except tf.errors.ResourceExhaustedError:
        raise refusal("the device has less") from None


def _learner_bytes(config: Config, team: Team) -> int:
    """A lower bound: the posterior's float64 systems, and a few layers of activations."""
    width, networks = config.hidden_size, Sharing(team, config.share_roles).networks
    systems = 4 * 8 * networks * team.actions * width**2 if config.head == "bayesian" else 0
    rows = config.batch_size or config.batch_episodes * (team.episode_length + 1)
    outputs = team.actions * (config.atoms or config.members or 1)
    widest = max(width, config.encoder_size or 0, team.obs_dim, outputs)
    return systems + 4 * 4 * team.size * max(rows, config.refit_size or 0) * widest


def _size(count: int) -> str:
    return f"{count / 2**30:,.1f} GiB"
