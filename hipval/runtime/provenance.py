"""Which device last wrote a piece of host memory, so that a report can name it.

A NumPy array that a GPU has filled looks like any other, so the record is kept beside the object that
owns its bytes, for as long as that object lives.
"""

from __future__ import annotations

import weakref
from contextlib import suppress
from typing import Any

from .device import Device, Memory

_producers: dict[int, Device] = {}


def record_producer(memory: Memory, device: Device) -> None:
    if memory.device.kind == "host":
        owner = _first_owner(memory)
        with suppress(TypeError):  # Nothing tells when a bytearray or a capsule dies, so they go unrecorded.
            if id(owner) not in _producers:
                weakref.finalize(owner, _producers.pop, id(owner), None)
            _producers[id(owner)] = device


def producer_of(memory: Memory) -> Device | None:
    """None for host memory that no kernel has written."""
    return _producers.get(id(_first_owner(memory))) if memory.device.kind == "host" else memory.device


def _first_owner(memory: Memory) -> object:
    owner: Any = memory.owner
    while (base := getattr(owner, "base", None)) is not None:
        owner = base
    return owner
