"""From any way of naming a type to one NumPy dtype."""

from __future__ import annotations

from collections.abc import Collection
from contextlib import suppress
from functools import cache
from typing import Any

import numpy as np

from .table import FORMATS, DType, Format

_FORMAT_OF = {format.dtype: format for format in FORMATS.values()}
_INTEGERS = [np.dtype(f"{kind}{size}") for kind in "iu" for size in (1, 2, 4, 8)] + [np.dtype(bool)]
_INTEGER_NAMES = {dtype: dtype.name for dtype in _INTEGERS}  # NumPy takes microseconds to work one out.
_SUPPORTED = {dtype: dtype for dtype in [*_FORMAT_OF, *_INTEGERS]}
_BY_NAME = (
    {dtype.name: dtype for dtype in _SUPPORTED}
    | {name: format.dtype for name, format in FORMATS.items()}
    | {"float4_e2m1fn_x2": FORMATS["e2m1"].dtype}
)


def as_dtype(dtype: Any, what: str = "dtype") -> DType:
    """The NumPy dtype for a NumPy, ml_dtypes or PyTorch dtype, its name, or a short name."""
    if isinstance(dtype, np.dtype):
        if dtype in _SUPPORTED:
            return _SUPPORTED[dtype]
    elif isinstance(dtype, type):
        with suppress(TypeError, KeyError):
            return _SUPPORTED[np.dtype(dtype)]
    # Names never go to NumPy, where "f16" means a float of 16 bytes.
    elif (name := str(dtype).removeprefix("torch.")) in _BY_NAME:
        return _BY_NAME[name]
    raise ValueError(
        f"{what}: {dtype!r} is not supported; use one of {', '.join(FORMATS)}, an integer type or bool, "
        "in this machine's byte order"
    )


def format_of(dtype: DType) -> Format | None:
    """The format behind a supported dtype, or None for integers and bool."""
    return _FORMAT_OF.get(dtype)


def dtype_name(dtype: DType) -> str:
    format = format_of(dtype)
    return format.name if format else _INTEGER_NAMES.get(dtype) or str(dtype)


@cache
def code_dtype(dtype: DType) -> DType:
    """The unsigned integer type that holds the same bits."""
    return np.dtype(f"u{dtype.itemsize}")


@cache
def integer_range(dtype: DType) -> tuple[int, int]:
    """The least and the greatest value of an integer type or bool."""
    return (0, 1) if dtype.kind == "b" else (np.iinfo(dtype).min, np.iinfo(dtype).max)


def require_format(dtype: Any, allowed: Collection[str], what: str) -> Format:
    """The format of `dtype`, which must be among the `allowed` short names."""
    name = dtype_name(as_dtype(dtype, what))
    if name not in allowed:
        raise ValueError(f"{what} is {name}, but must be one of {', '.join(allowed)}")
    return FORMATS[name]


def float_format(dtype: Any, what: str = "dtype") -> Format:
    return require_format(dtype, FORMATS, what)
