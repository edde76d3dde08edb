"""Read OME-Zarr up to 0.6, with the layouts of bioformats2raw and of plates, and plain Zarr."""

import re
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import zarr
from zarr.storage import LocalStore

from napari_patchwise.core.axis_names import axis_letter, distinct_axes
from napari_patchwise.core.units import finite
from napari_patchwise.io.display import Display, stored_displays
from napari_patchwise.io.formats.errors import UnreadableError, damaged, reading, unsupported
from napari_patchwise.io.formats.series import Series
from napari_patchwise.io.formats.table import is_zarr
from napari_patchwise.io.lazy_arrays import Transposed, check_chunk
from napari_patchwise.io.paths import natural_key
from napari_patchwise.io.stack import RECORD_KEY, Stack

_KNOWN_VERSIONS = re.compile(r"0\.[1-6](?![0-9]).*")
_AXIS_TYPES = {"time": "T", "channel": "C"}


def read_series(path: Path) -> list[Series]:
    if not is_zarr(path):
        raise UnreadableError(f"{path} is not a Zarr store: it has no zarr.json or .zgroup.")
    return list(_series_under(path, path))


def ome_attributes(node: Any) -> dict[str, Any]:
    attributes: dict[str, Any] = node.attrs.asdict()
    return attributes.get("ome", attributes)


def _series_under(folder: Path, root: Path) -> Iterator[Series]:
    node, name = zarr.open(folder, mode="r"), folder.relative_to(root).as_posix()
    if isinstance(node, zarr.Array):
        if node.ndim > 1 or folder == root:  # not the coordinates that xarray stores beside it
            yield Series(name, (folder,), partial(_read_array, node, folder))
        return
    ome = ome_attributes(node)
    for holder in (ome, *ome.get("multiscales", ())):
        version = str(holder.get("version", "0.4"))
        if ("ome" in node.attrs or holder is not ome) and not _KNOWN_VERSIONS.fullmatch(version):
            feature = f"it is OME-Zarr {version}, and versions up to 0.6 are known"
            raise unsupported(folder, feature, "upgrade napari-patchwise")
    if "multiscales" not in ome:
        for child in sorted(filter(is_zarr, folder.iterdir()), key=natural_key):
            yield from _series_under(child, root)
        return
    # Several pyramids may be reductions of one image, or may each be an image.
    images: dict[str, Any] = {}
    for image in ome["multiscales"]:
        images.setdefault(image["datasets"][0]["path"], image)
    for level, image in images.items():
        own = name if len(images) == 1 else f"{name}/{level}".removeprefix("./")
        yield Series(own, (folder,), partial(_read_multiscale, node, image, folder))


def _read_array(array: Any, folder: Path) -> Stack:
    names = getattr(array.metadata, "dimension_names", None) or array.attrs.get("_ARRAY_DIMENSIONS")
    axes = distinct_axes(map(axis_letter, names or [None] * array.ndim), array.shape)
    return Stack(_level(array, range(array.ndim), folder), axes)


def _level(array: Any, order: Any, folder: Path) -> Transposed:
    check_chunk(folder, array.chunks, array.dtype.itemsize)
    last_codec = type(array.compressors[-1]).__name__ if array.compressors else ""
    if last_codec.startswith("Blosc") and not array.shards:
        array = zarr.open_array(_BloscStore(folder, read_only=True), path=array.path, mode="r")
    return Transposed(array, order, folder)


class _BloscStore(LocalStore):
    """Blosc decodes a truncated chunk from whatever follows it in memory, with no error."""

    async def get(self, key: str, prototype: Any = None, byte_range: Any = None) -> Any:
        content = await super().get(key, prototype, byte_range)
        if content is not None and key[-1].isdigit():
            stated = int.from_bytes(content[12:16].to_bytes(), "little")
            if not 16 <= stated <= len(content):
                raise damaged(self.root, f"the chunk {key} is cut short")
        return content


def _read_multiscale(group: Any, image: dict[str, Any], folder: Path) -> Stack:
    record: Any = group.attrs.get(RECORD_KEY, {})
    axes, transforms = _axes_and_transforms(image)
    scale, shift = np.ones(len(axes)), np.zeros(len(axes))
    for transform in _flattened(transforms):
        kind = transform["type"]
        if kind != "identity" and (kind not in ("scale", "translation") or kind not in transform):
            how = " stored in an array" if "path" in transform else ""
            raise unsupported(folder, f"its pixels are placed by a transform of type {kind}{how}")
        factor = transform.get("scale", 1)
        scale, shift = scale * factor, shift * factor + transform.get("translation", 0)
    # The format fixes the order of the axes; our outputs remember their input's.
    order = list(record.get("axis_order", range(len(axes))))
    levels = [_level(group[level["path"]], order, folder) for level in image["datasets"]]
    channels = ome_attributes(group).get("omero", {}).get("channels", ())
    stack = Stack.from_scale(
        levels[0],
        record.get("axes") or distinct_axes(_letters(axes), levels[0].shape),
        scale[order].tolist(),
        [axes[axis].get("unit") for axis in order],
        shift[order].tolist(),
        [str(channel.get("label") or "") for channel in channels],
    )
    displays = stored_displays(record.get("displays", ())) or tuple(map(_display, channels))
    return replace(stack, coarser=tuple(levels[1:]), record=record, displays=displays)


def _display(channel: dict[str, Any]) -> Display:
    window = channel.get("window") or {}
    ends = [finite(window.get(end)) for end in ("start", "end")]
    return Display.of_colour(str(channel.get("color")), ends)


def _axes_and_transforms(image: dict[str, Any]) -> tuple[list[Any], list[Any]]:
    """The axes, and the transforms from the indices of the finest level to their coordinates."""
    transforms = image["datasets"][0].get("coordinateTransformations", [])
    if systems := image.get("coordinateSystems"):
        # From 0.6 a level names its system, and the image's own transforms lead on to others.
        output = transforms[-1].get("output")
        name = output.get("name") if isinstance(output, dict) else output
        return next((own for own in systems if own["name"] == name), systems[0])["axes"], transforms
    # Versions before 0.4 list bare names, or nothing for the fixed order TCZYX.
    axes = [{"name": a} if isinstance(a, str) else a for a in image.get("axes", "tczyx")]
    return axes, [*transforms, *image.get("coordinateTransformations", ())]


def _flattened(transforms: list[Any]) -> Iterator[dict[str, Any]]:
    for transform in transforms:
        is_sequence = transform["type"] == "sequence"
        yield from _flattened(transform["transformations"]) if is_sequence else [transform]


def _letters(axes: list[dict[str, Any]]) -> list[str]:
    """By type, then by name. Axes of space with other names are Z, Y and X in their order."""
    letters = [_AXIS_TYPES.get(axis.get("type", "")) or axis_letter(axis["name"]) for axis in axes]
    space = [at for at, axis in enumerate(axes) if axis.get("type") == "space"]
    if any(letters[at] not in "ZYX" for at in space):
        for at, letter in zip(reversed(space), "XYZ", strict=False):
            letters[at] = letter
    return letters


def stored_record(path: Path) -> dict[str, Any]:
    with reading(path):
        record: Any = zarr.open(path, mode="r").attrs.get(RECORD_KEY, {})
    return record
