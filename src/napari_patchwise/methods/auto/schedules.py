"""What each effort does, on planes and in volumes.

Sparse reference grids lose little, and many cheap passes with different patches beat a few
thorough ones. The variances and shares were chosen together on photographs at three noise levels
and on data from confocal, two-photon and widefield microscopes. Volumes get few passes and small
windows, as their halo costs along three axes.
"""

import math
from functools import lru_cache
from typing import Literal, NamedTuple

from napari_patchwise.methods.auto.passes import Pass
from napari_patchwise.methods.grid import Grid
from napari_patchwise.methods.groups import Grouping
from napari_patchwise.methods.hdmi import HDMI

Effort = Literal["fast", "balanced", "best"]
VOLUME_DEPTH, VOLUME_PLANES = 4, 2
"""The depth of a patch and the reach of a search, in planes, where voxels are cubes."""


class Step(NamedTuple):
    """A pass, with its patch's width and stride, its window's radius and its group's size."""

    width: int
    stride: int
    reach: int
    size: int
    variance: float
    keep: float = 0


class Schedule(NamedTuple):
    fine: tuple[Step, ...]
    coarse: tuple[Step, ...]
    gate: float
    """For `scales.merge`."""
    mixture: HDMI | None = None
    weighing_pixels: int = 0


_PLANE: dict[Effort, Schedule] = {
    "fast": Schedule(
        (Step(10, 10, 8, 16, 1.14, 1), Step(8, 8, 8, 24, 0.85)),
        (Step(10, 10, 6, 16, 1.05, 1), Step(8, 8, 6, 24, 0.7)),
        0.13,
    ),
    "balanced": Schedule(
        (
            Step(10, 5, 16, 16, 1.12, 1),
            Step(6, 6, 16, 32, 1.2, 0.65),
            Step(7, 7, 16, 48, 0.57, 0.63),
            Step(6, 6, 16, 48, 0.25, 0.5),
            Step(5, 5, 12, 32, 0.075),
        ),
        (Step(10, 5, 8, 16, 1.0, 1), Step(8, 8, 8, 48, 0.85, 0.38), Step(6, 6, 8, 48, 0.22)),
        0.11,
    ),
    "best": Schedule(
        (
            Step(9, 3, 16, 16, 1.12, 1),
            Step(6, 3, 24, 32, 1.2, 0.65),
            Step(6, 3, 24, 64, 0.57, 0.63),
            Step(6, 3, 24, 48, 0.25, 0.5),
            Step(6, 3, 16, 32, 0.075),
        ),
        (Step(10, 5, 8, 16, 1.0, 1), Step(8, 4, 12, 64, 0.85, 0.38), Step(6, 6, 12, 64, 0.22)),
        0.11,
        HDMI(patch_size=8, stride=1, training_patches=120_000, iterations=4),
        2**16,
    ),
}
_VOLUME_COARSE = (Step(8, 4, 4, 32, 1.1, 1), Step(6, 6, 4, 64, 0.85, 0.4), Step(5, 5, 4, 64, 0.23))
_VOLUME: dict[Effort, Schedule] = {
    "fast": Schedule(
        (Step(6, 6, 4, 16, 1.12, 1), Step(4, 4, 4, 32, 0.85)),
        (Step(6, 6, 4, 16, 1.05, 1), Step(4, 4, 4, 32, 0.7)),
        0.08,
    ),
    "balanced": Schedule(
        (Step(6, 6, 4, 24, 1.1, 1), Step(5, 5, 4, 64, 0.75, 0.55), Step(4, 4, 4, 64, 0.19)),
        _VOLUME_COARSE,
        0.045,
        HDMI(stride=2, groups=10, training_patches=50_000, iterations=3),
        2**16,
    ),
    "best": Schedule(
        (Step(8, 4, 4, 32, 1.1, 1), Step(6, 6, 4, 64, 0.75, 0.55), Step(5, 5, 4, 64, 0.19)),
        _VOLUME_COARSE,
        0.045,
        HDMI(stride=1, groups=20, iterations=4),
        2**17,
    ),
}


def schedule_for(effort: Effort, depth: int, planes: int) -> Schedule:
    """The schedule for patches `depth` planes deep, searched for in `planes` either way."""
    if depth == 1 and planes == 0:
        return _PLANE[effort]
    return _adapted(_VOLUME[effort], depth, planes)


@lru_cache(maxsize=64)
def _adapted(schedule: Schedule, depth: int, planes: int) -> Schedule:
    """Keep the values in a patch, and the candidates in a window, that the schedule has."""
    wider = math.sqrt(VOLUME_DEPTH / depth)
    further = max(wider, 1) * math.sqrt((2 * VOLUME_PLANES + 1) / (2 * planes + 1))

    def adapt(step: Step) -> Step:
        stride = max(round(step.stride * wider), 2)
        reach = max(round(step.reach * further), 4)
        return step._replace(width=step.width // step.stride * stride, stride=stride, reach=reach)

    width = min(round(6 * max(wider, 1)), 8)
    mixture = schedule.mixture and schedule.mixture.model_copy(update={"patch_size": width})
    fine, coarse = (tuple(map(adapt, steps)) for steps in (schedule.fine, schedule.coarse))
    return schedule._replace(fine=fine, coarse=coarse, mixture=mixture)


@lru_cache(maxsize=64)
def passes_of(steps: tuple[Step, ...], depth: int, planes: int) -> tuple[Pass, ...]:
    def made(step: Step) -> Pass:
        grid = Grid((depth, step.width, step.width), (depth, step.stride, step.stride))
        grouping = Grouping.of(grid, (planes, step.reach, step.reach), step.size)
        return Pass(grouping, step.variance, step.keep)

    return tuple(map(made, steps))
