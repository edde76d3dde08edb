import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.testing import assert_allclose

from napari_patchwise.kernels import defects

PLANE = np.random.default_rng(0).standard_t(2, (40, 51)).astype(np.float32)
WINDOWS = sliding_window_view(np.pad(PLANE, 2, "reflect"), (5, 5))
AROUND = np.delete(WINDOWS[..., 1:4, 1:4].reshape(40, 51, 9), 4, axis=2)


def beyond(others):
    return np.maximum(PLANE - others.max(axis=2), others.min(axis=2) - PLANE)


def test_replacing_follows_its_equations():
    expected, lines = PLANE.copy(), (WINDOWS[..., 2], WINDOWS[..., 2, :])
    nears, fars = ([line[..., at].mean(axis=2) for line in lines] for at in ([1, 3], [0, 4]))
    for line, near, far in zip(lines, nears, fars, strict=True):
        is_track = (beyond(line[..., [1, 3]]) > 5) & ((near - far) / (PLANE - far) < defects.SHARP)
        expected = np.where(is_track & (PLANE - near < 9), near, expected)
    near, far = np.mean(nears, axis=0), np.mean(fars, axis=0)
    is_lone = (
        (beyond(AROUND) > 2)
        & (PLANE - AROUND.max(axis=2) < 9)
        & ((near - far) / (PLANE - far) < defects.SHARP)
    )
    assert is_lone.sum() > 20
    expected = np.where(is_lone, AROUND.mean(axis=2), expected)
    assert_allclose(
        defects.replace_sharp(PLANE, 2.0, 9.0)[2:-2, 2:-2], expected[2:-2, 2:-2], atol=1e-5
    )


def test_counting_pits():
    pits = (AROUND.min(axis=2) - PLANE > defects.PIT_SIGMAS)[1:-1, 1:-1]
    flat = (np.ptp(AROUND, axis=2) < defects.FLAT_SIGMAS)[1:-1, 1:-1]
    assert defects.count_pits(PLANE) == (pits.sum(), (pits & flat).sum())
    assert 0 < (pits & flat).sum() < pits.sum()


def test_quietening_follows_its_equations():
    excess = np.maximum(np.random.default_rng(1).normal(0, 9, PLANE.shape), 0).astype(np.float32)
    values, others = (sliding_window_view(own, (3, 3)) for own in (PLANE, excess))
    own = PLANE[1:-1, 1:-1]
    weights = [[1, 2, 1], [2, 0, 2], [1, 2, 1]] / (np.maximum(own + 3, 2)[..., None, None] + others)
    mean = np.average(values, axis=(2, 3), weights=weights)
    usual = np.maximum(mean + 3, 2)
    expected = mean + (own - mean) * (usual / (usual + excess[1:-1, 1:-1])) ** defects.PULL
    found = defects.quieten(PLANE, excess, np.array([1.0, 3, 2]))
    assert_allclose(found[1:-1, 1:-1], expected, atol=1e-4)
