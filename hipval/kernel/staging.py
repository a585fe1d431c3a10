"""Choosing the device for some arrays, and lending it those that live on the host."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar

import numpy as np

from ..formats import dtype_name
from ..runtime import Device, either_device, host, record_producer, select_device
from ..tensor import View

_lent_whole: ContextVar[Sequence[View]] = ContextVar("lent_whole", default=())


def device_for(views: Sequence[View]) -> Device:
    """The GPU that holds any of the arrays, or else the selected device."""
    holder: Device = host
    for view in views:
        memory = view.memory
        if not memory.kernels_may_use:
            raise RuntimeError("a ShallowTensor cannot be given to a kernel on any device; use a Tensor")
        check_aligned(view)
        if memory.device is not holder:
            holder = either_device(holder, memory.device)
    return select_device() if holder is host else holder


def check_aligned(view: View) -> None:
    if (view.bit_address >> 3) % view.dtype.alignment and view.size:
        raise ValueError(
            f"an array of {dtype_name(view.dtype)} starts at {view.address:#x}, but a kernel needs a "
            f"multiple of {view.dtype.alignment} bytes"
        )


def staged(
    device: Device, views: Sequence[View], written: Sequence[View]
) -> AbstractContextManager[Sequence[View]]:
    """`views` on `device`, with their strides. Unless the block raises, `written` are then copied back.

    Other threads may have to wait for the block, so load its kernels first.
    """
    for view in written:
        record_producer(view.memory, device)
    away = [view for view in views if view.memory.device is not device]
    if not away:
        return nullcontext(views)
    around = [whole for whole in _lent_whole.get() if any(map(whole.overlaps, away))]
    return _lent(device, views, [*written, *around], [*away, *around])


@contextmanager
def lent_whole(buffers: Sequence[View]) -> Iterator[None]:
    """An array inside one of `buffers` takes all of it to a GPU and back, so that guard zones work there."""
    token = _lent_whole.set(buffers)
    try:
        yield
    finally:
        _lent_whole.reset(token)


@contextmanager
def _lent(
    device: Device, views: Sequence[View], written: Sequence[View], away: Sequence[View]
) -> Iterator[Sequence[View]]:
    def on_device(view: View) -> View:
        if view.device is device:
            return view
        span, copy = next(pair for pair in copies if pair[0].address <= view.address <= pair[0].span[1])
        moved_by = copy.bit_address - span.bit_address
        return view._replace(memory=copy.memory, bit_address=view.bit_address + moved_by)

    # Whole spans come back, so they would undo what another thread's kernel had written there meanwhile.
    with device.ordered():
        # Arrays that share host memory must share device memory, so overlapping spans travel as one.
        copies = [(span, span.copied_to(device)) for span in _merged(away)]
        yield [on_device(view) for view in views]
        for view in written:
            if view.device is not device:
                low, high = view.span
                device.copy(low, on_device(view).span[0], high - low)


def _merged(views: Sequence[View]) -> list[View]:
    """Byte arrays, with room between them, that cover `views`."""
    spans: list[View] = []
    for view in sorted(views, key=lambda view: view.span):
        low, high = view.span
        if spans and low <= spans[-1].span[1]:
            low, previous_high = spans.pop().span
            high = max(high, previous_high)
        spans.append(View(view.memory, 8 * low, (high - low,), (8,), np.dtype(np.uint8), 8))
    return spans
