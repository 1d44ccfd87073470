"""What random play of a Python environment's first copy shows of it, before training."""

from collections.abc import Iterator

import numpy as np

from bmarl_tf.envs.copies import Copies, Steps
from bmarl_tf.envs.workers import Workers

_STEPS, _STACKED_FRAMES = 20, 4
# A game is zero-sum after this many rewarded steps that sum to 0, or after two of them in all the
# steps that it is given. A board game may take hundreds of turns, and end in a draw.
_ZERO_SUM_PROOF, _ZERO_SUM_STEPS, _ZERO_SUM_TURNS = 30, 300, 10_000


def repeatable(copies: Copies | Workers, count: int) -> bool:
    """Whether the same seeds and actions give the same course twice."""

    def course() -> list[bytes]:
        steps = _at_random(copies, count, _STEPS)
        return [now.observation[0].tobytes() + now.reward[0].tobytes() for now in steps]

    return course() == course()


def is_still(copies: Copies | Workers, count: int) -> bool:
    """Whether observations stay the same, but for a stack of frames that fills."""
    seen = {now.observation[0].tobytes() for now in _at_random(copies, count, _STEPS)}
    return len(seen) <= _STACKED_FRAMES


def is_zero_sum(copies: Copies | Workers, count: int) -> bool:
    most, rewarded = _ZERO_SUM_TURNS if copies.team.turn_based else _ZERO_SUM_STEPS, 0
    for now in _at_random(copies, count, most):
        if abs(now.reward[0].sum()) > 1e-5 * (size := np.abs(now.reward[0]).sum()):
            return False
        if (rewarded := rewarded + bool(size)) == _ZERO_SUM_PROOF:
            break
    return rewarded > 1


def _at_random(copies: Copies | Workers, count: int, steps: int) -> Iterator[Steps]:
    """The same play at each call. The other copies of `count` stay as they are."""
    rng, team = np.random.default_rng(0), copies.team
    action = np.full((count, team.size, 1 + team.components), -1, np.float32)
    now, episode = None, np.zeros(count, int)
    for _ in range(steps):
        seeds = np.full(count, -1)
        if now is None or now.final[0]:
            seeds[0], episode = rng.integers(2**31), episode + 1
        yield (now := copies.step(action, seeds, episode))
        scores = now.legal[0] * (1 + rng.random(now.legal[0].shape))
        action[0, :, 0] = np.where(now.present[0], 0 if team.components else scores.argmax(1), -1)
        for row, own, spaces in zip(action[0], scores, team.spaces, strict=True):
            if team.components:
                options = np.split(own, np.cumsum(spaces.actions.choices, dtype=int))[:-1]
                row[1:] = rng.normal(size=team.components)
                row[1 : 1 + len(options)] = [each.argmax() for each in options]
