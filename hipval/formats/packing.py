"""Little-endian bit streams of fp4 and fp6 codes, at any strides.

Every fourth element along an axis (or every second, or every one) starts at the same bit of its byte. So
a packed array is a few ordinary strided byte arrays, each with one constant shift: its phases.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np


class Phase(NamedTuple):
    """One byte's worth of the codes that `key` selects: `code << shift`, cut to eight bits."""

    key: tuple[slice, ...]
    address: int
    shape: tuple[int, ...]
    byte_strides: tuple[int, ...]
    shift: int


def phases(
    bit_address: int, shape: tuple[int, ...], bit_strides: tuple[int, ...], bits: int
) -> Iterator[Phase]:
    periods = [8 // math.gcd(stride, 8) for stride in bit_strides]
    byte_strides = tuple(stride * period // 8 for stride, period in zip(bit_strides, periods, strict=True))
    for starts in itertools.product(*(range(min(pair)) for pair in zip(periods, shape, strict=True))):
        index = tuple(slice(start, None, period) for start, period in zip(starts, periods, strict=True))
        part = tuple(len(range(size)[chosen]) for size, chosen in zip(shape, index, strict=True))
        offset = sum(start * stride for start, stride in zip(starts, bit_strides, strict=True))
        address, shift = divmod(bit_address + offset, 8)
        yield Phase(index, address, part, byte_strides, shift)
        if shift + bits > 8:
            yield Phase(index, address + 1, part, byte_strides, shift - 8)


def split_pairs(pairs: Any) -> Any:
    """A byte for each of the two fp4 codes in each byte, for a NumPy or CuPy array."""
    words = pairs.astype(np.uint16, order="C")
    words |= words << np.uint16(4)
    words &= np.uint16(0x0F0F)
    return words.view(np.uint8)


def joined_pairs(codes: Any) -> Any:
    """The inverse of `split_pairs`, for contiguous codes. Each result is the low byte of a word."""
    words = codes.view(np.uint16) & np.uint16(0x0F0F)
    words |= words >> np.uint16(4)
    return words


def packed_bytes(count: int, bits: int) -> int:
    return -(-count * bits // 8)
