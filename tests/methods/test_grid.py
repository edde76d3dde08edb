import numpy as np
import pytest

from napari_patchwise.core.box import Box
from napari_patchwise.methods.common.grid import Grid


def cells(box):
    return {tuple(cell) for cell in np.argwhere(np.ones(box.shape)) + box.start}


def random_box(rng, shape):
    edges = [np.sort(rng.choice(n + 1, 2, replace=False)).tolist() for n in shape]
    return Box(*zip(*edges, strict=True))


@pytest.mark.parametrize("seed", range(10))
def test_a_box_splits_into_parts_that_cover_it_once(seed):
    rng = np.random.default_rng(seed)
    box, largest = random_box(rng, (5, 20, 20)), rng.integers(1, 9, 3).tolist()
    for parts in box.split_evenly(largest), box.split_on_grid(largest):
        assert sorted(cell for part in parts for cell in cells(part)) == sorted(cells(box))
        assert all(np.less_equal(part.shape, largest).all() for part in parts)


@pytest.mark.parametrize("seed", range(20))
def test_blocks_hold_each_patch_over_a_box_once_and_every_pixel_has_one_around_it(seed):
    rng = np.random.default_rng(seed)
    image, patch = Box.of(rng.integers(1, (5, 25, 25)).tolist()), rng.integers(1, (4, 9, 9))
    stride, box = rng.integers(1, patch + 1), random_box(rng, image.shape)
    grid = Grid(tuple(patch.tolist()), tuple(stride.tolist()))
    covered = grid.covered(image)
    assert covered.within(image) == image
    expected = [
        number
        for number in np.ndindex(tuple((covered.shape - patch) // stride + 1))
        if 0 not in Box.of(patch, number * stride).within(box).shape
    ]
    assert sorted(cell for b in grid.blocks(box, image, 8) for cell in cells(b)) == expected
    for axis, numbers in enumerate(grid.around(box, image)):
        inside = np.arange(box.start[axis], box.stop[axis]) - numbers * stride[axis]
        assert ((inside >= 0) & (inside < patch[axis])).all()
