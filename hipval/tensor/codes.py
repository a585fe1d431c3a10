"""Tensors over raw codes: one to an item, or packed into a bit stream."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from ..formats import as_dtype, code_dtype, dtype_name, float_format, format_of
from ..formats.packing import packed_bytes
from .layouts import as_counts, dense_strides
from .tensor import Tensor, as_view
from .view import View


def from_bits(codes: Any, dtype: Any) -> Tensor:
    """The tensor whose elements have these integer codes, where `codes` lives.

    It is a view if the codes have the dtype's size. Wider ones, such as a list's, are checked and copied.
    """
    format = float_format(dtype)
    view = as_view(codes, "codes")
    if view.dtype.kind not in "iu" and view.size:
        raise ValueError(f"codes are {dtype_name(view.dtype)}, but must be integers")
    same_size = view.dtype.itemsize == format.dtype.itemsize
    if view.size and (not same_size or format.bits < view.bits):
        with view.device.ordered():
            unsigned = view.codes()
            largest = int(unsigned.max())
        negative = view.dtype.kind == "i" and largest >> view.bits - 1
        if negative or largest >> format.bits:
            hint = "; for packed data use from_packed" if format.bits < 8 else ""
            code = largest - (1 << view.bits if negative else 0)
            raise ValueError(
                f"code {code} is not one of {format}'s, which run from 0 to {2**format.bits - 1}{hint}"
            )
    if not same_size:
        view = as_view(view.read().astype(code_dtype(format.dtype))).to(view.device)
    return Tensor._of(view._replace(dtype=format.dtype))


def from_packed(data: Any, dtype: Any, shape: int | Sequence[int]) -> Tensor:
    """A view of a little-endian bit stream, with element i at bit i times the format's width.

    `data` is bytes, or an array of integers. With one axis it is a single stream. With more, its leading
    axes are the rows of `shape`, and each row starts on a byte.
    """
    format = float_format(dtype)
    shape = as_counts(shape, "shape")
    view = as_view(np.frombuffer(data, np.uint8) if isinstance(data, bytes | bytearray) else data, "data")
    if view.bits == 4 and format.bits == 4 and view.shape == shape:  # PyTorch's fp4 pairs need no help.
        return Tensor._of(view)
    if format_of(view.dtype) or view.dtype == as_dtype(bool):
        raise ValueError(f"data is {dtype_name(view.dtype)}, but must be bytes or integers")

    row_axes = len(shape) - 1 if len(view.shape) > 1 and shape else 0
    rows, row_length = shape[:row_axes], math.prod(shape[row_axes:])
    row_bytes = packed_bytes(row_length, format.bits)
    # Rows of whole bytes are also one stream, so `data` may group them in fewer axes than `shape` does.
    regrouped = view.shape[:-1] == shape[: len(view.shape) - 1] or _stream_bytes(view, -1) == row_bytes
    whole_bytes = row_length * format.bits % 8 == 0
    if view.shape[:row_axes] == rows and _stream_bytes(view, row_axes) == row_bytes:
        bit_strides = view.bit_strides[:row_axes] + dense_strides(shape[row_axes:], format.bits)
    elif regrouped and whole_bytes and _stream_bytes(view, 0) == math.prod(rows) * row_bytes:
        bit_strides = dense_strides(shape, format.bits)
    else:
        raise ValueError(
            f"{format} of shape {shape} needs bytes of shape {(*rows, row_bytes)}, each row contiguous, "
            f"but data is {dtype_name(view.dtype)} of shape {view.shape} with strides {view.strides}"
        )
    return Tensor._of(View(view.memory, view.bit_address, shape, bit_strides, format.dtype, format.bits))


def _stream_bytes(view: View, first_axis: int) -> int | None:
    """The bytes that the axes from `first_axis` on hold, if they are contiguous."""
    shape, bit_strides = view.shape[first_axis:], view.bit_strides[first_axis:]
    steps = zip(shape, bit_strides, dense_strides(shape, view.bits), strict=True)
    contiguous = view.size == 0 or all(size == 1 or step == dense for size, step, dense in steps)
    return math.prod(shape) * view.bits // 8 if contiguous else None
