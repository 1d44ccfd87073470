"""Tensor operations that the grid worlds share, written for XLA on a CPU.

A cell is a (row, column). A board is a set of cells as int32 [rows, batch], in which bit c of
row r stands for cell (r, c). One instruction then serves a whole row in many worlds.
"""

import functools
from collections.abc import Callable, Sequence

import numpy as np
import tensorflow as tf

shift_left, shift_right = tf.bitwise.left_shift, tf.bitwise.right_shift
_UNROLLED = 8


def as_int(values: tf.Tensor) -> tf.Tensor:
    """bool -> int32."""
    return tf.cast(values, tf.int32)


def total(values: tf.Tensor, axis: int = 0) -> tf.Tensor:
    """The sum over `axis`, or the count for booleans."""
    values = as_int(values) if values.dtype == tf.bool else values
    # XLA's reduction over a few rows is far slower than adding them.
    if values.shape[axis] <= _UNROLLED:
        return tf.add_n(tf.unstack(values, axis=axis))
    return tf.reduce_sum(values, axis)


def largest(values: tf.Tensor, axis: int = 0) -> tf.Tensor:
    """The maximum over `axis`."""
    if values.shape[axis] <= _UNROLLED:
        return functools.reduce(tf.maximum, tf.unstack(values, axis=axis))
    return tf.reduce_max(values, axis)


def stored(values: tf.Tensor) -> tf.Tensor:
    """`values` unchanged, but computed once and kept in memory.

    XLA fuses cheap arithmetic into whatever broadcasts its result, and so repeats it for every
    copy. It does not do that with a gather.
    """
    return tf.gather(values, np.arange(values.shape[0], dtype=np.int32))


def lookup(table: Sequence[int], index: tf.Tensor) -> tf.Tensor:
    """`table[index]` for a short table, without a gather. It is 0 outside the table."""
    return tf.add_n([value * as_int(index == i) for i, value in enumerate(table) if value])


def unpack_bits(words: Sequence[tf.Tensor], fields: Sequence[tuple[int, int, int]]) -> tf.Tensor:
    """int32 [agents, batch] each -> int32 [batch, agents, fields].

    A field is (word, first bit, number of bits). Moving the batch to the front is slow for
    each value, so observations cross over as a few words.
    """
    word, first, length = np.array(fields, np.int32).T
    columns = [tf.transpose(stored(values))[..., None] for values in words]
    spread = columns[0]
    for number, column in enumerate(columns[1:], 1):
        spread = tf.where(word == number, column, spread)
    return shift_right(spread, first) & (2**length - 1)


def to_board(grid: np.ndarray) -> np.ndarray:
    """bool [rows, columns] -> int32 [rows]."""
    return (grid @ (1 << np.arange(grid.shape[1]))).astype(np.int32)


def from_board(board: np.ndarray, columns: int) -> np.ndarray:
    """int32 [rows] -> bool [rows, columns]."""
    return (board[:, None] >> np.arange(columns)) & 1 == 1


def board_of(row: tf.Tensor, column: tf.Tensor, where: tf.Tensor, rows: int) -> tf.Tensor:
    """Distinct cells [n, batch], of which those `where` is true count -> board [rows, batch]."""
    bits = shift_left(as_int(where), column)
    return total(tf.where(row[:, None] == tf.range(rows)[:, None], bits[:, None], 0))


def row_of(board: tf.Tensor, row: tf.Tensor) -> tf.Tensor:
    """Rows [..., batch] of a board; empty for a row off the grid."""
    rows, batch = board.shape
    index = tf.clip_by_value(row, 0, rows - 1) * batch + tf.range(batch)
    return tf.where((row >= 0) & (row < rows), tf.gather(tf.reshape(board, [-1]), index), 0)


def contains(board: tf.Tensor, row: tf.Tensor, column: tf.Tensor) -> tf.Tensor:
    """Whether cells [..., batch] are in a board."""
    return shift_right(row_of(board, row), column) & 1 == 1


def _count_bits(words: tf.Tensor) -> tf.Tensor:
    return tf.cast(tf.raw_ops.PopulationCount(x=words), tf.int32)


def choose_cell(board: tf.Tensor, uniform: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    """One of a board's cells, each as likely: `uniform` [batch] in [0, 1) -> row, column."""
    return _unpack_choice(_choice(board, uniform))[:2]


def _unpack_choice(choice: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor]:
    return shift_right(choice, 5) & 31, choice & 31, shift_right(choice, 10)


def _choice(board: tf.Tensor, uniform: tf.Tensor) -> tf.Tensor:
    """A row, a column and the board's size in one number, which XLA then computes only once."""
    words = tf.unstack(board)
    ends = [_count_bits(words[0])]
    for word in words[1:]:
        ends.append(ends[-1] + _count_bits(word))
    count = ends[-1]
    wanted = tf.cast(uniform * tf.cast(count, tf.float32), tf.int32)
    row, chosen, skipped = tf.zeros_like(count), words[0], tf.zeros_like(count)
    for end, word in zip(ends, words[1:], strict=False):
        later = end <= wanted
        row += as_int(later)
        chosen, skipped = tf.where(later, word, chosen), tf.where(later, end, skipped)
    # Bisection for the last column that has no more than the wanted number of cells before it.
    column = tf.zeros_like(count)
    for stride in (16, 8, 4, 2, 1):
        before = _count_bits(chosen & (shift_left(1, column + stride) - 1))
        column += stride * as_int(before <= wanted - skipped)
    return stored(count * 2**10 + row * 2**5 + column)


def place(
    free: tf.Tensor, uniform: tf.Tensor, footprint: Sequence[int] = (0b00100,)
) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor, tf.Tensor]:
    """Puts n things on free cells in turn: board, `uniform` [n, batch] in [0, 1).

    Each takes `footprint` out of the board: five columns centred on it, as bits, for its own
    row and then for the rows 1, 2, ... above and below. Returns the row, the column and the
    number of cells there were to choose from, [n, batch] each, and the board that is left. Where
    that number is 0, the cell means nothing.
    """

    def one(i: tf.Tensor, free: tf.Tensor, choices: tf.TensorArray) -> tuple:
        choice = _choice(free, uniform[i])
        row, column, _ = _unpack_choice(choice)
        away = tf.abs(tf.range(free.shape[0])[:, None] - row)
        # Shifted as unsigned, because on the widest grids a bit passes through the sign's place.
        taken = shift_left(*(tf.cast(x, tf.uint32) for x in (lookup(footprint, away), column)))
        return i + 1, free & ~tf.cast(shift_right(taken, 2), tf.int32), choices.write(i, choice)

    count = uniform.shape[0]
    loop = (0, free, tf.TensorArray(tf.int32, count, element_shape=uniform.shape[1:]))
    _, free, choices = tf.while_loop(lambda i, *_: i < count, one, loop)
    return *_unpack_choice(choices.stack()), free


def repeat(times: int, update: Callable[[tf.Tensor], tf.Tensor], value: tf.Tensor) -> tf.Tensor:
    """Applies `update` to `value` so many times, in a loop that compiles once."""
    return tf.while_loop(lambda i, _: i < times, lambda i, x: (i + 1, update(x)), (0, value))[1]
