"""Compiles CUDA source to a relocatable cubin."""

import warnings
from collections.abc import Sequence
from typing import Any

from cuda import pathfinder
from cuda.bindings import nvrtc

from . import _files, _native
from ._errors import CompileError


def _call(name: str, *arguments: object) -> Any:
    status, *results = getattr(nvrtc, name)(*arguments)
    if status != nvrtc.nvrtcResult.NVRTC_SUCCESS:
        raise CompileError(f"{name} failed: {status.name}")
    return results[0] if results else None


def _output(kind: str, program: Any) -> bytes:
    data = bytearray(_call(f"nvrtcGet{kind}Size", program))
    _call(f"nvrtcGet{kind}", program, data)
    return bytes(data)


def compile(source: str, options: Sequence[str], names: Sequence[str]) -> tuple[bytes, dict[str, str]]:
    """Also returns the symbol of each name."""
    text = _native.c_string(source.removeprefix("\ufeff"), "the source")
    try:
        program = _call("nvrtcCreateProgram", text, b"source.cu", 0, [], [])
    except RuntimeError as error:
        raise CompileError("NVRTC cannot be loaded: install warpheap[cu13], or warpheap[cu12] for CUDA 12") from error
    toolkit = map(pathfinder.find_nvidia_header_directory, ["cudart", "cccl"])
    includes = [f"-I{folder}" for folder in [_files.INCLUDE, *toolkit] if folder]
    flags = [_native.c_string(flag, "an option") for flag in ["-rdc=true", *options, *includes]]
    try:
        for name in names:
            _call("nvrtcAddNameExpression", program, name.encode())
        (status,) = nvrtc.nvrtcCompileProgram(program, len(flags), flags)
        log = _output("ProgramLog", program).decode(errors="replace").strip("\0\n")
        if status != nvrtc.nvrtcResult.NVRTC_SUCCESS:
            raise CompileError(log or status.name)
        if log:
            warnings.warn(log, stacklevel=3)
        symbols = {name: _call("nvrtcGetLoweredName", program, name.encode()).decode() for name in names}
        return _output("CUBIN", program), symbols
    finally:
        nvrtc.nvrtcDestroyProgram(program)
