"""The disk cache of compiled code.

An entry is a small record that names a binary by its hash. Both appear by atomic rename, the binary first,
so any number of processes can share a cache, and a damaged entry is noticed and built again.
"""

from __future__ import annotations

import hashlib
import os
import tempfile
import uuid
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from ..version import __version__


class Entry(NamedTuple):
    path: Path
    code: bytes
    symbol: str


def cache_folder() -> Path:
    if chosen := os.environ.get("HIPVAL_CACHE_DIR"):
        return Path(chosen).absolute()
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "hipval"


def cached(key: object, build: Callable[[Path], tuple[bytes, str]]) -> Entry:
    """The entry for `key`. On a miss `build` gets a scratch folder, and returns the code and its symbol."""
    folder = cache_folder()
    record = folder / f"{_hash(ascii((__version__, key)).encode())}.entry"
    with suppress(OSError, ValueError):
        digest, symbol, _end = record.read_text().split()
        path = folder / f"{digest}.bin"
        if _hash(code := path.read_bytes()) == digest:
            return Entry(path, code, symbol)

    with tempfile.TemporaryDirectory(prefix="hipval-") as scratch:
        code, symbol = build(Path(scratch))
    path = folder / f"{_hash(code)}.bin"
    try:
        folder.mkdir(parents=True, exist_ok=True)
        _publish(path, code)
        _publish(record, f"{path.stem} {symbol} end".encode())
    except OSError as error:
        raise RuntimeError(
            f"cannot write the kernel cache {folder} ({error.strerror}); "
            "set HIPVAL_CACHE_DIR to a writable folder"
        ) from error
    return Entry(path, code, symbol)


def _hash(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:40]


def _publish(path: Path, data: bytes) -> None:
    draft = path.with_suffix(f".{uuid.uuid4().hex}")
    try:
        draft.write_bytes(data)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
