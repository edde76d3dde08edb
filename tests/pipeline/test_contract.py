"""What a new method can rely on, and what it can declare."""

from typing import ClassVar

import dask.array as da
import numpy as np
import pytest
from napari.components import ViewerModel
from numpy.testing import assert_allclose, assert_array_equal
from pipeline.inputs import SIGMA, halves, rms, with_noise

import napari_patchwise as pw
from napari_patchwise import io
from napari_patchwise.methods import METHODS
from napari_patchwise.methods.base import Estimate
from napari_patchwise.methods.common.local_blocks import LocalBlocks
from napari_patchwise.methods.maps import Map
from napari_patchwise.noise.field import Position
from napari_patchwise.viewer import denoise_layer


class BlockMeans(pw.Method):
    """Learns one mean from all that a local block sees, so any other cut would show."""

    title: ClassVar = "Block means"
    command: ClassVar = "blockmeans"
    citation: ClassVar = "Folklore"
    spans: ClassVar = ("YX", "TYX", "TZYX", "CYX", "CZYX")
    possible_maps: ClassVar = (Map("row", "counts", "uint16"), Map("spread", "sigma", "float32"))

    def resolve(self, scene):
        return self

    def fit(self, sample, team):
        return {"sigma": np.array(7.0)}

    def local_blocks(self, image, samples, axes):
        leading = len(image.shape) - 2
        deep = image.shape[0] > 1
        return LocalBlocks.of(image, (*[4] * leading, 16, 16), (*[deep] * leading, 3, 3), 2 * deep)

    def halo(self, state):
        return (0, 0, 0)

    def apply(self, tile, box, state, team):
        values = np.full((len(tile.values), *box.shape), tile.values.mean())
        rows = np.arange(box.start[-2], box.stop[-2], dtype="uint16")[:, None]
        maps = {"row": rows, "spread": np.float32(1)}
        return Estimate(values, {k: np.broadcast_to(own, box.shape) for k, own in maps.items()})


@pytest.fixture(autouse=True)
def known_to_recipes(monkeypatch):
    monkeypatch.setitem(METHODS, BlockMeans.command, BlockMeans)


@pytest.mark.parametrize(
    ("axes", "span"), [("TZYX", "TZYX"), ("ZTYX", "TZYX"), ("CZYX", "CZYX"), ("TCYX", "TYX")]
)
def test_local_blocks_give_the_same_pixels_however_the_work_is_cut(axes, span, tmp_path):
    stack = with_noise(np.full((9, 6, 40, 50), 100.0))
    fitted = pw.fit(stack, BlockMeans(), axes=axes, span=span, noise=SIGMA)
    whole = fitted.apply(stack).image
    assert 0 < rms(whole - 100) < SIGMA / 10
    region = np.s_[3:6, 2:5, 10:20, 30:35]
    assert_allclose(fitted.apply(stack, region=region).image, whole[region], rtol=1e-6)
    assert_allclose(fitted.apply(stack, tile=7, workers=1).image, whole, rtol=1e-6)
    assert_allclose(fitted.apply(da.from_array(stack, (2, 5, 13, 50))).image, whole, rtol=1e-6)
    io.stream(fitted, io.Stack(stack, axes), tmp_path / "out.zarr")
    stored = io.open_image(tmp_path / "out.zarr")
    order = [stored.axes.index(axis) for axis in axes]
    assert_allclose(np.asarray(stored.data).transpose(order), whole, rtol=1e-6)


def test_maps_and_noise_follow_the_declarations_alone():
    image = with_noise(halves(shape=(40, 50)))
    result = pw.denoise(image, BlockMeans(), noise=SIGMA, tile=16)
    assert result.noise == (pw.NoiseModel.gaussian(SIGMA),)
    assert_array_equal(result.maps["row"], np.indices(image.shape)[0])
    assert_allclose(result.maps["spread"], SIGMA)
    viewer = ViewerModel()
    layers = denoise_layer(viewer, viewer.add_image(image, name="cells"), BlockMeans())
    kinds = {layer.name: type(layer).__name__ for layer in layers}
    assert kinds["cells Block means row"] == "Labels"
    assert kinds["cells Block means spread"] == "Image"


def test_a_noise_field_is_taken_out_and_put_back():
    field = pw.NoiseField(plane_scales=(1, 3), plane_offsets=(0, 50), scales=((1, 2),), cell=32)
    even = with_noise(halves(shape=(2, 64, 64)))
    lines = [field.line(Position(plane), (64, 64)) for plane in range(2)]
    scale, offset = np.moveaxis(lines, 1, 0)
    model = pw.NoiseModel.gaussian(SIGMA)
    expected = pw.denoise(even, pw.NLMeans(), axes="TYX", noise=model).image
    uneven = model.replace(field=field)
    found = pw.denoise(even * scale + offset, pw.NLMeans(), axes="TYX", noise=uneven, tile=24)
    assert rms((found.image - offset) / scale - expected) < 0.01 * SIGMA


def test_a_volumes_fit_denoises_a_plane_as_a_planes_fit_does(default_method):
    volume = with_noise(halves(shape=(6, 48, 48)))
    result = pw.fit(volume, default_method, axes="ZYX", noise=SIGMA).apply(volume[0])
    assert result.recipe.span == "YX"
    assert_array_equal(result.image, pw.denoise(volume[0], default_method, noise=SIGMA).image)


def test_the_error_is_estimated_with_a_given_model_and_not_in_an_empty_region():
    image = with_noise(halves())
    fitted = pw.fit(image, pw.Gaussian())
    assert pw.estimate_error(fitted, image, noise=pw.NoiseModel.gaussian(20)).raw_mse == 400
    with pytest.raises(ValueError, match="box that holds pixels"):
        pw.estimate_error(fitted, image, region=np.s_[20:10, :])
