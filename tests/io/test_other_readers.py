"""What we write is valid for readers that are not ours."""

from importlib.resources import files

import numpy as np
import pytest
import tifffile
import xmlschema
import yaozarrs
from small_stacks import MIXTURE, ramp

import napari_patchwise as pw
from napari_patchwise import io

STACKS = {
    "plain": io.Stack(ramp((40, 600)), "YX"),
    "colour": io.Stack(np.moveaxis(ramp((3, 24, 32)), 0, -1), "YXS"),
    "hyperstack": io.Stack(
        ramp((2, 3, 2, 24, 32)),
        "TZCYX",
        {"Z": 300, "Y": 100, "X": 100},
        "nm",
        frame_interval=2.5,
        channel_names=("<GFP> & co", "µ"),
        origin={"X": 700},
    ),
}


def denoised(name, path, **storage):
    stack = STACKS[name]
    fitted = pw.fit(stack.data, MIXTURE, axes=stack.axes, noise=20)
    io.stream(fitted, stack, path, io.Storage(maps=True, residual=True, **storage))
    return sorted(path.parent.iterdir())


@pytest.mark.parametrize("version", ["0.4", "0.5"])
@pytest.mark.parametrize("name", STACKS)
def test_ome_zarr_passes_a_validator(tmp_path, name, version):
    stores = denoised(name, tmp_path / "a.ome.zarr", zarr_version=version)
    assert len(stores) == 2
    for store in stores:
        yaozarrs.validate_zarr_store(store)


@pytest.mark.parametrize("name", STACKS)
def test_ome_xml_follows_the_schema(tmp_path, name):
    schema = xmlschema.XMLSchema(files("ome_types") / "ome-2016-06.xsd", allow="local")
    written = denoised(name, tmp_path / "a.ome.tif")
    assert len(written) == 4
    for path in written:
        schema.validate(tifffile.tiffcomment(path))
