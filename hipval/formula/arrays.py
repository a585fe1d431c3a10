"""The NumPy and CuPy arrays that a formula reads."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np

from ..formats import DType
from ..runtime import Device, gpu, host

_ON_HOST = (np.ndarray, np.generic)


class Codes(NamedTuple):
    """Elements of `dtype`. They are held as unsigned integers, because CuPy knows few of the formats."""

    array: Any
    dtype: DType


def device_of(array: Any) -> Device:
    return host if isinstance(array, _ON_HOST) else gpu(array.device.id)


@contextmanager
def working_on(device: Device) -> Iterator[None]:
    """For plain NumPy or CuPy calls between formulas. Infinities and NaNs are data like any other."""
    with device.ordered(), np.errstate(all="ignore"):
        yield


def compact(array: Any) -> Any:
    """The array with each axis that is only broadcast cut to one element."""
    if 0 not in array.strides:
        return array
    return array[tuple(slice(None if step else 1) for step in array.strides)]


def moved(array: Any, device: Device) -> Any:
    """The array as one of `device`'s."""
    source = device_of(array)
    if source is device:
        return array
    copy = device.from_numpy(source.to_numpy(compact(array)))
    return copy if copy.shape == array.shape else device.arrays.broadcast_to(copy, array.shape)


def empty(shape: tuple[int, ...], order: tuple[int, ...], device: Device) -> Any:
    """A float64 array whose axes lie in memory in this order, the slowest first."""
    if order == tuple(range(len(shape))):
        return device.arrays.empty(shape)
    array = device.arrays.empty([shape[axis] for axis in order])
    return array.transpose([order.index(axis) for axis in range(len(order))])
