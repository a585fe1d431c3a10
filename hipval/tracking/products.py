"""The error of a matrix product, for any order of summation."""

from __future__ import annotations

import math

import numpy as np

from ..formats import Array, Format
from .operand import Operand


def sum_of_products(left: Operand, right: Operand, arithmetic: Format) -> tuple[Array, Array]:
    """`left @ right` and its worst-case error.

    Each step may lose a whole ulp, not half of one, because matrix cores truncate. In float64 the same
    margin covers this product's own rounding.
    """
    terms = left.shape[-1]
    right_reach = right.reach
    magnitude = left.reach @ right_reach
    underflow = 2 * terms * arithmetic.min_normal
    error = math.expm1((terms + 1) * arithmetic.eps) * magnitude + np.where(magnitude > 0, underflow, 0.0)
    if left.error is not None:
        error = error + left.error @ right_reach
    if right.error is not None:
        error = error + np.abs(left.value) @ right.error
    return left.value @ right.value, error
