import numpy as np
import pytest
from methods.tiles import CORRELATED, applied, resolved, textured, under
from numpy.testing import assert_allclose

import napari_patchwise as pw


def plain_weights(method, padded, centre, shape, noise):
    """The weight of each patch of a search window, in the form that the slides give it."""
    patch = (method.patch_depth, method.patch_size, method.patch_size)
    reach = np.array([method.search_depth, method.search_size, method.search_size]) // 2
    falloff = [width or np.inf for width in (method.falloff_depth, method.falloff, method.falloff)]
    own, gamma, lags = padded[under(centre, patch)], method.temperature, noise.lags(reach[1])
    by_risk = method.central_weight != "one"
    own_weight = np.exp(-2 * own.size / gamma) if by_risk else 1
    weights = {}
    for offset in np.argwhere(np.ones(2 * reach + 1)) - reach:
        other = centre + offset
        if not offset.any() or (other < 0).any() or (other >= shape).any():
            continue
        distance = np.sum((own - padded[under(other, patch)]) ** 2)
        shared_noise = lags[*offset[1:] + reach[1]] * (offset[0] == 0) * by_risk
        weight = np.exp(-(distance + 2 * own.size * shared_noise) / gamma)
        weight = min(weight, own_weight) if method.cap_weights else weight
        weights[tuple(other)] = weight * np.exp(-np.sum((offset / falloff) ** 2) / 2)
    choices = {"largest": max(weights.values()), "zero": 0}
    return weights | {centre: choices.get(method.central_weight, own_weight)}


def mirrored(method, tile):
    patch = (method.patch_depth, method.patch_size, method.patch_size)
    margins = [(0, 0), *(((width - 1) // 2, width // 2) for width in patch)]
    return np.pad(tile.values.astype(float), margins, "symmetric"), patch


def plain_nlmeans(method, tile):
    (padded, patch), shape = mirrored(method, tile), tile.box.shape
    middle = (np.array(patch) - 1) // 2
    corner, extent = (0, patch) if method.reprojection == "patch" else (middle, (1, 1, 1))
    sums, totals = np.zeros((2, *padded.shape))
    for centre in np.ndindex(shape):
        target = under(np.add(centre, corner), extent)
        for other, weight in plain_weights(method, padded, centre, shape, tile.noise).items():
            weight *= min(centre, other)[1] % method.stride == 0
            sums[target] += weight * padded[under(np.add(other, corner), extent)]
            totals[target] += weight
    return sums[under(middle, shape)] / totals[under(middle, shape)]


def assert_plain(tile, **settings):
    method = resolved(pw.NLMeans(**{"patch_size": 5, "search_size": 5} | settings), tile)
    assert_allclose(applied(method, {}, tile).values, plain_nlmeans(method, tile), atol=2e-4)


PLANE = textured((1, 1, 9, 13))


@pytest.mark.parametrize("central_weight", ["risk", "one", "largest", "zero"])
@pytest.mark.parametrize("reprojection", ["patch", "centre"])
@pytest.mark.parametrize("cap_weights", [False, True])
def test_each_central_weight_and_reprojection(central_weight, reprojection, cap_weights):
    assert_plain(
        PLANE, central_weight=central_weight, reprojection=reprojection, cap_weights=cap_weights
    )


@pytest.mark.parametrize("temperature", [4, 12, 1e7])
def test_the_form_of_the_slides(temperature):
    settings = {"reprojection": "centre", "cap_weights": False, "falloff": 0}
    assert_plain(PLANE, temperature=temperature, **settings)


@pytest.mark.parametrize("central_weight", ["risk", "largest"])
@pytest.mark.parametrize(
    ("shape", "settings"),
    [
        pytest.param((1, 1, 6, 12), {"search_size": 17}, id="wide window"),
        pytest.param((1, 1, 2, 3), {}, id="smaller than a patch"),
        pytest.param((1, 1, 35, 3), {"search_size": 3}, id="two blocks high"),
        pytest.param((1, 1, 2, 517), {"search_size": 3}, id="two blocks wide"),
        pytest.param((3, 1, 8, 9), {}, id="RGB"),
        pytest.param((1, 4, 5, 6), {"patch_depth": 3, "search_depth": 3}, id="3D"),
        pytest.param((1, 3, 5, 6), {"patch_depth": 2, "patch_size": 4}, id="even patch"),
    ],
)
def test_shapes_of_image_and_patch(shape, settings, central_weight):
    assert_plain(textured(shape), central_weight=central_weight, **settings)


@pytest.mark.parametrize("central_weight", ["risk", "one"])
def test_correlated_noise_makes_near_patches_count_less(central_weight):
    assert_plain(textured((1, 1, 9, 13), CORRELATED), central_weight=central_weight)


@pytest.mark.parametrize("central_weight", ["risk", "one", "largest", "zero"])
@pytest.mark.parametrize("pixel", [(0, 4, 6), (0, 0, 12)])
def test_the_local_kernel_has_the_weights_of_the_window(central_weight, pixel):
    method = resolved(pw.NLMeans(patch_size=5, search_size=7, central_weight=central_weight), PLANE)
    padded, expected = mirrored(method, PLANE)[0], np.zeros(PLANE.box.shape)
    for other, weight in plain_weights(method, padded, pixel, expected.shape, PLANE.noise).items():
        expected[other] = weight
    window, weights = method.local_kernel(PLANE, pixel, {})
    assert_allclose(weights, expected[window.slices()] / expected.sum(), atol=1e-5)


@pytest.mark.parametrize("central_weight", ["risk", "one", "largest", "zero"])
def test_a_patch_like_no_other_keeps_its_values(central_weight):
    tile = PLANE.holding(PLANE.values * 1000)
    method = resolved(pw.NLMeans(patch_size=5, central_weight=central_weight), tile)
    assert_allclose(applied(method, {}, tile).values, tile.values)


def test_defaults_follow_the_noise_and_the_spacing():
    volume = textured((1, 9, 16, 16))
    faint, bright = (resolved(pw.NLMeans(), PLANE, blur=blur) for blur in (3, 0.6))
    near, far = (resolved(pw.NLMeans(), volume, plane_step=step) for step in (1, 10))
    assert faint.patch_size > bright.patch_size
    assert near.patch_depth > far.patch_depth == faint.patch_depth == 1


@pytest.mark.parametrize(("stride", "height"), [(2, 9), (3, 37)])
def test_a_stride_keeps_the_pairs_whose_first_patch_lies_on_its_rows(stride, height):
    assert_plain(textured((1, 1, height, 11)), stride=stride)
