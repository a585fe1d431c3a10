"""Adding up the judgements of an output's chunks."""

from __future__ import annotations

import numpy as np

from ..formats import Array, decode, format_of
from .report import Failure, Report
from .rules import Judgement

_WORST_SHOWN = 5
# Keeps sums of float64's largest values finite. Only their ratios are used.
_CEILING = 2.0**960


class Tally:
    def __init__(self, shape: tuple[int, ...], judged: int) -> None:
        self._shape, self._judged = shape, judged
        self._failures = self._undecided = 0
        self._magnitude = self._undecided_magnitude = self._leeway = 0.0
        self._worst: list[tuple[float, Failure]] = []
        self._corners: list[Array] = []

    def add(self, positions: Array | range, actual: Array, expected: Array, judgement: Judgement) -> None:
        """`positions` are the elements' places in the flattened output."""
        passes, nearest, low, high, _ = judgement
        magnitude, finite = np.minimum(np.abs(nearest), _CEILING), np.isfinite(nearest)
        self._magnitude += _total(magnitude, finite)
        if low is not high:
            undecided = (low <= 0) & (high >= 0) & (magnitude > 0)
            self._undecided += int(np.count_nonzero(undecided))
            self._undecided_magnitude += _total(magnitude, undecided & finite)
            self._leeway += _total(np.maximum(high - nearest, nearest - low), finite)
        if not passes.all():
            wrong = np.flatnonzero(~passes)
            self._add_failures(
                _pick(positions, wrong), actual[wrong], expected[wrong], low[wrong], high[wrong]
            )

    def _add_failures(
        self, positions: Array, actual: Array, expected: Array, low: Array, high: Array
    ) -> None:
        self._failures += positions.size
        indices = np.array(np.unravel_index(positions, self._shape or (1,)))[: len(self._shape)]
        self._corners += [indices.min(axis=1), indices.max(axis=1)]
        got = decode(actual)
        excess = np.nan_to_num(np.maximum(got - high, low - got), nan=np.inf, posinf=np.inf)
        for at in np.argsort(-excess, kind="stable")[:_WORST_SHOWN]:
            numbers = (_number(array[at : at + 1]) for array in (actual, expected, low, high))
            self._worst.append((excess[at], Failure(tuple(indices[:, at].tolist()), *numbers)))
        self._worst = sorted(self._worst, key=lambda entry: -entry[0])[:_WORST_SHOWN]

    def report(self, device: str, dtype: str, rule: str) -> Report:
        undecided_share = _share(self._undecided_magnitude, self._magnitude)
        decisive = undecided_share <= 0.5 and (self._judged > 0 or 0 in self._shape)
        return Report(
            verdict="fail" if self._failures else "pass" if decisive else "inconclusive",
            device=device,
            dtype=dtype,
            shape=self._shape,
            rule=rule,
            judged=self._judged,
            failures=self._failures,
            undecided=self._undecided,
            undecided_share=undecided_share,
            blind_spot=_share(self._leeway, self._magnitude),
            worst=tuple(failure for _, failure in self._worst),
            region=tuple((int(min(axis)), int(max(axis))) for axis in zip(*self._corners, strict=True)),
        )


def _total(values: Array, chosen: Array) -> float:
    return float((values if chosen.all() else values[chosen]).sum())


def _share(part: float, whole: float) -> float:
    if whole == 0:
        return np.inf if part else 0.0
    return part / whole


def _number(element: Array) -> float:
    return (decode(element) if format_of(element.dtype) else element).item()


def _pick(positions: Array | range, chosen: Array) -> Array:
    return positions.start + chosen if isinstance(positions, range) else positions[chosen]
