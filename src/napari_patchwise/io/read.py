"""Open any supported image."""

from __future__ import annotations

import importlib
import math
from collections.abc import Sequence
from dataclasses import replace
from os import PathLike
from pathlib import Path
from types import ModuleType

from napari_patchwise.io.errors import UnreadableError, damaged, reading
from napari_patchwise.io.names import READERS, SUFFIXES, images_in, is_zarr
from napari_patchwise.io.planes import join_planes
from napari_patchwise.io.stack import Stack

PathArgument = str | PathLike[str]

MAX_SIDE = 10**7
MAX_PIXELS = 10**14


def list_series(path: PathArgument) -> list[str]:
    """The names of the separate images in a file: its series, scenes, positions or wells."""
    path = Path(path)
    reader = _reader(path)
    with reading(path):
        names = reader.series_names(path.resolve())
    if not names:
        raise UnreadableError(f"{path} holds no image.")
    return names


def open_image(
    path: PathArgument | Sequence[PathArgument], series: int | None = None, axes: str | None = None
) -> Stack:
    """Open an image, reading its header now and its pixels when they are indexed.

    Parameters
    ----------
    path
        A file or a Zarr store; or numbered planes, as a folder, a glob or a list.
    series
        Which image of a file that holds several, counted from 0.
    axes
        One letter an axis, in place of those that the file gives.
    """
    sources = [path] if isinstance(path, str | PathLike) else path
    paths = [image for source in sources for image in images_in(Path(source))]
    stack = _open_file(paths[0], series) if len(paths) == 1 else join_planes(paths, _open_file)
    return replace(stack, axes=axes) if axes else stack


def _reader(path: Path) -> ModuleType:
    """A module with `series_names(path)`, and `read(path, choose)` to open one series.

    `choose` turns the number of series into an index, so that the header is parsed once.
    """
    name = "read_zarr" if is_zarr(path) else READERS.get(path.suffix.lower())
    if name is None:
        raise UnreadableError(f"{path} is not of a known kind ({', '.join(SUFFIXES)}).")
    try:
        return importlib.import_module(f".{name}", __package__)
    except ModuleNotFoundError as error:
        if error.name not in ("nd2", "pylibCZIrw"):
            raise
        raise UnreadableError(
            f"Reading {path} needs the extra 'vendor': run `pip install nd2 pylibCZIrw`."
        ) from error


def _open_file(path: Path, series: int | None = None) -> Stack:
    def choose(count: int) -> int:
        if count == 0:
            raise UnreadableError(f"{path} holds no image.")
        if series is None and count > 1:
            raise UnreadableError(
                f"{path} holds {count} series. Choose one with --series or `series`, "
                f"from 0 to {count - 1}, or denoise them all into a folder."
            )
        if (series or 0) not in range(count):
            raise UnreadableError(f"{path} has no series {series}; they go from 0 to {count - 1}.")
        return series or 0

    reader = _reader(path)
    with reading(path):
        stack: Stack = reader.read(path.resolve(), choose)
    shape = stack.data.shape
    if max(shape, default=0) > MAX_SIDE or math.prod(shape) > MAX_PIXELS:
        raise damaged(path, f"its header claims the shape {shape}")
    if "Y" not in stack.axes and len(shape) > 1 and (len(shape) == 2 or shape[-1] not in (3, 4)):
        return replace(stack, axes=stack.axes[:-2] + "YX")
    return stack
