"""The device that benchmarks run on, and the clock."""

import statistics
import time

import torch

from hipval.runtime import select_device

DEVICE = select_device()
PLACE = "cuda" if DEVICE.kind == "gpu" else "cpu"


def milliseconds(work, *, alone=False, seconds=0.03, rounds=5):
    """The median time a call, from Python until the device is idle. Back to back, unless `alone`."""

    def timed(calls):
        start = time.perf_counter()
        for _ in range(calls):
            work()
        if PLACE == "cuda":
            torch.cuda.synchronize()
        return (time.perf_counter() - start) / calls

    timed(2)
    calls = max(1, round(seconds / timed(1)))
    times = [timed(1) for _ in range(max(calls, rounds))] if alone else [timed(calls) for _ in range(rounds)]
    return 1e3 * statistics.median(times)
