"""How every kernel is compiled."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba

_Function = TypeVar("_Function", bound=Callable[..., Any])

# Serial and GIL-free: `parallel=True` aborts when two threads enter numba's workqueue layer.
# Without fastmath a sum has one order, so a pixel does not depend on the tile it falls in.
_OPTIONS: dict[str, Any] = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}


def kernel(function: _Function) -> _Function:
    """Compile a function that Python calls, on first use, and cache it on disk."""
    try:
        return cast(_Function, numba.njit(cache=True, **_OPTIONS)(function))
    except RuntimeError:  # no folder is writable
        return cast(_Function, numba.njit(**_OPTIONS)(function))


def helper(function: _Function) -> _Function:
    """Compile a function that only kernels call. It is cached as part of them."""
    options = {"no_cpython_wrapper": True, **_OPTIONS}
    return cast(_Function, numba.njit(**options)(function))


def inlined(function: _Function) -> _Function:
    """Compile a helper for inner loops. It makes no arrays, so it counts no references."""
    options = {"no_cpython_wrapper": True, "forceinline": True, "_nrt": False, **_OPTIONS}
    return cast(_Function, numba.njit(**options)(function))


def leaf(function: _Function) -> _Function:
    """Compile a helper that makes no arrays and keeps its own registers, outside its caller."""
    options = {"no_cpython_wrapper": True, "_nrt": False, **_OPTIONS}
    return cast(_Function, numba.njit(**options)(function))
