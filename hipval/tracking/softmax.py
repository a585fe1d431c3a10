"""The error of a softmax-weighted average, as attention kernels compute it."""

from __future__ import annotations

import numpy as np

from ..formats import Array, Format
from .operand import Operand
from .products import sum_of_products


def softmax_average(
    logits: Array, logit_error: Array, values: Operand, arithmetic: Format, narrow: Format | None
) -> tuple[Array, Array]:
    """`softmax(logits) @ values` and its worst-case error. A row of logits that are all -inf gives zeros.

    The weights, and partial results over parts of the keys, may each be rounded to `narrow`.
    """
    keys = logits.shape[-1]
    attended = logits != -np.inf
    highest = np.where(attended.any(-1, keepdims=True), logits.max(-1, keepdims=True, initial=-np.inf), 0.0)
    shifted = logits - highest
    # In ulps: a logit may be scaled by log2(e) before the subtraction; exp loses 2 + 1.2 |x|, once for the
    # weight and again over the rescalings of an online softmax, of which there may be one for each key.
    ulps = 2 * (np.abs(logits) + np.abs(highest)) + 3 * np.abs(shifted) + 3 * keys
    exponent_error = np.where(attended, logit_error + arithmetic.eps * ulps, 0.0)

    total = np.maximum(np.exp(shifted).sum(-1, keepdims=True), 1.0)
    weights = np.exp(shifted) / total
    weight_error = np.exp(shifted + exponent_error) / total - weights + attended * arithmetic.min_normal
    if narrow:
        weight_error += (weights + weight_error) * narrow.eps / 2 + attended * narrow.min_positive / 2

    average, error = sum_of_products(Operand(weights, weight_error), values, arithmetic)
    # The total that the kernel divides by is off by the weights' errors and by its own summing.
    total_error = weight_error.sum(-1, keepdims=True) + np.expm1((keys + 4) * arithmetic.eps)
    error = np.where(total_error < 1, (error + total_error * np.abs(average)) / (1 - total_error), np.inf)
    # However wrong its weights, an average stays within the values.
    error = np.fmin(error, np.abs(average) + 2 * values.reach.max(0, initial=0))
    if narrow:
        error += (weights @ values.reach + error) * narrow.eps / 2
    return average, error
