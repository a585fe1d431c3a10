"""Loading hipval's own kernels, and checking the arrays that they are given."""

from __future__ import annotations

from functools import cache

from ..kernel import Kernel
from ..runtime import KERNELS
from ..tensor import View


@cache
def builtin_kernel(
    file: str, name: str, *template_arguments: object, defines: tuple[tuple[str, str], ...] = ()
) -> Kernel:
    instance = f"hipval::{name}<{', '.join(map(str, template_arguments))}>"
    return Kernel.from_file(KERNELS / file, instance, defines=dict(defines), options=["-DHIPVAL_LEAN"])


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
