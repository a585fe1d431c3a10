"""The 16-bit atomic-add kernels."""

from __future__ import annotations

import os
import struct
from collections.abc import Callable
from functools import lru_cache, partial
from typing import Any, NamedTuple, TypeAlias

from ..formats import Format, dtype_name, require_format
from ..kernel import Kernel, device_for, staged
from ..runtime import Device
from ..tensor import Form, as_view
from .builtin import apart_from, builtin_kernel, check_writable, launch
from .scatter import bad_index, check_scatter
from .walk import Axis, plan_walk

ATOMIC_PATHS = ("native", "packed", "cas")

# As in scatter_add.hip and block_sums.h.
_THREADS, _WINDOW_THREADS, _ITEMS_PER_THREAD, _TABLE_SLOTS = 512, 1024, 8, 4096
# Each window costs a pass over the items, and each of its sums one addition to y for every stripe.
_MOST_WINDOWS, _ADDS_WORTH_A_SUM = 4, 32
# Four blocks fill a processor. Each block that merges has a table to add up at the end, and two do best.
_BLOCKS_PER_PROCESSOR, _MERGING_BLOCKS_PER_PROCESSOR = 4, 2
# Looking through y for NaNs saves each add a load, which pays unless y is much larger than the work.
_WORDS_SCANNED_PER_ADD = 2
_FINDINGS = struct.Struct("<QQ")

#: From a name and further template arguments.
_Kernels: TypeAlias = Callable[..., Kernel]


class _Launch(NamedTuple):
    kernel: Kernel
    blocks: int
    #: Those between the arrays' addresses and that of the findings.
    arguments: tuple[Any, ...]
    threads: int = _THREADS
    shared_bytes: int = 0

    def run(self, device: Device, addresses: tuple[int, ...], findings: int) -> None:
        arguments = (*addresses, *self.arguments, findings)
        launch(self.kernel, device, self.blocks, self.threads, *arguments, shared_bytes=self.shared_bytes)


def atomic_add(y: Any, index: Any, values: Any) -> None:
    """Do `y[index[i]] += values[i]` in place, for the elements of a vector or the rows of a larger array.

    `y` and `values` are both f16 or both bf16, and `index` is int32 or int64. The order of the additions
    is not defined, and some are summed in float32 before they reach `y`.

    An index outside `y`, a negative one too, raises `IndexError` and leaves `y` as it was.
    """
    if isinstance(y, list | tuple):
        raise TypeError(f"y is a {type(y).__name__}, which cannot be updated in place; pass an array")
    target, keys, addends = as_view(y, "y"), as_view(index, "index"), as_view(values, "values")
    device, path = device_for([target, keys, addends]), os.environ.get("HIPVAL_ATOMIC_PATH") or "native"
    inspect, add = _plan(target.form, keys.form, addends.form, path, device)
    check_writable(target, "y")
    if not keys.size:
        return

    for each in filter(None, (inspect, add)):
        each.kernel.load(device)
    with staged(device, [target, keys, addends], [target]) as (target, keys, addends):
        _memory, findings = device.allocate(_FINDINGS.size, zeroed=True)
        inspect.run(device, (target.address, keys.address), findings)
        # The adding kernel reads the findings itself, so it is queued at once and nobody waits for it.
        read_findings = device.read_later(findings, _FINDINGS.size)
        if add:
            sources = apart_from(target, keys), apart_from(target, addends)
            add.run(device, (target.address, sources[0].address, sources[1].address), findings)
        from_end, _ = _FINDINGS.unpack(read_findings())
        if from_end:
            raise bad_index(keys, keys.size - from_end, target.shape[0])


@lru_cache(maxsize=256)
def _plan(
    target: Form, keys: Form, addends: Form, path: str, device: Device
) -> tuple[_Launch, _Launch | None]:
    format = require_format(target.dtype, ("f16", "bf16"), "y")
    check_scatter(target.shape, keys, addends.shape)
    if addends.dtype != target.dtype and addends.size:
        raise ValueError(f"values is {dtype_name(addends.dtype)}, but must be {format}, as y is")
    if path not in ATOMIC_PATHS:
        raise ValueError(f"HIPVAL_ATOMIC_PATH is {path!r}, but must be one of {', '.join(ATOMIC_PATHS)}")
    arguments = (target, keys, addends, partial(_kernel, format, keys, path), device)
    add = _add_elements if addends.size == keys.size else _add_rows
    return _inspect(*arguments), add(*arguments) if addends.size and target.size else None


def _inspect(target: Form, keys: Form, addends: Form, kernel: _Kernels, device: Device) -> _Launch:
    low, high = target.span
    first_word = -(-low // 4)
    words = high // 4 - first_word
    scanned = words if words <= _WORDS_SCANNED_PER_ADD * addends.size else -1
    arguments = (keys.strides[0], keys.size, target.shape[0], 4 * first_word - target.address, scanned)
    return _Launch(kernel("inspect"), _blocks(max(keys.size, scanned), device), arguments)


def _add_elements(target: Form, keys: Form, addends: Form, kernel: _Kernels, device: Device) -> _Launch:
    arguments = (*_where(target), keys.strides[0], addends.strides[0], keys.size)
    size, threads = target.shape[0], -(-keys.size // _ITEMS_PER_THREAD)
    windows = -(-4 * size // device.max_shared_bytes)
    if size <= _TABLE_SLOTS // 2 or windows > _MOST_WINDOWS or keys.size < _ADDS_WORTH_A_SUM * size:
        blocks = _blocks(threads, device, _MERGING_BLOCKS_PER_PROCESSOR)
        return _Launch(
            kernel("add_elements", "hipval::Table"), blocks, (*arguments, 0, 0), shared_bytes=8 * _TABLE_SLOTS
        )
    window = -(-size // windows)
    stripes = min(-(-threads // _WINDOW_THREADS), max(device.processors // windows, 1))
    adding = kernel("add_elements", "hipval::Window")
    return _Launch(adding, stripes * windows, (*arguments, window, windows), _WINDOW_THREADS, 4 * window)


def _add_rows(target: Form, keys: Form, addends: Form, kernel: _Kernels, device: Device) -> _Launch:
    stride, *row_strides = target.strides
    # The index picks the row, so along the first axis the walk itself stays put in y.
    strides = (addends.strides, (0, *row_strides), (keys.strides[0], *[0] * len(row_strides)))
    axes = tuple(map(Axis, addends.shape, [1] * len(addends.shape), *strides))
    in_pairs = target.address % 4 == 0 and addends.address % 4 == 0 and stride % 2 == 0
    walk = plan_walk(axes, 2 if in_pairs else 1)
    adding = kernel("add_rows", walk.length, walk.rank, walk.index_type)
    return _Launch(adding, _blocks(walk.items, device), (*_where(target), walk.packed))


def _where(target: Form) -> tuple[int, int, int]:
    """The kernel's `origin`, `span` and `stride`."""
    low, high = target.span
    return (target.address - low) // 2, (high - low) // 2, target.strides[0]


def _blocks(threads: int, device: Device, per_processor: int = _BLOCKS_PER_PROCESSOR) -> int:
    return min(-(-threads // _THREADS), device.processors * per_processor)


def _kernel(format: Format, keys: Form, path: str, name: str, *template_arguments: object) -> Kernel:
    types = (format.kernel_type, f"hipval::i{keys.bits}")
    return builtin_kernel("scatter_add.hip", name, *types, *template_arguments, HIPVAL_ATOMIC_PATH=path)
