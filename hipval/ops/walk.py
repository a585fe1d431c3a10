"""Planning how a kernel visits three strided arrays. Fills in the structs of `kernels/walk.h`."""

from __future__ import annotations

import math
import struct
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

#: Below this many items, the kernels' loop counters and fast division work in 32 bits.
NARROW_INDEX_LIMIT = 2**31


class Axis(NamedTuple):
    """The side array has one item for every `block` positions. Each stride is in its array's own unit."""

    size: int
    block: int
    source: int
    target: int
    side: int


class Walk(NamedTuple):
    #: The neighbouring elements that make one work item.
    length: int
    rank: int
    items: int
    packed: bytes

    @property
    def index_type(self) -> str:
        return "hipval::u32" if self.items < NARROW_INDEX_LIMIT else "hipval::u64"


@lru_cache(maxsize=256)
def plan_walk(axes: tuple[Axis, ...], length: int, source_step: int, source_alignment: int) -> Walk:
    """Items of `length` elements if they are neighbours that share a side item, and otherwise of one.

    Neighbours are `source_step` apart in the source and 1 apart in the target. An item must start at a
    multiple of `source_alignment` in the source, and of `length` in the target.
    """
    first, *rest = _simplified(axes)
    if (
        (first.source, first.target) == (source_step, 1)
        and first.size % length == 0
        and first.block % length == 0
        and all(axis.source % source_alignment == 0 and axis.target % length == 0 for axis in rest)
    ):
        first = Axis(first.size // length, first.block // length, source_step * length, length, first.side)
    else:
        length = 1
    ordered = [first, *rest]
    count = math.prod(axis.size for axis in ordered)
    records = (_divisor(axis.size) + _divisor(axis.block) + struct.pack("<3q", *axis[2:]) for axis in ordered)
    return Walk(length, len(ordered), count, struct.pack("<Q", count) + b"".join(records))


def _simplified(axes: Sequence[Axis]) -> list[Axis]:
    """As few axes as describe the same walk, with the target's fastest first so that writes coalesce."""
    merged: list[Axis] = []
    for axis in sorted(
        (axis for axis in axes if axis.size > 1), key=lambda axis: abs(axis.target) or math.inf
    ):
        if axis.block >= axis.size or axis.side == 0:
            axis = axis._replace(block=axis.size, side=0)
        if merged and (joined := _joined(merged[-1], axis)):
            merged[-1] = joined
        else:
            merged.append(axis)
    return merged or [Axis(1, 1, 0, 0, 0)]


def _joined(inner: Axis, outer: Axis) -> Axis | None:
    if (outer.source, outer.target) != (inner.size * inner.source, inner.size * inner.target):
        return None
    size = inner.size * outer.size
    if inner.block == inner.size:
        return inner._replace(size=size, block=inner.size * outer.block, side=outer.side)
    blocks, remainder = divmod(inner.size, inner.block)
    if remainder == 0 and outer.block == 1 and outer.side == blocks * inner.side:
        return inner._replace(size=size)
    return None


def _divisor(value: int) -> bytes:
    shift = min((value - 1).bit_length(), 31)
    multiplier = ((1 << 32 + shift) // value + 1) % 2**32  # Unused where `value` needs a wide index.
    return struct.pack("<QII", value, multiplier, shift)
