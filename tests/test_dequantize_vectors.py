"""The kernel and the reference against what seven other libraries computed."""

import json

import numpy as np
from support import assert_same, shared_data

import hipval as hv


def test_other_libraries_results():
    folder = shared_data("dequantize")
    cases = json.loads((folder / "index.json").read_text())["cases"]
    assert {case["file"] for case in cases} == {file.name for file in folder.glob("*.npz")}
    for case in cases:
        print(case["file"])
        check(case, np.load(folder / case["file"]))


def check(case, arrays):
    forms = [hv.from_bits(arrays["codes"], case["element"])]
    if case["packing"].startswith("lsb"):
        forms.append(hv.from_packed(arrays["x"], case["element"], case["shape"]))
    scale = hv.from_bits(arrays["scale"], case["scale"])
    global_scale = None
    if "global_scale" in arrays:
        stored = arrays["global_scale"].view(np.float32)
        global_scale = 1 / stored if case["global_scale_op"] == "divide" else stored
    exact, producers = (
        hv.from_bits(arrays[name], case["output"])
        for name in ("y_exact" if "y_exact" in arrays else "y", "y")
    )
    # That producer rounds to float32 and then to bf16, as the kernel does.
    rounds_twice = case["file"] == "onnx_e4m3_f32_bf16_axis0.npz"

    for x in forms:
        arguments = (x, scale, case["block_size"])
        actual = hv.dequantize(*arguments, out_dtype=case["output"], global_scale=global_scale)
        expected = hv.ref.dequantize(*arguments, global_scale=global_scale)
        assert_same(actual, producers if rounds_twice else exact)
        assert_same(expected.rounded(case["output"]), exact)
        hv.assert_correct(actual, expected, signed_zeros=True)
        hv.assert_correct(exact, expected, signed_zeros=True)
        departures = 0 if rounds_twice else sum(case["mismatches"].values())
        assert hv.compare(producers, expected, signed_zeros=True).failures == departures
