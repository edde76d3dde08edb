"""Read Olympus OIB and OIF, which keep each plane as a TIFF in an archive or a folder."""

import re
from collections import defaultdict
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import oiffile

from napari_patchwise.core.axis_names import distinct_axes
from napari_patchwise.core.units import finite, in_one_unit, seconds
from napari_patchwise.io.formats.errors import unsupported
from napari_patchwise.io.formats.series import Series, full_grids
from napari_patchwise.io.lazy_arrays import Chunked, SharedFile
from napari_patchwise.io.stack import Stack

# As in "s_C001Z012T003.tif". Reference images and thumbnails end otherwise.
_PLANE_NAME = re.compile(r"(.*_)((?:[A-Z]\d+)+)\.tif")
_LETTERS = {"T": "T", "Z": "Z", "C": "C", "L": "C"}


def read_series(path: Path) -> list[Series]:
    files = (path, path.with_name(f"{path.name}.files"))[: 1 + (path.suffix.lower() == ".oif")]
    if not files[-1].exists():
        raise unsupported(path, f"planes are missing, as the folder {files[-1].name} is")
    shared = SharedFile(path, oiffile.OifFile)
    with shared.use() as file:
        names, settings = list(file.glob()), file.mainfile
    # oiffile reads only whole series, and before 2026.10 it loses planes by their names.
    images: dict[tuple[str, str], dict[tuple[int, ...], str]] = defaultdict(dict)
    for match in filter(None, map(_PLANE_NAME.fullmatch, sorted(names))):
        place = sorted(re.findall(r"([A-Z])(\d+)", match[2]), key=lambda own: "TZLC".find(own[0]))
        codes, key = "".join(code for code, _ in place), tuple(int(index) for _, index in place)
        images[match[1], codes][key] = match[0]
    return [
        Series(codes, files, partial(_open_grid, shared, settings, codes, planes, grid))
        for (_, codes), planes in images.items()
        for grid in full_grids(planes)
    ]


def _open_grid(
    shared: SharedFile, settings: Any, codes: str, planes: dict[Any, str], grid: list[list[int]]
) -> Stack:
    varying = {code: indices for code, indices in zip(codes, grid, strict=True) if len(indices) > 1}
    lengths = list(map(len, varying.values()))
    names = np.array([planes[key] for key in product(*grid)]).reshape(lengths)
    load = partial(_read_plane, shared, names)
    first = load((0,) * len(lengths))
    data = Chunked((*lengths, *first.shape[-2:]), first.dtype, first.shape, load)
    axes = distinct_axes((_LETTERS.get(code, "Q") for code in varying), lengths) + "YX"

    steps = {
        section.get("AxisCode"): (_number(section.get("Interval")), section.get("PixUnit"))
        for title, section in settings.items()
        if re.fullmatch(r"Axis \d+ Parameters Common", title)
    }
    plane = settings.get("Reference Image Parameter", {})
    sizes = {
        axis: (_number(plane.get(f"{side}ConvertValue")), plane.get(f"{side}Unit"))
        for axis, side in (("Y", "Height"), ("X", "Width"))
    }
    channels = [settings.get(f"Channel {index} Parameters", {}) for index in varying.get("C", ())]
    dyes = [(str(own.get("DyeName")), str(own.get("CH Name", ""))) for own in channels]
    return Stack(
        data,
        axes,
        frame_interval=seconds(*steps.get("T", (0,))) if "T" in axes else None,
        channel_names=tuple(name if dye in ("(null)", "None") else dye for dye, name in dyes),
        **in_one_unit(
            sizes | {axis: steps[axis] for axis in "Z" if axis in axes and axis in steps}
        ),
    )


def _number(value: Any) -> float:
    """The software writes numbers with the decimal mark of its computer's language."""
    return finite(str(value).replace(",", "."))


def _read_plane(shared: SharedFile, names: np.ndarray, index: tuple[int, ...]) -> np.ndarray:
    with shared.use() as file:
        plane = file.asarray(str(names[index[: names.ndim]]))
    return plane.reshape((1,) * names.ndim + plane.shape)
