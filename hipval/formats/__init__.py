"""Number formats: each described once, with rounding and bit packing derived from the description."""

from .dtypes import as_dtype, code_dtype, dtype_name, float_format, format_of, integer_range, require_format
from .rounding import binade, decode, encode, round_to, round_unbounded, spacing
from .table import BF16, E8M0, F32, F64, FORMATS, TF32, Array, DType, Format, Specials

__all__ = [
    "BF16",
    "E8M0",
    "F32",
    "F64",
    "FORMATS",
    "TF32",
    "Array",
    "DType",
    "Format",
    "Specials",
    "as_dtype",
    "binade",
    "code_dtype",
    "decode",
    "dtype_name",
    "encode",
    "float_format",
    "format_of",
    "integer_range",
    "require_format",
    "round_to",
    "round_unbounded",
    "spacing",
]
