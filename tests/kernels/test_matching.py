import math

import numpy as np
import pytest
from methods.tiles import CORRELATED, textured, under

from napari_patchwise.methods.common.block_matching import BlockMatching
from napari_patchwise.methods.common.grid import Grid
from napari_patchwise.methods.common.tile import WHITE


def plain_distances(matching, tile, reference):
    """The distance to each candidate that lies in the image, plus what shared noise hides."""
    patch, covered = matching.grid.patch, matching.grid.covered(tile.image).shape
    values = np.pad(tile.values, [(0, 0), *((0, n) for n in covered)], "symmetric").astype(float)
    own, distances = values[under(reference, patch)], {}
    side = math.gcd(patch[1], matching.grid.stride[1])  # each cell has a chessboard of its own
    planes, rows, columns = np.indices(patch)
    counted = ((planes + rows % side + columns % side) % 2 == 0) | (not matching.is_sparse)
    lags = tile.noise.lags(matching.search_radius[1])
    for offset in matching.candidates[matching.is_candidate]:
        corner = reference + offset
        if offset.any() and (corner >= 0).all() and (corner + patch <= covered).all():
            shared = lags[*offset[1:] + matching.search_radius[1]] * (offset[0] == 0)
            distance = np.sum(counted * (own - values[under(corner, patch)]) ** 2)
            distances[tuple(offset)] = distance + (2 - matching.is_sparse) * own.size * shared
    return distances


@pytest.mark.parametrize(
    ("shape", "patch", "stride", "reach", "size"),
    [
        ((1, 1, 30, 33), (1, 8, 8), (1, 8, 8), (0, 8, 8), 32),
        ((1, 1, 30, 33), (1, 12, 12), (1, 6, 6), (0, 12, 12), 16),
        ((1, 1, 30, 33), (1, 7, 7), (1, 7, 7), (0, 16, 16), 64),
        ((1, 1, 12, 14), (1, 5, 5), (1, 2, 2), (0, 3, 3), 8),
        ((1, 1, 12, 150), (1, 6, 6), (1, 4, 4), (0, 5, 5), 16),
        ((3, 1, 20, 20), (1, 6, 6), (1, 3, 3), (0, 6, 6), 16),
        ((1, 6, 12, 13), (3, 4, 4), (2, 4, 4), (2, 4, 4), 48),
        ((1, 1, 6, 7), (1, 5, 5), (1, 5, 5), (0, 8, 8), 48),
    ],
)
@pytest.mark.parametrize("content", ["white", "correlated", "bright", "constant"])
@pytest.mark.parametrize("is_sparse", [False, True])
def test_a_group_is_its_reference_and_the_nearest_patches(
    shape, patch, stride, reach, size, content, is_sparse
):
    tile = textured(shape, CORRELATED if content == "correlated" else WHITE)
    tile = tile.holding(tile.values * {"bright": 1e6, "constant": 0}.get(content, 1))
    matching = BlockMatching.of(Grid(patch, stride), reach, size, is_sparse)
    for block in matching.blocks(tile.box, tile.image):
        references = (np.argwhere(np.ones(block.shape)) + block.start) * stride
        groups = matching.candidates[matching.match(tile, block)]
        for reference, offsets in list(zip(references, groups, strict=True))[::3]:
            assert not offsets[0].any()
            assert len(np.unique(offsets, axis=0)) == size
            distances = plain_distances(matching, tile, reference)
            found = [distances[key] for key in map(tuple, offsets[1:]) if key in distances]
            # The last bits of a distance give way to the candidate's number.
            assert sorted(found) == pytest.approx(sorted(distances.values())[: size - 1], rel=1e-3)


@pytest.mark.parametrize("reach", [(0, 3, 3), (0, 8, 8), (2, 4, 4), (0, 25, 25)])
def test_the_window_is_round_and_has_each_candidate_once(reach):
    matching = BlockMatching.of(Grid((1, 4, 4), (1, 4, 4)), reach, 8)
    offsets = matching.candidates[matching.is_candidate]
    assert len(np.unique(offsets, axis=0)) == len(offsets)
    assert (np.abs(offsets) <= reach).all()
    disc = np.pi * (reach[1] + 0.5) ** 2 * (2 * reach[0] + 1)
    assert len(offsets) == pytest.approx(disc, rel=0.3)
