"""Cases for the example matmul and attention kernels.

hipDNN's one tolerance for a whole output is decisive only at small sizes. The references' bounds judge all.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from functools import partial

from .. import ref, tolerance
from ..tensor import Tensor, random
from ..verdict import Report, compare
from .case import HIP_TYPES, Case, suite_kernel

# Rows, columns and depth.
_SMALL_PRODUCTS = [(1, 1, 1), (16, 16, 16), (33, 7, 19)]
_LARGE_PRODUCTS = [(130, 67, 1031)]
# Queries, keys and whether the mask is causal.
_SMALL_ATTENTION = [(4, 4, False), (17, 33, False), (40, 40, True)]
_LARGE_ATTENTION = [(129, 515, False), (257, 257, True)]
_HEADS, _HEAD_DIM = 3, 32


def cases() -> Iterator[Case]:
    for dtype, sizes in itertools.product(HIP_TYPES, _SMALL_PRODUCTS + _LARGE_PRODUCTS):
        small = sizes in _SMALL_PRODUCTS
        name = f"{dtype}, {' x '.join(map(str, sizes))}"
        yield Case(f"matmul, {'small' if small else 'large'}", name, partial(_matmul, dtype, *sizes, small))
    for dtype, lengths in itertools.product(HIP_TYPES, _SMALL_ATTENTION + _LARGE_ATTENTION):
        small = lengths in _SMALL_ATTENTION
        name = f"{dtype}, {lengths[0]} queries, {lengths[1]} keys{', causal' * lengths[2]}"
        yield Case(
            f"attention, {'small' if small else 'large'}", name, partial(_attention, dtype, *lengths, small)
        )


def _matmul(dtype: str, rows: int, columns: int, depth: int, small: bool) -> Iterator[Report]:
    a = random((rows, depth), dtype, seed=0, low=-1, high=1)
    b = random((depth, columns), dtype, seed=1, low=-1, high=1)
    c = Tensor((rows, columns), dtype).fill(float("nan"))
    kernel = suite_kernel("matmul", HIP_TYPES[dtype])
    kernel((-(-columns // 16), -(-rows // 16)), (16, 16), (a, b, c, rows, columns, depth))
    expected = ref.matmul(a, b)
    if small:
        yield compare(c, expected, atol=tolerance.matmul(a, b, output=dtype))
    yield compare(c, expected)


def _attention(dtype: str, queries: int, keys: int, causal: bool, small: bool) -> Iterator[Report]:
    q, k, v = (
        random((1, _HEADS, length, _HEAD_DIM), dtype, seed=seed)
        for seed, length in enumerate((queries, keys, keys))
    )
    out = Tensor(q.shape, dtype).fill(float("nan"))
    kernel = suite_kernel("attention", f"{HIP_TYPES[dtype]}, {_HEAD_DIM}")
    kernel((-(-queries // 64), _HEADS), 64, (q, k, v, out, queries, keys, _HEAD_DIM**-0.5, causal))
    expected = ref.attention(q, k, v, causal=causal)
    if small:
        yield compare(out, expected, atol=tolerance.sdpa(q, k, v, _HEAD_DIM, keys, output=dtype, input=dtype))
    yield compare(out, expected)
