"""Where an array's elements lie. Inside hipval every array, from any library, is a `View`."""

from __future__ import annotations

import math
from collections.abc import Iterator
from functools import lru_cache
from typing import Any, NamedTuple, NewType

import numpy as np

from ..formats import Array, DType, code_dtype
from ..formats.packing import Phase, joined_pairs, phases, split_pairs
from ..runtime import Device, Memory, extent, host, producer_of, record_producer
from .layouts import dense_strides

# A copy keeps its original's address modulo this, so that a kernel meets the same misalignment.
_WIDEST_ACCESS = 16
# No arithmetic is done on it, so the widest type holds any bits.
_BYTE, _WIDEST = np.dtype(np.uint8), np.dtype(np.complex128)
_NOWHERE = Memory(host, None)


class View(NamedTuple):
    """Positions count bits, because packed fp4 and fp6 elements do not start on bytes."""

    memory: Memory
    bit_address: int
    shape: tuple[int, ...]
    bit_strides: tuple[int, ...]
    dtype: DType
    #: What one element takes up: `dtype`'s size, or fewer bits in a packed stream.
    bits: int

    @classmethod
    def allocate(
        cls,
        device: Device,
        shape: tuple[int, ...],
        dtype: DType,
        strides: tuple[int, ...] | None = None,
        *,
        zeroed: bool,
    ) -> View:
        form: View = cls.dense_form(shape, dtype)
        if strides is not None:
            form = form._replace(bit_strides=tuple(form.bits * step for step in strides))
        return form.allocated(device, zeroed=zeroed)

    @classmethod
    def dense_form(cls, shape: tuple[int, ...], dtype: DType) -> Form:
        """The form of what `allocate` gives by default."""
        bits = 8 * dtype.itemsize
        return Form(cls(_NOWHERE, 0, shape, dense_strides(shape, bits), dtype, bits))

    def allocated(self, device: Device, *, zeroed: bool) -> View:
        """New memory for an array like this one, whose strides must not be negative. It ends on a word."""
        words = -(-extent(self.shape, self.bit_strides, self.bits)[1] // 32)
        memory, address = device.allocate(4 * words, zeroed=zeroed)
        return View(memory, 8 * address, *self[2:])

    @property
    def form(self) -> Form:
        return Form(View(_NOWHERE, self.bit_address % (8 * _WIDEST_ACCESS), *self[2:]))

    @property
    def device(self) -> Device:
        return self.memory.device

    @property
    def address(self) -> int:
        return self.bit_address >> 3

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def strides(self) -> tuple[int, ...]:
        """In elements."""
        return _element_strides(self.shape, self.bit_strides, self.bits)

    @property
    def span(self) -> tuple[int, int]:
        """The half-open range of addresses that holds every element."""
        low, high = extent(self.shape, self.bit_strides, self.bits)
        return (self.bit_address + low) >> 3, (self.bit_address + high + (7 if high else 0)) >> 3

    @property
    def is_dense(self) -> bool:
        """Whether the elements fill their span exactly once, in any order of axes."""
        low, high = extent(self.shape, self.bit_strides, self.bits)
        return high - low == self.size * self.bits and not self.may_repeat

    @property
    def may_repeat(self) -> bool:
        """Whether two indices may lead to the same element, as in a broadcast array."""
        return _may_repeat(self.shape, self.bit_strides, self.bits)

    def overlaps(self, other: View) -> bool:
        (low, high), (other_low, other_high) = self.span, other.span
        return self.device is other.device and low < other_high and other_low < high

    def select(self, key: Any) -> View:
        """NumPy's basic indexing, with each axis's bounds checked."""
        if key is Ellipsis:
            return self
        items = list(key) if isinstance(key, tuple) else [key]
        ellipses = [at for at, item in enumerate(items) if item is Ellipsis]
        spare = len(self.shape) - sum(item is not None and item is not Ellipsis for item in items)
        if spare < 0 or len(ellipses) > 1:
            raise IndexError(f"index {key!r} has too many entries for shape {self.shape}")
        at = ellipses[0] if ellipses else len(items)
        items[at : at + 1] = [slice(None)] * spare

        bit_address, shape, bit_strides = self.bit_address, [], []
        axes = enumerate(zip(self.shape, self.bit_strides, strict=True))
        for item in items:
            if item is None:
                shape.append(1)
                bit_strides.append(0)
                continue
            axis, (size, step) = next(axes)
            if isinstance(item, slice):
                chosen = range(size)[item]
                bit_address += chosen.start * step if chosen else 0
                shape.append(len(chosen))
                bit_strides.append(step * chosen.step)
            else:
                bit_address += _position(item, axis, size) * step
        return self._replace(bit_address=bit_address, shape=tuple(shape), bit_strides=tuple(bit_strides))

    def transposed(self, axes: tuple[int, ...]) -> View:
        return self._replace(
            shape=tuple(self.shape[axis] for axis in axes),
            bit_strides=tuple(self.bit_strides[axis] for axis in axes),
        )

    def codes(self) -> Any:
        """The elements as unsigned integers, in the device's own kind of array. Not for packed streams."""
        byte_strides = tuple(step >> 3 for step in self.bit_strides)
        return self.device.view(self.memory, self.address, self.shape, byte_strides, code_dtype(self.dtype))

    def _phases(self) -> Iterator[Phase]:
        return phases(self.bit_address, self.shape, self.bit_strides, self.bits)

    def _pairs(self) -> Any:
        """The bytes of an fp4 stream whose rows are whole bytes, which need no phases. Otherwise None."""
        if self.bits != 4 or self.bit_strides[-1:] != (4,) or not self.size:
            return None
        *outer, length = self.shape
        if length % 2 or any(bits % 8 for bits in (self.bit_address, *self.bit_strides[:-1])):
            return None
        return self._replace(shape=(*outer, length // 2), bit_strides=(*self.bit_strides[:-1], 8)).codes()

    def unpacked(self) -> Any:
        """Like `codes`, but a packed stream is copied to one byte an element."""
        with self.device.ordered():
            if self.bits >= 8:
                return self.codes()
            if (pairs := self._pairs()) is not None:
                return split_pairs(pairs)
            codes = self.device.arrays.zeros(self.shape, _BYTE)
            for index, address, shape, byte_strides, shift in self._phases():
                codes[index] |= _shifted(
                    self.device.view(self.memory, address, shape, byte_strides, _BYTE), -shift
                )
            codes &= np.uint8((1 << self.bits) - 1)
            return codes

    def read(self) -> Array:
        """The elements as a NumPy array, which shares this memory where it can."""
        with self.device.ordered():
            return self.device.to_numpy(self.unpacked()).view(self.dtype)

    def write(self, elements: Array) -> None:
        """Store a NumPy array of this view's dtype, broadcast to its shape. Gaps keep their bytes."""
        codes = elements.view(code_dtype(self.dtype))
        if codes.ndim or not self._fill_in_words(codes.tobytes()):
            self.store(self.device.from_numpy(codes))

    def _fill_in_words(self, code: bytes) -> bool:
        """One value fills a dense array several times faster in the widest stores. False if it cannot."""
        low, high = self.span
        if self.bits < 8 or (low | high) % _WIDEST_ACCESS or not (self.is_dense and self.memory.writable):
            return False
        (word,) = np.frombuffer(code * (_WIDEST_ACCESS // len(code)), _WIDEST)
        if any(code) and not complex(word):  # CuPy would clear the memory, and so lose the sign of zero.
            return False
        with self.device.ordered():
            count = (high - low) // _WIDEST_ACCESS
            self.device.view(self.memory, low, (count,), (_WIDEST_ACCESS,), _WIDEST).fill(word)
        return True

    def store(self, codes: Any) -> None:
        """Like `write`, for codes in the device's own kind of array."""
        if not self.memory.writable:
            raise ValueError("the tensor is a view of read-only memory")
        sizes = zip(reversed(codes.shape), reversed(self.shape), strict=False)
        if codes.ndim > len(self.shape) or any(given not in (1, size) for given, size in sizes):
            raise ValueError(f"cannot store values of shape {codes.shape} in shape {self.shape}")
        with self.device.ordered():
            if self.bits >= 8:
                self.codes()[...] = codes
                return
            spread = self.device.arrays.broadcast_to(codes, self.shape)
            if (pairs := self._pairs()) is not None:
                pairs[...] = joined_pairs(self.device.arrays.ascontiguousarray(spread))
                return
            for index, address, shape, byte_strides, shift in self._phases():
                part = self.device.view(self.memory, address, shape, byte_strides, _BYTE)
                mask = _shifted(np.uint8((1 << self.bits) - 1), shift)
                part &= ~mask
                part |= _shifted(spread[index], shift) & mask

    def copied_to(self, device: Device) -> View:
        """A copy with the same strides, gaps included."""
        low, high = self.span
        lead = low % _WIDEST_ACCESS
        memory, address = device.allocate(lead + high - low, zeroed=False)
        (device if self.device is host else self.device).copy(address + lead, low, high - low)
        if producer := producer_of(self.memory):
            record_producer(memory, producer)
        return self._replace(memory=memory, bit_address=self.bit_address + 8 * (address + lead - low))

    def to(self, device: Device) -> View:
        return self if device is self.device else self.copied_to(device)


#: A view without its memory, but with its misalignment. Planning a small kernel takes longer than running it,
#: so plans are kept under the forms of their arrays.
Form = NewType("Form", View)


@lru_cache(maxsize=1024)
def _element_strides(shape: tuple[int, ...], bit_strides: tuple[int, ...], bits: int) -> tuple[int, ...]:
    if any(step % bits and size > 1 for step, size in zip(bit_strides, shape, strict=True)):
        raise ValueError(f"strides of {bit_strides} bits are not whole {bits}-bit elements")
    return tuple(step // bits for step in bit_strides)


@lru_cache(maxsize=1024)
def _may_repeat(shape: tuple[int, ...], bit_strides: tuple[int, ...], bits: int) -> bool:
    covered = bits
    for step, size in sorted(zip(map(abs, bit_strides), shape, strict=True)):
        if size > 1 and step < covered:
            return 0 not in shape
        covered += step * (size - 1)
    return False


def _position(item: Any, axis: int, size: int) -> int:
    if isinstance(item, bool) or not isinstance(item, int | np.integer):
        raise IndexError(f"a tensor takes integers, slices, ... and None as indices, not {item!r}")
    position = int(item)
    if not -size <= position < size:
        raise IndexError(f"index {position} is out of range for axis {axis}, which has size {size}")
    return position % size


def _shifted(codes: Any, left: int) -> Any:
    return codes << np.uint8(left) if left >= 0 else codes >> np.uint8(-left)
