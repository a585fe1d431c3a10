"""DLPack in both directions, for every format. NumPy's and CuPy's own converters refuse the narrow ones."""

from __future__ import annotations

import ctypes
from typing import Any

import numpy as np

from ..formats import FORMATS, DType, dtype_name, format_of
from ..runtime import Device, Memory, gpu, host
from .layouts import dense_strides
from .view import View

_HOST_DEVICES = (1, 3, 11)  # CPU, and memory pinned by CUDA or ROCm.
_GPU_DEVICES = (2, 10, 13)  # CUDA, ROCm and managed memory.
_INTEGER_CODES = {"i": 0, "u": 1, "b": 6}
_READ_ONLY, _ONE_TO_A_BYTE = 1, 4

_DTYPES: dict[tuple[int, int], DType] = {
    (format.dlpack_code, format.bits): format.dtype for format in FORMATS.values()
}
_DTYPES |= {
    (_INTEGER_CODES[kind], 8 * size): np.dtype(f"{kind}{size}") for kind in "iu" for size in (1, 2, 4, 8)
}
_DTYPES[_INTEGER_CODES["b"], 8] = np.dtype(bool)


class _Tensor(ctypes.Structure):
    _fields_ = (
        ("data", ctypes.c_size_t),
        ("device_type", ctypes.c_int32),
        ("device_id", ctypes.c_int32),
        ("ndim", ctypes.c_int32),
        ("code", ctypes.c_uint8),
        ("bits", ctypes.c_uint8),
        ("lanes", ctypes.c_uint16),
        ("shape", ctypes.POINTER(ctypes.c_int64)),
        ("strides", ctypes.POINTER(ctypes.c_int64)),
        ("byte_offset", ctypes.c_uint64),
    )


class _Versioned(ctypes.Structure):
    _fields_ = (
        ("version", ctypes.c_uint32 * 2),
        ("context", ctypes.c_void_p),
        ("deleter", ctypes.c_void_p),
        ("flags", ctypes.c_uint64),
        ("tensor", _Tensor),
    )


_capsule_name = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(("PyCapsule_GetName", ctypes.pythonapi))
_capsule_pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


def _open(capsule: object) -> tuple[_Tensor, _Versioned | None]:
    name = _capsule_name(capsule)
    pointer = _capsule_pointer(capsule, name)
    if name == b"dltensor":
        return _Tensor.from_address(pointer), None
    versioned = _Versioned.from_address(pointer)
    return versioned.tensor, versioned


def view_of_dlpack(array: Any) -> View:
    device_type, index = array.__dlpack_device__()
    device: Device = host
    stream = {}
    if device_type in _GPU_DEVICES:
        device = gpu(index)
        stream["stream"] = gpu(index).dlpack_stream
    elif device_type not in _HOST_DEVICES:
        raise ValueError(
            f"the array is on DLPack device type {int(device_type)}, but must be on the CPU, ROCm or CUDA"
        )
    try:
        capsule = array.__dlpack__(max_version=(1, 1), **stream)
    except TypeError:  # The protocol's way of saying that the producer is older than version 1.
        capsule = array.__dlpack__(**stream)

    tensor, versioned = _open(capsule)
    flags = versioned.flags if versioned else 0
    dtype = _DTYPES.get((tensor.code, tensor.bits))
    is_fp4_pair = (tensor.bits, tensor.lanes) == (4, 2)
    if dtype is None or not (tensor.lanes == 1 or is_fp4_pair):
        raise ValueError(
            f"unsupported DLPack type (code {tensor.code}, {tensor.bits} bits, {tensor.lanes} lanes); "
            f"use one of {', '.join(FORMATS)}, an integer type or bool"
        )
    bits = 8 if is_fp4_pair or (tensor.bits < 8 and flags & _ONE_TO_A_BYTE) else tensor.bits
    shape = tuple(tensor.shape[: tensor.ndim])
    strides = tensor.strides[: tensor.ndim] if tensor.strides else dense_strides(shape)
    # The capsule is never marked as consumed, so it frees the array itself when the memory is dropped.
    memory = Memory(device, capsule, writable=not flags & _READ_ONLY)
    view = View(
        memory,
        8 * (tensor.data + tensor.byte_offset),
        shape,
        tuple(bits * step for step in strides),
        dtype,
        bits,
    )
    return split_fp4_pairs(view) if is_fp4_pair else view


def split_fp4_pairs(pairs: View) -> View:
    """The elements of an array of fp4 pairs. They run along its contiguous axis, also after a transpose."""
    if not pairs.shape:
        return pairs._replace(shape=(2,), bit_strides=(4,), bits=4)
    axes = list(zip(pairs.shape, pairs.bit_strides, strict=True))
    contiguous = [axis for axis, (size, step) in enumerate(axes) if step == 8]
    if not contiguous and pairs.shape[-1] > 1:
        raise ValueError(
            f"packed fp4 with strides {pairs.strides} has no contiguous axis; make it contiguous"
        )
    axis = contiguous[-1] if contiguous else -1
    axes[axis] = (2 * pairs.shape[axis], 4)
    shape, bit_strides = zip(*axes, strict=True)
    return pairs._replace(shape=shape, bit_strides=bit_strides, bits=4)


def export(view: View, options: dict[str, Any]) -> object:
    """A capsule for `view`. NumPy or CuPy exports the bare codes, and we write the type over theirs."""
    lanes = 1
    if view.bits < 8:
        view, lanes = _as_fp4_pairs(view), 2
    with view.device.ordered():
        capsule = view.codes().__dlpack__(
            **{name: value for name, value in options.items() if value is not None}
        )
    tensor, versioned = _open(capsule)
    format = format_of(view.dtype)
    tensor.code = format.dlpack_code if format else _INTEGER_CODES[view.dtype.kind]
    if format and format.bits < 8:
        tensor.bits, tensor.lanes = format.bits, lanes
        if lanes == 1:
            if versioned is None:
                raise BufferError(
                    f"{format} stored one to a byte needs a consumer of DLPack 1.1; use to_bits()"
                )
            versioned.flags |= _ONE_TO_A_BYTE
    return capsule


def _as_fp4_pairs(view: View) -> View:
    whole_bytes = view.bit_address % 8 == 0 and all(step % 8 == 0 for step in view.bit_strides[:-1])
    if not (view.bits == 4 and whole_bytes and view.bit_strides[-1:] == (4,) and view.shape[-1] % 2 == 0):
        raise BufferError(
            f"cannot export packed {dtype_name(view.dtype)} of shape {view.shape}: DLPack's consumers "
            "take only fp4 in rows of whole bytes; use to_packed() or to_bits()"
        )
    return view._replace(
        shape=(*view.shape[:-1], view.shape[-1] // 2), bit_strides=(*view.bit_strides[:-1], 8), bits=8
    )
