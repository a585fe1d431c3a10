"""The error of sums that are built up by atomic adds, in any order and with any merging."""

from __future__ import annotations

import numpy as np

from ..formats import F32, Array, Format, spacing
from .operand import Operand
from .tracked import Tracked


def scattered_sums(initial: Operand, index: Array, addends: Operand, format: Format) -> Tracked:
    """`initial[index[i]] += addends[i]`, with the running sums stored in `format`."""
    order = np.argsort(index, kind="stable")
    targets, starts, counts = np.unique(index[order], return_index=True, return_counts=True)
    counts = counts.reshape(-1, *[1] * (initial.value.ndim - 1))
    first, terms = initial.value[targets], addends.value[order]

    def over_terms(reduction: np.ufunc, of_first: Array, of_terms: Array) -> Array:
        return reduction(of_first, reduction.reduceat(of_terms, starts, axis=0))

    brought = np.zeros(initial.shape) if initial.error is None else initial.error.copy()
    if addends.error is not None:
        brought[targets] += np.add.reduceat(addends.error[order], starts, axis=0)

    # Every partial sum, of any subset of the terms, lies between these two.
    gains = over_terms(np.add, np.maximum(first, 0), np.maximum(terms, 0)) + brought[targets]
    losses = over_terms(np.add, np.maximum(-first, 0), np.maximum(-terms, 0)) + brought[targets]
    top = np.maximum(gains, losses)
    grain = over_terms(np.minimum, _lowest_bit(first), _lowest_bit(terms))
    exact = (top <= 2 * grain / format.eps) & (grain >= format.min_positive) & (brought[targets] == 0)

    # The last rounding is the output's own. An addend that the format does not hold is rounded on its way in.
    roundings = counts - 1 if addends.format is format else 2 * counts
    merging = min(F32.eps, format.eps)
    # A rounded sum is never further off than its smaller term, which limits how far a long one can drift.
    drift = np.minimum(top * np.expm1(roundings * (format.eps / 2 + merging)), 2 * (gains + losses))
    reach = top + drift
    rounding = np.where(exact, 0.0, roundings * (spacing(reach, format) / 2 + merging * reach))
    rounding = np.minimum(rounding, 2 * (gains + losses))

    value = initial.value.copy()
    value[targets] = over_terms(np.add, first, terms)
    brought[targets] += rounding
    result = Tracked.around(value, brought)
    # One order may overflow on the way where another does not.
    may_overflow = (counts > 1) & np.isfinite(value[targets])
    result.high[targets] = np.where(
        may_overflow & (gains + rounding > format.max), np.inf, result.high[targets]
    )
    result.low[targets] = np.where(
        may_overflow & (losses + rounding > format.max), -np.inf, result.low[targets]
    )
    return result


def _lowest_bit(values: Array) -> Array:
    """The largest power of two that divides each value. Zero is divided by all."""
    fraction, exponent = np.frexp(np.where(np.isfinite(values), values, 0))
    digits = np.ldexp(fraction, 53).astype(np.int64)
    return np.where(digits == 0, np.inf, np.ldexp((digits & -digits).astype(np.float64), exponent - 53))
