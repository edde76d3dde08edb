"""The table of readers, and what kind a path is. Nothing here opens an image."""

import sys
import warnings
from functools import cache
from importlib import import_module
from importlib.metadata import entry_points
from pathlib import Path
from types import ModuleType
from typing import NamedTuple

from napari_patchwise.io.formats.errors import UnreadableError


class Reader(NamedTuple):
    """A module of this package with `read_series(path)`. It is imported on first use."""

    module: str
    suffixes: tuple[str, ...]
    packages: tuple[str, ...] = ()
    """What it needs of the extra `vendor`."""
    python: tuple[int, int] = (3, 11)


TIFF_SUFFIXES = (".tif", ".tiff", ".btf", ".tf2", ".tf8")
_TABLE = (
    Reader("tiff.read", (*TIFF_SUFFIXES, ".lsm", ".stk", ".ome")),
    Reader("zarr.read", (".zarr",)),
    Reader("plain", (".png", ".jpg", ".jpeg", ".npy")),
    Reader("nd2", (".nd2",), ("nd2",)),
    Reader("czi", (".czi",), ("pylibCZIrw",)),
    Reader("lif", (".lif",), ("liffile",)),
    Reader("mrc", (".dv", ".r3d", ".mrc", ".mrcs", ".rec", ".st", ".ali"), ("mrc", "mrcfile")),
    Reader("hdf5", (".h5", ".hdf5", ".ims"), ("h5py", "hdf5plugin")),
    Reader("oif", (".oib", ".oif"), ("oiffile",)),
    Reader("oir", (".oir",), ("oirfile",), python=(3, 12)),
)
READERS = {suffix: reader for reader in _TABLE for suffix in reader.suffixes}
SUFFIXES = tuple(READERS)
_BIOIO = Reader("bioio", ())


def is_zarr(path: Path) -> bool:
    return any((path / name).is_file() for name in ("zarr.json", ".zgroup", ".zarray"))


def is_image(path: Path) -> bool:
    """Whether some reader claims the path."""
    return _reader_for(path) is not None


def reader_module(path: Path) -> ModuleType:
    reader = _reader_for(path)
    if reader is None:
        raise UnreadableError(
            f"{path} is not of a known kind ({', '.join(SUFFIXES)}).",
            "install bioio with its plugin for this kind",
        )
    try:
        return import_module(f".{reader.module}", __package__)
    except ModuleNotFoundError as error:
        if str(error.name).partition(".")[0] not in reader.packages:
            raise
        too_old = sys.version_info < reader.python
        python = " and Python {}.{} or later".format(*reader.python) if too_old else ""
        raise UnreadableError(
            f"Reading {path} needs the extra 'vendor'{python}: "
            f"run `pip install {' '.join(reader.packages)}`."
        ) from error


def _reader_for(path: Path) -> Reader | None:
    if path.is_dir():
        is_store = path.suffix.lower() == ".zarr" or (is_zarr(path) and path.suffix != ".partial")
        return READERS[".zarr"] if is_store else None
    if reader := READERS.get(path.suffix.lower()):
        return reader
    return _BIOIO if path.name.lower().endswith(_bioio_suffixes()) else None


@cache
def _bioio_suffixes() -> tuple[str, ...]:
    if not entry_points(group="bioio.readers"):  # spares an import of seconds
        return ()
    try:
        from bioio.plugins import get_plugins
    except ImportError as error:
        warnings.warn(f"bioio's plugins are left out, as bioio fails: {error}", stacklevel=2)
        return ()
    return tuple(f".{suffix.lstrip('.')}" for suffix in get_plugins(use_cache=True))
