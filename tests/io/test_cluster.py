"""On a cluster of separate processes, on loopback."""

import threading

import dask.array as da
import numpy as np
import psutil
import pytest
from distributed import Client, LocalCluster, get_task_stream
from small_stacks import MIXTURE, QUICK, ramp, same

import napari_patchwise as pw
from napari_patchwise import io
from napari_patchwise.cli import main


@pytest.fixture(scope="module")
def client():
    local = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, silence_logs=50, **local) as cluster,
        Client(cluster) as client,
    ):
        yield client


@pytest.fixture(scope="module")
def volume(tmp_path_factory):
    data = np.random.default_rng(0).poisson(np.linspace(20, 200, 520), (40, 130, 520))
    path = tmp_path_factory.mktemp("cluster") / "in.tif"
    io.write_image(path, io.Stack(data.astype("uint16"), "TYX"), compress=True)
    stack = io.open_image(path)
    result = pw.denoise(stack.data, QUICK, axes="TYX")
    return stack, result.fitted, result.image


def tasks_run(client, name):
    counts = client.run_on_scheduler(
        lambda dask_scheduler: {
            prefix: tasks.state_counts["memory"]
            for prefix, tasks in dask_scheduler.task_prefixes.items()
        }
    )
    return sum(count for prefix, count in counts.items() if name in prefix.split("-"))


def test_lazy_result_under_the_users_client(client, volume):
    stack, fitted, expected = volume
    result = fitted.apply(stack.pyramid()[0])
    np.testing.assert_allclose(result.image.compute(), expected, atol=1e-3)
    assert tasks_run(client, "denoise") >= 40
    assert sum(str(key).startswith("fit-") for key in result.image.dask) == 1


@pytest.mark.parametrize("kind", ["numpy", "dask", "persisted"])
def test_arrays_stream_under_the_users_client(tmp_path, client, volume, kind):
    stack, fitted, expected = volume
    data = stack.data[:6]
    if kind != "numpy":
        data = da.from_array(data, (4, 100, 100))
    data = data.persist() if kind == "persisted" else data
    before = tasks_run(client, "run")
    parts = io.stream(fitted, io.Stack(data, "TYX"), tmp_path / "out.zarr")
    np.testing.assert_allclose(parts["image"].data, expected[:6], atol=1e-3)
    assert tasks_run(client, "run") > before


@pytest.mark.parametrize("name", ["out.tif", "out.zarr"])
def test_the_command_takes_a_scheduler(tmp_path, client, volume, name):
    stack, fitted, expected = volume
    fitted.save(tmp_path / "fit.npz")
    sent, blocks = tasks_run(client, "loads"), tasks_run(client, "run")
    words = ["run", tmp_path / "fit.npz", stack.files[0], "-o", tmp_path / name]
    assert main([*map(str, words), "--scheduler", client.scheduler.address]) == 0
    np.testing.assert_allclose(io.open_image(tmp_path / name).data, expected, atol=1e-3)
    assert tasks_run(client, "loads") == sent + 1
    assert tasks_run(client, "run") > blocks + 8


def test_the_default_method_and_maps_travel(tmp_path, client):
    data = ramp((2, 40, 50, 3))
    for method in (pw.Auto(), MIXTURE):
        expected, path = pw.denoise(data, method, axes="TYXS"), tmp_path / f"{method.command}.zarr"
        parts = io.stream(expected.fitted, io.Stack(data, "TYXS"), path, io.Storage(maps=True))
        for name, pixels in {"image": expected.image, **expected.maps}.items():
            same(parts[name].data, pixels)


def test_a_cancelled_run_resumes(tmp_path, client, volume):
    stack, fitted, expected = volume

    def cancel(fraction, stage):
        if fraction > 0:
            raise pw.Cancelled

    with pytest.raises(pw.Cancelled):
        io.stream(fitted, stack, tmp_path / "out.zarr", progress=cancel)
    assert not (tmp_path / "out.zarr").exists()
    parts = io.stream(fitted, stack, tmp_path / "out.zarr")
    np.testing.assert_allclose(parts["image"].data, expected, atol=1e-3)


def test_a_worker_killed_mid_run_changes_nothing(tmp_path, client, volume):
    stack, fitted, expected = volume
    victim = psutil.Process(next(iter(client.cluster.workers.values())).pid)
    killed = threading.Event()

    def kill_one(fraction, stage):
        if 0.1 < fraction < 0.8 and not killed.is_set():
            victim.kill()
            killed.set()

    parts = io.stream(fitted, stack, tmp_path / "out.zarr", client=client, progress=kill_one)
    assert killed.is_set()
    np.testing.assert_allclose(parts["image"].data, expected, atol=1e-3)
    assert not list(tmp_path.rglob("*.partial"))
    client.wait_for_workers(2)


def test_small_files_go_whole_to_every_worker(tmp_path, client):
    for seed in range(6):
        io.write_image(tmp_path / f"raw/{seed}.tif", io.Stack(ramp((40, 50), seed), "YX"))
    with get_task_stream(client) as tasks:
        outcomes = io.denoise_files(pw.Recipe(method=QUICK), tmp_path / "raw", tmp_path / "out")
    whole = [task["worker"] for task in tasks.data if "write_alone" in task["key"]]
    assert (len(whole), len(set(whole))) == (6, 2)
    same(io.open_image(outcomes[4].output).data, pw.denoise(ramp((40, 50), 4), QUICK).image)
