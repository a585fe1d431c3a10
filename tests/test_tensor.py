import copy

import numpy as np
import pytest
from hypothesis import given
from hypothesis.extra.numpy import basic_indices
from support import DTYPES, cast

import hipval as hv


@pytest.mark.parametrize(
    ("shape", "layout", "strides"),
    [
        ((2, 3, 4), None, (12, 4, 1)),
        ((2, 3, 4), "NLC", (12, 1, 3)),
        ((1, 2, 3, 4), "NCHW", (24, 12, 4, 1)),
        ((1, 2, 3, 4), "NHWC", (24, 1, 8, 2)),
        ((2, 3, 4, 5), "BSHD", (60, 5, 15, 1)),
        ((2, 3, 4, 5, 6), "NDHWC", (360, 1, 90, 18, 3)),
    ],
)
def test_layouts_change_only_the_strides(shape, layout, strides):
    tensor = hv.Tensor(shape, "f16", layout=layout)
    assert (tensor.shape, tensor.strides, tensor.is_packed) == (shape, strides, True)
    assert tensor.element_count == tensor.element_space == np.prod(shape)
    assert np.asarray(tensor).strides[1:] == tuple(2 * step for step in strides[1:])


def test_overlapping_strides_are_not_packed():
    assert not hv.Tensor((2, 2, 2), "f32", strides=(1, 1, 5)).is_packed


@pytest.mark.parametrize(
    ("shape", "options", "message"),
    [
        ((2, -1), {}, "at least 0"),
        ((2, 2), {"strides": (1,)}, "one entry for each axis"),
        ((2,), {"strides": (-1,)}, "at least 0"),
        ((2, 2), {"layout": "NHWC"}, r"needs a shape \(N, C, H, W\)"),
        ((2, 2), {"layout": "XY"}, "letters of NCL"),
        ((1, 1, 1), {"layout": "NCL", "strides": (1, 1, 1)}, "not both"),
        ((2,), {"device": "cuda"}, "auto, gpu, host"),
    ],
)
def test_bad_constructions(shape, options, message):
    with pytest.raises(ValueError, match=message):
        hv.Tensor(shape, "f32", **options)


@pytest.mark.parametrize("dtype", [*DTYPES, "int8", "uint16", "int64"])
def test_fill_and_index_in_every_type(dtype, device):
    tensor = hv.Tensor((2, 3), dtype, strides=(8, 2), device=device).fill(2)
    tensor[1, -1] = 4
    tensor[0, :2] = [1, 1]
    assert cast(tensor).tolist() == [[1, 1, 2], [2, 2, 4]]
    assert (tensor[1, 2], tensor.device, tensor.dtype) == (4, device, np.dtype(DTYPES.get(dtype, dtype)))


def test_fill_leaves_the_gaps():
    tensor = hv.Tensor(3, "int32", strides=(2,)).fill(7)
    assert list(hv.ShallowTensor(tensor, 5, (1,))) == [7, 0, 7, 0, 7]


@given(basic_indices((3, 4, 5), allow_newaxis=True))
def test_indexing_agrees_with_numpy(key):
    array, tensor = np.arange(60).reshape(3, 4, 5), hv.Tensor((3, 4, 5), "int64", layout="NLC")
    tensor[...] = array
    np.testing.assert_array_equal(np.asarray(tensor[key]), array[key], strict=True)
    tensor[key] = array[key] = -1
    np.testing.assert_array_equal(np.asarray(tensor.T), array.T)


@pytest.mark.parametrize("key", [(0, 3), (2, 0), (0, -4), (0, 0, 0), (0, 1.0), (True,), ([0, 1],)])
def test_each_axis_is_bounds_checked(key):
    tensor = hv.Tensor((2, 3), "f32")
    with pytest.raises(IndexError):
        tensor[key]
    with pytest.raises(IndexError):
        tensor[key] = 1
    assert not np.asarray(tensor).any()


def test_values_round_once():
    assert hv.Tensor(1, "bf16").fill(1 + 2**-8 + 2**-40)[0] == 1 + 2**-7
    assert hv.Tensor(1, "bf16").fill(2**70)[0] == 2**70


def test_a_host_tensor_shares_its_memory_with_numpy():
    tensor = hv.Tensor((2, 2), "bf16")
    np.asarray(tensor)[1, 0] = 3
    assert tensor[1, 0] == 3
    assert tensor.to("host") is tensor
    assert np.asarray(tensor).ctypes.data % 256 == 0


def test_tensors_with_no_elements_or_no_axes(device):
    empty, scalar = (
        hv.Tensor((0, 3), "f16", device=device).fill(1),
        hv.Tensor((), "f16", device=device).fill(1),
    )
    assert (np.asarray(empty).shape, empty.element_space, empty.to("host").shape) == ((0, 3), 0, (0, 3))
    assert (scalar[()], scalar.element_count, np.asarray(scalar).shape) == (1, 1, ())


def test_a_deep_copy_would_share_the_data_and_is_refused():
    with pytest.raises(TypeError, match="to_bits"):
        copy.deepcopy(hv.Tensor(1, "f32"))


@pytest.mark.parametrize("size", [0, 5, 2**17, 2**17 + 257, 1_500_003])
def test_a_seed_gives_the_values_of_numpys_generator(size):
    normal, uniform = (
        np.random.default_rng(3).standard_normal(size),
        np.random.default_rng(3).uniform(-2, 5, size),
    )
    np.testing.assert_array_equal(hv.random(size, "f64", seed=3), normal)
    np.testing.assert_array_equal(hv.random(size, "f16", seed=3), normal.astype(np.float16))
    np.testing.assert_allclose(hv.random(size, "f64", seed=3, low=-2, high=5), uniform, rtol=0, atol=1e-15)


def test_a_seed_gives_the_same_values_in_any_layout_and_place(device):
    plain = hv.Tensor((2, 3, 4, 5), "bf16").fill_random(-1, 1, 7)
    for other in (
        hv.Tensor(plain.shape, "bf16", layout="NHWC", device=device).fill_random(-1, 1, 7),
        hv.random(plain.shape, "bf16", seed=7, low=-1, high=1, device=device),
    ):
        np.testing.assert_array_equal(other.to_bits(), plain.to_bits())
    assert (hv.random(plain.shape, "bf16", seed=8, low=-1, high=1).to_bits() != plain.to_bits()).mean() > 0.9


@pytest.mark.parametrize(
    ("dtype", "low", "high", "expected"),
    [
        ("e2m1", -0.9, 2.9, [-0.5, 0, 0.5, 1, 1.5, 2]),
        ("e8m0", 0.3, 7, [0.5, 1, 2, 4]),
        ("int8", -1, 2, [-1, 0, 1, 2]),
    ],
)
def test_random_values_fill_their_range_and_stay_in_it(dtype, low, high, expected):
    assert np.unique(cast(hv.random(2000, dtype, seed=0, low=low, high=high))).tolist() == expected


def test_random_is_standard_normal_by_default():
    values = cast(hv.random((400, 500), "f16", seed=0))
    assert abs(values.mean()) < 0.01
    assert abs(values.std() - 1) < 0.01


@pytest.mark.parametrize(
    ("dtype", "options"),
    [
        ("f32", {"low": 1, "high": 0}),
        ("f32", {"low": 0}),
        ("f32", {"low": 0, "high": np.inf}),
        ("f32", {"seed": None}),
        ("e2m1", {"low": 4.5, "high": 5.5}),
        ("int8", {"low": 0, "high": 300}),
        ("e8m0", {"low": -2, "high": -1}),
    ],
)
def test_bad_random_arguments(dtype, options):
    with pytest.raises(ValueError, match=r"low|seed"):
        hv.random(3, dtype, **{"seed": 0, **options})


@pytest.mark.parametrize("code", [0, 1, 0x8000 << 48, 0x7FF1 << 48, 0xFFF8 << 48 | 5])
def test_a_fill_keeps_bits_that_would_be_an_odd_float64(device, code):
    assert (
        hv.Tensor(64, "uint64", device=device).fill(7).fill(np.uint64(code)).to_bits() == np.uint64(code)
    ).all()


def test_a_tensor_is_assigned_from_a_part_of_itself(there):
    tensor = there(np.arange(100_000, dtype=np.int32))
    tensor[1:] = tensor[:-1]
    np.testing.assert_array_equal(tensor, [0, *range(99_999)])
