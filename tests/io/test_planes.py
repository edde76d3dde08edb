"""Numbered files make one stack."""

import numpy as np
import pytest
import tifffile

from napari_patchwise import io


def save(folder, names, shape=(6, 7)):
    for value, name in enumerate(names):
        tifffile.imwrite(folder / name, np.full(shape, value, "uint8"))


def test_planes_are_in_the_order_of_their_numbers(tmp_path):
    save(tmp_path, [f"day3 plane{number}.tif" for number in range(1, 13)])
    (tmp_path / "._day3 plane1.tif").write_bytes(b"left by macOS")
    (tmp_path / "notes.txt").write_text("")
    for source in (tmp_path, tmp_path / "*.tif", sorted(tmp_path.glob("day*"))):
        stack = io.open_image(source)
        assert stack.axes == "QYX"
        assert stack.data[:, 2, 3].tolist() == list(range(12))


def test_names_spell_the_axes(tmp_path):
    save(tmp_path, [f"a_t{t:03}_Z{z}_ch{c}.tif" for t in (0, 5) for z in (1, 2, 3) for c in (0, 1)])
    stack = io.open_image(tmp_path)
    assert stack.axes == "TZCYX"
    np.testing.assert_array_equal(stack.data[..., 0, 0], np.arange(12).reshape(2, 3, 2))


def test_a_time_stamp_beside_a_counter_is_no_axis(tmp_path):
    save(tmp_path, ["t1_0ms.tif", "t2_103ms.tif", "t3_199ms.tif"])
    assert io.open_image(tmp_path).axes == "TYX"


@pytest.mark.parametrize(
    ("names", "cause"),
    [
        (["z1.tif", "z2.tif", "z4.tif"], "lacks the plane numbered 3"),
        (["t1z1.tif", "t1z2.tif", "t2z1.tif"], r"lacks the plane numbered \(2, 2\)"),
        (["a1.tif", "b2.tif"], "not planes of one stack"),
        (["a1.tif", "a01.tif"], "not planes of one stack"),
    ],
)
def test_broken_series_are_refused(tmp_path, names, cause):
    save(tmp_path, names)
    with pytest.raises(ValueError, match=cause):
        io.open_image(tmp_path)


def test_a_plane_of_another_size_is_named(tmp_path):
    save(tmp_path, ["z1.tif"])
    save(tmp_path, ["z2.tif"], shape=(8, 8))
    with pytest.raises(ValueError, match=r"z2\.tif holds uint8 of shape \(8, 8\)"):
        np.asarray(io.open_image(tmp_path).data)
