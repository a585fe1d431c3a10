"""Checks hipval's kernels on the weights of a real model.

    python examples/checkpoint.py model.safetensors

Each matrix is quantized to four formats, dequantized by the kernel and compared with the reference. The
matrix with the most rows, usually the embedding table, then gets a gradient added up by the atomic add.
"""

import argparse
import sys
from pathlib import Path

import numpy as np
from safetensors import SafetensorError, safe_open

import hipval as hv

# The element format, the block size and the scale format.
SCHEMES = {
    "MXFP4": ("e2m1", 32, "e8m0"),
    "MXFP6": ("e2m3", 32, "e8m0"),
    "MXFP8": ("e4m3", 32, "e8m0"),
    "fp8 128x128": ("e4m3", (128, 128), "f32"),
}
TOKENS = 4096


def matrix_shapes(checkpoint):
    """Vectors, integers and tensors that are already quantized are left out."""
    slices = {name: checkpoint.get_slice(name) for name in checkpoint.keys()}  # noqa: SIM118 (it is no dict)
    return {
        name: tuple(part.get_shape())
        for name, part in slices.items()
        if len(part.get_shape()) == 2
        and all(part.get_shape())
        and part.get_dtype() in ("F64", "F32", "F16", "BF16")
    }


def check_dequantize(weights, element, block_size, scale):
    """The report, and the relative RMS error that quantizing has cost."""
    elements, scales = hv.quantize(weights, element, block_size, scale_dtype=scale, packed=True)
    restored = hv.dequantize(elements, scales, block_size, out_dtype="bf16")
    report = hv.assert_correct(restored, hv.ref.dequantize(elements, scales, block_size), signed_zeros=True)
    original = weights.astype(np.float64)
    return report, np.linalg.norm(np.asarray(restored, np.float64) - original) / (
        np.linalg.norm(original) or 1
    )


def check_embedding_gradient(table, dtype):
    # Words follow Zipf's law, so a few rows take many of the additions.
    frequencies = 1 / np.arange(10, len(table) + 10)
    tokens = np.random.default_rng(0).choice(len(table), TOKENS, p=frequencies / frequencies.sum())
    # The gradient of half the squared distance from each token's embedding to the next one's.
    rows = hv.Tensor((TOKENS, table.shape[1]), dtype)
    rows[...] = table[tokens].astype(np.float32) - table[np.roll(tokens, -1)].astype(np.float32)

    gradient = hv.Tensor(table.shape, dtype)
    expected = hv.ref.atomic_add(gradient, tokens, rows)
    hv.atomic_add(gradient, tokens, rows)
    return hv.compare(gradient, expected)


def check(path):
    with safe_open(path, framework="numpy") as checkpoint:
        shapes = matrix_shapes(checkpoint)
        if not shapes:
            raise ValueError("it holds no floating-point matrix")
        print(f"{'Quantization error':40}{''.join(f'{scheme:>13}' for scheme in SCHEMES)}")
        elements = 0
        for name in shapes:
            weights = checkpoint.get_tensor(name)
            reports, errors = zip(
                *(check_dequantize(weights, *scheme) for scheme in SCHEMES.values()), strict=True
            )
            elements += sum(report.judged for report in reports)
            print(f"{name[-39:]:40}{''.join(f'{error:13.2%}' for error in errors)}", flush=True)
        print(
            f"\nAll {elements:,} dequantized elements of {len(shapes)} matrices are right on",
            reports[0].device,
        )

        embedding = max(shapes, key=lambda name: shapes[name][0])
        reports = [
            check_embedding_gradient(checkpoint.get_tensor(embedding), dtype) for dtype in ("f16", "bf16")
        ]
        print(f"\nThe gradient of {embedding}, over {TOKENS} tokens:", *reports, sep="\n")
        return all(reports)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("checkpoint", type=Path, help="a .safetensors file")
    path = parser.parse_args().checkpoint
    try:
        return 0 if check(path) else 1
    except SafetensorError as error:
        print(
            f"{path} is not a whole safetensors file, as when it is cut short or a Git LFS pointer: {error}",
            file=sys.stderr,
        )
    except (OSError, RuntimeError, ValueError) as error:
        print(f"cannot check {path}: {error}", file=sys.stderr)
    return 2


if __name__ == "__main__":
    sys.exit(main())
