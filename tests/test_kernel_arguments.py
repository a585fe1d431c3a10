"""What a launch converts, copies and refuses."""

import numpy as np
import pytest
from support import BF16, KERNELS

import hipval as hv
from hipval.runtime import select_device

AFFINE = np.array((1.5, 7), [("factor", "f4"), ("shift", "i4")])
SCALARS = {
    "small": -128,
    "count": 2**32 - 1,
    "offset": np.int32(-5),
    "single": 0.1,
    "wide": 3,
    "flag": True,
    "half": 1 + 2**-11 + 2**-40,
    "bfloat": 1 + 2**-8 + 2**-40,
    "mode": 1,
    "affine": AFFINE[()],
    "optional": None,
}


def kernel(name):
    return hv.Kernel.from_file(KERNELS / "parameters.hip", name)


def test_scalars_take_the_parameters_types():
    out = np.zeros(12)
    kernel("scalars")(1, 1, (out, *SCALARS.values()))
    assert out.tolist() == [
        -128,
        2**32 - 1,
        -5,
        float(np.float32(0.1)),
        3,
        1,
        1 + 2**-10,
        1 + 2**-7,
        1,
        1.5,
        7,
        -1,
    ]


def test_one_element_arrays_serve_as_scalars():
    out = np.zeros(12)
    changed = {
        "single": np.array([BF16(2.5)]),
        "count": np.array(9),
        "affine": AFFINE,
        "optional": np.float32([4]),
    }
    kernel("scalars")(1, 1, (out, *(SCALARS | changed).values()))
    assert out[[1, 3, 9, 11]].tolist() == [9, 2.5, 1.5, 4]


@pytest.mark.parametrize(
    ("name", "value", "error", "message"),
    [
        ("small", 128, OverflowError, r"args\[1\] of scalars \(int8\) holds -128 to 127, but got 128"),
        ("count", -1, OverflowError, "holds 0 to 4294967295, but got -1"),
        ("offset", 2**63, OverflowError, "but got 9223372036854775808"),
        ("offset", 2.5, TypeError, "needs an integer, but got 2.5"),
        ("offset", np.zeros(3, int), TypeError, r"needs one value, but got an array of shape \(3,\)"),
        ("single", 1e39, OverflowError, "but got 1e"),
        ("single", "1.0", TypeError, "needs a real number"),
        ("half", 65520, OverflowError, "up to 65504"),
        ("flag", 2, OverflowError, "holds 0 to 1"),
        ("affine", b"123", TypeError, "struct of 8 bytes"),
        ("optional", 0, TypeError, "needs an array or None"),
    ],
)
def test_a_bad_argument_stops_the_launch(name, value, error, message):
    out = np.zeros(12)
    with pytest.raises(error, match=message):
        kernel("scalars")(1, 1, (out, *(SCALARS | {name: value}).values()))
    assert not out.any()


def test_wrong_argument_count():
    with pytest.raises(
        TypeError, match=r"takes 4 arguments \(pointer to f32, pointer to f32, int32, int32\), but got 1"
    ):
        kernel("add_one")(1, 1, (np.zeros(1, np.float32),))
    kernel("nothing")(1, 1, ())


@pytest.mark.parametrize(
    ("pointee", "accepted", "refused"),
    [
        ("float", ["f32", "uint32"], ["f64", "f16", "int32"]),
        ("__half", ["f16", "uint16", "int16"], ["bf16", "f32"]),
        ("__hip_bfloat16", ["bf16"], ["f16"]),
        ("uint8_t", ["e4m3", "e2m1", "bool"], ["f16"]),
        ("int", ["int32"], ["int64"]),
        ("__half2", ["f16"], ["f64"]),
        ("void", ["f64", "e8m0"], []),
    ],
)
def test_pointer_types(pointee, accepted, refused):
    takes = kernel(f"takes<{pointee}>")
    for dtype in accepted:
        takes(1, 1, (hv.Tensor(4, dtype),))
    for dtype in refused:
        with pytest.raises(TypeError, match=f"cannot take an array of {dtype}"):
            takes(1, 1, (hv.Tensor(4, dtype),))


def test_strided_host_arrays_keep_their_strides_and_gaps():
    memory = np.arange(16, dtype=np.float32)
    kernel("add_one")(1, 4, (memory[7:3:-1], memory[8::2], -1, 2))
    assert memory.tolist() == [*range(8), 8, 9, 7, 11, 6, 13, 5, 15]


def test_overlapping_host_arrays_still_overlap_on_the_device():
    memory, out = np.zeros(4, np.float32), np.zeros(1, np.float32)
    kernel("write_then_read")(1, 1, (memory, memory[1:], out))
    assert (out[0], memory[1]) == (5, 5)


def test_read_only_arrays_need_a_const_parameter():
    frozen, y = np.frombuffer(bytes(16), np.float32), np.zeros(4, np.float32)
    kernel("add_one")(1, 4, (frozen, y, 1, 1))
    assert y.tolist() == [1] * 4
    with pytest.raises(ValueError, match="is not const, but the array is read-only"):
        kernel("add_one")(1, 4, (y, frozen, 1, 1))


def test_misaligned_array():
    with pytest.raises(ValueError, match="multiple of 4 bytes"):
        kernel("takes<float>")(1, 1, (np.zeros(9, np.uint8)[1:].view(np.float32),))


@pytest.mark.parametrize(
    ("grid", "block", "shared_mem", "message"),
    [
        (0, 1, 0, "grid is 0"),
        ((1, 1, 1, 1), 1, 0, "one to three"),
        ((1, 65536), 1, 0, "65535"),
        (1, (32, 33), 0, "1056 threads"),
        (1, 1, 2**20, "shared_mem is 1048576"),
    ],
)
def test_impossible_geometry(grid, block, shared_mem, message):
    with pytest.raises(ValueError, match=message):
        kernel("nothing")(grid, block, (), shared_mem)


@pytest.mark.parametrize("y", [hv.Tensor(5, "f32"), np.zeros(5, np.float32)])
def test_a_report_names_the_device_that_ran_the_kernel(device, y):
    assert hv.compare(y, np.zeros(5)).device == "host memory"
    kernel("add_one")(1, 4, (hv.Tensor(4, "f32"), y[1:], 1, 1))
    assert hv.compare(np.asarray(y)[1:], np.ones(4)).device == select_device(device).description
