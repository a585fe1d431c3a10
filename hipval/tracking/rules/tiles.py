"""Working on a large result a tile at a time, so that memory stays bounded."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from ...formula import Formula, Piece
from ...runtime import Device
from .bounds import Bounds, exact, held, is_absent


def tile_size(*, roomy: bool = True) -> int:
    """The elements in each of a tile's dozen float64 arrays. Work that needs far more is not `roomy`."""
    return 1 << 24 if roomy else 1 << 22


def assembled(shape: tuple[int, ...], tiles: Iterable[tuple[Piece, Formula]], device: Device) -> Formula:
    """The formula of `Bounds` that has these tiles. A single one is not even evaluated."""
    whole = Assembly(shape, device)
    for piece, tile in tiles:
        whole.put(piece, tile)
        del tile  # Its arrays must be gone before the next tile makes its own.
    return whole.formula()


class Assembly:
    """Either all tiles are exact or none is."""

    def __init__(self, shape: tuple[int, ...], device: Device) -> None:
        self._shape, self._device = shape, device
        self._only: Formula | None = None
        self._fields: list[Any] = [0] * len(Bounds._fields)

    def put(self, piece: Piece, tile: Formula) -> None:
        if tile.shape == self._shape:
            self._only = tile
            return
        program = tile.program()[0]
        targets: dict[int, list[Any]] = {}
        for at, field in enumerate(program.template[: 1 if program.template.is_exact else None]):
            if is_absent(field):
                continue
            if is_absent(self._fields[at]):
                # Only a spread or a shared error can be missing from some tiles.
                allocate = self._device.arrays.zeros if at > 2 else self._device.arrays.empty
                self._fields[at] = allocate(self._shape)
            targets.setdefault(field.index, []).append(self._fields[at][piece])
        tile.evaluate(self._device, [first for first, *_ in targets.values()])
        for first, *others in targets.values():
            for other in others:
                other[...] = first

    def formula(self) -> Formula:
        if self._only is not None:
            return self._only
        return held(exact(self._fields[0]) if is_absent(self._fields[1]) else Bounds(*self._fields))
