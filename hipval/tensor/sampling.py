"""Seeded random values in any format."""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np

from ..formats import Array, DType, Format, decode, encode, format_of, integer_range, round_unbounded

# Values are drawn as float64, so a large tensor is drawn in pieces that stay in the cache.
_CHUNK = 1 << 16


def sample(shape: tuple[int, ...], dtype: DType, seed: int, low: float | None, high: float | None) -> Array:
    """Uniform in [low, high], or with neither, standard normal (for integers: any value)."""
    if (low is None) != (high is None):
        raise ValueError(f"give both low and high, or neither; got low={low!r}, high={high!r}")
    if not isinstance(seed, int | np.integer) or seed < 0:
        raise ValueError(f"seed is {seed!r}, but must be an integer of 0 or more")
    generator = np.random.default_rng(seed)
    format = format_of(dtype)
    if format is None:
        return _integers(generator, shape, dtype, low, high)
    draw = (
        _normal(generator, format) if low is None or high is None else _uniform(generator, format, low, high)
    )
    values = np.empty(math.prod(shape), dtype)
    for start in range(0, values.size, _CHUNK):
        values[start : start + _CHUNK] = encode(draw(min(_CHUNK, values.size - start)), dtype, saturate=True)
    return values.reshape(shape)


def _normal(generator: np.random.Generator, format: Format) -> Callable[[int], Array]:
    if format.is_power_of_two:
        return lambda count: np.abs(generator.standard_normal(count))
    return generator.standard_normal


def _uniform(
    generator: np.random.Generator, format: Format, low: float, high: float
) -> Callable[[int], Array]:
    low, high = _checked_range(low, high)
    # Rounding must not carry a value out of the range, so clip to the format's values that lie inside it.
    floor = format.min_positive if format.is_power_of_two else -format.max
    least = float(round_unbounded(np.array(max(low, floor)), format, np.ceil))
    most = float(round_unbounded(np.array(min(high, format.max)), format, np.floor))
    if low == high and floor <= low <= format.max:
        least = most = float(decode(encode(np.array(low), format.dtype)))
    elif not least <= most or high < floor:
        raise ValueError(f"{format} has no value between low={low} and high={high}")
    return lambda count: np.clip(generator.uniform(low, high, count), least, most)


def _integers(
    generator: np.random.Generator,
    shape: tuple[int, ...],
    dtype: DType,
    low: float | None,
    high: float | None,
) -> Array:
    least, most = integer_range(dtype)
    if low is not None and high is not None:
        _checked_range(low, high)
        if not least <= math.ceil(low) <= math.floor(high) <= most:
            raise ValueError(
                f"low={low} and high={high} must enclose an integer, within {dtype}'s {least} to {most}"
            )
        least, most = math.ceil(low), math.floor(high)
    return generator.integers(least, most, shape, dtype, endpoint=True)


def _checked_range(low: float, high: float) -> tuple[float, float]:
    if not (math.isfinite(float(high) - float(low)) and low <= high):
        raise ValueError(f"low={low} and high={high} must be finite, with low <= high")
    return float(low), float(high)
