"""Calculators for batch norm's forward passes. `n` is the elements in a channel, N * H * W."""

from __future__ import annotations

import math
from typing import Any

from .arguments import length, magnitude, positive, value_range
from .budget import Budget
from .norms import affine, root_of_sum


def batch_norm_training(
    x: Any,
    scale: Any,
    bias: Any,
    n: int,
    eps: float = 1e-5,
    *,
    output: Any,
    input: Any,
    compute: Any = "float32",
) -> float:
    """For the output in training."""
    n, eps, budget = length(n, "n"), positive(eps, "eps"), Budget(output, input, compute)
    size, shift = magnitude(x, "x"), magnitude(bias, "bias")
    gain = magnitude(scale, "scale") * (size > 0)
    relative = root_of_sum(budget, n) + budget.gamma(n) + 7 * budget.eps
    return affine(budget, relative * gain, gain * size / math.sqrt(_variance(size, eps)), shift)


def batch_norm_mean(x: Any, n: int, *, output: Any, input: Any, compute: Any = "float32") -> float:
    """For the saved mean."""
    n, size, budget = length(n, "n"), magnitude(x, "x"), Budget(output, input, compute)
    return budget.total(
        (budget.gamma(n) + budget.eps) * size + budget.input_cast(size) + budget.output_cast(size)
    )


def batch_norm_inv_variance(
    x: Any, n: int, eps: float = 1e-5, *, output: Any, input: Any, compute: Any = "float32"
) -> float:
    """For the saved 1 / sqrt(variance + eps)."""
    n, size, budget = length(n, "n"), magnitude(x, "x"), Budget(output, input, compute)
    variance = _variance(size, positive(eps, "eps"))
    inverse = 1 / math.sqrt(variance)
    from_variance = (3 * budget.gamma(n) + 2 * budget.eps) * size * size / (2 * variance) * inverse
    return budget.total(from_variance + 3 * budget.eps * inverse + budget.output_cast(inverse))


def batch_norm_inference(
    x: Any,
    mean: Any,
    inv_var: Any,
    scale: Any,
    bias: Any,
    *,
    output: Any,
    input: Any,
    compute: Any = "float32",
) -> float:
    """For inference from a stored 1 / sqrt(variance + eps)."""
    return _inference(
        Budget(output, input, compute), x, mean, magnitude(inv_var, "inv_var"), scale, bias, roundings=4
    )


def batch_norm_inference_from_variance(
    x: Any,
    mean: Any,
    var: Any,
    scale: Any,
    bias: Any,
    eps: float,
    *,
    output: Any,
    input: Any,
    compute: Any = "float32",
) -> float:
    """For inference from a stored variance."""
    least, _ = value_range(var, "var")
    if least < 0:
        raise ValueError(f"var goes down to {least}, but must be 0 or more")
    inverse = 1 / math.sqrt(least + positive(eps, "eps"))
    return _inference(Budget(output, input, compute), x, mean, inverse, scale, bias, roundings=7)


def _inference(
    budget: Budget, x: Any, mean: Any, inverse: float, scale: Any, bias: Any, *, roundings: int
) -> float:
    size = (magnitude(x, "x") + magnitude(mean, "mean")) * inverse * magnitude(scale, "scale")
    return affine(
        budget, roundings * budget.eps * size + budget.input_cast(size), size, magnitude(bias, "bias")
    )


def _variance(size: float, eps: float) -> float:
    return max(size * size, eps) + eps
