"""Exact results with the error that rounding can explain, and the rules that bound it."""

from .operand import Operand, arithmetic_format
from .products import sum_of_products
from .scatter import scattered_sums
from .softmax import softmax_average
from .tracked import Tracked

__all__ = ["Operand", "Tracked", "arithmetic_format", "scattered_sums", "softmax_average", "sum_of_products"]
