"""The command, run in this process."""

import json
import os
import shlex

import numpy as np
import pytest
import tifffile
import zarr
from PIL import Image

import napari_patchwise as pw
from napari_patchwise import io
from napari_patchwise.cli import main
from napari_patchwise.methods import METHODS

QUICK = "nlmeans --patch-size 3 --search-size 5"
METHOD = pw.NLMeans(patch_size=3, search_size=5)


def noisy(shape=(48, 56), sigma=20, seed=0):
    step = np.where(np.arange(shape[-1]) < shape[-1] // 2, 500, 800)
    return (step + np.random.default_rng(seed).normal(0, sigma, shape)).astype("uint16")


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "in").mkdir()
    tifffile.imwrite("in/a.tif", noisy())
    tifffile.imwrite("in/b.tif", noisy(sigma=40, seed=1))
    return tmp_path


def names(folder):
    outputs = (file for file in folder.rglob("*.*") if "patchwise-report" not in file.name)
    return sorted(file.relative_to(folder).as_posix() for file in outputs)


def dates(folder):
    return {file.name: file.stat().st_mtime_ns for file in folder.glob("*.tif")}


@pytest.mark.parametrize("name", METHODS)
def test_each_method_is_a_command_with_its_settings(command, name):
    text = command(f"{name} --help")
    assert all(f"--{field.replace('_', '-')}" in text for field in METHODS[name].model_fields)


def test_calibrated_hyperstack_gives_the_pixels_of_the_function(command):
    data, voxel = noisy((2, 4, 2, 32, 36)), {"Z": 0.3, "Y": 0.1, "X": 0.1}
    header = {"axes": "TZCYX", "spacing": 0.3, "unit": "um", "finterval": 2}
    tifffile.imwrite("h.tif", data, imagej=True, resolution=(10, 10), metadata=header)
    printed = command(f"{QUICK} h.tif -o out.tif --residual")
    assert "left" in printed
    expected = pw.denoise(data, METHOD, axes="TZCYX", spacing=voxel)
    stack = io.open_image("out.tif")
    np.testing.assert_allclose(stack.data, expected.image, atol=0.01)
    np.testing.assert_allclose(tifffile.imread("out_residual.tif"), expected.residual, atol=0.01)
    assert (stack.axes, stack.spacing, stack.frame_interval) == ("TZCYX", voxel, 2)
    assert stack.data.dtype == np.float32
    assert stack.recipe == expected.recipe


def test_maps_type_and_format_on_request(command, folder):
    command(
        "hdmi in/a.tif -o out --groups 2 --patch-size 4 --training-patches none --maps "
        "--dtype input --format ome.tif --compress"
    )
    assert names(folder / "out") == ["a.ome.tif", "a_cluster.ome.tif", "a_dimension.ome.tif"]
    assert tifffile.imread("out/a.ome.tif").dtype == np.uint16
    assert io.load_recipe("out/a.ome.tif").method.training_patches is None


def test_bad_files_are_named_and_the_others_finish(command, folder):
    (folder / "in/0 cut.tif").write_bytes((folder / "in/a.tif").read_bytes()[:900])
    tifffile.imwrite("in/1 mask.tif", np.ones((9, 9), bool))
    (folder / "in/notes.txt").write_text("not an image")
    printed = command(f"{QUICK} absent.tif in -o out", status=1)
    assert "absent.tif does not exist" in printed
    assert "cut.tif is truncated or corrupt" in printed
    assert "mask.tif: The image is boolean" in printed
    assert "notes.txt: skipped, not of a known kind" in printed
    assert "3 failed, 2 written, 1 skipped" in printed
    assert names(folder / "out") == ["a.tif", "b.tif"]


def test_inputs_of_one_name_get_separate_outputs(command, folder):
    (folder / "in/deep").mkdir()
    tifffile.imwrite("in/deep/a.tif", noisy(seed=2))
    Image.fromarray(noisy(seed=3)).save("in/b.png")
    for _ in range(2):
        command(f"{QUICK} 'in/**/*' in/a.tif -o in/out")
        assert names(folder / "in/out") == ["a.tif", "b.png.tif", "b.tif.tif", "deep/a.tif"]


def test_a_residual_never_takes_the_place_of_another_output(command):
    tifffile.imwrite("in/a_residual.tif", noisy(seed=5))
    printed = command(f"{QUICK} in -o out --residual --overwrite", status=1)
    assert "is already the output for" in printed


def test_every_series_is_denoised_or_the_choice_is_asked_for(command, folder):
    with tifffile.TiffWriter("two.ome.tif") as tiff:
        tiff.write(noisy((30, 40)))
        tiff.write(noisy((40, 50)))
    assert "holds 2 series" in command(f"{QUICK} two.ome.tif -o one.tif", status=1)
    assert "holds 2 series" in command("noise two.ome.tif", status=1)
    command(f"{QUICK} two.ome.tif -o one.tif --series 1")
    assert tifffile.imread("one.tif").shape == (40, 50)
    command(f"{QUICK} two.ome.tif -o out")
    assert names(folder / "out") == ["two_s0.ome.tif", "two_s1.ome.tif"]


def test_each_well_of_a_plate_is_denoised(command, folder):
    zarr.open_group("plate.zarr", mode="w").create_group("A")
    for well in (1, 2):
        io.write_image("well.zarr", io.Stack(noisy((30, 30 + well)), "YX"))
        (folder / "well.zarr").rename(f"plate.zarr/A/{well}")
    command(f"{QUICK} plate.zarr -o out")
    assert io.open_image("out/plate_s1.zarr").data.shape == (30, 32)
    assert "already done" in command(f"{QUICK} plate.zarr -o out --series 1")


def test_an_ome_tiff_in_several_files_is_denoised_once(command, folder):
    data = noisy((2, 30, 40))
    planes = "".join(
        f'<TiffData FirstT="{t}" PlaneCount="1"><UUID FileName="{t}.ome.tif">urn:uuid:{t}</UUID>'
        "</TiffData>"
        for t in range(2)
    )
    for t, plane in enumerate(data):
        header = (
            f'<?xml version="1.0"?><OME UUID="urn:uuid:{t}"><Image><Pixels DimensionOrder="XYCZT" '
            'Type="uint16" SizeX="40" SizeY="30" SizeC="1" SizeZ="1" SizeT="2">'
            f"{planes}</Pixels></Image></OME>"
        )
        tifffile.imwrite(f"{t}.ome.tif", plane, description=header, metadata=None)
    assert "part of 0.ome.tif" in command(f"{QUICK} *.tif -o out")
    expected = pw.denoise(data, METHOD, axes="TYX").image
    np.testing.assert_allclose(tifffile.imread("out/0.ome.tif"), expected, atol=0.01)
    (folder / "1.ome.tif").unlink()
    assert "planes are missing" in command(f"{QUICK} 0.ome.tif -o again.tif", status=1)


def test_numbered_planes_become_one_stack(command, folder):
    data = noisy((11, 32, 32))
    (folder / "cell").mkdir()
    for z, plane in enumerate(data):
        Image.fromarray(plane).save(f"cell/z{z}.png")
    command(f"{QUICK} cell -o one.ome.zarr")
    command(f"{QUICK} cell -o out --planes")
    expected = pw.denoise(data, METHOD, axes="ZYX").image
    for output in ("one.ome.zarr", "out/cell.tif"):
        np.testing.assert_allclose(io.open_image(output).data, expected, atol=0.01)
    assert "Give a folder" in command(f"{QUICK} in -o both.tif", status=1)


def test_a_stack_with_an_absent_plane_is_not_written(command, folder):
    assert "c.tif does not exist" in command(f"{QUICK} in/a.tif in/c.tif -o one.tif", status=1)
    assert not (folder / "one.tif").exists()


def test_resuming_keeps_the_fit_that_the_work_began_with():
    recipe = pw.Recipe(method=pw.HDMI(patch_size=4, groups=3))
    stages = []

    def stop(fraction, stage):
        if stage == "Denoising":
            raise pw.Cancelled

    with pytest.raises(pw.Cancelled):
        io.denoise_files(recipe, "in/a.tif", "out.zarr", progress=stop)
    (outcome,) = io.denoise_files(
        recipe, "in/a.tif", "out.zarr", progress=lambda _, stage: stages.append(stage)
    )
    assert outcome.status == "written"
    assert set(stages) == {"Denoising", "Done"}


def test_a_second_run_does_only_what_is_left(command, folder):
    command(f"{QUICK} in/a.tif -o out")
    before = dates(folder / "out")
    os.utime("in/a.tif", (0, 0))
    assert "1 skipped, 1 written" in command(f"{QUICK} in -o out")
    assert "2 skipped" in command(f"{QUICK} in -o out --overwrite")
    assert before.items() < dates(folder / "out").items()
    command(f"{QUICK} in -o out --residual")
    assert "a_residual.tif" in names(folder / "out")


@pytest.mark.parametrize("output", ["out.tif", "out.zarr"])
@pytest.mark.parametrize("change", ["in/b.tif", "in/a.tif --seed 1", "in/a.tif --dtype input"])
def test_an_output_of_another_input_or_recipe_is_refused(command, output, change):
    command(f"{QUICK} in/a.tif -o {output}")
    record = io.open_image(output).record
    assert "--overwrite" in command(f"{QUICK} {change} -o {output}", status=1)
    assert io.open_image(output).record == record
    command(f"{QUICK} {change} -o {output} --overwrite")
    assert io.open_image(output).record != record


def test_an_input_edited_in_place_is_another_input(command):
    command(f"{QUICK} in/a.tif -o out.tif")
    tifffile.imwrite("in/a.tif", noisy(seed=9))
    assert "not made from this input" in command(f"{QUICK} in/a.tif -o out.tif", status=1)


@pytest.mark.parametrize(
    "words",
    [
        "in/a.tif -o in/a.tif",
        "in/a.tif -o link.tif",
        "in/a.tif -o in",
        "in -o in/../in",
        "in/a.tif -o out --save-fit in/a.tif",
        "in/a.tif -o out --save-recipe link.tif",
    ],
)
def test_an_input_is_never_written_over(command, folder, words):
    os.link("in/a.tif", "link.tif")
    before = dates(folder / "in")
    assert "Choose another output" in command(f"{QUICK} {words} --overwrite", status=1)
    assert dates(folder / "in") == before


def test_a_recipe_fits_afresh_and_a_fit_is_reused(command):
    for _ in range(2):
        command(f"{QUICK} in/a.tif -o first.tif --save-recipe r.yaml --save-fit f.npz")
    for source, output in (("r.yaml", "fresh"), ("first.tif", "again"), ("f.npz", "reused")):
        command(f"run {source} in -o {output}")
    a, b = tifffile.imread("in/a.tif"), tifffile.imread("in/b.tif")
    for output in ("fresh", "again"):
        np.testing.assert_array_equal(
            tifffile.imread(f"{output}/b.tif"), pw.denoise(b, METHOD).image
        )
    np.testing.assert_array_equal(tifffile.imread("reused/b.tif"), pw.fit(a, METHOD).apply(b).image)
    assert "name: nlmeans" in command("recipe reused/b.tif")
    assert "exists" in command(f"{QUICK} in -o x --seed 4 --save-recipe r.yaml", status=1)


@pytest.mark.parametrize(
    "noise", [None, 0.00002, [12, None], pw.NoiseModel.poisson_gaussian(2, -100, 3)], ids=str
)
def test_the_command_line_of_a_recipe_repeats_it(folder, noise):
    data, name = noisy((3, 2, 30, 32)), "-it's $HOME; a.tif"
    io.write_image(name, io.Stack(data, "ZCYX", {"Z": 2.0, "Y": 0.1, "X": 0.1}, "µm"))
    method = pw.NLMeans(search_size=7, cap_weights=False, central_weight="one")
    result = pw.denoise(data, method, axes="ZCYX", noise=noise, seed=7)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("sys.platform", "linux")
        line = io.command_line(result.recipe, [name], "out.tif")
    program, *words = shlex.split(line)
    assert (program, main(words)) == ("napari-patchwise", 0)
    np.testing.assert_allclose(tifffile.imread("out.tif"), result.image, atol=0.01)


def test_noise_is_printed_and_can_be_reused(command, folder):
    assert "Channel 0: " in command("noise in/b.tif")
    (folder / "camera.json").write_text(command("noise in/b.tif --json"))
    (channel,) = json.loads((folder / "camera.json").read_text())["channels"]
    assert channel["sigma"] == pytest.approx(40, rel=0.15)
    command(f"{QUICK} in/a.tif -o a.tif --noise camera.json")
    assert io.load_recipe("a.tif").noise == pw.estimate_noise(tifffile.imread("in/b.tif"))
    command(f"{QUICK} in/a.tif -o b.tif --noise gain=2,offset=100,read-noise=3")
    assert io.load_recipe("b.tif").noise == pw.NoiseModel.poisson_gaussian(2, 100, 3)


def test_a_last_axis_that_may_be_colour_must_be_named(command):
    np.save("rgb.npy", noisy((20, 20, 3)))
    assert "'YXS' for RGB" in command(f"{QUICK} rgb.npy -o out.tif", status=1)
    assert "'YXS' for RGB" in command("noise rgb.npy", status=1)
    command(f"{QUICK} rgb.npy -o out.tif --axes yxs")
    assert io.open_image("out.tif").axes == "YXS"


def test_a_warning_names_its_file(command):
    data = noisy().astype("float32")
    data[3, 3] = np.nan
    tifffile.imwrite("nan.tif", data)
    assert "Warning: nan.tif: 1 values are NaN" in command(f"{QUICK} nan.tif -o out.tif --quiet")


@pytest.mark.parametrize(
    ("words", "status", "message"),
    [
        ("-o out --patch-size 500", 2, "Error: patch_size: Input should be less than"),
        ("-o out.tif --format ome.zarr", 1, "names its own format"),
        ("-o out --workers 0", 2, "--workers"),
        ("", 2, "--output"),
        ("-o out --noise loud", 1, "noise: must be a σ"),
        ("-o out --spacing 0.3", 1, "--spacing takes name=value"),
        ("-o out --axes ZYX", 1, "do not fit the shape"),
        ("-o out --span TYX", 1, "needs a T axis"),
        ("-o out.png", 1, "end its name in .tif"),
    ],
)
def test_bad_flags_are_explained(command, folder, words, status, message):
    assert message in command(f"nlmeans in/a.tif {words}", status)
    assert [entry.name for entry in folder.iterdir()] == ["in"]
