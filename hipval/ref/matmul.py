from __future__ import annotations

from typing import Any

import numpy as np

from ..formats import spacing
from ..tracking import Operand, Tracked, arithmetic_format, sum_of_products


def matmul(a: Any, b: Any, bias: Any = None) -> Tracked:
    """`a @ b + bias`, with NumPy's rules for batches and broadcasting.

    The bound is the worst case of float32 sums (float64 for float64 inputs) in any order. It allows matrix
    cores to truncate and to flush 16-bit subnormals, and a product to be rounded to the inputs' 16-bit
    format before the bias is added.
    """
    left, right = Operand.of(a, "a"), Operand.of(b, "b")
    if not left.shape or not right.shape or left.shape[-1] != right.shape[-2:][0]:
        raise ValueError(
            f"a and b have shapes {left.shape} and {right.shape}, but must be [..., M, K] and [..., K, N]"
        )
    _broadcast(left.shape[:-2], right.shape[:-2], "the batch axes of a and b")
    arithmetic = arithmetic_format(left, right)
    with np.errstate(invalid="ignore", over="ignore"):
        value, error = sum_of_products(left.in_matrix_core(), right.in_matrix_core(), arithmetic)
        if bias is not None:
            addend = Operand.of(bias, "bias")
            if _broadcast(value.shape, addend.shape, "the product and bias") != value.shape:
                raise ValueError(
                    f"bias has shape {addend.shape}, but must broadcast to the product's {value.shape}"
                )
            formats = {operand.format for operand in (left, right, addend)}
            narrowing = [
                spacing(np.abs(value) + error, format) / 2
                for format in formats
                if format and format.bits == 16
            ]
            # The bias may also be what the sum starts from, and then every step rounds it.
            carried = np.expm1((left.shape[-1] + 1) * arithmetic.eps) * addend.reach
            error = error + (np.max(narrowing, axis=0) if narrowing else 0) + carried
            error = error if addend.error is None else error + addend.error
            value = value + addend.value
    return Tracked.around(np.asarray(value), np.asarray(error))


def _broadcast(first: tuple[int, ...], second: tuple[int, ...], what: str) -> tuple[int, ...]:
    try:
        return np.broadcast_shapes(first, second)
    except ValueError:
        raise ValueError(f"{what} have shapes {first} and {second}, which do not broadcast") from None
