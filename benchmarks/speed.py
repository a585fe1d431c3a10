"""Times hipval's kernels beside PyTorch, on the selected device. Results are checked before they are timed.

python benchmarks/speed.py [dequantize] [atomic_add] [--shrink N]
"""

import argparse
import statistics
import time

import numpy as np
import torch

import hipval as hv
from hipval.runtime import select_device

DEVICE = select_device()
PLACE = "cuda" if DEVICE.kind == "gpu" else "cpu"


def milliseconds(work, budget=0.03, rounds=7):
    """The median time a call, over rounds of calls made back to back, from Python until the device is idle."""

    def timed(calls):
        start = time.perf_counter()
        for _ in range(calls):
            work()
        if PLACE == "cuda":
            torch.cuda.synchronize()
        return (time.perf_counter() - start) / calls

    timed(2)
    calls = max(1, round(budget / timed(1)))
    return 1e3 * statistics.median(timed(calls) for _ in range(rounds))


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


def dequantize(shrink):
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
        ours = milliseconds(lambda arguments=arguments: hv.dequantize(*arguments, out_dtype="bf16"))
        peers = [milliseconds(lambda peer=peer, inputs=inputs: peer(*inputs)) for peer in (eager, compiled)]
        moved = sum(array.nbytes for array in inputs) + target.nbytes
        print(
            f"{name:14}{ours:9.3f}{peers[0]:9.3f}{peers[1]:9.3f}{moved / ours / copy_rate:11.1%}", flush=True
        )


def atomic_add_inputs(count):
    """For each pattern, the size of y and the indices."""
    generator = np.random.default_rng(0)
    yield "uniform, 2^24", 2**24, generator.integers(2**24, size=count)
    yield "uniform, 2^16", 2**16, generator.integers(2**16, size=count)
    yield "uniform, 256", 256, generator.integers(256, size=count)
    yield "Zipf 1.2", 2**20, (generator.zipf(1.2, count) - 1) % 2**20
    yield "sorted", 2**16, np.sort(generator.integers(2**16, size=count))
    yield "one target", 2**16, np.full(count, 12345)


def through_float32(y, index, values):
    y.copy_(y.float().index_add_(0, index, values.float()))


def atomic_add(shrink):
    count = 2**24 // shrink
    peers = {
        "index_add_": lambda y, index, values: y.index_add_(0, index, values),
        "scatter_add_": lambda y, index, values: y.scatter_add_(0, index, values),
        "via float32": through_float32,
    }
    print(f"\n{count} bf16 adds with int64 indices, in ms. hipval's time includes its index check.")
    print(f"{'':14}{'hipval':>9}{''.join(f'{name:>14}' for name in peers)}{'speed-up':>10}")
    speedups = []
    for name, size, positions in atomic_add_inputs(count):
        index, y = (
            torch.tensor(positions, device=PLACE),
            torch.zeros(size, dtype=torch.bfloat16, device=PLACE),
        )
        # So few of the values are ones that every sum is exact, and a lost update would show.
        ones = torch.rand(count, device=PLACE) < 100 / torch.bincount(index)[index]
        hv.atomic_add(y, index, ones.bfloat16())
        assert torch.equal(y.long(), torch.bincount(index[ones], minlength=size)), name

        values = torch.randn(count, device=PLACE).bfloat16()
        ours, *theirs = (
            milliseconds(lambda add=add, arguments=(y.zero_(), index, values): add(*arguments), rounds=3)
            for add in (hv.atomic_add, *peers.values())
        )
        speedups.append(min(theirs) / ours)
        print(
            f"{name:14}{ours:9.3f}{''.join(f'{peer:14.3f}' for peer in theirs)}{speedups[-1]:10.2f}",
            flush=True,
        )
    print(f"Geometric mean {statistics.geometric_mean(speedups):.2f}, least {min(speedups):.2f}")


def main():
    benchmarks = {"dequantize": dequantize, "atomic_add": atomic_add}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("names", nargs="*", help=f"any of {', '.join(benchmarks)}; by default all")
    parser.add_argument(
        "--shrink", type=int, default=1 if PLACE == "cuda" else 8, help="divide the work by this"
    )
    options = parser.parse_args()
    print(f"{DEVICE.description}, PyTorch {torch.__version__}")
    for name in options.names or benchmarks:
        benchmarks[name](options.shrink)


if __name__ == "__main__":
    main()
