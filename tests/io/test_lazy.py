"""Lazy results give the pixels of a run in memory, and read only what they need."""

import threading
from types import SimpleNamespace
from unittest.mock import Mock

import dask.array as da
import numpy as np
import psutil
import pytest
import threadpoolctl
import zarr
from small_stacks import MIXTURE, QUICK, ramp, same

import napari_patchwise as pw
from napari_patchwise.core.team import Team
from napari_patchwise.pipeline.channel_fit import ChannelFit


class Counted:
    """An array that records the pixels read from it."""

    def __init__(self, data):
        self.data, self.shape, self.dtype, self.ndim = data, data.shape, data.dtype, data.ndim
        self.read = 0

    def __getitem__(self, key):
        part = self.data[key]
        self.read += part.size
        return part


@pytest.mark.parametrize("chunks", [(1, 2, 90, 70), (9, 1, 7, 300), -1, ((2, 7), 2, (1, 89), 13)])
@pytest.mark.parametrize("tile", [None, 40])
def test_dask_result_is_lazy_and_equal_whatever_the_chunks(chunks, tile):
    data = ramp((9, 2, 90, 70))
    fitted = pw.fit(data, QUICK, axes="ZCYX")
    counted = Counted(data)
    lazy = da.from_array(counted, chunks, meta=data[:0])
    result = fitted.apply(lazy, tile=tile)
    assert isinstance(result.residual, da.Array)
    assert counted.read == 0
    same(result.image.compute(), fitted.apply(data).image)
    assert counted.read == data.size


def test_lazy_maps_of_rgb_lack_the_sample_axis():
    data = ramp((60, 50, 3))
    fitted = pw.fit(data, MIXTURE, axes="YXS", noise=20)
    lazy, eager = fitted.apply(da.from_array(data, (25, 25, 1)), tile=32), fitted.apply(data)
    same(lazy.image, eager.image)
    np.testing.assert_array_equal(lazy.maps["cluster"], eager.maps["cluster"])


def test_a_huge_dask_array_is_fitted_from_a_sample():
    counted = Counted(np.broadcast_to(ramp((512, 512)), (4000, 512, 512)))
    lazy = da.from_array(counted, (1, 512, 512), name=False, meta=np.empty((0, 0, 0), "uint16"))
    result = pw.denoise(lazy, QUICK, axes="TYX", noise=20)
    assert counted.read < 0.02 * lazy.size
    counted.read = 0
    assert result.image[2500].compute().std() < lazy[0].std()
    assert counted.read == 2 * 512**2


def test_many_small_frames_share_tasks():
    data = ramp((512, 8, 8))
    fitted = pw.fit(data, pw.Gaussian(), axes="TYX", noise=20)
    result = fitted.apply(da.from_array(data, (1, 8, 8)))
    assert result.image.chunksize == (4, 8, 8)
    same(result.image[5:11], fitted.apply(data[5:11]).image)


def test_the_finest_level_of_a_pyramid_is_denoised():
    data = ramp((64, 64))
    result = pw.denoise([da.from_array(data, 20), da.from_array(data[::2, ::2])], QUICK)
    assert isinstance(result.image, da.Array)
    same(result.image, pw.denoise(data, QUICK).image)


@pytest.mark.parametrize("kind", ["memmap", "zarr"])
def test_a_result_too_large_for_memory_is_lazy(tmp_path, monkeypatch, kind):
    data = ramp((9, 64, 64))
    expected = pw.denoise(data, QUICK, noise=20)
    np.save(tmp_path / "in.npy", data.astype(">u2"))
    stored = np.load(tmp_path / "in.npy", mmap_mode="r")
    stored = zarr.create_array(tmp_path / "in.zarr", data=data) if kind == "zarr" else stored
    assert isinstance(pw.denoise(stored, QUICK, noise=20).image, np.ndarray)
    monkeypatch.setattr(psutil, "virtual_memory", lambda: SimpleNamespace(total=data.nbytes))
    result = pw.denoise(stored, QUICK, noise=20)
    assert isinstance(result.image, da.Array)
    same(result.residual, expected.residual)


def test_blas_has_one_thread_inside_dask_threads(monkeypatch):
    """With more, its threads spin against dask's, and a lazy run costs ten times as much."""
    data, denoise, counts = ramp((4, 256, 256)), ChannelFit.denoise, set()
    fitted = pw.fit(data, QUICK, axes="TYX", noise=20)

    def count_threads(*arguments):
        blas = threadpoolctl.ThreadpoolController().select(user_api="blas")
        counts.update(library["num_threads"] for library in blas.info())
        return denoise(*arguments)

    monkeypatch.setattr(ChannelFit, "denoise", count_threads)
    fitted.apply(da.from_array(data, (1, -1, -1))).image.compute()
    assert counts <= {1}


def test_a_limit_that_is_per_thread_is_set_in_each_worker(monkeypatch):
    class PerThread(threading.local):
        internal_api, num_threads = "mkl", 8

        def set_num_threads(self, count):
            self.num_threads = count

    library = PerThread()
    pools = Mock(**{"select.return_value.lib_controllers": [library]})
    monkeypatch.setattr("napari_patchwise.core.blas._thread_pools", lambda: pools)
    with Team.start(2) as team:
        assert set(team.map(lambda _: library.num_threads, range(8))) == {1}
    assert library.num_threads == 8
