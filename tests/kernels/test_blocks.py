import numpy as np
import pytest
from numpy.testing import assert_array_equal

from napari_patchwise.core.box import Box
from napari_patchwise.kernels.blocks import add_block
from napari_patchwise.methods.common.tile import WHITE, Tile

MARGIN = 20
CANVAS = Box.of((60, 60, 60), (-MARGIN,) * 3)


def random_box(rng, low, high):
    edges = [np.sort(rng.choice(range(low, n + 1), 2, replace=False)).tolist() for n in high]
    return Box(*zip(*edges, strict=True))


@pytest.mark.parametrize("seed", range(10))
def test_a_cut_mirrors_the_image_and_fills_what_the_tile_lacks(seed):
    rng = np.random.default_rng(seed)
    image = Box.of(rng.integers(1, 12, 3).tolist())
    held = random_box(rng, 0, image.stop) if seed % 2 else image
    values = np.full((2, *image.shape), -1, np.float32)
    values[:, *held.slices()] = rng.random((2, *held.shape))
    tile = Tile(values[:, *held.slices()].copy(), held, image, WHITE)
    margins = [(0, 0), *((MARGIN, 60 - MARGIN - n) for n in image.shape)]
    mirrored = np.pad(values, margins, "symmetric")
    for _ in range(20):
        wanted, limits = (random_box(rng, -MARGIN, (30, 30, 30)) for _ in range(2))
        assert_array_equal(tile.cut(wanted, fill=-1), mirrored[:, *wanted.slices(CANVAS)])
        limited = np.full_like(mirrored, -1)
        limited[:, *limits.slices(CANVAS)] = mirrored[:, *limits.slices(CANVAS)]
        assert_array_equal(tile.cut(wanted, limits, -1), limited[:, *wanted.slices(CANVAS)])


@pytest.mark.parametrize("seed", range(20))
def test_a_block_is_added_where_it_overlaps(seed):
    rng = np.random.default_rng(seed)
    block, target = (random_box(rng, -5, (9, 9, 9)) for _ in range(2))
    canvas = np.ones((2, *CANVAS.shape), np.float32)
    values, sums = rng.random((2, *block.shape), np.float32), np.ones((2, *target.shape), "f4")
    canvas[:, *block.slices(CANVAS)] += values
    add_block(values, block.start, target.start, sums)
    assert_array_equal(sums, canvas[:, *target.slices(CANVAS)])
