"""Which headers a source can reach, so that the cache notices when one changes."""

from __future__ import annotations

import hashlib
import re
import uuid
from collections.abc import Sequence
from functools import cache
from pathlib import Path

from .source import KERNELS, read_source

_COMMENT_OR_STRING = re.compile(r'"(?:\\.|[^"\\\n])*"|//[^\n]*|/\*.*?\*/', re.DOTALL)
_INCLUDE = re.compile(
    r'(?:^[ \t]*#[ \t]*include(?:_next)?|__has_include\s*\()\s*(?:["<]([^">\n]+)|\w)', re.MULTILINE
)


def headers_digest(text: str, folders: Sequence[Path]) -> str:
    """A hash of hipval's headers, and of every file in `folders` that `text` may include at any depth.

    It ignores `#if` and search order, so it covers at least the files that the compiler reads.
    """
    digest = hashlib.sha256(_own_digest())
    seen = set()
    pending: list[tuple[str, list[Path]]] = [(text, [])]
    while pending:
        text, beside = pending.pop()
        for name in _included_names(text):
            if not name:
                # The name comes from a macro, so nothing compiled earlier can be trusted.
                return uuid.uuid4().hex
            for folder in [*beside, *folders]:
                header = folder / name
                if header.is_file() and (identity := header.resolve()) not in seen:
                    seen.add(identity)
                    content = read_source(header)
                    digest.update(ascii((str(identity), content)).encode())
                    pending.append((content, [header.parent]))
    return digest.hexdigest()


def _included_names(text: str) -> list[str]:
    joined = text.replace("\r\n", "\n").replace("\\\n", "")
    return _INCLUDE.findall(
        _COMMENT_OR_STRING.sub(lambda found: found[0] if found[0][0] == '"' else " ", joined)
    )


@cache
def _own_digest() -> bytes:
    files = sorted(path for path in KERNELS.rglob("*") if path.is_file())
    return hashlib.sha256(b"\0".join(path.read_bytes() for path in files)).digest()
