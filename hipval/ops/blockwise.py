"""Planning the runs in which a kernel visits a block-scaled array. Fills in `kernels/blockwise.h`."""

from __future__ import annotations

import struct
from typing import NamedTuple

from ..tensor import Form
from .walk import Axis, index_type, packed_axis, packed_walk, run_alignment, simplified

# Each thread of a turned run reads from a row of its own, so it should use more of what the cache fetches.
_TURNED_LENGTHS = (16, 8)
# The shortest line for each length of run. Long runs share the cost of finding their start, but on a short
# line they mostly overlap.
_LEAST_LINES = {16: 512, 8: 64, 1: 1}


class Runs(NamedTuple):
    pattern: str
    length: int
    rank: int
    total: int
    #: The largest number that the kernel's counters must hold.
    reach: int
    packed: bytes

    @property
    def kernel_type(self) -> str:
        fields = (f"hipval::Pattern::{self.pattern}", self.length, self.rank, index_type(self.reach))
        return f"hipval::Blockwise<{', '.join(map(str, fields))}>"

    @property
    def has_contiguous_target(self) -> bool:
        return self.pattern in ("one_scale", "contiguous")


def plan_runs(
    source: Form, target: Form, scales: Form, blocks: tuple[int, ...], length: int, otherwise: str = "spread"
) -> Runs:
    """The fastest pattern that fits. `length` is for runs that are contiguous on both sides."""
    axes = _axes(source, target, scales, blocks)
    if _are_contiguous(source, target, axes, length):
        return _runs("contiguous" if axes[0].block % length else "one_scale", length, axes, 0)
    for turned_length in _TURNED_LENGTHS:
        for along in range(1, len(axes)):
            if _is_contiguous(source, "source", axes, along, turned_length):
                axes.insert(1, axes.pop(along))
                return _runs("turned", turned_length, axes, 1)
    return _runs(
        otherwise, next(each for each, least in _LEAST_LINES.items() if axes[0].size >= least), axes, 0
    )


def plan_by_blocks(
    source: Form, target: Form, scales: Form, blocks: tuple[int, ...], length: int
) -> Runs | None:
    """Contiguous runs, block after block. None if the arrays have no such runs, or have a short block."""
    axes = _axes(source, target, scales, blocks)
    is_even = not axes[0].block % length and not any(axis.size % axis.block for axis in axes)
    if not (is_even and _are_contiguous(source, target, axes, length)):
        return None
    inner = [axis._replace(size=axis.block, side=0) for axis in axes]
    outer = [
        Axis(axis.size // axis.block, 1, axis.block * axis.source, axis.block * axis.target, axis.side)
        for axis in axes
    ]
    return _runs("one_scale", length, [axis for axis in (*inner, *outer) if axis.size > 1], 0)


def _axes(source: Form, target: Form, scales: Form, blocks: tuple[int, ...]) -> list[Axis]:
    # `strides` refuses steps that are not whole elements, which only a packed stream's rows may take.
    bit_strides = [
        each.bit_strides if each.bits < 8 else [step * each.bits for step in each.strides]
        for each in (source, target)
    ]
    return simplified(tuple(map(Axis, source.shape, blocks, *bit_strides, scales.strides)))


def _are_contiguous(source: Form, target: Form, axes: list[Axis], length: int) -> bool:
    return _is_contiguous(source, "source", axes, 0, length) and _is_contiguous(
        target, "target", axes, 0, length
    )


def _is_contiguous(form: Form, side: str, axes: list[Axis], along: int, length: int) -> bool:
    steps = [getattr(axis, side) for axis in axes]
    if steps.pop(along) != form.bits or axes[along].size % length:
        return False
    return not any(each % run_alignment(form.bits, length) for each in (form.bit_address, *steps))


def _runs(pattern: str, length: int, axes: list[Axis], along: int) -> Runs:
    line = axes[along]
    # `advance` leads along the line to the next run, and `spacing` to a run's next element.
    if pattern == "spread":
        # The runs overlap instead of ending short, which spares the kernel a test for each element.
        advance, spacing = 1, line.size // length
        count = line.size - (length - 1) * spacing
    else:
        advance, spacing, count = length, 1, -(-line.size // length)
    block, side = (line.block // length, line.side) if pattern == "one_scale" else (count, 0)
    starts = list(axes)
    starts[along] = Axis(count, block, advance * line.source, advance * line.target, side)
    total, walk = packed_walk(starts)
    steps = packed_axis(line._replace(source=spacing * line.source, target=spacing * line.target))
    farthest_scale = abs(line.side) * (line.size // line.block)
    reach = total if pattern == "one_scale" else max(total, line.size, farthest_scale)
    return Runs(pattern, length, len(axes), total, reach, walk + steps + struct.pack("<Q", spacing))
