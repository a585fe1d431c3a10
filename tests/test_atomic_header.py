"""`atomic_add.h` on every path. `hipval check` adds rocSPARSE's cases, every neighbour, and racing blocks."""

from pathlib import Path

import numpy as np
import pytest
from support import BF16, KERNELS, cast

import hipval as hv

TYPES = {"__half": np.float16, "__hip_bfloat16": BF16}
PATHS = ["native", "packed", "cas"]
every_variant = pytest.mark.parametrize(
    ("hip_type", "path"), [(hip_type, path) for hip_type in TYPES for path in PATHS]
)


def kernel(name, hip_type, path):
    return hv.Kernel.from_file(
        KERNELS / "atomics.hip", f"{name}<{hip_type}>", defines={"HIPVAL_ATOMIC_PATH": path}
    )


def add(launch, memory, starts, sizes, index, values=1):
    starts, sizes, index = (
        np.array(column, np.int32) for column in np.broadcast_arrays(starts, sizes, index)
    )
    old = hv.Tensor(index.size, memory.dtype)
    launch(
        -(-index.size // 96),
        96,
        (memory, starts, sizes, index, np.full(index.size, values, np.float32), old, index.size),
    )
    return cast(old)


@every_variant
def test_lanes_that_aim_at_different_arrays(hip_type, path, wave_size):
    # Arrays of 1, 2 and 3 elements lie end to end, so most elements share a word with another array.
    sizes = np.resize([1, 2, 3, 1], 40)
    starts = np.cumsum(sizes) - sizes
    generator = np.random.default_rng(0)
    array = generator.integers(sizes.size, size=3000)
    index = generator.integers(sizes[array])
    memory = hv.Tensor(sizes.sum(), TYPES[hip_type])
    add(kernel("add_to_arrays", hip_type, path), memory, starts[array], sizes[array], index)
    np.testing.assert_array_equal(cast(memory), np.bincount(starts[array] + index))


@every_variant
@pytest.mark.parametrize(("start", "size", "index"), [(0, 2, 1), (1, 1, 0), (0, 3, 2)])
def test_each_caller_gets_a_different_old_value(hip_type, path, start, size, index):
    old = add(
        kernel("add_to_arrays", hip_type, path), hv.Tensor(4, TYPES[hip_type]), start, size, [index] * 256
    )
    assert sorted(old) == list(range(256))


@every_variant
def test_subnormal_sums_and_indices_out_of_range(hip_type, path):
    smallest = 2.0**-24 if hip_type == "__half" else 2.0**-133
    memory = hv.Tensor(6, TYPES[hip_type])
    old = add(kernel("add_to_arrays", hip_type, path), memory, 1, 4, [0, 1, 1, 3, 3, 3, -1, 4], smallest)
    assert (memory.to_bits().tolist(), old[-2:].tolist()) == ([0, 1, 2, 0, 3, 0], [0, 0])


@every_variant
def test_an_array_in_shared_memory(hip_type, path):
    out = hv.Tensor((3, 4), TYPES[hip_type])
    kernel("count_in_shared", hip_type, path)(3, 256, (out,))
    assert (cast(out) == 64).all()


@every_variant
def test_a_wave_is_whole_after_the_add(hip_type, path, wave_size):
    voters = np.zeros(512, np.int32)
    kernel("add_then_vote", hip_type, path)(4, 128, (hv.Tensor(3, TYPES[hip_type]), voters))
    assert set(voters) == {wave_size}


@pytest.mark.parametrize("path", PATHS)
@pytest.mark.parametrize(("start", "size"), [(2, 1), (3, 1), (2, 3), (3, 2), (3, 3)])
def test_no_atomic_reaches_outside_the_array(on_host, path, start, size):
    # An access that rewrites the same bytes leaves no trace in memory, so watch the addresses themselves.
    watch = """static thread_local const char *first, *last;
    template <class Word> Word watched_cas(Word* word, Word expected, Word value) {
        const char* at = (const char*)word;
        assert(at + 64 < first || at > last + 64 || (first <= at && at + sizeof(Word) <= last));
        return atomicCAS(word, expected, value);
    }
    template <class Word, class Change> Word watched_swap_in(Word* word, Word guess, Change change) {
        watched_cas(word, guess, guess);
        return hipval::swap_in(word, guess, change);
    }
    #define atomicCAS watched_cas
    #define swap_in watched_swap_in
    #include "atomic_add.h"
    __global__ void add_to_all(_Float16* y, int size) {
        first = (const char*)y, last = (const char*)(y + size);
        hipval::atomic_add(y, threadIdx.x, size, 1.0f);
    }"""
    memory = hv.Tensor(8, "f16")
    hv.Kernel(watch, "add_to_all", defines={"HIPVAL_ATOMIC_PATH": path})(1, size, (memory[start:], size))
    assert list(memory) == [start <= at < start + size for at in range(8)]


def test_an_integer_array_does_not_compile():
    with pytest.raises(hv.CompileError, match="needs an array of a float16 or bfloat16 type"):
        kernel("count_in_shared", "unsigned short", "native")(1, 1, (None,))


def test_get_include():
    assert Path(hv.get_include(), "atomic_add.h").is_file()
