"""Read HDF5, in which each dataset of two or more dimensions is a series, and Imaris files."""

import json
from collections.abc import Sequence
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import Any

import h5py
import hdf5plugin  # noqa: F401 - registers LZ4, which Imaris uses, Blosc and Zstandard
import numpy as np

from napari_patchwise.core.arrays import BoxArray
from napari_patchwise.core.axis_names import axis_letter, distinct_axes
from napari_patchwise.core.box import Box
from napari_patchwise.core.units import finite, in_one_unit, seconds, typical_step
from napari_patchwise.io.formats.errors import damaged, reading, unsupported
from napari_patchwise.io.formats.series import Series
from napari_patchwise.io.stack import Stack


def read_series(path: Path) -> list[Series]:
    if path.suffix.lower() == ".ims" and not h5py.is_hdf5(path):
        raise unsupported(path, "it is not in the HDF5 format of Imaris 5.5 and later")
    with h5py.File(path, "r") as file:
        suffixes = [name[len("DataSetInfo") :] for name in file if name.startswith("DataSetInfo")]
        builders = {f"DataSet{own}": partial(_imaris, path, file, own) for own in suffixes}

        def note(name: str, node: Any) -> None:
            if isinstance(node, h5py.Dataset) and node.ndim > 1 and node.dtype.kind in "iuf":
                builders[name] = partial(_plain, path, node)

        if not builders:
            file.visititems(note)
        return [Series.built_now(name, (path,), build) for name, build in builders.items()]


def _plain(path: Path, dataset: Any) -> Stack:
    names = [dimension.label for dimension in dataset.dims]
    if "axistags" in dataset.attrs:  # as ilastik and vigra write them
        names = [axis["key"] for axis in json.loads(dataset.attrs["axistags"])["axes"]]
    axes = distinct_axes(map(axis_letter, names), dataset.shape)
    # Fiji's HDF5 plugin lists Z, Y and X.
    voxel = np.ravel(dataset.attrs.get("element_size_um", ()))
    if set(axes) == {"Q"} and len(voxel) == dataset.ndim == 3:
        axes = "ZYX"
    sizes = {axis: (size, "µm") for axis, size in zip("XYZ", voxel[::-1], strict=False)}
    data = _Datasets(path, np.array(dataset.name), dataset, dataset.shape)
    return Stack(data, axes, files=_virtual_sources(path, dataset), **in_one_unit(sizes))


def _virtual_sources(path: Path, dataset: Any) -> tuple[Path, ...]:
    """HDF5 would read a missing source of a virtual dataset as zeros."""
    names = [source.file_name for source in dataset.virtual_sources()] if dataset.is_virtual else []
    files = tuple(dict.fromkeys(path.parent / name for name in names if name != "."))
    if absent := [file for file in files if not file.exists()]:
        raise unsupported(path, f"planes are missing, as {absent[0]} is")
    return files


def _imaris(path: Path, file: Any, suffix: str) -> Stack:
    info, levels = file[f"DataSetInfo{suffix}"], []
    for level in _numbered(file[f"DataSet{suffix}"], "ResolutionLevel"):
        groups = [_numbered(time, "Channel") for time in _numbered(level, "TimePoint")]
        names = np.array([[f"{group.name}/Data" for group in row] for row in groups])
        first = groups[0][0]
        # The datasets are padded to whole chunks.
        volume = [int(_text(first, f"ImageSize{axis}")) for axis in "ZYX"]
        if (np.array(volume) > first["Data"].shape).any():
            raise damaged(path, "its header claims more pixels than it holds")
        levels.append(_Datasets(path, names.squeeze(), first["Data"], volume))
    data = levels[0]
    axes = "".join(axis for axis, n in zip("TC", names.shape, strict=True) if n > 1) + "ZYX"
    image, sizes, origin = info["Image"], {}, {}
    for number, axis in enumerate("XYZ"):
        low, high = (finite(_text(image, f"Ext{end}{number}")) for end in ("Min", "Max"))
        step, unit = (high - low) / data.shape[-1 - number], _text(image, "Unit") or "µm"
        sizes[axis], origin[axis] = (step, unit), (low + step / 2, unit)
    stamps = (_text(info.get("TimeInfo"), f"TimePoint{t + 1}") for t in range(len(names)))
    times = [(datetime.fromisoformat(own) - datetime.min).total_seconds() for own in stamps if own]
    return Stack(
        data,
        axes,
        frame_interval=seconds(round(typical_step(times), 4)),
        channel_names=tuple(_text(info.get(f"Channel {c}"), "Name") for c in range(names.shape[1])),
        coarser=tuple(levels[1:]),
        **in_one_unit(sizes, origin),
    )


def _numbered(group: Any, word: str) -> list[Any]:
    return [group[f"{word} {n}"] for n in range(sum(name.startswith(word) for name in group))]


def _text(node: Any, name: str) -> str:
    """Imaris stores each attribute as an array of single characters."""
    value = b"" if node is None else node.attrs.get(name, b"")
    content = value.tobytes() if isinstance(value, np.ndarray) else value
    return (content.decode(errors="replace") if isinstance(content, bytes) else str(content)).strip(
        "\0 "
    )


class _Datasets(BoxArray):
    """An array of datasets' names, each of which stands for the first `shape` of its dataset."""

    def __init__(self, path: Path, names: np.ndarray, first: Any, shape: Sequence[int]) -> None:
        super().__init__((*names.shape, *shape), first.dtype)
        self.path, self._names = path, names
        if first.chunks:
            self.chunks = (1,) * names.ndim + tuple(map(min, first.chunks, shape))
        settings = first.id.get_create_plist()
        for code, *_, name in map(settings.get_filter, range(settings.get_nfilters())):
            if not h5py.h5z.filter_avail(code):
                raise unsupported(path, f"it needs the HDF5 filter {name.decode() or code}")

    def read(self, box: Box) -> np.ndarray:
        pixels, sides, outer = np.empty(box.shape, self.dtype), box.slices(), self._names.ndim
        with reading(self.path), h5py.File(self.path, "r") as file:
            for at, name in np.ndenumerate(self._names[sides[:outer]]):
                pixels[at] = file[str(name)][sides[outer:]]
        return pixels
