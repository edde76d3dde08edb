"""Hold BLAS to one thread, since the workers of a run already use every core."""

import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache
from typing import Any, TypeVar

from threadpoolctl import ThreadpoolController

_Outcome = TypeVar("_Outcome")

_thread_pools = cache(ThreadpoolController)  # the search for libraries takes milliseconds


class _ProcessLimit:
    """Most builds have one limit for the process. It is restored when the last run ends."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._runs = 0
        self._limit: Any = None

    def __enter__(self) -> None:
        with self._lock:
            if self._runs == 0:
                self._limit = _apart(lambda: _thread_pools().limit(limits=1, user_api="blas"))
            self._runs += 1

    def __exit__(self, *exception: object) -> None:
        with self._lock:
            self._runs -= 1
            if self._runs == 0:
                _apart(self._limit.restore_original_limits)


_process_limit = _ProcessLimit()


def _apart(change: Callable[[], _Outcome]) -> _Outcome:
    """Call on a thread that then ends: threadpoolctl heeds one thread for as long as it lives."""
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(change).result()


def limit_this_thread() -> dict[Any, int]:
    """Limit MKL and OpenMP builds, whose limit is per thread. Returns the limits that they had."""
    before = {
        library: library.num_threads
        for library in _thread_pools().select(user_api="blas").lib_controllers
        if library.internal_api == "mkl" or getattr(library, "threading_layer", "") == "openmp"
    }
    for library in before:
        library.set_num_threads(1)
    return before


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """Limit the process and the calling thread. Other threads call `limit_this_thread`."""
    with _process_limit:
        before = limit_this_thread()
        try:
            yield
        finally:
            for library, threads in before.items():
                library.set_num_threads(threads)
