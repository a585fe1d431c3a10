"""Whether a known wrong answer would pass."""

from __future__ import annotations

from typing import Any

import numpy as np

from ...formats import DType
from ...formula import Formula
from ..precision import Arithmetic
from .bounds import Bounds
from .rounding import stored

# Differences below this share of the largest value are float64's own.
_NOISE = 1e-12


def would_pass(
    rival: Formula,
    expected: Formula,
    dtype: DType,
    tolerances: tuple[float, float] | None,
    arithmetic: Arithmetic,
) -> bool:
    """Whether `rival` differs from `expected`, and yet passes everywhere."""
    if not expected.size:
        return False
    judged = Formula(_judged, rival, expected, dtype, arithmetic, *map(float, tolerances or ()))
    with judged.device.ordered():
        fails, difference, size = map(float, judged.reduced(len(judged.shape), "max"))
    return not fails and difference > _NOISE * size


def _judged(
    rival: Bounds, expected: Bounds, dtype: DType, arithmetic: Arithmetic, *tolerances: Any
) -> tuple[Any, ...]:
    answer = stored(rival, dtype, arithmetic).value
    if tolerances:
        fails = np.abs(answer - expected.value) > tolerances[0] + tolerances[1] * np.abs(expected.value)
    else:
        allowed = stored(expected, dtype, arithmetic)
        fails = (answer < allowed.low) | (answer > allowed.high)
    return fails, np.fmax(np.abs(rival.value - expected.value), 0.0), np.fmax(np.abs(expected.value), 0.0)
