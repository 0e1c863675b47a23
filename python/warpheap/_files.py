"""What the wheel takes from the package for CUDA C++."""

import functools
import hashlib
from pathlib import Path

_PACKAGE = Path(__file__).parent / "_package"

PROGRAM = _PACKAGE / "bin/warpheap"
INCLUDE = _PACKAGE / "include"
HOST_LIBRARY = _PACKAGE / "lib/warpheap/libwarpheap_host.so"


@functools.cache
def malloc_code() -> bytes:
    """A fatbin with `malloc` and `free`."""
    return (_PACKAGE / "lib/warpheap/malloc.fatbin").read_bytes()


@functools.cache
def device_code() -> bytes:
    """A fatbin with `warpheap_malloc` and its kin."""
    return (_PACKAGE / "lib/warpheap/device.fatbin").read_bytes()


@functools.cache
def fingerprint() -> str:
    """Names this build's device code, for the keys of caches."""
    headers = [header.read_bytes() for header in sorted(INCLUDE.iterdir())]
    return hashlib.sha256(b"".join([malloc_code(), device_code(), *headers])).hexdigest()[:32]
