"""Checking the calculators' arguments. hipDNN lets most of these mistakes through."""

from __future__ import annotations

import math
import operator
from typing import Any

from ..tensor import as_view
from .extremes import extremes


def value_range(values: Any, what: str) -> tuple[float, float]:
    """From a `(min, max)` tuple or list, or from an array's elements."""
    if isinstance(values, tuple | list) and len(values) == 2 and not hasattr(values[0], "__len__"):
        low, high = map(float, values)
    else:
        view = as_view(values, what)
        if not view.size:
            raise ValueError(f"{what} is empty, but must be a (min, max) pair or an array with elements")
        low, high = extremes(view)
    if not (math.isfinite(low) and math.isfinite(high) and low <= high):
        raise ValueError(f"{what} ranges over ({low}, {high}), but must be finite, with min <= max")
    return low, high


def magnitude(values: Any, what: str) -> float:
    return max(map(abs, value_range(values, what)))


def length(count: Any, what: str, least: int = 1) -> int:
    try:
        number = operator.index(count)
    except TypeError:
        number = None
    if number is None or number < least:
        raise ValueError(f"{what} is {count!r}, but must be an integer of at least {least}")
    return number


def positive(number: float, what: str) -> float:
    if not 0 < number < math.inf:
        raise ValueError(f"{what} is {number}, but must be finite and above 0")
    return float(number)
