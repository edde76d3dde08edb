"""Fit once: apply to other images, save, and load."""

import json

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from pipeline.inputs import SIGMA, halves, rms, through_camera, with_noise

import napari_patchwise as pw

STACK = through_camera(halves(5, 200, (3, 2, 32, 40)))


def assert_same(result, other):
    assert_array_equal(result.image, other.image)
    assert (result.noise, result.recipe) == (other.noise, other.recipe)
    assert result.maps.keys() == other.maps.keys()
    for name, values in result.maps.items():
        assert_array_equal(values, other.maps[name], strict=True)


@pytest.mark.parametrize("axes", ["TCYX", "TSYX"])
def test_denoise_is_fit_then_apply_and_a_saved_fit_gives_the_same(default_method, axes, tmp_path):
    fitted = pw.fit(STACK, default_method, axes=axes, seed=3)
    fitted.save(tmp_path / "cells.fit")
    expected = pw.denoise(STACK, default_method, axes=axes, seed=3)
    assert_same(fitted.apply(STACK), expected)
    assert_same(pw.Fitted.load(tmp_path / "cells.fit").apply(STACK), expected)


@pytest.mark.parametrize("noise", [None, (0, None)])
def test_a_saved_fit_keeps_a_selected_sigma_and_channels_without_noise(noise, tmp_path):
    result = pw.denoise(STACK, pw.HDMI(select_sigma=True, patch_size=4), axes="TCYX", noise=noise)
    result.fitted.save(tmp_path / "fit")
    assert_same(pw.Fitted.load(tmp_path / "fit").apply(STACK), result)


def test_a_fit_applies_to_one_frame_and_to_other_orders(default_method):
    fitted = pw.fit(STACK, default_method, axes="TCYX", span="YX")
    expected = fitted.apply(STACK).image
    assert_array_equal(fitted.apply(STACK[1]).image, expected[1])
    assert_array_equal(fitted.apply(STACK.T, axes="XYCT").image, expected.T)


@pytest.mark.parametrize(
    ("fitted_on", "applied_to"),
    [((8, 32, 32), (32, 48)), ((8, 32, 32), (2, 5, 7)), ((1, 32, 32), (6, 40, 40))],
)
def test_a_fit_applies_to_other_sizes(patch_method, fitted_on, applied_to):
    fitted = pw.fit(with_noise(np.full(fitted_on, 500)), patch_method, axes="ZYX")
    assert rms(fitted.apply(with_noise(np.full(applied_to, 500))).image - 500) < 0.7 * SIGMA


@pytest.mark.parametrize("frames", [(), (3,), (20,), (2, 2)])
def test_a_fit_of_a_long_unnamed_stack_applies_to_short_ones(frames):
    fitted = pw.fit(with_noise(halves(shape=(12, 32, 32))), pw.Gaussian())
    image = with_noise(halves(shape=(*frames, 32, 32)))
    last = (-1,) * len(frames)
    assert_array_equal(fitted.apply(image).image[last], fitted.apply(image[last]).image)


@pytest.mark.parametrize(
    ("image", "axes"), [(STACK[:, :1], None), (STACK, "CTYX"), (STACK, "TSYX"), (STACK[0, 0], None)]
)
def test_a_fit_refuses_other_channels(image, axes):
    with pytest.raises(ValueError, match=r"2 channel.*afresh"):
        pw.fit(STACK, pw.Gaussian(), axes="TCYX").apply(image, axes=axes)


@pytest.mark.parametrize("method", [pw.Gaussian(), pw.HDMI(patch_size=3, groups=2)])
def test_a_fit_reads_a_bounded_sample_from_all_over_a_stack(method):
    plane, frames = with_noise(halves(shape=(256, 256))), []

    class Stack:
        shape, dtype, pixels_read = (100_000, 256, 256), plane.dtype, 0

        def __getitem__(self, index):
            values = np.broadcast_to(plane, self.shape)[index]
            frames.append(index[0].start)
            self.pixels_read += values.size
            return values

    stack = Stack()
    pw.fit(stack, method, axes="TYX", noise=SIGMA, workers=1)
    assert stack.pixels_read < 2**23
    assert min(frames) < 10_000 < 90_000 < max(frames)


@pytest.fixture
def saved(tmp_path):
    path = tmp_path / "cells.fit"
    pw.fit(STACK[0, 0], pw.HDMI(patch_size=4)).save(path)
    return path


def test_saving_overwrites_only_when_asked_and_leaves_nothing_else(saved):
    other, before = pw.fit(STACK[0, 0], pw.Gaussian()), saved.read_bytes()
    with pytest.raises(FileExistsError, match="overwrite=True"):
        other.save(saved)
    assert saved.read_bytes() == before
    other.save(str(saved), overwrite=True)
    assert pw.Fitted.load(saved).recipe == other.recipe
    assert list(saved.parent.iterdir()) == [saved]


def test_a_saved_fit_is_plain_arrays_and_json(saved):
    with np.load(saved, allow_pickle=False) as archive:
        assert json.loads(archive["header"].tobytes())["format"] == 1
        assert all(values.dtype.kind in "iuf" for values in archive.values())


DAMAGE = {
    "empty": lambda data: b"",
    "text": lambda data: b"method: hdmi\n",
    "truncated": lambda data: data[: len(data) // 2],
    "overwritten": lambda data: data[:3000] + bytes(range(200)) + data[3200:],
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_file_is_refused_by_name(saved, damage):
    saved.write_bytes(DAMAGE[damage](saved.read_bytes()))
    with pytest.raises(ValueError, match=r"cells\.fit is not a fit"):
        pw.Fitted.load(saved)


def later_format(arrays):
    header = json.loads(arrays["header"].tobytes()) | {"format": 2}
    return arrays | {"header": np.frombuffer(json.dumps(header).encode(), np.uint8)}


EDITS = {
    "another archive": lambda arrays: {"image": np.zeros(3)},
    "pickled": lambda arrays: arrays | {"0/means": np.array([{}])},
    "later format": later_format,
    "array missing": lambda arrays: {n: a for n, a in arrays.items() if n != "0/bases"},
    "array of another fit": lambda arrays: arrays | {"0/means": arrays["0/means"][:, :9]},
}


@pytest.mark.parametrize("edit", EDITS)
def test_an_archive_that_is_no_whole_fit_is_refused_by_name(saved, edit):
    with np.load(saved) as archive:
        arrays = EDITS[edit](dict(archive))
    with saved.open("wb") as file:
        np.savez(file, **arrays)
    with pytest.raises(ValueError, match=r"cells\.fit is not a fit"):
        pw.Fitted.load(saved)
