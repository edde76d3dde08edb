"""Compile the kernels that a run lacks in other processes, side by side.

numba compiles on one core, and cannot be interrupted. The processes fill its cache on disk. What
they do not compile is compiled on first use, as any kernel is.
"""

import subprocess
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from filelock import FileLock, Timeout
from numba import typeof
from numba.core import event

from napari_patchwise.kernels.usual_calls import CALLS

# Each takes 200 MB, and with more the slowest kernel decides.
_MOST_PROCESSES = 6
_POLL_SECONDS = 0.05
_SCRIPT = (
    "import sys; sys.path[:] = {path!r}; from {module} import _take_turns; _take_turns({job!r})"
)
_QUIET: dict[str, Any] = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.DEVNULL)
_settled: set[int] = set()


def compile_ahead(kernels: set[Any], workers: int, check_cancel: Callable[[], None]) -> None:
    """Have these kernels ready for their `usual_calls`."""
    wanted = [n for n, (kernel, _) in enumerate(CALLS) if kernel in kernels and n not in _settled]
    if workers == 1 or not wanted:
        return
    cache = CALLS[wanted[0]][0].stats.cache_path
    if cache and (missing := _not_cached(wanted)):
        _compile_apart(missing, Path(cache), workers, check_cancel)
    _settled.update(wanted)


def _compile_apart(
    missing: list[int], cache: Path, workers: int, check_cancel: Callable[[], None]
) -> None:
    with _alone_in(cache, check_cancel), TemporaryDirectory() as claims, ExitStack() as stack:
        missing = _not_cached(missing)  # another run may just have compiled them
        script = _SCRIPT.format(path=sys.path, module=__name__, job=(claims, missing))
        processes = []
        for _ in range(min(workers, len(missing), _MOST_PROCESSES)):
            processes.append(
                stack.enter_context(subprocess.Popen([sys.executable, "-c", script], **_QUIET))
            )
            stack.callback(processes[-1].kill)
        for process in processes:
            while process.poll() is None:
                check_cancel()
                with suppress(subprocess.TimeoutExpired):
                    process.wait(_POLL_SECONDS)


def _take_turns(job: tuple[str, list[int]]) -> None:
    claims, numbers = job
    for number in numbers:
        with suppress(FileExistsError):
            # All calls of a kernel go to one process, since they share an index file.
            Path(claims, CALLS[number][0].__name__).mkdir()
            for same in numbers:
                if CALLS[same][0] is CALLS[number][0]:
                    _compile(same)


def _compile(number: int) -> None:
    kernel, arguments = CALLS[number]
    kernel.compile(tuple(map(typeof, arguments)))


class _NotCached(Exception):
    pass


class _Refusal(event.Listener):
    """Stops this thread's compilations. numba announces one only after it has tried its cache."""

    def __init__(self) -> None:
        self._thread = threading.get_ident()

    def on_start(self, event: event.Event) -> None:
        if threading.get_ident() == self._thread:
            raise _NotCached

    def on_end(self, event: event.Event) -> None:
        pass


def _not_cached(numbers: list[int]) -> list[int]:
    """Load those that are cached, and return the rest."""
    missing = []
    with event.install_listener("numba:compile", _Refusal()):
        for number in numbers:
            try:
                _compile(number)
            except _NotCached:
                missing.append(number)
    return missing


@contextmanager
def _alone_in(folder: Path, check_cancel: Callable[[], None]) -> Iterator[None]:
    """Runs that start together, as on a cluster, wait for the first."""
    lock = FileLock(folder / "compiling.lock")
    while not lock.is_locked:
        check_cancel()
        with suppress(Timeout):
            lock.acquire(_POLL_SECONDS)
    try:
        yield
    finally:
        lock.release()
