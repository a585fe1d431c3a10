"""Planning how a formula's kernel visits its arrays. Fills in `formula.h` and `reduction.h`."""

from __future__ import annotations

import math
import struct
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple, TypeAlias

#: As in formula.h.
THREADS = 256

# Axes are padded to one of these counts, so that a new shape seldom needs a new kernel.
_RANKS, _TERM_RANKS = (2, 5), (1, 2)
# Enough terms for a thread to be worth merging its result, and so few that rounding does not pile up.
_LEAST_TERMS, _MOST_TERMS = 16, 4096
_BLOCKS_PER_PROCESSOR = 16
# Threads that read neighbouring rows, where those lie closer together than a row's terms.
_MOST_NEIGHBOURS = 32

#: The shape and the strides of each array, which broadcasts against the formula's shape.
Arrays: TypeAlias = tuple[tuple[tuple[int, ...], tuple[int, ...]], ...]


class Reducing(NamedTuple):
    rank: int
    term_rank: int
    axes: bytes
    #: A row that is cut into several parts has one result for each.
    parts: int
    team_size: int
    teams: bytes


@lru_cache(maxsize=4096)
def element_wise(shape: tuple[int, ...], order: tuple[int, ...], arrays: Arrays) -> tuple[int, bytes]:
    """The rank, and the table of axes."""
    axes = _padded(_merged(shape, order, arrays), _RANKS, len(arrays))
    return len(axes), _packed(axes)


@lru_cache(maxsize=4096)
def reducing(
    shape: tuple[int, ...], order: tuple[int, ...], kept: int, inputs: Arrays, outputs: int, processors: int
) -> Reducing:
    """For all but the first `kept` axes. An output has no gaps, and lies in `order` with the parts last."""
    term_axes, row_axes = (
        _merged(shape, [axis for axis in order if (axis < kept) == is_kept], inputs)
        for is_kept in (False, True)
    )
    rows, terms = math.prod(shape[:kept]), math.prod(shape[kept:])
    has_close_rows = next((axis for axis in reversed(order) if shape[axis] > 1), kept) < kept
    spacing = _power_of_two_below(min(row_axes[0][0], _MOST_NEIGHBOURS)) if has_close_rows else 1
    team_size = _power_of_two_below(min(terms // _LEAST_TERMS, THREADS // spacing))
    wanted_parts = -(-_BLOCKS_PER_PROCESSOR * processors * THREADS // (rows * team_size))
    turns = min(max(-(-terms // (wanted_parts * team_size)), 2 * _LEAST_TERMS), _MOST_TERMS)
    parts = max(-(-terms // (turns * team_size)), 1)

    step = 8 * parts
    for axis in row_axes:
        axis += [step] * outputs
        step *= axis[0]
    count = len(inputs) + outputs
    term_axes = _padded([axis + [0] * outputs for axis in term_axes], _TERM_RANKS, count)
    axes = [*term_axes, *_padded(row_axes, _RANKS, count), [parts] + [0] * len(inputs) + [8] * outputs]
    teams = struct.pack("<QQII", terms, turns * team_size, team_size, spacing)
    return Reducing(len(axes), len(term_axes), _packed(axes), parts, team_size, teams)


def _merged(shape: tuple[int, ...], order: Sequence[int], arrays: Arrays) -> list[list[int]]:
    """For each axis from the fastest, its size and the arrays' strides."""
    axes: list[list[int]] = []
    for axis in reversed(order):
        back = len(shape) - axis
        strides = [steps[-back] if len(sizes) >= back and sizes[-back] > 1 else 0 for sizes, steps in arrays]
        if axes and strides == [axes[-1][0] * step for step in axes[-1][1:]]:
            axes[-1][0] *= shape[axis]
        elif shape[axis] > 1:
            axes.append([shape[axis], *strides])
    return axes


def _padded(axes: list[list[int]], ranks: tuple[int, ...], arrays: int) -> list[list[int]]:
    rank = next((rank for rank in ranks if rank >= len(axes)), len(axes))
    return axes + [[1] + [0] * arrays] * (rank - len(axes))


def _packed(axes: list[list[int]]) -> bytes:
    return b"".join(struct.pack(f"<{len(axis)}q", *axis) for axis in axes)


def _power_of_two_below(number: int) -> int:
    """Or at it, and at least 1."""
    return 1 << max(number.bit_length() - 1, 0)
