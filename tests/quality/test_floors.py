"""No method gets worse unnoticed. Run this file to print today's figures for the table."""

import pytest
from quality.scenes import psnr, specimen, with_noise

import napari_patchwise as pw

METHODS = {
    "fast": pw.Auto(effort="fast"),
    "balanced": pw.Auto(),
    "best": pw.Auto(effort="best"),
    "hdmi": pw.HDMI(),
    "nlmeans": pw.NLMeans(),
    "pacbayes": pw.PACBayes(),
    "bilateral": pw.Bilateral(),
    "gaussian": pw.Gaussian(),
}
SHAPES = {"YX": (192, 192), "ZYX": (16, 64, 64)}
CASES = [(axes, kind) for axes in SHAPES for kind in ("white", "photon", "correlated")]
TOLERANCE = 0.05
# PSNR in dB, in the order of CASES.
MEASURED = {
    "fast": (27.59, 27.22, 26.16, 30.36, 29.69, 29.11),
    "balanced": (27.82, 27.27, 26.33, 31.06, 30.47, 29.66),
    "best": (28.02, 27.53, 26.45, 31.06, 30.45, 29.72),
    "hdmi": (27.82, 27.46, 26.40, 30.85, 30.26, 29.54),
    "nlmeans": (26.63, 26.08, 25.74, 29.24, 28.53, 28.43),
    "pacbayes": (27.01, 26.54, 25.88, 29.46, 28.82, 28.49),
    "bilateral": (26.50, 25.94, 25.52, 28.96, 28.67, 28.13),
    "gaussian": (27.14, 26.89, 25.87, 27.76, 28.75, 27.65),
}


def score(name, axes, kind):
    noisy, truth = with_noise(specimen(SHAPES[axes]), kind)
    return psnr(pw.denoise(noisy, METHODS[name], axes=axes).image, truth)


@pytest.mark.parametrize(("axes", "kind"), CASES)
@pytest.mark.parametrize("name", METHODS)
def test_psnr_stays_above_its_floor(name, axes, kind):
    assert score(name, axes, kind) > MEASURED[name][CASES.index((axes, kind))] - TOLERANCE


if __name__ == "__main__":
    for name in METHODS:
        print(f'    "{name}": ({", ".join(f"{score(name, *case):.2f}" for case in CASES)}),')
