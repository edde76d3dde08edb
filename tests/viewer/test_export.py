import numpy as np
import pytest

import napari_patchwise as pw
from napari_patchwise.io import open_image
from napari_patchwise.viewer.export import python_script
from napari_patchwise.viewer.paragraph import methods_paragraph

CAMERA = pw.NoiseModel.poisson_gaussian(0.5, 100, 3)


@pytest.mark.parametrize("region", [None, np.s_[0:1, 2:3, 0:2, 4:20, 8:30]])
def test_the_script_repeats_the_run(imagej_file, monkeypatch, region):
    monkeypatch.chdir(imagej_file.parent)
    path = imagej_file.rename("it's a {file} #1.tif")
    stack = open_image(path)
    options = {"axes": stack.axes, "spacing": stack.spacing, "noise": [20, CAMERA], "seed": 3}
    fitted = pw.fit(stack.data, pw.NLMeans(patch_size=3), **options)
    exec(python_script(fitted.recipe, path, region), {})
    saved = open_image("it's a {file} #1_nlmeans.ome.tif")
    expected = fitted.apply(stack.data, region=region).image
    np.testing.assert_allclose(np.squeeze(saved.pyramid()[0]), expected.squeeze(), atol=0.01)


def test_the_sentence_gives_resolved_settings_noise_and_citation(noisy_step):
    recipe = pw.fit(noisy_step(2, 32, 32), pw.NLMeans(), axes="CYX", noise=[20, 5]).recipe
    sentence = methods_paragraph({"cells": recipe}, ["DNA", "actin"])
    patch, noise = recipe.resolved[1].method.patch_size, "(standard deviation 5 counts) for actin"
    for words in ("plane by plane", f"patch size {patch}", noise, "[1] A. Buades"):
        assert words in sentence
    assert recipe.version in sentence


@pytest.mark.parametrize(
    ("method", "credited", "not_credited"),
    [
        (pw.Gaussian(), "Lindeberg", "Le Pennec"),
        (pw.Bilateral(), "Tomasi", "Le Pennec"),
        (pw.NLMeans(), "Buades", "Houdard"),
    ],
)
def test_the_sentence_credits_the_methods_own_authors(noisy_step, method, credited, not_credited):
    sentence = methods_paragraph({"": pw.fit(noisy_step(32, 32), method, noise=20).recipe})
    assert credited in sentence
    assert not_credited not in sentence
    assert "doi:10." in sentence
