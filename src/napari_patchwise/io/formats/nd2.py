"""Read Nikon ND2. Each stage position is a series."""

import warnings
from functools import partial
from pathlib import Path
from typing import Any

import nd2
import numpy as np

from napari_patchwise.core.units import in_one_unit, seconds
from napari_patchwise.io.display import Display
from napari_patchwise.io.formats.errors import damaged
from napari_patchwise.io.formats.series import Series
from napari_patchwise.io.lazy_arrays import Frames, SharedFile
from napari_patchwise.io.stack import Stack

_FRAME_AXES = "CYXS"


def read_series(path: Path) -> list[Series]:
    shared = SharedFile(path, nd2.ND2File)
    with shared.use() as opened, opened as file:
        sizes, dtype = dict(file.sizes), file.dtype
        numbers = _frame_numbers(path, sizes, file.attributes.sequenceCount)
        axes = "".join(axis if axis in "TCZYXS" else "Q" for axis in sizes if axis != "P")
        header = _header(file, axes)
    frame = [length for axis, length in sizes.items() if axis in _FRAME_AXES]
    read = partial(_read_frame, shared, frame, "S" in sizes)

    def open_position(numbers: np.ndarray) -> Stack:
        return Stack(Frames(numbers, frame, dtype, read), axes, **header)

    positions = np.moveaxis(numbers, list(sizes).index("P"), 0) if "P" in sizes else [numbers]
    return [
        Series(f"position {index}", (path,), partial(open_position, own))
        for index, own in enumerate(positions)
    ]


def _frame_numbers(path: Path, sizes: dict[str, int], recorded: int) -> np.ndarray:
    """The number of each frame in the file, over the axes of the acquisition's loops."""
    loops = [length for axis, length in sizes.items() if axis not in _FRAME_AXES]
    numbers = np.arange(np.prod(loops, dtype=int)).reshape(loops)
    if recorded >= numbers.size:
        return numbers
    whole = recorded * len(numbers) // numbers.size if loops else 0
    if not whole:
        raise damaged(path, "its header claims more planes than it holds")
    warnings.warn(
        f"{path} was stopped early. Of {len(numbers)} steps along {next(iter(sizes))}, the "
        f"{whole} that are complete are read.",
        stacklevel=2,
    )
    return numbers[:whole]


def _header(file: Any, axes: str) -> dict[str, Any]:
    channels, voxel = file.metadata.channels or [], file.voxel_size()
    known = channels[0].volume.axesCalibrated if channels else (False,) * 3
    sizes = {
        axis: (getattr(voxel, axis.lower()), "µm")
        for axis, is_known in zip("XYZ", known, strict=True)
        if is_known and axis in axes
    }
    periods = [loop.parameters for loop in file.experiment if loop.type == "TimeLoop"]
    periods += [loop.parameters.periods[0] for loop in file.experiment if loop.type == "NETimeLoop"]
    # The measured interval comes first: a microscope often cannot keep the requested one.
    intervals = (
        seconds(own.periodDiff.avg, "ms") or seconds(own.periodMs, "ms") for own in periods
    )
    return {
        "frame_interval": next(intervals, None),
        "channel_names": tuple(channel.channel.name for channel in channels),
        "displays": tuple(Display.of_colour(channel.channel.color) for channel in channels),
        **in_one_unit(sizes),
    }


def _read_frame(
    shared: SharedFile, shape: list[int], is_colour: bool, number: int, box: tuple[slice, ...]
) -> np.ndarray:
    # Closing unmaps the pages that were read. The parsed header stays with the object.
    with shared.use() as opened, opened as file:
        frame = file.read_frame(number).reshape(shape)
        # Colour cameras' samples are stored as blue, green, red, and nd2 leaves them so.
        pixels = (frame[..., ::-1] if is_colour else frame)[box].copy()
        del frame  # a map with a view on it cannot be closed
    return pixels
