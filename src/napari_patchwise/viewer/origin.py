"""The file that a layer came from, and what its header says of the layer's pixels."""

import glob
import re
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
from napari.layers import Layer
from napari.utils.history import get_open_history

from napari_patchwise.io import Stack, open_image
from napari_patchwise.io.display import stored_displays
from napari_patchwise.io.formats.table import TIFF_SUFFIXES
from napari_patchwise.viewer.lineage import LINEAGE

# Of all that a layer knows, only its metadata outlive napari's Split Stack.
FILE_KEY = "napari_patchwise_file"
"""The file that this plugin read."""
NAPARI_FILE_KEY = "napari_patchwise_napari_file"
"""The TIFF that napari read, which gives the stored values."""
HEADER_KEY = "napari_patchwise_header"
CHANNEL_KEY = "napari_patchwise_channel"

_SPLIT_NAME = re.compile(r"(.*) layer (\d+)")
_NOTED = ("axes", "spacing", "unit", "frame_interval", "channel_names", "origin", "displays")
_COMPARED_SIDE = 32
_FOUND_CHANNELS: WeakKeyDictionary[Layer, int | None] = WeakKeyDictionary()


def full_resolution(layer: Layer) -> Any:
    return layer.data[0] if layer.multiscale else layer.data


def header_note(stack: Stack) -> dict[str, Any]:
    """Metadata of plain values, for a layer whose header no file can give again."""
    fields = {name: getattr(stack, name) for name in _NOTED}
    return {HEADER_KEY: fields | {"shape": stack.data.shape, "files": [*map(str, stack.files)]}}


def remember_file(layer: Layer) -> None:
    """Note the TIFF that napari read, or that a piece of Split Stack was cut from."""
    if path := napari_tiff(layer) or _file_of_piece(layer):
        layer.metadata[NAPARI_FILE_KEY] = str(path.absolute())


def napari_tiff(layer: Layer) -> Path | None:
    read = layer.source.path if layer.source.reader_plugin == "napari" else None
    path = Path(read or layer.metadata.get(NAPARI_FILE_KEY, ""))
    return path if path.suffix.lower() in TIFF_SUFFIXES else None


def opened_from(layer: Layer) -> Path | None:
    path = layer.source.path or layer.metadata.get(FILE_KEY) or napari_tiff(layer)
    return Path(path) if path and Path(path).exists() else None


def file_header(layer: Layer) -> Stack | None:
    return _header_of(opened_from(layer))


def header_of(layer: Layer) -> Stack | None:
    """What is known of the layer's pixels beyond the layer's own attributes."""
    whole = LINEAGE[layer].stack if layer in LINEAGE else file_header(layer) or _noted(layer)
    if whole is None or whole.data.shape == layer.data.shape:
        return whole
    if (axes := _kept_axes(layer, whole)) is None:
        return None
    if "C" in axes or (channel := channel_of(layer, whole)) is None:
        return replace(whole, data=full_resolution(layer), axes=axes)
    return whole.with_channel(full_resolution(layer), axes, channel)


def channel_of(layer: Layer, whole: Stack) -> int | None:
    """Which channel of `whole` a layer with no C axis is."""
    if CHANNEL_KEY in layer.metadata:
        return layer.metadata[CHANNEL_KEY]
    if whole.axes.startswith("C") and (piece := _SPLIT_NAME.fullmatch(layer.name)):
        return int(piece[2])
    if layer not in _FOUND_CHANNELS:
        axis = whole.axes.find("C")
        channels = range(whole.length("C") if axis >= 0 else 0)
        found = (c for c in channels if _is_slice(layer, whole, axis, c))
        _FOUND_CHANNELS[layer] = next(found, None)
    return _FOUND_CHANNELS[layer]


def _kept_axes(layer: Layer, whole: Stack) -> str | None:
    """Readers split channels and drop axes of length 1. Split Stack splits the first axis."""
    everything = range(len(whole.axes))
    channels = {at for at in everything if whole.axes[at] == "C"}
    samples = {at for at in everything if whole.axes[at] == "S"}
    choices = [set(), channels, samples]
    if _SPLIT_NAME.fullmatch(layer.name):
        first = min(set(everything) - channels)
        choices[:0] = [channels | {first}] if CHANNEL_KEY in layer.metadata else [{0}]
    elif CHANNEL_KEY not in layer.metadata:
        choices.append({0})
    for dropped in choices:
        for shortest in (1, 2):
            kept = [a for a in everything if a not in dropped and whole.data.shape[a] >= shortest]
            if tuple(whole.data.shape[at] for at in kept) == layer.data.shape:
                return "".join(whole.axes[at] for at in kept)
    return None


def _is_slice(layer: Layer, whole: Stack, axis: int, index: int) -> bool:
    """Whether a layer is one index of a stack, judged by the centre of its middle plane."""
    data, shape = full_resolution(layer), list(whole.data.shape)
    if index >= shape.pop(axis) or tuple(shape) != tuple(data.shape):
        return False
    sides = [1] * (len(shape) - 2) + [_COMPARED_SIDE] * 2
    centre = [slice(n // 2, n // 2 + side) for n, side in zip(shape, sides, strict=True)]
    theirs = np.asarray(whole.data[(*centre[:axis], index, *centre[axis:])])
    return np.array_equal(theirs, np.asarray(data[tuple(centre)]), equal_nan=True)


def _file_of_piece(layer: Layer) -> Path | None:
    """Split Stack forgets the file. It is looked for where File > Open has been."""
    piece = _SPLIT_NAME.fullmatch(layer.name)
    if not piece or HEADER_KEY in layer.metadata:
        return None
    for folder in get_open_history():
        for path in Path(folder).glob(f"{glob.escape(Path(piece[1]).name)}.*"):
            whole = _header_of(path) if path.suffix.lower() in TIFF_SUFFIXES else None
            if whole and _is_slice(layer, whole, 0, int(piece[2])):
                return path
    return None


def _noted(layer: Layer) -> Stack | None:
    if not (fields := dict(layer.metadata.get(HEADER_KEY, {}))):
        return None
    fields["displays"] = stored_displays(fields["displays"])
    fields["files"] = tuple(map(Path, fields["files"]))
    return Stack(np.broadcast_to(np.nan, fields.pop("shape")), **fields)


def _header_of(path: Path | None) -> Stack | None:
    try:
        return _open(path, path.stat().st_mtime_ns) if path else None
    except (OSError, ValueError):  # of several series, or of a kind that only another plugin reads
        return None


@lru_cache(8)
def _open(path: Path, modified: int) -> Stack:
    return open_image(path)
