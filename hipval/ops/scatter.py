"""The rules of `y[index[i]] += values[i]`, shared by the kernel and its reference."""

from __future__ import annotations

from ..formats import dtype_name
from ..tensor import View


def check_scatter(y_shape: tuple[int, ...], index: View, values_shape: tuple[int, ...]) -> None:
    if dtype_name(index.dtype) not in ("int32", "int64") and index.size:
        raise ValueError(f"index is {dtype_name(index.dtype)}, but must be int32 or int64")
    if not y_shape or len(index.shape) != 1:
        raise ValueError(
            f"y needs at least one axis and index exactly one, but got {y_shape} and {index.shape}"
        )
    if values_shape != (needed := index.shape + y_shape[1:]):
        raise ValueError(
            f"values has shape {values_shape}, but {index.size} indices into y of {y_shape} need {needed}"
        )


def bad_index(index: View, position: int, size: int) -> IndexError:
    return IndexError(
        f"index[{position}] is {index.select(position).read()}, but y needs 0 <= index < {size}"
    )
