"""Sources, headers, errors and the cache."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from support import run_python

import hipval as hv

STORE = "__global__ void store(int* out) { *out = VALUE; }\n"


def stored(kernel):
    out = np.zeros(1, np.int32)
    kernel(1, 1, (out,))
    return out[0]


@pytest.fixture
def cache(tmp_path, monkeypatch):
    stored(
        hv.Kernel(STORE, "store", defines={"VALUE": 0})
    )  # Sets the device up, which caches things of its own.
    monkeypatch.setenv("HIPVAL_CACHE_DIR", str(tmp_path / "cache"))
    return tmp_path / "cache"


def test_a_compile_error_shows_the_users_file_and_line(tmp_path):
    file = tmp_path / 'a "b" é.hip'
    file.write_text("#include <hip/hip_runtime.h>\n\n__global__ void store(int* out) { *out = missing; }\n")
    with pytest.raises(hv.CompileError, match=r"\.hip[:(]3\b.*missing") as caught:
        stored(hv.Kernel.from_file(file, "store", defines={"A": 1, "B": 2}))
    assert str(tmp_path) in str(caught.value)


def test_an_unknown_kernel_name():
    with pytest.raises(hv.CompileError, match="stor did not compile"):
        stored(hv.Kernel(STORE, "stor", defines={"VALUE": 1}))


@pytest.mark.parametrize(
    "arguments", [{"name": "store); int x("}, {"defines": {"A B": 1}}, {"defines": {"VALUE": "1\n#error"}}]
)
def test_names_and_defines_cannot_add_code(arguments):
    with pytest.raises(ValueError, match="must be"):
        hv.Kernel(STORE, **{"name": "store", **arguments})


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "cp1252"])
def test_files_as_editors_save_them(tmp_path, encoding):
    file = tmp_path / "store.hip"
    file.write_bytes(f"// © Zoë\r\n#define VALUE \\\r\n 4\r\n{STORE}// no line end".encode(encoding))
    assert stored(hv.Kernel.from_file(file, "store")) == 4


def test_utf16_is_named_as_the_cause(tmp_path):
    (tmp_path / "store.hip").write_text(STORE, encoding="utf-16")
    with pytest.raises(ValueError, match=r"store\.hip holds NUL bytes, as UTF-16"):
        hv.Kernel.from_file(tmp_path / "store.hip", "store")


@pytest.mark.parametrize(
    "include",
    ['#include "outer.h"', "/* why */ # include <outer.h>", '#define HEADER "outer.h"\n#include HEADER'],
)
def test_a_changed_header_is_noticed_at_any_depth(tmp_path, include):
    (tmp_path / "my include").mkdir()
    (tmp_path / "outer.h").write_text("#include <inner.h>\n")
    (tmp_path / "store.hip").write_text(f"{include}\n{STORE}")
    for value in (1, 2):
        (tmp_path / "my include/inner.h").write_text(f"#define VALUE {value}\n")
        assert (
            stored(
                hv.Kernel.from_file(tmp_path / "store.hip", "store", options=["-I", tmp_path / "my include"])
            )
            == value
        )


def test_source_defines_and_options_are_all_in_the_key():
    for value in (5, 6):
        assert stored(hv.Kernel(STORE.replace("VALUE", str(value)), "store")) == value
        assert stored(hv.Kernel(STORE, "store", defines={"VALUE": value})) == value
        assert stored(hv.Kernel(STORE, "store", options=[f"-DVALUE={value}", "-O2", "-std=c++17"])) == value


def test_a_cached_kernel_is_not_built_again(cache):
    stored(hv.Kernel(STORE, "store", defines={"VALUE": 1}))
    files = {path: path.stat().st_ino for path in cache.iterdir()}
    assert stored(hv.Kernel(STORE, "store", defines={"VALUE": 1})) == 1
    assert len(files) == 2
    assert {path: path.stat().st_ino for path in cache.iterdir()} == files


@pytest.mark.parametrize("suffix", [".bin", ".entry"])
def test_a_damaged_entry_is_built_again(cache, suffix):
    kernel = hv.Kernel(STORE, "store", defines={"VALUE": 8})
    hv.runtime.select_device().toolchain.compile(kernel.source)
    (file,) = cache.glob(f"*{suffix}")
    file.write_bytes(file.read_bytes()[: file.stat().st_size - 8])
    assert stored(kernel) == 8


def test_a_cache_that_cannot_be_written(cache):
    cache.write_text("a file")
    with pytest.raises(RuntimeError, match="set HIPVAL_CACHE_DIR"):
        stored(hv.Kernel(STORE, "store", defines={"VALUE": 1}))


def test_many_processes_share_a_cold_cache(tmp_path):
    script = (
        "import hipval as hv; out = hv.Tensor(1, 'int32');"
        f"hv.Kernel({STORE!r}, 'store', defines=dict(VALUE=3))(1, 1, (out,)); print(out[0])"
    )
    with ThreadPoolExecutor(6) as pool:
        runs = list(pool.map(lambda _: run_python("-c", script, HIPVAL_CACHE_DIR=tmp_path), range(6)))
    assert [(run.stdout, run.stderr) for run in runs] == [("3\n", "")] * 6
    assert {path.suffix for path in tmp_path.iterdir()} == {".bin", ".entry"}
