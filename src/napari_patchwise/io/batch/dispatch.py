"""Run the images of a batch: a large one on all workers, and small ones a worker each.

A small image spends most of its time in Python, which threads cannot share. So those go to
processes, or to the workers of a dask cluster.
"""

import logging
import math
import pickle
import signal
import time
from collections import deque
from collections.abc import Callable, Iterable
from concurrent.futures import BrokenExecutor, Future, wait
from dataclasses import replace
from functools import cache, partial
from typing import Any, NamedTuple

import psutil

from napari_patchwise.core.progress import Progress, portion, silent
from napari_patchwise.core.team import Team
from napari_patchwise.io.batch.one_image import ImageWriter, Task
from napari_patchwise.io.batch.outcome import Outcome, failure
from napari_patchwise.io.streaming import staging
from napari_patchwise.io.streaming.parts import beside
from napari_patchwise.io.streaming.protection import Inputs
from napari_patchwise.io.streaming.publish import OTHER_PARTS

# Two planes of a 4-megapixel camera. Larger images have blocks enough to keep threads busy.
_SMALL_VALUES = 2**23
# About three times what a process takes to import the package and load its kernels.
_WORTH_PROCESSES_SECONDS = 4.0
# Above the peak of the largest small volume, 32×512×512, in docs/batches.md.
_BYTES_A_PROCESS = 800e6
# A process that is left alone this long ends, so none outlives a parent that was killed.
_IDLE_SECONDS = 20
_TICK_SECONDS = 0.1


class Step(NamedTuple):
    """An image to write, or the outcome of an input that needs no work."""

    work: Task | Outcome
    share: float = 0
    """Of the progress bar."""


def carry_out(
    steps: Iterable[Step],
    writer: ImageWriter,
    inputs: Inputs,
    workers: int | None,
    client: Any,
    progress: Progress,
    started: Callable[[str], object],
    finished: Callable[[Outcome], object],
) -> None:
    """Call `finished` for each step, in their order."""
    pool = _Cluster(writer, client) if client else _Processes(writer, workers)
    pending: deque[tuple[Step, Future[Outcome] | None]] = deque()
    done, paces = 0.0, deque([0.0, 0.0], maxlen=2)

    def collect(most_pending: int) -> None:
        nonlocal done
        while len(pending) > most_pending:
            (work, share), future = pending[0]
            while future and wait([future], _TICK_SECONDS).not_done:
                progress(min(done, 1), "Denoising")
            pending.popleft()
            done += share
            finished(work if isinstance(work, Outcome) else pool.outcome(work, future))
            progress(min(done, 1), "Denoising")

    try:
        for step in steps:
            task, share = step
            if isinstance(task, Outcome):
                pending.append((step, None))
                collect(pool.slots() if pending[0][1] else 0)
                continue
            is_small = math.prod(task.stack.data.shape) <= _SMALL_VALUES and share < 1
            # The quicker of the last two images, since one may have compiled the kernels.
            if is_small and pool.pays(min(paces) * (1 - done)):
                collect(pool.slots() - 1)
                started(task.name)
                pending.append((step, pool.submit(task, _inputs_near(task, inputs, writer))))
                continue
            collect(0)
            started(task.name)
            began, bar = time.perf_counter(), portion(progress, done, min(done + share, 1))
            finished(writer.write(task, inputs, workers, client, bar))
            paces.append((time.perf_counter() - began) / share)
            done += share
        collect(0)
    finally:
        pool.close()
        for (work, _), future in pending:
            if future and isinstance(work, Task):
                future.cancel()
                staging.tidy(work.output)


def _inputs_near(task: Task, inputs: Inputs, writer: ImageWriter) -> Inputs:
    """The inputs that could be taken for stale parts. All of them would be too many to send."""
    names = OTHER_PARTS if writer.storage.overwrite else ()
    return Inputs(filter(None, (inputs.changed_by(beside(task.output, name)) for name in names)))


def _write_alone(writer: ImageWriter, task: Task, inputs: Inputs) -> Outcome:
    return writer.write(task, inputs, 1, None, silent)


class _Pool:
    """Other processes that take whole images."""

    def pays(self, seconds_left: float) -> bool:
        """Whether to use them, if this process would need so long for the rest of the batch."""
        raise NotImplementedError

    def slots(self) -> int:
        raise NotImplementedError

    def submit(self, task: Task, inputs: Inputs) -> Future[Outcome]:
        # They may have another working folder.
        return self._submit(replace(task, output=task.output.absolute()), inputs)

    def outcome(self, task: Task, future: Future[Outcome] | None) -> Outcome:
        assert future
        try:
            return replace(future.result(), output=task.output)
        except Exception as error:
            cause = f"A worker ended before this image was done ({type(error).__name__})."
            return failure(task.name, task.output, OSError(f"{cause} Run the batch again."))

    def close(self) -> None:
        raise NotImplementedError

    def _submit(self, task: Task, inputs: Inputs) -> Future[Outcome]:
        raise NotImplementedError


class _Processes(_Pool):
    """loky's, which unlike multiprocessing's do not run the user's script again."""

    def __init__(self, writer: ImageWriter, workers: int | None) -> None:
        self._writer = writer
        self._executor: Any = None
        with Team.start(workers) as team:
            self._count = min(
                team.workers, int(psutil.virtual_memory().available / _BYTES_A_PROCESS)
            )

    def pays(self, seconds_left: float) -> bool:
        return self._count > 1 and bool(self._executor or seconds_left >= _WORTH_PROCESSES_SECONDS)

    def slots(self) -> int:
        return 4 * self._count  # outcomes are taken in order, and images differ in their time

    def close(self) -> None:
        if self._executor:
            self._executor.shutdown(kill_workers=True)
        self._executor = None

    def _submit(self, task: Task, inputs: Inputs) -> Future[Outcome]:
        from loky import ProcessPoolExecutor  # most runs need none

        self._executor = self._executor or ProcessPoolExecutor(
            self._count, timeout=_IDLE_SECONDS, initializer=_prepare, initargs=(self._writer,)
        )
        try:
            return self._executor.submit(_write_in_this_process, task, inputs)
        except BrokenExecutor:  # one was killed, as for lack of memory
            self.close()
            return self._submit(task, inputs)


_this_process: list[ImageWriter] = []


def _prepare(writer: ImageWriter) -> None:
    """Keep the settings, which may hold a large fit, and leave Ctrl-C to the parent."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    logging.getLogger("tifffile").setLevel(logging.CRITICAL)  # the parent has read each header
    _this_process[:] = [writer]


def _write_in_this_process(task: Task, inputs: Inputs) -> Outcome:
    return _write_alone(_this_process[0], task, inputs)


class _Cluster(_Pool):
    def __init__(self, writer: ImageWriter, client: Any) -> None:
        import cloudpickle

        self._client, self._executor = client, client.get_executor(pure=False)
        # The settings travel once. As a task, unlike scattered data, they outlive a lost worker.
        self._writer = cache(
            partial(client.submit, pickle.loads, cloudpickle.dumps(writer), pure=False)
        )
        self._slots, self._counted = 0, -math.inf

    def pays(self, seconds_left: float) -> bool:
        return True

    def slots(self) -> int:
        if time.monotonic() > self._counted + 1:  # it takes a call to the scheduler
            self._counted = time.monotonic()
            # More than the workers can take, so that an adaptive cluster sees a reason to grow.
            self._slots = 8 + 4 * sum(self._client.nthreads().values())
        return self._slots

    def close(self) -> None:
        self._executor.shutdown(wait=False)

    def _submit(self, task: Task, inputs: Inputs) -> Future[Outcome]:
        return self._executor.submit(_write_alone, self._writer(), task, inputs)
