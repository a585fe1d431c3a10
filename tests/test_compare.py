import json
import pickle

import numpy as np
import pytest
from support import BF16, DTYPES, cast

import hipval as hv

NAN, INF = np.nan, np.inf


def around(value, bound):
    return hv.Tracked.around(np.array(value, float), np.array(bound, float))


def passing(values, dtype, expected, **options):
    """Those of `values` that pass as a one-element output."""
    return [
        value for value in values if hv.compare(cast([value], dtype), expected, **options).verdict != "fail"
    ]


def test_a_plain_array_is_rounded_once_and_must_then_match():
    assert passing([1, 1 + 2**-7, 1 + 2**-6], "bf16", [1 + 2**-8 + 2**-40]) == [1 + 2**-7]


def test_the_ends_of_a_bound_are_rounded_with_no_slack():
    assert passing([254, 255, 256, 258, 260], "bf16", around([256], [1.001])) == [255, 256, 258]
    assert passing([255, 256, 258], "bf16", around([256], [0.499])) == [256]


def test_tolerances():
    assert passing([7.75, 8, 12, 12.25], "f32", [10.0], atol=1, rtol=0.1) == [8, 12]
    assert passing([10, 11], "f32", around([10], [5]), atol=0) == [10]
    # The allowance comes from what is expected, never from the output.
    assert passing([1000], "f32", [1.0], rtol=0.9999) == []


@pytest.mark.parametrize("options", [{}, {"atol": 1e300, "rtol": 1e300}])
@pytest.mark.parametrize("expected", [NAN, INF, -INF, 1e10])
def test_nan_and_infinity_pass_only_where_expected(expected, options):
    np.testing.assert_array_equal(passing([NAN, INF, -INF, 1e10], "f64", [expected], **options), [expected])


def test_no_finite_bound_lets_a_nan_pass():
    assert passing([NAN], "f32", around([1], [1e300])) == []
    assert around([1, INF, NAN], [NAN, NAN, NAN]).bound.tolist() == [INF, 0, 0]


def test_an_element_that_could_be_anything_is_undecided():
    def quotients(*bounds):
        return 9 / around([1, 1, 1], bounds)

    report = hv.compare(np.float32([NAN, 5, 9]), quotients(2, 2, 0))
    assert (report.verdict, report.failures, report.undecided) == ("inconclusive", 0, 2)
    assert "keep every divisor away from zero" in str(report)
    assert hv.compare(np.float32([NAN, 9, 9]), quotients(2, 0, 0))


def test_overflow_follows_the_outputs_format():
    assert passing([65504, INF, NAN], "f16", [70000.0]) == [INF]
    assert passing([65504, INF, NAN], "f16", around([65510], [20])) == [65504, INF]
    assert passing([4, 6], "e2m1", [100.0]) == [6]
    np.testing.assert_array_equal(passing([448, NAN], "e4m3", [500.0]), [NAN])
    assert passing([448, NAN], "e4m3", [450.0]) == [448]
    assert passing([2**-127, 1, 4, NAN], "e8m0", around([1], [1.2])) == [2**-127, 1]


def test_signed_zeros():
    actual, expected = np.float32([0.0, -0.0, -0.0]), np.array([-0.0, -0.0, -1e-60])
    assert hv.compare(actual, expected)
    assert hv.compare(actual, expected, signed_zeros=True).failures == 1
    assert hv.compare(actual, expected, atol=1, signed_zeros=True).failures == 1
    assert hv.compare(actual, around(expected, 0), signed_zeros=True).failures == 1
    assert hv.compare(actual, around(expected, 1e-50), signed_zeros=True)
    assert hv.compare(np.zeros(3, DTYPES["e4m3fnuz"]), expected, signed_zeros=True)


def test_integers_are_compared_exactly():
    big = np.array([2**62, -1])
    assert hv.compare(big, big)
    assert hv.compare(big + 1, big).failures == hv.compare(big + 2, big, atol=1).failures == 2
    assert hv.compare(big.astype(np.uint64), big).failures == 1
    assert hv.compare(np.array([True, False]), np.array([True, True])).failures == 1


def test_integers_against_floats():
    assert passing([2, 3], "int32", [2.0]) == [2]
    assert hv.compare(np.array([2**53 + 1]), np.array([2.0**53])).failures == 1


def test_one_wrong_element_among_many_is_found_and_shown():
    expected = np.random.default_rng(0).normal(size=(700, 300)).astype(np.float32)
    actual = np.asfortranarray(expected.astype(BF16))
    actual[613, 7], actual[20, 299] = 100, 50
    with pytest.raises(hv.Mismatch) as caught:
        hv.assert_correct(actual, expected)
    report = caught.value.report
    assert (bool(report), report.failures, report.judged) == (False, 2, 210_000)
    assert [failure.at for failure in report.worst] == [(613, 7), (20, 299)]
    assert "2 of 210000 elements are wrong, all within [20:614, 7:300]" in str(caught.value)
    assert f"[613, 7] is 100.0, expected {float(expected[613, 7])}" in str(caught.value)
    assert pickle.loads(pickle.dumps(caught.value)).report == report


def test_different_bits_are_judged_by_their_values():
    codes = np.full(50_000, 0x3F80, np.uint16)
    other = codes.copy()
    codes[[7, 20_000, 49_999]], other[[7, 20_000]] = [0x7FC0, 0x8000, 0x3F81], [0xFFFF, 0]
    for signed_zeros, wrong in ((False, [(49_999,)]), (True, [(49_999,), (20_000,)])):
        report = hv.compare(codes.view(BF16), other.view(BF16), signed_zeros=signed_zeros)
        assert ([failure.at for failure in report.worst], report.judged) == (wrong, 50_000)


def test_ignore():
    actual, padding = np.zeros((300, 100)), np.zeros((300, 100), bool)
    actual[:, 90:], padding[:, 90:] = NAN, True
    assert hv.compare(actual, np.zeros(actual.shape), ignore=padding).judged == 27_000
    actual[250, 89] = 1
    assert [failure.at for failure in hv.compare(actual, np.zeros(actual.shape), ignore=padding).worst] == [
        (250, 89)
    ]
    assert hv.compare(actual, actual, ignore=padding | True).verdict == "inconclusive"


def test_a_check_that_zeros_would_pass_is_inconclusive():
    expected = np.array([1, 1, 1, 0, 4.0])
    assert (report := hv.assert_correct(expected, expected, atol=1)).undecided == 3
    assert report.blind_spot == pytest.approx(5 / 7)
    expected[-1] = 2
    with pytest.raises(hv.Inconclusive, match="zero would also pass at 3 of 5, which hold 60%"):
        hv.assert_correct(expected, around(expected, 1))
    assert not hv.assert_correct(expected, expected, atol=1, allow_inconclusive=True)
    with pytest.raises(hv.Mismatch):
        hv.assert_correct(expected + 2, expected, atol=1, allow_inconclusive=True)


def test_hipdnns_matmul_tolerance_cannot_pass_an_output_of_zeros():
    a, b = (hv.random((256, 256), "bf16", seed=seed, low=-1, high=1) for seed in (0, 1))
    zeros, expected = hv.Tensor((256, 256), "bf16"), hv.ref.matmul(a, b)
    assert (
        hv.compare(zeros, expected, atol=hv.tolerance.matmul(a, b, output="bf16")).verdict == "inconclusive"
    )
    assert hv.compare(zeros, expected).verdict == "fail"


def test_outputs_with_no_elements_or_no_axes():
    assert hv.compare(np.zeros((0, 2)), np.zeros((0, 2)))
    assert hv.compare(np.float32(2), 2.0)
    assert hv.compare(np.float32(2), 3.0).worst[0].at == ()


def test_json_is_strict():
    report = json.loads(hv.compare(np.float32([NAN, 1]), [INF, 1]).to_json(), parse_constant=pytest.fail)
    assert (report["version"], report["verdict"], report["device"][:4]) == (1, "fail", "host")
    assert report["worst"] == [{"at": [0], "actual": "nan", "expected": "inf", "low": "inf", "high": "inf"}]


@pytest.mark.parametrize(
    ("expected", "options", "message"),
    [
        (np.zeros(3), {}, "nothing is broadcast"),
        (np.zeros((2, 3)), {"atol": -1}, "atol is -1"),
        (np.zeros((2, 3)), {"rtol": NAN}, "rtol is nan"),
        (np.zeros((2, 3)), {"ignore": np.zeros((2, 3))}, "must be bool"),
    ],
)
def test_bad_arguments(expected, options, message):
    with pytest.raises(ValueError, match=message):
        hv.compare(np.zeros((2, 3)), expected, **options)


def test_a_bound_is_never_dropped_silently():
    tracked = around([1], [1])
    for use in (np.asarray, float, np.sort, lambda x: hv.compare(x, [1.0])):
        with pytest.raises(TypeError, match="Tracked"):
            use(tracked)


@pytest.mark.parametrize("wrong", [None, 0, 1, 2, 3, 4])
@pytest.mark.parametrize("side", [0, 1])
def test_nans_with_other_bits_hide_no_failure(wrong, side):
    pair = [np.uint16([0x3C00, nan, 0x3C00, nan, 0x3C00]) for nan in (0x7E00, 0xFFFF)]
    if wrong is not None:
        pair[side][wrong] = 0x7C00
    assert hv.compare(*(each.view(np.float16) for each in pair)).failures == (wrong is not None)
