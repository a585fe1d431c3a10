"""A bound does not depend on where it is computed, nor on the tiles that it is computed in."""

import gc
import tracemalloc

import numpy as np
import pytest
from simulated import normal
from support import DTYPES, cast, every_value

import hipval as hv
from hipval import ref
from hipval.formula import compiled, on_host
from hipval.tracking import tiling
from hipval.tracking.rules import products, reductions, scatter


def odd_values():
    x = normal(6, 50)
    x[0, :8] = [np.nan, np.inf, -np.inf, 0, -0.0, 1e-42, 3e38, 89]
    return x


def elementwise(x):
    x = hv.track(x)
    y = np.where(x > 0.1, np.exp(x) / (x - 1), np.sqrt(abs(x)) ** 1.5 * np.sin(x[0]))
    return (
        np.maximum(y, np.log(x)).astype("f16")
        + (hv.erf(x) * np.tanh(x) * 300).quantized("e4m3")
        + np.floor(x / 3)
    )


# For each, a function of arrays and the arrays.
WORK = {
    "element-wise": (elementwise, [odd_values()]),
    "layer_norm": (lambda x: ref.layer_norm(x, eps=1e-5, axis=(0, 2)), [normal(7, 5, 300, dtype="bf16")]),
    "softmax": (ref.softmax, [normal(5, 3000)]),
    "cumsum": (lambda x: np.cumsum(hv.track(x) / 3, 0), [normal(200, 30)]),
    "matmul": (
        ref.matmul,
        [normal(2, 70, 2100, dtype="f16", gain=0.01), normal(2100, 50, dtype="f16"), normal(50)],
    ),
    "fp8 matmul": (ref.matmul, [normal(70, 1300, dtype="e4m3"), normal(1300, 50, dtype="e5m2")]),
    "attention": (
        lambda *x: ref.attention(*x, causal="bottom_right", sinks=np.zeros(4)),
        [
            normal(2, 4, 40, 16, dtype="bf16"),
            normal(2, 2, 300, 16, dtype="bf16"),
            normal(2, 2, 300, 8, dtype="bf16"),
        ],
    ),
    "conv": (lambda *x: ref.conv(*x, padding=1, groups=2), [normal(2, 8, 12, 12), normal(6, 4, 3, 3)]),
    "dequantize": (lambda *x: ref.dequantize(*x, (7, 32)), [normal(70, 100, dtype="e2m3"), normal(10, 4)]),
    "atomic_add": (
        ref.atomic_add,
        [normal(9, 4, dtype="bf16"), np.arange(3000) % 8, normal(3000, 4, dtype="bf16")],
    ),
}


def assert_same_bounds(ours, theirs):
    np.testing.assert_allclose(ours.value, theirs.value, rtol=1e-10, atol=1e-13)
    np.testing.assert_allclose(ours.bound, theirs.bound, rtol=1e-6, atol=1e-300)


@pytest.mark.parametrize(("work", "inputs"), WORK.values(), ids=WORK)
def test_on_a_gpu(cupy, there, work, inputs):
    expected = work(*inputs)
    for arrays in (map(there, inputs), [there(inputs[0]), *inputs[1:]]):
        result = work(*arrays)
        assert result.device.kind == "gpu"
        assert_same_bounds(result, expected)


@pytest.mark.parametrize(
    "name", [name if name == "element-wise" else pytest.param(name, marks=pytest.mark.full) for name in WORK]
)
def test_a_gpus_kernels_on_the_host_device(monkeypatch, name):
    work, inputs = WORK[name]
    expected = work(*inputs)
    expected.bounds()
    monkeypatch.setattr(on_host, "evaluate", compiled.evaluate)
    monkeypatch.setattr(on_host, "reduce", compiled.reduce)
    result = work(*inputs)
    result.bounds()
    monkeypatch.undo()
    assert_same_bounds(result, expected)


@pytest.mark.parametrize(("work", "inputs"), WORK.values(), ids=WORK)
def test_in_small_tiles(monkeypatch, work, inputs):
    expected = work(*inputs)
    for module in (products, reductions, scatter, tiling):
        monkeypatch.setattr(
            module, "tile_size", lambda *_, size=512 if module is reductions else 4096, **__: size
        )
    monkeypatch.setattr(on_host, "_PIECE", 1000)
    assert_same_bounds(work(*inputs), expected)


@pytest.mark.parametrize(("work", "inputs"), WORK.values(), ids=WORK)
def test_no_array_waits_for_the_garbage_collector(work, inputs):
    """On a GPU its memory would be lost to the user's next kernel."""
    work(*inputs).bounds()
    gc.disable()
    tracemalloc.start()
    try:
        work(*inputs).bounds()
        arrays = tracemalloc.take_snapshot().filter_traces(
            [tracemalloc.DomainFilter(True, np.lib.tracemalloc_domain)]
        )
    finally:
        tracemalloc.stop()
        gc.enable()
    assert sum(each.size for each in arrays.traces) == 0


@pytest.mark.parametrize("name", DTYPES)
def test_every_code_is_widened_exactly(there, name):
    values = cast([1e-45, -1e-40, 3e38, np.nan, 0.1], name) if name in ("f32", "f64") else every_value(name)
    np.testing.assert_array_equal(hv.track(there(values))[::-1].value, cast(values)[::-1])


def test_packed_elements(device):
    packed = hv.from_packed(np.uint8([[0x21, 0x43], [0xF7, 0x09]]), "e2m1", (2, 4)).to(device)
    assert hv.track(packed).T.value.tolist() == [[0.5, 6], [1, -6], [1.5, -0.5], [2, 0]]


def test_a_large_product_sums_its_magnitudes_in_groups(monkeypatch, there):
    a, b = there(normal(20, 4099, dtype="f16", gain=0.02)), there(normal(4099, 30, dtype="f16"))
    plain = ref.matmul(a, b).bound
    monkeypatch.setattr(products, "_LARGE", 1)
    ratio = ref.matmul(a, b).bound / plain
    assert 1 <= ratio.min() <= ratio.max() < 4


LARGE = {
    "attention": (ref.attention, [(1, 1, 600, 128), (1, 1, 32768, 128), (1, 1, 32768, 128)]),
    "decoding": (ref.attention, [(2, 8, 1, 128), (2, 2, 65536, 128), (2, 2, 65536, 128)]),
    "matmul": (ref.matmul, [(8, 2**24), (2**24, 2)]),
    "wide matmul": (ref.matmul, [(4100, 4100), (4100, 4100), (4100,)]),
    "attention of computed inputs": (
        lambda *x: ref.attention(
            *((hv.track(each) * 0.9).astype("f16") for each in x), causal="bottom_right"
        ),
        [(1, 1, 300, 128), (1, 1, 32768, 128), (1, 1, 32768, 128)],
    ),
    "conv": (ref.conv, [(4, 256, 128, 128), (4, 256, 3, 3)]),
    "softmax": (ref.softmax, [(2**25,)]),
    "batch_norm": (lambda x: ref.batch_norm(x, eps=0), [(16, 2, 1024, 1024)]),
}


@pytest.mark.full
@pytest.mark.parametrize(("work", "shapes"), LARGE.values(), ids=LARGE)
def test_working_memory_stays_under_2_gib(request, device, there, work, shapes):
    row = normal(2**16 + 1, dtype="bf16")
    inputs = [there(np.resize(row, shape)) for shape in shapes]
    if device == "gpu":
        cupy = request.getfixturevalue("cupy")
        with cupy.cuda.using_allocator((pool := cupy.cuda.MemoryPool()).malloc):
            result = work(*inputs)
        # The pool never gives memory back, so it holds the peak and what fragments.
        working = pool.total_bytes() - pool.used_bytes()
    else:
        tracemalloc.start()
        result = work(*inputs)
        kept, peak = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        working = peak - kept
    print(f"{working / 2**20:.0f} MiB for {result}")  # Shown by -rP.
    assert working < 2**31
