"""Open any supported image."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from os import PathLike
from pathlib import Path

from napari_patchwise.core.axis_names import with_plane
from napari_patchwise.core.errors import InputError, Use
from napari_patchwise.io.formats.errors import UnreadableError, reading, unsupported
from napari_patchwise.io.formats.numbered import join_planes
from napari_patchwise.io.formats.series import Series
from napari_patchwise.io.formats.table import reader_module
from napari_patchwise.io.paths import PathArgument, expand
from napari_patchwise.io.stack import Stack

MAX_SIDE = 10**7
MAX_PIXELS = 10**14


def list_series(path: PathArgument) -> list[str]:
    """Name the separate images in a file: its series, scenes, positions, wells or datasets.

    Parameters
    ----------
    path : str or Path
        Anything that `open_image` takes.

    Returns
    -------
    list of str
        A name for each image, in the order of `open_image`'s `series`. A name may be empty.

    Raises
    ------
    ValueError
        If the file is damaged, is of an unknown kind, or holds no image.

    Examples
    --------
    >>> import numpy as np
    >>> from napari_patchwise import io
    >>> io.write_image("plane.tif", io.Stack(np.zeros((8, 8), "uint8"), "YX"))
    >>> len(io.list_series("plane.tif"))
    1
    """
    return [series.name for series in all_series(path)]


def open_image(
    path: PathArgument | Sequence[PathArgument], series: int | None = None, axes: str | None = None
) -> Stack:
    """Open an image, reading its header now and its pixels when they are indexed.

    Parameters
    ----------
    path : str, Path or list of them
        A file or a Zarr store. A folder, a glob or a list is either the files of one image or
        numbered planes.
    series : int, optional
        Which image of a file that holds several, counted from 0.
    axes : str, optional
        One letter an axis, in place of those that the file gives.

    Returns
    -------
    Stack
        The lazy pixels, with their axes and calibration.

    Raises
    ------
    FileNotFoundError
        If `path` stands for no image.
    ValueError
        If the file is damaged or cannot be read, or holds several series and none is chosen.

    Examples
    --------
    >>> import numpy as np
    >>> from napari_patchwise import io
    >>> io.write_image("movie.tif", io.Stack(np.ones((5, 8, 8), "uint16"), "TYX"))
    >>> stack = io.open_image("movie.tif")
    >>> stack.axes, stack.data[0].shape
    ('TYX', (8, 8))
    """
    found = all_series(path)
    stack = found[choose_series(found, series)].open()
    return replace(stack, axes=axes) if axes else stack


def all_series(path: PathArgument | Sequence[PathArgument]) -> list[Series]:
    """The images in a file, a folder, a glob or a list, from one reading of the header."""
    sources = [path] if isinstance(path, str | PathLike) else path
    paths = [image for source in sources for image in expand(Path(source))[0]]
    if not paths:
        raise FileNotFoundError("The list of files is empty.")
    found = _series_of(paths[0])
    members = {file for series in found for file in series.files} | {paths[0].resolve()}
    strangers = [own for own in paths if own.resolve() not in members]
    if not strangers:
        return found
    if len(members.intersection(own.resolve() for own in paths)) > 1:
        raise InputError(
            f"{paths[0]} is an image in several files, and {strangers[0]} is not one of them.",
            "name one file",
            "give a folder as the output, to denoise each image",
        )
    files = tuple(own.resolve() for own in paths)

    def join(index: int) -> Stack:
        read = partial(open_image, series=index if len(found) > 1 else None)
        return join_planes(paths, found[index].open(), read)

    return [Series(own.name, files, partial(join, index)) for index, own in enumerate(found)]


def choose_series(found: Sequence[Series], series: int | None) -> int:
    path, last = found[0].files[0], len(found) - 1
    if series is None and last:
        raise UnreadableError(
            f"{path} holds {len(found)} series.",
            Use("series", None, f"to choose one, from 0 to {last}"),
            "denoise them all into a folder",
        )
    if (series or 0) not in range(len(found)):
        raise UnreadableError(f"{path} has no series {series}; they go from 0 to {last}.")
    return series or 0


def _series_of(path: Path) -> list[Series]:
    reader = reader_module(path)
    with reading(path):
        found = reader.read_series(path.resolve())
    if not found:
        raise UnreadableError(f"{path} holds no image.")
    return [replace(series, open=partial(_checked, path, series)) for series in found]


def _checked(path: Path, series: Series) -> Stack:
    with reading(path):
        stack = series.open()
    shape, axes = stack.data.shape, stack.axes
    if max(shape, default=0) > MAX_SIDE or math.prod(shape) > MAX_PIXELS:
        raise unsupported(path, f"its header claims the shape {shape}, past the limits of size")
    may_end_in_colours = set(axes) == {"Q"} and len(shape) > 2 and shape[-1] in (3, 4)
    if not may_end_in_colours:
        axes = with_plane(axes)
    return replace(stack, axes=axes, files=tuple(dict.fromkeys(series.files + stack.files)))
