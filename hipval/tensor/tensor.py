"""`Tensor`: strided storage in any format, which lives in one place."""

from __future__ import annotations

import operator
from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import Any

import numpy as np

from ..formats import Array, DType, as_dtype, code_dtype, decode, dtype_name, encode, format_of
from ..formats.packing import packed_bytes
from ..runtime import extent, host, select_device
from . import dlpack
from .foreign import view_of_foreign
from .layouts import as_counts, resolve_strides
from .sampling import sample
from .view import View


class Tensor:
    """A zeroed array of any format or integer type, on the host or on a GPU.

    `shape` lists the axes in logical order, whatever the layout: (N, C, H, W) for "NHWC" too, and
    (B, H, S, D) for "BSHD". `strides` count elements and may leave gaps. fp4 and fp6 take a byte each;
    `from_packed` gives packed ones.

    A tensor has one copy of its data. `to` returns another tensor, and `np.asarray` of one on a GPU is a
    read-only snapshot.
    """

    __slots__ = ("_view",)

    def __init__(
        self,
        shape: int | Sequence[int],
        dtype: Any,
        *,
        strides: Sequence[int] | None = None,
        layout: str | None = None,
        device: str = "host",
    ) -> None:
        shape = as_counts(shape, "shape")
        strides = resolve_strides(shape, strides, layout)
        self._view = View.allocate(select_device(device), shape, as_dtype(dtype), strides, zeroed=True)

    @classmethod
    def _of(cls, view: View) -> Tensor:
        tensor = object.__new__(cls)
        tensor._view = view
        return tensor

    @property
    def shape(self) -> tuple[int, ...]:
        """In logical order, whatever the layout."""
        return self._view.shape

    @property
    def ndim(self) -> int:
        """The number of axes."""
        return len(self._view.shape)

    @property
    def strides(self) -> tuple[int, ...]:
        """In elements."""
        return self._view.strides

    @property
    def dtype(self) -> DType:
        """As a NumPy or ml_dtypes dtype."""
        return self._view.dtype

    @property
    def device(self) -> str:
        """Where the data lives: "host" or "gpu"."""
        return self._view.device.kind

    @property
    def element_count(self) -> int:
        """The product of the shape."""
        return self._view.size

    @property
    def element_space(self) -> int:
        """The elements that the storage has room for, gaps included."""
        low, high = extent(self.shape, self._view.bit_strides, self._view.bits)
        return (high - low) // self._view.bits

    @property
    def is_packed(self) -> bool:
        """Whether the elements fill their storage with no gap and no overlap, in any order of axes."""
        return self._view.is_dense

    def to(self, device: str) -> Tensor:
        """This tensor if it is on `device` ("host", "gpu" or "auto"), or else a copy with its strides."""
        target = select_device(device)
        return self if target is self._view.device else Tensor._of(self._view.copied_to(target))

    def fill(self, value: float) -> Tensor:
        """Set every element, but no gap, to `value`, rounded once. Returns the tensor."""
        self[...] = value
        return self

    def fill_random(self, low: float, high: float, seed: int) -> Tensor:
        """Draw uniformly from [low, high]. A seed gives the same values in any layout. Returns the tensor."""
        self._view.write(sample(self.shape, self.dtype, seed, low, high))
        return self

    def transpose(self, *axes: int) -> Tensor:
        """A view with the axes in this order, or reversed if none are given."""
        order = tuple(axes[0] if len(axes) == 1 and isinstance(axes[0], Sequence) else axes)
        order = tuple(axis + self.ndim * (axis < 0) for axis in map(operator.index, order))
        if order and sorted(order) != list(range(self.ndim)):
            raise ValueError(f"axes {axes} must name each axis of shape {self.shape} once")
        return self._of(self._view.transposed(order or tuple(reversed(range(self.ndim)))))

    @property
    def T(self) -> Tensor:
        """A view with the axes reversed."""
        return self.transpose()

    def to_bits(self) -> Array:
        """A NumPy copy of the codes, one unsigned integer each. The inverse of `from_bits`."""
        codes = self._view.read().view(code_dtype(self.dtype))
        return codes.copy() if self._view.device is host else np.asarray(codes, order="C")

    def to_packed(self) -> Array:
        """A NumPy copy of the bytes, each row a little-endian bit stream. The inverse of `from_packed`."""
        format = format_of(self.dtype)
        bits = format.bits if format else 8 * self.dtype.itemsize
        rows = self._view if self.shape else self._view.select(None)
        shape = (*rows.shape[:-1], packed_bytes(rows.shape[-1], bits))
        data = View.allocate(rows.device, shape, np.dtype(np.uint8), zeroed=True)
        stream = data._replace(
            shape=rows.shape, bit_strides=(*data.bit_strides[:-1], bits), dtype=self.dtype, bits=bits
        )
        stream.store(rows.unpacked())
        return data.read()

    def __getitem__(self, key: Any) -> Any:
        """A Python number for one element, and otherwise a view."""
        part = self._view.select(key)
        if part.shape:
            return self._of(part)
        element = part.read()
        return (decode(element) if format_of(self.dtype) else element).item()

    def __setitem__(self, key: Any, values: Any) -> None:
        target = self._view.select(key)
        if type(values) is float and values == values:  # A NaN's digits lack its sign.
            target.write(_encoded_number(values.hex(), self.dtype))
            return
        source = as_view(values, "the value")
        if source.device is target.device and source.dtype == target.dtype and not source.overlaps(target):
            target.store(source.unpacked())
        else:
            target.write(encode(source.read(), self.dtype))

    def __len__(self) -> int:
        if not self.shape:
            raise TypeError("a tensor with no axes has no length")
        return self.shape[0]

    def __iter__(self) -> Iterator[Any]:
        return (self[position] for position in range(len(self)))

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        is_snapshot = self._view.device is not host or self._view.bits < 8
        converts = dtype is not None and dtype != self.dtype
        if copy is False and (is_snapshot or converts):
            raise ValueError(f"{self!r} cannot be seen as this NumPy array without a copy")
        array = self._view.read()
        if converts:
            return (decode(array) if format_of(self.dtype) else array).astype(dtype)
        if copy:
            return array.copy()
        if is_snapshot:  # A write to it would be lost.
            array.flags.writeable = False
        return array

    def __dlpack__(self, **options: Any) -> object:
        return dlpack.export(self._view, options)

    def __dlpack_device__(self) -> tuple[int, int]:
        return self._view.device.dlpack_device

    def __reduce__(self) -> tuple[Any, ...]:
        # The default would copy the address and not the data.
        raise TypeError("a Tensor cannot be pickled or deep-copied; use to_bits() and from_bits()")

    def __repr__(self) -> str:
        packed = ", packed" if self._view.bits < 8 else ""
        return f"<{type(self).__name__} {dtype_name(self.dtype)}{list(self.shape)}{packed} on {self.device}>"


@lru_cache(maxsize=256)
def _encoded_number(digits: str, dtype: DType) -> Array:
    """Rounding one number takes NumPy longer than a small fill does. By its digits 0.0 differs from -0.0."""
    return encode(np.array(float.fromhex(digits)), dtype)


def random(
    shape: int | Sequence[int],
    dtype: Any,
    *,
    seed: int,
    low: float | None = None,
    high: float | None = None,
    layout: str | None = None,
    device: str = "host",
) -> Tensor:
    """A tensor of standard normal values, or with `low` and `high` of uniform ones in that closed range.

    Values beyond a format's range saturate. Integers are always uniform, by default over their whole type.
    A seed gives the same values on every device and in every layout.
    """
    select_device(device)
    tensor = Tensor(shape, dtype, layout=layout)
    tensor._view.write(sample(tensor.shape, tensor.dtype, seed, low, high))
    return tensor.to(device)


def as_view(array: Any, what: str = "the array") -> View:
    """The one way in: a view of any array argument. Only lists and scalars are copied."""
    if isinstance(array, View):
        return array
    return array._view if isinstance(array, Tensor) else view_of_foreign(array, what)


def values_of(array: Any, what: str = "the array") -> Array:
    """Any array argument as float64, on the host. The result may share the argument's memory."""
    return decode(as_view(array, what).read())
