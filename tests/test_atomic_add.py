"""`hv.atomic_add`. Sums of small integers are exact, so one lost update shows."""

import numpy as np
import pytest
from support import BF16, cast

import hipval as hv
from hipval.runtime import select_device


def assert_adds(y, index, values):
    expected = cast(y)
    np.add.at(expected, np.asarray(index), cast(values))
    hv.atomic_add(y, index, values)
    np.testing.assert_array_equal(cast(y), expected)


def integers(shape, dtype, seed=0):
    return np.random.default_rng(seed).integers(-2, 3, shape).astype(dtype)


@pytest.mark.parametrize("path", ["native", "packed", "cas"])
@pytest.mark.parametrize(("dtype", "index_dtype"), [(np.float16, np.int32), (BF16, np.int64)])
@pytest.mark.parametrize(("size", "count"), [(1, 70), (2, 1), (255, 9001), (70001, 300007)])
def test_elements(monkeypatch, path, dtype, index_dtype, size, count):
    monkeypatch.setenv("HIPVAL_ATOMIC_PATH", path)
    index = np.random.default_rng(1).integers(size, size=count).astype(index_dtype)
    memory = np.full(size + 2, np.nan, dtype)
    memory[1:-1] = integers(size, dtype)
    assert_adds(memory[1:-1], index, integers(count, dtype, 2))
    assert_adds(memory[1:-1], np.sort(index), integers(count, dtype, 3))
    assert np.isnan(cast(memory[[0, -1]])).all()


@pytest.mark.parametrize("windows", [0, 2])
@pytest.mark.parametrize("view", [np.s_[:-3], np.s_[1:], np.s_[::-1]])
def test_many_adds_to_each_element(windows, view):
    """Shared memory then has a sum for every element, in one block or spread over several."""
    size = max(windows * select_device().max_shared_bytes // 4, 2048) + 5
    index = np.random.default_rng(0).integers(size - 1, size=33 * size)[view]
    memory = np.full(2 * size + 1, -0.0, BF16)
    y, values = memory[1::2], integers(33 * size, BF16)[view]
    index[-1], values[-1] = size - 2, np.inf
    assert_adds(y, index, values)
    assert (memory[::2].view(np.uint16) == 0x8000).all()
    assert np.signbit(cast(y[-1]))


@pytest.mark.parametrize("row", [(1,), (8,), (7,), (3, 4), (0,)])
@pytest.mark.parametrize("offset", [0, 1])
def test_rows(row, offset):
    y = np.zeros(9 * np.prod(row) + offset, BF16)[offset:].reshape(9, *row)
    assert_adds(y, np.random.default_rng(0).integers(9, size=200), integers((200, *row), BF16))


def test_rows_with_64_bit_counters(wide_counters):
    assert_adds(np.zeros((3, 6), BF16), np.array([2, 0, 2]), integers((3, 6), BF16))


@pytest.mark.parametrize("view", [np.s_[::-2, 0], np.s_[::3, 1:5], np.s_[:, ::-1], np.s_[1::2, :4]])
@pytest.mark.parametrize("order", ["C", "F"])
def test_any_strides(view, order):
    memory = np.full((12, 6), -0.0, np.float16, order=order)
    index = np.random.default_rng(0).integers(len(memory[view]), size=(50, 2))[::-1, 0]
    assert_adds(memory[view], index, integers((*memory[view].shape[1:], 50), np.float16).T)
    memory[view] = -0.0
    assert (memory.view(np.uint16) == 0x8000).all()


def test_tensors_where_they_live(device):
    y = hv.Tensor(5, "bf16", device=device)
    hv.atomic_add(y, [0, 4, 4], hv.Tensor(3, "bf16", device=device).fill(0.5))
    assert list(y) == [0.5, 0, 0, 0, 1]


def test_special_values():
    y = np.array([-0.0, -0.0, 1, np.inf, 1, 60000], np.float16)
    hv.atomic_add(
        y, [0, 0, 1, 2, 3, 4, 5], np.array([-0.0, -0.0, 0.0, np.nan, -np.inf, np.inf, 60000], np.float16)
    )
    np.testing.assert_array_equal(y, [0, 0, np.nan, np.nan, np.inf, np.inf])
    assert np.signbit(y[:2]).tolist() == [True, False]


@pytest.mark.parametrize("path", ["native", "packed"])
@pytest.mark.parametrize("size", [6, 100_000])
@pytest.mark.parametrize("row", [(), (3,)])
def test_a_neighbouring_nan_keeps_its_bits(monkeypatch, path, size, row):
    monkeypatch.setenv("HIPVAL_ATOMIC_PATH", path)
    codes = np.zeros((size, *row), np.uint16)
    codes[3] = 0xFF81
    hv.atomic_add(codes.view(BF16), [2, 4], np.ones((2, *row), BF16))
    assert (codes[2:5].T == [0x3F80, 0xFF81, 0x3F80]).all()


def test_values_may_be_y_itself():
    y = integers((5000, 2), BF16)
    assert_adds(y, np.arange(5000)[::-1], y)


def test_nothing_to_add():
    assert_adds(np.ones(3, BF16), np.zeros(0, np.int64), np.zeros(0, BF16))


@pytest.mark.parametrize("bad", [10, -1, 2**32, -(2**63)])
@pytest.mark.parametrize("row", [(), (4,)])
def test_an_index_out_of_range_changes_nothing(device, bad, row):
    y, index = hv.Tensor((10, *row), "f16", device=device).fill(1), np.zeros(100_000, np.int64)
    index[[77_777, 99_999]] = bad, 11
    with pytest.raises(IndexError, match=rf"index\[77777\] is {bad}, but y needs 0 <= index < 10"):
        hv.atomic_add(y, index, np.ones((index.size, *row), np.float16))
    assert (np.asarray(y) == 1).all()


@pytest.mark.parametrize(
    ("changed", "message"),
    [
        ({"y": np.zeros(4, np.float32)}, "y is f32, but must be one of f16, bf16"),
        ({"values": np.ones(2, BF16)}, "values is bf16, but must be f16"),
        ({"index": np.zeros(2, np.uint8)}, "index is uint8, but must be int32 or int64"),
        ({"index": np.zeros((2, 1), np.int32)}, "index exactly one"),
        ({"values": np.ones(3, np.float16)}, r"values has shape \(3,\)"),
        ({"y": np.frombuffer(bytes(8), np.float16)}, "y is read-only"),
        ({"y": hv.Tensor(4, "f16", strides=(0,))}, "must not overlap"),
    ],
)
def test_bad_arguments(changed, message):
    with pytest.raises(ValueError, match=message):
        hv.atomic_add(
            **{
                "y": np.zeros(4, np.float16),
                "index": np.int32([0, 1]),
                "values": np.ones(2, np.float16),
                **changed,
            }
        )
