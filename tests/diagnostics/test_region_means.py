import csv

import dask.array as da
import numpy as np
import pytest
from coverage_of_errors import CASES, coverage

import napari_patchwise as pw
from napari_patchwise import io

LABELS = np.zeros((20, 24), int)
LABELS[2:6, 3:9], LABELS[10:18, 12:20] = 7, 3


def test_means_are_those_of_numpy_along_every_axis(noisy_step):
    image = noisy_step(5, 3, 2, 20, 24)
    image[1, 0, 0, 2, 3] = np.nan
    lazy = da.from_array(image, 4)
    traces = pw.measure_regions(lazy, LABELS, axes="TZCYX", denoised=2 * image, noise=[20, 5])
    assert (traces.regions, traces.axes, traces.along) == ((3, 7), "TZC", "T")
    expected = [np.nanmean(image[..., label == LABELS], axis=-1) for label in (3, 7)]
    np.testing.assert_allclose(traces.raw, expected, rtol=1e-6)
    np.testing.assert_allclose(traces.denoised, 2 * traces.raw, rtol=1e-6)
    assert traces.pixels[1, 1, 0].tolist() == [23, 24]
    np.testing.assert_allclose(traces.error, [20, 5] / np.sqrt(traces.pixels))


def test_labels_in_3d_are_volumes_unless_the_trace_runs_through_depth(noisy_step):
    image, labels = noisy_step(4, 3, 20, 24), np.stack([LABELS, LABELS * (LABELS == 3), 0 * LABELS])
    volumes = pw.measure_regions(image, labels, axes="TZYX", noise=20)
    np.testing.assert_allclose(volumes.raw[0], image[:, labels == 3].mean(axis=1), rtol=1e-6)
    planes = pw.measure_regions(image, labels, axes="TZYX", along="z", noise=20)
    assert planes.pixels[:, 0].tolist() == [[64, 64, 0], [24, 0, 0]]
    assert np.isnan(planes.raw[1, :, 1:]).all()


def test_the_error_sums_the_covariance_of_every_pair_of_pixels():
    model = pw.NoiseModel(read_noise=3, correlation=[[1, 0.3], [0.2, 0.1]], row_share=0.2)
    mask = np.random.default_rng(0).random((9, 8)) < 0.6
    masks = {"scattered": mask, "overlapping": np.nonzero(mask | True)}
    traces = pw.measure_regions(np.zeros((9, 8)), masks, noise=model)
    for error, points in zip(traces.error, map(np.argwhere, (mask, mask | True)), strict=True):
        lags = model.autocorrelation(8)[*(points[:, None] - points + 8).T]
        assert error == pytest.approx(3 * lags.sum() ** 0.5 / len(points))


@pytest.mark.parametrize("case", CASES)
def test_error_bars_cover_the_truth_as_often_as_they_claim(case):
    for within_one, within_two in coverage(case, frames=96).values():
        assert 0.62 < within_one < 0.75
        assert 0.92 < within_two < 0.98


@pytest.mark.parametrize("baseline", [None, slice(0, 4)])
def test_relative_errors_allow_for_the_baselines(baseline):
    truth = np.where(np.arange(15) == 9, 400, 200)[:, None, None]
    movie = np.random.default_rng(0).normal(truth, 10, (15, 40, 50))
    labels = np.arange(1, 2001).reshape(40, 50)
    traces = pw.measure_regions(movie, labels, axes="TYX", noise=10).relative(baseline, dark=100)
    assert traces.raw[:, 9].mean() == pytest.approx(2, abs=0.03)
    for frame in (0, 9, 12):
        assert traces.raw[:, frame].std() == pytest.approx(traces.error[:, frame].mean(), rel=0.08)


def test_the_table_has_units_and_keeps_names_as_text(tmp_path):
    stack = io.Stack(np.ones((2, 2, 20, 24)), "TCYX", frame_interval=0.5, channel_names=("=a", "b"))
    traces = pw.measure_regions(stack.data, {"@cell": LABELS == 3}, axes="TCYX", noise=8)
    traces.calibrated(stack).save(path := tmp_path / "means.csv")
    header, *rows = csv.reader(path.read_text("utf-8-sig").splitlines())
    assert dict(zip(header, rows[2], strict=True)) == {
        **{"region": "'@cell", "frame": "1", "time (s)": "0.5", "channel": "0"},
        **{"channel name": "'=a", "pixels": "64", "raw mean": "1", "standard error": "1"},
    }
    with pytest.raises(FileExistsError):
        traces.save(path)


def test_the_command_measures_files(command, noisy_step, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    movie = noisy_step(6, 20, 24)
    io.write_image("raw.tif", io.Stack(movie, "TYX"))
    io.write_image("labels.tif", io.Stack(LABELS.astype("uint8"), "YX"))
    command("measure raw.tif labels.tif -o means.csv --denoised raw.tif")
    table = np.loadtxt("means.csv", delimiter=",", skiprows=1, encoding="utf-8-sig")
    np.testing.assert_allclose(table[:6, 3], movie[:, LABELS == 3].mean(axis=1), rtol=1e-6)
    assert "would change the input" in command(
        "measure raw.tif labels.tif -o raw.tif --overwrite", 1
    )


@pytest.mark.parametrize(
    ("regions", "options", "cause"),
    [
        (LABELS[1:], {}, "neither a plane"),
        (LABELS * 0, {}, "no regions"),
        (LABELS * 0.5, {}, "whole numbers"),
        (LABELS, {"along": "Z"}, "along must be"),
        (LABELS, {"denoised": LABELS}, "The result has shape"),
    ],
)
def test_what_does_not_fit_is_refused(regions, options, cause):
    with pytest.raises((ValueError, TypeError), match=cause):
        pw.measure_regions(np.ones((5, 20, 24)), regions, axes="TYX", **options)
