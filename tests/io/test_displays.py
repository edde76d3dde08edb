import numpy as np
import pytest
import tifffile
from small_stacks import ramp

from napari_patchwise import io

FIRE = io.Display.of_table(np.linspace(0, 1, 256)[:, None] ** [0.5, 2, 4] * 255, (5, 700.5))
SHOWN = (io.Display.of_colour("00ffff", (300, 900)), FIRE)


@pytest.mark.parametrize("suffix", [".tif", ".ome.tif", ".ome.zarr"])
@pytest.mark.parametrize("displays", [SHOWN, SHOWN[1:]], ids=["composite", "single"])
def test_tables_and_ranges_come_back(tmp_path, suffix, displays):
    pixels, axes = ramp((len(displays), 3, 16, 16)).swapaxes(0, 1), "ZCYX"
    pixels, axes = (pixels, axes) if displays[1:] else (pixels[:, 0], "ZYX")
    io.write_image(tmp_path / f"a{suffix}", io.Stack(pixels, axes, displays=displays))
    stack = io.open_image(tmp_path / f"a{suffix}")
    assert stack.displays == displays
    np.testing.assert_array_equal(stack.data, pixels)


def test_other_programs_find_them_in_their_own_fields(tmp_path):
    stack = io.Stack(ramp((2, 16, 16)), "CYX", displays=SHOWN)
    for name in ("a.tif", "a.ome.tif"):
        io.write_image(tmp_path / name, stack)
    with tifffile.TiffFile(tmp_path / "a.tif") as tiff:
        assert tiff.imagej_metadata["Ranges"] == (300, 900, 5, 700.5)
        assert tiff.imagej_metadata["LUTs"][0][:, -1].tolist() == [0, 255, 255]
    assert 'Color="16777215"' in tifffile.tiffcomment(tmp_path / "a.ome.tif")


def test_a_result_keeps_them_and_a_residual_does_not(command, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    colours = {"Color": [-16776961, 16711935]}
    tifffile.imwrite("a.ome.tif", ramp((2, 16, 16)), metadata={"axes": "CYX", "Channel": colours})
    command("gaussian a.ome.tif -o b.tif --noise 20 --residual")
    assert [own.colours[-1] for own in io.open_image("b.tif").displays] == ["#ff0000", "#00ff00"]
    assert not io.open_image("b_residual.tif").displays
