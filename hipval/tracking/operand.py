"""A reference's input, with the error that it brings."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from ..formats import F32, F64, Array, Format, decode, format_of
from ..tensor import as_view
from .tracked import Tracked


class Operand(NamedTuple):
    value: Array
    #: None if the operand is exact.
    error: Array | None = None
    #: None for integers and for the result of another reference.
    format: Format | None = None

    @classmethod
    def of(cls, array: Any, what: str) -> Operand:
        if isinstance(array, Tracked):
            bound = array.bound
            return cls(array.value, bound if bound.any() else None)
        view = as_view(array, what)
        return cls(decode(view.read()), None, format_of(view.dtype))

    @property
    def shape(self) -> tuple[int, ...]:
        return self.value.shape

    @property
    def reach(self) -> Array:
        """The largest magnitude that a kernel may hold for each element."""
        return np.abs(self.value) if self.error is None else np.abs(self.value) + self.error

    def map(self, rearrange: Any) -> Operand:
        """Apply a function that only selects or moves elements."""
        return Operand(
            rearrange(self.value), None if self.error is None else rearrange(self.error), self.format
        )

    def in_matrix_core(self) -> Operand:
        """MI200's matrix cores read a 16-bit subnormal as zero."""
        if self.format is None or self.format.bits != 16:
            return self
        size = np.abs(self.value)
        flushed = np.where(size < self.format.min_normal, size, 0.0)
        return self._replace(error=flushed) if flushed.any() else self


def arithmetic_format(*operands: Operand) -> Format:
    """float64 if every operand is, and otherwise float32."""
    return F64 if all(operand.format is F64 for operand in operands) else F32
