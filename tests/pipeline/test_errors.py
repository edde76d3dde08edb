"""Bad settings are refused with their cause and their remedy."""

import numpy as np
import pytest
from pipeline.inputs import halves, with_noise

import napari_patchwise as pw
from napari_patchwise.methods import METHODS

STACK = with_noise(halves(shape=(2, 32, 32)))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"axes": "YX"}, "one letter for each axis"),
        ({"axes": ""}, "one letter for each axis"),
        ({"axes": "AYX"}, r"unknown letters \['A'\]. Use T, C, Z"),
        ({"axes": "YYX"}, "Y twice"),
        ({"axes": "TZX"}, "both Y and X"),
        ({"axes": ["Z", "Y", "X"]}, "string such as"),
        ({"axes": "YXS"}, "Name it C"),
        ({"axes": "TYX", "span": "ZYX"}, "needs a Z axis"),
        ({"axes": "CYX", "span": "CYX", "method": pw.HDMI()}, "one of 'YX', 'ZYX', 'TYX' for"),
        ({"span": 3}, "string such as"),
        ({"spacing": (1, 1, 1)}, "such as {'Z'"),
        ({"spacing": {"W": 1}}, "unknown axis, 'W'. Use"),
        ({"spacing": {"Z": 0}}, "spacing of Z must be a positive"),
        ({"spacing": {"Z": np.nan}}, "spacing of Z must be a positive"),
        ({"spacing": {"Z": "0.3"}}, "spacing of Z must be a positive"),
        ({"noise": -1}, "0 or more"),
        ({"noise": np.nan}, "finite"),
        ({"noise": np.inf}, "finite"),
        ({"noise": "20"}, "None, a σ, a NoiseModel"),
        ({"noise": True}, "None, a σ, a NoiseModel"),
        ({"noise": STACK}, "None, a σ, a NoiseModel"),
        ({"noise": [1, 2, 3]}, r"3 entries.*2 channel.*one for each"),
        ({"noise": []}, "0 entries"),
        ({"tile": 0}, "tile must be a whole number"),
        ({"tile": (8, 8)}, "tile must be a whole number"),
        ({"workers": 0}, "workers must be a whole number from 1"),
        ({"workers": 1.5}, "workers must be a whole number from 1"),
        ({"seed": -1}, "seed must be a whole number from 0"),
        ({"seed": None}, "seed must be a whole number from 0"),
        ({"progress": True}, "progress must be"),
        ({"method": "hdmi"}, r"HDMI\(\)"),
        ({"method": pw.HDMI}, r"HDMI\(\)"),
        ({"method": pw.HDMI(patch_size=24), "axes": "SYX"}, "1152 values.*Lower patch_size"),
        ({"method": pw.PACBayes(search_size=7, candidates=64)}, "search window.*Change its size"),
    ],
    ids=lambda value: "" if isinstance(value, str) else "-".join(value),
)
@pytest.mark.parametrize("function", [pw.denoise, pw.fit])
def test_bad_options(function, options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        function(STACK, **options)


@pytest.mark.parametrize(
    ("kind", "settings", "message"),
    [
        (pw.Auto, {"effort": "max"}, "'fast', 'balanced' or 'best'"),
        (pw.HDMI, {"groups": 0}, "groups"),
        (pw.HDMI, {"patch_size": 7.5}, "patch_size"),
        (pw.HDMI, {"group": 10}, "group"),
        (pw.NLMeans, {"search_size": 10}, "use 9 or 11"),
        (pw.NLMeans, {"temperature": np.nan}, "temperature"),
        (pw.PACBayes, {"prior": "laplace"}, "'student' or 'gaussian-mixture'"),
        (pw.Gaussian, {"width": 0}, "width"),
    ],
)
def test_bad_settings(kind, settings, message):
    with pytest.raises(ValueError, match=message):
        kind(**settings)


@pytest.mark.parametrize("kind", METHODS.values())
def test_every_setting_is_described_and_frozen(kind):
    for name, field in kind.model_fields.items():
        assert field.description
        with pytest.raises(ValueError, match="frozen"):
            setattr(kind(), name, field.default)


@pytest.mark.parametrize(
    ("shape", "axes", "method", "message"),
    [
        ((5000, 8, 8), "CYX", None, "5000 channels.*T or Z"),
        ((2000, 2048, 2048), "TYX", pw.HDMI(training_patches=None), "Set training_patches"),
    ],
)
def test_sizes_past_the_limits(shape, axes, method, message):
    with pytest.raises(ValueError, match=message):
        pw.fit(np.broadcast_to(np.uint8(0), shape), method, axes=axes)


def test_planes_of_unequal_size_are_not_taken_for_a_pyramid():
    with pytest.raises((TypeError, ValueError), match="shape"):
        pw.denoise([STACK[0, :30], STACK[1]], pw.Gaussian())


@pytest.mark.parametrize(
    "region", [np.s_[:, :], np.s_[0, :, :], np.s_[:, ::2, :], np.s_[:, 40:, :], np.s_[:4]], ids=str
)
def test_bad_regions(region):
    with pytest.raises((TypeError, ValueError), match="region"):
        pw.fit(STACK, pw.Gaussian()).apply(STACK, region=region)


def test_pictures_that_a_fit_does_not_have():
    gaussian, hdmi = pw.fit(STACK, pw.Gaussian()), pw.fit(STACK, pw.HDMI())
    with pytest.raises(TypeError, match="Use HDMI"):
        gaussian.mixture()
    with pytest.raises(TypeError, match="Use NL-Means or PAC-Bayes"):
        gaussian.local_kernel(STACK, (0, 5, 5))
    with pytest.raises(ValueError, match="not a pixel"):
        gaussian.local_kernel(STACK, (0, 5, 32))
    with pytest.raises(ValueError, match="no channel 2"):
        hdmi.mixture(2)
    with pytest.raises(ValueError, match="from 1 to"):
        hdmi.mixture().mean_patch(0)
