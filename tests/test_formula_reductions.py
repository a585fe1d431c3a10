"""`Formula.reduced` gives NumPy's results, by NumPy in pieces and by the kernel that a GPU runs."""

import numpy as np
import pytest

from hipval.formula import Formula, compiled, layout, on_host
from hipval.runtime import select_device


@pytest.fixture(params=["pieces", "kernel"])
def reduced(request, monkeypatch):
    device = select_device("host" if request.param == "pieces" else None)
    monkeypatch.setattr(on_host, "_PIECE", 1000)
    if request.param == "kernel":
        monkeypatch.setattr(on_host, "reduce", compiled.reduce)

    def run(arrays, view, axes):
        there = [view(device.from_numpy(array)) for array in arrays]
        results = Formula(rule, *there, 3.0).reduced(axes, "sum", "min", "max")
        return [each if isinstance(each, int) else device.to_numpy(each) for each in results]

    return run


def rule(x, y, factor):
    return x * factor + y, x, x, 0, x > y


def assert_as_numpy(reduced, x, y, view, axes):
    fields = np.broadcast_arrays(*rule(view(x), view(y), 3.0))
    last = tuple(range(fields[0].ndim - axes, fields[0].ndim))
    expected = [fields[0].sum(last), fields[1].min(last), fields[2].max(last), 0, fields[4].max(last)]
    for ours, theirs in zip(reduced([x, y], view, axes), expected, strict=True):
        assert np.shape(ours) == np.shape(theirs)
        np.testing.assert_array_equal(ours, theirs)


def integers(*shape, seed=0):
    """Their sums are exact in any order."""
    return np.random.default_rng(seed).integers(-(10**6), 10**6, shape).astype(float)


LAYOUTS = {
    "short rows": ((700, 5), 1, lambda x: x),
    "rows for teams": ((37, 301), 1, lambda x: x),
    "long rows, in parts": ((3, 70_001), 1, lambda x: x),
    "everything": ((41, 1000), 2, lambda x: x),
    "columns": ((3001, 45), 1, lambda x: x.T),
    "three columns": ((20_000, 3), 1, lambda x: x.T),
    "backwards, with gaps": ((9, 2000), 1, lambda x: x[::-2, ::-3]),
    "channels": ((50, 6, 130), 2, lambda x: x.transpose(1, 0, 2)),
    "rows in another order": ((4, 5, 70), 1, lambda x: x.transpose(1, 0, 2)),
    "one term": ((300, 1), 1, lambda x: x),
    "no axis": ((7, 3), 0, lambda x: x),
}


@pytest.mark.parametrize(("shape", "axes", "view"), LAYOUTS.values(), ids=LAYOUTS)
@pytest.mark.parametrize("is_broadcast", [False, True])
def test_any_layout(reduced, shape, axes, view, is_broadcast):
    other = (1, *shape[1:]) if is_broadcast else shape
    assert_as_numpy(reduced, integers(*shape), integers(*other, seed=1), view, axes)


@pytest.mark.full
def test_many_axes(reduced):
    shape = (3, 4, 2, 5, 3, 4)
    assert_as_numpy(reduced, integers(*shape), integers(3, 1, 2, 1, 3, 1), lambda x: x, 3)


@pytest.mark.parametrize("place", [0, 12_345, -1])
def test_a_nan_or_an_infinity_reaches_only_its_own_row(reduced, place):
    x = integers(4, 30_000)
    x[:3, place] = np.nan, np.inf, -np.inf
    assert_as_numpy(reduced, x, integers(1, 30_000), lambda x: x, 1)


def test_more_rows_than_one_launch_takes(reduced, monkeypatch):
    monkeypatch.setattr(compiled, "_MOST_THREADS", 2 * layout.THREADS)
    assert_as_numpy(reduced, integers(333, 100), integers(333, 1), lambda x: x, 1)


@pytest.mark.parametrize("axes", [1, 2])
def test_terms_past_2_to_the_32(cupy, axes):
    rows, columns = np.arange(2.0**16 + 1)[:, None] % 7, np.arange(2.0**16 + 3) % 5
    (sums,) = Formula(np.multiply, *map(select_device().from_numpy, (rows, columns))).reduced(axes, "sum")
    np.testing.assert_array_equal(sums.get(), rows.sum(1 if axes == 1 else None) * columns.sum())
