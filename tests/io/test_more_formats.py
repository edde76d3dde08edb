"""LIF, DeltaVision, MRC, HDF5, Imaris, Olympus, JPEG, bioio and xarray."""

import struct
import sys
from pathlib import Path

import h5py
import mrcfile
import numpy as np
import pytest
import tifffile
import xarray
from PIL import Image
from small_stacks import ramp, same

import napari_patchwise as pw
from napari_patchwise import io

ZCYX = ramp((3, 2, 16, 20))
VOXEL = {"Z": 0.5, "Y": 0.125, "X": 0.125}


def write_lif(path):
    def text(content):
        return struct.pack("<BI", 42, len(content)) + content.encode("utf-16-le")

    dimensions = "".join(
        f'<DimensionDescription DimID="{code}" NumberOfElements="{count}" Origin="0" '
        f'Length="{(count - 1) * step}" Unit="m" BitInc="0" BytesInc="{stride}"/>'
        for code, count, step, stride in (
            (1, 20, 0.125e-6, 2),
            (2, 16, 0.125e-6, 40),
            (5, 2, 1e-8, 640),  # the wavelength
            (3, 3, 0.5e-6, 1280),
        )
    )
    channel = (
        '<ChannelDescription DataType="0" ChannelTag="0" Resolution="16" BytesInc="0" BitInc="0" '
        'NameOfMeasuredQuantity="" Min="0" Max="65535" Unit="" LUTName="Gray" IsLUTInverted="0"/>'
    )
    header = text(
        '<LMSDataContainerHeader Version="2"><Element Name="project"><Children>'
        '<Element Name="cells"><Data><Image><ImageDescription>'
        f"<Channels>{channel}</Channels><Dimensions>{dimensions}</Dimensions>"
        f'</ImageDescription></Image></Data><Memory Size="{ZCYX.nbytes}" MemoryBlockID="M1"/>'
        "</Element></Children></Element></LMSDataContainerHeader>"
    )
    block = struct.pack("<BQ", 42, ZCYX.nbytes) + text("M1")
    parts = (struct.pack("<II", 112, len(part)) + part for part in (header, block))
    path.write_bytes(b"".join(parts) + ZCYX.tobytes())


def write_deltavision(path):
    header = bytearray(1024)
    struct.pack_into("<10i3f", header, 0, 20, 16, 6, 6, 0, 0, 0, 1, 1, 1, 0.125, 0.125, 0.5)
    struct.pack_into("<h", header, 96, -16224)  # the format's stamp
    struct.pack_into("<2h", header, 180, 1, 1)  # one frame; wavelength varies fastest
    struct.pack_into("<3h", header, 196, 2, 525, 632)
    path.write_bytes(header + ZCYX.tobytes())


def write_imaris(path):
    def describe(group, **attributes):
        for name, value in attributes.items():
            group.attrs[name] = np.frombuffer(str(value).encode(), "S1")

    with h5py.File(path, "w") as file:
        for c in range(2):
            group = file.create_group(f"DataSet/ResolutionLevel 0/TimePoint 0/Channel {c}")
            group.create_dataset("Data", data=np.pad(ZCYX[:, c], (0, 5)), compression="gzip")
            describe(group, ImageSizeZ=3, ImageSizeY=16, ImageSizeX=20)
            describe(file.create_group(f"DataSetInfo/Channel {c}"), Name=f"dye {c}")
        ends = {f"ExtMin{n}": 0 for n in range(3)} | {"ExtMax0": 2.5, "ExtMax1": 2, "ExtMax2": 1.5}
        describe(file.create_group("DataSetInfo/Image"), Unit="um", **ends)


def write_hdf5(path):
    with h5py.File(path, "w") as file:
        dataset = file.create_dataset("raw/cells", data=ZCYX.astype(">u2"), chunks=(3, 1, 8, 8))
        dataset.attrs["element_size_um"] = list(VOXEL.values())
        for dimension, label in zip(dataset.dims, ("z", "channel", "y", "x"), strict=True):
            dimension.label = label
        file["times"] = np.arange(3)


def write_oif(path):
    folder = Path(f"{path}.files")
    folder.mkdir()
    for z, c in np.ndindex(3, 2):
        tifffile.imwrite(folder / f"s_C{c + 1:03}Z{z + 1:03}.tif", ZCYX[z, c])
    lines = [
        *("[Axis 3 Parameters Common]", 'AxisCode="Z"', "Interval=500.0", 'PixUnit="nm"'),
        *("[ProfileSaveInfo]", 'Name="a"', 'Version="2.0.0.0"', "[Reference Image Parameter]"),
        *(f'{side}ConvertValue=0.125\r\n{side}Unit="um"' for side in ("Height", "Width")),
    ]
    path.write_bytes("\r\n".join(lines).encode("utf-16"))


def write_oir(path):
    channels = "".join(
        f'<channel id="c{c}" order="{c}"><name>dye {c}</name></channel>' for c in range(2)
    )
    image = (
        f'<?xml version="1.0"?><lsmimage:image xmlns:lsmimage="urn:image">{channels}'
        '<axis enable="true"><axis>ZSTACK</axis><step>0.5</step><maxSize>3</maxSize>'
        "<startPosition>0</startPosition><endPosition>1</endPosition></axis>"
        "<length><x>0.125</x><y>0.125</y></length></lsmimage:image>"
    )
    blocks = [(0, image.encode())]
    for z in range(3):
        frame = (
            '<?xml version="1.0"?><frame><width>20</width><height>16</height><depth>2</depth>'
            "<bitCounts>16</bitCounts><colorType>GlayScale</colorType><axisValue>"
            f"<axisType>ZSTACK</axisType><position>{z / 2}</position></axisValue></frame>"
        )
        blocks.append((1, frame.encode()))
        for c in range(2):
            name = f"z{z + 1:03}_0_1_c{c}_0".encode()
            blocks += [(3, struct.pack("<III", 0, 0, len(name)) + name), (4, ZCYX[z, c].tobytes())]
    parts = [struct.pack("<II", len(content), kind) + content for kind, content in blocks]
    offsets = np.cumsum([96, *map(len, parts)], dtype="<u8")
    body = b"".join(parts) + b"\xff" * 4 + offsets[:-1].tobytes()
    header = struct.pack("<32sQQ", b"OLYMPUSRAWFORMAT", 96 + len(body), offsets[-1])
    path.write_bytes(header.ljust(96, b"\0") + body)


WRITERS = {
    "a.lif": write_lif,
    "a.dv": write_deltavision,
    "a.ims": write_imaris,
    "a.h5": write_hdf5,
    "a.oif": write_oif,
    "a.oir": write_oir,
}


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("name", WRITERS)
def test_pixels_axes_and_calibration_reach_the_output(command, name):
    WRITERS[name](Path(name))
    if name == "a.oir" and sys.version_info < (3, 12):
        assert "and Python 3.12 or later" in command(f"gaussian {name} -o o.tif", status=1)
        return
    command(f"gaussian {name} -o o.tif --noise 0")
    for stack in map(io.open_image, (name, "o.tif")):
        assert (stack.spacing, stack.unit) == (pytest.approx(VOXEL), "µm")
        order = ["ZCYX".index(axis) for axis in stack.axes]
        np.testing.assert_array_equal(stack.data[1:, 1:, 3:9], ZCYX.transpose(order)[1:, 1:, 3:9])


@pytest.mark.parametrize("name", ["a.lif", "a.dv", "a.ims", "a.h5"])
def test_a_truncated_file_is_refused(name):
    WRITERS[name](Path(name))
    Path(name).write_bytes(Path(name).read_bytes()[:-1000])
    with pytest.raises(ValueError, match="truncated or corrupt"):
        io.open_image(name)


def test_mrc_volumes_have_their_voxel_in_angstroms():
    mrcfile.write("a.mrc", ZCYX[:, 0].astype("float32"), voxel_size=1.5)
    stack = io.open_image("a.mrc")
    assert (stack.axes, stack.scale, stack.unit) == ("ZYX", (1.5,) * 3, "Å")
    np.testing.assert_array_equal(stack.data, ZCYX[:, 0])


def test_each_hdf5_dataset_is_a_series():
    with h5py.File("a.h5", "w") as file:
        file["first"], file["group/second"] = ZCYX[0], ZCYX[1, 0]
    assert io.list_series("a.h5") == ["first", "group/second"]
    np.testing.assert_array_equal(io.open_image("a.h5", series=1).data, ZCYX[1, 0])


def test_jpeg_is_turned_upright():
    plane, exif = (ZCYX[0, 0] // 4).astype("uint8"), Image.Exif()
    exif[274] = 6
    Image.fromarray(plane).save("a.jpg", quality=100, exif=exif)
    np.testing.assert_allclose(io.open_image("a.jpg").data, np.rot90(plane, -1).astype(int), atol=2)


def test_bioio_reads_other_kinds():
    plane = (ZCYX[0, 0] // 4).astype("uint8")
    Image.fromarray(plane).save("a.bmp")
    stack = io.open_image("a.bmp")
    assert stack.axes == "YX"
    np.testing.assert_array_equal(stack.data, plane)


@pytest.mark.parametrize("lazy", [False, True])
def test_an_xarray_gives_its_axes_and_spacing(lazy):
    pixels = ZCYX.transpose(0, 2, 3, 1)
    places = {"z": np.arange(3) * 0.5, "y": np.arange(16) * 0.125, "x": np.arange(20) * 0.125}
    labelled = xarray.DataArray(pixels, places, ("z", "y", "x", "c"))
    method = pw.Gaussian(width=2)
    result = pw.denoise(labelled.chunk() if lazy else labelled, method, noise=20)
    assert (result.recipe.axes, result.recipe.spacing) == ("ZYXC", VOXEL)
    same(result.image, pw.denoise(pixels, method, axes="ZYXC", spacing=VOXEL, noise=20).image)
