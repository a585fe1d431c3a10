"""The operands of a matrix product, and the further products of them that bound its error."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import reduce
from typing import Any, NamedTuple

import numpy as np

from ...formats import Format
from ...formula import Formula
from ...runtime import Device
from .bounds import Bounds, evaluated, exact, held, is_absent
from .matrices import times
from .sum_errors import (
    Error,
    Profile,
    agreement,
    brought,
    errors_of_terms,
    finite_size,
    grain_of,
    lagged_pairs,
)

#: In a large product, magnitudes are summed in groups of this many terms, which takes that much less time.
GROUP = 8


class Factor:
    """Some terms of one operand, evaluated, and with the terms along the last axis."""

    def __init__(self, formula: Formula, device: Device, *, is_left: bool) -> None:
        self.bounds = evaluated(formula) if formula.device is device else formula.evaluate(device)
        self._formula, self._device, self._is_left = held(self.bounds), device, is_left
        self.terms = formula.shape[-1]

    def dot(self, ours: Any, theirs: Any) -> Any:
        """The matrix product of an array of this factor's shape with one of the other's."""
        rows, columns = (ours, theirs) if self._is_left else (theirs, ours)
        return times(rows, columns.swapaxes(-1, -2))

    def _evaluate(self, rule: Callable[..., Any]) -> Any:
        return Formula(rule, self._formula).evaluate(self._device)

    def _every(self, span: slice) -> Formula:
        return (
            Formula(exact, self.bounds.value[..., span]) if self.bounds.is_exact else self._formula[..., span]
        )

    def survey(self, wanted: Wanted, is_grouped: bool) -> Survey:
        count = GROUP if is_grouped and self.terms % GROUP == 0 else 1
        members = [self._every(slice(at, None, count)) for at in range(count)]
        return Formula(_survey, wanted, *members).evaluate(self._device)

    def votes(self, signs_suffice: bool) -> Any:
        """Positive for each row whose terms are periodic."""
        early, late = map(self._every, lagged_pairs(self.terms))
        return Formula(agreement, early, late, signs_suffice).reduced(1, "sum")[0][..., None]

    def errors_through(self, other: Factor) -> Carried:
        width, lean, steady, outward, variance, shared = self._evaluate(_error_parts)
        value, size, square = other._evaluate(_weights)
        return Carried(
            self.dot(width, size),
            self.dot(lean, value),
            self.dot(steady, value),
            self.dot(outward, value),
            self.dot(variance, square),
            shared if is_absent(shared) else self.dot(shared, size),
        )


def _size(x: Bounds, floor: Format | None) -> Any:
    size = finite_size(x)
    return size if floor is None else np.where(size > 0, np.maximum(size, floor.min_normal), size)


class Wanted(NamedTuple):
    #: A subnormal of this format counts as its least normal number, as a matrix core aligns it.
    floor: Format | None
    subnormals: Format | None
    squares: bool
    grain: bool


class Survey(NamedTuple):
    """Of each group of terms. By Cauchy and Schwarz, the norms multiply to no less than the sizes do."""

    norm: Any
    norm_of_subnormals: Any
    squares: Any
    grain: Any


def _survey(wanted: Wanted, *members: Bounds) -> Survey:
    norm, flushed = _norm([_size(x, wanted.floor) for x in members]), wanted.subnormals
    return Survey(
        norm,
        _norm([np.where(x.size < flushed.min_normal, x.size, 0.0) for x in members]) if flushed else 0,
        norm * norm if wanted.squares else 0,
        reduce(np.minimum, map(grain_of, members)) if wanted.grain else 0,
    )


def _norm(sizes: list[Any]) -> Any:
    return sizes[0] if len(sizes) == 1 else np.sqrt(reduce(np.add, (size * size for size in sizes)))


def finite_or_zero(values: Any) -> Any:
    return np.where(np.isfinite(values), values, 0.0)


class Carried(NamedTuple):
    """The parts of one operand's errors, each summed against the other operand."""

    #: Half the width of the range, and how much further it reaches up than down.
    width: Any
    lean: Any
    #: The spread that elements may have in common: all in one direction, or all away from zero.
    steady: Any
    outward: Any
    variance: Any
    shared: Any

    def error(self, whole: Formula, axis: int, device: Device) -> Formula:
        """`axis` is the one along which the result's elements meet the same errors."""
        # Errors that came through an earlier product are correlated as the values are. One sum shows that
        # only by chance, but all the sums that these errors go into show it together.
        gain = Formula(squared_gain, self.outward, self.variance).evaluate(device).mean(axis, keepdims=True)
        return Formula(_error, Formula(Carried, *self), whole, gain)


def _error_parts(x: Bounds) -> Sequence[Any]:
    below, above, steady, variance, shared = brought(x)
    return (
        (below + above) / 2,
        above - below,
        steady,
        steady * np.sign(finite_or_zero(x.value)),
        variance,
        shared,
    )


def _weights(x: Bounds) -> Sequence[Any]:
    size = np.where(np.isfinite(x.value), finite_size(x), 1.0)
    return finite_or_zero(x.value), size, size * size


def squared_gain(in_step: Any, variance: Any) -> Any:
    return finite_or_zero(in_step * in_step / variance)


def _error(sums: Carried, whole: Profile, gain: Any) -> Error:
    # An infinity may have been multiplied by something that a kernel holds as zero, or with the other sign.
    width = np.where((np.abs(whole.total) == np.inf) & (sums.width > 0), np.inf, sums.width)
    in_step = np.maximum(np.abs(sums.steady), np.abs(sums.outward))
    variance = sums.variance * np.maximum(gain, 1.0)
    return errors_of_terms(width - sums.lean / 2, width + sums.lean / 2, in_step, variance, sums.shared)
