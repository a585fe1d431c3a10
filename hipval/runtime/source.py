"""A kernel's source, and the translation unit that every compiler is given for it."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

KERNELS = Path(__file__).resolve().parent.parent / "kernels"

_NAME = re.compile(r"(?:::)?[A-Za-z_][\w:]*(?:\s*<[\w\s:,<>*+\-()]*>)?", re.ASCII)
_MACRO = re.compile(r"[A-Za-z_]\w*(?:\([\w ,.]*\))?", re.ASCII)
_PATH_OPTION = re.compile(r"(-I|-isystem|-iquote|--include-path=?|-include|--pre-include=?)(.*)", re.DOTALL)
_BUILT_IN_TYPES = {"__half": "hip/hip_fp16.h", "hip_bfloat16": "hip/hip_bfloat16.h"}
_NVIDIA_HEADER = re.compile(r"include\s*[<\"](cuda|mma\.h)")


def get_include() -> str:
    """The folder of `atomic_add.h`, for the `-I` option of your own builds."""
    return str(KERNELS)


@dataclass(frozen=True)
class Source:
    text: str
    #: The kernel, as C++ names it: `scale`, `ops::gemm<float, 16>`.
    name: str
    #: The file that `text` came from. Messages name it, and its folder is searched for headers.
    path: Path | None = None
    defines: tuple[tuple[str, str], ...] = ()
    options: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        if not _NAME.fullmatch(self.name) or "\n" in self.name:
            raise ValueError(
                f"kernel name {self.name!r} must be a C++ name such as 'scale' or 'gemm<float, 16>'"
            )
        if "\0" in self.text:
            raise ValueError(f"{self.label} holds NUL bytes, as UTF-16 and binary files do; save it as UTF-8")
        for macro, value in self.defines:
            if not _MACRO.fullmatch(macro):
                raise ValueError(f"define {macro!r} must be a C++ identifier")
            if re.search(r"[\n\r\0]|\\\s*$", value):
                raise ValueError(f"define {macro} has the value {value!r}, but must be a single line")

    @property
    def label(self) -> str:
        return str(self.path) if self.path else "<source>"

    def split_options(self) -> tuple[list[Path], list[Path], list[str]]:
        """Header folders, headers to include first, and the remaining options.

        Compilers spell the first two differently, and the cache has to follow them.
        """
        folders = [self.path.parent] if self.path else []
        headers: list[Path] = []
        rest = []
        options: Iterator[str] = iter(self.options)
        for option in options:
            if match := _PATH_OPTION.fullmatch(option):
                path = Path(match[2] or next(options, "")).absolute()
                (headers if match[1].rstrip("=").endswith("include") else folders).append(path)
            else:
                rest.append(option)
        return folders, headers, rest

    def _implied_headers(self) -> list[str]:
        """hiprtc knows these types with no header, so kernels that were written for it include none."""
        text = " ".join([self.text, self.name, *(value for _, value in self.defines)])
        if _NVIDIA_HEADER.search(text):  # It has a __half of its own.
            return []
        return [header for name, header in _BUILT_IN_TYPES.items() if re.search(rf"\b{name}", text)]

    def translation_unit(self) -> str:
        # Defines follow the prelude, so that a macro named `size` or `T` cannot break it.
        return "\n".join(
            [
                f'#include "{KERNELS}/compat/prelude.h"',
                *(f"#include <{header}>" for header in self._implied_headers()),
                *(f"#define {macro} {value}" for macro, value in self.defines),
                *(f'#include "{header}"' for header in self.split_options()[1]),
                f'#line 1 "{_escaped(self.label)}"',
                self.text,
                "",  # Ends a last line that closes with a backslash.
                '#line 1 "<kernel name>"',
                f"HIPVAL_EXPORT({self.name})",
                "",
            ]
        )


def _escaped(text: str) -> str:
    return re.sub(r'["\\\x00-\x1f]', lambda match: f"\\{ord(match[0]):03o}", text)


def read_source(path: Path) -> str:
    # Bytes that are not UTF-8, as in an old file's comments, reach the compiler unchanged.
    return path.read_text(encoding="utf-8-sig", errors="surrogateescape")


def source_bytes(text: str) -> bytes:
    return text.encode(errors="surrogateescape")
