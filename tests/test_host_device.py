"""What only the host device does."""

import shutil
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import test_kernel_language as language
from support import require

import hipval as hv

pytestmark = pytest.mark.usefixtures("on_host")


def launch(body, grid=1, block=1, size=64):
    out = np.zeros(size, np.int32)
    hv.Kernel(f"__global__ void body(int* out, int zero) {{ {body} }}", "body")(grid, block, (out, 0))
    return out


def test_blocks_run_at_the_same_time():
    # Each block waits for the other, so this ends only if both are running.
    assert launch("atomicAdd(out, 1); while (atomicAdd(out, 0) < 2);", grid=2)[0] == 2


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("out[-(long long)out / 4 + 4] = 1;", "invalid memory access at 0x10"),
        ("*out = *out / zero;", "integer division by zero"),
        ("assert(zero);", r"<source>:1: assertion `zero` failed"),
    ],
)
def test_a_fault_ends_the_launch_and_not_the_process(body, message):
    faulty = f"__syncthreads(); if (blockIdx.x == 5 && threadIdx.x == 7) {{ {body} }} __syncthreads();"
    with pytest.raises(RuntimeError, match=rf"{message}.*block \(5, 0, 0\), thread \(7, 0, 0\)"):
        launch(faulty, grid=9, block=32)
    assert launch("__syncthreads(); atomicAdd(out, 1);", grid=9, block=32)[0] == 288


def test_masked_shuffles_wait_for_their_lanes_wherever_they_are(monkeypatch):
    monkeypatch.setenv("HIPVAL_WAVE_SIZE", "32")
    body = """int lane = threadIdx.x, value = lane;
              if (lane < 16) value = __shfl_xor_sync(0xFFFF, value, 1);
              out[lane] = __shfl_xor_sync(0xFFFFFFFF, value, 16);"""
    assert launch(body, block=32, size=32).tolist() == [*range(16, 32), *(lane ^ 1 for lane in range(16))]


def test_a_32_lane_mask_in_a_wave_of_64_is_an_error(monkeypatch):
    monkeypatch.setenv("HIPVAL_WAVE_SIZE", "64")
    with pytest.raises(RuntimeError, match=r"lane 32 is not in its own mask 0xffffffff"):
        launch("out[threadIdx.x] = __shfl_xor_sync(0xFFFFFFFF, 1, 1);", block=64)


def test_launches_from_several_threads():
    body = """__shared__ int sum; if (!threadIdx.x) sum = 0; __syncthreads();
              atomicAdd(&sum, 1); __syncthreads(); out[blockIdx.x] = sum;"""
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda threads: set(launch(body, 64, threads)), range(100, 116)))
    assert results == [{threads} for threads in range(100, 116)]


def test_subnormals_survive_a_caller_that_flushes_them(torch):
    x, kernel = np.array([2**-126], np.float32), language.numbers("scale")
    torch.set_flush_denormal(True)
    try:
        kernel(1, 1, (x, 0.5))
    finally:
        torch.set_flush_denormal(False)
    assert x.view(np.uint32)[0] == 1 << 22


def test_clang_builds_kernels_too(monkeypatch):
    clang = shutil.which("clang++") or shutil.which("clang++-22")
    require(clang, "needs clang++")
    monkeypatch.setenv("CXX", clang)
    monkeypatch.setenv("HIPVAL_WAVE_SIZE", "64")
    language.test_lanes_part_and_meet_again(64)
    language.test_reduction_through_shuffles_and_shared_memory(64, 1024)
    language.test_dynamic_shared_memory(5)
    language.test_16_bit_intrinsics("half_intrinsics", np.float16)
    language.test_library_functions_and_standard_headers()


@pytest.mark.parametrize(
    ("variable", "value", "error", "message"),
    [
        ("CXX", "no-such-compiler", RuntimeError, "CXX=no-such-compiler was not found; install one"),
        ("HIPVAL_WAVE_SIZE", "48", ValueError, "'48', but must be 32 or 64"),
    ],
)
def test_bad_settings(monkeypatch, variable, value, error, message):
    monkeypatch.setenv(variable, value)
    with pytest.raises(error, match=message):
        launch("")
