"""Threads that use hipval at once each get what one thread alone would."""

import importlib
import os
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext, suppress
from types import SimpleNamespace

import numpy as np
import pytest
from support import run_python

import hipval as hv
from hipval import ref
from hipval.ops.builtin import builtin_kernel
from hipval.runtime import host, select_device, selection
from hipval.tensor import as_view
from hipval.verdict.comparison import Tolerances, comparison_of
from hipval.verdict.kernel_scan import scan_with_kernel

THREADS = 6
ADD = hv.Kernel("__global__ void add(float* x, int addend) { x[blockIdx.x] += addend; }", "add")


def in_threads(work):
    """`work(0)`, `work(1)` and so on, with a switch at every chance. On a GPU each has its own stream."""
    device, start = select_device(), threading.Barrier(THREADS)

    def run(turn):
        start.wait()
        with nullcontext() if device is host else device.arrays.cuda.Stream(non_blocking=True):
            return work(turn)

    device.synchronize()
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-6)
    try:
        with ThreadPoolExecutor(THREADS) as pool:
            return list(pool.map(run, range(THREADS)))
    finally:
        sys.setswitchinterval(interval)


def drawn(seed, *shape, dtype="f32"):
    return hv.random(shape, dtype, seed=seed, device=select_device().kind)


def range_of(tracked):
    return tracked.low.tobytes(), tracked.value.tobytes(), tracked.high.tobytes()


def launched(turn):
    ADD(9, 1, (x := drawn(turn, 9), turn))
    return x.to_bits().tolist()


def quantized(turn):
    x = drawn(turn, 3, 64)
    elements, scales = hv.quantize(x, "e2m1", 32, packed=True)
    report = hv.assert_quantized(elements, scales, x, 32, scale_rule="floor")
    return report.judged, hv.dequantize(elements, scales, 32).to_bits().tolist()


def added(turn):
    y = hv.Tensor(50, "f16", device=select_device().kind)
    hv.atomic_add(y, np.arange(500) % (turn + 3), np.ones(500, np.float16))
    return y.to_bits().tolist()


def compared(turn):
    report = hv.compare(drawn(turn % 3, 70, 9), drawn(0, 70, 9), atol=1)
    return report.verdict, report.failures, report.worst[:1]


def validated(turn):
    def run(x):
        ADD(len(x), 1, (x, turn % 2))

    arrays = {"inputs": {"x": "f32[N]"}, "outputs": {"x": "f32[N]"}}
    try:
        return hv.validate(run, np.asarray, **arrays, sizes={"N": 3}, values="normal", seed=turn).decisive
    except hv.Mismatch as error:
        return error.case


WORK = {
    "Kernel": launched,
    "quantize and dequantize": quantized,
    "atomic_add": added,
    "matmul": lambda turn: range_of(ref.matmul(drawn(turn, 5, 9), drawn(turn, 9, 4))),
    "attention": lambda turn: range_of(ref.attention(*[drawn(turn, 1, 2, 5, 8, dtype="f16")] * 3)),
    "compare": compared,
    "validate": validated,
}


@pytest.mark.parametrize("work", WORK.values(), ids=WORK)
def test_each_thread_gets_its_own_result(work):
    assert in_threads(work) == [work(turn) for turn in range(THREADS)]


def test_threads_share_a_reference_that_is_not_yet_evaluated():
    x = np.arange(1, 100, dtype=np.float32)
    right, wrong = (select_device().from_numpy(x * factor) for factor in (2, 3))
    expected = hv.track(select_device().from_numpy(x)) * 2
    verdicts = in_threads(lambda turn: hv.compare((right, wrong)[turn % 2], expected, diagnose=False).verdict)
    assert verdicts == ["pass", "fail"] * (THREADS // 2)


def test_threads_write_to_columns_of_one_host_array():
    kernel = hv.Kernel("__global__ void count(int* x, int stride) { ++x[threadIdx.x * stride]; }", "count")
    counts = np.zeros((4, THREADS), np.int32)
    in_threads(lambda turn: [kernel(1, 4, (counts[:, turn], THREADS)) for _ in range(20)])
    assert counts.tolist() == [[20] * THREADS] * 4


def test_threads_never_share_the_compare_kernels_totals():
    def magnitudes(turn):
        view = as_view(np.full(1000, turn + 1, np.float32)).to(select_device())
        comparison = comparison_of(view, view, Tolerances(0.5, 0), False, None)
        return {scan_with_kernel(comparison).magnitude for _ in range(30)}

    assert in_threads(magnitudes) == [{1000 * (turn + 1)} for turn in range(THREADS)]


def test_threads_that_start_at_once_get_the_same_gpu(monkeypatch):
    both_inside = threading.Barrier(2)

    def make_gpu(index):
        with suppress(threading.BrokenBarrierError):
            both_inside.wait(0.1)
        return object()

    monkeypatch.setattr(selection, "_cupy_gpu", lambda: SimpleNamespace(Gpu=make_gpu))
    monkeypatch.setattr(selection, "_gpus", {})
    with ThreadPoolExecutor(2) as pool:
        first, second = pool.map(selection.gpu, [0, 0])
    assert first is second


COUNT_MAPPINGS = """
from concurrent.futures import ThreadPoolExecutor
import numpy as np, hipval as hv
from hipval.runtime import host
host.processors = 2
kernel = hv.Kernel("__global__ void count(int* out) { __syncthreads(); atomicAdd(out, 1); }", "count")
with ThreadPoolExecutor(8) as pool:
    list(pool.map(lambda out: kernel(1024, 1024, (out,)), np.zeros((8, 1), np.int32)))
print(len(open("/proc/self/maps").readlines()))
"""


@pytest.mark.full
def test_launches_from_many_threads_need_the_stacks_of_one(on_host):
    # A process may have 65,530 mappings. A stack takes two, so a launch on 16 cores can take half of them.
    one_launch = 2 * 1024 * 2
    assert int(run_python("-c", COUNT_MAPPINGS).stdout) < 1.5 * one_launch


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_child_that_is_forked_during_a_launch_can_launch(on_host):
    x = np.zeros(1, np.float32)
    ADD(1, 1, (x, 1))
    with host._launching:
        if not (child := os.fork()):
            try:
                if not host._launching.locked():
                    ADD(1, 1, (x, 1))
            finally:
                os._exit(int(x[0]))
    assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == 2


@pytest.mark.parametrize("name", ["dequantize", "atomic_add"])
def test_other_threads_may_use_the_gpu_while_a_kernel_for_host_arrays_compiles(cupy, monkeypatch, name):
    device, served = select_device(), []
    compile = device.toolchain.compile

    def compile_beside_another_thread(source):
        other = threading.Thread(target=device.synchronize, daemon=True)
        other.start()
        other.join(20)
        served.append(not other.is_alive())
        return compile(source)

    monkeypatch.setattr(device.toolchain, "compile", compile_beside_another_thread)
    builtin_kernel.cache_clear()
    importlib.import_module(f"hipval.ops.{name}")._plan.cache_clear()
    x = np.ones(4, np.float16)
    hv.dequantize(x, x, 1) if name == "dequantize" else hv.atomic_add(x, [0], x[:1])
    assert set(served) == {True}
