"""Returns along each agent's own turns. T counts rows, C copies and N agents.

A turn opens when an agent acts, and closes when it next acts or the episode ends. It collects the
rewards that come meanwhile, and the discount advances once per turn.
"""

import enum
from typing import NamedTuple

import tensorflow as tf


class Phase(enum.IntEnum):
    """Where an agent stands in a row."""

    ACTING = 0  # or it would act, but for truncation
    WAITING = 1  # for its open turn to close
    TERMINATED = 2  # its last turn is open for late rewards, but no value follows that
    UNSTARTED = 3  # it is yet to act in this episode


class Turns(NamedTuple):
    phase: tf.Tensor  # int32 [T + 1, C, N]
    discount: tf.Tensor  # [T, C, N]: from each row to the next
    trace: tf.Tensor  # [T, C, N]: the weight of the next row's return, against that of its value
    between: tf.Tensor  # int32 [C, N]: for the next call, the phase of one who does not act


def turns(
    between: tf.Tensor,
    present: tf.Tensor,
    final: tf.Tensor,
    terminated: tf.Tensor,
    *,
    gamma: float,
    td_lambda: float,
) -> Turns:
    """`present` [T + 1, C, N] and `final` [T + 1, C] include the row after `terminated`'s last."""
    final = tf.broadcast_to(final[..., None], present.shape)
    acting, waiting, ended, unstarted = map(int, Phase)

    def step(phase: tf.Tensor, row: tuple) -> tf.Tensor:
        phase = tf.where(row[0], waiting, phase)
        return tf.where(row[1], unstarted, tf.where(row[2] & (phase == waiting), ended, phase))

    later = tf.scan(step, (present[:-1], final[:-1], terminated), between)
    idle = tf.concat([between[None], later], 0)
    phase = tf.where(tf.where(final, idle == waiting, present), acting, idle)
    closes = (present | final)[1:]
    discount = tf.where(closes, gamma * tf.cast(later == waiting, tf.float32), 1.0)
    trace = tf.where(final[1:], 0.0, tf.where(closes, td_lambda, 1.0))
    return Turns(phase, discount, trace, later[-1])


def lambda_returns(
    reward: tf.Tensor, discount: tf.Tensor, trace: tf.Tensor, next_value: tf.Tensor
) -> tf.Tensor:
    """G = reward + discount · (trace · the next G + (1 − trace) · next_value). All are [T, ...].

    The last row bootstraps from its `next_value` alone.
    """

    def step(ahead: tf.Tensor, row: tuple) -> tf.Tensor:
        return row[0] + row[1] * ahead

    own = reward + discount * (1 - trace) * next_value
    return tf.scan(step, (own, discount * trace), next_value[-1], reverse=True)
