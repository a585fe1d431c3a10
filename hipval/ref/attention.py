from __future__ import annotations

import math
from operator import itemgetter
from typing import Any

import numpy as np

from ..formats import Array, dtype_name
from ..tensor import as_view
from ..tracking import Operand, Tracked, arithmetic_format, softmax_average, sum_of_products

_LAYOUTS = {"BHSD": (0, 1, 2, 3), "BSHD": (0, 2, 1, 3)}
# Queries are taken a few at a time, so that only about this many logits exist at once.
_CHUNK = 1 << 18


def attention(
    q: Any,
    k: Any,
    v: Any,
    *,
    layout: str = "BHSD",
    scale: float | None = None,
    causal: bool | str = False,
    mask: Any = None,
    bias: Any = None,
) -> Tracked:
    """`softmax(scale * q @ k.T + bias) @ v` for each batch and head. `k` and `v` may have fewer heads.

    `layout` names the axes of the inputs' shapes and of the result's. `scale` is by default 1 / sqrt(D).
    `mask` (true attends) and `bias` broadcast to [B, H, queries, keys]. With unequal lengths `causal` must
    be "top_left" or "bottom_right". A query that attends to nothing gives zeros.

    The bound is the worst case of float32 arithmetic, with or without an online softmax. It allows the
    probabilities, and the partial results of a split over keys, to be rounded to the inputs' format.
    """
    if layout not in _LAYOUTS:
        raise ValueError(f"layout is {layout!r}, but must be one of {', '.join(_LAYOUTS)}")
    queries, keys, values = _heads(q, k, v, layout)
    batch, heads, length, depth = queries.shape
    logits_shape = (batch, heads, length, keys.shape[2])
    factor = 1 / math.sqrt(depth) if scale is None else float(scale)
    if not math.isfinite(factor):
        raise ValueError(f"scale is {scale}, but must be finite")
    lookahead = _lookahead(causal, length, keys.shape[2])
    allowed = _spread(_mask(mask), logits_shape, "mask")
    added = Operand.of(0.0 if bias is None else bias, "bias").map(
        lambda array: _spread(array, logits_shape, "bias")
    )
    arithmetic = arithmetic_format(queries, keys, values)
    narrow = values.format if values.format and values.format.bits <= 16 else None

    result, bound = np.empty((2, batch, heads, length, values.shape[3]))
    step = max(_CHUNK // max(keys.shape[2], 1), 16)
    for sample, head in np.ndindex(batch, heads):
        head_keys = keys.map(itemgetter((sample, head * keys.shape[1] // heads))).map(np.transpose)
        head_values = values.map(itemgetter((sample, head * values.shape[1] // heads)))
        for start in range(0, length, step):
            rows = (sample, head, slice(start, start + step))
            visible = allowed[rows] & (
                np.arange(keys.shape[2]) <= np.arange(length)[rows[2], None] + lookahead
            )
            shift = added.map(itemgetter(rows))
            with np.errstate(all="ignore"):
                scores, error = sum_of_products(queries.map(itemgetter(rows)), head_keys, arithmetic)
                logits = np.where(visible, factor * scores + shift.value, -np.inf)
                error = abs(factor) * error + 2 * arithmetic.eps * (
                    np.abs(factor * scores) + np.abs(shift.value)
                )
                error = error if shift.error is None else error + shift.error
                result[rows], bound[rows] = softmax_average(logits, error, head_values, arithmetic, narrow)
    return Tracked.around(result.transpose(_LAYOUTS[layout]), bound.transpose(_LAYOUTS[layout]))


def _heads(q: Any, k: Any, v: Any, layout: str) -> list[Operand]:
    """The three inputs as [B, H, S, D]."""
    given = [Operand.of(q, "q"), Operand.of(k, "k"), Operand.of(v, "v")]
    if all(len(operand.shape) == 4 for operand in given):
        operands = [
            operand.in_matrix_core().map(lambda array: array.transpose(_LAYOUTS[layout])) for operand in given
        ]
        (batch, heads, _, depth), keys, values = (operand.shape for operand in operands)
        grouped = all(shape[1] and heads % shape[1] == 0 for shape in (keys, values))
        if batch == keys[0] == values[0] and grouped and keys[2] == values[2] and 0 < depth == keys[3]:
            return operands
    raise ValueError(
        f"q, k and v have shapes {', '.join(str(operand.shape) for operand in given)}, but as {layout} "
        "they need one B, one D for q and k, one S for k and v, "
        "and an H for q that is a multiple of the others"
    )


def _lookahead(causal: bool | str, queries: int, keys: int) -> int:
    """How many keys past its own position a query sees."""
    choices: dict[bool | str, int] = {False: keys, "top_left": 0, "bottom_right": keys - queries}
    if queries == keys:
        choices[True] = 0
    if causal not in choices:
        raise ValueError(
            f"causal is {causal!r}, but with {queries} queries and {keys} keys must be one of {list(choices)}"
        )
    return choices[causal]


def _mask(mask: Any) -> Array:
    view = as_view(True if mask is None else mask, "mask")
    if view.dtype.kind != "b":
        raise ValueError(f"mask is {dtype_name(view.dtype)}, but must be bool; pass an additive mask as bias")
    return view.read()


def _spread(array: Array, shape: tuple[int, ...], what: str) -> Array:
    try:
        return np.broadcast_to(array, shape)
    except ValueError:
        raise ValueError(f"{what} has shape {array.shape}, but must broadcast to {shape}") from None
