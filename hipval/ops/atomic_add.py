"""The 16-bit atomic-add kernels."""

from __future__ import annotations

import os
from typing import Any

import numpy as np

from ..formats import Format, dtype_name, require_format
from ..kernel import Kernel, device_for, staged
from ..runtime import Device, host
from ..tensor import View, as_view
from .builtin import apart_from, builtin_kernel, check_writable
from .scatter import bad_index, check_scatter
from .walk import Axis, plan_walk

ATOMIC_PATHS = ("native", "packed", "cas")

# As in scatter_add.hip.
_THREADS, _ITEMS_PER_THREAD = 512, 4
# Enough to fill a processor. More blocks would only mean more tables to add up at the end.
_BLOCKS_PER_PROCESSOR = 4
_MARK = np.dtype(np.uint64)


def atomic_add(y: Any, index: Any, values: Any) -> None:
    """Do `y[index[i]] += values[i]` in place, for the elements of a vector or the rows of a larger array.

    `y` and `values` are both f16 or both bf16, and `index` is int32 or int64. The order of the additions
    is not defined, and some are summed in float32 before they reach `y`.

    An index outside `y`, a negative one too, raises `IndexError` and leaves `y` as it was.
    """
    if isinstance(y, list | tuple):
        raise TypeError(f"y is a {type(y).__name__}, which cannot be updated in place; pass an array")
    target, keys, addends = as_view(y, "y"), as_view(index, "index"), as_view(values, "values")
    format = require_format(target.dtype, ("f16", "bf16"), "y")
    check_scatter(target.shape, keys, addends.shape)
    if addends.dtype != target.dtype and addends.size:
        raise ValueError(f"values is {dtype_name(addends.dtype)}, but must be {format}, as y is")
    check_writable(target, "y")
    device = device_for([target, keys, addends])
    if not keys.size:
        return

    with staged(device, [target, keys, addends], [target]) as (target, keys, addends):
        # The adding kernel reads the mark itself, so both are queued before the one wait for the device.
        mark = View.allocate(device, (), _MARK, zeroed=True)
        count, size = keys.size, target.shape[0]
        find_bad_index = _kernel("find_bad_index", _key_type(keys))
        find_bad_index(_grid(device, count), _THREADS, (keys, keys.strides[0], count, size, mark))
        if addends.size and target.size:
            _add(format, target, apart_from(target, keys), apart_from(target, addends), mark)
        if from_end := int(mark.to(host).read()):
            raise bad_index(keys, count - from_end, size)


def _add(format: Format, target: View, keys: View, addends: View, mark: View) -> None:
    low, high = target.span
    stride, *row_strides = target.strides
    lowest = target._replace(bit_address=8 * low, shape=((high - low) // 2,), bit_strides=(16,))
    where = (lowest, (target.address - low) // 2, lowest.size, stride)
    types = (format.kernel_type, _key_type(keys))
    if addends.size == keys.size:
        inputs = (keys, keys.strides[0], addends, addends.strides[0], keys.size)
        grid = _grid(target.device, -(-keys.size // _ITEMS_PER_THREAD))
        _kernel("add_elements", *types)(grid, _THREADS, (*where, *inputs, mark))
        return

    # The index picks the row, so along the first axis the walk itself stays put in y.
    key_strides = (keys.strides[0], *[0] * len(row_strides))
    axes = tuple(
        map(Axis, addends.shape, [1] * len(key_strides), addends.strides, (0, *row_strides), key_strides)
    )
    in_pairs = target.address % 4 == 0 and addends.address % 4 == 0 and stride % 2 == 0
    walk = plan_walk(axes, 2 if in_pairs else 1, 1, 2)
    add_rows = _kernel("add_rows", *types, walk.length, walk.rank, walk.index_type)
    add_rows(_grid(target.device, walk.count), _THREADS, (*where, keys, addends, walk.packed, mark))


def _kernel(name: str, *template_arguments: object) -> Kernel:
    path = os.environ.get("HIPVAL_ATOMIC_PATH") or "native"
    if path not in ATOMIC_PATHS:
        raise ValueError(f"HIPVAL_ATOMIC_PATH is {path!r}, but must be one of {', '.join(ATOMIC_PATHS)}")
    return builtin_kernel(
        "scatter_add.hip", name, *template_arguments, defines=(("HIPVAL_ATOMIC_PATH", path),)
    )


def _key_type(keys: View) -> str:
    return f"hipval::i{keys.bits}"


def _grid(device: Device, threads: int) -> int:
    return min(-(-threads // _THREADS), device.processors * _BLOCKS_PER_PROCESSOR)
