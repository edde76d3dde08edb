"""Keep unfinished work apart from finished outputs, and inputs safe from both."""

from __future__ import annotations

import errno
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from napari_patchwise.io.names import is_zarr

_LOCK, _KEY, _WORK = "lock", "key", "work"


def partial_path(path: Path) -> Path:
    return path.with_name(f"{path.name}.partial")


class Inputs:
    """Files and Zarr stores that must not be written over, under any of their names."""

    def __init__(self, paths: Iterable[Path]) -> None:
        existing = [path.resolve() for path in paths if path.exists()]
        self._own = {_identity(path): path for path in existing}
        folders = {folder: path for path in existing for folder in path.parents}
        self._held = self._own | {_identity(folder): path for folder, path in folders.items()}

    def protect(self, output: Path) -> None:
        """Refuse an output that is an input, holds one, or lies inside one."""
        output = output.resolve()
        for place in filter(Path.exists, (output, *output.parents)):
            if hit := (self._held if place == output else self._own).get(_identity(place)):
                raise ValueError(
                    f"Writing {output} would change the input {hit}. Choose another output."
                )


def _identity(path: Path) -> object:
    status = path.stat()
    # Some network drives number every file 0.
    return (status.st_dev, status.st_ino) if status.st_ino else path


def check_free(path: Path, overwrite: bool) -> None:
    if path.is_dir() and not is_zarr(path) and any(path.iterdir()):
        raise FileExistsError(f"{path} is a folder of other files. Choose another output.")
    if path.exists() and not overwrite:
        raise FileExistsError(f"{path} exists. Choose another output, or pass --overwrite.")


def check_space(path: Path, needed: float) -> None:
    free = shutil.disk_usage(next(filter(Path.exists, path.absolute().parents))).free
    if needed > free:
        sizes = f"it needs {needed / 1e9:,.2f} GB or more, and {free / 1e9:,.2f} GB are free"
        raise OSError(errno.ENOSPC, f"The output does not fit on its disk: {sizes}")


@contextmanager
def staging(path: Path, key: str | None, overwrite: bool) -> Iterator[Path]:
    """Lend a folder to build `path` in, which is removed on success.

    `key` identifies work that can be resumed: after a failure the folder stays, and the next run
    with that key finds it as it was left.
    """
    folder = partial_path(path)
    work, key_file = folder / _WORK, folder / _KEY
    folder.mkdir(parents=True, exist_ok=True)
    if {entry.name for entry in folder.iterdir()} - {_LOCK, _KEY, _WORK}:
        raise FileExistsError(f"{folder} is a folder of other files. Choose another output.")
    lock = FileLock(folder / _LOCK, timeout=0)
    try:
        lock.acquire()
    except Timeout:
        raise FileExistsError(f"Another run is writing {path}.") from None
    is_kept = True
    try:
        earlier = key_file.read_text() if key_file.exists() else ""
        if earlier != key:
            if earlier and not overwrite:
                raise FileExistsError(
                    f"{folder} holds unfinished work on another input or recipe. "
                    "Choose another output, or pass --overwrite."
                )
            _remove(work)
        is_kept = False
        # Named by its key, as a cluster's workers may still be writing for a cancelled run.
        own = work / (key or "")
        own.mkdir(parents=True, exist_ok=True)
        key_file.write_text(key or "")
        try:
            yield own
        except BaseException:
            is_kept = key is not None and any(own.iterdir())
            raise
    finally:
        if not is_kept:
            key_file.unlink(missing_ok=True)
            _remove(work)
        lock.release()
        if not is_kept:
            # Not rmtree: another run may have taken the lock since.
            with suppress(OSError):
                (folder / _LOCK).unlink(missing_ok=True)
                folder.rmdir()


def publish(built: Path, path: Path, overwrite: bool) -> None:
    """Give finished work its final name, in one step."""
    check_free(path, overwrite)
    if path.exists() and (path.is_dir() or built.is_dir()):
        # Only a file can be renamed over a file. The old output goes with the staging folder.
        path.rename(built.with_name(f"{built.name}.replaced"))
    built.replace(path)


def _remove(folder: Path) -> None:
    if folder.exists():
        shutil.rmtree(folder)
