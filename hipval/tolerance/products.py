"""Calculators for sums of products: matmul, convolution and attention."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from ..formats import dtype_name
from ..formula import Codes, Formula, working_on
from ..tensor import View, as_view
from .arguments import length, magnitude
from .budget import Budget


def matmul(a: Any, b: Any, *, output: Any, input: Any = None, compute: Any = "float32") -> float:
    """For `a @ b`, from the matrices' infinity norms. `input` is by default their dtype."""
    left, right = as_view(a, "a"), as_view(b, "b")
    if min(len(left.shape), len(right.shape)) < 2 or left.shape[-1] != right.shape[-2] or not left.shape[-1]:
        raise ValueError(
            f"a and b have shapes {left.shape} and {right.shape}, "
            "but must be [..., M, K] and [..., K, N], K > 0"
        )
    if input is None and left.dtype != right.dtype:
        raise ValueError(
            f"a is {dtype_name(left.dtype)} and b is {dtype_name(right.dtype)}; say which counts with input="
        )
    budget = Budget(output, left.dtype if input is None else input, compute)
    return _sum_of_products(budget, left.shape[-1], _infinity_norm(left, "a") * _infinity_norm(right, "b"))


def conv_forward(
    x: Any, w: Any, w_dims: Sequence[int], *, output: Any, input: Any, compute: Any = "float32"
) -> float:
    """For a convolution with filters of shape `w_dims`, [K, C / groups, spatial...]."""
    terms = _terms(w_dims, "w_dims", rank=2, kept_axis=0)
    return _convolution(Budget(output, input, compute), terms, x=x, w=w)


def conv_data_grad(
    dy: Any, w: Any, w_dims: Sequence[int], *, output: Any, input: Any, compute: Any = "float32"
) -> float:
    """For a convolution's gradient with respect to its input."""
    terms = _terms(w_dims, "w_dims", rank=3, kept_axis=1)
    return _convolution(Budget(output, input, compute), terms, dy=dy, w=w)


def conv_weight_grad(
    x: Any, dy: Any, dy_dims: Sequence[int], *, output: Any, input: Any, compute: Any = "float32"
) -> float:
    """For a convolution's gradient with respect to its filters. `dy_dims` is [N, K, spatial...]."""
    terms = _terms(dy_dims, "dy_dims", rank=2, kept_axis=1)
    return _convolution(Budget(output, input, compute), terms, x=x, dy=dy)


def sdpa(
    q: Any,
    k: Any,
    v: Any,
    head_dim: int,
    seq_kv: int,
    scale: float | None = None,
    *,
    output: Any,
    input: Any,
    compute: Any = "float32",
) -> float:
    """For attention's forward pass. `scale` is by default 1 / sqrt(head_dim)."""
    head_dim, seq_kv = length(head_dim, "head_dim"), length(seq_kv, "seq_kv")
    if scale is not None and not math.isfinite(scale):
        raise ValueError(f"scale is {scale}, but must be finite")
    budget = Budget(output, input, compute)
    factor = 1 / math.sqrt(head_dim) if scale is None else abs(float(scale))
    score, value = head_dim * (magnitude(q, "q") * magnitude(k, "k")) * factor, magnitude(v, "v")

    score_error = budget.gamma(head_dim) * score + score * budget.eps
    softmax_error = budget.gamma(seq_kv) + (seq_kv + 1) * budget.eps
    arithmetic = (score_error + softmax_error + budget.gamma(seq_kv)) * value
    casts = (
        budget.input_cast(score, operands=2) * value + budget.input_cast(value) + budget.output_cast(value)
    )
    return budget.total(arithmetic + casts)


def _convolution(budget: Budget, terms: int, **factors: Any) -> float:
    largest = math.prod(magnitude(values, name) for name, values in factors.items())
    return _sum_of_products(budget, terms, terms * largest)


def _sum_of_products(budget: Budget, terms: int, size: float) -> float:
    return budget.total(
        budget.gamma(terms) * size + budget.input_cast(size, operands=2) + budget.output_cast(size)
    )


def _infinity_norm(matrix: View, what: str) -> float:
    if not matrix.size:
        return 0.0
    with working_on(matrix.device):
        (sums,) = Formula(np.abs, Codes(matrix.unpacked(), matrix.dtype)).reduced(1, "sum")
        norm = float(sums.max())
    if not math.isfinite(norm):
        raise ValueError(f"a row of {what} sums to {norm}, but its values must be finite")
    return norm


def _terms(dims: Sequence[int], what: str, *, rank: int, kept_axis: int) -> int:
    """How many products make one output: every axis but the kept one is summed over."""
    sizes = [length(size, f"an entry of {what}") for size in dims]
    if len(sizes) < rank:
        raise ValueError(f"{what} is {dims}, but must have at least {rank} entries")
    return math.prod(sizes) // sizes[kept_axis]
