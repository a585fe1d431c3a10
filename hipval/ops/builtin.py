"""Loading hipval's own kernels, and checking the arrays that they are given."""

from __future__ import annotations

from collections.abc import Callable
from functools import cache, lru_cache
from typing import Any

import numpy as np

from ..kernel import Kernel
from ..kernel.arguments import by_value
from ..runtime import KERNELS, Device, Parameter
from ..tensor import View


@lru_cache(maxsize=None, typed=True)
def builtin_kernel(file: str, name: str, *template_arguments: object, **defines: str) -> Kernel:
    words = [str(each).lower() if isinstance(each, bool) else str(each) for each in template_arguments]
    instance = f"hipval::{name}<{', '.join(words)}>"
    return Kernel.from_file(KERNELS / file, instance, defines=defines, options=["-DHIPVAL_LEAN"])


def launch(
    kernel: Kernel, device: Device, blocks: int, threads: int, *arguments: Any, shared_bytes: int = 0
) -> None:
    """Launch with addresses on `device` for arrays, and bytes for structs.

    An op has checked its arguments already. Checking them again would take longer than a small kernel does.
    """
    parameters, run = kernel.load(device)
    converted = [
        convert(argument) for convert, argument in zip(_converters(parameters), arguments, strict=True)
    ]
    run((blocks, 1, 1), (threads, 1, 1), converted, shared_bytes)


@cache
def _converters(parameters: tuple[Parameter, ...]) -> list[Callable[[Any], Any]]:
    return [
        np.uint64 if each.is_pointer else by_value if each.dtype is None else each.dtype.type
        for each in parameters
    ]


def check_writable(view: View, what: str) -> None:
    if not view.memory.writable:
        raise ValueError(f"{what} is read-only, but must be writable")
    if view.may_repeat:
        raise ValueError(
            f"{what} has shape {view.shape} and strides {view.strides}, but its elements must not overlap"
        )


def apart_from(output: View, source: View) -> View:
    """`source`, or a copy of it if writing `output` could change it."""
    return source.copied_to(source.device) if source.overlaps(output) else source
