"""The work grows in step with the data. It is counted here, and timed in the benchmarks."""

import numpy as np
import pytest
import tifffile
from small_stacks import ramp, same

import napari_patchwise as pw
from napari_patchwise import io
from napari_patchwise.io.lazy_arrays import Chunked


@pytest.mark.parametrize("frames", [40, 400])
def test_chunks_along_time_are_decoded_a_bounded_number_of_times(tmp_path, monkeypatch, frames):
    monkeypatch.setattr("napari_patchwise.io.lazy_arrays.CACHE_BYTES", 0)
    pixels, decoded = ramp((frames, 64, 64)), []

    def load(index):
        decoded.append(index)
        return pixels[:, *(slice(16 * at, 16 * at + 16) for at in index[1:])]

    stack = io.Stack(Chunked(pixels.shape, pixels.dtype, (frames, 16, 16), load), "TYX")
    fitted = pw.fit(pixels, pw.Gaussian(width=1), axes="TYX", noise=20)
    same(io.stream(fitted, stack, tmp_path / "a.tif")["image"].data, fitted.apply(pixels).image)
    assert len(decoded) <= 8 * 16


def test_a_file_of_many_series_is_parsed_once(tmp_path, monkeypatch):
    with tifffile.TiffWriter(tmp_path / "a.ome.tif") as file:
        for seed in range(12):
            file.write(ramp((16, 16), seed))
    opened, original = [], tifffile.TiffFile.__init__

    def count(self, file, *arguments, **options):
        opened.append(str(file))
        original(self, file, *arguments, **options)

    monkeypatch.setattr(tifffile.TiffFile, "__init__", count)
    recipe = pw.Recipe(method=pw.Gaussian(width=1), noise=0)
    outcomes = io.denoise_files(recipe, tmp_path / "a.ome.tif", tmp_path / "out")
    assert opened.count(str(tmp_path / "a.ome.tif")) <= 3
    np.testing.assert_array_equal(io.open_image(outcomes[11].output).data, ramp((16, 16), 11))
