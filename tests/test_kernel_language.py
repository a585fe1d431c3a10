"""Ordinary HIP kernels give the same results on every device."""

import math

import numpy as np
import pytest
from support import BF16, DTYPES, KERNELS, assert_same, cast, every_value

import hipval as hv
from hipval.runtime import select_device

HALF_TYPES = {"__half": "f16", "_Float16": "f16", "__hip_bfloat16": "bf16", "hip_bfloat16": "bf16"}


def waves(name):
    return hv.Kernel.from_file(KERNELS / "waves.hip", name)


def numbers(name):
    return hv.Kernel.from_file(KERNELS / "numbers.hip", name)


@pytest.mark.parametrize("group", [8, None])
def test_shuffles(wave_size, group):
    width, item = group or wave_size, np.arange(128)
    out = np.zeros((6, 128), np.int32)
    waves("shuffles")(1, 128, (out, width))
    place = item % width
    np.testing.assert_array_equal(out[0], item - place + 3)
    np.testing.assert_array_equal(out[1], np.where(place >= 2, item - 2, item))
    np.testing.assert_array_equal(out[2], np.where(place + 2 < width, item + 2, item))
    np.testing.assert_array_equal(out[3], item ^ 5)
    np.testing.assert_array_equal(out[4], 2 * np.where(place + 1 < width, item + 1, item) + 1)
    assert (out[5] == wave_size).all()


def test_votes_leave_out_lanes_that_have_returned(wave_size):
    flags = np.concatenate([np.arange(64) % 3 == 0, np.zeros(64), np.ones(21)]).astype(np.int32)
    out = np.zeros((flags.size, 3), np.uint64)
    waves("votes")(1, 200, (flags, out, flags.size))
    for item in range(flags.size):
        wave = flags[item - item % wave_size :][:wave_size].tolist()
        assert out[item].tolist() == [
            sum(flag << lane for lane, flag in enumerate(wave)),
            any(wave),
            all(wave),
        ]


def test_lanes_part_and_meet_again(wave_size):
    out = np.zeros((2 * wave_size, 7), np.int32)
    waves("divergence")(1, len(out), (out, 3))
    lane, quarter, eighth = np.arange(len(out)) % wave_size, wave_size // 4, wave_size // 8
    expected = [
        np.where(lane < 5, 5, 0),
        wave_size,
        np.array([0, 3, 5, 6])[lane % 4] * quarter,
        wave_size,
        3 * wave_size,
        np.where(lane % 8 < 3, eighth, 0),
        np.where(lane % 8 == 7, 3 * (eighth - 1), 0),
    ]
    np.testing.assert_array_equal(out.T, np.broadcast_arrays(*expected))


@pytest.mark.parametrize("threads", [64, 1024])
def test_reduction_through_shuffles_and_shared_memory(wave_size, threads):
    x = np.random.default_rng(0).integers(-99, 99, 5000, np.int32)
    sums = np.zeros(-(-x.size // threads), np.int32)
    waves("block_sum")(sums.size, threads, (x, sums, x.size))
    np.testing.assert_array_equal(sums, np.add.reduceat(x, range(0, x.size, threads)))


def test_a_wave_is_whole_after_a_loop_of_atomics(wave_size):
    voters = np.zeros(128, np.int32)
    waves("atomics_then_vote")(1, 128, (np.zeros(3, np.int32), voters, 1003))
    assert set(voters) == {wave_size}


def test_barriers_that_vote():
    out = np.zeros(100, np.int32)
    waves("barrier_votes")(1, 100, (out,))
    assert (out == 3410).all()


@pytest.mark.parametrize("count", [5, 8192])
def test_dynamic_shared_memory(count):
    x = np.arange(7.0 * count).reshape(7, count)
    expected = x[:, ::-1].copy()
    waves("staging::reverse<double>")(7, 96, (x, count), shared_mem=8 * count)
    np.testing.assert_array_equal(x, expected)


def test_each_thread_of_a_three_dimensional_launch_runs_once():
    out = np.zeros(2 * 3 * 4 * 5 * 6 * 7, np.int32)
    waves("coordinates")((2, 3, 4), (5, 6, 7), (out,))
    np.testing.assert_array_equal(out, np.arange(out.size) + 1)


def test_atomics_lose_nothing():
    counts, total, largest = np.zeros(3, np.int32), np.zeros(1, np.float32), np.zeros(1, np.uint64)
    waves("tally")(1001, 101, (counts, total, largest))
    count = 1001 * 101
    assert counts.tolist() == [count, 1 - count, np.bitwise_xor.reduce(np.arange(count))]
    assert (total[0], int(largest[0])) == (count / 2, count - 1 << 32)


@pytest.mark.parametrize(("hip_type", "name"), HALF_TYPES.items())
def test_16_bit_conversions_at_every_code_and_tie(hip_type, name):
    codes = every_value(name)
    wide = np.zeros(codes.size, np.float32)
    numbers(f"convert<{hip_type}, float>")(256, 256, (codes, wide, codes.size))
    assert_same(wide, codes)

    tie = cast(every_value(name), "f32").view(np.uint32) + np.uint32(1 << (12 if name == "f16" else 15))
    ties_of_subnormals = (np.arange(2048, dtype=np.float32) * np.float32(2.0**-25)).view(np.uint32)
    probes = (np.concatenate([tie, ties_of_subnormals]) + np.array([[-1], [0], [1]]).astype(np.uint32)).view(
        np.float32
    )
    narrow = np.zeros(probes.shape, DTYPES[name])
    numbers(f"convert<float, {hip_type}>")(-(-probes.size // 256), 256, (probes, narrow, probes.size))
    assert_same(narrow, cast(probes, name))


@pytest.mark.parametrize(("hip_type", "name"), HALF_TYPES.items())
def test_16_bit_arithmetic(hip_type, name):
    a, b = cast(np.random.default_rng(0).normal(size=(2, 1000)), name)
    out = np.zeros((3, 1000), DTYPES[name])
    numbers(f"arithmetic<{hip_type}>")(4, 256, (a, b, out, 1000))
    a, b = cast(a, "f32"), cast(b, "f32")
    assert_same(out, cast([a + b, a * b, np.where(a < b, -a, b)], name))


@pytest.mark.parametrize(("kernel", "dtype"), [("half_intrinsics", np.float16), ("bfloat_intrinsics", BF16)])
def test_16_bit_intrinsics(kernel, dtype):
    a, b = np.random.default_rng(0).integers(-9, 9, (2, 64, 2)).astype(np.float32)
    out, sums = np.zeros((64, 2), dtype), np.zeros(64, np.float32)
    numbers(kernel)(1, 64, (a.astype(dtype), b.astype(dtype), out, sums))
    np.testing.assert_array_equal(cast(out), a * b + [1, -1])
    np.testing.assert_array_equal(sums, (a + b).sum(1) + 2 * a[:, 0])


def test_vector_types():
    x, y = hv.Tensor((8, 4), "f32").fill(3), hv.Tensor((8, 4), "f32")
    numbers("vectors")(1, 8, (x, y))
    assert np.asarray(y).tolist() == [[4, 5, 6, 7]] * 8


def test_library_functions_and_standard_headers():
    out = np.zeros(15, np.float32)
    numbers("library<float>")(1, 1, (np.float32([2]), out))
    functions = [math.exp(2), math.exp(2), 2**0.5, 2**-0.5, math.tanh(2), math.erf(2), math.log(2)]
    np.testing.assert_allclose(
        out, [*functions, 2, 2, 2, 8, 4, math.pi, -math.inf, np.finfo(np.float32).min], rtol=1e-6
    )


def test_odds_and_ends():
    out = np.zeros(7, np.float32)
    numbers("odds_and_ends")(1, 1, (out,))
    assert out.tolist() == [1, 2, 0x4000, 2, 1, 15, 1]


@pytest.mark.parametrize("name", ["__half", "__hip_bfloat16"])
def test_atomics_and_shuffles_of_16_bit_types(name):
    if "ROCm" in select_device().description:
        pytest.skip("hiprtc has no atomicAdd for a single 16-bit value")
    counts = hv.Tensor(4, HALF_TYPES[name])
    numbers(f"hips_own_atomics<{name}, {name}2>")(4, 64, (counts,))
    assert list(counts) == [0, 256, 256, 128]


def test_subnormals_are_kept():
    x = np.array([2**-126, 2**-148], np.float32)
    numbers("scale")(1, 2, (x, 0.5))
    assert x.view(np.uint32).tolist() == [1 << 22, 1]


def test_defines_may_have_any_name():
    source = "#include <hip/hip_fp16.h>\n__global__ void fill(T* x) {\n#if ON\n*x = size * N;\n#endif\n}"
    x = np.zeros(1, np.float32)
    hv.Kernel(source, "fill", defines={"T": "float", "size": 3, "N": 0.5, "ON": True})(1, 1, (x,))
    assert x[0] == 1.5


def test_types_that_hiprtc_has_built_in_need_no_header():
    source = (
        "__global__ void narrow(const __half* x, hip_bfloat16* y) { *y = hip_bfloat16(__half2float(*x)); }"
    )
    y = hv.Tensor(1, "bf16")
    hv.Kernel(source, "narrow")(1, 1, (np.float16([3]), y))
    assert y[0] == 3
