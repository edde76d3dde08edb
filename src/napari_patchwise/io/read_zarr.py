"""Read OME-Zarr 0.4 and 0.5, with the layouts of bioformats2raw and of plates, and plain Zarr."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import zarr
from zarr.storage import LocalStore

from napari_patchwise.io.arrays import MAX_CHUNK_BYTES, Transposed
from napari_patchwise.io.errors import UnreadableError, damaged
from napari_patchwise.io.names import is_zarr, natural_key
from napari_patchwise.io.stack import RECORD_KEY, Stack


def series_names(path: Path) -> list[str]:
    return [image.relative_to(path).as_posix() for image in _images(path)]


def read(path: Path, choose: Callable[[int], int]) -> Stack:
    folders = list(_images(path))
    folder = folders[choose(len(folders))]
    node = zarr.open(folder, mode="r")
    if isinstance(node, zarr.Array):
        names = getattr(node.metadata, "dimension_names", None) or ()
        axes = "".join(_letter({"name": name}) for name in names)
        axes = axes if "Y" in axes and "X" in axes else "Q" * node.ndim
        return Stack(_level(node, range(node.ndim), folder), axes, files=(folder,))
    return _read_multiscale(node, folder)


def _ome(group: zarr.Group) -> dict[str, Any]:
    attributes: dict[str, Any] = group.attrs.asdict()
    return attributes.get("ome", attributes)


def _images(folder: Path) -> Iterator[Path]:
    if not is_zarr(folder):
        raise UnreadableError(f"{folder} is not a Zarr store: it has no zarr.json or .zgroup.")
    node = zarr.open(folder, mode="r")
    if isinstance(node, zarr.Array) or "multiscales" in _ome(node):
        yield folder
        return
    for child in sorted(filter(is_zarr, folder.iterdir()), key=natural_key):
        yield from _images(child)


def _letter(axis: dict[str, Any]) -> str:
    name = str(axis["name"]).upper()
    if name in tuple("TCZYX"):
        return name
    return {"time": "T", "channel": "C"}.get(axis.get("type", ""), "Q")


def _level(array: Any, order: Any, folder: Path) -> Transposed:
    if math.prod(array.chunks) * array.dtype.itemsize > MAX_CHUNK_BYTES:
        raise damaged(folder, f"its header claims chunks of shape {array.chunks}")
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


def _read_multiscale(group: zarr.Group, folder: Path) -> Stack:
    ome = _ome(group)
    image = ome["multiscales"][0]
    record: Any = group.attrs.get(RECORD_KEY, {})
    # Versions before 0.4 list bare names, or nothing for the fixed order TCZYX.
    axes = [{"name": a} if isinstance(a, str) else a for a in image.get("axes", "tczyx")]
    scale, shift = np.ones(len(axes)), np.zeros(len(axes))
    for holder in (image["datasets"][0], image):
        for transform in holder.get("coordinateTransformations", ()):
            factor = transform.get("scale", 1)
            scale, shift = scale * factor, shift * factor + transform.get("translation", 0)
    # The format fixes the order of the axes; our outputs remember their input's.
    order = list(record.get("axis_order", range(len(axes))))
    levels = [_level(group[level["path"]], order, folder) for level in image["datasets"]]
    names = [channel.get("label", "") for channel in ome.get("omero", {}).get("channels", ())]
    stack = Stack.from_scale(
        levels[0],
        record.get("axes") or "".join(map(_letter, axes)),
        scale[order].tolist(),
        [axes[axis].get("unit") for axis in order],
        shift[order].tolist(),
        names if any(names) else (),
    )
    return replace(stack, coarser=tuple(levels[1:]), record=record, files=(folder,))
