"""A program as the source of one kernel, around `kernels/formula.h` or `kernels/reduction.h`."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from ..formats import F64, DType, format_of
from .program import Program, Reduction, Symbol

_ELEMENT_WISE = """#include "formula.h"

extern "C" __global__ void __launch_bounds__(hipval::formula_threads, 1) formula(const {operands} operands) {{
    {operands}::Place at;
    if (!operands.find_own(at)) return;
    {body}
}}
"""
_REDUCING = """#include "reduction.h"

extern "C" __global__ void __launch_bounds__(hipval::formula_threads, 1)
    formula(const {operands} operands, const hipval::Teams teams) {{
    hipval::reduce<{term_rank}, {batch}, {kinds}>(operands, teams, [&](const auto& at, auto give) {{
    {body}
    }});
}}
"""
# A program this short mostly waits for memory, so a thread should have several terms under way.
_SHORT, _TERMS_AT_ONCE = 32, 8

# Any other operation is the function of that name in HIP's library.
_EXPRESSIONS = {
    "absolute": "fabs({})",
    "add": "{} + {}",
    "arctan": "atan({})",
    "bitwise_and": "{} & {}",
    "bitwise_or": "{} | {}",
    "clip": "hipval::least(hipval::greatest({}, {}), {})",
    "divide": "{} / {}",
    "equal": "{} == {}",
    "greater": "{} > {}",
    "greater_equal": "{} >= {}",
    "invert": "!{}",
    "isfinite": "fabs({}) <= 0x1.fffffffffffffp+1023",
    "isnan": "{0} != {0}",
    "less": "{} < {}",
    "less_equal": "{} <= {}",
    "maximum": "hipval::greatest({}, {})",
    "minimum": "hipval::least({}, {})",
    "multiply": "hipval::times({}, {})",
    "negative": "-{}",
    "not_equal": "{} != {}",
    "power": "pow({}, {})",
    "sign": "hipval::sign({})",
    "subtract": "{} - {}",
    "where": "{} ? {} : {}",
}


def element_wise_source(program: Program, dtypes: tuple[DType | None, ...], rank: int) -> str:
    """`dtypes` has one entry for each leaf, which is None for a number."""
    stores = [f"operands.store({at}, at, v{symbol.index});" for at, symbol in enumerate(program.outputs)]
    return _ELEMENT_WISE.format(
        operands=_operands_type(dtypes, rank, len(stores)), body=_body(program, dtypes, stores)
    )


def reducing_source(
    program: Program,
    dtypes: tuple[DType | None, ...],
    rank: int,
    term_rank: int,
    wanted: tuple[Reduction, ...],
) -> str:
    gives = [f"give({at}, v{each.of});" for at, each in enumerate(wanted)]
    return _REDUCING.format(
        operands=_operands_type(dtypes, rank, len(gives)),
        term_rank=term_rank,
        batch=_TERMS_AT_ONCE if len(program.operations) <= _SHORT and term_rank == 1 else 1,
        kinds=", ".join(f"hipval::Reduction::{each.kind}" for each in wanted),
        body=_body(program, dtypes, gives),
    )


def _operands_type(dtypes: tuple[DType | None, ...], rank: int, outputs: int) -> str:
    numbers = sum(dtype is None for dtype in dtypes)
    return f"hipval::Operands<{rank}, {len(dtypes) - numbers}, {outputs}, {numbers}>"


def _body(program: Program, dtypes: tuple[DType | None, ...], ending: list[str]) -> str:
    lines = [f"const auto v{symbol.index} = {_expression(symbol, dtypes)};" for symbol in program.operations]
    return "\n    ".join(lines + ending)


def _expression(symbol: Symbol, dtypes: tuple[DType | None, ...]) -> str:
    operands = [f"v{each.index}" for each in symbol.operands]
    if symbol.name == "leaf":
        return _load(dtypes, symbol.detail)
    if symbol.name == "constant":
        return _literal(symbol.detail)
    if symbol.name == "view":
        return (
            f"hipval::bit_cast<{'double' if symbol.detail is np.float64 else 'hipval::u64'}>({operands[0]})"
        )
    if symbol.name in _EXPRESSIONS:
        return _EXPRESSIONS[symbol.name].format(*operands)
    return f"{symbol.name}({', '.join(operands)})"


def _load(dtypes: tuple[DType | None, ...], leaf: int) -> str:
    dtype, numbers = dtypes[leaf], sum(each is None for each in dtypes[:leaf])
    if dtype is None:
        return f"operands.number({numbers})"
    format = format_of(dtype)
    stored = "double" if format is F64 else f"hipval::{'i' if dtype.kind == 'i' else 'u'}{8 * dtype.itemsize}"
    loaded = f"operands.load<{stored}>({leaf - numbers}, at)"
    return (
        f"double({loaded if format is None or format is F64 else f'{format.kernel_type}::decode({loaded})'})"
    )


def _literal(constant: Any) -> str:
    if isinstance(constant, np.uint64):
        return f"{int(constant):#x}ull"
    if isinstance(constant, np.bool_):
        return "true" if constant else "false"
    if math.isfinite(constant):
        return float(constant).hex()
    return f"hipval::bit_cast<double>({_literal(constant.view(np.uint64))})"
