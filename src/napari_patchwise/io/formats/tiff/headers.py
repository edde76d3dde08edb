"""Calibration from a TIFF's tags, and from the headers of ImageJ, MetaMorph, Zeiss and Olympus."""

import json
import math
from typing import Any

import numpy as np
import tifffile

from napari_patchwise.core.units import finite, in_one_unit, seconds, typical_step
from napari_patchwise.io.display import Display
from napari_patchwise.io.stack import RECORD_KEY, SOFTWARE

Fields = dict[str, Any]
"""Arguments of a `Stack`."""

# Below this, "pixels per inch" describes a print and not a specimen.
_MIN_MICROSCOPE_DPI = 5000
_MICROMETRES_IN_RESOLUTION_UNIT = {2: 25400.0, 3: 1e4, 4: 1e3, 5: 1.0}


def header_of(tiff: tifffile.TiffFile, axes: str, shaped: dict[str, Any]) -> Fields:
    """Of a series that is not OME's. `shaped` is tifffile's own description of it."""
    if RECORD_KEY in shaped:
        names = ("spacing", "unit", "frame_interval", "channel_names", "origin")
        return {name: shaped[name] for name in names if name in shaped} | {
            "record": shaped[RECORD_KEY]
        }
    for kind, read in _HEADERS.items():
        if metadata := getattr(tiff, f"{kind}_metadata"):
            return read(metadata, tiff.pages.first, axes)
    return {}


def is_ours(page: Any) -> bool:
    return page.software == SOFTWARE


def shape_fits_page(page: Any) -> bool:
    """Whether the shape in tifffile's description ends in that of the page."""
    claimed = tifffile.tifffile.shaped_description_metadata(page.shaped_description)["shape"]
    plane = [length for length in page.shape if length > 1]
    return [length for length in claimed if length > 1][-len(plane) :] == plane or not plane


def record_in(text: object) -> dict[str, Any]:
    is_record = isinstance(text, str) and text.startswith(f'{{"{RECORD_KEY}"')
    # Fiji keeps the text when it saves, and may add lines after it.
    return json.JSONDecoder().raw_decode(str(text))[0][RECORD_KEY] if is_record else {}


def from_tags(page: Any) -> Fields:
    micrometres = _MICROMETRES_IN_RESOLUTION_UNIT.get(page.resolutionunit, math.inf)
    sizes = {axis: size * micrometres for axis, size in _pixel_sizes(page).items()}
    if not 0 < sizes["X"] <= 25400 / _MIN_MICROSCOPE_DPI:
        return {}
    positions = {axis: page.tags.valueof(f"{axis}Position", (0, 1)) for axis in "YX"}
    origin = {
        axis: (micrometres * top / (bottom or 1), "µm") for axis, (top, bottom) in positions.items()
    }
    return in_one_unit({axis: (size, "µm") for axis, size in sizes.items()}, origin)


def _pixel_sizes(page: Any) -> dict[str, float]:
    return {
        axis: 1 / n if n else 0 for axis, n in zip("XY", map(finite, page.resolution), strict=True)
    }


def _imagej(header: dict[str, Any], page: Any, axes: str) -> Fields:
    # One pixel a centimetre or an inch is what programs write when they know no size.
    is_placeholder = header.get("unit") in ("cm", "inch") and page.resolution == (1, 1)
    sizes = _pixel_sizes(page) if "unit" in header and not is_placeholder else {}
    if "Z" in axes and not is_placeholder:
        # ImageJ leaves out a step of exactly 1, which is a common one. We leave out unknown ones.
        sizes["Z"] = header.get("spacing", 1 if sizes and not is_ours(page) else 0)
    units = {axis: header.get(f"{axis.lower()}unit", header.get("unit")) for axis in "ZYX"}
    # ImageJ's origin is the index at which the coordinate is zero.
    origin = {
        axis: (-finite(header.get(f"{axis.lower()}origin")) * (finite(sizes.get(axis)) or 1), unit)
        for axis, unit in units.items()
        if axis in axes
    }
    labels = header.get("Labels", [])
    labels = [labels] if isinstance(labels, str) else labels
    names = labels[: header.get("channels", 1)]
    # Labels belong to planes. They name the channels only if they repeat with them.
    repeat = all(label == names[plane % len(names)] for plane, label in enumerate(labels))
    return {
        **in_one_unit({axis: (size, units[axis]) for axis, size in sizes.items()}, origin),
        "frame_interval": seconds(header.get("finterval"), header.get("tunit", "s")),
        "channel_names": tuple(names) if repeat else (),
        "displays": _imagej_displays(header, page),
        "record": record_in(header.get("Info")),
    }


def _imagej_displays(header: dict[str, Any], page: Any) -> tuple[Display, ...]:
    """A composite lists its tables and ranges. A single channel has a palette, min and max."""
    count = header.get("channels", 1)
    palette = (
        [] if page.colormap is None or page.colormap.shape != (3, 256) else [page.colormap >> 8]
    )
    tables = np.reshape(header.get("LUTs", palette), (-1, 3, 256))
    ranges = header.get("Ranges", (header.get("min"), header.get("max")) * (count == 1))
    return tuple(
        Display.of_table(tables[c : c + 1].swapaxes(1, 2), ranges[2 * c : 2 * c + 2])
        for c in range(min(count, max(len(tables), len(ranges) // 2)))
    )


def _lsm(header: dict[str, Any], page: Any, axes: str) -> Fields:
    sizes, origin = (
        {axis: (finite(header.get(name + axis)) * 1e6, "µm") for axis in "ZYX" if axis in axes}
        for name in ("VoxelSize", "Origin")
    )
    channels = header.get("ChannelColors") or {}
    return {
        **in_one_unit(sizes, origin),
        "frame_interval": seconds(header.get("TimeIntervall")) if "T" in axes else None,
        "channel_names": tuple(channels.get("ColorNames", ())),
        "displays": tuple(map(Display.of_colour, channels.get("Colors", ()))),
    }


def _stk(header: dict[str, Any], page: Any, axes: str) -> Fields:
    unit = header.get("CalibrationUnits")
    sizes = {axis: (header.get(f"{axis}Calibration"), unit) for axis in "YX"}
    sizes = sizes if header.get("SpatialCalibration") else {}
    if "Z" in axes:  # the focus drive counts in micrometres, whatever calibrates the plane
        sizes["Z"] = typical_step(header["ZDistance"].cumsum()), "µm"
    interval = seconds(typical_step(header["TimeCreated"]), "ms") if "T" in axes else None
    return {**in_one_unit(sizes), "frame_interval": interval}


def _metaseries(header: dict[str, Any], page: Any, axes: str) -> Fields:
    plane = header.get("PlaneInfo", {})
    unit = plane.get("spatial-calibration-units")
    sizes = {axis: (plane.get(f"spatial-calibration-{axis.lower()}"), unit) for axis in "YX"}
    return in_one_unit(sizes) if plane.get("spatial-calibration-state") else {}


def _fluoview(header: dict[str, Any], page: Any, axes: str) -> Fields:
    steps = {name.upper(): (step, unit) for name, _, _, step, unit in header["Dimensions"]}
    sizes = {axis: steps[axis] for axis in "ZYX" if axis in axes and axis in steps}
    time = steps.get("TIME", steps.get("T", (0,)))
    return {**in_one_unit(sizes), "frame_interval": seconds(*time) if "T" in axes else None}


_HEADERS = {
    "lsm": _lsm,
    "imagej": _imagej,
    "fluoview": _fluoview,
    "stk": _stk,
    "metaseries": _metaseries,
}
