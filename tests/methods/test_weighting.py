import numpy as np
import pytest
from scipy.ndimage import gaussian_filter

from napari_patchwise.core.team import Team
from napari_patchwise.methods.auto.weighting import share_of_second
from napari_patchwise.methods.base import Sample
from napari_patchwise.methods.common.tile import Tile

RNG = np.random.default_rng(0)
CLEAN = 12 * gaussian_filter(RNG.normal(size=(1, 1, 256, 256)), 3, axes=(2, 3))
TILE = Tile.whole(CLEAN + RNG.normal(size=CLEAN.shape))


def blurs(values, widths):
    return [gaussian_filter(values, width, axes=(2, 3)) for width in widths]


def share(widths, overfit=0):
    sample = Sample([TILE], [np.ones(TILE.box.shape, bool)], seed=0)
    with Team.start(1) as team:
        return share_of_second(
            lambda tile, _: blurs(tile.values, widths), sample, overfit, 2**16, team
        )


@pytest.mark.parametrize("widths", [(0, 1.5), (1.5, 0), (0.6, 5), (5, 0.6)])
def test_the_share_is_the_one_that_the_truth_would_choose(widths):
    first, second = blurs(TILE.values, widths)
    ideal = np.sum((CLEAN - first) * (second - first)) / np.sum((second - first) ** 2)
    assert share(widths) == pytest.approx(np.clip(ideal, 0, 1), abs=0.07)


def test_equal_estimates_get_the_usual_share():
    assert 0.15 < share((1, 1)) < 0.35


def test_an_estimator_is_charged_for_what_it_learned():
    assert share((0.6, 5), overfit=0.15) < share((0.6, 5)) - 0.1
