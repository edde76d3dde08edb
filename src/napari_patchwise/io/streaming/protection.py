"""Refuse an output that would replace an input or an earlier output, or that would not fit."""

import errno
import math
import shutil
from collections.abc import Iterable, Mapping
from pathlib import Path

from napari_patchwise.core.errors import OTHER_OUTPUT, OVERWRITE, InputError, OutputExistsError
from napari_patchwise.io.formats.table import is_zarr
from napari_patchwise.io.paths import is_litter
from napari_patchwise.io.stack import Stack
from napari_patchwise.io.streaming.parts import is_zarr_output

# Noisy pixels hardly compress; an output that is mostly padding can, by about this much.
_BEST_COMPRESSION = 4


class Inputs:
    """Files and Zarr stores that must not be written over, under any of their names."""

    def __init__(self, paths: Iterable[Path]) -> None:
        self._own: dict[object, Path] = {}
        self._held: dict[object, Path] = {}
        self.add(paths)

    def add(self, paths: Iterable[Path]) -> None:
        existing = [path.resolve() for path in paths if path.exists()]
        own = {_identity(path): path for path in existing}
        folders = {folder: path for path in existing for folder in path.parents}
        self._own |= own
        self._held |= own | {_identity(folder): path for folder, path in folders.items()}

    def changed_by(self, output: Path) -> Path | None:
        """The input that an output is, holds, or lies inside."""
        output = output.resolve()
        for place in filter(Path.exists, (output, *output.parents)):
            if hit := (self._held if place == output else self._own).get(_identity(place)):
                return hit
        return None

    def protect(self, output: Path) -> None:
        if hit := self.changed_by(output):
            raise InputError(f"Writing {output} would change the input {hit}.", OTHER_OUTPUT)


def _identity(path: Path) -> object:
    status = path.stat()
    # Some network drives number every file 0.
    return (status.st_dev, status.st_ino) if status.st_ino else path


def entries(folder: Path) -> set[str]:
    """The names in a folder, but for what file managers leave."""
    names = (entry.name for entry in folder.iterdir()) if folder.is_dir() else ()
    return {name for name in names if not is_litter(name)}


def check_free(path: Path, overwrite: bool) -> None:
    # A store that has lost its header still has its first level.
    if entries(path) and not (is_zarr(path) or is_zarr(path / "0")):
        raise OutputExistsError(f"{path} is a folder of other files.", OTHER_OUTPUT)
    if (path.exists() or path.is_symlink()) and not overwrite:
        raise OutputExistsError(f"{path} exists.", OTHER_OUTPUT, OVERWRITE)


def least_bytes(path: Path, parts: Mapping[str, Stack]) -> float:
    size = sum(math.prod(part.data.shape) * part.data.dtype.itemsize for part in parts.values())
    return size / _BEST_COMPRESSION if is_zarr_output(path) else size


def check_space(path: Path, needed: float) -> None:
    free = shutil.disk_usage(next(filter(Path.exists, path.absolute().parents))).free
    if needed > free:
        sizes = f"it needs {needed / 1e9:,.2f} GB or more, and {free / 1e9:,.2f} GB are free"
        raise OSError(errno.ENOSPC, f"The output does not fit on its disk: {sizes}")
