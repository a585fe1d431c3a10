"""Cutting an array into boxes, so that the work on each fits a cache or a budget of memory."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence
from typing import Any, TypeAlias

Piece: TypeAlias = tuple[slice, ...]

# A GPU multiplies matrices a third faster if their sides are multiples of this.
_UNIT = 64


def pieces(shape: Sequence[int], limit: int) -> Iterator[Piece]:
    """Boxes of at most `limit` elements, or of one, with the last axes kept whole. There is always one."""
    spans = []
    for size in reversed(shape):
        size = max(size, 1)
        count = -(-size // max(limit, 1))
        step = -(-size // count)
        if (aligned := -(-step // _UNIT) * _UNIT) <= limit:
            step = aligned
        spans.append([slice(start, min(start + step, size)) for start in range(0, size, step)])
        limit = 1 if count > 1 else limit // size
    return itertools.product(*reversed(spans))


def part_of(array: Any, piece: Piece) -> Any:
    """What `piece` covers of something that broadcasts against the whole, still not broadcast."""
    spans = piece[len(piece) - len(array.shape) :]
    key = tuple(slice(None) if size == 1 else span for size, span in zip(array.shape, spans, strict=True))
    return array[key] if key else array
