"""The part of `install` for numba-cuda and numba-cuda-mlir, which have one linker's code."""

import hashlib
import os
import warnings
from collections.abc import Callable
from typing import Any

from . import _files, _native, _numba_link, _numba_runtime
from ._policy import Change, Changed, find, is_active, wrap

Original = Callable[..., Any]

# The names of the precompiled inputs that any link has had, by their code's hash. numba-cuda-mlir
# copies a link's inputs without their names.
_precompiled: dict[bytes, str] = {}


def changes_to_numba_cuda() -> list[Change]:
    driver = "numba.cuda.cudadrv.driver"
    return [
        *_changes_to_linker(driver),
        wrap(f"{driver}:load_module_image", _load, "context", "object_code", "setup_callbacks"),
        wrap("numba.cuda.dispatcher:CUDACache._index_key", _cache_key, "self", "sig", "codegen"),
        *_numba_runtime.changes(),
    ]


def changes_to_numba_cuda_mlir() -> list[Change]:
    dispatcher = "numba_cuda_mlir.descriptor:MLIRDispatcher"
    find(f"{dispatcher}._propagate_compile_callbacks", "self", "metadata")
    return [
        *_changes_to_linker("numba_cuda_mlir.numba_cuda.cudadrv.driver"),
        wrap(f"{dispatcher}._compile_impl", _compile_for_launch, "self", "args"),
        wrap("numba_cuda_mlir.caching:MLIRCache._index_key", _cache_key, "self", "sig", "codegen"),
    ]


def _changes_to_linker(driver: str) -> list[Change]:
    find(f"{driver}:_Linker.add_fatbin", "self", "fatbin", "name")
    if "_object_codes" not in find(f"{driver}:_Linker.complete").__code__.co_names:
        raise Changed("its linker has no _object_codes")
    return [
        wrap(f"{driver}:_Linker.add_file_guess_ext", _add_file, "self", "path_or_code"),
        wrap(f"{driver}:_Linker.complete", _complete, "self"),
    ]


def _cache_key(original: Original, *arguments: Any) -> Any:
    key = original(*arguments)
    return (*key, "warpheap", _files.fingerprint()) if is_active() else key


def _hash(item: Any) -> bytes:
    code = item.code
    return hashlib.sha256(code.encode() if isinstance(code, str) else code).digest()


def _add_file(original: Original, linker: Any, file: Any, *rest: Any, **keywords: Any) -> Any:
    before = len(linker._object_codes)
    result = original(linker, file, *rest, **keywords)
    name = os.path.basename(file) if isinstance(file, str) else file.name
    is_source = name.endswith(".cu") or getattr(file, "kind", None) == "cu"
    if not is_source and name not in ("libcudadevrt.a", *_numba_link.NAMES):
        _precompiled.update((_hash(item), name) for item in linker._object_codes[before:])
    return result


def _seems_to_allocate(item: Any) -> bool:
    """It only saves a first link. What counts is whether the machine code calls malloc or free."""
    return bool(item.name == "nrt.cu" or item.code_type == "ptx" and b"malloc" in item.code)


def _complete(original: Original, linker: Any) -> Any:
    inputs = linker._object_codes
    if not is_active() or any(item.code == _files.malloc_code() for item in inputs):
        return original(linker)
    precompiled = sorted({_precompiled[it] for it in map(_hash, inputs) if it in _precompiled})
    if precompiled or not any(map(_seems_to_allocate, inputs)):
        linked = original(linker)
        code = _native.read_code(linked.code)
        if not code.uses_cuda_heap or code.defines_malloc:
            return linked
        if precompiled:
            warnings.warn(
                f"a kernel that links {' and '.join(precompiled)} stays on CUDA's heap, since it "
                "may share blocks with precompiled code: if it does not, add MALLOC from "
                "warpheap.numba_cuda or warpheap.numba_cuda_mlir to its link=",
                RuntimeWarning,
                stacklevel=1,
            )
            return linked
    linker.add_fatbin(_files.malloc_code(), _numba_link.MALLOC_NAME)
    return original(linker)


def _load(
    original: Original,
    context: Any,
    object_code: Any,
    setup_callbacks: Any = None,
    teardown_callbacks: Any = None,
) -> Any:
    # Here and not by a callback, which Numba does not run for a kernel from its cache.
    if _numba_link.DESCRIPTOR in object_code.code:
        _numba_link.attach(object_code)
        teardown_callbacks = [*(teardown_callbacks or ()), _numba_link.forget]
    return original(context, object_code, setup_callbacks, teardown_callbacks)


def _compile_for_launch(original: Original, dispatcher: Any, *rest: Any, **keywords: Any) -> Any:
    result = original(dispatcher, *rest, **keywords)
    if _numba_link.DESCRIPTOR in result[0]:
        dispatcher._propagate_compile_callbacks({"setup_callbacks": [_numba_link.attach_for_good]})
    return result
