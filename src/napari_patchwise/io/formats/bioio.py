"""Read any other kind of file through bioio, where it is installed. Each scene is a series."""

from datetime import timedelta
from functools import partial
from pathlib import Path

from bioio import BioImage

from napari_patchwise.core.axis_names import axis_letter, distinct_axes
from napari_patchwise.core.units import in_one_unit, seconds
from napari_patchwise.io.formats.series import Series
from napari_patchwise.io.stack import Stack


def read_series(path: Path) -> list[Series]:
    return [Series(scene, (path,), partial(_open, path, scene)) for scene in BioImage(path).scenes]


def _open(path: Path, scene: str) -> Stack:
    # A reader of its own: some plugins' dask graphs read whichever scene is current.
    image = BioImage(path)
    image.set_scene(scene)
    labelled = image.xarray_dask_data
    single = [name for name, n in labelled.sizes.items() if n == 1 and name not in ("Y", "X")]
    labelled = labelled.squeeze(single)
    axes = distinct_axes(map(axis_letter, labelled.dims), labelled.shape)
    voxel, interval = image.physical_pixel_sizes._asdict(), image.time_interval
    return Stack(
        labelled.data,
        axes,
        frame_interval=seconds(
            interval.total_seconds() if isinstance(interval, timedelta) else interval
        ),
        channel_names=tuple(map(str, image.channel_names)) if "C" in axes else (),
        **in_one_unit({axis: (size, "µm") for axis, size in voxel.items() if axis in axes}),
    )
