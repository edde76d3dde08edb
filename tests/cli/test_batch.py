"""A batch's plan, its report, and its spread over processes."""

import csv
import os
from base64 import b64decode
from io import BytesIO
from pathlib import Path

import numpy as np
import psutil
import pytest
import tifffile
from PIL import Image
from small_stacks import ramp, same

import napari_patchwise as pw
from napari_patchwise import io
from napari_patchwise.io.batch import dispatch, one_image

BLUR = "gaussian --width 1.5"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("raw").mkdir()
    for seed in range(4):
        tifffile.imwrite(f"raw/{seed}.tif", ramp((48, 56), seed))


def table(name="patchwise-report"):
    lines = Path(f"out/{name}.csv").read_text("utf-8-sig").splitlines()
    return {Path(row["file"]).name: row for row in csv.DictReader(lines)}


def test_a_dry_run_lists_and_writes_nothing(command):
    assert f"{Path('raw/2.tif')} -> {Path('out/2.tif')}" in command(f"{BLUR} raw -o out --dry-run")
    assert not Path("out").exists()


def test_the_bad_files_come_first(command):
    tifffile.imwrite("raw/loud&x.tif", np.random.default_rng(0).normal(500, 90, (48, 56)))
    Path("raw/torn.tif").write_bytes(b"II*")
    assert "2 of 6 images need a look" in command(f"{BLUR} raw -o out", 1)
    rows = table()
    assert float(rows["0.tif"]["sigma"]) == pytest.approx(20, rel=0.1)
    assert (rows["0.tif"]["finding"], Path(rows["0.tif"]["output"])) == (
        "noise only",
        Path("out/0.tif"),
    )
    assert "times the batch's median" in rows["loud&x.tif"]["note"]
    assert rows["torn.tif"]["status"] == "failed"
    page = Path("out/patchwise-report.html").read_text("utf-8")
    assert page.index("torn.tif") < page.index("loud&amp;x.tif") < page.index("0.tif")
    jpeg = b64decode(page.split("base64,")[2].partition('"')[0])
    picture = np.asarray(Image.open(BytesIO(jpeg)), float)
    before, after, removed = (picture[:, 60 * at :][:, :56] for at in range(3))
    assert np.diff(after).std() < np.diff(before).std() / 2
    assert np.corrcoef(removed.ravel(), (before - after).ravel())[0, 1] > 0.5


def test_a_later_run_keeps_the_verdicts_and_replaces_no_report(command):
    command(f"{BLUR} raw/0.tif raw/1.tif -o out")
    first = table()
    for _ in range(2):
        command(f"{BLUR} raw -o out")
    assert table() == first
    assert table("patchwise-report-2")["1.tif"] == first["1.tif"]
    assert len(list(Path("out").glob("*.csv"))) == 2
    assert "skipped" not in command(f"{BLUR} out -o again")


@pytest.fixture
def in_processes(monkeypatch):
    monkeypatch.setattr(dispatch, "_WORTH_PROCESSES_SECONDS", 0)
    monkeypatch.setattr(dispatch, "_BYTES_A_PROCESS", 1)
    monkeypatch.setattr(one_image, "fit_stack", None)  # so nothing can be done in this process


def test_small_files_go_whole_to_other_processes(in_processes):
    gappy = ramp((48, 56), 2).astype("float32")
    gappy[3, 4] = np.nan
    tifffile.imwrite("raw/2.tif", gappy)
    Path("out").mkdir()
    Path("out/3.tif").write_text("someone's")
    with pytest.warns(UserWarning, match="NaN"):
        outcomes = io.denoise_files(pw.Recipe(method=pw.Gaussian()), "raw", "out", workers=2)
    assert [own.status for own in outcomes] == ["written"] * 3 + ["failed"]
    assert [bool(own.warnings) for own in outcomes] == [False, False, True, False]
    assert isinstance(outcomes[3].error, FileExistsError)
    assert outcomes[1].output == Path("out/1.tif")
    same(tifffile.imread("out/1.tif"), pw.denoise(ramp((48, 56), 1), pw.Gaussian()).image)


def workers():
    children = psutil.Process(os.getpid()).children()
    return [
        own for own in children if own.status() != "zombie" and "LokyProcess" in str(own.cmdline())
    ]


def test_cancelling_ends_the_processes(in_processes):
    def cancel(*_):
        assert workers()
        raise pw.Cancelled

    with pytest.raises(pw.Cancelled):
        io.denoise_files(pw.Recipe(method=pw.Gaussian()), "raw", "out", workers=2, progress=cancel)
    assert not workers()
    assert not list(Path().rglob("*.partial"))
