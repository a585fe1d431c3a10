"""Quick looks at many elements at once. A screen may only ever pass them: any doubt goes to the rules.

`kernels/compare.hip` has the same two.
"""

from __future__ import annotations

from functools import cache, lru_cache
from typing import Any, Literal, NamedTuple

import numpy as np

from ..formats import BF16, F32, Array, DType, code_dtype, decode, format_of
from .comparison import Comparison, Tolerances
from .rules import undecided_range
from .tally import Tally

# More than the errors of the few float32 steps that lead to a share of the tolerance.
_MARGIN = 2.0**-18
# Up to here for the tolerances, and its square for the values, float32 has room for every step.
_LARGEST = 2.0**30
_ROW = 256

Screen = Literal["none", "same_bits", "float32"]


class NarrowLimits(NamedTuple):
    """All are float32 values, rounded down."""

    atol: float
    rtol: float
    rounds_to_zero: float
    passes_as_zero: float


def screen_for(comparison: Comparison) -> Screen:
    actual, expected = comparison.actual.dtype, comparison.expected[0].dtype
    if comparison.tolerances is None:
        return "same_bits" if comparison.is_exact and actual == expected else "none"
    narrow = all(format_of(dtype) and dtype.itemsize <= 4 for dtype in (actual, expected))
    return (
        "float32"
        if narrow and max(comparison.tolerances) < _LARGEST and not comparison.signed_zeros
        else "none"
    )


@lru_cache(maxsize=64)
def narrow_limits(dtype: DType, tolerances: Tolerances) -> NarrowLimits:
    limits = np.array([*(limit * (1 - _MARGIN) for limit in tolerances), *undecided_range(dtype, tolerances)])
    limits = np.minimum(limits, F32.max)
    nearest = limits.astype(np.float32)
    return NarrowLimits(*np.where(nearest > limits, np.nextafter(nearest, np.float32(0)), nearest).tolist())


def have_same_bits(actual: Array, expected: Array) -> bool:
    """Or a NaN on both sides, since devices give a NaN different bits."""
    codes = [each.view(code_dtype(each.dtype)) for each in (actual, expected)]
    differs = codes[0] != codes[1]
    first = differs.argmax()

    def are_nans(places: Any) -> bool:
        return all(np.isnan(decode(each[places].view(actual.dtype))).all() for each in codes)

    return not differs[first] or (are_nans([first]) and are_nans(differs))


def clearly_close(actual: Array, expected: Array, tolerances: Tolerances, scratch: Array) -> Tally | None:
    """The tally, if float32 shows that all elements pass. `scratch` has two float32 rows, long enough."""
    atol, rtol, rounds_to_zero, passes_as_zero = map(np.float32, narrow_limits(actual.dtype, tolerances))
    first, second = scratch[:, : actual.size]
    value = _as_float32(expected, second)
    error = np.subtract(_as_float32(actual, first), value, out=first)
    magnitude = np.abs(value, out=second)
    total = _sum(magnitude)
    small = magnitude.take(np.flatnonzero(magnitude <= passes_as_zero)) if passes_as_zero else magnitude[:0]
    undecided = small[small > rounds_to_zero]

    allowed = np.multiply(magnitude, rtol, out=second)
    # With no atol a zero must be met exactly. Only an error of zero is below the smallest number.
    allowed = (
        np.add(allowed, atol, out=second)
        if atol
        else np.maximum(allowed, np.float32(F32.min_positive), out=second)
    )
    shares = np.divide(error, allowed, out=first)
    used = max(float(shares.max()), -float(shares.min()))  # A NaN is in both.
    if not (used < 1 and total < _LARGEST**2):
        return None
    return Tally(
        undecided=undecided.size,
        magnitude=total,
        undecided_magnitude=float(undecided.sum()),
        leeway=actual.size * tolerances.atol + total * tolerances.rtol,
        used=used,
    )


def _sum(values: Array) -> float:
    """Twice as fast as `sum`. `einsum` adds in one chain, which short rows keep accurate."""
    whole = values.size - values.size % _ROW
    return float(np.einsum("ij->i", values[:whole].reshape(-1, _ROW)).sum() + values[whole:].sum())


def _as_float32(values: Array, room: Array) -> Array:
    if values.dtype == F32.dtype:
        return values
    codes = values.view(code_dtype(values.dtype))
    if values.dtype == BF16.dtype:
        np.left_shift(codes, 16, out=room.view(np.uint32), dtype=np.uint32)
        return room
    return _float32_of_code(values.dtype).take(codes, out=room, mode="wrap")


@cache
def _float32_of_code(dtype: DType) -> Array:
    return decode(np.arange(256**dtype.itemsize, dtype=code_dtype(dtype)).view(dtype)).astype(np.float32)
