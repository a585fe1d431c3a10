"""The least and the greatest element of an array. Both are NaN if any element is."""

from __future__ import annotations

from typing import Any

import numpy as np

from ..formats import decode, format_of
from ..formula import Codes, Formula, working_on
from ..runtime import host
from ..tensor import View


def extremes(view: View) -> tuple[float, float]:
    if view.device is host:
        return _from_codes(view)
    with working_on(view.device):
        both = Formula(_twice, Codes(view.unpacked(), view.dtype))
        low, high = map(float, both.reduced(len(view.shape), "min", "max"))
    return low, high


def _twice(x: Any) -> tuple[Any, Any]:
    return x, x


def _from_codes(view: View) -> tuple[float, float]:
    """NumPy would take five times as long to decode them all."""
    format = format_of(view.dtype)
    spare = np.uint8(8 - format.bits if format and format.bits < 8 else 0)
    # With the sign on top, each end of the values is an end of the codes, as signed or as unsigned.
    unsigned = np.asarray(view.unpacked() << spare if spare else view.codes())
    signed = unsigned.view(f"i{unsigned.itemsize}")
    codes = [end.view(unsigned.dtype) for each in (unsigned, signed) for end in (each.min(), each.max())]
    ends = decode((np.array(codes) >> spare).view(view.dtype))
    return float(ends.min()), float(ends.max())
