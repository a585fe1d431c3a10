"""From the caller's arrays and numbers to `Tracked`."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import lru_cache
from typing import Any

import numpy as np

from ..formats import F32, F64, format_of
from ..formula import Codes, Formula, compact
from ..runtime import host
from ..tensor import as_view
from .lineage import Lineage
from .precision import DEFAULT, Precision, as_precision
from .replay import Recipe, record
from .rules.bounds import Operand, exact, samples
from .tracked import InputChanged, Tracked

# A larger array is not copied until it is used, since a formula may take only a small part of it.
_COPIED_AT_ONCE = 1 << 22
_LARGEST_EXACT_INTEGER = 2 / F32.eps


def track(x: Any, precision: Precision | None = None) -> Tracked:
    """`x` as a `Tracked`: NumPy code that is run on it gives the exact result and its error bound.

    `precision` holds for every step that depends on `x`. Given a `Tracked`, it replaces the one that it had.
    An array of over 2^22 elements is read where it lies until the first step, so that gathering from it is
    cheap.
    """
    if isinstance(x, Tracked):
        result = declared(x, x.lineage.declared if precision is None else as_precision(precision))
        record(result, declared, (x,), {"precision": result.precision})
        return result
    result = declared(borrowed(x, "x"), DEFAULT if precision is None else as_precision(precision))
    if result.size <= _COPIED_AT_ONCE:
        result = owned(result)
    else:
        result.loan = _loan(result.operand.formula)
    # A partial application keeps the recipe from taking the input for an earlier step.
    leaf = replace(result)
    result.recipe = Recipe(lambda precision: declared(leaf, precision), (), {"precision": result.precision})
    return result


def declared(x: Tracked, precision: Precision) -> Tracked:
    x.read()
    return replace(x, lineage=x.lineage._replace(declared=precision), precision=precision)


def borrowed(array: Any, what: str) -> Tracked:
    """A view of the caller's memory, for work that ends before the caller goes on."""
    view = as_view(array, what)
    format = format_of(view.dtype)
    formula = Formula(exact, Codes(view.unpacked(), view.dtype))
    is_wide = format is F64
    if format is None and view.dtype.itemsize >= 4 and view.size:
        with view.device.ordered():
            is_wide = (
                float(Formula(getattr, formula, "size").reduced(len(view.shape), "max")[0])
                > _LARGEST_EXACT_INTEGER
            )
    lineage = Lineage(narrowest=None if format and format.is_power_of_two else format)
    return Tracked(Operand(formula, True, format), lineage, is_truth=view.dtype.kind == "b", is_wide=is_wide)


def owned(x: Tracked) -> Tracked:
    """An input with its own copy of the elements, which stay as narrow as they were."""
    ((array, dtype),) = x.read().formula.operands
    with x.device.ordered():
        copy = compact(array).copy(order="K")
    codes = Codes(
        copy if copy.shape == array.shape else x.device.arrays.broadcast_to(copy, array.shape), dtype
    )
    return replace(x, operand=replace(x.operand, formula=Formula(exact, codes)), loan=None)


def _loan(formula: Formula) -> Callable[[], None]:
    before = samples(formula)

    def check() -> None:
        if not np.array_equal(samples(formula), before, equal_nan=True):
            raise InputChanged(
                f"the array of shape {formula.shape} has changed since track() was given it; it was too "
                "large to copy, so work out the expected result before the kernel runs, or track a copy"
            )

    return check


def as_tracked(operand: Any) -> Tracked:
    """An operand of a step that may be evaluated later, when the caller's arrays have changed."""
    if isinstance(operand, Tracked):
        if operand.loan:
            operand.keep(owned(operand).operand)
            operand.loan = None
        return operand
    if isinstance(operand, int | float) and not isinstance(operand, bool):
        return _number(float(operand).hex())
    return owned(borrowed(operand, "an operand"))


@lru_cache(maxsize=1024)
def _number(digits: str) -> Tracked:
    """A number has no format of its own. The key is text, because 0.0 and -0.0 are equal."""
    value = float.fromhex(digits)
    with np.errstate(over="ignore"):
        is_wide = float(np.float32(value)) != value and value == value
    return Tracked(Operand(Formula(exact, host.arrays.array(value)), True), Lineage(), is_wide=is_wide)
