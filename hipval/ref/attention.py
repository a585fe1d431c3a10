from __future__ import annotations

import math
import operator
from collections.abc import Iterator
from functools import reduce
from typing import Any

import numpy as np

from ..formats import Format
from ..formula import Piece, part_of, pieces
from ..tensor import as_view
from ..tracking import Precision, Tracked, tnp
from ..tracking.elementwise import in_format, may_round
from ..tracking.fused import is_finite, weighted_average
from ..tracking.tiling import from_tiles, room_for
from .matmul import fed_alike
from .reference import beside, number, operand, reference, usual_rounding
from .softmax import log_of_weights
from .visibility import key_ranges

_LAYOUTS = {"BHSD": (0, 1, 2, 3), "BSHD": (0, 2, 1, 3)}


@reference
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
    window: int | tuple[int | None, int | None] | None = None,
    key_lengths: Any = None,
    softcap: float | None = None,
    sinks: Any = None,
    return_lse: bool = False,
    precision: Precision | None = None,
) -> Any:
    """`softmax(scale * q @ k.T + bias) @ v` for each batch and head. `k` and `v` may have fewer heads.

    `layout` names the axes of the inputs' shapes and of the result's. `scale` is by default 1 / sqrt(D).
    `mask` (true attends) and `bias` broadcast to [B, H, queries, keys]. With unequal lengths `causal` must be
    "top_left" or "bottom_right". A query sees the keys less than `window` away, or with a (before, after)
    pair that many on each side, and only the first `key_lengths[batch]` keys. One that sees none gives zeros,
    and a key that it does not see may hold anything.

    `softcap` turns a scaled product into `softcap * tanh(product / softcap)`. `sinks` gives each head one
    more logit, whose value is zero. With `return_lse` the logarithm of each softmax's sum, [B, H, queries],
    follows.

    A kernel has the freedoms of `matmul` and `softmax`. It may round to the inputs' format the probabilities,
    at any scale, and the partial results of a split over the keys.
    """
    if layout not in _LAYOUTS:
        raise ValueError(f"layout is {layout!r}, but must be one of {', '.join(_LAYOUTS)}")
    q, k, v = _by_head(
        operand(q, "q", precision), operand(k, "k", precision), operand(v, "v", precision), layout
    )
    batch, groups, members, queries, depth = q.shape
    keys, heads = k.shape[-2], groups * members
    factor = 1 / math.sqrt(depth) if scale is None else number(scale, "scale")
    cap = softcap and number(softcap, "softcap", least=0)
    narrow, all_finite = _usual_probabilities(q, v), is_finite(v)

    def by_head(x: Tracked) -> Tracked:
        x = x.reshape((1,) * (4 - x.ndim) + x.shape)
        return x.reshape(x.shape[0], *((groups, members) if x.shape[1] > 1 else (1, 1)), *x.shape[2:])

    every_logit = (batch, heads, queries, keys)
    positions = by_head(_positions(np.arange(keys), q, precision))
    first, last = (
        None if each is None else by_head(_positions(each, q, precision))
        for each in key_ranges(causal, window, key_lengths, every_logit)
    )
    mask = None if mask is None else by_head(_truths(beside(every_logit, mask, "mask", precision)))
    bias = None if bias is None else by_head(beside(every_logit, bias, "bias", precision))
    sinks = None if sinks is None else by_head(beside((heads,), sinks, "sinks", precision).reshape(-1, 1, 1))

    def is_read(rows: Piece) -> Any:
        conditions = [] if mask is None else [part_of(mask, rows)]
        if bias is not None:
            conditions.append(part_of(bias, rows) != -np.inf)
        if first is not None and last is not None:
            conditions += [part_of(first, rows) <= positions, positions <= part_of(last, rows)]
        return reduce(operator.and_, conditions) if conditions else None

    def tile(piece: Piece) -> list[Tracked]:
        rows, shared = (*piece, slice(None)), piece[:2]
        logits = (_scaled_first(q[piece]) @ _scaled_first(k[shared], is_query=False).mT) * factor
        logits = cap * tnp.tanh(logits / cap) if cap else logits
        logits = logits if bias is None else logits + part_of(bias, rows)
        read, values = is_read(rows), v[shared]
        logits = logits if read is None else tnp.where(read, logits, -np.inf)
        spoiling = (
            None if all_finite else tnp.broadcast_to(positions >= 0 if read is None else read, logits.shape)
        )
        if sinks is not None or not keys:
            logits, values = _with_sink(logits, values, -np.inf if sinks is None else part_of(sinks, rows))
        average = weighted_average(logits, values, narrow, is_read=spoiling)
        return [average, log_of_weights(logits)] if return_lse else [average]

    result, *lse = from_tiles(q.shape[:-1], _tiles(q, k, v), tile)
    result.bounds()
    result = result.reshape(batch, heads, queries, v.shape[-1]).transpose(_LAYOUTS[layout])
    return (result, lse[0].reshape(batch, heads, queries)) if return_lse else result


def _by_head(q: Tracked, k: Tracked, v: Tracked, layout: str) -> list[Tracked]:
    """The three as [B, groups, heads of a group, S, D], where `k` and `v` have one head a group."""
    shapes = ", ".join(str(x.shape) for x in (q, k, v))
    if q.ndim == k.ndim == v.ndim == 4:
        q, k, v = (x.transpose(_LAYOUTS[layout]) for x in fed_alike(q, k, v))
        batch, heads, queries, depth = q.shape
        is_grouped = all(x.shape[1] and heads % x.shape[1] == 0 for x in (k, v))
        if (
            batch == k.shape[0] == v.shape[0]
            and is_grouped
            and k.shape[2] == v.shape[2]
            and 0 < depth == k.shape[3]
        ):
            groups = math.lcm(k.shape[1], v.shape[1])
            k, v = (x if x.shape[1] == groups else x.repeat(groups // x.shape[1], 1) for x in (k, v))
            return [q.reshape(batch, groups, heads // groups, queries, depth), k[:, :, None], v[:, :, None]]
    raise ValueError(
        f"q, k and v have shapes {shapes}, but as {layout} they need one B, one D for q and k, "
        "one S for k and v, and an H for q that is a multiple of the others"
    )


def _positions(array: Any, q: Tracked, precision: Precision | None) -> Tracked:
    """Beside `q`, so that they are not copied there for every tile."""
    return operand(as_view(array).to(q.device), "a position", precision)


def _truths(mask: Tracked) -> Tracked:
    if not mask.is_truth:
        raise ValueError("mask holds numbers, but must be bool; pass an additive mask as bias")
    return mask


def _usual_probabilities(q: Tracked, v: Tracked) -> Format | None:
    """An fp8 cache is widened for 16-bit queries. Only with fp8 queries are the probabilities fp8 too."""
    format = v.operand.format
    is_fp8 = format and format.bits == 8 and v.lineage.declared.intermediate not in ("f32", "f64")
    return usual_rounding(q, v) or (format if is_fp8 else None)


def _scaled_first(x: Tracked, *, is_query: bool = True) -> Tracked:
    """A kernel that narrows its queries may scale them first, and one that rounds every step its keys too."""
    summing = x.lineage.summing
    narrow = summing.arithmetic.intermediate or (summing.operands if is_query else None)
    return may_round(x, narrow, at_any_scale=True) if narrow else x


def _with_sink(logits: Tracked, values: Tracked, sink: Any) -> tuple[Tracked, Tracked]:
    column = tnp.zeros_like(logits, shape=(*logits.shape[:-1], 1)) + sink
    row = tnp.zeros_like(values, shape=(*values.shape[:-2], 1, values.shape[-1]))
    longer = in_format(
        tnp.concatenate([values, row], -2), values.operand.format, is_scaled=values.operand.is_scaled
    )
    return tnp.concatenate([logits, column], -1), longer


def _tiles(q: Tracked, k: Tracked, v: Tracked) -> Iterator[Piece]:
    """The queries are cut before a group's heads are, as so long an axis fills its tiles more evenly."""
    batch, groups, members, queries, _ = q.shape
    for *outer, rows, heads in pieces((batch, groups, queries, members), _rows_at_once(q, k, v)):
        yield *outer, heads, rows


def _rows_at_once(q: Tracked, k: Tracked, v: Tracked) -> int:
    """A row needs room for its logits and its results, and each group of heads for its keys and values."""
    room, keys, width = room_for(q, k, v), max(k.shape[-2], 1), 4 * max(k.shape[-1], v.shape[-1])
    rows_of_group = max(q.shape[2] * q.shape[3], 1)
    return min(room // max(keys, width), max(room // (keys * width), 1) * rows_of_group)
