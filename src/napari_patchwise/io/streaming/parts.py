"""The parts of a result (image, residual, maps): their headers, and where each is stored."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from napari_patchwise.io.formats.table import TIFF_SUFFIXES, is_zarr, reader_module
from napari_patchwise.io.paths import PathArgument, split_suffix
from napari_patchwise.io.stack import Stack

IMAGE, RESIDUAL = "image", "residual"


def is_zarr_output(path: Path) -> bool:
    if path.suffix.lower() not in (".zarr", *TIFF_SUFFIXES):
        raise ValueError(f"Cannot write {path}: end its name in .tif, .ome.tif or .ome.zarr.")
    return path.suffix.lower() == ".zarr"


def with_suffix(path: Path, otherwise: str) -> Path:
    """A typed name, with a suffix added unless it has one that can be written."""
    is_known = path.suffix.lower() in (".zarr", *TIFF_SUFFIXES)
    return path if is_known else path.with_name(path.name + otherwise)


def blank(stack: Stack, dtype: Any, shape: Sequence[int] = (), **changes: Any) -> Stack:
    """A stack like this one, to describe a part: its data take no memory."""
    shape = shape or stack.data.shape
    data = np.broadcast_to(np.zeros((), np.dtype(dtype).newbyteorder("=")), shape)
    return replace(stack, data=data, coarser=(), **changes)


def partial_path(path: Path) -> Path:
    return path.with_name(f"{path.name}.partial")


def beside(path: Path, part: str) -> Path:
    stem, suffix = split_suffix(path)
    return path.with_name(f"{stem}_{part}{suffix}")


def is_label_part(path: Path, name: str, part: Stack) -> bool:
    """Maps of integers lie inside an OME-Zarr, as its labels."""
    return name != IMAGE and is_zarr_output(path) and part.data.dtype.kind in "iu"


def part_paths(path: Path, parts: Mapping[str, Stack]) -> dict[str, Path]:
    """The image comes last, as it is renamed last and so marks a whole result."""
    paths = {
        name: path / "labels" / name if is_label_part(path, name, part) else beside(path, name)
        for name, part in parts.items()
        if name != IMAGE
    }
    return paths | ({IMAGE: path} if IMAGE in parts else {})


def stored_record(path: Path) -> dict[str, Any]:
    """The record of one of our outputs. Empty for any other file, and for a damaged one."""
    if not (is_zarr(path) or (path.is_file() and path.suffix.lower() in TIFF_SUFFIXES)):
        return {}
    try:
        return reader_module(path).stored_record(path.resolve())
    except (OSError, ValueError):
        return {}


def is_taken(path: PathArgument) -> bool:
    """Tell whether an output, finished or not, has this name.

    Parameters
    ----------
    path : str or Path
        The name of a TIFF or an OME-Zarr.

    Returns
    -------
    bool
        True if the image, its residual or its unfinished work exists.

    Examples
    --------
    >>> from napari_patchwise import io
    >>> io.is_taken("new.ome.zarr")
    False
    """
    path = Path(path)
    return any(map(Path.exists, (path, partial_path(path), beside(path, RESIDUAL))))
