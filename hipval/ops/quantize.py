"""Block-scale quantization in NumPy, to make inputs for kernels."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ..formats import E8M0, Array, Format, decode, encode, require_format, round_unbounded
from ..tensor import Tensor, as_view, from_packed
from .blocks import ELEMENT_FORMATS, SCALE_FORMATS, block_counts, block_shape, global_factor, per_element

# Work is done in float64, on about this many elements at a time.
_CHUNK = 1 << 17


def _floor(largest: Array, element: Format) -> Array:
    return np.ldexp(1.0, np.frexp(largest)[1] - math.frexp(element.max)[1])


def _even(largest: Array, element: Format) -> Array:
    fraction, exponent = np.frexp(largest)
    rounds_up = fraction >= 1 - element.eps / 4
    return _floor(np.ldexp(0.5, exponent + rounds_up), element)


def _ratio(largest: Array, element: Format) -> Array:
    return largest / element.max


#: The ideal scale for a block's largest magnitude, and how it is rounded to the scale's format.
_RULES: dict[str, tuple[Callable[[Array, Format], Array], Callable[[Array], Array]]] = {
    "floor": (_floor, np.rint),
    "ceil": (_ratio, np.ceil),
    "even": (_even, np.rint),
    "amax": (_ratio, np.rint),
}


def quantize(
    x: Any,
    dtype: Any,
    block_size: int | Sequence[int],
    *,
    scale_dtype: Any = "e8m0",
    scale_rule: str | None = None,
    global_scale: Any = None,
    packed: bool = False,
) -> tuple[Tensor, Tensor]:
    """The `(elements, scales)` that `dequantize` turns back into about `x`. Both live where `x` does.

    With m a block's largest magnitude and M the largest element, `scale_rule` is one of:

    - `"floor"` (OCP, and the default for e8m0): the power of two that brings m into M's binade;
    - `"even"` (AITER): the same, once m is rounded to the elements' precision;
    - `"ceil"` (hipDNN): m / M, rounded up;
    - `"amax"` (the default for other scales): m / M, rounded to nearest.

    Elements round to nearest even and saturate. `x` is first divided by `global_scale`, as in NVFP4.
    With `packed`, each row of fp4 or fp6 elements is a bit stream.
    """
    view = as_view(x, "x")
    element = require_format(dtype, ELEMENT_FORMATS, "dtype")
    scale = require_format(scale_dtype, SCALE_FORMATS, "scale_dtype")
    if scale_rule is None:
        scale_rule = "floor" if scale is E8M0 else "amax"
    if scale_rule not in _RULES:
        raise ValueError(f"scale_rule is {scale_rule!r}, but must be one of {', '.join(_RULES)}")
    blocks = block_shape(view.shape, block_size)
    factor = global_factor(global_scale)
    if factor <= 0:
        raise ValueError(f"global_scale is {factor}, but must be above 0")

    values = view.read()
    elements = np.empty(view.shape, element.dtype)
    scales = np.empty(block_counts(view.shape, blocks), scale.dtype)
    block_rows = max(_CHUNK // max(math.prod(view.shape[1:]) * blocks[0], 1), 1)
    for first in range(0, len(scales) if view.size else 0, block_rows):
        rows = slice(first * blocks[0], (first + block_rows) * blocks[0])
        part = decode(values[rows]) / factor
        chosen = _scales(_largest(part, blocks), element, scale, scale_rule)
        scales[first : first + block_rows] = encode(chosen, scale.dtype)
        divisors = per_element(np.where(chosen == 0, 1, chosen), blocks, part.shape)
        elements[rows] = encode(part / divisors, element.dtype, saturate=True)

    result = Tensor._of(as_view(elements))
    if packed:
        result = from_packed(result.to_packed(), element.dtype, view.shape)
    return Tensor._of(as_view(result).to(view.device)), Tensor._of(as_view(scales).to(view.device))


def _largest(values: Array, blocks: tuple[int, ...]) -> Array:
    largest = np.abs(values)
    if not np.isfinite(largest).all():
        raise ValueError(
            f"x holds {values[~np.isfinite(values)][0]}, but only finite values can be quantized"
        )
    for axis, block in reversed(list(enumerate(blocks))):
        if block > 1:
            largest = np.maximum.reduceat(largest, range(0, values.shape[axis], block), axis)
    return largest


def _scales(largest: Array, element: Format, scale: Format, rule: str) -> Array:
    ideal, direction = _RULES[rule]
    wanted = np.maximum(ideal(largest, element), scale.min_positive)
    if (round_unbounded(wanted, scale) > scale.max).any():
        raise OverflowError(
            f"a block of magnitude {largest.max():g} needs the scale {wanted.max():g}, "
            f"but {scale} holds at most {scale.max:g}; pass a global_scale or a wider scale_dtype"
        )
    chosen = np.minimum(round_unbounded(wanted, scale, direction), scale.max)
    return np.where(largest > 0, chosen, scale.min_positive if scale.is_power_of_two else 0)
