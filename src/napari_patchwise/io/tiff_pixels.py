"""Read any box of a TIFF series, decoding only the strips or tiles that it touches."""

from __future__ import annotations

import math
from pathlib import Path
from typing import Any

import numpy as np
import tifffile

from napari_patchwise.box import Shape
from napari_patchwise.io.arrays import MAX_CHUNK_BYTES, Chunked, Mapped
from napari_patchwise.io.errors import damaged, reading


def file_of(page: Any) -> Path:
    return Path(page.parent.filehandle.path)


def lazy_pixels(path: Path, series: Any, shape: Shape) -> Mapped | Chunked:
    """The series as a lazy array.

    tifffile's own Zarr view reads an uncompressed plane whole, however large it is, and spends
    longer on each small strip than on decoding it.
    """
    if series.dataoffset is not None and not series.is_multifile:
        if series.dataoffset + series.nbytes > series.parent.filehandle.size:
            raise damaged(path, "its header claims more pixels than it holds")
        stored = series.dtype.newbyteorder(series.parent.byteorder)
        return Mapped(path, series.dataoffset, shape, stored)
    segments = _Segments(path, series, shape)
    return Chunked(shape, series.dtype, segments.chunk, segments)


class _Segments:
    """Decodes the strip or tile at an index in the series, keeping no file open."""

    def __init__(self, path: Path, series: Any, shape: Shape) -> None:
        page = series.keyframe
        self._path, self._shape, self._page_shape = path, shape, page.shaped
        self._stored = page.dtype.newbyteorder(page.parent.byteorder)
        self._is_raw = page.is_final
        self._keyframe = (file_of(page), page.offset)
        self._decode = page.decode
        if self._is_raw:
            segment = page.shaped
        elif page.is_tiled:
            segment = (1, page.tiledepth, page.tilelength, page.tilewidth, page.shaped[4])
        else:
            segment = (1, 1, page.rowsperstrip, *page.shaped[3:])
        if not self._is_raw and math.prod(segment) * page.dtype.itemsize > MAX_CHUNK_BYTES:
            raise damaged(path, f"its header claims compressed blocks of shape {segment[2:4]}")
        # A page's axes are the series' last ones, but for those of length 1.
        sides = [(n, min(n, side)) for n, side in zip(page.shaped, segment, strict=True) if n > 1]
        self._per_page = math.prod(-(-length // side) for length, side in sides)
        chunk = [sides.pop()[1] if n > 1 and sides else 1 for n in reversed(shape)]
        self.chunk = tuple(reversed(chunk))
        self._grid = [-(-n // side) for n, side in zip(shape, self.chunk, strict=True)]
        self._pages = [self._locate(plane) for plane in series]
        if len(self._pages) * self._per_page != math.prod(self._grid):
            raise damaged(path, "its header claims more planes than it holds")

    def _locate(self, page: Any) -> tuple[Path, Any, Any, bytes | None]:
        if page is None:
            raise damaged(self._path, "planes are missing, or lie in a file that is")
        offsets = np.array(page.dataoffsets, np.int64)
        sizes = np.array(page.databytecounts, np.int64)
        if self._is_raw:
            offsets, sizes = offsets[:1], np.array([page.keyframe.nbytes])
        if len(offsets) < self._per_page or (offsets + sizes).max() > page.parent.filehandle.size:
            raise damaged(file_of(page), "its header claims more pixels than it holds")
        return file_of(page), offsets, sizes, page.jpegtables

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_decode": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        # The decoder is a closure over an open file: a worker on a cluster builds its own.
        path, offset = self._keyframe
        with tifffile.TiffFile(path) as tiff:
            tiff.filehandle.seek(offset)
            self._decode = tifffile.TiffPage(tiff, 0).decode

    def __call__(self, index: tuple[int, ...]) -> Any:
        page, number = divmod(int(np.ravel_multi_index(index, self._grid)), self._per_page)
        path, offsets, sizes, tables = self._pages[page]
        if self._is_raw:
            return Mapped(path, int(offsets[0]), self.chunk, self._stored)
        if not sizes[number]:
            return np.zeros(self.chunk, self._stored)
        with reading(path), path.open("rb") as file:
            file.seek(offsets[number])
            pixels, corner, _ = self._decode(file.read(sizes[number]), number, jpegtables=tables)
            # Tiles at the edges are padded, and the last strip is short.
            room = np.subtract(self._page_shape, corner)[1:]
            kept = np.minimum(self.chunk, self._shape - np.multiply(index, self.chunk))
            return pixels[tuple(map(slice, room))].reshape(kept)
