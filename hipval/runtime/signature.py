"""A kernel's parameter types, read from the record that `kernels/compat/signature.h` compiles into it.

The compiler works the types out, so typedefs, macros and templates need no parser, and no GPU is needed.
"""

from __future__ import annotations

import struct
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ..formats import BF16, DType, dtype_name

_MARKER = b"hipval:signature:v1\0"
_COUNT = struct.Struct("<I")
_RECORD = struct.Struct("<Ic??x")


@dataclass(frozen=True, eq=False)
class Parameter:
    """For a pointer, `size` and `kind` describe what it points to."""

    size: int
    #: A NumPy kind (b, i, u, f), or B for bfloat16, s for a struct, v for void.
    kind: str
    is_pointer: bool
    is_const: bool

    @cached_property
    def dtype(self) -> DType | None:
        if self.kind in "sv":
            return None
        return BF16.dtype if self.kind == "B" else np.dtype(f"{self.kind}{self.size}")

    def __str__(self) -> str:
        if self.dtype is not None:
            name = dtype_name(self.dtype)
        else:
            name = "void" if self.kind == "v" else f"struct of {self.size} bytes"
        return f"pointer to {name}" if self.is_pointer else name


def read_signature(code: bytes) -> tuple[Parameter, ...]:
    start = code.index(_MARKER) + len(_MARKER)
    (count,) = _COUNT.unpack_from(code, start)
    records = code[start + _COUNT.size :][: count * _RECORD.size]
    return tuple(
        Parameter(size, kind.decode(), *flags) for size, kind, *flags in _RECORD.iter_unpack(records)
    )
