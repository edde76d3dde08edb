"""The experiments of the two papers: python tests/benchmarks/papers.py DATA [SUITE ...]"""

import argparse

import numpy as np
from image_sets import psnr, with_white_noise
from run import is_in_the_table

import napari_patchwise as pw

# The slides' means over Lena, Barbara and Man, for each σ.
SLIDES = {
    (40, "known"): (34.80, 31.53, 29.65),
    (90, "known"): (34.92, 31.66, 29.75),
    (40, "unknown"): (34.63, 31.39, 29.54),
    (90, "unknown"): (34.46, 31.47, 29.47),
}


def score(method, images, sigma, **options):
    results = (pw.denoise(noisy, method, noise=sigma, **options) for _, noisy, _ in images)
    return [psnr(result.image, truth) for result, (*_, truth) in zip(results, images, strict=True)]


def row(*cells):
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def header(*cells):
    print()
    row(*cells)
    print("|---" * len(cells) + "|")


def hdmi_table(data):
    header("K", "σ", "σ = 10", "σ = 20", "σ = 30")
    for (groups, level), published in SLIDES.items():
        unknown = level == "unknown"
        method = pw.HDMI(patch_size=10, groups=groups, training_patches=None, select_sigma=unknown)
        cells = []
        for sigma, theirs in zip((10, 20, 30), published, strict=True):
            images = list(filter(is_in_the_table, with_white_noise(data, "set12", sigma)))
            mean = np.mean(score(method, images, None if unknown else sigma))
            cells.append(f"{mean:.2f} ({theirs:.2f})")
        row(groups, level, *cells)


def hdmi_colour(data):
    """The author's outputs are 8-bit files, so ours are also scored as such."""
    header("Image", "As floats", "As 8 bits")
    for name, noisy, truth in with_white_noise(data, "colour", 50):
        method = pw.HDMI(patch_size=10, training_patches=None)
        image = pw.denoise(noisy, method, noise=50, axes="YXS").image
        row(name, *(f"{psnr(own, truth):.2f}" for own in (image, image.clip(0, 255).round())))


def bic(data):
    header("Image", "σ chosen, of 20")
    for name, noisy, _ in filter(is_in_the_table, with_white_noise(data, "set12", 20)):
        row(name, f"{pw.fit(noisy, pw.HDMI(select_sigma=True)).noise[0].sigma:.1f}")


def temperature(data):
    images, factors = list(with_white_noise(data, "set12", 25)), (1 / 8, 1 / 4, 1 / 2, 1, 2, 4, 8)
    header("γ over its default", *(f"{factor:g}" for factor in factors))
    for name, method in {
        "NL-Means": pw.NLMeans(),
        "NL-Means, no cap or falloff": pw.NLMeans(cap_weights=False, falloff=0),
        "PAC-Bayes, Student": pw.PACBayes(),
        "PAC-Bayes, mixture": pw.PACBayes(prior="gaussian-mixture"),
    }.items():
        usual = pw.fit(images[0][1], method, noise=25).recipe.resolved[0].method.temperature
        methods = (method.model_copy(update={"temperature": usual * f}) for f in factors)
        row(name, *(f"{np.mean(score(each, images, 25)):.2f}" for each in methods))


def central_weights(data):
    images, weights = list(with_white_noise(data, "set12", 25)), ("risk", "one", "largest", "zero")
    slides = {"temperature": 12, "cap_weights": False, "falloff": 0, "patch_size": 5}
    header("Central weight", *weights)
    for name, settings in {
        "As in the slides, centre pixel": slides | {"reprojection": "centre"},
        "As in the slides, whole patches": slides,
        "Our defaults": {},
    }.items():
        methods = (pw.NLMeans(central_weight=weight, **settings) for weight in weights)
        row(name, *(f"{np.mean(score(method, images, 25)):.2f}" for method in methods))


if __name__ == "__main__":
    suites = (temperature, central_weights, bic, hdmi_colour, hdmi_table)
    suites = {suite.__name__: suite for suite in suites}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", help="the folder with set12 and colour")
    parser.add_argument("suites", nargs="*", help=f"any of {', '.join(suites)}; all by default")
    options = parser.parse_args()
    for suite in options.suites or suites:
        suites[suite](options.data)
