"""Movies beside V-BM3D and MP-PCA: python tests/benchmarks/movies.py DATA [quality|speed|length]

DATA's parent folder holds the scenes' generator, `movies.py`. Needs the extra `benchmark`.
"""

import runpy
import sys
import tempfile
import time
import tracemalloc
from functools import partial
from pathlib import Path

import dask.array as da
import numpy as np

import napari_patchwise as pw
from napari_patchwise import io
from napari_patchwise.noise.vst import Stabiliser

CAMERA = Stabiliser(pw.NoiseModel.poisson_gaussian(2, 100, 2))


def auto(raw, effort, **options):
    return pw.denoise(raw, pw.Auto(effort=effort), **{"axes": "TYX"} | options).image


def v_bm3d(raw):
    """With the true camera's VST."""
    import vapoursynth as vs

    unit = CAMERA.forward(raw)

    def fill(n, f):
        frame = f.copy()
        np.asarray(frame[0])[...] = unit[n] / 255
        return frame

    count, height, width = raw.shape
    blank = vs.core.std.BlankClip(width=width, height=height, format=vs.GRAYS, length=count)
    clip = vs.core.std.ModifyFrame(blank, blank, fill)
    denoise = partial(vs.core.bm3dcpu.BM3Dv2, clip, sigma=1.4, block_step=4, bm_range=9, radius=4)
    return CAMERA.inverse([255 * np.asarray(own[0]) for own in denoise(ref=denoise()).frames()])


def mp_pca(raw):
    """In blocks of 11×11 pixels by up to 100 frames."""
    from dipy.denoise.localpca import mppca

    parts = np.array_split(raw.astype(np.float32), -(-len(raw) // 100))
    radius = np.array([5, 5, 0])
    done = (mppca(np.moveaxis(own, 0, 2)[:, :, None], patch_radius=radius) for own in parts)
    return np.concatenate([np.moveaxis(own[:, :, 0], 2, 0) for own in done])


OURS = {effort: partial(auto, effort=effort) for effort in ("fast", "balanced", "best")}


def timed(work):
    wall, cpu = time.perf_counter(), time.process_time()
    work()
    return np.array([time.perf_counter() - wall, time.process_time() - cpu])


def quality(scenes):
    contenders = {"V-BM3D": v_bm3d, "MP-PCA": mp_pca} | OURS
    print("| SNR, dB | Best blur |", *(f"{name} |" for name in contenders))
    for name, make in scenes["SCENES"].items():
        raw, truth = make().pair()
        scores = [scenes["snr"](denoise(raw), truth) for denoise in contenders.values()]
        cells = (f"{own:.1f} |" for own in (scenes["best_blur"](raw, truth), *scores))
        print(f"| {name} |", *cells, flush=True)
    raw, truth = scenes["SPECTRA"]().pair()
    scores = (scenes["snr"](run(raw, axes="CYX", span="CYX"), truth) for run in OURS.values())
    print("Spectra:", *(f"{own:.2f}" for own in scores))


def speed(scenes):
    contenders = {"V-BM3D": v_bm3d, "fast": OURS["fast"], "balanced": OURS["balanced"]}
    for jitter in (0, 1):
        small = scenes["neurons"](600, 128, jitter=jitter)
        for side, frames in ((256, 600), (512, 300)):
            photons = np.tile(small.photons[:frames], (1, side // 128, side // 128))
            raw, times = small._replace(photons=photons).pair()[0], {}
            for name, denoise in contenders.items():
                denoise(raw[:30, :64, :64])
                times[name] = wall, cpu = timed(partial(denoise, raw))
                rates = f"{frames / wall:.0f} frames/s, {times['V-BM3D'][1] / cpu:.1f}× by CPU time"
                print(
                    f"{frames}×{side}², shake {jitter}, {name}: {cpu:.1f} CPU s, {rates}",
                    flush=True,
                )


def length(scenes):
    """The time of each way to run a long movie, and the peak memory of streaming it."""
    short = scenes["neurons"](500, 128).pair()[0]
    fitted = pw.fit(short, pw.Auto(effort="fast"), axes="TYX")
    fitted.apply(short[:30])
    for repeats in (4, 12):
        raw = np.tile(short, (repeats, 1, 1))
        with tempfile.TemporaryDirectory() as folder:
            stream = partial(io.stream, fitted, io.Stack(raw, "TYX"))
            ways = {
                "memory": partial(fitted.apply, raw),
                "dask": fitted.apply(da.from_array(raw, (50, -1, -1))).image.compute,
                "TIFF": partial(stream, Path(folder, "out.tif")),
                "Zarr": partial(stream, Path(folder, "out.zarr")),
            }
            walls = {name: timed(work)[0] for name, work in ways.items()}
            tracemalloc.start()
            stream(Path(folder, "again.tif"))
            peak = tracemalloc.get_traced_memory()[1] / 2**20
            tracemalloc.stop()
        ratios = (f"{name} {wall / walls['memory']:.2f}," for name, wall in walls.items())
        print(f"{len(raw)} frames:", *ratios, f"peak {peak:.0f} MB", flush=True)


if __name__ == "__main__":
    generator = runpy.run_path(str(Path(sys.argv[1]).parent / "movies.py"))
    for suite in sys.argv[2:] or ("quality", "speed", "length"):
        globals()[suite](generator)
