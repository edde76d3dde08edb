"""Read TIFF: plain, ImageJ, OME, BigTIFF, compressed and pyramidal."""

from __future__ import annotations

import json
import math
import struct
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import numpy as np
import tifffile

from napari_patchwise.io.errors import damaged
from napari_patchwise.io.stack import RECORD_KEY, SOFTWARE, Stack
from napari_patchwise.io.tiff_pixels import file_of, lazy_pixels
from napari_patchwise.io.units import in_one_unit, positive, seconds

# tifffile allocates a slot for each plane that an OME header claims.
_MAX_OME_PLANES = 10_000_000
# Below this, "pixels per inch" describes a print and not a specimen.
_MIN_MICROSCOPE_DPI = 5000
_MOST_SEPARATE_PLANES = 8


def series_names(path: Path) -> list[str]:
    with _open(path) as tiff:
        return [series.name for series in _images(tiff)]


def read(path: Path, choose: Callable[[int], int]) -> Stack:
    with _open(path) as tiff:
        images = _images(tiff)
        series = images[choose(len(images))]
        axes = _axes(tiff, series)
        header = {"imagej": _imagej_header, "ome": _ome_header}.get(series.kind, _plain_header)
        fields = header(tiff, series)
        if not fields.get("spacing"):
            fields |= _tag_resolution(series.keyframe)
        written = fields.get("record", {}).get("axes", axes)
        shapes = [level.shape for level in series.levels]
        if "".join(axis for axis in written if axis in axes) == axes != written:
            # Our outputs note their axes of length 1.
            sizes = [dict(zip(axes, shape, strict=True)) for shape in shapes]
            axes, shapes = written, [tuple(size.get(a, 1) for a in written) for size in sizes]
        levels = [lazy_pixels(path, *level) for level in zip(series.levels, shapes, strict=True)]
        files = [path, *(file_of(page) for page in (series if series.is_multifile else ()))]
        return Stack(
            levels[0],
            axes,
            coarser=tuple(levels[1:]),
            files=tuple(dict.fromkeys(files)),
            **fields,
        )


@contextmanager
def _open(path: Path) -> Iterator[tifffile.TiffFile]:
    # Micro-Manager's files are read as the OME-TIFF that they also are, with its calibration.
    with tifffile.TiffFile(path, is_mmstack=False) as tiff:
        _refuse_damage(path, tiff)
        first = tiff.pages.first
        kinds = {(series.kind, series.shape, series.dtype, len(series)) for series in tiff.series}
        is_appended = len(tiff.series) > _MOST_SEPARATE_PLANES and kinds == {
            ("shaped", first.shape, first.dtype, 1)
        }
        if not is_appended:
            yield tiff
            return
    # Appending planes to a file with tifffile makes a series of each.
    with tifffile.TiffFile(path, is_shaped=False) as tiff:
        yield tiff


def _refuse_damage(path: Path, tiff: tifffile.TiffFile) -> None:
    """tifffile logs these faults, and then reads around them."""
    if not tiff.pages or _number_at(tiff, tiff.pages.next_page_offset, tiff.tiff.offsetformat):
        raise damaged(path, "its list of planes breaks off")
    # OME-XML lies at the end of the file, and tifffile drops a tag that it cannot reach.
    first = tiff.pages.first
    tag_count = _number_at(tiff, first.offset, tiff.tiff.tagnoformat)
    if not first.description and len(first.tags) < tag_count:
        raise damaged(path, "part of its header is missing")
    for pixels in _ome_images(tiff, "Pixels"):
        planes = math.prod(int(pixels.get(f"Size{axis}", 1)) for axis in "TZC")
        if planes > _MAX_OME_PLANES:
            raise damaged(path, f"its header claims {planes:,} planes")
    kind = tiff.series[0].kind
    if kind in ("generic", "uniform") and (tiff.is_imagej or tiff.is_shaped):
        # Cropping and converting programs copy a header that no longer fits the planes.
        claimed = (tiff.imagej_metadata or {}).get("images", 1)
        if claimed > len(tiff.pages) or tiff.is_shaped:
            raise damaged(path, "its header claims more pixels than it holds")


def _number_at(tiff: tifffile.TiffFile, offset: int | None, layout: str) -> int:
    tiff.filehandle.seek(offset or 0)
    return struct.unpack(layout, tiff.filehandle.read(struct.calcsize(layout)))[0]


def _images(tiff: tifffile.TiffFile) -> list[Any]:
    """The series that are not thumbnails."""
    return [series for series in tiff.series if not series.keyframe.is_reduced] or list(tiff.series)


def _axes(tiff: tifffile.TiffFile, series: Any) -> str:
    axes = "".join(axis if axis in "TCZYXS" else "Q" for axis in series.axes)
    if "S" in axes:
        is_last = axes.endswith("S")
        if series.kind == "shaped" and not is_last and "axes" not in _shaped(tiff, series):
            # tifffile, and so napari, saves any stack of 3 or 4 planes as planar RGB.
            return axes.replace("S", "Q")
        if series.shape[axes.index("S")] not in (3, 4) or series.keyframe.photometric < 2:
            return axes.replace("S", "Q" if "C" in axes else "C")
    return axes


def _shaped(tiff: tifffile.TiffFile, series: Any) -> dict[str, Any]:
    if series.kind != "shaped" or not tiff.shaped_metadata:
        return {}
    return tiff.shaped_metadata[tiff.series.index(series)]


def _record(text: object) -> dict[str, Any]:
    is_ours = isinstance(text, str) and text.startswith(f'{{"{RECORD_KEY}"')
    # Fiji keeps the text when it saves, and may add lines after it.
    return json.JSONDecoder().raw_decode(str(text))[0][RECORD_KEY] if is_ours else {}


def _pixel_sizes(page: Any) -> dict[str, float | None]:
    per_unit = zip("XY", map(positive, page.resolution), strict=True)
    return {axis: 1 / count if count else None for axis, count in per_unit}


def _tag_resolution(page: Any) -> dict[str, Any]:
    micrometres = {2: 25400.0, 3: 1e4, 4: 1e3, 5: 1.0}.get(page.resolutionunit)
    sizes = _pixel_sizes(page)
    if not micrometres or (sizes["X"] or math.inf) * micrometres > 25400 / _MIN_MICROSCOPE_DPI:
        return {}
    return in_one_unit({axis: (size and size * micrometres, "µm") for axis, size in sizes.items()})


def _imagej_header(tiff: tifffile.TiffFile, series: Any) -> dict[str, Any]:
    header = tiff.imagej_metadata or {}
    page = series.keyframe
    # One pixel a centimetre or an inch is what programs write when they know no size.
    is_placeholder = header.get("unit") in ("cm", "inch") and page.resolution == (1, 1)
    sizes = _pixel_sizes(page) if "unit" in header and not is_placeholder else {}
    if "Z" in series.axes and not is_placeholder:
        # ImageJ leaves out a step of exactly 1, which is a common one. We leave out unknown ones.
        sizes["Z"] = header.get("spacing", 1 if sizes and page.software != SOFTWARE else None)
    units = {axis: header.get(f"{axis.lower()}unit", header.get("unit")) for axis in sizes}
    labels = header.get("Labels", [])
    labels = [labels] if isinstance(labels, str) else labels
    names = labels[: header.get("channels", 1)]
    # Labels belong to planes. They name the channels only if they repeat with them.
    repeat = all(label == names[plane % len(names)] for plane, label in enumerate(labels))
    return {
        **in_one_unit({axis: (size, units[axis]) for axis, size in sizes.items()}),
        "frame_interval": seconds(header.get("finterval"), header.get("tunit", "s")),
        "channel_names": tuple(names) if repeat else (),
        "record": _record(header.get("Info")),
    }


def _ome_images(tiff: tifffile.TiffFile, tag: str) -> list[ElementTree.Element]:
    if not tiff.ome_metadata:
        return []
    return ElementTree.fromstring(tiff.ome_metadata).findall(f".//{{*}}{tag}")


def _ome_header(tiff: tifffile.TiffFile, series: Any) -> dict[str, Any]:
    image = _ome_images(tiff, "Image")[tiff.series.index(series)]
    (pixels,) = image.findall("{*}Pixels")
    sizes: dict[str, tuple[Any, object]] = {
        axis: (pixels.get(f"PhysicalSize{axis}"), pixels.get(f"PhysicalSize{axis}Unit", "µm"))
        for axis in "ZYX"
        if axis in series.axes
    }
    names = tuple(channel.get("Name", "") for channel in pixels.findall("{*}Channel"))
    interval = seconds(pixels.get("TimeIncrement"), pixels.get("TimeIncrementUnit", "s"))
    stamped = pixels.findall("{*}Plane[@TheZ='0'][@TheC='0'][@DeltaT]")
    if not interval and len(stamped) > 1:
        steps = np.diff(sorted(float(plane.attrib["DeltaT"]) for plane in stamped))
        interval = seconds(np.median(steps), stamped[0].get("DeltaTUnit", "s"))
    return {
        **in_one_unit(sizes),
        "frame_interval": interval,
        "channel_names": names if any(names) else (),
        "record": _record(image.findtext("{*}Description")),
    }


def _plain_header(tiff: tifffile.TiffFile, series: Any) -> dict[str, Any]:
    if lsm := tiff.lsm_metadata:
        sizes = {axis: lsm[f"VoxelSize{axis}"] * 1e6 for axis in "ZYX" if axis in series.axes}
        space = in_one_unit({axis: (size, "µm") for axis, size in sizes.items()})
        return {**space, "frame_interval": positive(lsm.get("TimeIntervall"))}
    header = _shaped(tiff, series)
    if RECORD_KEY not in header:
        return {}
    fields = {name: header[name] for name in ("spacing", "unit", "frame_interval")}
    return {**fields, "channel_names": tuple(header["channel_names"]), "record": header[RECORD_KEY]}
