"""CuPy's part of `install`.

A kernel that allocates is compiled with a mark among its options. The mark has it linked with
warpheap, and keeps it apart in CuPy's cache. Other kernels take the path that they always did.
"""

import inspect
import re
import types
from collections.abc import Callable
from typing import Any

from . import _files, _heap, _linking, _modules, _native
from ._policy import Change, find, is_active, wrap

_COMPILER = "cupy.cuda.compiler"
_MARK = "-DWARPHEAP_LINKED="
# Stands for the user's own -rdc, after which CuPy would link the result again.
_WITH_DEVICE_RUNTIME = "-DWARPHEAP_WITH_CUDADEVRT"
# It only saves a first compile. What counts is whether the machine code calls malloc or free.
_SEEMS_TO_ALLOCATE = re.compile(r"\b(malloc|free|cudaMalloc|cudaFree)\s*\(|warpheap\.cuh")


class _Allocates(Exception):
    """The code that CuPy was about to load uses CUDA's heap."""


def changes() -> list[Change]:
    function = find(f"{_COMPILER}:function")
    for name in ("_rdc_flags", "_get_cudadevrt_path", "function.Module.ptr", "function.Module.load"):
        find(f"{_COMPILER}:{name}")

    class Module(function.Module):  # type: ignore[name-defined, misc]
        def load(self, cubin: bytes) -> None:
            code = _native.read_code(_whole(cubin))
            if code.uses_cuda_heap and not code.defines_malloc and is_active():
                raise _Allocates
            super().load(cubin)
            if code.has_descriptor:
                _heap.attach(_modules.Loaded(self.ptr, False, code.may_recurse, owner=self))

    first = ("source", "options", "arch")
    with_our_module = types.SimpleNamespace(**{**vars(function), "Module": Module})
    return [
        Change(find(f"{_COMPILER}:"), "function", with_our_module),
        wrap(f"{_COMPILER}:_compile_with_cache_cuda", _compile_module, *first),
        wrap(f"{_COMPILER}:_compile_using_nvrtc_no_warning", _compile_by_nvrtc, *first),
        wrap(f"{_COMPILER}:compile_using_nvcc", _compile_by_nvcc, *first),
    ]


def _whole(code: bytes) -> bytes:
    """CuPy takes the last byte of NVRTC's output for the end of a string, and drops it."""
    return code + b"\0"


def _compile_module(original: Callable[..., Any], *arguments: Any, **keywords: Any) -> Any:
    call = inspect.signature(original).bind(*arguments, **keywords).arguments
    if not is_active() or call.get("to_ltoir"):
        return original(**call)
    if not _SEEMS_TO_ALLOCATE.search(call["source"]):
        try:
            return original(**call)
        except _Allocates:
            pass
    rdc_flags = find(f"{_COMPILER}:_rdc_flags")
    options = [_WITH_DEVICE_RUNTIME if flag in rdc_flags else flag for flag in call["options"]]
    return original(**{**call, "options": (*options, _MARK + _files.fingerprint())})


def _relocatable(options: tuple[str, ...]) -> tuple[str, ...] | None:
    """The options to compile with, if these have the mark."""
    if not any(flag.startswith(_MARK) for flag in options):
        return None
    return (*options, "-rdc=true", f"-I{_files.INCLUDE}")


def _link(code: bytes, options: tuple[str, ...], arch: str) -> bytes:
    wants_runtime = _WITH_DEVICE_RUNTIME in options
    libraries = [find(f"{_COMPILER}:_get_cudadevrt_path")()] if wants_runtime else []
    return _linking.link(_whole(code), arch, libraries)


def _compile_by_nvrtc(
    original: Callable[..., Any],
    source: str,
    options: tuple[str, ...] = (),
    arch: Any = None,
    *rest: Any,
    **keywords: Any,
) -> Any:
    relocatable = _relocatable(options)
    code, symbols = original(source, relocatable or options, arch, *rest, **keywords)
    return _link(code, options, arch) if relocatable else code, symbols


def _compile_by_nvcc(
    original: Callable[..., Any],
    source: str,
    options: tuple[str, ...] = (),
    arch: Any = None,
    *rest: Any,
    **keywords: Any,
) -> Any:
    # CuPy asks for PTX only to learn the compiler's version.
    relocatable = keywords.get("code_type") != "ptx" and _relocatable(options)
    code = original(source, relocatable or options, arch, *rest, **keywords)
    return _link(code, options, arch) if relocatable else code
