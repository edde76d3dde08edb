"""Read Leica LIF. Each image of the project is a series."""

from functools import partial
from pathlib import Path
from typing import Any

import liffile

from napari_patchwise.core.axis_names import distinct_axes, with_plane
from napari_patchwise.core.units import in_one_unit, seconds, typical_step
from napari_patchwise.io.display import Display
from napari_patchwise.io.formats.errors import damaged, unsupported
from napari_patchwise.io.formats.series import Series
from napari_patchwise.io.lazy_arrays import Mapped
from napari_patchwise.io.stack import Stack

# λ and Λ are the wavelengths of emission and excitation.
_LETTERS = {letter: letter for letter in "TCZYXS"} | {"λ": "C", "Λ": "C"}
_DESCRIPTION = "./Data/Image/ImageDescription"
_BLUE_TAG = "3"
_TABLES = {
    **{"Red": "ff0000", "Green": "00ff00", "Blue": "0000ff", "Gray": "ffffff"},
    **{"Cyan": "00ffff", "Magenta": "ff00ff", "Yellow": "ffff00"},
}


def read_series(path: Path) -> list[Series]:
    with liffile.LifFile(path) as file:
        return [
            Series.built_now(image.path, (path,), partial(_stack, path, image))
            for image in file.images
        ]


def _stack(path: Path, image: Any) -> Stack:
    if image.is_flim:
        raise unsupported(
            path,
            f"{image.name} holds FLIM photon arrivals in Leica's closed encoding",
            "export it from LAS X as TIFF",
        )
    block, coordinates = image.memory_block, image.coords
    if block.offset + block.size > path.stat().st_size:
        raise damaged(path, "its header claims more pixels than it holds")
    data = (
        _colour_pixels(path, image) if "S" in image.dims else Mapped.of(image.asarray(out="memmap"))
    )
    axes = with_plane(distinct_axes((_LETTERS.get(name, "Q") for name in image.dims), image.shape))
    dimension = dict(zip(axes, image.dims, strict=True))
    space = {
        axis: coordinates[name] * 1e6
        for axis, name in dimension.items()
        if name in "ZYX" and name in coordinates
    }
    names = coordinates.get(dimension.get("C"), ())
    if dimension.get("C") in ("λ", "Λ"):
        names = [f"{metres * 1e9:.4g} nm" for metres in names]
    described = image.xml_element.iterfind(f"{_DESCRIPTION}/Channels/*")
    return Stack(
        data,
        axes,
        frame_interval=seconds(typical_step(coordinates.get("T", ()))) if "T" in axes else None,
        channel_names=tuple(map(str, names)),
        displays=tuple(Display.of_colour(_TABLES.get(own.get("LUTName"))) for own in described),
        **in_one_unit(
            {axis: (typical_step(positions), "µm") for axis, positions in space.items()},
            {axis: (round(positions[0], 6), "µm") for axis, positions in space.items()},
        ),
    )


def _colour_pixels(path: Path, image: Any) -> Mapped:
    """liffile would reverse BGR in memory, and its frames ignore padded rows."""
    dimensions = image.xml_element.iterfind(f"{_DESCRIPTION}/Dimensions/*")
    strides = [int(own.get("BytesInc")) for own in dimensions if own.get("NumberOfElements") != "1"]
    if len(strides) + 1 != image.ndim:
        raise unsupported(path, f"{image.name} has several colour channels")
    channels = image.xml_element.iterfind(f"{_DESCRIPTION}/Channels/*")
    is_bgr = min(channels, key=lambda own: int(own.get("BytesInc"))).get("ChannelTag") == _BLUE_TAG
    red = image.memory_block.offset + is_bgr * (image.sizes["S"] - 1) * image.itemsize
    step = -image.itemsize if is_bgr else image.itemsize
    return Mapped(path, red, image.shape, image.dtype, (*sorted(strides, reverse=True), step))
