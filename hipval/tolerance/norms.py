"""Calculators for the forward passes of RMS norm and layer norm."""

from __future__ import annotations

from typing import Any

from .arguments import length, magnitude, value_range
from .budget import Budget


def rms_norm(
    x: Any, scale: Any, n: int, bias: Any = (0, 0), *, output: Any, input: Any, compute: Any = "float32"
) -> float:
    """For a norm over `n` channels."""
    n, budget = length(n, "n"), Budget(output, input, compute)
    gain, shift = magnitude(scale, "scale") * (magnitude(x, "x") > 0), magnitude(bias, "bias")
    relative = root_of_sum(budget, n) + 5 * budget.eps
    return affine(budget, relative * gain, gain, shift)


def layer_norm(
    x: Any, scale: Any, n: int, bias: Any = (0, 0), *, output: Any, input: Any, compute: Any = "float32"
) -> float:
    """For a norm over `n` elements. Too small for data whose variance is small beside its mean."""
    n, budget = length(n, "n"), Budget(output, input, compute)
    low, high = value_range(x, "x")
    gain, shift = magnitude(scale, "scale") * (high > low), magnitude(bias, "bias")
    relative = root_of_sum(budget, 2 * n) + budget.gamma(n) + 5 * budget.eps
    return affine(budget, relative * gain, gain, shift)


def root_of_sum(budget: Budget, terms: int) -> float:
    """The relative error of the square root of a sum of squares: half that of the sum."""
    return (budget.gamma(terms) + budget.input_cast(1.0)) / 2


def affine(budget: Budget, error: float, size: float, shift: float) -> float:
    """The tolerance once a bias of magnitude `shift` is added to a value of `size` with this `error`."""
    return budget.total(error + shift * budget.eps + budget.output_cast(size + shift))
