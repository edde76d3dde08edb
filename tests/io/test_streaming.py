"""Streaming gives the pixels of a run in memory, and loses nothing."""

import errno
import threading

import dask.array as da
import numpy as np
import pytest
import zarr
from small_stacks import MIXTURE, QUICK, ramp, same

import napari_patchwise as pw
from napari_patchwise import io
from napari_patchwise.cli import main
from napari_patchwise.io.formats.tiff import write as write_tiff
from napari_patchwise.io.formats.zarr import write as write_zarr
from napari_patchwise.io.streaming import chunks, staging
from napari_patchwise.methods import METHODS
from napari_patchwise.pipeline.apply import denoise_region
from napari_patchwise.pipeline.axes import Layout
from napari_patchwise.pipeline.tiling import BLOCK_PIXELS, Tiling


@pytest.fixture(scope="module")
def frames():
    data = ramp((12, 300, 600))
    fitted = pw.fit(data, QUICK, axes="TYX", noise=20)
    return io.Stack(data, "TYX"), fitted, fitted.apply(data).image


def stop_at(limit):
    def progress(fraction, stage):
        if fraction >= limit:
            raise pw.Cancelled

    return progress


def chunk_dates(folder):
    files = [file for file in folder.rglob("*") if file.is_file() and file.name.isdigit()]
    return {file.relative_to(folder): file.stat().st_mtime_ns for file in files}


@pytest.mark.parametrize("kind", ["numpy", "memmap", "zarr", "dask"])
def test_stream_equals_the_run_in_memory(tmp_path, frames, kind):
    stack, fitted, expected = frames
    np.save(tmp_path / "in.npy", stack.data[::-1])
    data = {
        "numpy": lambda: stack.data,
        "memmap": lambda: np.load(tmp_path / "in.npy", mmap_mode="r")[::-1],
        "zarr": lambda: zarr.create_array(tmp_path / "in.zarr", data=stack.data),
        "dask": lambda: da.from_array(stack.data, (5, 77, 600)),
    }[kind]()
    fractions = []
    parts = io.stream(
        fitted,
        io.Stack(data, "TYX"),
        tmp_path / "out.zarr",
        io.Storage(residual=True),
        progress=lambda fraction, stage: fractions.append(fraction),
    )
    same(parts["image"].data, expected)
    same(parts["residual"].data, stack.data - expected)
    assert [level.shape for level in parts["residual"].pyramid()] == [
        expected.shape,
        (12, 150, 300),
    ]
    assert parts["image"].recipe == fitted.recipe
    assert fractions == sorted(fractions)
    assert fractions[-1] == 1


@pytest.mark.parametrize("method", METHODS.values())
def test_python_the_command_and_dask_give_the_same_pixels(tmp_path, method):
    data = ramp((2, 40, 600))
    settings = MIXTURE if method is pw.HDMI else method()
    expected = pw.denoise(data, settings, axes="TYX", seed=3)
    expected.recipe.save(tmp_path / "recipe.yaml")
    io.write_image(tmp_path / "in.tif", io.Stack(data, "TYX"))
    for name in ("out.tif", "out.zarr"):
        words = ["run", tmp_path / "recipe.yaml", tmp_path / "in.tif", "-o", tmp_path / name]
        assert main(list(map(str, words))) == 0
        same(io.open_image(tmp_path / name).data, expected.image)
    lazy = da.from_array(data, (1, 30, 170))
    same(pw.denoise(lazy, settings, axes="TYX", seed=3, tile=300).image, expected.image)


def test_narrow_deep_tiles_stream_as_they_are(tmp_path, monkeypatch):
    """Blocks that differ from the function's tiles would compute more of their halos."""
    data, regions = ramp((12, 150, 130)), []
    expected = pw.denoise(data, pw.Auto(effort="fast"), axes="ZYX", noise=20)

    def note_region(source, tiling, box, team, tails):
        regions.append(box.shape)
        return denoise_region(source, tiling, box, team, tails)

    monkeypatch.setattr(Tiling, "tile", (12, 75, 65))
    monkeypatch.setattr("napari_patchwise.io.streaming.stream.denoise_region", note_region)
    monkeypatch.setattr(write_zarr, "_MIN_CHUNK_PIXELS", 1)
    stored = io.stream(expected.fitted, io.Stack(data, "ZYX"), tmp_path / "out.zarr")["image"]
    same(stored.data, expected.image)
    assert regions == [(12, 75, 65)] * 4


@pytest.mark.parametrize(
    ("shape", "tile"),
    [((500, 1024, 2048), (63, 342, 683)), ((9, 1000, 16384), (1, 500, 1821))],
)
def test_chunks_divide_tiles(shape, tile):
    chunk = chunks.zarr_chunk(shape, "ZYX", tile, (tile[0] // 4, 70, 70))
    tiling = Tiling(Layout.of(shape, "ZYX"))
    vars(tiling)["tile"] = tile
    assert tiling.block_shape(BLOCK_PIXELS, chunk) == tile
    assert 2**17 <= np.prod(chunk) <= 2**19


def test_changes_to_a_copy_on_write_map_are_streamed(tmp_path, frames):
    stack, fitted, expected = frames
    np.save(tmp_path / "in.npy", np.zeros_like(stack.data[:1]))
    mapped = np.load(tmp_path / "in.npy", mmap_mode="c")
    mapped[:] = stack.data[:1]
    same(io.stream(fitted, io.Stack(mapped, "TYX"), tmp_path / "a.tif")["image"].data, expected[:1])


@pytest.mark.parametrize("name", ["out.tif", "out.zarr"])
@pytest.mark.parametrize(
    ("axes", "shape"), [("ZCYX", (20, 2, 30, 530)), ("TYXS", (9, 40, 50, 3)), ("YXC", (40, 530, 2))]
)
def test_maps_are_stored(tmp_path, name, axes, shape):
    data = ramp(shape)
    result = pw.denoise(data, MIXTURE, axes=axes, noise=20)
    parts = io.stream(result.fitted, io.Stack(data, axes), tmp_path / name, io.Storage(maps=True))
    for part, expected in {"image": result.image, **result.maps}.items():
        stored = parts[part]
        order = [stored.axes.index(axis) for axis in axes if axis in stored.axes]
        assert stored.data.dtype == expected.dtype
        same(np.transpose(np.asarray(stored.data), order), expected)
    if name == "out.zarr":
        labels = zarr.open_group(tmp_path / name / "labels", mode="r")
        assert labels.attrs["ome"]["labels"] == ["cluster", "dimension"]
        assert set(np.unique(parts["cluster"].pyramid()[-1].compute())) <= {1, 2, 3}


def test_input_type_is_rounded_and_clipped_and_the_residual_signed(tmp_path):
    truth = np.repeat([2, 253], 32) + np.random.default_rng(0).normal(0, 6, (64, 64))
    data = io.cast(truth, "uint8")
    result = pw.denoise(data, QUICK, noise=6)
    storage = io.Storage(dtype="input", residual=True)
    parts = io.stream(result.fitted, io.Stack(data, "YX"), tmp_path / "a.tif", storage)
    assert parts["image"].data.dtype == np.uint8
    np.testing.assert_array_equal(parts["image"].data, result.image.round().clip(0, 255))
    assert np.min(parts["residual"].data[:]) < -1


def test_values_that_are_not_finite_are_counted(tmp_path, frames):
    stack, fitted, _ = frames
    data = stack.data[:2].astype("float32")
    data[0, 5, 5], data[1, 9, 550] = np.nan, np.inf
    with pytest.warns(UserWarning, match="2 values are NaN or infinite"):
        stored = io.stream(fitted, io.Stack(data, "TYX"), tmp_path / "a.zarr")["image"]
    np.testing.assert_array_equal(np.isfinite(stored.data[:]), np.isfinite(data))


@pytest.mark.parametrize("limit", [0.3, 0.95])
def test_an_interrupted_zarr_resumes_without_redoing_chunks(tmp_path, frames, limit):
    stack, fitted, expected = frames
    path, threads = tmp_path / "out.zarr", set(threading.enumerate())
    with pytest.raises(pw.Cancelled):
        io.stream(fitted, stack, path, progress=stop_at(limit))
    assert not [t for t in set(threading.enumerate()) - threads if t.name.startswith("patchwise")]
    assert not path.exists()
    assert io.is_taken(path)
    before = chunk_dates(*tmp_path.glob("out.zarr.partial/work/*/image"))
    assert len(before) > 2
    same(io.stream(fitted, stack, path, workers=1)["image"].data, expected)
    assert before.items() <= chunk_dates(path).items()
    assert list(tmp_path.iterdir()) == [path]


def test_unfinished_work_on_other_data_or_settings_is_refused(tmp_path, frames):
    stack, fitted, _ = frames
    path = tmp_path / "out.zarr"
    with pytest.raises(pw.Cancelled):
        io.stream(fitted, stack, path, progress=stop_at(0.3))
    changed = stack.data.copy()
    changed[1, 100, 100] += 1
    other = pw.fit(stack.data, QUICK, axes="TYX", noise=40)
    for arguments in ((fitted, io.Stack(changed, "TYX")), (other, stack)):
        with pytest.raises(FileExistsError, match="another input or recipe"):
            io.stream(*arguments, path)
    parts = io.stream(other, stack, path, io.Storage(overwrite=True))
    same(parts["image"].data, other.apply(stack.data).image)


@pytest.mark.parametrize("name", ["out.tif", "out.zarr"])
def test_a_full_disk_keeps_the_old_output(tmp_path, frames, monkeypatch, name):
    stack, fitted, expected = frames
    path, storage = tmp_path / name, io.Storage(overwrite=True)
    io.write_image(path, stack)
    sink = write_tiff.TiffSink if name == "out.tif" else write_zarr.ZarrLevel
    write, room = sink.write, iter(range(4))

    def fill(*arguments):
        if next(room, None) is None:
            raise OSError(errno.ENOSPC, "No space left on device")
        write(*arguments)

    with monkeypatch.context() as patch:
        patch.setattr(sink, "write", fill)
        with pytest.raises(OSError, match="No space left"):
            io.stream(fitted, stack, path, storage)
    np.testing.assert_array_equal(io.open_image(path).data, stack.data)
    same(io.stream(fitted, stack, path, storage)["image"].data, expected)
    assert list(tmp_path.iterdir()) == [path]


def test_an_output_larger_than_the_disk_is_refused_at_once(tmp_path):
    stack = io.Stack(np.broadcast_to(np.float32(0), (10**5,) * 3), "ZYX")
    with pytest.raises(OSError, match="does not fit on its disk"):
        io.write_image(tmp_path / "a.zarr", stack)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("name", ["a.tif", "a.zarr"])
def test_outputs_are_replaced_only_on_request_and_inputs_never(tmp_path, name):
    path = tmp_path / name
    io.write_image(path, io.Stack(ramp((8, 8)), "YX"))
    new = io.Stack(ramp((9, 9)), "YX")
    with pytest.raises(FileExistsError, match="exists"):
        io.write_image(path, new)
    io.write_image(path, new, overwrite=True)
    aliases = [path, tmp_path / "sub" / ".." / name]
    for alias in aliases + [path / "0" / "b.tif"] * path.is_dir():
        with pytest.raises(ValueError, match="would change the input"):
            io.write_image(alias, io.open_image(path), overwrite=True)
    lazy = io.Stack(io.open_image(path).pyramid()[0] + 1, "YX")
    with pytest.raises(ValueError, match="would change the input"):
        io.write_image(path, lazy, overwrite=True)
    np.testing.assert_array_equal(io.open_image(path).data, new.data)


def test_a_folder_of_other_files_is_never_replaced(tmp_path):
    for name in ("a.zarr", "b.zarr.partial"):
        (tmp_path / name).mkdir()
        (tmp_path / name / "thesis.txt").write_text("years of work")
        with pytest.raises(FileExistsError, match="folder of other files"):
            io.write_image(tmp_path / name[:6], io.Stack(ramp((8, 8)), "YX"), overwrite=True)
        assert (tmp_path / name / "thesis.txt").exists()


def test_two_runs_do_not_write_one_output(tmp_path):
    with staging.staging(tmp_path / "a.tif", str, overwrite=False, is_resumable=False) as work:
        with pytest.raises(FileExistsError, match="Another run"):
            io.write_image(tmp_path / "a.tif", io.Stack(ramp((8, 8)), "YX"), overwrite=True)
        assert work.exists()
