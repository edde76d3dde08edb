"""What is written can be read back, by us and by other programs."""

import json
import pickle
from xml.etree import ElementTree

import imagecodecs
import numpy as np
import pytest
import tifffile
import zarr
from PIL import Image

from napari_patchwise import io
from napari_patchwise.io.formats.tiff import write as write_tiff

NAMES = ('GFP <a href="x">&amp;', "核: 'DAPI'")
VOXEL = {"Z": 0.3, "Y": 0.1, "X": 0.125}
OUTPUTS = [
    ("a.tif", {}),
    ("a.tif", {"compress": True}),
    ("a.ome.tif", {}),
    ("a.ome.tif", {"compress": True}),
    ("a.ome.zarr", {}),
    ("a.ome.zarr", {"zarr_version": "0.4"}),
]


def pixels(shape, dtype="uint16", seed=0):
    return np.random.default_rng(seed).integers(0, 120, shape).astype(dtype)


def hyperstack(axes="TZCYX"):
    shape = [{"T": 3, "Z": 4, "C": 2, "Y": 20, "X": 24}[axis] for axis in axes]
    return io.Stack(pixels(shape), axes, VOXEL, "µm", 2.5, NAMES, origin={"X": 7.0})


@pytest.mark.parametrize("axes", ["TZCYX", "CTZYX"])
@pytest.mark.parametrize(("name", "options"), OUTPUTS)
def test_axes_and_calibration_survive(tmp_path, name, options, axes):
    stack = hyperstack(axes)
    io.write_image(tmp_path / name, stack, **options)
    back = io.open_image(tmp_path / name)
    np.testing.assert_array_equal(back.data, stack.data)
    assert (back.axes, back.unit, back.frame_interval) == (axes, "µm", 2.5)
    assert back.spacing == pytest.approx(VOXEL)
    assert back.channel_names == NAMES
    assert [entry.name for entry in tmp_path.iterdir()] == [name]


def test_tiff_is_an_imagej_hyperstack(tmp_path):
    io.write_image(tmp_path / "a.tif", hyperstack())
    with tifffile.TiffFile(tmp_path / "a.tif") as tiff:
        header = tiff.imagej_metadata
        assert tiff.series[0].axes == "TZCYX"
        assert (header["unit"], header["spacing"], header["finterval"]) == ("micron", 0.3, 2.5)
        assert tiff.pages[0].resolution == (8, 10)
        assert header["Labels"] == list(NAMES) * 12


def test_ome_tiff_has_well_formed_calibration(tmp_path):
    io.write_image(tmp_path / "a.ome.tif", hyperstack())
    root = ElementTree.fromstring(tifffile.tiffcomment(tmp_path / "a.ome.tif"))
    header = root.find(".//{*}Pixels").attrib
    assert (header["PhysicalSizeZ"], header["PhysicalSizeZUnit"]) == ("0.3", "µm")
    assert header["TimeIncrement"] == "2.5"
    assert tuple(channel.get("Name") for channel in root.iterfind(".//{*}Channel")) == NAMES


@pytest.mark.parametrize("version", ["0.4", "0.5"])
def test_ome_zarr_follows_the_specification(tmp_path, version):
    io.write_image(tmp_path / "a.zarr", hyperstack(), zarr_version=version)
    group = zarr.open_group(tmp_path / "a.zarr", mode="r")
    ome = group.attrs["ome"] if version == "0.5" else group.attrs
    (image,) = ome["multiscales"]
    assert (ome if version == "0.5" else image)["version"] == version
    assert group.metadata.zarr_format == {"0.4": 2, "0.5": 3}[version]
    assert [(axis["name"], axis["type"], axis.get("unit")) for axis in image["axes"]] == [
        ("t", "time", "second"),
        ("c", "channel", None),
        *((name, "space", "micrometer") for name in "zyx"),
    ]
    scale, translation = image["datasets"][0]["coordinateTransformations"]
    assert scale["scale"] == [2.5, 1, 0.3, 0.1, 0.125]
    assert translation["translation"] == [0, 0, 0, 0, 7]
    assert tuple(channel["label"] for channel in ome["omero"]["channels"]) == NAMES
    np.testing.assert_array_equal(group["0"], hyperstack().data.transpose(0, 2, 1, 3, 4))
    assert io.open_image(tmp_path / "a.zarr").origin == {"X": 7}


def test_pyramid_levels_are_means(tmp_path):
    data = pixels((2, 1031, 600), "float32")
    io.write_image(tmp_path / "a.zarr", io.Stack(data, "CYX"))
    levels = io.open_image(tmp_path / "a.zarr").pyramid()
    assert [level.shape for level in levels] == [(2, 1031, 600), (2, 516, 300), (2, 258, 150)]
    padded = np.pad(data, [(0, 0), (0, 1), (0, 0)], "edge")
    np.testing.assert_allclose(levels[1], padded.reshape(2, 516, 2, 300, 2).mean((2, 4)))


@pytest.mark.parametrize(("name", "options"), OUTPUTS)
@pytest.mark.parametrize(
    ("axes", "shape", "dtype"),
    [
        ("ZYX", (3, 9, 11), "float32"),
        ("QYX", (3, 9, 11), "uint8"),
        ("QYX", (4, 9, 3), "float32"),
        ("YXS", (9, 11, 3), "uint8"),
        ("TYXS", (2, 9, 11, 4), "float32"),
        ("QQCYX", (2, 3, 2, 9, 11), "int16"),
        ("YX", (1, 64), ">u2"),
        ("QYX", (1, 9, 11), "uint16"),
        ("TZCYX", (1, 2, 1, 9, 11), "uint16"),
        ("CYX", (5, 5, 5), "float64"),
        ("TYX", (2, 5, 5), "int64"),
    ],
)
def test_shapes_and_types_survive(tmp_path, name, options, axes, shape, dtype):
    stack = io.Stack(pixels(shape, dtype), axes, {"Y": 0.5, "X": 0.5}, "µm")
    io.write_image(tmp_path / name, stack, **options)
    back = io.open_image(tmp_path / name)
    assert (back.axes, back.data.dtype) == (axes, np.dtype(dtype).newbyteorder("="))
    assert back.spacing == pytest.approx(stack.spacing)
    np.testing.assert_array_equal(back.data, stack.data)


@pytest.mark.parametrize("axes", ["ZYX", "QYX"])
@pytest.mark.parametrize("planes", [3, 4])
def test_short_grey_stacks_are_not_saved_as_rgb(tmp_path, axes, planes):
    io.write_image(tmp_path / "a.tif", io.Stack(pixels((planes, 8, 8), "uint8"), axes))
    with tifffile.TiffFile(tmp_path / "a.tif") as tiff:
        assert [page.samplesperpixel for page in tiff.pages] == [1] * planes


def test_grey_stack_saved_as_planar_rgb_opens_as_a_stack(tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", pixels((3, 8, 8)), photometric="rgb", planarconfig=2)
    assert io.open_image(tmp_path / "a.tif").axes == "QYX"


def test_tiff_moves_channels_before_the_plane(tmp_path):
    data = pixels((8, 9, 2))
    io.write_image(tmp_path / "a.tif", io.Stack(data, "YXC"))
    back = io.open_image(tmp_path / "a.tif")
    assert back.axes == "CYX"
    np.testing.assert_array_equal(back.data, data.transpose(2, 0, 1))


def test_large_outputs_become_bigtiff_and_tiled(tmp_path, monkeypatch):
    monkeypatch.setattr(write_tiff, "_CLASSIC_BYTES", 1000)
    monkeypatch.setattr(write_tiff, "_PLANE_BYTES", 1000)
    stack = io.Stack(pixels((2, 600, 530)), "ZYX", VOXEL, "µm")
    io.write_image(tmp_path / "a.tif", stack, compress=True)
    with tifffile.TiffFile(tmp_path / "a.tif") as tiff:
        assert (tiff.is_bigtiff, tiff.is_ome, tiff.pages[0].is_tiled) == (True, True, True)
        np.testing.assert_array_equal(tiff.asarray(), stack.data)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"byteorder": ">", "bigtiff": True},
        {"compression": "lzw", "predictor": True, "rowsperstrip": 7},
        {"compression": "zlib", "tile": (16, 32), "ome": True},
        {"compression": "zstd", "rowsperstrip": 1, "byteorder": ">"},
        {"tile": (16, 16)},
        {"imagej": True, "truncate": True},
        {"photometric": "rgb", "planarconfig": "separate", "compression": "packbits"},
        {"volumetric": True, "tile": (2, 16, 16), "compression": "zlib"},
    ],
    ids=str,
)
def test_any_box_of_any_tiff_layout(tmp_path, options):
    data = pixels((2, 3, 37, 45))
    tifffile.imwrite(tmp_path / "a.tif", data, **{"photometric": "minisblack"} | options)
    lazy = pickle.loads(pickle.dumps(io.open_image(tmp_path / "a.tif").data))
    generator = np.random.default_rng(0)
    for _ in range(25):
        ends = generator.integers(-5, np.add(data.shape, 2), (2, 4))
        key = tuple(map(slice, *ends, generator.choice([1, 1, 2, -1], 4)))
        np.testing.assert_array_equal(lazy[key], data[key])
    np.testing.assert_array_equal(lazy[-1, ..., 3], data[-1, ..., 3])
    np.testing.assert_array_equal(lazy, data)


def test_tiff_written_plane_by_plane_is_one_stack(tmp_path):
    data = pixels((5, 12, 14))
    with tifffile.TiffWriter(tmp_path / "a.tif") as tiff:
        for plane in data:
            tiff.write(plane, metadata=None, resolution=(2e4, 2e4), resolutionunit="CENTIMETER")
    stack = io.open_image(tmp_path / "a.tif")
    assert (stack.axes, stack.spacing, stack.unit) == ("QYX", {"Y": 0.5, "X": 0.5}, "µm")
    np.testing.assert_array_equal(stack.data[1:4, 2:], data[1:4, 2:])


def test_many_appended_planes_are_one_stack(tmp_path):
    data = pixels((9, 12, 14))
    for plane in data:
        tifffile.imwrite(tmp_path / "a.tif", plane, append=True)
    np.testing.assert_array_equal(io.open_image(tmp_path / "a.tif").data, data)


def test_ome_time_stamps_give_the_frame_interval(tmp_path):
    stamps = {"DeltaT": [0, 250, 500], "DeltaTUnit": ["ms"] * 3}
    header = {"axes": "TYX", "Plane": stamps}
    tifffile.imwrite(tmp_path / "a.ome.tif", pixels((3, 8, 8)), metadata=header)
    assert io.open_image(tmp_path / "a.ome.tif").frame_interval == 0.25


def test_pyramidal_tiff_gives_its_finest_level(tmp_path):
    data = pixels((64, 64))
    with tifffile.TiffWriter(tmp_path / "a.ome.tif") as tiff:
        tiff.write(data, subifds=1, tile=(16, 16))
        tiff.write(data[::2, ::2], subfiletype=1, tile=(16, 16))
    stack = io.open_image(tmp_path / "a.ome.tif")
    assert [level.shape for level in stack.pyramid()] == [(64, 64), (32, 32)]
    np.testing.assert_array_equal(stack.data, data)


def test_units_are_brought_to_that_of_x(tmp_path):
    header = {"axes": "TZYX", "unit": "nm", "zunit": "um", "spacing": 0.3}
    header |= {"finterval": 2, "tunit": "min"}
    data = pixels((2, 2, 8, 8))
    tifffile.imwrite(
        tmp_path / "a.tif", data, imagej=True, resolution=(0.01, 0.01), metadata=header
    )
    stack = io.open_image(tmp_path / "a.tif")
    assert stack.scale == pytest.approx((120, 300, 100, 100))
    assert stack.units == ("s", "nm", "nm", "nm")


def test_print_resolution_is_no_voxel_size(tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", pixels((8, 8)), resolution=(300, 300))
    assert io.open_image(tmp_path / "a.tif").spacing == {}


@pytest.mark.parametrize(
    ("unit", "per_unit", "expected"), [("um", 10, {"Z": 1, "Y": 0.1, "X": 0.1}), ("cm", 1, {})]
)
def test_sizes_that_imagej_leaves_unsaid(tmp_path, unit, per_unit, expected):
    options = {"resolution": (per_unit, per_unit), "metadata": {"axes": "ZYX", "unit": unit}}
    tifffile.imwrite(tmp_path / "a.tif", pixels((2, 8, 8)), imagej=True, **options)
    assert io.open_image(tmp_path / "a.tif").spacing == expected


def test_an_unknown_z_step_stays_unknown(tmp_path):
    plane = {"Y": 0.1, "X": 0.1}
    io.write_image(tmp_path / "a.tif", io.Stack(pixels((2, 8, 8)), "ZYX", plane, "µm"))
    assert io.open_image(tmp_path / "a.tif").spacing == plane


def test_several_series_are_never_cut_to_the_first(tmp_path):
    with tifffile.TiffWriter(tmp_path / "a.ome.tif") as tiff:
        for size in (8, 12):
            tiff.write(pixels((size, size)), metadata={"Name": f"n{size}", "PhysicalSizeX": size})
    assert io.list_series(tmp_path / "a.ome.tif") == ["n8", "n12"]
    with pytest.raises(ValueError, match="holds 2 series"):
        io.open_image(tmp_path / "a.ome.tif")
    with pytest.raises(ValueError, match="no series 2"):
        io.open_image(tmp_path / "a.ome.tif", series=2)
    assert io.open_image(tmp_path / "a.ome.tif", series=1).spacing == {"X": 12}


def test_bioformats2raw_layout(tmp_path):
    root = tmp_path / "a.zarr"
    zarr.open_group(root, mode="w", zarr_format=2).attrs["bioformats2raw.layout"] = 3
    zarr.open_group(root / "OME", mode="w", zarr_format=2)
    io.write_image(tmp_path / "0.zarr", hyperstack("TCZYX"), zarr_version="0.4")
    header = json.loads((tmp_path / "0.zarr/.zattrs").read_text())
    del header["napari_patchwise"]
    (tmp_path / "0.zarr/.zattrs").write_text(json.dumps(header))
    (tmp_path / "0.zarr").rename(root / "0")
    stack = io.open_image(root)
    assert (stack.axes, stack.channel_names, stack.spacing) == ("TCZYX", NAMES, VOXEL)
    for name in ("10", "2"):
        io.write_image(tmp_path / "b.zarr", hyperstack(), zarr_version="0.4")
        (tmp_path / "b.zarr").rename(root / name)
    assert io.list_series(root) == ["0", "2", "10"]


def test_plain_arrays_have_unnamed_axes(tmp_path):
    data = pixels((5, 8, 9))
    zarr.create_array(tmp_path / "a.zarr", data=data)
    np.save(tmp_path / "a.npy", np.asfortranarray(data))
    for name in ("a.zarr", "a.npy"):
        stack = io.open_image(tmp_path / name)
        assert stack.axes == "QYX"
        np.testing.assert_array_equal(stack.data[1:, 3], data[1:, 3])


@pytest.mark.parametrize(
    ("shape", "axes"), [((8, 9), "YX"), ((8, 9, 3), "YXS"), ((8, 9, 4), "YXS")]
)
def test_png_keeps_16_bits(tmp_path, shape, axes):
    data = pixels(shape) * 500 + 1
    (tmp_path / "a.PNG").write_bytes(imagecodecs.png_encode(data))
    stack = io.open_image(tmp_path / "a.PNG")
    assert stack.axes == axes
    np.testing.assert_array_equal(stack.data, data)


def test_png_palette_is_a_lookup_table_or_colours(tmp_path):
    def through(palette):
        image = Image.fromarray(indices)
        image.putpalette(np.uint8(palette).tobytes())
        image.save(tmp_path / "a.png")
        return io.open_image(tmp_path / "a.png").data

    indices = pixels((8, 9), "uint8")
    np.testing.assert_array_equal(through(np.outer(range(256), (1, 1, 0))), indices)
    np.testing.assert_array_equal(through(np.outer(range(120), (2, 2, 2))), 2 * indices)
    colours = pixels((256, 3), "uint8")
    np.testing.assert_array_equal(through(colours), colours[indices])


def test_cast_rounds_then_clips():
    values = np.float32([-3.2, 0.49, 0.51, 254.6, 300, 1e20])
    assert io.cast(values, "uint8").tolist() == [0, 0, 1, 255, 255, 255]
    for wide in ("int32", "uint32", "int64", "uint64"):
        assert io.cast(values, wide)[-1] > 0.999 * np.iinfo(wide).max
