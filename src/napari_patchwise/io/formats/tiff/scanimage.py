"""Arrange the pages of a ScanImage TIFF, which tifffile takes for one slow Z stack."""

import re
import warnings
from typing import Any

import numpy as np
import tifffile

from napari_patchwise.core.units import finite, in_one_unit, seconds
from napari_patchwise.io.formats.errors import damaged
from napari_patchwise.io.formats.tiff.headers import Fields
from napari_patchwise.io.formats.tiff.pixels import file_of

# The names before version 5, and today's.
_LEGACY = {
    "acq.numberOfZSlices": "hStackManager.numSlices",
    "acq.numberOfFrames": "hStackManager.framesPerSlice",
    "acq.numAvgFramesSave": "hScan2D.logAverageFactor",
    "acq.zStepSize": "hStackManager.stackZStepSize",
    "acq.frameRate": "hRoiManager.scanFrameRate",
}


def arrange(tiff: tifffile.TiffFile, pages: int) -> tuple[np.ndarray, str, Fields]:
    """The page numbers as an array, its axes, and the calibration.

    The header says what was planned. The file may hold less, or be one part of the recording.
    """
    settings = _settings(tiff)

    def number(*names: str) -> float:
        return next(filter(None, (finite(settings.get(name)) for name in names)), 0)

    saved = np.ravel(settings.get("hChannels.channelSave", 1))
    channels = int(number("acq.numberOfChannelsSave")) or len(saved)
    if pages % channels:
        raise damaged(file_of(tiff.pages.first), f"it has {pages} planes, for {channels} channels")
    frames = np.arange(pages).reshape(-1, channels)
    averaged = number("hScan2D.logAverageFactor") or 1
    period = number("hRoiManager.scanFramePeriod") or 1 / (
        number("hRoiManager.scanFrameRate") or -1
    )
    period *= averaged
    slices = int(number("hStackManager.actualNumSlices", "hStackManager.numSlices"))
    axes = "TC"
    if slices > 1 and settings.get("hStackManager.enable", True):
        repeats = max(int(number("hStackManager.framesPerSlice") / averaged), 1)
        flyback = number("hFastZ.numDiscardFlybackFrames") * number("hFastZ.discardFlybackFrames")
        is_fast = (
            settings.get("hFastZ.enable") and settings.get("hStackManager.stackMode") != "slow"
        )
        cycle = int(number("hStackManager.numFramesPerVolumeWithFlyback") * bool(is_fast))
        cycle = max(cycle, slices * repeats + int(flyback) * bool(is_fast))
        before = max(int(number("frameNumberAcquisition") / averaged) - 1, 0)
        frames = _whole_volumes(tiff, frames, before, slices, repeats, cycle)
        axes = {2: "QC", 4: "TZQC" if len(frames) > 1 else "QZTC"}[frames.ndim]
        if axes == "TZQC":  # a slow stack pauses between slices, for a time that is not stated
            period *= cycle * bool(is_fast)
    kept = "".join(axis for axis, length in zip(axes, frames.shape, strict=True) if length > 1)

    sizes = {"Z": number("hStackManager.actualStackZStepSize", "hStackManager.stackZStepSize")}
    corners = np.ravel(settings.get("hRoiManager.imagingFovUm", ()))
    if corners.size == 8 and not settings.get("hRoiManager.mroiEnable"):
        width, height = np.ptp(corners.reshape(4, 2), axis=0)
        sizes |= {"Y": height / tiff.pages.first.shape[0], "X": width / tiff.pages.first.shape[1]}
    fields = {
        **in_one_unit({axis: (size, "µm") for axis, size in sizes.items() if axis in kept + "YX"}),
        "frame_interval": seconds(period) if "T" in kept else None,
        "channel_names": tuple(f"Channel {index}" for index in saved) if "C" in kept else (),
    }
    return frames.squeeze(), kept, fields


def _settings(tiff: tifffile.TiffFile) -> dict[str, Any]:
    page, settings = tiff.pages.first, {}
    for line in f"{page.description}\n{page.software}".splitlines():
        if match := re.fullmatch(
            r"(?:scanimage\.|state\.)?(?:SI\.)?([\w.]+) *= *(.+)", line.strip()
        ):
            try:
                settings[_LEGACY.get(match[1], match[1])] = tifffile.matlabstr2py(match[2])
            except ValueError:  # MATLAB objects, of which none is needed
                continue
    stated = (tiff.scanimage_metadata or {}).get("FrameData", {})
    return settings | {name.removeprefix("SI."): value for name, value in stated.items()}


def _whole_volumes(
    tiff: tifffile.TiffFile, frames: np.ndarray, before: int, slices: int, repeats: int, cycle: int
) -> np.ndarray:
    """(volumes, slices, repeats, channels), without the flyback frames that end each cycle.

    `before` frames lie in earlier files. Frames that fill no volume are returned as they are.
    """
    phases = (before + np.arange(len(frames))) % cycle
    if not phases[0] and len(frames) < slices * repeats and not len(frames) % repeats:
        slices = len(frames) // repeats  # a stack that was stopped between slices
    starts = np.flatnonzero(phases[: max(len(frames) - slices * repeats + 1, 0)] == 0)
    if not starts.size:
        return frames
    volumes = frames[starts[:, None, None] + np.arange(slices * repeats).reshape(slices, repeats)]
    if left_out := np.count_nonzero(phases < slices * repeats) - starts.size * slices * repeats:
        warnings.warn(
            f"{tiff.filehandle.path} has {left_out} frames of volumes that it does not hold whole. "
            f"Its {starts.size} whole volumes are read.",
            stacklevel=2,
        )
    return volumes
