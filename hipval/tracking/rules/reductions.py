"""Sums, running sums and extremes over the last axes of an array."""

from __future__ import annotations

import math
from functools import lru_cache
from typing import Any

import numpy as np

from ...formats import F32, Format, spacing
from ...formula import Formula, pieces
from ...runtime import Device
from ..hardware import NEAREST
from ..precision import Summing
from .bounds import Bounds, Operand, exact, is_absent, value_of
from .choices import extreme_of_many
from .sum_errors import (
    Profile,
    agreement,
    brought,
    errors_of_terms,
    finite_size,
    grain_of,
    lagged_pairs,
    narrow_additions,
    profile,
    segments,
    summed,
    wide_additions,
)
from .tiles import assembled, tile_size

# Up to here the worst case is tight enough.
_SHORT = 64
_MOST_SAMPLES = 1 << 17
# Each row has about this many results in memory, which outweigh the terms of a short one.
_ARRAYS_OF_A_ROW = 16
# A kernel may scale each term before it adds it, as for a mean.
_ULPS_ON_ENTRY = 1.0


def total(terms: Operand, axes: int, summing: Summing, *, is_rescaled: bool = False) -> Formula:
    """The sum over the last `axes` axes. One that `is_rescaled`, like a running mean, is never exact."""
    device, kept = terms.formula.device, terms.shape[: len(terms.shape) - axes]
    count = math.prod(terms.shape[len(kept) :])
    if not terms.formula.size:
        return Formula(exact, device.arrays.zeros(kept))
    rows = pieces(kept, _terms_at_once() // (count + _ARRAYS_OF_A_ROW))
    tiles = ((piece, _row_sums(terms[(*piece, ...)], axes, summing, is_rescaled, device)) for piece in rows)
    return assembled(kept, tiles, device)


def rough_total(sums: Any, count: int, summing: Summing) -> Formula:
    """The worst case of sums of `count` terms that are exact and not negative, from the sums alone."""
    return _finished(Formula(profile, sums, 0, 0.0, 0.0, 0, sums, 1.0), float(count), 1.0, [], summing, True)


def _terms(x: Bounds) -> tuple[Any, ...]:
    errors = () if x.is_exact else (np.minimum(x.low, 0.0), *brought(x))
    return x.value, grain_of(x), finite_size(x), finite_size(x) * finite_size(x), *errors


def _terms_at_once() -> int:
    """Of the terms only the values are stored, and a shuffled copy of those."""
    return 4 * tile_size()


def _row_sums(terms: Operand, axes: int, summing: Summing, is_rescaled: bool, device: Device) -> Formula:
    count = math.prod(terms.shape[len(terms.shape) - axes :])
    value, grain, magnitude, squares, *errors = Formula(_terms, terms.formula).reduced(
        axes, "sum", "min", "sum"
    )
    shares = [value, 1.0]
    periodic: Any = 0.0
    if count > _SHORT or summing.accumulator.bits == 16:
        shares, sample = _segments_and_sample(terms, axes, device)
        early, late = (Formula(exact, sample[..., span]) for span in lagged_pairs(sample.shape[-1]))
        periodic = Formula(np.greater, *Formula(agreement, early, late, True).reduced(1, "sum"), 0.0)
    whole = Formula(profile, magnitude, squares, grain, periodic, 0, *shares)
    alike: Any = 1.0
    if count > _SHORT and not summing.worst_case:
        alike = _share_alike(sample, whole, wide_format(summing), device)
        if is_rescaled:
            rises = Formula(rise, late, early)
            alike = Formula(_on_a_slope, alike, *rises.reduced(1, "sum"), float(rises.shape[-1]))
    return _finished(whole, float(count), alike, errors, summing, is_rescaled)


def _segments_and_sample(terms: Operand, axes: int, device: Device) -> tuple[list[Any], Any]:
    """Each segment's sum and share of the terms, and evenly spaced terms of each row."""
    kept = terms.shape[: len(terms.shape) - axes]
    count = math.prod(terms.shape[len(kept) :])
    spans, stride = segments(count, 1), -(-count // _MOST_SAMPLES) | 1
    sums: list[Any] = [0] * len(spans)
    samples, done = [], 0
    for piece in pieces(terms.shape[len(kept) :], _terms_at_once()):
        values = Formula(value_of, terms.formula[(..., *piece)]).evaluate(device).reshape(*kept, -1)
        for at, span in enumerate(spans):
            if (inside := values[..., max(span.start - done, 0) : max(span.stop - done, 0)]).size:
                (part,) = Formula(value_of, Formula(exact, inside)).reduced(1, "sum")
                sums[at] = part if is_absent(sums[at]) else sums[at] + part
        samples.append(values if stride == 1 else values[..., -done % stride :: stride].copy())
        done += values.shape[-1]
        del values, inside
    shares = [each for part, span in zip(sums, spans, strict=True) for each in (part, len(span) / count)]
    return shares, samples[0] if len(samples) == 1 else device.arrays.concatenate(samples, -1)


def _on_a_slope(alike: Any, rises: Any, pairs: Any) -> Any:
    """There a running mean takes equal steps."""
    return np.where(np.abs(rises / pairs) > 0.75, 1.0, alike)


def rise(later: Bounds, earlier: Bounds) -> Any:
    return np.where(later.value > earlier.value, 1.0, np.where(later.value < earlier.value, -1.0, 0.0))


def _finished(
    whole: Formula,
    count: Any,
    alike: Any,
    errors: list[Any],
    summing: Summing,
    is_rescaled: bool,
) -> Formula:
    run = summing.longest_run
    own = [
        Formula(
            wide_additions,
            whole,
            count,
            run,
            NEAREST,
            alike,
            _ULPS_ON_ENTRY,
            wide_format(summing),
            not is_rescaled,
        )
    ]
    if summing.accumulator.bits == 16:
        longest = Formula(np.minimum, count, run)
        own.append(Formula(narrow_additions, whole, count, longest, np.inf, NEAREST, summing.accumulator))
    if not errors:
        return Formula(summed, whole, summing.arithmetic, summing.worst_case, *own)
    negative, *sums = errors
    result = Formula(
        summed, whole, summing.arithmetic, summing.worst_case, *own, Formula(errors_of_terms, *sums)
    )
    return Formula(_keeping_sign, result, negative)


def wide_format(summing: Summing) -> Format:
    return F32 if summing.accumulator.bits == 16 else summing.accumulator


def _keeping_sign(x: Bounds, negative: Any) -> Bounds:
    """A sum of squares stays fit for a square root, however small it is."""
    return x._replace(low=np.where((negative == 0) & ~x.is_unknown, np.maximum(x.low, 0.0), x.low))


@lru_cache(maxsize=16)
def partners(count: int, device: Device) -> Any:
    """For each position another one, at random but always the same."""
    order = np.random.RandomState(0).permutation(count)
    following = np.empty(count, np.intp)
    following[order] = np.roll(order, 1)
    return device.from_numpy(following)


def coherence(chance: Any) -> Any:
    """How much of the worst case roundings reach, if any two of them are the same with this chance."""
    return np.fmin(3.75 * np.sqrt(chance), 1.0)


def _share_alike(sample: Any, whole: Formula, format: Format, device: Device) -> Formula:
    """How much of the worst case the roundings of these terms can reach by all going one way."""
    ulp = Formula(_ulp_of_sum, whole, format).evaluate(device)[..., None]
    others = sample.take(partners(sample.shape[-1], device), -1)
    return Formula(
        _alike, float(sample.shape[-1]), *Formula(_likeness, sample, others, ulp).reduced(1, "sum")
    )


def _ulp_of_sum(whole: Profile, format: Format) -> Any:
    return spacing(2 * whole.height, format)


def _likeness(term: Any, other: Any, ulp: Any) -> tuple[Any, ...]:
    """Terms round alike if they are nearly equal, or on one grid, as 16-bit values plus an offset are.

    Random pairs show the first. The second shows in what rounding leaves over: no grid of a power of two can
    make that average out both as it is and a third of an ulp further on.
    """
    place, other_place = term / ulp, other / ulp
    # A term cannot lose more than it is.
    weight, other_weight = (np.fmin(2 * np.abs(each), 1.0) for each in (place, other_place))
    is_close = np.where(np.abs(place - other_place) < 1 / 32, weight * other_weight, 0.0)
    return is_close, place - np.rint(place), weight * (place + 1 / 3 - np.rint(place + 1 / 3))


def _alike(count: Any, *sums: Any) -> Any:
    chance, residue, shifted_residue = (each / count for each in sums)
    return np.fmax(coherence(chance), np.fmin(6 * np.maximum(np.abs(residue), np.abs(shifted_residue)), 1.0))


def running_total(terms: Operand, summing: Summing) -> Formula:
    """The sum of each prefix of the last axis."""
    device, count = terms.formula.device, terms.shape[-1]
    if not terms.formula.size:
        return terms.formula
    rows = pieces(terms.shape[:-1], tile_size(roomy=False) // count)
    return assembled(
        terms.shape, ((piece, _prefixes(terms[(*piece, ...)], summing, device)) for piece in rows), device
    )


def _prefixes(terms: Operand, summing: Summing, device: Device) -> Formula:
    values, grains, *rest = Formula(_terms, terms.formula).evaluate(device)
    magnitude, squares, *errors = (each if is_absent(each) else each.cumsum(-1) for each in rest)
    sums, count = values.cumsum(-1), device.arrays.arange(1.0, values.shape[-1] + 1)
    moments = (sums.cumsum(-1) / count, (sums * sums).cumsum(-1) / count)
    whole = Formula(_prefix_profile, sums, magnitude, squares, grains.min(-1, keepdims=True), *moments)
    return _finished(whole, count, 1.0, errors, summing, False)


def _prefix_profile(
    total: Any, magnitude: Any, squares: Any, grain: Any, mean: Any, mean_square: Any
) -> Profile:
    backwards = total * total - 2 * total * mean + mean_square
    height = np.sqrt(np.maximum(mean_square, backwards))
    return Profile(total, magnitude, squares, (magnitude + np.abs(total)) / 2, height, magnitude, grain)


def extreme(x: Operand, axes: int, name: str) -> Formula:
    """The "min" or "max" over the last `axes` axes."""
    if x.is_exact:
        return Formula(exact, *Formula(value_of, x.formula).reduced(axes, name))
    return Formula(extreme_of_many, *Formula(_range, x.formula).reduced(axes, name, name, name, "max"))


def _range(x: Bounds) -> tuple[Any, ...]:
    return x.value, x.low, x.high, x.is_unknown
