"""The Python faces of hipval's kernels, and `quantize`, which makes their inputs."""

from .atomic_add import atomic_add
from .dequantize import dequantize
from .quantize import quantize

__all__ = ["atomic_add", "dequantize", "quantize"]
