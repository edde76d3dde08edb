"""Find the files that an array reads, so that no output replaces them."""

import gc
import os
from collections import deque
from collections.abc import Iterator
from functools import partial
from pathlib import Path, PurePath
from types import CellType, FunctionType, MethodType
from typing import Any

import numpy as np

from napari_patchwise.core.arrays import BoxArray
from napari_patchwise.io.formats.table import READERS, is_zarr
from napari_patchwise.io.lazy_arrays import Mapped
from napari_patchwise.io.stack import Stack

_CONTAINERS = (dict, list, tuple, set, frozenset, partial, CellType, MethodType)
# Objects of other packages are not entered: a logger or a client leads to the whole process.
_WRAPPERS = ("dask", "xarray", "tifffile", "zarr", "napari_patchwise", "resource_backed_dask_array")


def files_of(stack: Stack) -> list[Path]:
    """The stack's own files, and those found in its array: a memory map, a dask graph and so on."""
    is_from_a_reader = stack.files and isinstance(stack.data, BoxArray)
    found = () if is_from_a_reader else sorted(set(_paths_in(stack.data)))
    existing = (path.absolute() for path in found if os.path.isfile(path) or is_zarr(path))  # noqa: PTH113
    return list(dict.fromkeys((*stack.files, *existing)))


def _paths_in(array: Any) -> Iterator[Path]:
    # dask's layers have no common form, so follow the objects' references.
    waiting, seen = deque([array]), {id(array): array}
    while waiting:
        item = waiting.pop()
        if path := _path_of(item):
            yield Path(path)
            continue
        for inner in _references(item):
            if id(inner) not in seen:
                seen[id(inner)] = inner
                waiting.append(inner)


def _package(item: Any) -> str:
    return str(type(item).__module__).partition(".")[0]


def _path_of(item: Any) -> str | PurePath | None:
    if isinstance(item, np.ndarray):
        return getattr(Mapped.of(item), "path", None)
    if isinstance(item, PurePath):
        return item
    if isinstance(item, str):
        return item if item.lower().endswith(tuple(READERS)) else None
    kind = _package(item), type(item).__name__
    if kind == ("zarr", "Array"):  # its own stores have a root, and fsspec's and ZIP stores a path
        root = getattr(item.store, "root", None) or getattr(item.store, "path", None)
        return root and (Path(root) if os.path.isfile(root) else Path(root, item.path))  # noqa: PTH113
    if kind == ("h5py", "Dataset"):
        return item.file.filename
    return item.path if kind == ("tifffile", "FileHandle") else None


def _references(item: Any) -> list[Any]:
    if isinstance(item, FunctionType):
        return [item.__closure__, item.__defaults__]
    is_entered = isinstance(item, _CONTAINERS) or _package(item) in _WRAPPERS
    return gc.get_referents(item) if is_entered else []
