"""The quantize kernel gives NumPy's bits. `quantize` uses it on a GPU, and these tests on any device."""

import itertools
from fractions import Fraction

import numpy as np
import pytest
from support import cast, every_value

import hipval as hv
from hipval.formats import FORMATS
from hipval.ops.blocks import SCALE_FORMATS, Scaling, block_shape
from hipval.ops.quantize_kernel import quantize_with_kernel
from hipval.runtime import select_device
from hipval.tensor import as_view

ELEMENTS = ["e4m3", "e5m2", "e4m3fnuz", "e5m2fnuz", "e2m3", "e3m2", "e2m1"]
RULES = ["floor", "ceil", "even", "amax"]


def by_kernel(x, element, blocks, scale="e8m0", rule="floor", factor=1.0, packed=False):
    view = as_view(x).to(select_device())
    scaling = Scaling(FORMATS[element], FORMATS[scale], rule, block_shape(view.shape, blocks), factor)
    return quantize_with_kernel(view, scaling, packed)


def assert_agrees(x, element, blocks, scale="e8m0", rule="floor", factor=1.0, packed=False):
    expected = hv.quantize(
        x, element, blocks, scale_dtype=scale, scale_rule=rule, global_scale=factor, packed=packed
    )
    actual = by_kernel(x, element, blocks, scale, rule, factor, packed)
    for ours, theirs in zip(actual, expected, strict=True):
        assert (ours.bits, ours.shape) == (as_view(theirs).bits, theirs.shape)
        np.testing.assert_array_equal(hv.Tensor._of(ours).to_bits(), theirs.to_bits())


def hard_values(dtype, scale):
    """Every 16-bit value that the scale can serve, in blocks of like and of unlike size. Many are ties."""
    values = every_value("f16" if dtype == "f16" else "bf16").astype(np.float64)
    values = values[np.abs(values) <= min(FORMATS[scale].max, 2.0**100)]
    values = np.resize(values, (-(-len(values) // 64), 64))
    shuffled = np.random.default_rng(0).permutation(values.ravel()).reshape(values.shape)
    noisy = np.random.default_rng(1).normal(size=(200, 64))
    return cast(np.concatenate([values, shuffled, noisy, np.zeros((1, 64))]), dtype)


COMBINATIONS = list(itertools.product(ELEMENTS, SCALE_FORMATS, RULES))


@pytest.mark.parametrize(
    ("element", "scale", "rule", "dtype", "factor"),
    [
        pytest.param(
            *each, ["bf16", "f32", "f16"][at % 3], [1.0, 1.0, 1.0, 0.75, 3.25][at // 7 % 5], marks=marks
        )
        for at, each in enumerate(COMBINATIONS)
        for marks in [[pytest.mark.full] * bool(at % 23 != 12)]
    ],
)
def test_each_format_and_rule(element, scale, rule, dtype, factor):
    with np.errstate(invalid="ignore"):
        x = hard_values(dtype, scale)
    assert_agrees(x, element, 32, scale, rule, factor, packed=True)


@pytest.mark.parametrize(
    ("element", "shape", "blocks", "view"),
    [
        ("e2m1", (300, 256), (128, 128), np.s_[:, :]),
        ("e2m3", (33, 204), 32, np.s_[:, 1:]),
        ("e2m1", (256, 416), (128, 128), np.s_[:, 32:]),
        ("e4m3", (9, 7 * 32), 7 * 32, np.s_[::-1, :]),
        pytest.param("e4m3", (3, 300 * 32), 2**20, np.s_[:, :], marks=pytest.mark.full),
        pytest.param("e4m3", (3, 513 * 32), 2**20, np.s_[:, :], marks=pytest.mark.full),
        pytest.param("e3m2", (4, 6, 48), (2, 3, 24), np.s_[:, :, :], marks=pytest.mark.full),
        pytest.param("e4m3", (4, 6, 64), (6, 64), np.s_[:, :, :], marks=pytest.mark.full),
        pytest.param("e4m3", (6, 64), (6, 64), np.s_[:, :], marks=pytest.mark.full),
        pytest.param("e4m3", (3, 4099), (2, 5), np.s_[:, :], marks=pytest.mark.full),
        pytest.param("e4m3", (8, 8), (8, 2), np.s_[:, :], marks=pytest.mark.full),
        pytest.param("e4m3", (32, 8), (2, 16), np.s_[:, :], marks=pytest.mark.full),
        pytest.param("e2m1", (33, 203), 16, np.s_[::-1, ::2], marks=pytest.mark.full),
        pytest.param("e3m2", (70, 48), (32, 1), np.s_[:, :], marks=pytest.mark.full),
        pytest.param("e2m3", (7, 64), 16, np.s_[:, :], marks=pytest.mark.full),
        pytest.param("e4m3", (5, 9, 40), (2, 4, 16), np.s_[:, :, :], marks=pytest.mark.full),
        pytest.param("e4m3", (4, 16), 32, np.s_[:, :], marks=pytest.mark.full),
        pytest.param("e2m1", (4, 24), 16, np.s_[:, :], marks=pytest.mark.full),
    ],
)
def test_any_blocks_and_strides(element, shape, blocks, view):
    x = hv.random(shape, "bf16", seed=0)[view]
    assert_agrees(x, element, blocks, "f32", "amax", packed=True)


@pytest.mark.parametrize("blocks", [32, (2, 64), (3, 50)])
def test_a_grid_that_is_smaller_than_the_work(monkeypatch, blocks):
    monkeypatch.setattr(select_device(), "processors", 3)
    monkeypatch.setattr("hipval.ops.quantize_kernel._BLOCKS_PER_PROCESSOR", 1)
    assert_agrees(hv.random((350, 192), "bf16", seed=0), "e4m3", blocks, "f32", "amax")


def test_ties_and_their_neighbours_under_scales_that_are_no_powers_of_two():
    levels = np.sort(cast(hv.from_bits(np.arange(127), "e4m3")))
    ties = (levels[1:] + levels[:-1]) / 2
    # With 19 bits in a scale and 5 in a tie, float32 holds their product.
    scales = np.random.default_rng(0).integers(2**18, 2**19, (500, 1))
    rows = np.float32(np.concatenate([ties, [0, 448]]) * scales)
    x = np.concatenate([rows, np.nextafter(rows, 0), np.nextafter(rows, np.inf)])
    x[:, -1] = np.tile(rows[:, -1], 3)
    assert_agrees(x, "e4m3", 128, "f32", "amax")


@pytest.mark.parametrize("element", ["e5m2fnuz", pytest.param("e2m1", marks=pytest.mark.full)])
@pytest.mark.parametrize("factor", [1.0, 0.7234567, 3e-30, 1e-44, 2e25])
def test_the_floats_beside_each_tie_under_scales_of_any_size(element, factor):
    """Exact rational arithmetic says on which side of its tie each one lies."""
    factor, largest = float(np.float32(factor)), FORMATS[element].max
    levels = cast(hv.from_bits(np.arange(2 ** (FORMATS[element].bits - 1)), element))
    ties = (levels[1:] + levels[:-1]) / 2
    tops = np.float32(2.0 ** np.random.default_rng(0).uniform(-149, 127.9, (300, 1)))
    tops = tops[cast(tops)[:, 0] / factor / largest < 2.0**127]
    scales = cast(hv.quantize(tops, element, 1, scale_dtype="f32", global_scale=factor)[1])
    nearest = np.float32(ties * scales * factor)
    sides = [np.nextafter(nearest, 0), nearest, np.nextafter(nearest, np.inf)]
    x = np.concatenate([np.minimum(np.concatenate([side, tops], 1), tops) for side in sides])

    actual, chosen = by_kernel(x, element, x.shape[1], "f32", "amax", factor)
    np.testing.assert_array_equal(cast(chosen.read()), np.tile(scales, (3, 1)))
    exactly = np.vectorize(Fraction, otypes=[object])
    quotients = exactly(cast(x[:, :-1])) / (exactly(cast(chosen.read())) * Fraction(factor))
    below = np.searchsorted(exactly(ties), quotients)
    is_tie = exactly(ties)[np.minimum(below, len(ties) - 1)] == quotients
    np.testing.assert_array_equal(actual.read().view(np.uint8)[:, :-1], below + (is_tie & (below % 2 == 1)))


@pytest.mark.full
def test_a_transposed_array_with_wide_counters(wide_counters):
    assert_agrees(hv.random((100, 48), "f16", seed=0).T, "e2m1", 32, packed=True)


@pytest.mark.parametrize("bad", [np.nan, -np.inf, 1e4])
def test_what_numpy_refuses_is_refused(bad, there):
    x = np.ones((40, 32), np.float32)
    x[33, 7] = bad
    assert by_kernel(x, "e2m1", 32, "e4m3", "amax") is None
    with pytest.raises((ValueError, OverflowError), match=r"x holds|needs the scale"):
        hv.quantize(there(x), "e2m1", 32, scale_dtype="e4m3")
