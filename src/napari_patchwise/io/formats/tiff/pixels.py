"""Read any box of a TIFF series, decoding only the strips or tiles that it touches."""

import math
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import tifffile

from napari_patchwise.core.box import Shape
from napari_patchwise.io.formats.errors import damaged, reading, unsupported
from napari_patchwise.io.lazy_arrays import Chunked, Mapped, check_chunk

# No codec of TIFF shrinks even a blank strip by more.
_MAX_COMPRESSION = 10**5


def file_of(page: Any) -> Path:
    return Path(page.parent.filehandle.path)


def lazy_series(series: Any, shape: Shape) -> Mapped | Chunked:
    """The series as a lazy array.

    tifffile's own Zarr view reads an uncompressed plane whole, however large it is, and spends
    longer on each small strip than on decoding it.
    """
    page = series.keyframe
    if series.is_multifile or series.dataoffset is None:
        return lazy_pages(page, list(series), shape)
    if series.dataoffset + series.nbytes > page.parent.filehandle.size:
        raise damaged(file_of(page), "its header claims more pixels than it holds")
    stored = series.dtype.newbyteorder(page.parent.byteorder)
    return Mapped(file_of(page), series.dataoffset, shape, stored)


def lazy_pages(keyframe: Any, pages: Sequence[Any], shape: Shape) -> Chunked:
    """Pages of the keyframe's shape, in C order."""
    path = file_of(keyframe)
    if any(page is None for page in pages) or len(pages) * keyframe.size != math.prod(shape):
        raise damaged(path, "its header claims more planes than it holds")
    if keyframe.dtype is None:
        raise unsupported(path, f"its samples are of {keyframe.bitspersample} bits")
    if keyframe.compression not in tifffile.TIFF.DECOMPRESSORS:
        name = getattr(keyframe.compression, "name", keyframe.compression)
        raise unsupported(path, f"its compression is {name}")
    keyframes = {id(page.keyframe): page.keyframe for page in pages}.values()
    if all(own.hash == keyframe.hash for own in keyframes):
        segments = _Segments(keyframe, pages, shape)
        data = Chunked(shape, keyframe.dtype, segments.chunk, segments)
        data.chunks = None if segments.is_raw else data.chunks
        return data
    # The files of one image may each be compressed in their own way.
    if odd := [
        own for own in keyframes if (own.shape, own.dtype) != (keyframe.shape, keyframe.dtype)
    ]:
        raise unsupported(path, f"the planes of {file_of(odd[0]).name} are of another size or type")
    chunk = _chunk_in(shape, [length for length in keyframe.shape if length > 1])
    places = [(file_of(page), page.offset) for page in pages]
    return Chunked(shape, keyframe.dtype, chunk, partial(_whole_page, places, shape, chunk))


def _chunk_in(shape: Shape, sides: list[int]) -> Shape:
    """A page's axes are the series' last ones, but for those of length 1."""
    return tuple(reversed([sides.pop() if n > 1 and sides else 1 for n in reversed(shape)]))


def _page_at(tiff: tifffile.TiffFile, offset: int) -> tifffile.TiffPage:
    tiff.filehandle.seek(offset)
    return tifffile.TiffPage(tiff, 0)


def _whole_page(places: list[Any], shape: Shape, chunk: Shape, index: Shape) -> np.ndarray:
    path, offset = places[np.ravel_multi_index(index, np.floor_divide(shape, chunk))]
    with reading(path), tifffile.TiffFile(path) as tiff:
        return _page_at(tiff, offset).asarray().reshape(chunk)


class _Segments:
    """Decodes the strip or tile at an index in the series, keeping no file open."""

    def __init__(self, page: Any, pages: Sequence[Any], shape: Shape) -> None:
        self._shape, self._page_shape, self._blank = shape, page.shaped, page.nodata
        self._stored = page.dtype.newbyteorder(page.parent.byteorder)
        self.is_raw = page.is_final and all(map(_is_one_run, pages))
        self._keyframe = (file_of(page), page.offset)
        self._decode = page.decode
        if self.is_raw:
            segment = page.shaped
        elif page.is_tiled:
            segment = (1, page.tiledepth, page.tilelength, page.tilewidth, page.shaped[4])
        else:
            segment = (1, 1, page.rowsperstrip, *page.shaped[3:])
        sides = [(n, min(n, side)) for n, side in zip(page.shaped, segment, strict=True) if n > 1]
        self._per_page = math.prod(-(-length // side) for length, side in sides)
        self.chunk = _chunk_in(shape, [side for _, side in sides])
        self._grid = [-(-n // side) for n, side in zip(shape, self.chunk, strict=True)]
        self._pages = [self._locate(own) for own in pages]
        if math.prod(self.chunk) > _MAX_COMPRESSION * page.parent.filehandle.size:
            raise damaged(file_of(page), "its header claims more pixels than it holds")
        if not self.is_raw:
            check_chunk(file_of(page), segment[2:4], page.dtype.itemsize * segment[4])

    def _locate(self, page: Any) -> tuple[Path, Any, Any, bytes | None]:
        offsets = np.array(page.dataoffsets, np.int64)
        sizes = np.array(page.databytecounts, np.int64)
        if self.is_raw:
            offsets, sizes = offsets[:1], np.array([page.keyframe.nbytes])
        if len(offsets) < self._per_page or (offsets + sizes).max() > page.parent.filehandle.size:
            raise damaged(file_of(page), "its header claims more pixels than it holds")
        if self.is_raw and not offsets[0]:
            raise damaged(file_of(page), "its list of planes ends in zeros")
        return file_of(page), offsets, sizes, page.jpegtables

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_decode": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        # The decoder is a closure over an open file: a worker on a cluster builds its own.
        path, offset = self._keyframe
        with tifffile.TiffFile(path) as tiff:
            self._decode = _page_at(tiff, offset).decode

    def __call__(self, index: tuple[int, ...]) -> Any:
        page, number = divmod(int(np.ravel_multi_index(index, self._grid)), self._per_page)
        path, offsets, sizes, tables = self._pages[page]
        if self.is_raw:
            return Mapped(path, int(offsets[0]), self.chunk, self._stored)
        if not sizes[number]:
            return np.full(self.chunk, self._blank, self._stored)
        with reading(path), path.open("rb") as file:
            file.seek(offsets[number])
            pixels, corner, _ = self._decode(file.read(sizes[number]), number, jpegtables=tables)
            # Tiles at the edges are padded, and the last strip is short.
            room = np.subtract(self._page_shape, corner)[1:]
            kept = np.minimum(self.chunk, self._shape - np.multiply(index, self.chunk))
            return pixels[tuple(map(slice, room))].reshape(kept)


def _is_one_run(page: Any) -> bool:
    """Whether the strips follow each other, which tifffile checks for the first page alone."""
    offsets, sizes = page.dataoffsets, page.databytecounts
    return all(a + size == b for a, size, b in zip(offsets, sizes, offsets[1:], strict=False))
