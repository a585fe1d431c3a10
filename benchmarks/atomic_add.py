"""Scattered bf16 adds in six patterns, beside PyTorch's three ways."""

import statistics
from functools import partial

import numpy as np
import torch
from timing import PLACE, milliseconds

import hipval as hv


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


def run(shrink):
    count = 2**24 // shrink
    peers = {
        "index_add_": lambda y, index, values: y.index_add_(0, index, values),
        "scatter_add_": lambda y, index, values: y.scatter_add_(0, index, values),
        "via float32": through_float32,
    }
    print(f"\n{count} bf16 adds with int64 indices, in ms. hipval's time includes its index check.")
    print(f"{'':14}{'hipval':>9}{''.join(f'{name:>14}' for name in peers)}{'speed-up':>10}{'alone':>10}")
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
        ours, *theirs = (partial(add, y, index, values) for add in (hv.atomic_add, *peers.values()))
        our_time, their_times = milliseconds(ours), [milliseconds(peer, rounds=3) for peer in theirs]
        best = theirs[np.argmin(their_times)]
        speedups.append(
            (min(their_times) / our_time, milliseconds(best, alone=True) / milliseconds(ours, alone=True))
        )
        columns = [
            f"{our_time:9.3f}",
            *(f"{time:14.3f}" for time in their_times),
            *(f"{ratio:10.2f}" for ratio in speedups[-1]),
        ]
        print(f"{name:14}{''.join(columns)}", flush=True)
    print(
        f"{'Geometric mean':65}"
        + "".join(f"{statistics.geometric_mean(column):10.2f}" for column in zip(*speedups, strict=True))
    )
