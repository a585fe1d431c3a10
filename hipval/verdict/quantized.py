"""`assert_quantized`, for kernels whose output is elements and scales."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from ..formats import F32, Array, Format, decode, dtype_name
from ..formula import Codes, Formula, working_on
from ..ops.blocks import (
    ELEMENT_FORMATS,
    SCALE_FORMATS,
    coded_format,
    per_element,
    positive_factor,
    scaled_blocks,
)
from ..ops.scale_rules import SCALE_RULES, ElementRange, ScaleRule, scale_rule_named
from ..tensor import View, as_view
from ..tracking import Tracked, tnp, track
from ..tracking.rules.bounds import Bounds, held, value_of
from .comparison import Comparison, comparison_of
from .report import Diagnosis, Report, enforce
from .reporting import report_on
from .scan import scan

# A float32 division, or a reciprocal and a product, and one more product for a global scale.
_DIVISION_ERROR = 3 * F32.eps


def assert_quantized(
    elements: Any,
    scales: Any,
    expected: Any,
    block_size: int | Sequence[int],
    *,
    scale_rule: str,
    global_scale: Any = None,
    allow_inconclusive: bool = False,
) -> Report:
    """Judge a kernel's `scales` by `scale_rule`, and then its `elements` with those very scales.

    `expected` is the result before it is quantized, as a `Tracked` or a plain array. A kernel may first round
    it to the 16-bit format of its inputs. Elements are a float format or int8, and saturate. `block_size`,
    `scale_rule` and `global_scale` are as in `quantize`. A block of zeros may have any finite scale.

    Raises like `assert_correct`, and returns the elements' report.
    """
    __tracebackhide__ = True
    options = (block_size, scale_rule, global_scale)
    report = compare_quantized(elements, scales, expected, *options, allow_inconclusive=allow_inconclusive)
    return enforce(report, allow_inconclusive)


def compare_quantized(
    elements: Any,
    scales: Any,
    expected: Any,
    block_size: int | Sequence[int],
    scale_rule: str,
    global_scale: Any,
    diagnose: bool = True,
    *,
    allow_inconclusive: bool = False,
) -> Report:
    """The scales' report if it ends the matter, and otherwise the elements'."""
    __tracebackhide__ = True
    element_view, scale_view = as_view(elements, "elements"), as_view(scales, "scales")
    if element_view.dtype != np.int8:
        coded_format(element_view.dtype, ELEMENT_FORMATS, "elements")
    scale_format = coded_format(scale_view.dtype, SCALE_FORMATS, "scales")
    rule, factor = scale_rule_named(scale_rule), positive_factor(global_scale)
    blocks = scaled_blocks(element_view.shape, scale_view.shape, block_size)
    unquantized = _as_held(expected)
    if unquantized.shape != element_view.shape:
        raise ValueError(f"elements has shape {element_view.shape}, but expected has {unquantized.shape}")
    if factor != 1:
        unquantized = unquantized / factor

    element_range, largest = ElementRange.of(element_view.dtype), _largest_of_blocks(unquantized, blocks)
    chosen = Codes(scale_view.unpacked(), scale_view.dtype)

    def scales_under(rule: ScaleRule) -> Comparison:
        ends = Formula(_scale_ends, largest, rule, element_range, scale_format, chosen).evaluate()
        return Comparison(scale_view, tuple(map(as_view, ends)), None, False, None)

    report = report_on(
        scales_under(rule), scale_view.shape, f"the {scale_rule!r} rule for scales", None, diagnose
    )
    if report.failures and diagnose:
        followed = [name for name, other in SCALE_RULES.items() if not scan(scales_under(other)).failures]
        if followed:
            message = f"The scales follow scale_rule={' or '.join(map(repr, followed))} instead."
            report = replace(report, diagnoses=(Diagnosis("scale_rule", message),))
    if report.failures or not (report or allow_inconclusive):
        return report

    wanted = _elements_given(unquantized, decode(scale_view.read()), blocks, element_view)
    comparison = comparison_of(element_view, wanted, None, False, None)
    held_to = f"the reference's bound, given the kernel's {dtype_name(scale_view.dtype)} scales"
    return report_on(comparison, element_view.shape, held_to, wanted, diagnose)


def _as_held(expected: Any) -> Tracked:
    """As the kernel may hold it before it quantizes. A declared rounding holds for the elements too."""
    tracked = expected if isinstance(expected, Tracked) else track(expected)
    rounding, inputs = tracked.precision.rounding, tracked.input_format
    if rounding:
        tracked = track(tracked, replace(tracked.lineage.declared, rounding=rounding))
    return tracked.astype((inputs if inputs and inputs.bits == 16 else F32).dtype)


def _largest_of_blocks(values: Tracked, blocks: tuple[int, ...]) -> Formula:
    largest = tnp.abs(values)
    for axis, (block, size) in enumerate(zip(blocks, values.shape, strict=True)):
        block = min(block, size)
        if block > 1:
            if size % block:  # A short last block repeats its last element.
                largest = largest.take(np.arange(size + -size % block).clip(max=size - 1), axis)
            split = (*largest.shape[:axis], -(-size // block), block, *largest.shape[axis + 1 :])
            largest = largest.reshape(split).max(axis + 1)
    bounds = held(largest.bounds())
    are_finite = Formula(np.isfinite, Formula(value_of, bounds))
    with working_on(bounds.device):
        if bounds.size and not are_finite.reduced(largest.ndim, "min")[0]:
            raise ValueError("expected holds a NaN or an infinity, but only finite values can be quantized")
    return bounds


def _scale_ends(
    largest: Bounds, rule: ScaleRule, element: ElementRange, scale: Format, chosen: Any
) -> tuple[Any, ...]:
    """Every rule keeps order, so the ends of a block's largest magnitude give those of its scale."""
    slack = _DIVISION_ERROR if rule.divides else 0
    least, most = np.maximum(largest.low, 0) * (1 - slack), np.minimum(largest.high, F32.max) * (1 + slack)
    value, low, high = (
        np.minimum(rule.scales(end, element, scale), scale.max) for end in (largest.value, least, most)
    )
    if not scale.is_power_of_two:  # Too small a scale may underflow, or be kept from it.
        low = np.where(rule.direction(rule.ideal(least, element) / scale.min_positive) == 0, 0, low)
    is_free = (most == 0) & np.isfinite(chosen)
    return tuple(np.where(is_free, chosen, end) for end in (value, low, high))


def _elements_given(unquantized: Tracked, scales: Array, blocks: tuple[int, ...], elements: View) -> Tracked:
    # Under a scale of zero, the elements are zero.
    divisors = as_view(np.where(scales == 0, np.inf, scales).astype(np.float32)).to(unquantized.device)
    quotients = unquantized / per_element(track(divisors), blocks, elements.shape)
    # Some kernels saturate int8 at -128, and others at -127 for symmetry.
    reaches_lowest = elements.dtype == np.int8 and elements.read().min(initial=0) == -128
    limit = ElementRange.of(elements.dtype).max
    return tnp.clip(quotients, -128 if reaches_lowest else -limit, limit)
