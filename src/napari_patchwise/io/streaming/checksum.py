"""A CRC-32 in each part of a batch's output, by which a later run tells that it is undamaged.

It follows the end of a TIFF, and is an attribute of an OME-Zarr.
"""

import os
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

from napari_patchwise.io.paths import files_under

_NAME = "napari_patchwise_crc32"
_TRAILER_BYTES = len(_NAME) + 8
_READ_BYTES = 1 << 24


def seal(path: Path, tick: Callable[[], object]) -> None:
    """`tick` is called often, and may raise to cancel."""
    checksum = _checksum(path, 0, tick)
    if path.is_dir():
        _attributes(path, "r+")[_NAME] = checksum
        return
    with path.open("ab") as file:
        file.write(f"{_NAME}{checksum}".encode())


def is_intact(path: Path, tick: Callable[[], object]) -> bool:
    if path.is_dir():
        return _attributes(path, "r").get(_NAME) == _checksum(path, 0, tick)
    with path.open("rb") as file:
        file.seek(-_TRAILER_BYTES, os.SEEK_END)
        return file.read() == f"{_NAME}{_checksum(path, _TRAILER_BYTES, tick)}".encode()


def _attributes(store: Path, mode: Any) -> Any:
    import zarr  # slow to import

    return zarr.open_group(store, mode=mode).attrs


def _checksum(path: Path, trailer: int, tick: Callable[[], object]) -> str:
    levels = sorted(path.glob("[0-9]*")) if path.is_dir() else [path]
    checksum = 0
    for file in files_under(levels):
        size = file.stat().st_size - trailer
        with file.open("rb") as content:
            for start in range(0, size, _READ_BYTES):
                checksum = zlib.crc32(content.read(min(_READ_BYTES, size - start)), checksum)
                tick()
    return f"{checksum:08x}"
