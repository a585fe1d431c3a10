"""`from_bits`, `from_packed`, and their inverses."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import basic_indices
from support import cast, pack, width

import hipval as hv


def placed(array, device):
    tensor = hv.Tensor(array.shape, array.dtype, device=device)
    tensor[...] = array
    return tensor


def test_from_bits_is_a_view(device):
    codes = placed(np.uint8([0x38, 0x80, 0x7F]), device)
    ocp, fnuz = hv.from_bits(codes, "e4m3"), hv.from_bits(codes, "e4m3fnuz")
    np.testing.assert_array_equal([list(ocp), list(fnuz)], [[1, -0.0, np.nan], [0.5, np.nan, 240]])
    codes[0] = 0x40
    assert (ocp[0], ocp.device) == (2, device)


def test_from_bits_takes_lists_and_signed_codes():
    assert list(hv.from_bits([0, 127, 128], "e8m0")) == [2**-127, 1, 2]
    assert hv.from_bits(np.int16([-0x4080]), "bf16")[0] == -1


@pytest.mark.parametrize(
    ("codes", "dtype", "message"),
    [
        (
            np.uint8([1, 0x12]),
            "e2m1",
            "code 18 is not one of e2m1's, which run from 0 to 15; for packed data use from_packed",
        ),
        ([256], "e4m3", "code 256"),
        ([3, -1], "e4m3", "code -1"),
        (np.float32([1]), "f32", "must be integers"),
    ],
)
def test_bad_codes(codes, dtype, message):
    with pytest.raises(ValueError, match=message):
        hv.from_bits(codes, dtype)


def test_known_bytes():
    assert list(hv.from_packed(b"\x21\x0f", "e2m1", 3)) == [0.5, 1, -6]
    assert hv.from_packed(bytes([0b10_000001, 0b0011_0000, 0b111111_00]), "e2m3", 4).to_bits().tolist() == [
        1,
        2,
        3,
        63,
    ]


@pytest.mark.parametrize("dtype", ["e2m1", "e3m2"])
@pytest.mark.parametrize("shape", [(3, 5), (2, 3, 8), (7,)])
def test_rows_and_single_streams(dtype, shape, device):
    codes = np.random.default_rng(0).integers(2 ** width(dtype), size=shape)
    rows, stream = pack(codes, width(dtype)), pack(codes.ravel(), width(dtype))
    for data in (rows, stream):
        tensor = hv.from_packed(placed(data, device), dtype, shape)
        np.testing.assert_array_equal(tensor.to_bits(), codes)
        np.testing.assert_array_equal(tensor.to_packed(), rows)
        np.testing.assert_array_equal(tensor[1:].to("host").to_bits(), codes[1:])


@given(st.sampled_from(["e2m1", "e2m3"]), basic_indices((3, 7)))
def test_writing_part_of_a_stream_changes_only_that_part(dtype, key):
    codes = np.random.default_rng(0).integers(2 ** width(dtype), size=(3, 7))
    data = pack(codes.ravel(), width(dtype))
    hv.from_packed(data, dtype, (3, 7))[key] = -0.0
    codes[key] = 1 << width(dtype) - 1
    np.testing.assert_array_equal(data, pack(codes.ravel(), width(dtype)))


def test_writing_a_stream_where_it_lives(device):
    data = hv.Tensor(3, "uint8", device=device)
    hv.from_packed(data, "e2m3", 4)[1:3] = [7.5, -7.5]
    assert list(data) == pack([0, 31, 63, 0], 6).tolist()


def test_words_blocks_and_padded_rows_as_data():
    codes = np.random.default_rng(0).integers(16, size=(4, 64))
    data = pack(codes, 4)
    for form in (
        data.view(np.int32),
        data.reshape(4, 2, 16),
        np.pad(data, ((0, 0), (0, 9)))[:, :32],
    ):
        np.testing.assert_array_equal(hv.from_packed(form, "e2m1", (4, 64)).to_bits(), codes)
    for shape in ((2, 2, 64), (4, 2, 32)):
        np.testing.assert_array_equal(hv.from_packed(data, "e2m1", shape).to_bits(), codes.reshape(shape))


@pytest.mark.parametrize(
    "data",
    [
        np.zeros((4, 9), np.uint8),
        np.zeros(31, np.uint8),
        np.zeros((8, 4), np.uint8),
        np.zeros((8, 4), np.uint8).T,
    ],
)
def test_data_that_does_not_fit_the_shape(data):
    with pytest.raises(ValueError, match=r"e2m1 of shape \(4, 16\) needs bytes of shape"):
        hv.from_packed(data, "e2m1", (4, 16))


def test_the_numpy_form_of_a_stream_is_read_only():
    snapshot = np.asarray(hv.from_packed(np.uint8([0x21]), "e2m1", 2))
    assert (cast(snapshot).tolist(), snapshot.flags.writeable) == ([0.5, 1], False)
