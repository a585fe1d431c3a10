"""The two ways to judge elements: within a rounded interval, or within a tolerance.

Every condition is written as what passes, so that a NaN fails unless it is allowed by name.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ..formats import Array, DType, Specials, decode, format_of, round_to


class Judgement(NamedTuple):
    """Arrays with one entry for each element."""

    passes: Array
    #: The expected value, rounded to the output's format.
    nearest: Array
    #: The ends of the range that passes.
    low: Array
    high: Array
    #: Whether the sign that a zero should have is known.
    signed: Array | bool = True


def within_interval(actual: Array, value: Array, low: Array, high: Array) -> Judgement:
    """Rounding keeps order, so a result within [low, high] is stored within the rounded ends."""
    nearest = _stored(decode(value), actual.dtype)
    signed: Array | bool
    if low is value and high is value:
        if _are_integers(actual, value):
            return Judgement(_integer_distance(actual, value) == 0, nearest, nearest, nearest)
        least, most, signed = nearest, nearest, True
    else:
        format = format_of(actual.dtype)
        if format and format.is_power_of_two:
            low = np.where(value > 0, np.maximum(low, format.min_positive), low)
        least, most, signed = (
            _stored(low, actual.dtype),
            _stored(high, actual.dtype),
            ~((low < 0) & (high > 0)),
        )

    got = decode(actual)
    passes = (least <= got) & (got <= most)
    if actual.itemsize == 8 and _are_integers(actual):  # Beyond 2^53, `got` itself may have been rounded.
        passes &= (least < most) | (got.astype(actual.dtype) == actual)
    if (is_nan := np.isnan(got)).any():
        nan_allowed = np.isnan(nearest)
        if _overflows_to_nan(actual.dtype):
            nan_allowed |= np.isinf(least) | np.isinf(most)
        passes |= is_nan & nan_allowed
    return Judgement(passes, nearest, least, most, signed)


def within_tolerance(actual: Array, expected: Array, atol: float, rtol: float) -> Judgement:
    got, value = decode(actual), decode(expected)
    allowed = np.where(np.isfinite(value), atol + rtol * np.abs(value), 0.0)
    if _are_integers(actual, expected):
        passes = _integer_distance(actual, expected) <= allowed
    else:
        close = (np.abs(got - value) <= allowed) & np.isfinite(got)
        passes = close | (got == value) | (np.isnan(got) & np.isnan(value))
    return Judgement(passes, _stored(value, actual.dtype), value - allowed, value + allowed)


def _stored(values: Array, dtype: DType) -> Array:
    """Rounded to `dtype`. An infinity stands for overflow, also in a format that would store NaN."""
    format = format_of(dtype)
    return np.rint(values) + 0.0 if format is None else round_to(values, format, infinite=True)


def _overflows_to_nan(dtype: DType) -> bool:
    format = format_of(dtype)
    return format is not None and format.specials in (Specials.nan_on_top, Specials.nan_for_minus_zero)


def _are_integers(*arrays: Array) -> bool:
    return all(format_of(array.dtype) is None for array in arrays)


def _integer_distance(left: Array, right: Array) -> Array:
    """Exact when small. float64 alone would take neighbours beyond 2^53 for equal."""
    rough = np.abs(decode(left) - decode(right))
    wrapped = (left.astype(np.uint64) - right.astype(np.uint64)).view(np.int64)
    return np.where(rough < 2.0**62, np.abs(decode(wrapped)), rough)
