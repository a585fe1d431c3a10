"""Running a program with NumPy, a cache's worth at a time."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import lru_cache
from operator import methodcaller
from typing import Any, NamedTuple

import numpy as np

from ..formats import decode
from ..runtime.threads import in_threads
from ..tensor.pieces import Piece, part_of, pieces
from .arrays import Codes, compact, empty
from .job import Job
from .program import Program, Reduction, Symbol, erf

# Large enough that threads spend their time outside Python, and small enough for a core's share of the cache.
_PIECE = 1 << 17
_MERGES: dict[str, np.ufunc] = {"sum": np.add, "min": np.minimum, "max": np.maximum}


def evaluate(job: Job, into: Sequence[Any] | None) -> Any:
    program, leaves, shape, order, device = job
    arrays = into or [empty(shape, order, device) for _ in program.outputs]
    targets = [
        (symbol.index, array.transpose(order)) for symbol, array in zip(program.outputs, arrays, strict=True)
    ]
    values_in = _by_piece(program, leaves, order)

    def compute(piece: Piece) -> None:
        values = values_in(piece)
        for index, target in targets:
            target[piece] = values[index]

    list(in_threads(compute, pieces([shape[axis] for axis in order], _PIECE)))
    return program.result(arrays)


def reduce(job: Job, kept: int, wanted: tuple[Reduction, ...]) -> list[Any]:
    program, leaves, shape, order, device = job
    terms = tuple([at for at, axis in enumerate(order) if axis >= kept])
    rows = [at for at, axis in enumerate(order) if axis < kept]
    row_order = tuple([order[at] for at in rows])
    results = [empty(shape[:kept], row_order, device) for _ in wanted]
    values_in = _by_piece(program, leaves, order)

    def compute(piece: Piece) -> tuple[Piece, list[Any]]:
        values, box = values_in(piece), tuple([span.stop - span.start for span in piece])
        with np.errstate(all="ignore"):
            return piece, [
                _MERGES[kind].reduce(_filling(box, values[of]), terms, float) for kind, of in wanted
            ]

    with np.errstate(all="ignore"):
        for piece, parts in in_threads(compute, pieces([shape[axis] for axis in order], _PIECE)):
            is_first = not any(piece[at].start for at in terms)
            for result, part, (kind, _) in zip(results, parts, wanted, strict=True):
                target = result.transpose(row_order)[(*(piece[at] for at in rows), ...)]
                target[...] = part if is_first else _MERGES[kind](target, part)
    return results


def _filling(box: tuple[int, ...], values: Any) -> Any:
    return values if values.shape == box else np.broadcast_to(values, box)


def _by_piece(
    program: Program, leaves: Sequence[Codes | float], order: tuple[int, ...]
) -> Callable[[Piece], dict[int, Any]]:
    """From a piece, whose axes are in `order`, to the program's results by their index, not yet broadcast."""

    def aligned(leaf: Codes) -> Any:
        array = compact(leaf.array)
        return array[(None,) * (len(order) - array.ndim)].transpose(order).view(leaf.dtype)

    inputs = [aligned(leaf) if isinstance(leaf, Codes) else np.float64(leaf) for leaf in leaves]
    constants, reads, calls = _plan(program)

    def values_in(piece: Piece) -> dict[int, Any]:
        values = constants | {index: decode(part_of(inputs[at], piece)) for index, at in reads}
        _run(calls, values)
        return values

    return values_in


def _run(calls: list[_Call], values: dict[int, Any]) -> None:
    with np.errstate(all="ignore"):
        for index, function, operands, last_used in calls:
            values[index] = function(*[values[each] for each in operands])
            for each in last_used:  # Freed memory is reused while it is still in the cache.
                del values[each]


class _Call(NamedTuple):
    result: int
    function: Callable[..., Any]
    operands: list[int]
    last_used: set[int]


@lru_cache(maxsize=1024)
def _plan(program: Program) -> tuple[dict[int, Any], list[tuple[int, int]], list[_Call]]:
    calls, used_later = [], {symbol.index for symbol in program.outputs}
    for symbol in reversed(program.operations):
        if operands := [each.index for each in symbol.operands]:
            calls.append(_Call(symbol.index, _function(symbol), operands, set(operands) - used_later))
            used_later.update(operands)
    constants = {symbol.index: symbol.detail for symbol in program.operations if symbol.name == "constant"}
    reads = [(symbol.index, symbol.detail) for symbol in program.operations if symbol.name == "leaf"]
    return constants, reads, calls[::-1]


def _function(symbol: Symbol) -> Callable[..., Any]:
    if symbol.name == "view":
        return methodcaller("view", symbol.detail)
    return erf if symbol.name == "erf" else _where if symbol.name == "where" else getattr(np, symbol.name)


def _where(condition: Any, chosen: Any, other: Any) -> Any:
    # Most choices are between the usual case and a rare one, and counting is much faster than choosing.
    count = np.count_nonzero(condition)
    return other if count == 0 else chosen if count == condition.size else np.where(condition, chosen, other)
