"""A long movie is cut into windows. Every way to run it gives the same pixels, at the same cost."""

import dask.array as da
import numpy as np
import pytest
from napari.components import ViewerModel
from numpy.testing import assert_array_equal
from quality.movies import recorded, still

import napari_patchwise as pw
from napari_patchwise import io
from napari_patchwise.core.progress import Cancelled, silent
from napari_patchwise.methods.auto import method
from napari_patchwise.viewer.calibration import read_layer
from napari_patchwise.viewer.job import Job

AUTO = pw.Auto(effort="fast", frames=64)
MOVIE = recorded(still(190, 32))[0].astype(np.float32)
MOVIE[70, 5, 5], MOVIE[71, 9, 9] = np.nan, np.inf
pytestmark = pytest.mark.filterwarnings("ignore:2 values are NaN")


@pytest.fixture(scope="module")
def whole():
    return pw.denoise(MOVIE, AUTO, axes="TYX")


@pytest.fixture
def windows(whole, monkeypatch):
    """Grows by one for each window that is computed."""
    calls, compute = [], method.denoise_movie
    monkeypatch.setattr(method, "denoise_movie", lambda *own: calls.append(1) or compute(*own))
    return calls


def test_gaps_stay_where_windows_overlap(whole):
    assert whole.non_finite == 2
    assert np.isnan(whole.image[70, 5, 5])
    assert whole.image[71, 9, 9] == np.inf


@pytest.mark.parametrize(
    ("frames", "count"), [(np.s_[60:70], 2), (np.s_[66:67], 2), (np.s_[100:101], 1)]
)
def test_a_region(whole, windows, frames, count):
    region = frames, slice(3, 20), slice(None)
    assert_array_equal(
        whole.fitted.apply(MOVIE, region=region, workers=1).image, whole.image[region]
    )
    assert len(windows) == count


def test_dask(whole, windows):
    assert_array_equal(
        whole.fitted.apply(da.from_array(MOVIE, (7, 32, 20))).image.compute(), whole.image
    )
    assert len(windows) == 3


@pytest.mark.parametrize("name", ["out.tif", "out.zarr"])
def test_streaming(whole, windows, name, tmp_path):
    stored = io.stream(whole.fitted, io.Stack(MOVIE, "TYX"), tmp_path / name)
    assert_array_equal(stored["image"].data, whole.image)
    assert len(windows) == 3


def test_resuming(whole, windows, tmp_path):
    def stop_in_the_last_window(fraction, stage):
        if len(windows) == 3 or fraction > 0.6:
            raise Cancelled

    arguments = whole.fitted, io.Stack(MOVIE, "TYX"), tmp_path / "out.zarr"
    with pytest.raises(Cancelled):
        io.stream(*arguments, progress=stop_in_the_last_window)
    assert_array_equal(io.stream(*arguments)["image"].data, whole.image)


def test_a_saved_fit(whole, tmp_path):
    whole.fitted.save(tmp_path / "fit.npz")
    loaded = pw.Fitted.load(tmp_path / "fit.npz")
    assert_array_equal(loaded.apply(MOVIE).image, whole.image)
    assert_array_equal(
        loaded.apply(MOVIE[0]).image, pw.denoise(MOVIE[0], AUTO, noise=whole.noise).image
    )


def test_a_preview_steps_through_its_window_for_free(whole, windows):
    layer = ViewerModel().add_image(MOVIE, axis_labels=tuple("TYX"), contrast_limits=(0, 1))
    job = Job.of(layer, read_layer(layer), AUTO)
    for frame in (100, 101, 127, 90):
        region = np.s_[frame : frame + 1, 4:30, 0:32]
        assert_array_equal(job.view(region, silent), whole.image[region])
    assert len(windows) == 1
