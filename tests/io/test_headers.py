"""What a TIFF's or a store's header says of values, colours, axes and position is honoured."""

import json
import pickle
import uuid
from pathlib import Path

import numpy as np
import pytest
import tifffile
import zarr
from PIL import Image
from small_stacks import ramp

from napari_patchwise import io

PLANES = ramp((4, 16, 20))
RGB = np.random.default_rng(0).integers(0, 256, (16, 20, 3), "uint8")


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("in").mkdir()


def saved(pixels, **options):
    tifffile.imwrite("a.tif", pixels, **options)
    return io.open_image("a.tif")


def write_ome_files(images, header_in="all"):
    """Each image is a list of planes, and each plane gets a file."""
    described, planes = "", {}
    for number, image in enumerate(images):
        stored = ""
        for z, plane in enumerate(image):
            name, key = f"p{number}_z{z}.ome.tif", f"urn:uuid:{uuid.uuid4()}"
            planes[name] = key, plane
            stored += (
                f'<TiffData FirstZ="{z}" IFD="0" PlaneCount="1">'
                f'<UUID FileName="{name}">{key}</UUID></TiffData>'
            )
        described += (
            f'<Image ID="Image:{number}"><Pixels ID="Pixels:{number}" DimensionOrder="XYZCT" '
            f'Type="uint16" SizeX="20" SizeY="16" SizeZ="{len(image)}" SizeC="1" SizeT="1" '
            f'PhysicalSizeX="{number + 1}"><Channel ID="Channel:{number}:0" SamplesPerPixel="1"/>'
            f"{stored}</Pixels></Image>"
        )

    def xml(key, content):
        schema = "http://www.openmicroscopy.org/Schemas/OME/2016-06"
        return f'<?xml version="1.0"?><OME xmlns="{schema}" UUID="{key}">{content}</OME>'

    if header_in.endswith(".ome"):
        Path("in", header_in).write_text(xml("urn:uuid:0", described))
    for name, (key, plane) in planes.items():
        pointer = f'<BinaryOnly MetadataFile="{header_in}" UUID="urn:uuid:0"/>'
        header = xml(key, described if header_in in ("all", name) else pointer)
        tifffile.imwrite(f"in/{name}", plane, description=header, metadata=None)


def test_each_position_in_a_file_of_its_own_gets_one_output(command):
    write_ome_files([[np.full((16, 20), level, "uint16")] for level in (100, 200, 300)])
    command("gaussian in -o out --noise 1")
    means = {file.name: io.open_image(file).data[...].mean() for file in Path("out").glob("*.tif")}
    assert means == pytest.approx({f"p{n}_z0.ome.tif": 100 * n + 100 for n in range(3)})


@pytest.mark.parametrize("header_in", ["all", "p0_z0.ome.tif", "set.companion.ome"])
def test_an_image_in_several_files_opens_from_any_of_them(command, header_in):
    write_ome_files([PLANES], header_in)
    for path in (Path("in"), *Path("in").iterdir()):
        stack = io.open_image(path)
        assert stack.axes == "ZYX"
        np.testing.assert_array_equal(stack.data, PLANES)
    assert command("gaussian in -o out --noise 20").count("part of") >= 3
    assert len(list(Path("out").glob("*.tif"))) == 1


def test_a_missing_member_is_named():
    write_ome_files([PLANES])
    Path("in/p0_z2.ome.tif").unlink()
    with pytest.raises(ValueError, match=r"planes are missing, as .*p0_z2"):
        io.open_image("in/p0_z0.ome.tif")


def test_one_image_of_a_header_has_its_own_calibration():
    write_ome_files([PLANES[:1], PLANES[1:2]])
    Path("in/p0_z0.ome.tif").unlink()
    stack = io.open_image("in/p1_z0.ome.tif")
    assert stack.spacing == {"X": 2}
    np.testing.assert_array_equal(stack.data, PLANES[1])


@pytest.mark.parametrize("terms", [(-32768, 1), (-10, 0.5), (1, 2, 0.001)])
def test_imagej_calibrates_values(terms):
    header = {"cf": len(terms) - 2} | {f"c{power}": term for power, term in enumerate(terms)}
    stack = saved(PLANES, imagej=True, metadata=header)
    expected = np.polynomial.polynomial.polyval(PLANES.astype(float), terms)
    np.testing.assert_allclose(stack.data, expected, rtol=1e-6)


def test_a_calibration_that_is_not_applied_is_refused_by_name():
    with pytest.raises(ValueError, match=r"cannot be read: .*no polynomial"):
        saved(PLANES, imagej=True, metadata={"cf": 7, "c0": 1, "c1": 1})


@pytest.mark.parametrize("mode", ["P", "CMYK", "YCbCr"])
def test_encoded_colours_give_the_same_picture(mode):
    picture = Image.fromarray(RGB)
    picture = picture.quantize(32) if mode == "P" else picture.convert(mode)
    picture.save("a.tif")
    stack = io.open_image("a.tif")
    assert stack.axes == "YXS"
    np.testing.assert_allclose(stack.data, np.asarray(picture.convert("RGB"), int), atol=2)


def test_min_is_white_is_no_negative():
    np.testing.assert_array_equal(saved(RGB[..., 0], photometric="miniswhite").data, ~RGB[..., 0])


def test_a_noisy_fourth_sample_is_a_channel_and_alpha_is_not():
    assert saved(np.moveaxis(PLANES, 0, -1), photometric="rgb").axes == "YXC"
    fade = np.broadcast_to(np.arange(20, dtype="uint8"), (16, 20))
    assert saved(np.dstack([RGB, fade]), photometric="rgb").axes == "YXS"


@pytest.mark.parametrize(
    ("settings", "axes", "kept", "interval"),
    [
        ({}, "TYX", np.arange(12), 0.05),
        ({"hChannels.channelSave": "[1;2]"}, "TCYX", np.arange(12).reshape(6, 2), 0.05),
        ({"hStackManager.numSlices": 3}, "TZYX", np.arange(12).reshape(4, 3), 0.15),
        (
            {"hStackManager.numSlices": 3, "hStackManager.numFramesPerVolumeWithFlyback": 4},
            "TZYX",
            np.arange(12).reshape(3, 4)[:, :3],
            0.2,
        ),
    ],
)
def test_scanimage_frames_are_arranged(settings, axes, kept, interval):
    settings = {"hFastZ.enable": "true", "hRoiManager.scanFramePeriod": 0.05} | settings
    software = "\n".join(f"SI.{name} = {value}" for name, value in settings.items())
    frames = ramp((12, 16, 20)).astype("int16")
    with tifffile.TiffWriter("a.tif", bigtiff=True) as file:
        for frame in frames:
            file.write(frame, software=software, description="frameNumbers = 1", metadata=None)
    stack = io.open_image("a.tif")
    assert (stack.axes, stack.frame_interval) == (axes, pytest.approx(interval))
    np.testing.assert_array_equal(stack.data, frames[kept])


def test_metamorph_calibration_is_read():
    properties = [("bool", "state", "on"), ("float", "x", 1.5), ("float", "y", 1.5)]
    listed = "".join(
        f'<prop id="spatial-calibration-{name}" type="{kind}" value="{value}"/>'
        for kind, name, value in [*properties, ("string", "units", "um")]
    )
    description = f"<MetaData><PlaneInfo>{listed}</PlaneInfo></MetaData>"
    stack = saved(PLANES[0], description=description, software="MetaSeries", metadata=None)
    assert (stack.spacing, stack.unit) == ({"Y": 1.5, "X": 1.5}, "µm")


def test_a_negative_step_counts_by_its_size():
    header = {"axes": "ZYX", "unit": "um", "spacing": -0.5}
    assert saved(PLANES, imagej=True, resolution=(10, 10), metadata=header).spacing["Z"] == 0.5


@pytest.mark.parametrize("name", ["a.tif", "a.ome.tif", "a.ome.zarr"])
@pytest.mark.parametrize(("unit", "size"), [("µm", 1), ("nm", 300), ("Å", 2), ("m", 1e-10)])
def test_a_crop_keeps_its_origin_in_any_unit(name, unit, size):
    stack = io.Stack(PLANES, "ZYX", {"Z": 3 * size, "Y": size, "X": size}, unit)
    region = np.s_[1:, 4:, 10:]
    io.write_image(name, stack.with_crop(PLANES[region], region))
    again = io.open_image(name)
    assert again.unit == unit
    assert again.spacing == pytest.approx(stack.spacing, rel=1e-6, abs=0)
    assert again.translate == pytest.approx((3 * size, 4 * size, 10 * size), rel=1e-6, abs=0)


def write_ome_zarr(version):
    group = zarr.open_group("a.ome.zarr", mode="w")
    group.create_array("s0", data=PLANES)
    axes = [{"name": name, "type": "space", "unit": "micrometer"} for name in "zyx"]
    steps = [{"type": "scale", "scale": [0.5] * 3}, {"type": "translation", "translation": [3] * 3}]
    transform = {"type": "sequence", "transformations": steps, "output": {"name": "physical"}}
    image = {
        "coordinateSystems": [{"name": "physical", "axes": axes}],
        "datasets": [{"path": "s0", "coordinateTransformations": [transform]}],
    }
    group.attrs["ome"] = json.loads(json.dumps({"version": version, "multiscales": [image]}))


def test_ome_zarr_0_6_is_read_and_a_later_version_is_named():
    write_ome_zarr("0.6")
    stack = io.open_image("a.ome.zarr")
    assert (stack.axes, stack.scale, stack.translate) == ("ZYX", (0.5,) * 3, (3,) * 3)
    write_ome_zarr("1.2")
    with pytest.raises(ValueError, match=r"cannot be read: it is OME-Zarr 1\.2"):
        io.open_image("a.ome.zarr")


@pytest.mark.parametrize("names", [("z1.0", "z1.25", "z1.5", "z1.75"), ("z-2", "z-1", "z0", "z1")])
def test_planes_are_in_order_of_value_wherever_they_are_read(names, monkeypatch):
    for name, plane in zip(names, PLANES, strict=True):
        tifffile.imwrite(f"in/{name}.tif", plane)
    data = io.open_image("in").data
    monkeypatch.chdir("in")
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(data)), PLANES)


def test_a_gap_among_planes_is_named():
    for number in (0, 5, 15):
        tifffile.imwrite(f"in/t{number:03}.tif", PLANES[0])
    with pytest.raises(ValueError, match="lacks the plane numbered 10"):
        io.open_image("in")


def test_a_tail_of_zeros_is_refused_before_anything_is_written(command):
    with tifffile.TiffWriter("a.tif") as file:
        for plane in PLANES:
            file.write(plane, metadata=None)
    content = Path("a.tif").read_bytes()
    Path("a.tif").write_bytes(content[: len(content) // 2].ljust(len(content), b"\0"))
    assert "truncated or corrupt" in command("gaussian a.tif -o o.tif --noise 20", status=1)
    assert not list(Path().glob("o.tif*"))
