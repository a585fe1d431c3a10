"""The rule for the softmax-weighted average in attention.

Dividing one tracked sum by another would count a weight's error twice, where in truth it nearly cancels: it
moves the result only by the distance between its value and the result.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from ...formats import BF16, F32, Format
from ...formula import Formula, common_device
from ...runtime import Device
from ..precision import Arithmetic, Summing
from .arithmetic import divide
from .bounds import SIGMAS, Bounds, Operand, exact, is_absent, unknown_where, value_of
from .factors import squared_gain
from .matrices import times
from .products import product
from .reductions import coherence, partners, rough_total, total
from .rounding import widened
from .softmax import exponential, highest
from .sum_errors import Error, combined


class Average(NamedTuple):
    result: Formula
    #: What equal weights would give.
    of_equal_weights: Formula


class _Moments(NamedTuple):
    """The sum of some amount for each weight, and its sums against the values and their squares."""

    total: Any
    first: Any
    second: Any = None

    def pull(self, mean: Any) -> Any:
        """The sum of each amount times its value's distance from the mean."""
        return self.first - mean * self.total

    def squared_pull(self, mean: Any) -> Any:
        """The same of the squared distance, and what float64 may lose of it when it cancels."""
        return np.abs(self.second - 2 * mean * self.first + mean * mean * self.total) + 2.0**-50 * self.second


def average(
    logits: Formula, values: Operand, narrow: Format | None, summing: Summing, is_read: Formula | None
) -> Average:
    """`softmax(logits) @ values`. A row of -inf gives zeros.

    The weights may be rounded to `narrow`, and so may the averages over parts of the values. Unless all
    values are finite, `is_read` says which of the first ones each row reads.
    """
    device, arithmetic = common_device(logits, values.formula), summing.arithmetic
    rounding, count = summing.operands or narrow, logits.shape[-1]
    weights, top, rescaling, weight_sum = _weights(logits, device)
    usable = (
        values
        if is_read is None
        else Operand(Formula(_finite_part, values.formula), values.is_exact, values.format, values.is_scaled)
    )
    quotient = _plain_average(weights, usable, narrow, summing)

    others = weights.take(partners(count, device), -1) if rounding else weights
    overlaps = Formula(_overlaps, weights, others, rounding).reduced(1, "sum")
    concentration, pairs = (each if is_absent(each) else each[..., None] for each in overlaps)
    del weights, others, overlaps

    value, square, low, high = Formula(_columns, usable.formula).evaluate(device)

    def moments(amounts: Any, *powers: Any) -> Any:
        if is_absent(amounts):
            return amounts
        return Formula(_Moments, amounts.sum(-1, keepdims=True), *(times(amounts, power) for power in powers))

    settings = rounding, summing.chip.flushes_inputs, arithmetic
    errors = Formula(_weight_errors, logits, top, rescaling, weight_sum, concentration, *settings)
    radius, variance, shared, probe, seen = errors.evaluate(device)
    radius, variance, shared = (moments(each, value, square) for each in (radius, variance, shared))
    probe, of_equal_weights = moments(probe, value), Formula(_mean, moments(seen, value))

    gain = Formula(_squared_gain, quotient, variance, probe).evaluate(device).mean(-1, keepdims=True)
    chance = 1.0 if summing.worst_case else concentration + count * pairs
    scale = (
        Formula(_scale_error, chance, float(count), weight_sum, shared, rounding, arithmetic)
        if rounding
        else 0.0
    )
    extremes = low.min(-2, keepdims=True), high.max(-2, keepdims=True)
    result = Formula(
        _reweighted, quotient, radius, variance, shared, probe, gain, scale, *extremes, summing.worst_case
    )
    if is_read is not None:
        nans, others = Formula(_kinds, values.formula).evaluate(device)
        read = Formula(value_of, is_read).evaluate(device)
        result = Formula(_spoiled, result, times(seen, nans), times(read, others[..., : read.shape[-1], :]))
    return Average(result, of_equal_weights)


def _weights(logits: Formula, device: Device) -> tuple[Any, ...]:
    """The softmax, what `highest` finds, and the sum by which the exponentials were divided."""
    scores = Formula(exact, Formula(value_of, logits).evaluate(device))
    top, rescaling = highest(scores, unless_none=0.0)
    weights = Formula(_weight, scores, top).evaluate(device)
    weight_sum = device.arrays.maximum(weights.sum(-1, keepdims=True), 1.0)
    weights /= weight_sum
    return weights, top, rescaling, weight_sum


def _weight(score: Bounds, top: Any) -> Any:
    return np.exp(score.value - top)


def _plain_average(weights: Any, values: Operand, narrow: Format | None, summing: Summing) -> Formula:
    """With the errors of its sums and of the values, as if the weights were exact."""
    shares, count = (
        Operand(Formula(exact, weights), True, summing.operands or narrow, is_scaled=True),
        weights.shape[-1],
    )
    parts = narrow and (narrow if narrow.bits == 16 else BF16)
    numerator = product(shares, values, summing, parts=parts, may_be_exact=False)
    if (
        narrow and count * summing.accumulator.eps <= narrow.eps / 8
    ):  # The weights' rounding dwarfs the sum's.
        denominator = rough_total(weights.sum(-1, keepdims=True), count, summing)
    else:
        denominator = total(shares, 1, summing, is_rescaled=True)[..., None]
    return Formula(_quotient, numerator, denominator, summing.arithmetic)


def _quotient(numerator: Bounds, denominator: Bounds, arithmetic: Arithmetic) -> Bounds:
    value, low, high = (np.where(denominator.value == 0, 1.0, field) for field in denominator[:3])
    return divide(numerator, denominator._replace(value=value, low=low, high=high), arithmetic)


def _overlaps(weight: Any, other: Any, narrow: Format | None) -> tuple[Any, Any]:
    """The chance of drawing this weight twice, and that of drawing these two if they round alike."""
    alike = np.where(np.abs(weight - other) < weight * (narrow.eps / 4), weight * other, 0.0) if narrow else 0
    return weight * weight, alike


def _columns(x: Bounds) -> tuple[Any, ...]:
    return x.value, x.value * x.value, x.low, x.high


def _mean(moments: _Moments) -> Bounds:
    return exact(moments.first / np.maximum(moments.total, 1.0))


def is_number(x: Bounds) -> Any:
    return np.isfinite(x.value) & ~x.is_unknown


def _finite_part(x: Bounds) -> Bounds:
    if x.is_exact:
        return exact(np.where(is_number(x), x.value, 0.0))
    return Bounds(*(field if is_absent(field) else np.where(is_number(x), field, 0.0) for field in x))


def _kinds(x: Bounds) -> tuple[Any, Any]:
    return np.isnan(x.low), ~is_number(x)


def _spoiled(x: Bounds, nans: Any, others: Any) -> Bounds:
    # What becomes of an infinity, or of a NaN whose weight is zero, depends on the kernel.
    value, low, high = (np.where(nans > 0, np.nan, field) for field in unknown_where(others > 0, x)[:3])
    return x._replace(value=value, low=low, high=high)


def _subnormal_step(narrow: Format, weight_sum: Any, arithmetic: Arithmetic) -> Any:
    """What a weight can lose among the subnormals, if the largest is 1. None if no more than in float32."""
    if narrow.min_normal <= F32.min_normal:
        return None
    # A kernel may normalise 16-bit weights first, and so take more of them among the subnormals.
    return arithmetic.most_lost(narrow) * narrow.min_positive * (weight_sum if narrow.bits == 16 else 1.0)


def _weight_errors(
    logits: Bounds,
    top: Any,
    rescaling: Any,
    weight_sum: Any,
    concentration: Any,
    narrow: Format | None,
    flushes: bool,
    arithmetic: Arithmetic,
) -> tuple[Any, ...]:
    weight = exponential(logits, top, rescaling, arithmetic)
    if not logits.is_exact:
        # A weight that falls shrinks the sum too, which `_reweighted` allows for only if it can rise as far.
        mirrored = np.where(weight.value > 0, np.exp(logits.value + logits.below - top), 0.0)
        weight = weight._replace(high=np.maximum(weight.high, mirrored))
    if narrow:
        weight = widened(weight, arithmetic.most_lost(narrow) * narrow.eps, 0.0)
    if narrow and (step := _subnormal_step(narrow, weight_sum, arithmetic)) is not None:
        least_kept = np.maximum(step, narrow.min_normal) if flushes and narrow.bits == 16 else step
        lost = np.where(weight.low < least_kept, weight.high, 0.0)
        weight = widened(weight, 0.0, 0.0, np.where(lost > 0, 0.0, np.minimum(weight.high, step)))
        weight = weight._replace(low=np.where(lost > 0, 0.0, weight.low), shared=weight.shared + lost)
    radius = weight.radius / weight_sum
    shared = weight.shared if is_absent(weight.shared) else np.fmin(weight.shared / weight_sum, radius)
    spread = np.maximum(np.fmin(weight.spread / weight_sum, radius), (radius - shared) / SIGMAS)
    # An error in the query moves the logits as some function of the keys. The logits are one such function.
    probe = np.where(weight.value > concentration * weight_sum, spread, -spread)
    return radius, spread * spread, shared, probe, weight.value > 0


def _scale_error(
    chance: Any, count: Any, weight_sum: Any, shared: Any, narrow: Format, arithmetic: Arithmetic
) -> Any:
    """A kernel may divide rounded weights by the sum of the unrounded ones."""
    relative, step = (
        arithmetic.most_lost(narrow) * narrow.eps,
        _subnormal_step(narrow, weight_sum, arithmetic),
    )
    if step is None:
        return coherence(chance) * relative
    return coherence(chance) * (relative + count * step / weight_sum) + shared.total


def _squared_gain(x: Bounds, variance: _Moments, probe: _Moments) -> Any:
    return squared_gain(probe.pull(x.value), variance.squared_pull(x.value))


def _reweighted(
    x: Bounds,
    radius: _Moments,
    variance: _Moments,
    shared: Any,
    probe: _Moments,
    gain: Any,
    scale: Any,
    lowest: Any,
    highest: Any,
    worst_case: bool,
) -> Bounds:
    mean = x.value
    # The weights' errors can shrink the sum that they are divided by. An exponential falls less than it
    # rises.
    growth = (1 + radius.total) / np.maximum(1 - scale, 0.0)

    def at_worst(moments: _Moments) -> Any:
        return np.sqrt(moments.total * moments.squared_pull(mean)) * growth  # By Cauchy and Schwarz.

    alone = np.sqrt(variance.squared_pull(mean))
    spread = np.maximum(alone * np.sqrt(np.maximum(gain, 1.0)), np.abs(probe.pull(mean)) - 2 * alone) * growth
    # However wrong its weights, an average stays among the values.
    sides = [np.fmin(at_worst(radius), np.abs(end - mean)) for end in (lowest, highest)]
    below, above, rescaled = (np.where(np.isfinite(mean), each, 0.0) for each in (*sides, scale * x.size))
    most = np.maximum(below, above)
    bias = 0 if is_absent(shared) else np.fmin(at_worst(shared), most)
    noise = np.fmin(x.spread, x.radius / SIGMAS)
    return combined(
        mean,
        worst_case,
        Error(below, above, bias, np.fmin(spread * spread, most * most)),
        Error(rescaled, rescaled, rescaled, 0),
        Error(x.below, x.above, x.radius - SIGMAS * noise, noise * noise),
    )
