"""Cases for `atomic_add.h` and `atomic_add`."""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from functools import partial

import numpy as np

from .. import ref, tolerance
from ..formats import Array, dtype_name
from ..ops import atomic_add
from ..ops.atomic_add import ATOMIC_PATHS
from ..runtime import seeking_races
from ..tensor import Tensor, from_bits, random
from ..verdict import Report, compare
from .case import HIP_TYPES, Case, suite_kernel

_DTYPES = ("f16", "bf16")
# rocSPARSE's cases: an array's size, and the element that is added to.
_SPEC_TARGETS = [
    (100, 0),
    (100, 1),
    (100, 99),
    (99, 0),
    (99, 1),
    (99, 98),
    (255, 254),
    (1, 0),
    (2, 0),
    (2, 1),
]
_SPEC_ADDS = (1, 64, 256)
# bf16 counts exactly up to here.
_EXACT_COUNT = 256
_RACE_REPEATS = 8
# Signalling NaNs, which any arithmetic would change.
_GUARD_CODES = {"f16": 0xFC01, "bf16": 0xFF81}
_THREADS = 256


def cases() -> Iterator[Case]:
    for dtype, (size, target), adds in itertools.product(_DTYPES, _SPEC_TARGETS, _SPEC_ADDS):
        name = f"{dtype}, {adds} adds to element {target} of {size}"
        yield Case("atomic add, rocSPARSE's cases", name, partial(_one_target, dtype, size, target, adds))
    for dtype, path in itertools.product(_DTYPES, ATOMIC_PATHS):
        yield Case("atomic add, every neighbour", f"{dtype}, {path}", partial(_every_neighbour, dtype, path))
        yield Case("atomic add, racing blocks", f"{dtype}, {path}", partial(_racing_blocks, dtype, path))
    for dtype, spread in itertools.product(_DTYPES, ("uniform", "zipf", "sorted", "crowded", "rows")):
        yield Case("atomic add, exact sums", f"{dtype}, {spread}", partial(_exact_sums, dtype, spread))
    for dtype, terms in (("f16", 4), ("f16", 64), ("bf16", 4), ("bf16", 16)):
        yield Case("atomic add, random sums", f"{dtype}, {terms} terms", partial(_random_sums, dtype, terms))


def _through_header(
    y: Tensor, index: Array, values: Tensor, expected: object, path: str, guard: int
) -> Iterator[Report]:
    """Adds to a copy of `y` that lies between guards. An odd `guard` starts it in the middle of a word."""
    size, dtype = y.element_count, dtype_name(y.dtype)
    before = np.pad(y.to_bits(), guard, constant_values=_GUARD_CODES[dtype])
    codes = Tensor(before.shape, "uint16")
    codes[...] = before
    guarded = from_bits(codes, dtype)
    kernel = suite_kernel("header_add", HIP_TYPES[dtype], HIPVAL_ATOMIC_PATH=path)
    kernel(
        -(-index.size // _THREADS),
        _THREADS,
        (guarded, guard, size, index.astype(np.int32), values, index.size),
    )
    yield compare(guarded[guard:-guard], expected, signed_zeros=True)
    yield compare(codes, before, ignore=np.pad(np.bincount(index, minlength=size) > 0, guard))


def _one_target(dtype: str, size: int, target: int, adds: int) -> Iterator[Report]:
    expected = np.zeros(size)
    expected[target] = adds * 0.125
    values = Tensor(adds, dtype).fill(0.125)
    yield from _through_header(
        Tensor(size, dtype), np.full(adds, target), values, expected, "native", guard=8
    )


def _every_neighbour(dtype: str, path: str) -> Iterator[Report]:
    """Adds 1 to a zero on either side of every 16-bit code."""
    codes = np.zeros(2 * 2**16 + 1, np.uint16)
    codes[1::2] = np.arange(2**16)
    y, index = from_bits(codes, dtype), np.arange(0, codes.size, 2)
    values = Tensor(index.size, dtype).fill(1)
    expected = ref.atomic_add(y, index, values)
    for guard in (8, 7):
        yield from _through_header(y, index, values, expected, path, guard)


def _racing_blocks(dtype: str, path: str) -> Iterator[Report]:
    """Runs of 32 blocks, which start at about the same time, all count into the same 32 elements."""
    size, width = 2048, 32
    item = np.arange(size * _EXACT_COUNT)
    index = item // (width * _EXACT_COUNT) * width + item % width
    y, values = Tensor(size, dtype), Tensor(index.size, dtype).fill(1)
    counts = np.full(size, _EXACT_COUNT)
    for run in range(_RACE_REPEATS):
        with seeking_races(run):
            reports = list(_through_header(y, index, values, counts, path, guard=8 - run // 2 % 2))
        yield from reports


def _exact_sums(dtype: str, spread: str) -> Iterator[Report]:
    generator = np.random.default_rng(0)
    size, row = (301, (66,)) if spread == "rows" else (20011, ())
    index = generator.integers(size, size=(40 if spread == "crowded" else 20) * size)
    if spread == "zipf":
        index = generator.permutation(np.repeat(np.arange(size), 1 + 80 // np.arange(1, size + 1)))
    elif spread == "sorted":
        index.sort()
    y, values = Tensor((size, *row), dtype), Tensor((index.size, *row), dtype)
    y[...], values[...] = generator.integers(-4, 5, y.shape), generator.integers(-3, 4, values.shape)
    expected = ref.atomic_add(y, index, values)
    atomic_add(y, index, values)
    yield compare(y, expected.value)


def _random_sums(dtype: str, terms: int) -> Iterator[Report]:
    size = 4099
    index = np.random.default_rng(terms).permutation(size * terms).astype(np.int32) % size
    y, values = Tensor(size, dtype), random(index.size, dtype, seed=terms, low=0.5, high=1)
    expected = ref.atomic_add(y, index, values)
    atomic_add(y, index, values)
    yield compare(y, expected, atol=tolerance.gamma(terms, dtype) * expected.value.max())
    yield compare(y, expected)
