"""What GPU hardware this machine has, and which CuPy fits it, found without CuPy.

Run as a script it prints the fitting extra. The Makefile does that before anything is installed, so this
file uses only the standard library.
"""

from __future__ import annotations

import ctypes
import os
from contextlib import suppress
from pathlib import Path

EXTRAS = {
    "rocm5": "cupy-rocm-5-0",
    "rocm7": "cupy-rocm-7-0",
    "cuda12": "cupy-cuda12x",
    "cuda13": "cupy-cuda13x",
}

_DEVICES = Path("/dev")
_VENDORS = {
    "AMD": ("kfd", ("ROCR_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES", "CUDA_VISIBLE_DEVICES")),
    "NVIDIA": ("nvidia[0-9]*", ("CUDA_VISIBLE_DEVICES",)),
}


def gpu_vendor() -> str | None:
    """Who made the GPU that this process is meant to see, whether or not it works."""
    for vendor, (device_files, variables) in _VENDORS.items():
        hidden = any(os.environ.get(variable) in ("", "-1") for variable in variables)
        if not hidden and any(_DEVICES.glob(device_files)):
            return vendor
    return None


def platform_release() -> str | None:
    """The GPU's software, named as the extras are: `rocm7`, `cuda13`. Not every release has an extra."""
    vendor = gpu_vendor()
    with suppress(OSError, ValueError):
        if vendor == "AMD":
            version = Path(os.environ.get("ROCM_PATH", "/opt/rocm"), ".info/version").read_text()
            return f"rocm{int(version.split('.')[0])}"
        if vendor == "NVIDIA":
            driver = ctypes.c_int()
            ctypes.CDLL("libcuda.so.1").cuDriverGetVersion(ctypes.byref(driver))
            return f"cuda{min(driver.value // 1000, 13)}"  # A newer driver runs older toolkits.
    return None


def fitting_extra() -> str | None:
    release = platform_release()
    return release if release in EXTRAS else None


def cupy_advice() -> str:
    """How to get a CuPy that fits this machine."""
    if extra := fitting_extra():
        return f"this machine needs hipval's {extra} extra: pip install {EXTRAS[extra]}"
    if release := platform_release():
        return (
            f"PyPI has no CuPy wheel for {release}: build CuPy from source, or move to {' or '.join(EXTRAS)}"
        )
    wheels = ", ".join(f"{wheel} ({extra})" for extra, wheel in EXTRAS.items())
    return f"a GPU needs its driver, ROCm or CUDA, and one of {wheels}"


if __name__ == "__main__":
    print(fitting_extra() or "")
