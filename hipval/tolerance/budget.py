"""The terms that every calculator adds up."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from ..formats import F32, float_format, require_format, round_to
from .arguments import length

_COMPUTE_FORMATS = ("f64", "f32", "f16", "bf16")


def gamma(n: int, dtype: Any) -> float:
    """hipDNN's relative error for a sum of `n` terms in `dtype`, as a float64.

    It is a worst-case bound while that is under about 1%, and a statistical one after, so it does not
    always grow with `n`.
    """
    eps = require_format(dtype, _COMPUTE_FORMATS, "dtype").eps
    linear = 2 * length(n, "n", least=0) * eps
    return linear / (1 - linear) if linear < 0.01 else 6 * math.sqrt(2 * n) * eps


class Budget:
    """The error terms for one choice of output, input and compute type."""

    def __init__(self, output: Any, input: Any, compute: Any) -> None:
        self._output, self._input = float_format(output, "output"), float_format(input, "input")
        self._compute = require_format(compute, _COMPUTE_FORMATS, "compute")
        #: hipDNN's u: the spacing at 1.0, not the unit roundoff.
        self.eps = self._compute.eps

    def gamma(self, terms: int) -> float:
        growth = gamma(terms, self._compute.dtype)
        if growth >= 0.5:
            raise OverflowError(
                f"a sum of {terms} terms in {self._compute} has gamma {growth:.4g}, but a tolerance needs "
                "gamma below 0.5; use fewer terms or a wider compute type"
            )
        return growth

    def input_cast(self, size: float, operands: int = 1) -> float:
        return operands * size * self.eps if self._input.eps < self.eps else 0.0

    def output_cast(self, size: float) -> float:
        return size * self._output.eps if self._output.eps > self.eps else 0.0

    def total(self, tolerance: float) -> float:
        if not tolerance <= self._output.max:
            raise OverflowError(
                f"the tolerance is {tolerance:g}, but {self._output} holds at most {self._output.max:g}"
            )
        return as_float32(tolerance)


def as_float32(tolerance: float) -> float:
    return float(round_to(np.array(tolerance, np.float64), F32))
