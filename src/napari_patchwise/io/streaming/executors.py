"""Run the blocks of an output on this machine's threads, or on a dask cluster."""

from __future__ import annotations

import pickle
import sys
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from napari_patchwise.core.arrays import BoxArray

_TICK_SECONDS = 0.1


@dataclass
class Executor:
    """Calls methods of one `BlockWriter`, with a bounded number of calls under way."""

    submit: Callable[..., Future[Any]]
    slots: Callable[[], int]
    #: Hands a part of an array that the writer lacks to whichever worker needs it.
    send: Callable[[Any], Any] | None = None

    def run(self, calls: Iterable[tuple[Any, ...]]) -> Iterator[list[Any]]:
        """Yield the results that have come in, often, and also when there is none."""
        waiting = iter(calls)
        running: set[Future[Any]] = set()
        while True:
            for _, call in zip(range(self.slots() - len(running)), waiting, strict=False):
                running.add(self.submit(*call))
            if not running:
                return
            done, running = wait(running, _TICK_SECONDS, FIRST_COMPLETED)
            yield [future.result() for future in done]


@contextmanager
def on_threads(writer: Any, workers: int) -> Iterator[Executor]:
    pool = ThreadPoolExecutor(workers, "patchwise-block")
    try:
        yield Executor(
            lambda method, *args: pool.submit(method, writer, *args), lambda: 2 * workers
        )
    finally:
        writer.is_stopped = True
        pool.shutdown(cancel_futures=True)


@contextmanager
def on_cluster(writer: Any, client: Any) -> Iterator[Executor]:
    import cloudpickle
    from dask.base import is_dask_collection

    def send(part: Any) -> Any:
        return client.compute(part) if is_dask_collection(part) else part[...]

    def slots() -> int:
        # More than the workers can take, so that an adaptive cluster sees a reason to grow.
        return 8 + 4 * sum(client.nthreads().values())

    needs_pixels = not _is_portable(writer.source)
    if needs_pixels:
        writer.source = None
    # The writer travels once. As a task, unlike scattered data, it outlives a lost worker.
    shared = client.submit(pickle.loads, cloudpickle.dumps(writer), pure=False)
    remote = client.get_executor(pure=False)
    try:
        yield Executor(
            lambda method, *args: remote.submit(method, shared, *args),
            slots,
            send if needs_pixels else None,
        )
    finally:
        remote.shutdown(wait=False)


def current_client() -> Any:
    """The user's own dask Client, if one is open."""
    distributed = sys.modules.get("distributed")
    try:
        return distributed.default_client() if distributed else None
    except ValueError:
        return None


def _is_portable(array: Any) -> bool:
    """Whether the array is a reference to files, which another process can read for itself."""
    store = getattr(array, "store", None)
    return isinstance(array, BoxArray) or hasattr(store, "root") or hasattr(store, "fs")


def threads_for(blocks: int, workers: int, at_once: int) -> list[int]:
    """The threads for each block. The last blocks share the workers that would stand idle."""
    last = blocks % at_once
    return [-(-workers // at_once)] * (blocks - last) + [-(-workers // max(last, 1))] * last
