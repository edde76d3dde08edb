"""ND2 and CZI."""

import sys
from types import SimpleNamespace

import nd2
import numpy as np
import pytest
from pylibCZIrw import czi

from napari_patchwise import io

DATA = np.random.default_rng(0).integers(0, 4000, (3, 2, 4, 2, 20, 30)).astype("uint16")


@pytest.fixture
def scenes(tmp_path):
    path = tmp_path / "a.czi"
    with czi.create_czi(str(path)) as file:
        for t, scene, z, c in np.ndindex(DATA.shape[:4]):
            plane = {"T": t, "Z": z, "C": c}
            file.write(DATA[t, scene, z, c], (100 * scene, -7), plane, scene=scene)
        names = {0: "GFP", 1: "DAPI"}
        file.write_metadata(channel_names=names, scale_x=1e-7, scale_y=1e-7, scale_z=3e-7)
    return path


def test_czi_scenes_are_series(scenes):
    assert len(io.list_series(scenes)) == 2
    stack = io.open_image(scenes, series=1)
    assert (stack.axes, stack.channel_names, stack.unit) == ("TZCYX", ("GFP", "DAPI"), "µm")
    assert stack.spacing == pytest.approx({"Z": 0.3, "Y": 0.1, "X": 0.1})
    np.testing.assert_array_equal(stack.data[1:, 2:, 1, 3:9, 5:], DATA[1:, 1, 2:, 1, 3:9, 5:])


def test_czi_colours_are_red_green_blue(tmp_path):
    rgb = DATA[:, 0, 0, 0].transpose(1, 2, 0).astype("uint8")
    with czi.create_czi(str(tmp_path / "a.czi")) as file:
        file.write(np.ascontiguousarray(rgb[..., ::-1]))
    stack = io.open_image(tmp_path / "a.czi")
    assert stack.axes == "YXS"
    np.testing.assert_array_equal(stack.data, rgb)


def test_truncated_czi_is_refused(scenes):
    scenes.write_bytes(scenes.read_bytes()[:30000])
    with pytest.raises(ValueError, match=r"a\.czi is truncated or corrupt"):
        io.open_image(scenes, series=0)


class StandInND2:
    """No library writes ND2, so this stands in for a file of 3 frames at 2 positions."""

    dtype = DATA.dtype

    def __init__(self, path):
        self.sizes = dict(zip("TPZCYX", DATA.shape, strict=True))
        self.attributes = SimpleNamespace(sequenceCount=24)
        loop = SimpleNamespace(
            type="TimeLoop",
            parameters=SimpleNamespace(periodMs=400, periodDiff=SimpleNamespace(avg=500)),
        )
        self.experiment = [loop]
        volume = SimpleNamespace(axesCalibrated=(True, True, False))
        described = [SimpleNamespace(name=n, color=nd2.structures.Color(255, 0, 9)) for n in "ab"]
        channels = [SimpleNamespace(channel=own, volume=volume) for own in described]
        self.metadata = SimpleNamespace(channels=channels)

    def voxel_size(self):
        return SimpleNamespace(x=0.1, y=0.2, z=1.0)

    def read_frame(self, number):
        return DATA.reshape(24, 2, 20, 30)[number]

    def __enter__(self):
        return self

    def __exit__(self, *error):
        return None


def test_nd2_positions_are_series(tmp_path, monkeypatch):
    monkeypatch.setattr(nd2, "ND2File", StandInND2)
    (tmp_path / "a.nd2").touch()
    stack = io.open_image(tmp_path / "a.nd2", series=1)
    assert (stack.axes, stack.frame_interval, stack.channel_names) == ("TZCYX", 0.5, ("a", "b"))
    assert stack.spacing == {"X": 0.1, "Y": 0.2}
    assert stack.displays[1].colours == ("#000000", "#ff0009")
    np.testing.assert_array_equal(stack.data[1:, 2:, 1, 3:9], DATA[1:, 1, 2:, 1, 3:9])


@pytest.mark.parametrize(("suffix", "library"), [("nd2", "nd2"), ("czi", "pylibCZIrw")])
def test_without_the_extra_the_error_says_what_to_install(tmp_path, monkeypatch, suffix, library):
    monkeypatch.setitem(sys.modules, library, None)
    monkeypatch.delitem(sys.modules, f"napari_patchwise.io.formats.{suffix}", raising=False)
    (tmp_path / f"a.{suffix}").touch()
    with pytest.raises(ValueError, match=f"pip install .*{library}"):
        io.open_image(tmp_path / f"a.{suffix}")


def write_czi(path, planes):
    with czi.create_czi(str(path)) as file:
        for pixels, place, scene in planes:
            file.write(pixels, (100 * scene, 0), place, scene=scene)


def test_czi_has_just_the_planes_that_were_recorded(tmp_path):
    depths = {0: range(2, 6), 1: range(2, 4)}
    planes = [(DATA[0, s, z - 2, 0], {"Z": z}, s) for s, own in depths.items() for z in own]
    write_czi(tmp_path / "a.czi", planes)
    for scene, own in depths.items():
        stack = io.open_image(tmp_path / "a.czi", scene)
        np.testing.assert_array_equal(stack.data, DATA[0, scene, : len(own), 0])


def test_czi_keeps_every_sample_beside_a_grey_channel(tmp_path):
    grey, rgb = DATA[0, 0, 0, 0], DATA[:, 0, 1, 0]
    write_czi(tmp_path / "a.czi", [(grey, {"C": 0}, 0), (np.dstack(rgb[::-1]), {"C": 1}, 0)])
    np.testing.assert_array_equal(io.open_image(tmp_path / "a.czi").data, [grey, *rgb])
