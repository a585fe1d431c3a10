"""From a formula's rules to the plain operations that they come to.

The rules are run once, on stand-ins for the arrays. What they compute twice is then computed once, and what
the result does not need is left out.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np


class Leaf(NamedTuple):
    """Stands for the formula's array or number with this index."""

    at: int


class Earlier(NamedTuple):
    """Stands for the result of the step with this index."""

    step: int
    # Keeps this from comparing equal to a Leaf.
    tag: str = "step"


class Step(NamedTuple):
    rule: Callable[..., Any]
    operands: tuple[Any, ...]


class Symbol(np.lib.mixins.NDArrayOperatorsMixin):
    """The result of one operation: a leaf, a constant, or one of NumPy's functions of other symbols."""

    def __init__(
        self, known: dict[Any, Symbol], name: str, operands: tuple[Symbol, ...], detail: Any
    ) -> None:
        self._known, self.index = known, len(known)
        self.name, self.operands, self.detail = name, operands, detail

    def then(self, name: str, *operands: Any, detail: Any = None) -> Symbol:
        symbols = tuple(
            each if isinstance(each, Symbol) else self.then("constant", detail=_typed(each))
            for each in operands
        )
        # By its text, a constant 0.0 differs from -0.0.
        key = (name, *(each.index for each in symbols), type(detail), repr(detail))
        if key not in self._known:
            self._known[key] = Symbol(self._known, name, symbols, detail)
        return self._known[key]

    def view(self, dtype: type) -> Symbol:
        return self.then("view", self, detail=dtype)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *operands: Any, out: Any = None) -> Symbol:
        return self.then(ufunc.__name__, *operands)

    def __array_function__(self, function: Any, types: Any, operands: Any, options: Any) -> Symbol:
        return self.then(function.__name__, *operands)

    def __bool__(self) -> bool:
        raise TypeError("a formula's rule cannot branch on its data")


def _typed(constant: Any) -> np.generic:
    if isinstance(constant, bool | np.bool_):
        return np.bool_(constant)
    return constant if isinstance(constant, np.uint64) else np.float64(constant)


def erf(values: Any) -> Any:
    """NumPy has none."""
    if isinstance(values, Symbol):
        return values.then("erf", values)
    return np.fromiter(map(math.erf, values.ravel().data), np.float64, values.size).reshape(values.shape)


class Reduction(NamedTuple):
    """The "sum", "min" or "max" of the symbol with this index."""

    kind: str
    of: int


@dataclass(frozen=True, eq=False)
class Program:
    #: Each after its operands.
    operations: list[Symbol]
    #: Those that need an array.
    outputs: list[Symbol]
    #: The last rule's result, with symbols in it.
    template: Any

    def result(self, arrays: Sequence[Any]) -> Any:
        """What the last rule would return, given the outputs' arrays."""
        by_index = {symbol.index: array for symbol, array in zip(self.outputs, arrays, strict=True)}
        fields = [
            by_index[each.index] if isinstance(each, Symbol) else each for each in fields_of(self.template)
        ]
        if not isinstance(self.template, tuple):
            return fields[0]
        return tuple(fields) if type(self.template) is tuple else type(self.template)(*fields)


def fields_of(result: Any) -> tuple[Any, ...]:
    return result if isinstance(result, tuple) else (result,)


@lru_cache(maxsize=1024)
def traced(steps: tuple[Step, ...]) -> Program:
    known: dict[Any, Symbol] = {}
    origin = Symbol(known, "origin", (), None)
    results: list[Any] = []

    def resolved(operand: Any) -> Any:
        if type(operand) is Leaf:
            return origin.then("leaf", detail=operand.at)
        return results[operand.step] if type(operand) is Earlier else operand

    with np.errstate(all="ignore"):
        for rule, operands in steps:
            results.append(rule(*map(resolved, operands)))
    outputs = {each.index: each for each in fields_of(results[-1]) if isinstance(each, Symbol)}
    needed, operations = set(outputs), []
    for symbol in reversed(known.values()):
        if symbol.index in needed:
            needed.update(each.index for each in symbol.operands)
            operations.append(symbol)
    return Program(operations[::-1], list(outputs.values()), results[-1])
