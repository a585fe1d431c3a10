"""What `on_host.py` and `compiled.py` are given to run."""

from __future__ import annotations

from typing import NamedTuple

from ..runtime import Device
from .arrays import Codes
from .program import Program


class Job(NamedTuple):
    program: Program
    #: Its arrays, which are on `device`, and its numbers.
    leaves: list[Codes | float]
    shape: tuple[int, ...]
    #: The axes as they lie in memory, the slowest first. Results are laid out alike.
    order: tuple[int, ...]
    device: Device
