"""Read Zeiss CZI. Each scene is a series, with its mosaic tiles assembled."""

from collections import defaultdict
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from pylibCZIrw import czi

from napari_patchwise.core.units import finite, in_one_unit, seconds, typical_step
from napari_patchwise.io.display import Display
from napari_patchwise.io.formats.errors import unsupported
from napari_patchwise.io.formats.series import Series, full_grids
from napari_patchwise.io.lazy_arrays import Frames, SharedFile
from napari_patchwise.io.stack import Stack

_DTYPES = {
    **dict.fromkeys(("Gray8", "Bgr24"), np.uint8),
    **dict.fromkeys(("Gray16", "Bgr48"), np.uint16),
    **dict.fromkeys(("Gray32Float", "Bgr96Float"), np.float32),
}
_COLOURS = ("red", "green", "blue")
_DIMENSIONS = ("Information", "Image", "Dimensions")


class _Scene(NamedTuple):
    shared: SharedFile
    number: int | None
    dimensions: list[str]
    tiles: dict[tuple[int, ...], list[Any]]
    """The sub-blocks of each plane, by its index along `dimensions`."""
    metadata: dict[str, Any]


def read_series(path: Path) -> list[Series]:
    shared, blocks = SharedFile(path, _open), []

    def note(index: int, block: Any) -> bool:
        blocks.append((block.coordinate.to_dict(), block))
        return True

    # The bounding box says nothing of which planes exist, and reading a missing one gives zeros.
    with shared.use() as file:
        file.enumerate_subblocks_subset(note, only_layer0=True)
        metadata = file.metadata["ImageDocument"]["Metadata"]
    named = {name for place, _ in blocks for name in place} - {"S"}
    dimensions = sorted(named | {"C"}, key=lambda name: ("TZC".find(name), name))
    scenes: dict[Any, Any] = defaultdict(lambda: defaultdict(list))
    for place, block in blocks:
        scenes[place.get("S")][tuple(place.get(name, 0) for name in dimensions)].append(block)
    series = []
    for number in sorted(scenes):
        scene = _Scene(shared, number, dimensions, dict(scenes[number]), metadata)
        for part, grid in enumerate(full_grids(scene.tiles)):
            name = f"scene {number or 0}" + (f", part {part + 1}" if part else "")
            series.append(Series(name, (path,), partial(_open_grid, scene, grid)))
    return series


def _open(path: Path) -> Any:
    return czi.CziReader(str(path))


def _open_grid(scene: _Scene, grid: list[list[int]]) -> Stack:
    tiles = [tile for key in product(*grid) for tile in scene.tiles[key]]
    kinds = {tile.coordinate.to_dict().get("C", 0): tile.pixelType.name for tile in tiles}
    if unknown := set(kinds.values()) - set(_DTYPES):
        raise unsupported(scene.shared.path, f"its pixels are of the type {unknown.pop()}")
    is_rgb = all(kind.startswith("Bgr") for kind in kinds.values())
    # Beside grey channels, each sample of a colour channel is a channel too.
    channels = [
        (channel, sample)
        for channel in grid[-1]
        for sample in (range(3) if kinds[channel].startswith("Bgr") and not is_rgb else [None])
    ]
    planes = [
        (dict(zip(scene.dimensions, (*place, channel), strict=True)), kinds[channel], sample)
        for place in product(*grid[:-1])
        for channel, sample in channels
    ]
    lengths = dict(zip(scene.dimensions, [*map(len, grid[:-1]), len(channels)], strict=True))
    lengths = {name: length for name, length in lengths.items() if length > 1}
    axes = "".join(name if name in "TZC" else "Q" for name in lengths) + "YX" + "S" * is_rgb

    areas = [tile.logicalRect for tile in tiles]
    top, left = min(area.y for area in areas), min(area.x for area in areas)
    bottom, right = max(area.y + area.h for area in areas), max(area.x + area.w for area in areas)
    data = Frames(
        np.arange(len(planes)).reshape(list(lengths.values())),
        [bottom - top, right - left] + [3] * is_rgb,
        np.result_type(*(_DTYPES[kind] for kind in kinds.values())),
        partial(_read_plane, scene.shared, scene.number, (top, left), planes),
    )
    indices = dict(zip(scene.dimensions, grid, strict=True)) | {"Y": [top], "X": [left]}
    names = [own.get("@Name", "") for own in _listed(scene, *_DIMENSIONS, "Channels", "Channel")]
    shown = _listed(scene, "DisplaySetting", "Channels", "Channel")
    displays = [Display.of_colour(own.get("Color")) for c in grid[-1] for own in shown[c : c + 1]]
    labels = [
        " ".join(
            [*names[channel : channel + 1], "" if sample is None else _COLOURS[sample]]
        ).strip()
        for channel, sample in channels
    ]
    calibration = _calibration(scene, axes, indices)
    return Stack(data, axes, channel_names=tuple(labels), displays=tuple(displays), **calibration)


def _calibration(scene: _Scene, axes: str, indices: dict[str, list[int]]) -> dict[str, Any]:
    sizes, origin = {}, {}
    for item in _listed(scene, "Scaling", "Items", "Distance"):
        if (axis := item["@Id"]) in set(axes) & set("ZYX"):
            micrometres = finite(item.get("Value")) * 1e6
            sizes[axis] = micrometres * (typical_step(indices[axis]) or 1), "µm"
            origin[axis] = micrometres * indices[axis][0], "µm"
    intervals = _listed(scene, *_DIMENSIONS, "T", "Positions", "Interval", "Increment")
    stamps = _listed(scene, *_DIMENSIONS, "T", "Positions", "List", "Offsets")
    interval = finite(intervals[0]) if intervals else typical_step("".join(stamps).split())
    return {
        "frame_interval": seconds(interval * (typical_step(indices.get("T", ())) or 1)),
        **in_one_unit(sizes, origin),
    }


def _listed(scene: _Scene, *tags: str) -> list[Any]:
    """The XML elements at a path, of which there may be none, one or many."""
    node: Any = scene.metadata
    for tag in tags:
        node = (node or {}).get(tag)
    return node if isinstance(node, list) else [node] if node else []


def _read_plane(
    shared: SharedFile,
    scene: int | None,
    corner: tuple[int, int],
    planes: list[Any],
    number: int,
    box: tuple[slice, ...],
) -> np.ndarray:
    (place, kind, sample), (rows, columns, *samples) = planes[number], box
    size = columns.stop - columns.start, rows.stop - rows.start
    area = corner[1] + columns.start, corner[0] + rows.start, *size
    with shared.use() as file:
        rgb = file.read(area, place, scene, pixel_type=kind)[..., ::-1]
    return rgb[..., samples[0] if samples else sample or 0]
