"""The calculator for element-wise operations."""

from __future__ import annotations

import math
from typing import Any

from ..formats import F32
from .budget import Budget, as_float32

#: Each class of operation, in hipDNN's order, with the epsilons that it is allowed in float32 or float64.
POINTWISE_CLASSES = {
    "bitwise": 1,
    "linear": 2,
    "rational": 4,
    "transcendental": 8,
    "transcendental_grad": 12,
    "composite": 16,
    "composite_grad": 24,
}


def pointwise(
    scale: float, class_index: int | str, *, output: Any, input: Any, compute: Any = "float32"
) -> float:
    """For an operation on values up to `scale`. The class is one of `POINTWISE_CLASSES`, or its index."""
    if not 0 <= scale < math.inf:
        raise ValueError(f"scale is {scale}, but must be a finite magnitude, 0 or more")
    classes: dict[int | str, int] = dict(enumerate(POINTWISE_CLASSES.values()))
    classes.update(POINTWISE_CLASSES.items())
    if class_index not in classes:
        raise ValueError(
            f"class_index is {class_index!r}, but must be 0 to 6 or one of {', '.join(POINTWISE_CLASSES)}"
        )
    budget, size = Budget(output, input, compute), float(scale)
    epsilons = classes[class_index] * (2 if budget.eps > F32.eps else 1)
    # hipDNN does not check this tolerance against the output's range.
    return as_float32(epsilons * budget.eps * size + budget.input_cast(size) + budget.output_cast(size))
