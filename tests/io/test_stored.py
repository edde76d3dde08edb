"""Recipes, fits and outputs of every release open whole. store_release.py writes them."""

import json
from pathlib import Path

import numpy as np
import pytest
import tifffile
import yaml

import napari_patchwise as pw
from napari_patchwise import io
from napari_patchwise.cli import main

STORED = Path(__file__).with_name("stored")


def each(*patterns):
    paths = sorted(path for pattern in patterns for path in STORED.glob(f"*/{pattern}"))
    assert paths
    names = [f"{path.parent.name}/{path.name}" for path in paths]
    return pytest.mark.parametrize("path", paths, ids=names)


def kept(stored, loaded):
    """What was loaded, without the fields that later releases add."""
    if isinstance(stored, dict):
        return {name: kept(value, loaded[name]) for name, value in stored.items()}
    if isinstance(stored, list):
        return [kept(*pair) for pair in zip(stored, loaded, strict=True)]
    return loaded


def assert_whole(stored, model):
    assert kept(stored, model.model_dump(mode="json")) == stored


@each("*.yaml")
def test_a_recipe_keeps_every_field_and_runs(path, tmp_path):
    assert_whole(yaml.safe_load(path.read_bytes()), pw.Recipe.load(path))
    words = ["run", path, path.with_name("input.tif"), "-o", tmp_path / "out.tif"]
    assert main(list(map(str, words))) == 0


@each("*.npz")
def test_a_fit_keeps_every_array_and_gives_its_pixels(path):
    fitted = pw.Fitted.load(path)
    with np.load(path) as archive:
        arrays = dict(archive)
    assert_whole(json.loads(arrays.pop("header").tobytes())["recipe"], fitted.recipe)
    for name, values in arrays.items():
        index, _, own = name.partition("/")
        np.testing.assert_array_equal(fitted.fits[int(index)].state[own], values)
    result = fitted.apply(tifffile.imread(path.with_name("input.tif")))
    change = result.image - tifffile.imread(path.with_suffix(".tif"))
    # Another processor rounds otherwise, and may then match a few other patches.
    assert np.abs(change).mean() < 0.1 * np.abs(result.residual).mean()


@each("hdmi*.tif", "*.zarr")
def test_an_output_keeps_its_pixels_calibration_and_recipe(path):
    stack = io.open_image(path)
    np.testing.assert_array_equal(stack.data, tifffile.imread(path.with_name("hdmi.tif")))
    assert (stack.axes, stack.unit, stack.channel_names) == ("ZCYX", "µm", ("GFP", "DAPI"))
    assert stack.spacing == pytest.approx({"Z": 0.3, "Y": 0.1, "X": 0.1})
    assert_whole(stack.record["recipe"], stack.recipe)
    assert stack.recipe == pw.Fitted.load(path.with_name("hdmi.npz")).recipe


@each("hdmi.ome.zarr/labels/cluster")
def test_stored_clusters_open(path):
    clusters = io.open_image(path)
    assert clusters.data.shape == io.open_image(path.parents[1]).data.shape
    assert set(np.unique(clusters.data)) <= {1, 2, 3}


@each("noise.json")
def test_a_noise_report_can_be_reused(path, tmp_path):
    words = ["gaussian", path.with_name("input.tif"), "-o", tmp_path / "out.tif", "--noise", path]
    assert main(list(map(str, words))) == 0
    models = io.load_recipe(tmp_path / "out.tif").noise
    for channel, model in zip(json.loads(path.read_bytes())["channels"], models, strict=True):
        assert_whole(channel["model"], model)
