"""Run the blocks of a job on this machine's threads, or on a dask cluster."""

from __future__ import annotations

import pickle
import sys
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from napari_patchwise.io.arrays import is_portable

_TICK_SECONDS = 0.1


@dataclass
class Runner:
    """Calls methods of one job, with a bounded number of calls under way."""

    submit: Callable[..., Future[Any]]
    slots: Callable[[], int]
    #: Hands a part of an array that the job lacks to whichever worker needs it.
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
def on_threads(job: Any, workers: int) -> Iterator[Runner]:
    pool = ThreadPoolExecutor(workers, "patchwise-block")
    try:
        yield Runner(lambda method, *args: pool.submit(method, job, *args), lambda: 2 * workers)
    finally:
        job.is_stopped = True
        pool.shutdown(cancel_futures=True)


@contextmanager
def on_cluster(job: Any, client: Any) -> Iterator[Runner]:
    import cloudpickle
    from dask.base import is_dask_collection

    def send(part: Any) -> Any:
        return client.compute(part) if is_dask_collection(part) else part[...]

    def slots() -> int:
        # More than the workers can take, so that an adaptive cluster sees a reason to grow.
        return 8 + 4 * sum(client.nthreads().values())

    needs_pixels = not is_portable(job.source)
    if needs_pixels:
        job.source = None
    # The job travels once. As a task, unlike scattered data, it outlives the workers that hold it.
    shared = client.submit(pickle.loads, cloudpickle.dumps(job), pure=False)
    executor = client.get_executor(pure=False)
    try:
        yield Runner(
            lambda method, *args: executor.submit(method, shared, *args),
            slots,
            send if needs_pixels else None,
        )
    finally:
        executor.shutdown(wait=False)


def current_client() -> Any:
    """The user's own dask Client, if one is open."""
    distributed = sys.modules.get("distributed")
    try:
        return distributed.default_client() if distributed else None
    except ValueError:
        return None
