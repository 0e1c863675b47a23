"""Links relocatable code with warpheap's, by nvJitLink."""

import contextlib
import ctypes
from collections.abc import Sequence

from cuda.bindings import nvjitlink
from cuda.core import Linker, LinkerOptions, ObjectCode

from . import _files, _native
from ._errors import CompileError, Unsupported

_ELF_MAGIC = b"\x7fELF"
# From Blackwell on, nvJitLink 12 rejects CUDA 13's machine code, or silently compiles the PTX instead.
_FIRST_TO_NEED_CUDA_13 = 100


def require_machine_code(architecture: int | str) -> None:
    """nvJitLink would assemble the PTX with no cap on registers, and callers of `malloc` count on one."""
    number, fatbin, has = int(str(architecture).rstrip("af")), _files.malloc_code(), ctypes.c_bool()
    _native.call("internal_has_machine_code", fatbin, len(fatbin), number, ctypes.byref(has))
    if not has:
        raise Unsupported(
            f"this wheel has no code for sm_{number}: build one with `cargo xtask wheel --architectures {number}`"
        )
    if number >= _FIRST_TO_NEED_CUDA_13 and nvjitlink.version()[0] < 13:
        raise Unsupported(f"sm_{number} needs CUDA 13: install warpheap[cu13], and your framework's build for CUDA 13")


def link(code: bytes, architecture: int | str, libraries: Sequence[str] = ()) -> bytes:
    """`code` is PTX, or a cubin that was compiled with `-rdc=true`. The result is a cubin."""
    require_machine_code(architecture)
    as_input = ObjectCode.from_cubin if code.startswith(_ELF_MAGIC) else ObjectCode.from_ptx
    inputs = [as_input(code), *map(ObjectCode.from_library, libraries)]
    calls = _native.read_code(code)
    # The device runtime's cudaMalloc ends in malloc.
    if (calls.uses_cuda_heap or libraries) and not calls.defines_malloc:
        inputs.append(ObjectCode.from_fatbin(_files.malloc_code(), name="warpheap malloc"))
    if b"warpheap_" in code:
        inputs.append(ObjectCode.from_fatbin(_files.device_code(), name="warpheap"))
    try:
        with contextlib.closing(Linker(*inputs, options=LinkerOptions(arch=f"sm_{architecture}"))) as linker:
            return bytes(linker.link("cubin").code)
    # cuda.core has no public class for these.
    except Exception as error:
        raise CompileError(f"the kernel does not link with warpheap: {error}") from error
