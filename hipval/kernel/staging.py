"""Choosing the device for some arrays, and lending it those that live on the host."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import numpy as np

from ..runtime import Device, host, select_device
from ..tensor import View


def device_for(views: Sequence[View]) -> Device:
    """The GPU that holds any of the arrays, or else the selected device."""
    if not all(view.memory.kernels_may_use for view in views):
        raise RuntimeError("a ShallowTensor cannot be given to a kernel on any device; use a Tensor")
    gpus = {view.device for view in views} - {host}
    if len(gpus) > 1:
        names = " and ".join(sorted(gpu.description for gpu in gpus))
        raise ValueError(f"the arrays are on {names}, but must be on one GPU or on the host")
    return gpus.pop() if gpus else select_device()


@contextmanager
def staged(device: Device, views: Sequence[View], written: Sequence[View]) -> Iterator[Sequence[View]]:
    """`views` on `device`, with their strides. Unless the block raises, `written` are then copied back."""
    if all(view.device is device for view in views):
        yield views
    else:
        # Arrays that share host memory must share device memory, so overlapping spans travel as one.
        spans = _merged([view for view in views if view.device is not device])
        copies = [(span, span.copied_to(device)) for span in spans]

        def on_device(view: View) -> View:
            if view.device is device:
                return view
            span, copy = next(pair for pair in copies if pair[0].address <= view.address <= pair[0].span[1])
            return view._replace(
                memory=copy.memory, bit_address=view.bit_address + copy.bit_address - span.bit_address
            )

        yield [on_device(view) for view in views]
        for view in written:
            if view.device is not device:
                low, high = view.span
                device.copy(low, on_device(view).span[0], high - low)
    for view in written:
        view.memory.producer = device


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
