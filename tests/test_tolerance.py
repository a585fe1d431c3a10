"""Every calculator against hipDNN's compiled ones, and the checks that those lack."""

import json

import numpy as np
import pytest
from support import DTYPES, shared_data, width

import hipval as hv
from hipval import tolerance
from hipval.tensor import as_view
from hipval.tolerance.extremes import extremes

ERRORS = {
    "invalid_argument": (ValueError, "must"),
    "overflow_gamma": (OverflowError, "gamma"),
    "overflow_range": (OverflowError, "holds at most"),
}
TYPES = {"output": "f32", "input": "f32"}


def recorded():
    return json.loads(shared_data("hipdnn-tolerances.json").read_text())["calculators"]


def call(name, names, output, input, compute, values):
    if name == "gamma":
        return tolerance.gamma(*values, compute)
    if name == "matmul":
        a, b = (
            np.resize(np.array(fill, float), shape).astype(DTYPES[input])
            for shape, fill in (values[:2], values[2:])
        )
        return tolerance.matmul(a, b, output=output, compute=compute)
    given = dict(zip(names, values, strict=True))
    arguments = {
        key.removesuffix("_min").removesuffix("_or_null"): (value, given[key[:-3] + "max"])
        if key.endswith("_min")
        else value
        for key, value in given.items()
        if not key.endswith("_max")
    }
    types = {"output": output, "input": input, "compute": compute}
    result = getattr(tolerance, name)(*arguments.values(), **types)
    assert getattr(tolerance, name)(**arguments, **types) == result
    return result


@pytest.mark.parametrize("name", [name for name in tolerance.__all__ if name.islower()])
def test_equal_to_hipdnn(name):
    calculator = recorded()[name]
    for *case, expected in calculator["cases"]:
        if expected in ERRORS:
            with pytest.raises(ERRORS[expected][0], match=ERRORS[expected][1]):
                call(name, calculator["args"], *case)
        else:
            assert call(name, calculator["args"], *case) == (
                expected if name == "gamma" else float(np.float32(expected))
            ), case


def test_no_calculator_is_missing():
    assert set(recorded()) <= set(tolerance.__all__)


def test_an_array_stands_for_its_range():
    x = np.float16([3, -7])
    assert tolerance.layer_norm(x, (1, 2), 64, **TYPES) == tolerance.layer_norm((-7, 3), (1, 2), 64, **TYPES)


def test_pointwise_classes_by_name():
    assert tolerance.pointwise(1, "rational", **TYPES) == 4 * 2**-23


@pytest.mark.parametrize(
    ("function", "arguments", "message"),
    [
        (tolerance.batch_norm_mean, ((1, -1), 4), r"x ranges over \(1.0, -1.0\)"),
        (tolerance.batch_norm_mean, ((np.nan, 1), 4), "must be finite"),
        (tolerance.batch_norm_mean, (np.float32([0, np.nan, 1]), 4), "must be finite"),
        (tolerance.batch_norm_mean, ((0, 1), 2.5), "n is 2.5"),
        (tolerance.batch_norm_inv_variance, ((0, 1), 4, np.nan), "eps is nan"),
        (tolerance.sdpa, ((0, 1), (0, 1), (0, 1), 8, 4, np.nan), "scale is nan"),
        (tolerance.matmul, (np.float32([[np.nan], [1]]), np.float32([[1]])), "a row of a sums to nan"),
        (tolerance.conv_forward, ((0, 1), (0, 1), (4, -3)), "an entry of w_dims is -3"),
        (tolerance.pointwise, (-1, 0), "scale is -1"),
        (tolerance.pointwise, (np.nan, 0), "scale is nan"),
        (tolerance.pointwise, (1, 7), "class_index is 7"),
    ],
)
def test_arguments_that_make_no_sense(function, arguments, message):
    with pytest.raises(ValueError, match=message):
        function(*arguments, **TYPES)


def test_bad_gamma_arguments():
    with pytest.raises(ValueError, match="n is -1"):
        tolerance.gamma(-1, "f32")
    with pytest.raises(ValueError, match="e4m3, but must be one of f64, f32, f16, bf16"):
        tolerance.gamma(1, "e4m3")


@pytest.mark.parametrize("name", [*DTYPES, "int8", "uint64", "bool"])
def test_the_extremes_hold_the_least_and_the_greatest(name, there):
    generator = np.random.default_rng(0)
    dtype = hv.Tensor(0, name).dtype
    for _ in range(30):
        codes = generator.integers(
            2 ** (width(name) if name in ("e2m1", "e2m3", "e3m2") else 8), size=5 * dtype.itemsize
        )
        values = (codes % 2 if name == "bool" else codes).astype(np.uint8).view(dtype)
        with np.errstate(invalid="ignore"):
            every = values.astype(np.float64)
        np.testing.assert_array_equal(extremes(as_view(there(values))), [every.min(), every.max()])
