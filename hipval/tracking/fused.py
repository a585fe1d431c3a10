"""Steps of the references that NumPy has no name for. Kernels fuse them, so each has a rule of its own."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from ..formats import Format
from ..formula import Formula, common_device, working_on
from .elementwise import apply, in_format, lineage_of, loaded, may_round, result_of
from .lineage import narrower
from .rules import averages, scaling, scatter, softmax
from .rules.bounds import Operand, exact, held
from .tracked import Rival, Tracked

_FLAT = (
    "The attention is so flat that equal weights would pass too. For a decisive check use larger queries "
    "and keys, such as normal ones, so that the logits differ by about 1."
)


def _maximum(x: Tracked, axis: int, unless_none: float) -> tuple[Any, Any]:
    with working_on(x.device):
        top, rescaling = softmax.highest(
            x.read().formula.map(lambda array: array.swapaxes(axis, -1)), unless_none
        )
    return top.swapaxes(axis, -1), rescaling.swapaxes(axis, -1)


def exponentials(x: Tracked, axis: int) -> Tracked:
    """`exp(x - max(x))`, for a ratio in which the maximum cancels. The kernel may find it on the way."""
    return apply(softmax.exponential, x, settings=_maximum(x, axis, -np.inf))


def below_maximum(x: Tracked, axis: int) -> tuple[Tracked, Tracked]:
    """`x - max(x)`, and that maximum as an exact constant. Where all are -inf it is 0."""
    top, rescaling = _maximum(x, axis, 0.0)
    return apply(softmax.shifted, x, settings=(top, rescaling)), result_of(
        Operand(held(exact(top)), True), x.lineage
    )


def is_finite(x: Tracked) -> bool:
    with working_on(x.device):
        return not x.size or bool(Formula(averages.is_number, x.read().formula).reduced(x.ndim, "min")[0])


def weighted_average(
    logits: Tracked, values: Tracked, narrow: Format | None, *, is_read: Tracked | None
) -> Tracked:
    """`softmax(logits) @ values`, where the weights and the averages of parts may be rounded to `narrow`.

    Unless all values are finite, `is_read` says which of the first ones each row reads.
    """
    lineage = lineage_of(logits, values)
    summing = lineage.summing
    scores, rows = loaded(logits, summing.arithmetic), loaded(values, summing.arithmetic)
    with working_on(common_device(scores.formula, rows.formula)):
        average = averages.average(
            scores.formula, rows, narrow, summing, None if is_read is None else is_read.read().formula
        )
    return replace(
        result_of(Operand(average.result, False), lineage), rival=Rival(average.of_equal_weights, _FLAT)
    )


def scaled(elements: Tracked, scales: Tracked, last: float) -> Tracked:
    """`elements * scales * last`, rounded once or step by step in float32."""
    result = apply(
        scaling.scaled, *(replace(each, is_wide=False) for each in (elements, scales)), settings=(last,)
    )
    format = elements.operand.format
    return in_format(result, format, is_scaled=True) if format and format.bits <= 8 else result


def inverse_power_of_two(exponents: Tracked) -> Tracked:
    return apply(scaling.inverse_power_of_two, exponents)


def exact_if_it_is(x: Tracked) -> Tracked:
    """An operand that is known to be exact makes a matrix product several times cheaper."""
    bounds = x.bounds()
    with working_on(x.device):
        if x.size and Formula(_is_inexact, held(bounds)).reduced(x.ndim, "max")[0]:
            return x
    return replace(x, operand=replace(x.operand, formula=held(exact(bounds.value)), is_exact=True))


def _is_inexact(x: Any) -> Any:
    return x.low < x.high


def apart(x: Tracked) -> tuple[Tracked, Tracked]:
    """The exact value, and the error around zero. A sum whose terms all have that error can factor it out."""
    bounds = x.bounds()
    value, error = Operand(held(exact(bounds.value)), True), Operand(Formula(_error, held(bounds)), False)
    return result_of(value, x.lineage), result_of(error, x.lineage)


def _error(x: Any) -> Any:
    return x._replace(value=0 * x.value, low=x.low - x.value, high=x.high - x.value)


def scattered_sums(initial: Tracked, index: Any, addends: Tracked, format: Format) -> Tracked:
    """`initial[index[i]] += addends[i]` in any order, with the sums stored in `format`."""
    lineage = lineage_of(initial, addends)
    summing = lineage.summing
    format = narrower(format, summing.accumulator if lineage.declared.accumulate else None) or format
    first, terms = initial.read(), addends.read()
    device = common_device(first.formula, terms.formula)
    with working_on(device):
        sums, stalled = scatter.scattered_sums(
            first, index, terms, format, summing.arithmetic.most_lost(format), device
        )
    if stalled:
        note = (
            f"{stalled} of the sums do not fit {format} at every step, so they depend on the order and "
            "may have stalled. Small integers keep them exact, and then one lost update shows."
        )
        lineage = lineage._replace(notes=(*lineage.notes, note))
    return may_round(replace(result_of(Operand(sums, False), lineage), is_wide=True), format)
