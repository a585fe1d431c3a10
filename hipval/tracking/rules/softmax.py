"""Rules for the steps of a softmax."""

from __future__ import annotations

from typing import Any

import numpy as np

from ...formula import Formula
from ..precision import Arithmetic
from .bounds import Bounds, exact, value_of
from .functions import library
from .reductions import rise
from .rounding import may_round_scaled, widened


def highest(logits: Formula, unless_none: float = -np.inf) -> tuple[Any, Any]:
    """The maximum of the last axis, and the ulps that an online softmax loses by rescaling on the way."""
    count = logits.shape[-1]
    if not logits.size:
        nothing = logits.device.arrays.zeros((*logits.shape[:-1], 1))
        return nothing, nothing
    (top,) = Formula(value_of, logits).reduced(1, "max")
    rises = (
        Formula(rise, logits[..., 1:], logits[..., :-1]).reduced(1, "sum")[0][..., None] if count > 1 else 0.0
    )
    return Formula(_found, top[..., None], unless_none, rises, float(count)).evaluate()


def _found(top: Any, unless_none: Any, rises: Any, count: Any) -> tuple[Any, Any]:
    return np.where(top == -np.inf, unless_none, top), _rescaling_ulps(rises, count)


def _rescaling_ulps(rises: Any, count: Any) -> Any:
    # In no order the maximum changes about log(count) times. On a slope it changes at every step, and rounds
    # alike.
    return 4 + 2 * np.log(count) + 1.5 * np.fmax(np.abs(rises) - 3 * np.sqrt(count), 0.0)


def shifted(x: Bounds, top: Any, rescaling: Any, arithmetic: Arithmetic, *, in_ratio: bool = False) -> Bounds:
    """`x - top`. Any constant would do for `top`, so it counts as exact.

    A kernel may multiply both by log2(e), and so round them, before it subtracts. In a ratio the error of the
    maximum itself cancels.
    """
    value = x.value - top
    result = exact(value) if x.is_exact else x._replace(value=value, low=x.low - top, high=x.high - top)
    ulps = np.where(np.isfinite(value), np.abs(x.value) + np.abs(top) + rescaling, 0.0)
    result = widened(
        result,
        2 * arithmetic.eps,
        0.0,
        ulps * arithmetic.eps,
        value == 0 if in_ratio and x.is_exact else None,
    )
    return (
        may_round_scaled(result, arithmetic.intermediate, arithmetic) if arithmetic.intermediate else result
    )


def exponential(x: Bounds, top: Any, rescaling: Any, arithmetic: Arithmetic) -> Bounds:
    return library(shifted(x, top, rescaling, arithmetic, in_ratio=True), "exp", arithmetic)
