"""Quantizing an array where it lives, with `kernels/quantize.hip`."""

from __future__ import annotations

import struct
from functools import lru_cache
from typing import NamedTuple

from ..formats import DType, Format, float_format, format_of
from ..formats.packing import packed_bytes
from ..kernel import Kernel
from ..tensor import Form, View
from ..tensor.layouts import dense_strides
from .blocks import Scaling, block_counts
from .blockwise import Runs, plan_by_blocks, plan_runs
from .builtin import builtin_kernel, launch

# As in quantize.hip and scaling.h.
_THREADS = 256
_RULE = struct.Struct("<2Q7d")
# A thread has registers for this many runs, of these lengths.
_MOST_TURNS, _HELD_LENGTHS = 2, (32, 16, 8)
# So few that a thread's set-up serves many runs, and so many that the processors end together.
_BLOCKS_PER_PROCESSOR = 128


class Kernels(NamedTuple):
    """The template arguments that they have in common."""

    input: str
    width: int
    rule: str

    @classmethod
    def of(cls, given: DType, scaling: Scaling, width: int, has_global_scale: bool) -> Kernels:
        formats = f"{scaling.element.kernel_type}, {scaling.scale.kernel_type}"
        rule = f"hipval::Scaling<{formats}, hipval::ScaleRule::{scaling.rule}, {int(has_global_scale)}>"
        return cls(float_format(given).kernel_type, width, rule)

    def one_pass(self, runs: Runs, runs_of_block: int) -> Kernel:
        team = _team_for(runs_of_block)
        shape = team, -(-runs_of_block // team)
        return _kernel("quantize_blocks", self.input, self.width, *shape, self.rule, runs.kernel_type)

    def three_passes(self, runs: Runs, first_runs: Runs) -> tuple[Kernel, ...]:
        return (
            _kernel("find_maxima", self.input, first_runs.kernel_type),
            _kernel("choose_scales", self.rule),
            _kernel("quantize_elements", *self, runs.kernel_type),
        )


class _Plan(NamedTuple):
    elements: Form
    scales: Form
    kernels: tuple[Kernel, ...]
    runs: Runs
    #: Those of a pass that only finds the maxima, if one is needed.
    first_runs: Runs | None


def kernel_can_quantize(x: View, element: Format) -> bool:
    given = format_of(x.dtype)
    is_plain = given is not None and 16 <= given.bits <= 32 and x.address % x.dtype.itemsize == 0
    return is_plain and element.bits <= 8 and x.size > 0


def quantize_with_kernel(x: View, scaling: Scaling, packed: bool) -> tuple[View, View] | None:
    """None if a block is not finite, or its scale does not fit."""
    device, factor = x.device, scaling.global_scale
    plan = _plan(x.form, scaling._replace(global_scale=1.0), factor != 1, packed)
    runs, first_runs, blocks = plan.runs, plan.first_runs, plan.scales.size
    is_merged = plan.elements.bits < 8 and not runs.has_contiguous_target
    elements = plan.elements.allocated(device, zeroed=is_merged)
    scales = plan.scales.allocated(device, zeroed=False)
    # A word that says whether x is refused, and then a maximum for each block.
    _memory, refusal = device.allocate(4 * (1 + blocks if first_runs else 1), zeroed=True)
    maxima = refusal + 4
    grids = [(each.eps, each.min_normal, each.max) for each in (scaling.element, scaling.scale)]
    rule = _RULE.pack(scales.address, refusal, factor, *grids[0], *grids[1])

    def run(kernel: Kernel, threads: int, *arguments: object) -> None:
        grid = min(-(-threads // _THREADS), _BLOCKS_PER_PROCESSOR * device.processors)
        launch(kernel, device, grid, _THREADS, *arguments)

    if first_runs:
        find_maxima, choose_scales, quantize_elements = plan.kernels
        run(find_maxima, first_runs.total, x.address, maxima, first_runs.packed)
        run(choose_scales, blocks, maxima, blocks, rule)
        run(quantize_elements, runs.total, x.address, maxima, elements.address, rule, runs.packed)
    else:
        runs_of_block = runs.total // blocks
        arguments = (x.address, elements.address, rule, runs.packed, blocks, runs_of_block)
        run(plan.kernels[0], blocks * _team_for(runs_of_block), *arguments)
    return None if any(device.read_later(refusal, 4)()) else (elements, scales)


@lru_cache(maxsize=256)
def _plan(x: Form, scaling: Scaling, has_global_scale: bool, packed: bool) -> _Plan:
    element, blocks = scaling.element, scaling.blocks
    width = element.bits if packed else 8
    rows = dense_strides(x.shape[:-1], 8 * packed_bytes(x.shape[-1], width))
    elements = Form(View.dense_form(x.shape, element.dtype)._replace(bit_strides=(*rows, width), bits=width))
    scales = View.dense_form(block_counts(x.shape, blocks), scaling.scale.dtype)
    kernels, arrays = Kernels.of(x.dtype, scaling, width, has_global_scale), (x, elements, scales, blocks)
    for length in _HELD_LENGTHS:
        runs = plan_by_blocks(*arrays, length)
        if runs and (runs_of_block := runs.total // scales.size) <= _MOST_TURNS * _THREADS:
            return _Plan(elements, scales, (kernels.one_pass(runs, runs_of_block),), runs, None)
    length = 8 if blocks[-1] % 16 or x.shape[-1] % 16 else 16
    # Adjacent elements mostly share a maximum, and then need one atomic between them.
    runs, first_runs = plan_runs(*arrays, length), plan_runs(*arrays, length, "adjacent")
    return _Plan(elements, scales, kernels.three_passes(runs, first_runs), runs, first_runs)


def _team_for(runs_of_block: int) -> int:
    return min(1 << (runs_of_block - 1).bit_length(), _THREADS)


def _kernel(name: str, *template_arguments: object) -> Kernel:
    return builtin_kernel("quantize.hip", name, *template_arguments)
