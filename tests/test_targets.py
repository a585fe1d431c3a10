"""Kernels compile for AMD and NVIDIA with no GPU, by the path that a launch takes, and as meant."""

import importlib.util
import os
import re
import subprocess

import numpy as np
import pytest
from support import KERNELS, ROOT, broken_copy, require, run_python
from toolchains import compiler, disassembly, library, tool

import hipval as hv
from hipval.cli import main
from hipval.formula import hip_source, on_host
from hipval.suite.case import suite_kernel
from hipval.suite.catalog import shipped_kernels

QUICK = [("HIPRTC5", "gfx90a"), ("HIPRTC6", "gfx942"), ("NVRTC", "sm_90")]
OTHERS = [
    ("HIPRTC5", "gfx906"),
    ("HIPRTC5", "gfx1030"),
    ("HIPRTC6", "gfx90a:sramecc+:xnack-"),
    ("HIPRTC6", "gfx1100"),
]
OTHERS += [("HIPRTC6", "gfx1201"), ("CLANG", "gfx950"), ("NVRTC", "sm_75"), ("NVRTC", "sm_80")]
TARGETS = [*QUICK, *(pytest.param(*target, marks=pytest.mark.full) for target in OTHERS)]

EXAMPLES = sorted(ROOT.glob("examples/*.hip"))
SHIPPED = shipped_kernels() | {path.name: hv.Kernel.from_file(path, path.stem) for path in EXAMPLES}
USERS = {
    f"{file}: {name}": hv.Kernel.from_file(KERNELS / f"{file}.hip", name)
    for file, name in [
        ("waves", "staging::reverse<double>"),
        ("numbers", "library<float>"),
        ("numbers", "arithmetic<_Float16>"),
        ("numbers", "arithmetic<__hip_bfloat16>"),
        ("atomics", "count_in_shared<__hip_bfloat16>"),
    ]
}


# One of each source file is enough for every change. `make test-full` compiles them all.
SAMPLES = [
    "dequantize, MXFP4",
    "atomic add, bf16",
    "compare, tolerance",
    "gather",
    "formula, product",
    "example matmul",
]
EVERY_PAIR = [
    pytest.param(*target, kernel, marks=[] if target in QUICK and kernel in SAMPLES else pytest.mark.full)
    for target in QUICK + OTHERS
    for kernel in SHIPPED | USERS
]


@pytest.fixture
def resources_of():
    require(
        importlib.util.find_spec("elftools") and importlib.util.find_spec("msgpack"),
        "needs pyelftools and msgpack",
    )
    return importlib.import_module("hipval.runtime.resources").resources_of


@pytest.mark.parametrize(("name", "target", "kernel"), EVERY_PAIR)
def test_it_compiles_keeps_subnormals_and_does_not_spill(resources_of, name, target, kernel):
    binary = compiler(name, target).compile((SHIPPED | USERS)[kernel].source)
    code, needs = binary.path.read_bytes(), resources_of(binary)
    assert (code[:4], int.from_bytes(code[18:20], "little")) == (b"\x7fELF", 190 if name == "NVRTC" else 224)
    assert needs.wave_size == (64 if target.startswith("gfx9") else 32)
    assert needs.shared_bytes <= 48 * 1024
    if name != "NVRTC":
        assert needs.keeps_subnormals
    if kernel in SHIPPED and name == "NVRTC":
        assert "SpillRefill" not in disassembly(binary)
    elif kernel in SHIPPED:
        assert (needs.spills, needs.scratch_bytes) == (0, 0)


@pytest.mark.parametrize(("name", "target"), TARGETS)
def test_float32_arithmetic_keeps_subnormals(resources_of, name, target):
    source = "__global__ void scale(float* x) { x[0] *= x[1]; }"
    flush = "--ftz=true" if name == "NVRTC" else "-fcuda-flush-denormals-to-zero"
    for options in ([], [flush]):
        binary = compiler(name, target).compile(hv.Kernel(source, "scale", options=options).source)
        keeps = (
            ".FTZ" not in disassembly(binary) if name == "NVRTC" else resources_of(binary).keeps_subnormals
        )
        assert keeps == (not options)


@pytest.mark.parametrize(("name", "target"), TARGETS)
@pytest.mark.parametrize(
    ("kernel", "access"),
    [
        ("dequantize, MXFP4", "store"),
        ("dequantize, MXFP6", "store"),
        ("dequantize, MXFP8", "store"),
        ("compare, tolerance", "load"),
        ("compare, same bits", "load"),
    ],
)
def test_the_fast_paths_move_16_bytes_at_a_time(name, target, kernel, access):
    # An address that the kernel works out from an integer is a flat one.
    on_amd, on_nvidia = (
        rf"(global|flat)_{access}_(dwordx4|b128)",
        rf"\b{'LD' if access == 'load' else 'ST'}G?\.E\.128",
    )
    code = disassembly(compiler(name, target).compile(SHIPPED[kernel].source))
    assert len(re.findall(on_nvidia if name == "NVRTC" else on_amd, code)) >= 2


@pytest.mark.parametrize(("name", "target"), QUICK[:2])
def test_a_wave_of_64_is_counted_whole(name, target):
    source = """#include "platform.h"
    using namespace hipval;
    __global__ void lanes(u64* out) {
        out[wave::lane()] = wave::ballot(wave::active(), out[threadIdx.x] > 0);
    }"""
    code = disassembly(compiler(name, target).compile(hv.Kernel(source, "lanes").source))
    assert "v_mbcnt_hi" in code
    # Both halves of the vote reach the registers that are stored.
    assert re.search(r"v_mov_b32\w* v\d+, (vcc_hi|s\d*[13579]\b)|v_mov_b64|v_pk_mov_b32", code)


@pytest.mark.full
@pytest.mark.parametrize(
    ("change", "status", "sign"),
    [
        (("runtime/rtc.py", '"-O3"]', '"-O3", "-fcuda-flush-denormals-to-zero"]'), 0, "flushes subnormals"),
        (
            ("kernels/dequantize.hip", "*runs.scale_of(scales, item, element)", "__ldcs(scales)"),
            1,
            "__ldcs",
        ),
    ],
    ids=["flushed subnormals", "a CUDA-only intrinsic"],
)
def test_a_fault_that_only_amd_has_is_found(tmp_path, resources_of, change, status, sign):
    broken_copy(tmp_path, *change)
    kernel = SHIPPED["dequantize, MXFP4"].source
    arguments = [
        "hipval/kernels/dequantize.hip",
        "--kernel",
        kernel.name,
        "--arch",
        "gfx942",
        "--compiler",
        library("HIPRTC6"),
    ]
    done, sound = (run_python("-m", "hipval", "compile", *arguments, root=root) for root in (tmp_path, ROOT))
    assert (done.returncode, sign in done.stdout, sound.returncode, sign in sound.stdout) == (
        status,
        True,
        0,
        False,
    )


def test_the_catalog_has_every_kernel_and_every_operation_of_a_formula(monkeypatch):
    sources = {kernel.source.path for kernel in SHIPPED.values()}
    assert set((ROOT / "hipval").rglob("*.hip")) <= sources

    covered, programs = "".join(kernel.source.text for kernel in SHIPPED.values()), set()
    plan = on_host._plan
    monkeypatch.setattr(on_host, "_plan", lambda program: programs.add(program) or plan(program))
    x = hv.random((1, 1, 300, 8), "f16", seed=0)
    hv.ref.attention(x, x, x, causal=True, softcap=3, return_lse=True)
    hv.ref.layer_norm(hv.ref.gelu(x), eps=0, axis=2)
    hv.ref.atomic_add(np.zeros(3), [0], [1.0])
    called = {symbol.name for program in programs for symbol in program.operations} - {
        "leaf",
        "constant",
        "view",
    }
    assert {name for name in called - set(hip_source._EXPRESSIONS) if f"= {name}(" not in covered} == set()


@pytest.mark.parametrize(("name", "target"), QUICK)
def test_parameter_types_are_read_from_any_compiler(name, target):
    binary = compiler(name, target).compile(hv.Kernel.from_file(KERNELS / "parameters.hip", "scalars").source)
    assert ", ".join(map(str, binary.parameters)) == (
        "pointer to f64, int8, uint32, int64, f32, f64, bool, f16, bf16, uint8, "
        "struct of 8 bytes, pointer to f32"
    )


@pytest.mark.parametrize(
    ("name", "target", "hip_type", "path", "instruction"),
    [
        ("HIPRTC5", "gfx90a", "__half", "native", "global_atomic_pk_add_f16"),
        ("HIPRTC5", "gfx90a", "hip_bfloat16", "native", None),
        ("HIPRTC6", "gfx942", "__half", "native", "global_atomic_pk_add_f16"),
        ("HIPRTC6", "gfx942", "hip_bfloat16", "native", "global_atomic_pk_add_bf16"),
        ("HIPRTC6", "gfx942", "hip_bfloat16", "cas", None),
        ("HIPRTC6", "gfx1201", "hip_bfloat16", "native", "global_atomic_pk_add_bf16"),
        ("HIPRTC6", "gfx1100", "__half", "native", None),
        ("HIPRTC5", "gfx906", "__half", "native", None),
        ("HIPRTC5", "gfx1030", "__half", "native", None),
        ("CLANG", "gfx950", "__half", "native", "global_atomic_pk_add_f16"),
        ("CLANG", "gfx950", "hip_bfloat16", "native", "global_atomic_pk_add_bf16"),
    ],
)
def test_packed_atomics_are_used_where_the_target_has_them(name, target, hip_type, path, instruction):
    kernel = suite_kernel("header_add", hip_type, HIPVAL_ATOMIC_PATH=path)
    words = disassembly(compiler(name, target).compile(kernel.source)).split()
    assert {word for word in words if "atomic_pk_add" in word} == ({instruction} if instruction else set())


@pytest.mark.parametrize(("name", "target"), QUICK)
def test_an_error_shows_the_users_line(name, target):
    kernel = hv.Kernel("\n\n__global__ void broken() { missing(); }", "broken", path="/kernels/broken.hip")
    with pytest.raises(hv.CompileError, match=r"/kernels/broken\.hip[:(]3\b"):
        compiler(name, target).compile(kernel.source)


USER_FILE = """// __global__ void commented_out() {}
#include "size.h"
template <class T> __global__ void fill(T* x) { *x = VALUE; }
extern "C" __global__ void __launch_bounds__((SIZE)) reverse(float* x) {
    __shared__ float tile[SIZE];
    tile[threadIdx.x] = x[threadIdx.x];
    __syncthreads();
    x[threadIdx.x] = tile[SIZE - 1 - threadIdx.x];
}
__global__ void __launch_bounds__(1024) crowded(float* x) {
    float kept[200];
    volatile float* const own = x + threadIdx.x;
#pragma unroll
    for (int at = 0; at < 200; ++at) kept[at] = own[at * 1024];
#pragma unroll
    for (int at = 0; at < 200; ++at) own[at * 1024] = kept[199 - at];
}
"""


@pytest.fixture
def compile_command(tmp_path, capsys, resources_of):
    (tmp_path / "include").mkdir()
    (tmp_path / "include/size.h").write_text("#define SIZE 192")
    (tmp_path / "my kernels.hip").write_text(USER_FILE, encoding="utf-8-sig", newline="\r\n")

    def run(*arguments):
        status = main(
            [
                "compile",
                str(tmp_path / "my kernels.hip"),
                f"-I{tmp_path}/include",
                "-DVALUE=3",
                *map(str, arguments),
            ]
        )
        printed = capsys.readouterr()
        return status, printed.out + printed.err

    return run


@pytest.mark.parametrize(("name", "target"), QUICK)
def test_the_command_shows_what_each_kernel_of_a_file_needs(compile_command, name, target):
    status, printed = compile_command("--arch", target, "--compiler", library(name))
    header, *rows = (line.split() for line in printed.strip().splitlines()[1:])
    table = {row[0]: dict(zip(header, row, strict=True)) for row in rows}
    assert (status, list(table)) == (0, ["reverse", "crowded"])
    # NVIDIA keeps 1 KiB of each block for itself.
    assert int(table["reverse"]["Shared"]) == 4 * 192 + 1024 * (name == "NVRTC")
    assert int(table["reverse"]["Registers"]) < 20 < 60 < int(table["crowded"]["Registers"])
    assert int(table["crowded"]["Scratch"]) > int(table["reverse"]["Scratch"]) == 0
    assert name == "NVRTC" or int(table["crowded"]["Spills"]) > int(table["reverse"]["Spills"]) == 0


def test_the_command_finds_the_installed_compiler(compile_command, monkeypatch, device):
    if device == "gpu":
        pytest.skip("a GPU's own compiler comes first")
    monkeypatch.setenv("ROCM_PATH", str(library("HIPRTC6").parent.parent))
    status, printed = compile_command(
        "--arch", "gfx942", "gfx1100", "--kernel", "fill<double>", "--option=-fcuda-flush-denormals-to-zero"
    )
    assert (status, printed.count("libhiprtc.so.6"), printed.count("flushes subnormals")) == (0, 2, 2)


def test_a_target_that_kills_the_compiler_is_an_error_and_the_next_is_still_tried(compile_command):
    status, printed = compile_command("--arch", "gfx942", "gfx90a", "--compiler", library("HIPRTC5"))
    assert (status, printed.count("  did not compile"), printed.count("target that it does not know")) == (
        1,
        2,
        1,
    )
    assert re.search(r"gfx90a\n.*\nreverse +\d", printed)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--arch", "mi300"], "'mi300', but must be one such as gfx942"),
        (["--arch", "gfx942", "--compiler", "nowhere.so"], "'nowhere.so', but must be the file"),
        (["--arch", "gfx942", "--compiler", __file__, "--kernel", "a;b"], "must be a C++ name"),
    ],
)
def test_bad_options(compile_command, arguments, message):
    status, printed = compile_command(*arguments)
    assert status == 2
    assert message in printed


def test_a_file_of_templates_needs_an_instance(capsys):
    assert (
        main(
            [
                "compile",
                str(ROOT / "hipval/kernels/suite/matmul.hip"),
                "--arch",
                "gfx942",
                "--compiler",
                __file__,
            ]
        )
        == 2
    )
    assert "--kernel 'matmul<float>'" in capsys.readouterr().err


def test_the_header_compiles_in_an_ordinary_hipcc_build(tmp_path):
    (tmp_path / "program.hip").write_text(
        """#include <hip/hip_runtime.h>
        #include <hip/hip_fp16.h>
        #include <hip/hip_bfloat16.h>
        #include <atomic_add.h>
        __global__ void add(__half* a, hip_bfloat16* b, _Float16* c) {
            hipval::atomic_add(a, threadIdx.x, 9, 1.0f);
            hipval::atomic_add(b, threadIdx.x, 9, *b);
            hipval::atomic_add(c, threadIdx.x, 9, 1.0f);
        }"""
    )
    command = [
        tool("hipcc"),
        "-std=c++17",
        "--offload-arch=gfx90a",
        f"-I{hv.get_include()}",
        "-c",
        "program.hip",
    ]
    done = subprocess.run(
        command, cwd=tmp_path, env=os.environ | {"HIP_PLATFORM": "amd"}, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
