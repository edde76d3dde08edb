"""A run replaces only what it was told to, keeps what it has finished, and names every input."""

import contextlib
import io as streams
import shutil
from pathlib import Path

import dask.array as da
import numpy as np
import pytest
import tifffile
import zarr
from small_stacks import ramp, same

from napari_patchwise import io
from napari_patchwise.cli import main
from napari_patchwise.io.streaming import staging

BLUR = "gaussian --width 1 --noise 20"
MIXTURE = "hdmi --patch-size 4 --groups 3 --training-patches 2000 --noise 20"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("raw").mkdir()
    tifffile.imwrite("raw/a.tif", ramp((48, 56)))


def contents(folder):
    return {file: file.read_bytes() for file in Path(folder).rglob("*") if file.is_file()}


def add_segmentation(store):
    zarr.create_array(f"{store}/labels/nuclei/0", data=np.eye(8, dtype="uint8"))


def test_a_new_part_leaves_the_store_untouched(command):
    command(f"{MIXTURE} raw/a.tif -o o.ome.zarr --maps")
    add_segmentation("o.ome.zarr")
    before = contents("o.ome.zarr")
    command(f"{MIXTURE} raw/a.tif -o o.ome.zarr --residual")
    assert contents("o.ome.zarr") == before
    image, residual = (io.open_image(f"{name}.ome.zarr").data[...] for name in ("o", "o_residual"))
    same(image + residual, ramp((48, 56)))


def test_maps_join_the_labels_that_a_store_has(command):
    command(f"{MIXTURE} raw/a.tif -o o.ome.zarr")
    add_segmentation("o.ome.zarr")
    before = contents("o.ome.zarr")
    command(f"{MIXTURE} raw/a.tif -o o.ome.zarr --maps")
    assert before.items() <= contents("o.ome.zarr").items()
    assert io.open_image("o.ome.zarr/labels/cluster").data[...].min() >= 1


def test_overwriting_keeps_what_users_added_and_drops_stale_parts(command):
    command(f"{MIXTURE} raw/a.tif -o o.ome.zarr --maps --residual")
    add_segmentation("o.ome.zarr")
    command(f"{BLUR} raw/a.tif -o o.ome.zarr --overwrite")
    assert zarr.open_array("o.ome.zarr/labels/nuclei/0")[...].trace() == 8
    assert not Path("o.ome.zarr/labels/cluster").exists()
    assert sorted(path.name for path in Path().iterdir()) == ["o.ome.zarr", "raw"]


def test_a_users_file_with_the_name_of_a_part_is_not_stale(command):
    command(f"{BLUR} raw/a.tif -o o.tif")
    shutil.copy("raw/a.tif", "o_residual.tif")
    command(f"{BLUR} --seed 1 raw/a.tif -o o.tif --overwrite")
    assert Path("o_residual.tif").read_bytes() == Path("raw/a.tif").read_bytes()


@pytest.mark.parametrize(
    ("name", "opened"),
    [
        ("a.zarr", lambda path: da.from_zarr(f"{path}/0") // 2),
        ("a.zarr", lambda path: zarr.open_array(f"{path}/0")),
        ("a.tif", lambda path: tifffile.memmap(path, mode="r")[::2]),
        ("a.tif", lambda path: io.open_image(path).pyramid()[0] + 1),
    ],
)
def test_the_file_behind_an_array_is_an_input(name, opened):
    io.write_image(name, io.Stack(ramp((48, 56)), "YX"))
    with pytest.raises(ValueError, match="would change the input"):
        io.write_image(name, io.Stack(opened(name), "YX"), overwrite=True)
    np.testing.assert_array_equal(io.open_image(name).data, ramp((48, 56)))


def test_inputs_under_the_output_folder_are_denoised(command):
    command(f"{BLUR} 'raw/**/*.tif' -o .")
    assert io.open_image("a.tif").recipe


def test_what_is_not_denoised_is_named(command):
    Path("raw/notes.xyz").write_text("")
    Path("raw/more").mkdir()
    Path("raw/.DS_Store").write_text("")
    printed = command(f"{BLUR} raw -o out")
    assert "notes.xyz: skipped, not of a known kind" in printed
    assert "more: skipped, a folder" in printed
    assert "DS_Store" not in printed


@pytest.mark.parametrize("name", ["o.tif", "o.ome.zarr"])
def test_finished_work_outlives_a_refused_rename(command, monkeypatch, name):
    command(f"{BLUR} raw/a.tif -o {name}")
    rename, again = Path.replace, f"{BLUR} --seed 1 raw/a.tif -o {name} --overwrite"

    def refuse(source, target):
        if Path(target).name == name:
            raise PermissionError(13, "Access is denied")
        return rename(source, target)

    with monkeypatch.context() as patch:
        patch.setattr(Path, "replace", refuse)
        assert "is kept in" in command(again, status=1)
    assert io.open_image(name).recipe.seed == 0
    Path(f"{name}.partial/.DS_Store").write_text("")
    monkeypatch.setattr("napari_patchwise.io.streaming.save._build", None)
    command(again)
    assert io.open_image(name).recipe.seed == 1
    assert not Path(f"{name}.partial").exists()


def test_what_file_managers_leave_does_not_change_an_input(command):
    io.write_image("in.zarr", io.Stack(ramp((48, 56)), "YX"))
    command(f"{BLUR} in.zarr -o o.tif")
    for litter in (".DS_Store", "0/Thumbs.db", "0/._zarr.json"):
        Path("in.zarr", litter).write_text("x")
    assert "already done" in command(f"{BLUR} in.zarr -o o.tif")


@pytest.mark.parametrize("name", ["o.tif", "o.ome.zarr"])
def test_overwrite_redoes_a_damaged_output(command, name):
    command(f"{BLUR} raw/a.tif -o {name}")
    expected = io.open_image(name).data[...]
    assert "already done" in command(f"{BLUR} raw/a.tif -o {name} --overwrite")
    file = Path(name) if name == "o.tif" else Path(name, "0/c/0/0")
    content = bytearray(file.read_bytes())
    content[-900:-800] = bytes(100)
    file.write_bytes(content)
    assert "wrote" in command(f"{BLUR} raw/a.tif -o {name} --overwrite")
    np.testing.assert_array_equal(io.open_image(name).data, expected)


def test_a_second_run_skips_its_own_results(command):
    command(f"{BLUR} 'raw/*' -o raw --format ome.zarr --residual")
    before = contents("raw")
    assert "an earlier result" in command(f"{BLUR} 'raw/*' -o raw --format ome.zarr --residual")
    assert {file: own for file, own in contents("raw").items() if "-2." not in file.name} == before


def test_the_next_run_removes_what_a_kill_left(command, monkeypatch):
    command(f"{BLUR} raw/a.tif -o o.ome.zarr")
    again, discard = f"{BLUR} --seed 1 raw/a.tif -o o.ome.zarr --overwrite", staging._discard

    def keep_a_copy(folder):
        if any(folder.rglob("*.replaced")):
            shutil.copytree(folder, "left")
        discard(folder)

    with monkeypatch.context() as patch:
        patch.setattr(staging, "_discard", keep_a_copy)
        command(again)
    Path("left").rename("o.ome.zarr.partial")
    command(again)
    assert not Path("o.ome.zarr.partial").exists()
    assert io.open_image("o.ome.zarr").recipe.seed == 1


def test_the_command_prints_into_a_string():
    with contextlib.redirect_stdout(streams.StringIO()) as printed:
        assert main(["noise", "raw/a.tif"]) == 0
    assert "Channel 0" in printed.getvalue()
