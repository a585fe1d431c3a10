"""Instances of all of hipval's kernels, which between them take every branch at compile time."""

from __future__ import annotations

from typing import Any

import numpy as np

from ..formats import FORMATS
from ..formula import Formula
from ..formula.compiled import formula_kernel
from ..formula.hip_source import element_wise_source, reducing_source
from ..formula.program import Reduction
from ..kernel import Kernel
from ..ops.blocks import Scaling
from ..ops.blockwise import Runs
from ..ops.builtin import builtin_kernel
from ..ops.dequantize import dequantize_kernel
from ..ops.quantize_kernel import Kernels
from ..ops.walk import Walk
from ..tensor import Tensor, as_view
from ..tracking import Tracked, tnp, track
from ..tracking.rules.functions import FUNCTIONS
from ..tracking.rules.sum_errors import grain_of
from ..verdict.comparison import Comparison, Tolerances
from ..verdict.kernel_scan import compare_kernel
from .case import suite_kernel

_F16, _BF16 = FORMATS["f16"].kernel_type, FORMATS["bf16"].kernel_type
_TABLE, _WINDOW = "hipval::Table", "hipval::Window"
_MANY = 2**33
_LIBRARY_PARTS = 3


def shipped_kernels() -> dict[str, Kernel]:
    return {
        "dequantize, MXFP4": _dequantize("e2m1", 4, "e8m0", "bf16"),
        "dequantize, MXFP6": _dequantize("e2m3", 6, "bf16", "f16"),
        "dequantize, MXFP8": _dequantize("e4m3", 8, "f32", "bf16", rank=2),
        "dequantize, negative scale": _dequantize("e4m3fnuz", 8, "f16", "f32", negative_scale=True),
        "dequantize, strided fp6": _dequantize(
            "e3m2", 6, "e4m3", "f16", pattern="spread", rank=3, reach=_MANY
        ),
        "dequantize, strided f16": _dequantize("f16", 16, "e8m0", "bf16", pattern="spread", rank=2),
        "dequantize, transposed": _dequantize("e5m2", 8, "e8m0", "f32", pattern="turned", rank=2),
        "dequantize, short blocks": _dequantize("e2m1", 4, "f32", "bf16", pattern="contiguous"),
        "quantize, MXFP4": _quantize("bf16", "e2m1", 4, "e8m0", "even").one_pass(_runs("one_scale", 32), 1),
        "quantize, NVFP4": _quantize("f16", "e2m1", 4, "e4m3", "amax").one_pass(_runs("one_scale", 16), 1),
        "quantize, tiles": _quantize("f32", "e4m3", 8, "f32", "amax").one_pass(
            _runs("one_scale", 32, 4), 512
        ),
        **_passes("tall blocks", _quantize("f32", "e4m3fnuz", 8, "f32", "ceil"), "one_scale", "one_scale"),
        **_passes("strided", _quantize("bf16", "e2m3", 6, "e8m0", "floor"), "spread", "adjacent"),
        "atomic add, index check": builtin_kernel("scatter_add.hip", "inspect", _BF16, "hipval::i64"),
        "atomic add, bf16": builtin_kernel("scatter_add.hip", "add_elements", _BF16, "hipval::i64", _TABLE),
        "atomic add, f16": builtin_kernel("scatter_add.hip", "add_elements", _F16, "hipval::i32", _TABLE),
        "atomic add, windows": builtin_kernel(
            "scatter_add.hip", "add_elements", _BF16, "hipval::i64", _WINDOW
        ),
        "atomic add, rows by pairs": builtin_kernel(
            "scatter_add.hip", "add_rows", _F16, "hipval::i32", 2, 2, "hipval::u32"
        ),
        "atomic add, rows": builtin_kernel(
            "scatter_add.hip", "add_rows", _BF16, "hipval::i64", 1, 3, "hipval::u64"
        ),
        "atomic_add.h, native": suite_kernel("header_add", "hip_bfloat16", HIPVAL_ATOMIC_PATH="native"),
        "atomic_add.h, packed": suite_kernel("header_add", "__half", HIPVAL_ATOMIC_PATH="packed"),
        "atomic_add.h, cas": suite_kernel("header_add", "hip_bfloat16", HIPVAL_ATOMIC_PATH="cas"),
        "compare, tolerance": _compare("bf16", "f16", length=8, tolerances=Tolerances(1, 1)),
        "compare, same bits": _compare("bf16", "bf16", length=8),
        "compare, bound": _compare("e4m3", "f64", "f64", "f64", shape=(2**20, 3, 2**12), signed_zeros=True),
        "compare, matrix": _compare("bf16", "f64", "f64", "f64", shape=(64, 64)),
        "compare, masked": _compare("f64", "f32", is_masked=True),
        "compare, integers": _compare("int64", "uint8", tolerances=Tolerances(1, 0)),
        "compare, e8m0": _compare("e8m0", "f64", "f64", "f64"),
        "gather": builtin_kernel("gather.hip", "gather", 56),
        **{f"formula, {name}": _formula(formula) for name, formula in _formulas().items()},
        "reduction, rows": _reduction(track(Tensor((2, 3), "bf16")), 1),
        "reduction, two axes": _reduction(track(Tensor((2, 3), "f32")) / 3, 2),
        "example matmul": suite_kernel("matmul", "hip_bfloat16"),
        "example attention": suite_kernel("attention", "__half, 32"),
    }


def _dequantize(
    element: str,
    width: int,
    scale: str,
    output: str,
    *,
    negative_scale: bool = False,
    pattern: str = "one_scale",
    rank: int = 1,
    reach: int = 1,
) -> Kernel:
    formats = FORMATS[element], width, FORMATS[scale], FORMATS[output]
    length = 16 if pattern in ("turned", "spread") else 4 if output == "f32" else 8
    return dequantize_kernel(*formats, negative_scale, _runs(pattern, length, rank, reach))


def _quantize(given: str, element: str, width: int, scale: str, rule: str) -> Kernels:
    scaling = Scaling(FORMATS[element], FORMATS[scale], rule, (), 1)
    return Kernels.of(FORMATS[given].dtype, scaling, width, has_global_scale=scale == "e4m3")


def _passes(name: str, kernels: Kernels, *patterns: str) -> dict[str, Kernel]:
    passes = kernels.three_passes(*(_runs(pattern, 8) for pattern in patterns))
    return {f"quantize, {name}, pass {at}": kernel for at, kernel in enumerate(passes, 1)}


def _runs(pattern: str, length: int, rank: int = 2, reach: int = 1) -> Runs:
    return Runs(pattern, length, rank, 1, reach, b"")


def _compare(
    *dtypes: str,
    length: int = 1,
    shape: tuple[int, ...] = (64,),
    tolerances: Tolerances | None = None,
    signed_zeros: bool = False,
    is_masked: bool = False,
) -> Kernel:
    actual, *expected, mask = (
        as_view(Tensor(shape, dtype, strides=[0] * len(shape))) for dtype in (*dtypes, "bool")
    )
    comparison = Comparison(actual, tuple(expected), tolerances, signed_zeros, mask if is_masked else None)
    return compare_kernel(comparison, Walk(length, len(shape), 0, b""))


def _formulas() -> dict[str, Formula]:
    """Kernels of formulas are written as they are needed. These have every operation between them."""
    x, whole = track(Tensor((2, 3), "bf16")), track(Tensor((2, 3), "int8"))
    choices = tnp.where(tnp.isfinite(x) & (x > 0), tnp.fmax(tnp.ceil(x), whole), tnp.floor(x / 3))
    results = {
        "choices": choices.quantized("e4m3"),
        "power": tnp.trunc(x) ** tnp.sign(x),
        "product": (x / 3) @ Tensor((3, 2), "e5m2"),
    }
    formulas = {name: result.operand.formula for name, result in results.items()}
    library = {f"library {part + 1}": Formula(_library, np.zeros(1), part) for part in range(_LIBRARY_PARTS)}
    return formulas | library | {"grain": Formula(grain_of, x.operand.formula)}


def _library(x: Any, part: int) -> tuple[Any, ...]:
    return tuple(function.evaluate(x) for function in list(FUNCTIONS.values())[part::_LIBRARY_PARTS])


def _formula(formula: Formula) -> Kernel:
    program, leaves = formula.program()
    return formula_kernel(element_wise_source, program, _dtypes(leaves), 2)


def _reduction(x: Tracked, term_rank: int) -> Kernel:
    program, leaves = x.operand.formula.program()
    wanted = tuple(Reduction(kind, program.outputs[-1].index) for kind in ("sum", "min", "max"))
    return formula_kernel(reducing_source, program, _dtypes(leaves), term_rank + 3, term_rank, wanted)


def _dtypes(leaves: list[Any]) -> tuple[Any, ...]:
    return tuple(getattr(leaf, "dtype", None) for leaf in leaves)
