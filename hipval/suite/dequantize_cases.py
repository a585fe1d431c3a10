"""Cases for `dequantize`."""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from functools import partial

import numpy as np

from .. import ref, tolerance
from ..formats import FORMATS
from ..ops import dequantize, quantize
from ..ops.blocks import ELEMENT_FORMATS, OUTPUT_FORMATS
from ..tensor import from_bits, from_packed, random, values_of
from ..verdict import Report, compare
from .case import Case
from .dequantize_spec import EXAMPLES, Example

# The element and scale formats, a shape, and its blocks.
_RANDOM = {
    "MXFP4": ("e2m1", "e8m0", (96, 512), (32,)),
    "MXFP6, odd rows": ("e2m3", "e8m0", (33, 203), (32,)),
    "MXFP8, blocks down columns": ("e5m2", "e8m0", (70, 48), (32, 1)),
    "NVFP4": ("e2m1", "e4m3", (130, 80), (16,)),
    "fp8 128x128, short blocks": ("e4m3", "f32", (576, 264), (128, 128)),
    "FNUZ, three axes": ("e4m3fnuz", "f16", (5, 9, 40), (2, 4, 16)),
    "f16 with bf16 scales": ("f16", "bf16", (7, 1000), (128,)),
}


def cases() -> Iterator[Case]:
    for example in EXAMPLES:
        yield Case(
            "dequantize, hipDNN's cases",
            f"{example.name}, {' '.join(example.dtypes)}",
            partial(_example, example),
        )
    for element, scale, output in itertools.product(ELEMENT_FORMATS, ("e8m0", "e4m3"), OUTPUT_FORMATS):
        bits = FORMATS[element].bits
        for packed in [False] * (bits <= 16) + [True] * (bits < 8):
            name = f"{'packed ' * packed}{element} x {scale} to {output}"
            yield Case("dequantize, every code", name, partial(_every_code, element, scale, output, packed))
    for name, output in zip(_RANDOM, itertools.cycle(reversed(OUTPUT_FORMATS))):
        yield Case("dequantize, random", f"{name}, to {output}", partial(_random, *_RANDOM[name], output))


def _example(example: Example) -> Iterator[Report]:
    actual = dequantize(
        *example.arguments(), out_dtype=example.dtypes[2], negative_scale=example.negative_scale
    )
    yield compare(actual, example.expected)


def _every_code(element: str, scale: str, output: str, packed: bool) -> Iterator[Report]:
    """A row of every element code for each scale code, bit for bit against NumPy's float32 product."""
    count = 2 ** FORMATS[element].bits
    row, scales = from_bits(np.arange(count), element), from_bits(np.arange(256)[:, None], scale)
    x = from_bits(np.tile(row.to_bits(), (256, 1)), element)
    if packed:
        x = from_packed(x.to_packed(), element, x.shape)
    actual = dequantize(x, scales, count, out_dtype=output)
    with np.errstate(all="ignore"):
        product = np.asarray(row).astype(np.float32) * np.asarray(scales).astype(np.float32)
        if output == "f16":  # NumPy takes a hundred times as long over a value that is far out of range.
            product[np.abs(product) > 2.0**17] *= np.inf
            product[np.abs(product) < 2.0**-26] *= 0
        expected = product.astype(FORMATS[output].dtype)
    yield compare(actual, expected, signed_zeros=True)


def _random(
    element: str, scale: str, shape: tuple[int, ...], blocks: tuple[int, ...], output: str
) -> Iterator[Report]:
    weights = random(shape, "f32", seed=len(shape))
    global_scale = np.abs(values_of(weights)).max() / (6 * 448) if scale == "e4m3" else None
    x, scales = quantize(weights, element, blocks, scale_dtype=scale, global_scale=global_scale, packed=True)
    actual = dequantize(x, scales, blocks, out_dtype=output, global_scale=global_scale)
    expected = ref.dequantize(x, scales, blocks, global_scale=global_scale)
    yield compare(
        actual,
        expected,
        atol=tolerance.pointwise(np.abs(expected.value).max(), "linear", output=output, input=element),
    )
    yield compare(actual, expected, signed_zeros=True)
