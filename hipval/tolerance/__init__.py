"""hipDNN's tolerance calculators, number for number.

Each returns one absolute tolerance, a float32, to pass to `compare` as `atol`. An input is described by a
`(min, max)` pair, or by an array to take them from. `output`, `input` and `compute` are the kernel's types.

They raise `ValueError` for an argument that makes no sense, and `OverflowError` where the sum is too long
for `compute` or the tolerance too large for `output`.
"""

from .batch_norm import (
    batch_norm_inference,
    batch_norm_inference_from_variance,
    batch_norm_inv_variance,
    batch_norm_mean,
    batch_norm_training,
)
from .budget import gamma
from .norms import layer_norm, rms_norm
from .pointwise import POINTWISE_CLASSES, pointwise
from .products import conv_data_grad, conv_forward, conv_weight_grad, matmul, sdpa

__all__ = [
    "POINTWISE_CLASSES",
    "batch_norm_inference",
    "batch_norm_inference_from_variance",
    "batch_norm_inv_variance",
    "batch_norm_mean",
    "batch_norm_training",
    "conv_data_grad",
    "conv_forward",
    "conv_weight_grad",
    "gamma",
    "layer_norm",
    "matmul",
    "pointwise",
    "rms_norm",
    "sdpa",
]
