"""Running a program as one generated kernel."""

from __future__ import annotations

import math
import struct
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any

from ..kernel import Kernel
from ..ops.builtin import launch
from ..runtime import Device
from . import layout
from .arrays import Codes, empty
from .hip_source import element_wise_source, reducing_source
from .job import Job
from .program import Reduction

# A grid on AMD has fewer than 2^32 threads.
_MOST_THREADS = 2**31


def evaluate(job: Job, into: Sequence[Any] | None) -> Any:
    program, leaves, shape, order, device = job
    results = into or [empty(shape, order, device) for _ in program.outputs]
    if count := math.prod(shape):
        inputs, numbers, dtypes = _by_kind(leaves)
        arrays = [*inputs, *results]
        rank, axes = layout.element_wise(shape, order, _forms(arrays))
        kernel = formula_kernel(element_wise_source, program, dtypes, rank)
        _launch(kernel, device, axes + _words(arrays, numbers, device), count, 1)
    return program.result(results)


def reduce(job: Job, kept: int, wanted: tuple[Reduction, ...]) -> list[Any]:
    program, leaves, shape, order, device = job
    inputs, numbers, dtypes = _by_kind(leaves)
    plan = layout.reducing(shape, order, kept, _forms(inputs), len(wanted), device.processors)
    rows, row_order = shape[:kept], tuple([axis for axis in order if axis < kept])
    if plan.parts > 1:
        rows, row_order = (*rows, plan.parts), (*row_order, kept)
    results = [empty(rows, row_order, device) for _ in wanted]
    kernel = formula_kernel(reducing_source, program, dtypes, plan.rank, plan.term_rank, wanted)
    operands = plan.axes + _words([*inputs, *results], numbers, device)
    _launch(kernel, device, operands, math.prod(rows), plan.team_size, plan.teams)
    if plan.parts == 1:
        return results
    pairs = zip(results, wanted, strict=True)
    return [device.arrays.asarray(getattr(parts, each.kind)(-1)) for parts, each in pairs]


@lru_cache(maxsize=1024)
def formula_kernel(source: Callable[..., str], *arguments: Any) -> Kernel:
    return Kernel(source(*arguments), "formula", options=["-DHIPVAL_LEAN"])


def _by_kind(leaves: Sequence[Codes | float]) -> tuple[list[Any], list[Any], tuple[Any, ...]]:
    """The arrays, the numbers, and each leaf's dtype, which is None for a number."""
    return (
        [leaf.array for leaf in leaves if type(leaf) is Codes],
        [leaf for leaf in leaves if type(leaf) is not Codes],
        tuple([leaf.dtype if type(leaf) is Codes else None for leaf in leaves]),
    )


def _forms(arrays: list[Any]) -> layout.Arrays:
    return tuple([(array.shape, array.strides) for array in arrays])


def _words(arrays: list[Any], numbers: list[float], device: Device) -> bytes:
    return struct.pack(f"<{len(arrays)}Q{len(numbers)}d", *map(device.address_of, arrays), *numbers)


def _launch(
    kernel: Kernel, device: Device, operands: bytes, count: int, team_size: int, *more: bytes
) -> None:
    most = _MOST_THREADS // team_size
    for first in range(0, count, most):
        end = min(first + most, count)
        blocks = -(-(end - first) * team_size // layout.THREADS)
        launch(kernel, device, blocks, layout.THREADS, operands + struct.pack("<QQ", first, end), *more)
