"""What the hooks of `install` share: when they act, and how they check a framework."""

import contextlib
import contextvars
import functools
import importlib
import inspect
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

_is_active = contextvars.ContextVar("warpheap is active", default=True)


def is_active() -> bool:
    return _is_active.get()


@contextlib.contextmanager
def on_cuda_heap() -> Iterator[None]:
    """Kernels that this thread compiles inside stay on CUDA's heap, in spite of `install`.

    It is for kernels that share blocks with precompiled code. A kernel is compiled by its first
    launch, and stays on that heap.
    """
    token = _is_active.set(False)
    try:
        yield
    finally:
        _is_active.reset(token)


class Changed(Exception):
    """A framework lacks something private that the hooks need."""


def find(place: str, *parameters: str) -> Any:
    """Returns what is at "module:name.name", which must take these parameters first."""
    module, _, path = place.partition(":")
    try:
        found: Any = functools.reduce(getattr, filter(None, path.split(".")), importlib.import_module(module))
    except (ImportError, AttributeError) as error:
        raise Changed(f"it has no {place}") from error
    if parameters and tuple(inspect.signature(found).parameters)[: len(parameters)] != parameters:
        raise Changed(f"{place} has other parameters")
    return found


@dataclass(frozen=True)
class Change:
    """A value to set in a framework, once all its checks have passed."""

    owner: object
    name: str
    value: object

    def apply(self) -> None:
        setattr(self.owner, self.name, self.value)


def wrap(place: str, hook: Callable[..., Any], *parameters: str) -> Change:
    """Each call goes to `hook`, with the original function before its arguments."""
    original = find(place, *parameters)
    module, _, path = place.partition(":")
    owner, _, name = path.rpartition(".")

    @functools.wraps(original)
    def wrapped(*arguments: Any, **keywords: Any) -> Any:
        return hook(original, *arguments, **keywords)

    return Change(find(f"{module}:{owner}"), name, wrapped)
