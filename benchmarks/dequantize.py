"""Dequantizing a large matrix, beside PyTorch and beside a plain copy."""

from functools import partial

import numpy as np
import torch
from timing import PLACE, milliseconds

import hipval as hv


def random_bytes(shape, low=0, high=256):
    return torch.randint(low, high, shape, dtype=torch.uint8, device=PLACE)


def value_table(name, bits):
    return torch.tensor(list(hv.from_bits(np.arange(2**bits), name)), device=PLACE)


def times_e8m0(values, scales):
    factors = torch.exp2(scales.float() - 127)
    return (values.unflatten(1, (-1, 32)) * factors[..., None]).flatten(1).bfloat16()


def dequantize_inputs(rows, columns):
    """For each format: its data and scales, hipval's arguments, and the same work in PyTorch."""
    scales = random_bytes((rows, columns // 32), 100, 150)
    e8m0 = hv.from_bits(scales, "e8m0")
    e2m1, e2m3 = value_table("e2m1", 4), value_table("e2m3", 6)

    def mxfp4(data, scales):
        return times_e8m0(e2m1[torch.stack([data & 15, data >> 4], -1).flatten(1).int()], scales)

    def mxfp6(data, scales):
        first, second, third = data.unflatten(1, (-1, 3)).unbind(-1)
        codes = [first & 63, first >> 6 | (second & 15) << 2, second >> 4 | (third & 3) << 4, third >> 2]
        return times_e8m0(e2m3[torch.stack(codes, -1).flatten(1).int()], scales)

    def mxfp8(data, scales):
        return times_e8m0(data.float(), scales)

    def tiled_fp8(data, scales):
        tiles = data.float().view(rows // 128, 128, columns // 128, 128)
        return (tiles * scales[:, None, :, None]).view(rows, columns).bfloat16()

    data = random_bytes((rows, columns // 2))
    yield "MXFP4", (data, scales), (hv.from_packed(data, "e2m1", (rows, columns)), e8m0, 32), mxfp4
    data = random_bytes((rows, columns * 3 // 4))
    yield "MXFP6", (data, scales), (hv.from_packed(data, "e2m3", (rows, columns)), e8m0, 32), mxfp6
    data = (50 * torch.randn(rows, columns, device=PLACE)).to(torch.float8_e4m3fn)
    yield "MXFP8", (data, scales), (data, e8m0, 32), mxfp8
    scales = torch.rand(rows // 128, columns // 128, device=PLACE)
    yield "fp8 128x128", (data, scales), (data, scales, (128, 128)), tiled_fp8


def run(shrink):
    rows, columns = max(16384 // shrink // 128, 1) * 128, 16384
    source = torch.randn(rows, columns, device=PLACE).bfloat16()
    target = torch.empty_like(source)
    copy_rate = 2 * source.nbytes / milliseconds(lambda: target.copy_(source))
    print(f"\nDequantize {rows} x {columns} to bf16, in ms. A copy moves {copy_rate / 1e6:.0f} GB/s.")
    print(f"{'':14}{'hipval':>9}{'PyTorch':>9}{'compiled':>9}{'of a copy':>11}")
    for name, inputs, arguments, eager in dequantize_inputs(rows, columns):
        compiled = torch.compile(eager, dynamic=False)
        assert torch.equal(torch.from_dlpack(hv.dequantize(*arguments, out_dtype="bf16")), eager(*inputs)), (
            name
        )
        ours = milliseconds(partial(hv.dequantize, *arguments, out_dtype="bf16"))
        peers = [milliseconds(partial(peer, *inputs)) for peer in (eager, compiled)]
        moved = sum(array.nbytes for array in inputs) + target.nbytes
        print(
            f"{name:14}{ours:9.3f}{peers[0]:9.3f}{peers[1]:9.3f}{moved / ours / copy_rate:11.1%}", flush=True
        )
