"""The inputs and results of hipDNN's own dequantize tests."""

from __future__ import annotations

import itertools
from typing import Any, NamedTuple

import numpy as np

from ..tensor import Tensor


class Example(NamedTuple):
    name: str
    #: Of the elements, the scales and the output.
    dtypes: tuple[str, str, str]
    x: Any
    scale: Any
    block_size: tuple[int, ...]
    expected: Any
    negative_scale: bool = False

    def arguments(self) -> tuple[Tensor, Tensor, tuple[int, ...]]:
        x, scale = Tensor(np.shape(self.x), self.dtypes[0]), Tensor(np.shape(self.scale), self.dtypes[1])
        x[...], scale[...] = self.x, self.scale
        return x, scale, self.block_size


_F32 = ("f32", "f32", "f32")
_E8M0 = ("f32", "e8m0", "f32")
_COUNTING = np.arange(1, 17).reshape(2, 4, 2)
_TILES = [[[1, 1, 2, 2, 3, 3]] * 2 + [[4, 4, 5, 5, 6, 6]] * 2]

EXAMPLES = [
    *(
        Example(
            "scale of one",
            (dtype, "f32", "f32"),
            np.full((2, 4), 3),
            np.ones((2, 2)),
            (2,),
            np.full((2, 4), 3),
        )
        for dtype in ("f32", "f16", "bf16")
    ),
    Example("16-bit output", ("bf16", "f32", "bf16"), [[2, 4, 1, 3]], [[0.5, 2]], (2,), [[1, 2, 2, 6]]),
    Example("two scales", _F32, [[1, 2, 3, 4]], [[2, 0.5]], (2,), [[2, 4, 1.5, 2]]),
    Example("three axes", _F32, np.ones((2, 4, 8)), _COUNTING, (4,), _COUNTING.repeat(4, axis=2)),
    Example("square blocks", _F32, np.ones((1, 4, 6)), [[[1, 2, 3], [4, 5, 6]]], (2, 2), _TILES),
    Example("negative elements", _F32, [[-2, -1, 0, -4]], [[3, 0.5]], (2,), [[-6, -3, 0, -2]]),
    Example("negative scale", _F32, [[8, 8, 16, 16]], [[3, 1]], (2,), [[1, 1, 8, 8]], negative_scale=True),
    Example("a tenth", _F32, [[5, 10]], [[0.1]], (2,), [[0.5, 1]]),
    Example("powers of two", _E8M0, [[3, 3, 5, 5]], [[1, 2]], (2,), [[3, 3, 10, 10]]),
    Example("negative scale", _E8M0, [[8, 8, 16, 16]], [[1, 2]], (2,), [[4, 4, 4, 4]], negative_scale=True),
    *(
        Example("MX", (element, "e8m0", output), [[1, 1, 2, 2]], [[1, 2]], (2,), [[1, 1, 4, 4]])
        for element, output in itertools.product(("e4m3", "e5m2", "e2m1", "e2m3", "e3m2"), ("f32", "f16"))
    ),
]
