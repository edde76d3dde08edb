"""Flags and saved settings meet what a file says of itself."""

import json
import shlex
import sys
from pathlib import Path

import numpy as np
import pytest

import napari_patchwise as pw
from napari_patchwise import io

BLUR = "gaussian --width 1"


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    pixels = np.random.default_rng(0).normal(500, [[[5]], [[40]]], (2, 64, 64)).astype("float32")
    io.write_image("a.tif", io.Stack(pixels, "CYX", channel_names=("GFP", "DAPI")))
    io.write_image("b.tif", io.Stack(pixels[::-1], "CYX", channel_names=("DAPI", "GFP")))
    io.write_image("z.tif", io.Stack(pixels, "ZYX", {"Z": 1, "Y": 0.1, "X": 0.1}, "µm"))


def sigmas(path):
    return [own.noise[0].sigma for own in io.load_recipe(path).resolved]


def test_a_z_step_alone_keeps_the_pixel_size(command):
    command(f"{BLUR} z.tif -o o.tif --spacing Z=0.3")
    expected = pytest.approx({"Z": 0.3, "Y": 0.1, "X": 0.1})
    assert io.open_image("o.tif").spacing == expected
    assert io.load_recipe("o.tif").spacing == expected


def test_noise_and_fits_find_their_channels_by_name(command):
    Path("noise.json").write_text(command("noise a.tif --json"))
    command(f"{BLUR} b.tif -o o.tif --noise noise.json")
    assert sigmas("o.tif") == pytest.approx([40, 5], rel=0.1)
    command(f"{BLUR} a.tif -o first.tif --save-fit fit.npz")
    command("run fit.npz b.tif -o second.tif")
    assert sigmas("second.tif") == pytest.approx([40, 5], rel=0.1)


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda channel: channel.update(sigma=9), "has sigma 9"),
        (lambda channel: channel.pop("model"), "model: Field required"),
        (lambda channel: channel.update(name="RFP"), "for the channels RFP, DAPI"),
    ],
)
def test_an_edited_noise_report_is_refused_with_the_cause(command, edit, message):
    report = json.loads(command("noise a.tif --json"))
    edit(report["channels"][0])
    Path("noise.json").write_text(json.dumps(report))
    assert message in command(f"{BLUR} a.tif -o o.tif --noise noise.json", status=1)


def test_a_fit_that_holds_nan_is_refused(command):
    command("hdmi z.tif -o o.tif --patch-size 3 --groups 2 --noise 5 --save-fit fit.npz")
    with np.load("fit.npz") as archive:
        arrays = dict(archive)
    arrays["0/offsets"] = arrays["0/offsets"] * np.nan
    np.savez("fit.npz", **arrays)
    assert "holds NaN" in command("run fit.npz z.tif -o again.tif", status=1)


def test_the_copied_command_suits_powershell(command, monkeypatch):
    camera = pw.NoiseModel.poisson_gaussian(2, 100, 3)
    recipe = pw.Recipe(method=pw.Gaussian(width=1), noise=(camera, 5))
    with monkeypatch.context() as patch:
        patch.setattr(sys, "platform", "win32")
        line = io.command_line(recipe, ["cell(1).tif", "a&b.tif", "$it's.tif"], "out")
    assert """ "cell(1).tif" "a&b.tif" '$it''s.tif' """ in line
    noise = shlex.split(line)[-1]
    assert not set(noise) & set("\"'")
    command(f"{BLUR} a.tif -o o.tif --noise '{noise}'")
    assert io.load_recipe("o.tif").noise == recipe.noise
