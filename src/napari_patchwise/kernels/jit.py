"""How every kernel is compiled."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
from numba.extending import register_jitable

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


# Unlike njit, register_jitable does not compile again for each literal argument.
def helper(function: _Function) -> _Function:
    """Compile a function that only kernels call. It is cached as part of them."""
    return register_jitable(**_OPTIONS)(function)


def leaf(function: _Function) -> _Function:
    """Compile a helper that makes no arrays, so that it counts no references."""
    return register_jitable(_nrt=False, **_OPTIONS)(function)


def inlined(function: _Function) -> _Function:
    """Compile a leaf for inner loops, which shares its caller's registers."""
    return register_jitable(_nrt=False, forceinline=True, **_OPTIONS)(function)
