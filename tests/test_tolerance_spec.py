"""The cases of hipDNN's attention and matmul tolerance tests, with their formulas written out here."""

import math

import numpy as np
import pytest
from support import DTYPES

import hipval as hv

EPS = {"f64": 2**-52, "f32": 2**-23, "f16": 2**-10, "bf16": 2**-7}
UNIT, POSITIVE, ZERO = (-1, 1), (0, 1), (0, 0)
# The output, input and compute types.
F32, FROM_F64 = ("f32", "f32", "f32"), ("f32", "f64", "f32")
TO_F16, TO_BF16 = ("f16", "f32", "f32"), ("bf16", "f32", "f32")
F16, BF16 = ("f16",) * 3, ("bf16",) * 3


def gamma(terms, eps):
    linear = 2 * terms * eps
    return linear / (1 - linear) if linear < 0.01 else 6 * math.sqrt(2 * terms) * eps


def named(types):
    return dict(zip(("output", "input", "compute"), types, strict=True))


def sdpa(types, head_dim, keys, scale=None, qk=UNIT, v=UNIT):
    return hv.tolerance.sdpa(qk, qk, v, head_dim, keys, scale, **named(types))


@pytest.mark.parametrize(
    ("types", "head_dim", "keys", "scale", "values"),
    [
        *((types, 8, 4, None, UNIT) for types in (F32, FROM_F64, TO_F16, F16, TO_BF16, BF16)),
        (F32, 64, 128, None, UNIT),
        (F32, 8, 4, None, POSITIVE),
        (F32, 8, 4, 1.0, UNIT),
        (FROM_F64, 64, 128, None, UNIT),
    ],
)
def test_sdpa(types, head_dim, keys, scale, values):
    output, input, eps = (EPS[name] for name in types)
    score = head_dim * (scale or head_dim**-0.5)
    expected = (gamma(head_dim, eps) + eps) * score + 2 * gamma(keys, eps) + (keys + 1) * eps
    expected += (2 * score + 1) * eps * (input < eps) + output * (output > eps)
    assert sdpa(types, head_dim, keys, scale, values, values) == pytest.approx(expected, rel=1e-7)


@pytest.mark.parametrize("types", [F32, FROM_F64, TO_F16, F16, TO_BF16, BF16])
def test_sdpa_of_zero_values_and_of_no_dimensions(types):
    assert sdpa(types, 8, 4, v=ZERO) == 0
    with pytest.raises(ValueError, match="head_dim is 0"):
        sdpa(types, 0, 4)
    with pytest.raises(ValueError, match="seq_kv is 0"):
        sdpa(types, 8, 0)


def test_sdpa_tells_a_small_error_from_a_large_one():
    atol = sdpa(F32, 8, 4)
    assert 1e-7 < atol < 0.01
    baseline, near, far = (
        hv.Tensor((1, 1, 4, 8), "f32", strides=(32, 32, 8, 1)).fill(value) for value in (0.5, 0.500001, 1.5)
    )
    assert hv.compare(near, baseline, atol=atol).verdict == "pass"
    assert hv.compare(far, baseline, atol=atol).verdict == "fail"


@pytest.mark.parametrize(
    ("types", "head_dim", "keys"),
    [(F32, 300_000_000_000, 4), (F32, 8, 300_000_000_000), (BF16, 100, 4), (F16, 5000, 4)],
)
def test_sdpa_with_sums_that_are_too_long(types, head_dim, keys):
    with pytest.raises(OverflowError, match=r"gamma below 0\.5"):
        sdpa(types, head_dim, keys)


def test_sdpa_beyond_the_outputs_range():
    with pytest.raises(OverflowError, match="f16 holds at most 65504"):
        sdpa(TO_F16, 8, 4, v=(-1e8, 1e8))


def test_sdpa_grows_with_its_dimensions():
    by_depth = [sdpa(F32, head_dim, 4, 1.0) for head_dim in (1, 10, 100)]
    by_keys = [sdpa(F32, 8, keys, 1.0) for keys in (1, 10, 100)]
    in_bf16 = [sdpa(BF16, head_dim, 4, 1.0) for head_dim in (1, 10, 50)]
    for small, middle, large in (by_depth, by_keys, in_bf16):
        assert small < middle < large
    assert by_depth[2] > 5 * by_depth[0]


def test_sdpa_with_a_scale_of_its_own():
    assert sdpa(F32, 64, 128, 0.0) < sdpa(F32, 64, 128) < sdpa(F32, 64, 128, 1.0)


def test_sdpa_at_its_smallest():
    assert 0 < sdpa(F32, 1, 1) < 1e-5


def matmul(types, a_shape, b_shape, a_rows, b_rows):
    a, b = (
        np.broadcast_to(np.array(rows)[:, None], shape).astype(DTYPES[types[1]])
        for shape, rows in ((a_shape, a_rows), (b_shape, b_rows))
    )
    return hv.tolerance.matmul(a, b, output=types[0], compute=types[2])


# For each depth: b's columns, the value of each of its rows, and the product of the two norms.
PRODUCTS = {
    1: (2, [1], 2 * 2),
    3: (4, [1, 3, 0.5], 6 * 12),
    10: (2, [1, 2, 3, 4, 5] * 2, 20 * 10),
    50: (2, [1] * 50, 100 * 2),
    100: (2, [1] * 100, 200 * 2),
}


@pytest.mark.parametrize(
    ("types", "batch", "depth"),
    [
        *((types, (), depth) for types in (F32, FROM_F64, TO_F16, F16, TO_BF16, BF16) for depth in (1, 10)),
        (F32, (), 3),
        (F32, (), 100),
        (F32, (2,), 3),
        (F32, (3,), 10),
        (F16, (), 100),
        (BF16, (), 50),
    ],
)
def test_matmul(types, batch, depth):
    columns, b_rows, norms = PRODUCTS[depth]
    output, input, eps = (EPS[name] for name in types)
    expected = norms * (gamma(depth, eps) + 2 * eps * (input < eps) + output * (output > eps))
    assert matmul(types, (*batch, 2, depth), (*batch, depth, columns), [1, 2], b_rows) == np.float32(expected)


@pytest.mark.parametrize(("a", "b"), [((2, 3), (4, 5)), ((4,), (4, 2)), ((2, 4), (4,)), ((2, 0), (0, 2))])
def test_matmul_with_shapes_that_do_not_fit(a, b):
    with pytest.raises(ValueError, match="a and b have shapes"):
        hv.tolerance.matmul(hv.Tensor(a, "f32"), hv.Tensor(b, "f32"), output="f32")


def test_matmul_with_a_sum_that_is_too_long():
    with pytest.raises(OverflowError, match="100 terms in bf16"):
        matmul(BF16, (2, 100), (100, 2), [1, 2], [1] * 100)


def test_matmul_beyond_the_outputs_range():
    with pytest.raises(OverflowError, match="f16 holds at most"):
        matmul(TO_F16, (2, 10), (10, 2), [1e5] * 2, [1e5] * 10)
