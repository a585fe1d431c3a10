"""Conversions between float64 and every format.

Rounding is done here, in float64, because the casts of ml_dtypes before 0.7 go through float32 and so
round twice. Only values that a format holds exactly are ever handed to a cast.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import cache

import numpy as np

from .dtypes import code_dtype, format_of, integer_range
from .table import F64, Array, DType, Format, Specials

_F64_EXPONENT = np.uint64(0x7FF << 52)
_LOW_BITS, _LOW_MASK = np.uint64(48), np.uint64(2**48 - 1)
_WORTH_A_TABLE = 1 << 12


def binade(values: Array) -> Array:
    """The power of two at or below the magnitude of each float64 value. For a subnormal it is 0."""
    return (values.view(np.uint64) & _F64_EXPONENT).view(np.float64)


def spacing(values: Array, format: Format) -> Array:
    """One ulp of `format` in the binade of each float64 value."""
    return np.clip(binade(values), format.min_normal, 2.0**1023) * format.eps


def round_unbounded(values: Array, format: Format, direction: Callable[[Array], Array] = np.rint) -> Array:
    """Round float64 values to the format's grid, as if its exponent had no upper limit."""
    if format is F64:
        return values
    step = spacing(values, format)
    with np.errstate(over="ignore", invalid="ignore"):
        rounded = direction(values / step) * step
    if format.is_power_of_two:
        return np.where(values > 0, np.maximum(rounded, format.min_positive), np.nan)
    if format.specials is Specials.nan_for_minus_zero:
        return rounded + 0.0
    return rounded


def round_to(values: Array, format: Format, *, saturate: bool = False, infinite: bool = False) -> Array:
    """Round float64 values once, to nearest even.

    Overflow gives an infinity, or NaN in a format that has none, or the largest value in a format that
    has neither or if `saturate` is set. With `infinite`, an infinity stands in for that NaN.
    """
    rounded = round_unbounded(values, format)
    if saturate or format.specials is Specials.none:
        return np.clip(rounded, -format.max, format.max)
    overflowed = np.abs(rounded) > format.max
    if not overflowed.any():
        return rounded
    beyond = np.inf if infinite or format.specials is Specials.ieee else np.nan
    return np.where(overflowed, np.copysign(beyond, rounded), rounded)


def encode(values: Array, dtype: DType, *, saturate: bool = False) -> Array:
    """An array of `dtype` that holds `values`, rounded once."""
    if values.dtype == dtype and not saturate:
        return values
    format = format_of(dtype)
    if format is None:
        return _encode_integers(values, dtype)
    wide = decode(values)
    if format.specials is Specials.none and np.isnan(wide).any():
        raise ValueError(f"cannot store NaN as {format}, which has only finite values")
    if format.bits > 8 or values.size < _WORTH_A_TABLE:
        return _encoded(wide, format, saturate)
    # The top 16 bits, and whether any other is set, decide how a float64 rounds to three mantissa bits.
    bits = wide.view(np.uint64)
    entries = (bits >> _LOW_BITS) + (bits + _LOW_MASK >> _LOW_BITS)
    return _codes_by_top_bits(format, saturate).take(entries.view(np.int64)).view(dtype)


def _encoded(values: Array, format: Format, saturate: bool) -> Array:
    rounded = round_to(values, format, saturate=saturate)
    # Both casts are exact. ml_dtypes is several times faster from float32 than from float64.
    with np.errstate(invalid="ignore"):
        return np.asarray(rounded if format is F64 else rounded.astype(np.float32).astype(format.dtype))


@cache
def _codes_by_top_bits(format: Format, saturate: bool) -> Array:
    top, is_inexact = np.divmod(np.arange(2**17, dtype=np.uint64), np.uint64(2))
    with np.errstate(invalid="ignore"):
        return _encoded((top << _LOW_BITS | is_inexact).view(np.float64), format, saturate).view(np.uint8)


def _encode_integers(values: Array, dtype: DType) -> Array:
    if format_of(values.dtype):
        values = decode(values)
    with np.errstate(invalid="ignore"):
        stored = values.astype(dtype)
    changed = (stored != values) | ((stored < 0) != (values < 0))
    if changed.any():
        low, high = integer_range(dtype)
        raise ValueError(
            f"cannot store {values[changed][0]} as {dtype}, which holds the integers from {low} to {high}"
        )
    return stored


def decode(values: Array) -> Array:
    """The float64 values of an array in any format. Exact, but for integers beyond 2^53."""
    format = format_of(values.dtype)
    if format is not None and format.bits <= 16:
        return np.asarray(_value_of_code(format).take(values.view(code_dtype(values.dtype))))
    with np.errstate(invalid="ignore"):  # Widening a signalling NaN is not an error.
        return values.astype(np.float64, copy=False)


@cache
def _value_of_code(format: Format) -> Array:
    # Like the kernels, ignore the spare high bits of a byte that holds one fp4 or fp6 code.
    code = np.arange(256**format.dtype.itemsize) % (1 << format.bits)
    sign, magnitude = np.divmod(code, 1 << format.exponent_bits + format.mantissa_bits)
    exponent, mantissa = np.divmod(magnitude, 1 << format.mantissa_bits)
    value = np.ldexp(1 + mantissa * format.eps, (exponent - format.bias).astype(np.int32))
    value = np.where(value < format.min_normal, mantissa * format.min_positive, value)
    infinite = (mantissa == 0) & (format.specials is Specials.ieee)
    value = np.where(value > format.max, np.where(infinite, np.inf, np.nan), value)
    if format.specials is Specials.nan_for_minus_zero:
        value[(sign == 1) & (magnitude == 0)] = np.nan
    return np.where(sign == 1, -value, value)
