"""The block-scale dequantize kernel."""

from __future__ import annotations

from collections.abc import Sequence
from functools import lru_cache
from typing import Any, NamedTuple

from ..formats import DType, Format, as_dtype, dtype_name, require_format
from ..kernel import Kernel, device_for, staged
from ..runtime import record_producer
from ..tensor import Form, Tensor, View, as_view
from ..tensor.layouts import as_counts
from .blocks import ELEMENT_FORMATS, OUTPUT_FORMATS, SCALE_FORMATS, coded_format, global_factor, scaled_blocks
from .blockwise import Runs, plan_runs
from .builtin import apart_from, builtin_kernel, check_writable, launch

# As in dequantize.hip.
_THREADS = 512
# Keeps a grid within AMD's limit on threads, and a 32-bit loop counter from wrapping.
_MAX_BLOCKS = 2**20


class _Plan(NamedTuple):
    target: Form
    kernel: Kernel
    grid: int
    runs: bytes


def dequantize(
    x: Any,
    scale: Any,
    block_size: int | Sequence[int],
    *,
    out_dtype: Any = None,
    negative_scale: bool = False,
    global_scale: Any = None,
    out: Any = None,
) -> Any:
    """Multiply each block of `x` by its scale: in float32, then rounded to nearest even.

    `block_size` covers the trailing axes, and an integer means the last. A last block may be short.
    With `negative_scale` the factor is 2 ** -scale. `global_scale`, one float32, multiplies last.

    Returns `out`, or a new `Tensor` of `out_dtype` (float32 by default) where `x` lives.
    """
    elements, scales = as_view(x, "x"), as_view(scale, "scale")
    given = [] if out is None else [as_view(out, "out")]
    plan = _plan(
        elements.form,
        scales.form,
        given[0].form if given else None,
        as_counts(block_size, "block_size", least=1),
        None if out_dtype is None else as_dtype(out_dtype, "out_dtype"),
        bool(negative_scale),
    )
    factor = global_factor(global_scale)
    if given:
        check_writable(given[0], "out")

    device, home = device_for([elements, scales, *given]), elements.device
    if plan.grid:
        plan.kernel.load(device)
    with staged(device, [elements, scales, *given], given) as (elements, scales, *moved):
        if moved:
            (target,) = moved
            elements, scales = apart_from(target, elements), apart_from(target, scales)
        else:
            target = plan.target.allocated(device, zeroed=False)
        if plan.grid:
            arguments = (*divmod(elements.bit_address, 8), scales.address, factor, target.address, plan.runs)
            launch(plan.kernel, device, plan.grid, _THREADS, *arguments)
    if given:
        return out
    record_producer(target.memory, device)
    return Tensor._of(target.to(home))


@lru_cache(maxsize=256)
def _plan(
    elements: Form,
    scales: Form,
    out: Form | None,
    block_size: tuple[int, ...],
    out_dtype: DType | None,
    negative_scale: bool,
) -> _Plan:
    blocks = scaled_blocks(elements.shape, scales.shape, block_size)
    element_format = coded_format(elements.dtype, ELEMENT_FORMATS, "x")
    scale_format = coded_format(scales.dtype, SCALE_FORMATS, "scale")
    output_format = _output_format(elements, out, out_dtype)
    target = out or View.dense_form(elements.shape, output_format.dtype)
    # A run's results make one 16-byte store, unless its elements would then not be whole pairs of bytes.
    runs = plan_runs(elements, target, scales, blocks, 8 if elements.bits == 6 else 128 // target.bits)
    kernel = dequantize_kernel(
        element_format, elements.bits, scale_format, output_format, negative_scale, runs
    )
    grid = min(-(-runs.total // (_THREADS * _turns(runs))), _MAX_BLOCKS)
    return _Plan(target, kernel, target.size and grid, runs.packed)


def dequantize_kernel(
    element: Format, width: int, scale: Format, output: Format, negative_scale: bool, runs: Runs
) -> Kernel:
    types = (element.kernel_type, width, scale.kernel_type, output.kernel_type)
    return builtin_kernel(
        "dequantize.hip", "dequantize", *types, negative_scale, _turns(runs), runs.kernel_type
    )


def _turns(runs: Runs) -> int:
    """The other patterns have many loads under way for a single run."""
    return 16 // runs.length if runs.pattern == "one_scale" else 1


def _output_format(elements: Form, out: Form | None, out_dtype: DType | None) -> Format:
    asked = require_format("f32" if out_dtype is None else out_dtype, OUTPUT_FORMATS, "out_dtype")
    if out is None:
        return asked
    if out.shape != elements.shape:
        raise ValueError(f"out has shape {out.shape}, but x has {elements.shape}")
    format = require_format(out.dtype, OUTPUT_FORMATS, "out")
    if out_dtype is not None and asked is not format:
        raise ValueError(f"out is {dtype_name(out.dtype)}, but out_dtype is {asked}")
    return format
