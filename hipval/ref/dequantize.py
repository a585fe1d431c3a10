from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from ..formats import F32, FORMATS, Array, round_to, spacing
from ..ops.blocks import coded_format, global_factor, per_element, scaled_blocks
from ..tensor import as_view
from ..tracking import Operand, Tracked

_EXP2_ULPS = 2


def dequantize(
    x: Any,
    scale: Any,
    block_size: int | Sequence[int],
    *,
    negative_scale: bool = False,
    global_scale: Any = None,
) -> Tracked:
    """`x` times its block's scale, or times 2 ** -scale, and then times `global_scale`.

    It admits the exact product rounded once, and the product made step by step in float32, which can differ
    by an ulp. With e8m0 or e4m3 scales the two agree for elements of 8 bits or fewer.
    """
    elements, scales = Operand.of(x, "x"), Operand.of(scale, "scale")
    blocks = scaled_blocks(elements.shape, scales.shape, block_size)
    for array, what in ((x, "x"), (scale, "scale")):
        if not isinstance(array, Tracked):
            coded_format(as_view(array).dtype, list(FORMATS), what)
    last = global_factor(global_scale)

    with np.errstate(all="ignore"):
        factors = _power_of_two(scales) if negative_scale else scales
        factors = factors.map(lambda array: per_element(array, blocks, elements.shape))
        exact = elements.value * factors.value * last
        stepwise = elements.value.astype(np.float32) * factors.value.astype(np.float32) * np.float32(last)
        stepwise = np.where(np.isnan(stepwise), exact, stepwise)
        low, high = np.minimum(exact, stepwise), np.maximum(exact, stepwise)
        if elements.error is None and factors.error is None:
            return Tracked(exact, low, high)
        brought = abs(last) * (elements.reach * factors.reach - np.abs(elements.value * factors.value))
        slack = np.where(brought > 0, brought + 2 * spacing(np.abs(exact) + brought, F32), 0.0)
        return Tracked(exact, Tracked.around(low, slack).low, Tracked.around(high, slack).high)


def _power_of_two(exponents: Operand) -> Operand:
    """2 ** -exponents as a float32, which as in hipDNN can underflow or overflow on its own."""
    power = round_to(np.exp2(-exponents.value), F32)
    error: Array = np.where(
        exponents.value == np.rint(exponents.value), 0.0, _EXP2_ULPS * spacing(power, F32)
    )
    if exponents.error is not None:
        error += np.where(
            exponents.error > 0, power * (np.exp2(exponents.error) - 1 + _EXP2_ULPS * F32.eps), 0.0
        )
    return Operand(power, error if error.any() else None)
