"""NumPy references. Each returns a `Tracked`, and also takes one, with the error that it brings."""

from .atomic_add import atomic_add
from .attention import attention
from .dequantize import dequantize
from .matmul import matmul

__all__ = ["atomic_add", "attention", "dequantize", "matmul"]
