"""The environments, each with its own defaults. They need benchmarks/spaces/requirements.txt."""

from typing import Any

import pettingzoo
from pettingzoo.utils import aec_to_parallel

_DRAWN = {"render_mode": "rgb_array"}  # Without it these games do not draw what agents see.


def half_cheetah(**kwargs: Any) -> pettingzoo.ParallelEnv:
    from gymnasium_robotics import mamujoco_v1

    return mamujoco_v1.parallel_env("HalfCheetah", "2x3", **kwargs)


def pistonball(**kwargs: Any) -> pettingzoo.ParallelEnv:
    """Each piston's tall, narrow view keeps its proportions."""
    return _from_pixels(pettingzoo.make("aec", "butterfly/pistonball", **_DRAWN | kwargs), 16, 60)


def cooperative_pong(**kwargs: Any) -> pettingzoo.ParallelEnv:
    """Each action lasts four frames, as is usual on Atari."""
    import supersuit

    env = pettingzoo.make("aec", "butterfly/cooperative_pong", **_DRAWN | kwargs)
    return _from_pixels(supersuit.frame_skip_v0(env, 4), 84, 84)


def _from_pixels(env: pettingzoo.AECEnv, width: int, height: int) -> pettingzoo.ParallelEnv:
    """The blue channel, resized, with the last three frames stacked."""
    import supersuit

    env = supersuit.resize_v1(supersuit.color_reduction_v0(env, "B"), width, height, True)
    return aec_to_parallel(supersuit.frame_stack_v1(env, 3))
