from __future__ import annotations

from typing import Any

import numpy as np

from ..ops.scatter import bad_index, check_scatter
from ..tensor import as_view
from ..tracking import Operand, Tracked, scattered_sums


def atomic_add(y: Any, index: Any, values: Any) -> Tracked:
    """`y` after `y[index[i]] += values[i]`, for elements or rows. Call it before the kernel changes `y`.

    The bound holds for any order, also if a kernel merges addends first. It is zero where every partial
    sum fits `y`'s format, as with small integers, so that one lost update shows.
    """
    initial, keys, addends = Operand.of(y, "y"), as_view(index, "index"), Operand.of(values, "values")
    check_scatter(initial.shape, keys, addends.shape)
    format = addends.format if isinstance(y, Tracked) else initial.format
    if format is None:
        raise ValueError("y must be a floating-point array, or if it is a Tracked then values must be")
    positions = keys.read().astype(np.intp)
    outside = (positions < 0) | (positions >= initial.shape[0])
    if outside.any():
        raise bad_index(keys, int(outside.argmax()), initial.shape[0])
    with np.errstate(invalid="ignore", over="ignore"):
        return scattered_sums(initial, positions, addends, format)
