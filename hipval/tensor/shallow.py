"""`ShallowTensor`: a view of someone else's host memory, which stays away from devices."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence
from typing import Any

from ..runtime import extent, host
from .layouts import as_counts, resolve_strides
from .tensor import Tensor, as_view


class ShallowTensor(Tensor):
    """`buffer`'s memory, from its first element on, seen with another shape and strides (in elements).

    `buffer` is any host array or Python buffer, and gives the dtype. Moving the view to a GPU, passing it
    to a kernel and `fill_random` raise `RuntimeError`.
    """

    __slots__ = ()

    def __init__(self, buffer: Any, shape: int | Sequence[int], strides: Sequence[int] | None = None) -> None:
        if isinstance(buffer, list | tuple):
            raise TypeError(
                f"buffer is a {type(buffer).__name__}, whose memory cannot be shared; pass an array"
            )
        base = as_view(memoryview(buffer) if isinstance(buffer, bytes) else buffer, "buffer")
        if base.device is not host:
            raise RuntimeError("a ShallowTensor views host memory, but buffer is on a GPU")
        shape = as_counts(shape, "shape")
        strides = resolve_strides(shape, strides, None)
        needed = extent(shape, strides, 1)[1]
        room = extent(base.shape, base.bit_strides, base.bits)[1] // base.bits
        if needed > room:
            raise ValueError(
                f"shape {shape} with strides {strides} needs {needed} elements, but buffer holds {room}"
            )
        memory = dataclasses.replace(base.memory, kernels_may_use=False)
        self._view = base._replace(
            memory=memory, shape=shape, bit_strides=tuple(base.bits * step for step in strides)
        )

    def to(self, device: str) -> Tensor:
        if device != "host":
            raise RuntimeError(
                f"a ShallowTensor stays on the host and cannot move to {device!r}; use a Tensor"
            )
        return self

    def fill_random(self, low: float, high: float, seed: int) -> Tensor:
        raise RuntimeError("a ShallowTensor does not own its memory, and cannot fill it with random values")
