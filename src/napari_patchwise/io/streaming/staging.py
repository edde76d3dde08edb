"""The folder `OUTPUT.partial`, in which an output is built and kept until it is published."""

import json
import shutil
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from napari_patchwise.core.errors import OTHER_OUTPUT, OVERWRITE, OutputExistsError
from napari_patchwise.io.paths import is_litter
from napari_patchwise.io.streaming.parts import IMAGE, partial_path
from napari_patchwise.io.streaming.protection import entries

REPLACED = ".replaced"
"""The suffix of an old store, between making way for the new one and being deleted."""
_LOCK, _KEY, _WORK, _FINISHED = "lock", "key", "work", "finished.json"


@contextmanager
def staging(
    path: Path, key: Callable[[], str], overwrite: bool, is_resumable: bool
) -> Iterator[Path]:
    """Lend a folder in which each part is built under its name. It is removed on success.

    After a failure, resumable or finished work stays, and the next run with the same `key` finds
    it. The key may be slow to compute, and is asked for only where it is needed.
    """
    with _locked(path) as folder:
        if (earlier := _key_of_work(folder)) and earlier != key():
            if not overwrite:
                raise OutputExistsError(
                    f"{folder} holds unfinished work on another input or recipe.",
                    OTHER_OUTPUT,
                    OVERWRITE,
                )
            earlier = ""
        if not earlier:
            _discard(folder)
        # Named by its key, as a cluster's workers may still be writing for a cancelled run.
        work = folder / _WORK / (key() if is_resumable else "")
        work.mkdir(parents=True, exist_ok=True)
        if is_resumable:
            (folder / _KEY).write_text(key())
        try:
            yield work
        except BaseException:
            if finished_parts(work):
                (folder / _KEY).write_text(key())
            raise
        _discard(folder)


def tidy(path: Path) -> None:
    """Remove what a killed run left beside an output, unless it is work that can go on."""
    if partial_path(path).is_dir():
        with suppress(OSError), _locked(path):
            pass


def mark_finished(work: Path, parts: Iterable[str]) -> None:
    note = work / f"new.{_FINISHED}"
    note.write_text(json.dumps(sorted({*parts, *finished_parts(work)})))
    note.replace(work / _FINISHED)


def finished_parts(work: Path) -> list[str]:
    """The parts that are whole. Those that are no longer in `work` have been published."""
    return json.loads((work / _FINISHED).read_text()) if (work / _FINISHED).exists() else []


@contextmanager
def _locked(path: Path) -> Iterator[Path]:
    folder = partial_path(path)
    folder.mkdir(parents=True, exist_ok=True)
    if entries(folder) - {_LOCK, _KEY, _WORK}:
        raise OutputExistsError(f"{folder} is a folder of other files.", OTHER_OUTPUT)
    lock = FileLock(folder / _LOCK, timeout=0)
    try:
        lock.acquire()
    except Timeout:
        raise OutputExistsError(f"Another run is writing {path}.") from None
    is_kept = True
    try:
        _restore(folder, path)
        try:
            yield folder
        finally:
            _restore(folder, path)
            is_kept = bool(_key_of_work(folder))
            if not is_kept:
                _discard(folder)
    finally:
        lock.release()
        if not is_kept:
            # Not rmtree: another run may have taken the lock since.
            with suppress(OSError):
                for entry in folder.iterdir():
                    if entry.name == _LOCK or is_litter(entry.name):
                        entry.unlink()
                folder.rmdir()


def _restore(folder: Path, path: Path) -> None:
    """Put back an old store whose replacement never took its name."""
    for old in folder.glob(f"{_WORK}/*/{IMAGE}{REPLACED}"):
        if old.with_suffix("").exists() and not path.exists():
            old.rename(path)


def _key_of_work(folder: Path) -> str:
    """Empty unless some part is still to be finished or published."""
    key = (folder / _KEY).read_text() if (folder / _KEY).exists() else ""
    work = folder / _WORK / key
    # The parts have no suffix, unlike all else that lies with them.
    names = entries(work if work.is_dir() else work.parent)
    return key if any("." not in name for name in names) else ""


def _discard(folder: Path) -> None:
    (folder / _KEY).unlink(missing_ok=True)
    if (folder / _WORK).exists():
        shutil.rmtree(folder / _WORK)
