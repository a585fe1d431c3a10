"""`hipval check` and `hipval doctor`, and the proof that broken kernels fail the check."""

import json
import os
import re
from importlib import metadata
from types import SimpleNamespace
from xml.etree import ElementTree

import pytest
from support import broken_copy, run_python

from hipval.cli import main
from hipval.runtime import machine
from hipval.runtime.setup_problems import setup_problems

HIDE_CUPY = (
    "import sys; sys.modules['cupy'] = None; from hipval.runtime import machine; from hipval.cli import main"
)


def check_broken(tmp_path, file, old, new, *arguments):
    """Runs the check on a copy of hipval with one change to a kernel."""
    broken_copy(tmp_path, f"kernels/{file}", old, new)
    return run_python("-m", "hipval", "check", *arguments, root=tmp_path, HIPVAL_CACHE_DIR=tmp_path / "cache")


def test_check_prints_a_table_and_writes_files_for_ci(tmp_path, capsys, device):
    junit, results = tmp_path / "new/junit.xml", tmp_path / "results.json"
    assert main(["check", "-k", "rocSPARSE", "--junit", str(junit), "--json", str(results)]) == 0
    printed = capsys.readouterr()
    assert f"Device:   {device}" in printed.out
    assert printed.out.endswith("60 passed, 0 failed\n")
    assert printed.err == "." * 60 + " 60/60\n"
    suite = ElementTree.parse(junit).find("testsuite")
    assert (suite.get("tests"), suite.get("failures"), len(suite.findall("testcase"))) == ("60", "0", 60)
    stored = json.loads(results.read_text())
    assert (stored["passed"], len(stored["cases"])) == (True, 60)
    assert {report["device"] for case in stored["cases"] for report in case["reports"]} == {stored["device"]}


BROKEN = {
    "a plain += for the atomic": (
        "atomic_add.h",
        "    u16* const codes = reinterpret_cast<u16*>(array);",
        "    return array[index] += value;\n    u16* const codes = nullptr;",
        "racing blocks",
    ),
    "+0 added to the neighbour": (
        "atomic_add.h",
        "minus_zero = 0x8000",
        "minus_zero = 0",
        "every neighbour: f16, packed",
    ),
    "a NaN neighbour rewritten": (
        "atomic_add.h",
        "may_hold_nan = true",
        "may_hold_nan = false",
        "every neighbour: bf16, packed",
    ),
    "a table that is not added up": (
        "block_sums.h",
        "if (keys[slot] != vacant)",
        "if (keys[slot] != vacant && slot > 8)",
        "exact sums: f16, uniform",
    ),
    "a window that is one short": (
        "block_sums.h",
        "- first < size;",
        "- first < size - 1;",
        "exact sums: bf16, crowded",
    ),
    "e8m0 code 0 as zero": ("formats.h", "<< 23, 1u << 22", "<< 23, 0u", "code: e2m1 x e8m0 to f32"),
    "a quantize that does not saturate": (
        "scaling.h",
        "smaller(quotient, bit_cast<u32>(float(element.max)))",
        "quotient",
        "quantize: MXFP4",
    ),
    "swapped nibbles": (
        "dequantize.hip",
        "codes[turn].code(element)",
        "codes[turn].code(element ^ 1)",
        "random: MXFP4",
    ),
    "a dropped last term": (
        "suite/matmul.hip",
        "start + x < depth",
        "start + x < depth - 1",
        "large: bf16, 130",
    ),
    "a causal mask off by one": ("suite/attention.hip", "key > query", "key > query + 1", "large: bf16, 257"),
}


@pytest.mark.parametrize("fault", BROKEN)
def test_a_broken_kernel_fails_the_check(tmp_path, fault):
    *change, cases = BROKEN[fault]
    done = check_broken(tmp_path, *change, "-k", cases, "--junit", "junit.xml")
    assert done.returncode == 1, done.stdout + done.stderr
    assert "elements are wrong" in done.stdout
    assert "elements are wrong" in ElementTree.parse(tmp_path / "junit.xml").find(".//failure").text


@pytest.mark.full
def test_a_wave_size_that_is_fixed_at_32_fails_the_check(tmp_path, on_host):
    broken_copy(tmp_path, "kernels/atomic_add.h", "const u64 waiting =", "const u32 waiting =")
    statuses = [
        run_python(
            "-m", "hipval", "check", "-k", "bf16, cas", root=tmp_path, HIPVAL_WAVE_SIZE=size
        ).returncode
        for size in (32, 64)
    ]
    assert statuses == [0, 1]


def test_a_kernel_that_does_not_compile_means_the_check_could_not_run(tmp_path):
    done = check_broken(tmp_path, "suite/matmul.hip", "float sum", "flaot sum", "-k", "large: f32, 130")
    assert done.returncode == 2
    assert "matmul.hip" in done.stdout


@pytest.mark.parametrize(
    ("arguments", "message"), [(["-k", "nothing such"], "the groups are"), (["--json", "."], "is a folder")]
)
def test_bad_options(capsys, arguments, message):
    assert main(["check", *arguments]) == 2
    assert message in capsys.readouterr().err


def test_a_bad_device_variable(monkeypatch, capsys):
    monkeypatch.setenv("HIPVAL_DEVICE", "cpu")
    assert main(["check"]) == 2
    assert "HIPVAL_DEVICE is 'cpu', but must be one of auto, gpu, host" in capsys.readouterr().err


def on_machine(tmp_path, device_files, *arguments, **environment):
    """Runs a command as if there were no CuPy, and /dev held only these files."""
    for name in device_files:
        (tmp_path / name).touch()
    script = (
        f"{HIDE_CUPY}; machine.DEVICES = machine.Path({str(tmp_path)!r}); sys.exit(main({list(arguments)}))"
    )
    return run_python("-c", script, **{"HIPVAL_DEVICE": "auto", "ROCM_PATH": tmp_path, **environment})


def test_a_gpu_that_was_asked_for_is_never_replaced_by_the_cpu(tmp_path):
    done = on_machine(tmp_path, [], "check", "--device", "gpu")
    assert (done.returncode, done.stdout) == (2, "")
    assert "no GPU was found" in done.stderr


@pytest.mark.parametrize(
    ("release", "advice"),
    [
        ("7.0.1-42", "rocm7 extra: pip install cupy-rocm-7-0"),
        ("5.7.0", "cupy-rocm-5-0"),
        ("6.3.3", "no CuPy wheel for rocm6"),
    ],
)
@pytest.mark.parametrize("command", ["check", "doctor"])
def test_a_gpu_that_cannot_be_used_is_an_error_with_the_fix(tmp_path, command, release, advice):
    (tmp_path / ".info").mkdir()
    (tmp_path / ".info/version").write_text(release)
    done = on_machine(tmp_path, ["kfd"], command)
    assert done.returncode == 2
    for text in ("AMD GPU cannot be used", advice, "--device host"):
        assert text in done.stdout + done.stderr


@pytest.mark.parametrize(
    ("device_files", "environment"), [([], {}), (["nvidia0"], {"CUDA_VISIBLE_DEVICES": ""})]
)
def test_with_no_gpu_in_sight_auto_is_the_host(tmp_path, device_files, environment):
    done = on_machine(tmp_path, device_files, "doctor", **environment)
    assert done.returncode == 0
    assert "ran on host" in done.stdout


@pytest.mark.parametrize(
    ("environment", "vendor"),
    [
        ({"HIP_VISIBLE_DEVICES": "0", "CUDA_VISIBLE_DEVICES": ""}, "AMD"),
        ({"CUDA_VISIBLE_DEVICES": "-1"}, None),
        ({"HIP_VISIBLE_DEVICES": "", "CUDA_VISIBLE_DEVICES": "0"}, None),
        ({"ROCR_VISIBLE_DEVICES": "", "HIP_VISIBLE_DEVICES": "0"}, None),
    ],
)
def test_the_variables_that_hide_an_amd_gpu(amd_machine, monkeypatch, environment, vendor):
    for name, value in environment.items():
        monkeypatch.setenv(name, value)
    assert machine.gpu_vendor() == vendor


@pytest.fixture
def amd_machine(tmp_path, monkeypatch):
    """One with ROCm 7 and its CuPy, and nothing wrong."""
    for name in ("kfd", "dri/renderD128", ".info/version", "bin/hipcc"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text("7.0.2")
        (tmp_path / name).chmod(0o755)
    for name in ("ROCR", "HIP", "CUDA"):
        monkeypatch.delenv(f"{name}_VISIBLE_DEVICES", raising=False)
    monkeypatch.setattr(machine, "DEVICES", tmp_path)
    monkeypatch.setenv("ROCM_PATH", str(tmp_path))
    monkeypatch.setenv("PATH", str(tmp_path / "bin"))
    install(monkeypatch, "cupy_rocm_7_0")
    return tmp_path


def install(monkeypatch, *wheels):
    packages = [SimpleNamespace(name=name, version="13.3.0" if "5" in name else "14.2.0") for name in wheels]
    monkeypatch.setattr(metadata, "distributions", lambda: packages)


SET_UPS = {
    "the wheel of another ROCm": (
        lambda folder, patch: install(patch, "cupy-rocm-5-0"),
        "cupy-rocm-5-0 does not fit.*pip install cupy-rocm-7-0",
    ),
    "a CUDA wheel": (lambda folder, patch: install(patch, "cupy-cuda12x"), "cupy-cuda12x does not fit"),
    "two wheels": (
        lambda folder, patch: install(patch, "cupy-rocm-7-0", "cupy-cuda12x"),
        "pip uninstall cupy-cuda12x cupy-rocm-7-0",
    ),
    "no wheel": (lambda folder, patch: install(patch), "not installed.*pip install cupy-rocm-7-0"),
    "ROCm 6": (
        lambda folder, patch: (folder / ".info/version").write_text("6.4.1"),
        "no CuPy wheel for rocm6: build CuPy from source",
    ),
    "no access": (
        lambda folder, patch: patch.setattr(os, "access", lambda path, _: "kfd" not in str(path)),
        "/dev/kfd.*usermod -aG render",
    ),
    "no render node": (lambda folder, patch: (folder / "dri/renderD128").unlink(), "--device=/dev/dri"),
    "no hipcc": (lambda folder, patch: (folder / "bin/hipcc").unlink(), "hipcc.*export PATH="),
}


@pytest.mark.parametrize(("spoil", "fix"), SET_UPS.values(), ids=SET_UPS)
def test_doctor_names_a_broken_set_up_and_its_fix(amd_machine, monkeypatch, capsys, spoil, fix):
    def problems():
        main(["doctor", "--device", "host"])
        return re.findall(r"^Problem: +(.*)", capsys.readouterr().out, re.MULTILINE)

    assert problems() == []
    spoil(amd_machine, monkeypatch)
    (problem,) = problems()
    assert re.search(fix, problem)


def test_a_cupy_that_was_built_from_source_fits_any_rocm(amd_machine, monkeypatch):
    (amd_machine / ".info/version").write_text("6.4.1")
    install(monkeypatch, "cupy")
    assert list(setup_problems()) == []


def test_doctor(capsys, device):
    assert main(["doctor"]) == 0
    assert f"ran on {device}" in capsys.readouterr().out


def test_doctor_says_to_install_a_compiler(monkeypatch, capsys):
    monkeypatch.setenv("CXX", "no-such-compiler")
    assert main(["doctor", "--device", "host"]) == 2
    assert "apt install g++" in capsys.readouterr().out
