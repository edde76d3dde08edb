"""The threads of one run, with its progress and cancellation."""

import os
import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cache
from numbers import Integral
from typing import TypeVar

import numpy as np

from napari_patchwise.core.blas import limit_this_thread, one_blas_thread
from napari_patchwise.core.progress import Progress

_LARGEST_KEPT_BLOCK = 30 * 2**20  # glibc ignores those over 32 MiB
_Item = TypeVar("_Item")
_Outcome = TypeVar("_Outcome")


@dataclass
class _Run:
    pool: ThreadPoolExecutor
    progress: Progress | None
    lock: threading.Lock = field(default_factory=threading.Lock)
    failure: BaseException | None = None
    stage: str = "Starting"


@dataclass
class Team:
    """Workers, and the share of the progress bar that their work fills."""

    workers: int
    _run: _Run
    _stage: str = ""
    _share: float = 1.0
    _parent: "Team | None" = None
    _spent: float = 0.0

    @classmethod
    @contextmanager
    def start(
        cls, workers: int | None = None, progress: Progress | None = None
    ) -> Iterator["Team"]:
        """Lend a team for one run. No thread outlives the block."""
        if workers is None:
            workers = _usable_cores()
        if not isinstance(workers, Integral) or workers < 1:
            raise ValueError(f"workers must be a whole number from 1 up, or None; got {workers!r}")
        if progress is not None and not callable(progress):
            raise TypeError(f"progress must be a function of (fraction, stage); got {progress!r}.")
        _keep_freed_memory()
        with one_blas_thread(), ThreadPoolExecutor(workers, "patchwise", limit_this_thread) as pool:
            run = _Run(pool, progress)
            try:
                yield cls(int(workers), run)
            except BaseException as failure:
                run.failure = failure  # the other threads stop at their next step
                raise

    def part(self, fraction: float, stage: str = "", workers: int | None = None) -> "Team":
        """Return a team for a step that takes `fraction` of this team's work."""
        stage = stage or self._stage
        return Team(workers or self.workers, self._run, stage, self._share * fraction, self)

    def advance(self, fraction: float = 1.0) -> None:
        """Report that `fraction` more of this team's work is done. Raises if cancelled."""
        run = self._run
        with run.lock:
            if run.failure is not None:
                raise run.failure
            if run.progress is None:
                return
            team, step = self, min(fraction * self._share, self._share - self._spent)
            team._spent += step
            while team._parent is not None:
                team = team._parent
                team._spent += step
            run.stage = self._stage or run.stage
            try:
                run.progress(min(round(team._spent, 9), 1.0), run.stage)
            except BaseException as failure:
                run.failure = failure
                raise

    def map(self, work: Callable[[_Item], _Outcome], items: Sequence[_Item]) -> Iterator[_Outcome]:
        """Yield `work(item)` in order, computed in parallel. Each call should be brief."""

        def step(item: _Item) -> _Outcome:
            outcome = work(item)
            self.advance(1 / len(items))
            return outcome

        return self._in_order(step, items)

    def divide(
        self,
        work: Callable[[_Item, "Team"], _Outcome],
        items: Sequence[_Item],
        one_by_one: bool = False,
    ) -> list[_Outcome]:
        """Return `work(item, team)` for jobs that can use several workers themselves.

        Each worker takes whole jobs while there are enough to go round. They share the rest,
        or all of them if those are too large to hold at once and must go `one_by_one`.
        """

        def job(item: _Item, workers: int) -> _Outcome:
            team = self.part(1 / len(items), workers=workers)
            team.advance(0)
            outcome = work(item, team)
            team.advance()
            return outcome

        whole = 0 if one_by_one else len(items) - len(items) % self.workers
        outcomes = list(self._in_order(lambda item: job(item, 1), items[:whole]))
        return outcomes + [job(item, self.workers) for item in items[whole:]]

    def both(
        self, first: Callable[[], _Outcome], second: Callable[[], _Outcome]
    ) -> tuple[_Outcome, _Outcome]:
        """Run two series of `map`s side by side, so that each fills the other's pauses."""
        if self.workers == 1:
            return first(), second()
        with ThreadPoolExecutor(1, "patchwise", limit_this_thread) as aside:
            later = aside.submit(second)
            return first(), later.result()

    def _in_order(
        self, work: Callable[[_Item], _Outcome], items: Sequence[_Item]
    ) -> Iterator[_Outcome]:
        if self.workers == 1 or len(items) == 1:
            yield from map(work, items)
            return
        # Executor.map would queue every item at once, and hold every outcome not yet taken.
        pending: deque[Future[_Outcome]] = deque()
        try:
            for item in items:
                pending.append(self._run.pool.submit(work, item))
                if len(pending) > 4 * self.workers:
                    yield pending.popleft().result()
            while pending:
                yield pending.popleft().result()
        finally:
            for future in pending:
                future.cancel()


@cache
def _keep_freed_memory() -> None:
    """Free one large block, never touched. glibc then keeps smaller ones for reuse.

    Until then it returns each to the system, and faulting them in takes a fifth of a small run.
    """
    np.empty(_LARGEST_KEPT_BLOCK, np.uint8)


def _usable_cores() -> int:
    # A cluster job owns fewer cores than its node has.
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1
