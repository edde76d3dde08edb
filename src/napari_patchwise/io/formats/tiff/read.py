"""Read TIFF: plain, ImageJ, OME, BigTIFF, compressed, pyramidal, and the makers' variants."""

import struct
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import tifffile

from napari_patchwise.core.axis_names import distinct_axes
from napari_patchwise.core.units import converted
from napari_patchwise.io.display import stored_displays
from napari_patchwise.io.formats.errors import damaged, reading, unsupported
from napari_patchwise.io.formats.series import Series
from napari_patchwise.io.formats.tiff import headers, ome, scanimage
from napari_patchwise.io.formats.tiff.photometric import as_intensities
from napari_patchwise.io.formats.tiff.pixels import lazy_pages, lazy_series
from napari_patchwise.io.stack import Stack

_MOST_SEPARATE_PLANES = 8
# tifffile's E is a wavelength, and its H a lifetime histogram.
_LETTERS = {letter: letter for letter in "TCZYXS"} | {"E": "C", "H": "C"}


def read_series(path: Path) -> list[Series]:
    if path.suffix.lower() == ".ome":
        return _ome_series(ome.Dataset.of_companion(path))
    with _open(path, is_ome=False) as tiff:
        first = tiff.pages.first
        dataset = ome.Dataset.of_tiff(path, first.description) if first.is_ome else None
        if dataset and dataset.images:
            return _ome_series(dataset)
        if _has_usable_series(path, tiff):
            return _plain_series(path, tiff)
    with _open(path, is_ome=False, is_shaped=False) as tiff:
        return _plain_series(path, tiff)


def _plain_series(path: Path, tiff: tifffile.TiffFile) -> list[Series]:
    if tiff.is_scanimage:
        return [Series.built_now("", (path,), partial(_scanimage_stack, tiff))]
    images = [own for own in enumerate(tiff.series) if not own[1].keyframe.is_reduced]
    return [
        Series.built_now(series.name, (path,), partial(_plain_stack, tiff, index, series))
        for index, series in images or enumerate(tiff.series)
    ]


@contextmanager
def _open(path: Path, **options: Any) -> Iterator[tifffile.TiffFile]:
    # Micro-Manager's files are read as the OME-TIFF that they also are, with its calibration.
    with tifffile.TiffFile(path, is_mmstack=False, is_ndtiff=False, **options) as tiff:
        _refuse_broken_chain(path, tiff)
        yield tiff


def _has_usable_series(path: Path, tiff: tifffile.TiffFile) -> bool:
    """False where tifffile's own description of the planes must be ignored."""
    first, shaped = tiff.pages.first, tiff.is_shaped
    # Cropping and converting programs copy a description that no longer fits the planes.
    if shaped and not headers.shape_fits_page(first):
        return False
    kinds = {(own.kind, own.shape, own.dtype, len(own)) for own in tiff.series}
    # Appending planes to a file with tifffile makes a series of each.
    is_appended = kinds == {("shaped", first.shape, first.dtype, 1)}
    if is_appended and len(tiff.series) > _MOST_SEPARATE_PLANES:
        return False
    is_unexplained = tiff.series[0].kind in ("generic", "uniform")
    claimed = (tiff.imagej_metadata or {}).get("images", 1)
    if is_unexplained and (shaped or claimed > len(tiff.pages)):
        raise damaged(path, "its header claims more pixels than it holds")
    return True


def _refuse_broken_chain(path: Path, tiff: tifffile.TiffFile) -> None:
    """tifffile logs these faults, and then reads around them."""
    layout = tiff.tiff

    def number_at(offset: int, kind: str) -> int:
        tiff.filehandle.seek(offset)
        return struct.unpack(kind, tiff.filehandle.read(struct.calcsize(kind)))[0]

    end = tiff.pages.next_page_offset if tiff.pages else None
    if not end or number_at(end, layout.offsetformat):
        raise damaged(path, "its list of planes breaks off")
    # A copy that was cut short in a preallocated file ends in zeros, which also end the chain.
    has_tags = number_at(end - layout.tagnosize, layout.tagnoformat) or (
        tiff.pages[-1].offset != end - layout.tagnosize
    )
    if not has_tags or not number_at(end - layout.tagsize, f"{layout.byteorder}H"):
        raise damaged(path, "its list of planes ends in zeros")
    # OME-XML lies at the end of the file, and tifffile drops a tag that it cannot reach.
    first = tiff.pages.first
    if not first.description and len(first.tags) < number_at(first.offset, layout.tagnoformat):
        raise damaged(path, "part of its header is missing")


def _ome_series(dataset: ome.Dataset) -> list[Series]:
    def stack_of(image: ome.Image, series: Any) -> Stack:
        if absent := [file for file in image.files if not file.exists()]:
            raise unsupported(dataset.path, f"planes are missing, as {absent[0]} is")
        if series is None:
            raise damaged(image.files[0], "its OME header does not describe its planes")
        return _stack(series, _axes(series), ome.header(image, series.axes))

    with _open(dataset.path, omexml=dataset.xml) as tiff:
        found = {series.name: series for series in tiff.series if series.kind == "ome"}
        return [
            Series.built_now(image.name, image.files, partial(stack_of, image, found.get(key)))
            for key, image in dataset.images.items()
        ]


def _plain_stack(tiff: tifffile.TiffFile, index: int, series: Any) -> Stack:
    shaped = tiff.shaped_metadata[index] if series.kind == "shaped" and tiff.shaped_metadata else {}
    # tifffile, and so napari, saves any stack of 3 or 4 planes as planar RGB.
    is_guess = series.kind == "shaped" and "axes" not in shaped and not series.axes.endswith("S")
    axes = _axes(series).replace("S", "Q") if is_guess else _axes(series)
    return _stack(series, axes, headers.header_of(tiff, axes, shaped))


def _scanimage_stack(tiff: tifffile.TiffFile) -> Stack:
    pages, first = list(tiff.series[0]), tiff.pages.first
    numbers, axes, fields = scanimage.arrange(tiff, len(tiff.pages))
    data = lazy_pages(first, [pages[n] for n in numbers.flat], numbers.shape + first.shape)
    return Stack(data, axes + first.axes, **fields)


def _axes(series: Any) -> str:
    return distinct_axes((_LETTERS.get(axis, "Q") for axis in series.axes), series.shape)


def _stack(series: Any, axes: str, fields: dict[str, Any]) -> Stack:
    page, record = series.keyframe, fields.get("record", {})
    if not fields.get("spacing"):
        fields |= headers.from_tags(page)
    if "displays" in record:
        fields["displays"] = stored_displays(record["displays"])
    written, shapes = record.get("axes", axes), [level.shape for level in series.levels]
    if "".join(axis for axis in written if axis in axes) == axes != written:
        # Our outputs note their axes of length 1.
        sizes = [dict(zip(axes, shape, strict=True)) for shape in shapes]
        axes, shapes = written, [tuple(size.get(a, 1) for a in written) for size in sizes]
    finest, *coarser = map(lazy_series, series.levels, shapes)
    orientation = int(page.tags.valueof("Orientation", 1))
    stack = Stack(finest, axes, coarser=tuple(coarser), orientation=orientation, **fields)
    # Channel names count only once the samples are known to be colours or channels.
    stack = replace(as_intensities(stack, page), channel_names=fields.get("channel_names", ()))
    return _in_unit(stack, record["unit"]) if "unit" in record and stack.unit else stack


def _in_unit(stack: Stack, unit: str) -> Stack:
    """Our ImageJ files are in micrometres, and note the unit that they were given in."""
    spacing, origin = (
        {axis: converted(length, str(stack.unit), unit) for axis, length in lengths.items()}
        for lengths in (stack.spacing, stack.origin)
    )
    return replace(stack, spacing=spacing, origin=origin, unit=unit)


def stored_record(path: Path) -> dict[str, Any]:
    """The record of one of our outputs. Another program's file is not read past its first page."""
    with reading(path):
        with tifffile.TiffFile(path) as tiff:
            is_ours = headers.is_ours(tiff.pages.first)
        return read_series(path)[0].open().record if is_ours else {}
