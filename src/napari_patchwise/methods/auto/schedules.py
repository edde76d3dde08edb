"""What each effort does, on planes and in volumes.

Sparse reference grids lose little, and many cheap passes with different patches beat a few
thorough ones. Volumes get few passes and small windows, as their halo costs along three axes.

All numbers were chosen together, by a coordinate search on PSNR against time. It ran on Set12 at
three noise levels, FMD's frames, two real volumes, a colour image and simulated cells.
"""

import math
from functools import lru_cache
from typing import Literal, NamedTuple

from napari_patchwise.methods.auto.passes import Pass
from napari_patchwise.methods.common.block_matching import BlockMatching
from napari_patchwise.methods.common.grid import Grid
from napari_patchwise.methods.hdmi import HDMI

Effort = Literal["fast", "balanced", "best"]
VOLUME_DEPTH, VOLUME_PLANES = 4, 2
"""The depth of a patch and the reach of a search, in planes, where voxels are cubes."""


class Step(NamedTuple):
    """One pass of block matching and aggregation. Sizes are in pixels."""

    patch: int
    stride: int
    search_radius: int
    group_size: int
    noise_variance: float
    """What the pass assumes in its input, where the original noise has 1."""
    noise_kept: float = 0
    """The share of what it removes that stays in the next pass's input."""
    tolerance: float = 1.0
    """How much of the pilot a group may leave unexplained, over the noise in one patch."""


class Schedule(NamedTuple):
    fine: tuple[Step, ...]
    coarse: tuple[Step, ...]
    detail_threshold: float
    """For `scales.merge`."""
    mixture: HDMI | None = None
    weighing_pixels: int = 0


_PLANE: dict[Effort, Schedule] = {
    "fast": Schedule(
        fine=(
            Step(
                patch=8, stride=8, search_radius=4, group_size=16, noise_variance=1.14, noise_kept=1
            ),
            Step(
                patch=5,
                stride=5,
                search_radius=8,
                group_size=32,
                noise_variance=1.34,
                tolerance=2.5,
            ),
        ),
        coarse=(
            Step(
                patch=12,
                stride=12,
                search_radius=8,
                group_size=8,
                noise_variance=1.05,
                noise_kept=1,
            ),
            Step(
                patch=8,
                stride=8,
                search_radius=6,
                group_size=32,
                noise_variance=0.65,
                tolerance=2.5,
            ),
        ),
        detail_threshold=0.21,
    ),
    "balanced": Schedule(
        fine=(
            Step(
                patch=8,
                stride=4,
                search_radius=4,
                group_size=16,
                noise_variance=1.2,
                noise_kept=1,
            ),
            Step(
                patch=4,
                stride=4,
                search_radius=16,
                group_size=16,
                noise_variance=2.1,
                noise_kept=0.58,
                tolerance=0.6,
            ),
            Step(
                patch=7,
                stride=7,
                search_radius=20,
                group_size=32,
                noise_variance=0.45,
                noise_kept=0.63,
                tolerance=1.6,
            ),
            Step(
                patch=6,
                stride=6,
                search_radius=16,
                group_size=32,
                noise_variance=0.25,
                noise_kept=0.5,
                tolerance=4,
            ),
            Step(
                patch=5, stride=5, search_radius=8, group_size=32, noise_variance=0.11, tolerance=6
            ),
        ),
        coarse=(
            Step(
                patch=10,
                stride=10,
                search_radius=8,
                group_size=16,
                noise_variance=1.0,
                noise_kept=1,
            ),
            Step(
                patch=8,
                stride=8,
                search_radius=8,
                group_size=48,
                noise_variance=0.65,
                noise_kept=0.38,
                tolerance=2.5,
            ),
            Step(
                patch=7, stride=7, search_radius=8, group_size=32, noise_variance=0.22, tolerance=4
            ),
        ),
        detail_threshold=0.12,
    ),
    "best": Schedule(
        fine=(
            Step(
                patch=6, stride=3, search_radius=4, group_size=16, noise_variance=1.2, noise_kept=1
            ),
            Step(
                patch=4,
                stride=2,
                search_radius=24,
                group_size=16,
                noise_variance=1.9,
                noise_kept=0.58,
                tolerance=0.6,
            ),
            Step(
                patch=6,
                stride=3,
                search_radius=24,
                group_size=48,
                noise_variance=0.45,
                noise_kept=0.63,
            ),
            Step(
                patch=6,
                stride=3,
                search_radius=20,
                group_size=48,
                noise_variance=0.25,
                noise_kept=0.5,
                tolerance=2.5,
            ),
            Step(
                patch=5,
                stride=5,
                search_radius=12,
                group_size=48,
                noise_variance=0.075,
                tolerance=4,
            ),
        ),
        coarse=(
            Step(
                patch=12,
                stride=6,
                search_radius=12,
                group_size=16,
                noise_variance=1.0,
                noise_kept=1,
            ),
            Step(
                patch=8,
                stride=4,
                search_radius=8,
                group_size=48,
                noise_variance=0.65,
                noise_kept=0.31,
                tolerance=1.6,
            ),
            Step(
                patch=6,
                stride=3,
                search_radius=12,
                group_size=48,
                noise_variance=0.22,
                tolerance=2.5,
            ),
        ),
        detail_threshold=0.11,
        mixture=HDMI(patch_size=8, stride=1, training_patches=120_000, iterations=4),
        weighing_pixels=2**16,
    ),
}
_VOLUME_COARSE = (
    Step(patch=7, stride=7, search_radius=3, group_size=8, noise_variance=1.2, noise_kept=1),
    Step(
        patch=6,
        stride=6,
        search_radius=6,
        group_size=32,
        noise_variance=0.8,
        noise_kept=0.1,
        tolerance=2.5,
    ),
    Step(patch=4, stride=4, search_radius=2, group_size=32, noise_variance=0.5, tolerance=3),
)
_VOLUME: dict[Effort, Schedule] = {
    "fast": Schedule(
        fine=(
            Step(
                patch=6, stride=6, search_radius=4, group_size=16, noise_variance=1.12, noise_kept=1
            ),
            Step(patch=4, stride=4, search_radius=4, group_size=32, noise_variance=0.85),
        ),
        coarse=(
            Step(
                patch=6, stride=6, search_radius=4, group_size=16, noise_variance=1.05, noise_kept=1
            ),
            Step(patch=4, stride=4, search_radius=4, group_size=32, noise_variance=0.7),
        ),
        detail_threshold=0.08,
    ),
    "balanced": Schedule(
        fine=(
            Step(
                patch=6, stride=6, search_radius=2, group_size=8, noise_variance=0.98, noise_kept=1
            ),
            Step(
                patch=3,
                stride=3,
                search_radius=2,
                group_size=48,
                noise_variance=0.9,
                noise_kept=0.48,
                tolerance=1.6,
            ),
            Step(
                patch=4, stride=4, search_radius=3, group_size=64, noise_variance=0.25, tolerance=3
            ),
        ),
        coarse=_VOLUME_COARSE,
        detail_threshold=0.045,
        mixture=HDMI(patch_size=5, stride=2, groups=8, training_patches=40_000, iterations=3),
        weighing_pixels=2**16,
    ),
    "best": Schedule(
        fine=(
            Step(
                patch=6, stride=3, search_radius=2, group_size=16, noise_variance=0.98, noise_kept=1
            ),
            Step(
                patch=4,
                stride=2,
                search_radius=3,
                group_size=48,
                noise_variance=0.85,
                noise_kept=0.48,
            ),
            Step(
                patch=4, stride=2, search_radius=4, group_size=64, noise_variance=0.25, tolerance=2
            ),
        ),
        coarse=_VOLUME_COARSE,
        detail_threshold=0.045,
        mixture=HDMI(patch_size=6, stride=1, groups=20, iterations=4),
        weighing_pixels=2**17,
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
        reach = max(round(step.search_radius * further), min(step.search_radius, 4))
        return step._replace(
            patch=step.patch // step.stride * stride, stride=stride, search_radius=reach
        )

    if (mixture := schedule.mixture) and mixture.patch_size:
        width = min(round(mixture.patch_size * max(wider, 1)), 8)
        mixture = mixture.model_copy(update={"patch_size": width})
    fine, coarse = (tuple(map(adapt, steps)) for steps in (schedule.fine, schedule.coarse))
    return schedule._replace(fine=fine, coarse=coarse, mixture=mixture)


@lru_cache(maxsize=64)
def passes_of(steps: tuple[Step, ...], depth: int, planes: int) -> tuple[Pass, ...]:
    def made(index: int, step: Step) -> Pass:
        grid = Grid((depth, step.patch, step.patch), (depth, step.stride, step.stride))
        reach = (planes, step.search_radius, step.search_radius)
        matching = BlockMatching.of(grid, reach, step.group_size, is_sparse=index > 0)
        return Pass(matching, step.noise_variance, step.noise_kept, float(step.tolerance))

    return tuple(made(*each) for each in enumerate(steps))
