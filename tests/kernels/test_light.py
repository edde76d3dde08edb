import numpy as np
import pytest
from numpy.testing import assert_allclose

from napari_patchwise.kernels.light import CELL, restore_light


@pytest.mark.parametrize(
    ("top", "left", "shape"), [(0, 0, (70, 99)), (45, 31, (40, 66)), (3, 5, (1, 1))]
)
def test_it_follows_its_equations_and_keeps_the_sum(top, left, shape):
    rng = np.random.default_rng(0)
    source, estimate = (
        rng.uniform(0, (9, 7), (*shape, 2)).astype(np.float32).transpose(2, 0, 1).copy()
    )
    kept = rng.random(shape) < 0.1
    weights, residual = np.maximum(2 * estimate - 1, 3) * ~kept, (source - estimate) * ~kept
    rows, columns = (
        np.maximum(1 - abs((start + np.arange(n) + 0.5) / CELL - np.arange(6)[:, None]), 0)
        for start, n in zip((top, left), shape, strict=True)
    )
    shares = (rows @ residual @ columns.T) / (rows @ weights @ columns.T + 1e-300)
    expected = estimate + weights * (rows.T @ shares @ columns)

    restore_light(source, kept, np.array([2.0, -1, 3]), top, left, estimate)
    assert_allclose(estimate, expected, atol=1e-4)
    assert estimate[~kept].sum() == pytest.approx(source[~kept].sum(), rel=1e-5)
