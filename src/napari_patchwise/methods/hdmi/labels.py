"""The group of the patch around each pixel, where only some patches were denoised."""

from itertools import product

import numpy as np
from numpy.typing import NDArray

from napari_patchwise.core.arrays import Floats
from napari_patchwise.core.box import Box
from napari_patchwise.core.team import Team
from napari_patchwise.kernels.mixture import NO_GROUP
from napari_patchwise.methods.common.grid import Grid
from napari_patchwise.methods.common.tile import Tile
from napari_patchwise.methods.hdmi.patches import Patches
from napari_patchwise.methods.hdmi.scoring import Scorer

Groups = NDArray[np.uint8]

_BLOCK = (1, 64, 128)


def label_pixels(
    tile: Tile,
    box: Box,
    grid: Grid,
    known: tuple[Box, Groups],
    scorer: Scorer,
    offsets: Floats,
    team: Team,
) -> Groups:
    """`known` has patches of `grid` and their groups. One between them takes the likeliest of
    the groups of those around it."""
    (numbers, best), dense = known, Grid(grid.patch, (1, 1, 1))
    around = dense.around(box, tile.image)
    wanted = Box(tuple(int(own[0]) for own in around), tuple(int(own[-1]) + 1 for own in around))
    labels = np.empty(wanted.shape, np.uint8)

    def label(block: Box) -> None:
        sides = (
            [(np.arange(start, stop) + up) // step - first for up in {0, step - 1}]
            for start, stop, step, first in zip(*block, grid.stride, numbers.start, strict=True)
        )
        candidates = np.array(
            [best[z[0]].take(y, 0).take(x, 1).ravel() for z, y, x in product(*sides)]
        )
        for index, own in enumerate(candidates):
            own[(own == candidates[:index]).any(axis=0)] = NO_GROUP
        groups, unsure = candidates[0], np.flatnonzero((candidates[1:] != NO_GROUP).any(axis=0))
        if len(unsure):
            patches = Patches.on(tile, dense, block, offsets)[1][unsure]
            groups[unsure] = scorer.score(*patches.gather(), candidates.take(unsure, axis=1)).best
        labels[block.slices(wanted)] = groups.reshape(block.shape)

    list(team.map(label, wanted.split_evenly(_BLOCK)))
    return labels[np.ix_(*(own - first for own, first in zip(around, wanted.start, strict=True)))]
