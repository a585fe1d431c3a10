"""`compare` and `assert_correct`."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from ..formats import Array, code_dtype, decode, dtype_name
from ..runtime import producer_of
from ..tensor import as_view
from ..tracking import Tracked
from .report import Inconclusive, Mismatch, Report
from .rules import Judgement, within_interval, within_tolerance
from .tally import Tally

# The float64 temporaries of this many elements stay in the cache.
_CHUNK = 1 << 14
_EXACT = "an exact match"


def compare(
    actual: Any,
    expected: Any,
    *,
    atol: float | None = None,
    rtol: float | None = None,
    signed_zeros: bool = False,
    ignore: Any = None,
) -> Report:
    """Judge every element of `actual`. Nothing is broadcast.

    A `Tracked` brings its own bound. A plain array must match exactly once it is rounded to `actual`'s
    format. With `atol` or `rtol` the rule for both is `|actual - expected| <= atol + rtol * |expected|`.
    A NaN or an infinity passes only where it is expected.

    `signed_zeros` tells -0 from +0. `ignore` is a bool array that is true at padding.
    """
    if isinstance(actual, Tracked):
        raise TypeError("actual is a Tracked; the kernel's output comes first, and the reference second")
    view = as_view(actual, "actual")
    tolerances = (
        None if atol is None and rtol is None else (_tolerance(atol, "atol"), _tolerance(rtol, "rtol"))
    )
    if not isinstance(expected, Tracked):
        rule, wanted = _EXACT, [as_view(expected, "expected").read()]
    else:
        rule, wanted = "the reference's bound", [expected.value, expected.low, expected.high]
    if tolerances:
        rule, wanted = "atol={:.6g}, rtol={:.6g}".format(*tolerances), wanted[:1]
    if wanted[0].shape != view.shape:
        raise ValueError(
            f"actual has shape {view.shape}, but expected has {wanted[0].shape}; nothing is broadcast"
        )

    padding = _padding(ignore, view.shape)
    tally = Tally(view.shape, view.size - (0 if padding is None else int(np.count_nonzero(padding))))
    # An exact match has no leeway to add up, so elements with equal bits need no closer look.
    skip_equal = rule == _EXACT and wanted[0].dtype == view.dtype
    with np.errstate(invalid="ignore", over="ignore"):
        for positions, (got, value, *ends) in _chunks([view.read(), *wanted], padding, skip_equal):
            if tolerances:
                judgement = within_tolerance(got, value, *tolerances)
            else:
                judgement = within_interval(got, value, *(ends or (value, value)))
            tally.add(positions, got, value, _with_signs(got, judgement) if signed_zeros else judgement)
    producer = producer_of(view.memory)
    return tally.report(producer.description if producer else "host memory", dtype_name(view.dtype), rule)


def assert_correct(actual: Any, expected: Any, *, allow_inconclusive: bool = False, **options: Any) -> Report:
    """`compare`, with its options, but raising `Mismatch` or `Inconclusive` unless the output passes."""
    __tracebackhide__ = True
    report = compare(actual, expected, **options)
    if report.verdict == "fail":
        raise Mismatch(report)
    if report.verdict == "inconclusive" and not allow_inconclusive:
        raise Inconclusive(report)
    return report


def _tolerance(value: float | None, what: str) -> float:
    if value is not None and not 0 <= value < math.inf:
        raise ValueError(f"{what} is {value}, but must be finite, and 0 or more")
    return float(value or 0)


def _padding(ignore: Any, shape: tuple[int, ...]) -> Array | None:
    if ignore is None:
        return None
    mask = as_view(ignore, "ignore")
    if mask.dtype.kind != "b" or mask.shape != shape:
        raise ValueError(
            f"ignore is {dtype_name(mask.dtype)} of shape {mask.shape}, but must be bool of shape {shape}"
        )
    return mask.read()


def _chunks(
    arrays: list[Array], padding: Array | None, skip_equal: bool
) -> Iterator[tuple[Array | range, list[Array]]]:
    """The flat positions and each array's elements, in row-major pieces, without those that are skipped."""
    # The iterator copies plain integers several times faster than ml_dtypes' types.
    operands = [array.view(code_dtype(array.dtype)) for array in arrays]
    operands.append(np.array(False) if padding is None else padding)
    walk = np.nditer(operands, ["external_loop", "buffered", "zerosize_ok"], order="C", buffersize=_CHUNK)
    start = 0
    for *codes, padded in walk:
        pieces = [piece.view(array.dtype) for piece, array in zip(codes, arrays, strict=True)]
        skipped = padded | (codes[0] == codes[1]) if skip_equal else padded
        if padding is None and not skip_equal:
            yield range(start, start + padded.size), pieces
        elif (kept := np.flatnonzero(~skipped)).size:
            yield start + kept, [piece[kept] for piece in pieces]
        start += padded.size


def _with_signs(actual: Array, judgement: Judgement) -> Judgement:
    got, nearest = decode(actual), judgement.nearest
    wrong_sign = (got == 0) & (nearest == 0) & (np.signbit(got) != np.signbit(nearest)) & judgement.signed
    return judgement._replace(passes=judgement.passes & ~wrong_sign)
