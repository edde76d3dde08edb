"""Quality, time and memory beside the peers: python tests/benchmarks/run.py DATA [SUITE ...]

Install the extra `benchmark` on Python 3.12, and keep the machine quiet. Linux and macOS.
"""

import argparse
from functools import partial

import numpy as np
import peers
from image_sets import noisy_stack, other_photographs, real_pairs, with_white_noise
from trials import ours, table, trial

import napari_patchwise as pw

EFFORTS = {f"Auto, {effort}": pw.Auto(effort=effort) for effort in ("fast", "balanced", "best")}
OTHERS = {method.title: method() for method in (pw.HDMI, pw.PACBayes, pw.NLMeans)}
FILTERS = {method.title: method() for method in (pw.Bilateral, pw.Gaussian)}
PEERS = {
    "bm3d": peers.bm3d,
    "bm3dornl": peers.bm3dornl,
    "VapourSynth, step 4": partial(peers.vapoursynth, step=4),
    "VapourSynth, step 8": partial(peers.vapoursynth, step=8),
    "scikit-image": peers.scikit_image,
    "OpenCV": peers.opencv,
}


def entries(methods, **options):
    return {name: partial(ours, method, **options) for name, method in methods.items()}


# Two threads take more CPU time than one, and VapourSynth uses one.
ONE_WORKER = entries(
    {f"{name}, one worker": EFFORTS[name] for name in list(EFFORTS)[:2]}, workers=1
)


def without_sigma(noisy, sigma):
    return ours(pw.Auto(), noisy, None)


def set12(data, plot=None):
    same_work = {
        f"NL-Means, 7 and 21, {kind}": pw.NLMeans(patch_size=7, search_size=21, reprojection=kind)
        for kind in ("patch", "centre")
    }
    contenders = PEERS | ONE_WORKER | entries(EFFORTS | OTHERS | same_work | FILTERS)
    contenders["Auto, σ not given"] = without_sigma
    trials = table("Set12, σ = 25", contenders, list(with_white_noise(data, "set12", 25)), 25)
    if plot:
        draw(trials, plot)


def photographs(data):
    chosen = {name: PEERS[name] for name in ("bm3d", "VapourSynth, step 4")}
    contenders = chosen | ONE_WORKER | entries(EFFORTS | OTHERS)
    table("Other photographs, σ = 25", contenders, list(other_photographs(25)), 25)


def levels(data):
    contenders = {"bm3d": peers.bm3d} | entries({"Auto": pw.Auto()})
    for sigma in (15, 50):
        images = list(with_white_noise(data, "set12", sigma))
        table(f"Set12, σ = {sigma}", contenders, images, sigma)


def colour(data):
    methods = {"Auto": pw.Auto(), "HDMI": pw.HDMI()}
    contenders = {"bm3d": peers.bm3d_rgb} | entries(methods, axes="YXS")
    images = list(with_white_noise(data, "colour", 50))
    table("Dice, Flowers and Traffic, σ = 50", contenders, images, 50, each=True)


def microscopes(data):
    for name in ("fmd", "pairs"):
        images = list(real_pairs(data, name))
        blurs = np.array([peers.best_blur(raw, reference) for _, raw, reference in images])
        trials = table(f"{name}, no settings", entries(EFFORTS | OTHERS), images, None)
        print(f"\nBest blur: {blurs.mean():.2f} dB. Least gain on it in one image:")
        print(*(f"{n} {min(t.scores - blurs):+.2f}" for n, t in trials.items()), sep="; ")


def volumes(data):
    contenders = {"bm4d": peers.bm4d} | entries(EFFORTS | OTHERS, axes="ZYX")
    images = [
        noisy_stack(data, "cells3d_nuclei.tif", 35, np.s_[14:46, 64:192, 64:192]),
        noisy_stack(data, "xyz_8bit__chromosomes.tif", 35),
    ]
    table("Nuclei and chromosomes, σ = 35", contenders, images, 35, each=True)


def hdmi(data):
    three = [image for image in with_white_noise(data, "set12", 20) if is_in_the_table(image)]
    methods = {"HDMI": pw.HDMI()}
    table("Lena, Barbara and Man, σ = 20", {"bm3d": peers.bm3d} | entries(methods), three, 20)
    selected = trial(partial(ours, pw.HDMI(select_sigma=True)), three, None)
    print(f"\nσ chosen by BIC: {selected.psnr:.2f} dB in {selected.wall:.3g} s")


def is_in_the_table(image):
    return image[0][:2] in ("08", "09", "11")


def draw(trials, path):
    from matplotlib.figure import Figure

    axes = Figure(figsize=(7.5, 4.6), layout="constrained").subplots()
    shown = {name: t for name, t in trials.items() if name in PEERS | EFFORTS | OTHERS | FILTERS}
    front, highest = [], 0
    for name, found in sorted(shown.items(), key=lambda item: item[1].wall):
        point = found.wall, found.psnr
        axes.plot(*point, *(["s"] if name in PEERS else ["o"]), c="grey" if name in PEERS else "C0")
        offset, side = ((5, -10), "left") if name in PEERS else ((-4, 5), "right")
        axes.annotate(name, point, offset, textcoords="offset points", size=8, ha=side)
        if name not in PEERS and found.psnr > highest:
            front, highest = [*front, point], found.psnr
    axes.plot(*zip(*front, strict=True), c="C0", alpha=0.4)
    axes.set(xscale="log", xlabel="Wall time for Set12, s", ylabel="PSNR at σ = 25, dB")
    axes.set_title("napari-patchwise (blue) and its peers (grey)", size=10)
    axes.margins(x=0.12, y=0.08)
    axes.figure.savefig(path, dpi=110)


if __name__ == "__main__":
    suites = (set12, photographs, levels, colour, microscopes, volumes, hdmi)
    suites = {suite.__name__: suite for suite in suites}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", help="the folder with set12, colour, fmd, pairs and stacks")
    parser.add_argument("suites", nargs="*", help=f"any of {', '.join(suites)}; all by default")
    parser.add_argument("--plot", help="save Set12's PSNR against time to this file")
    options = parser.parse_args()
    suites["set12"] = partial(set12, plot=options.plot)
    for suite in options.suites or suites:
        suites[suite](options.data)
