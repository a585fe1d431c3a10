"""Compiles one file with hiprtc or NVRTC, whose interfaces differ only in their prefix.

This runs as a process of its own, on the standard library alone, because hiprtc kills its caller when it
meets a target that it does not know.

    rtc_worker.py LIBRARY PREFIX FILE NAME OUTPUT [OPTION ...]

It writes the code to OUTPUT, and prints the symbol of kernel NAME if the compiler can tell it.
"""

import ctypes
import os
import sys


def compile_file(library: str, prefix: str, file: str, name: str, output: str, *options: str) -> None:
    rtc = ctypes.CDLL(library)
    program = ctypes.c_void_p()

    def call(function: str, *arguments: object) -> int:
        return int(getattr(rtc, prefix + function)(*arguments))

    def fetch(what: str) -> bytes:
        size = ctypes.c_size_t()
        call(f"Get{what}Size", program, ctypes.byref(size))
        data = ctypes.create_string_buffer(size.value + 1)
        call(f"Get{what}", program, data)
        return data.raw[: size.value]

    with open(file, "rb") as source:  # noqa: PTH123 (importing pathlib would double the start-up time)
        call("CreateProgram", ctypes.byref(program), source.read(), b"unit.cpp", 0, None, None)
    expression = name.encode()
    call("AddNameExpression", program, expression)
    arguments = (ctypes.c_char_p * len(options))(*map(os.fsencode, options))
    if status := call("CompileProgram", program, len(options), arguments):
        sys.exit(fetch("ProgramLog").rstrip(b"\0").decode(errors="replace") or f"{prefix} error {status}")
    with open(output, "wb") as code:  # noqa: PTH123
        code.write(fetch("CUBIN" if prefix == "nvrtc" else "Code"))
    symbol = ctypes.c_char_p()
    if call("GetLoweredName", program, expression, ctypes.byref(symbol)) == 0 and symbol.value:
        print(symbol.value.decode())


if __name__ == "__main__":
    compile_file(*sys.argv[1:])
