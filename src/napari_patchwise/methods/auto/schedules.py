"""The passes of each effort.

Sparse reference grids lose little, and many cheap passes with different patches beat a few
thorough ones. The variances and shares were chosen together on photographs at three noise levels
and on frames from confocal, two-photon and widefield microscopes.
"""

import math
from functools import lru_cache
from typing import Literal, NamedTuple

from napari_patchwise.methods.auto.passes import Pass
from napari_patchwise.methods.grid import Grid
from napari_patchwise.methods.groups import Grouping

Effort = Literal["fast", "balanced", "best"]


class _Step(NamedTuple):
    """A pass on a plane."""

    width: int
    stride: int
    reach: int
    size: int
    variance: float
    keep: float = 0


_FAST = (_Step(10, 10, 8, 16, 1.14, 1), _Step(8, 8, 8, 32, 0.85))
_FAST_COARSE = (_Step(10, 10, 8, 16, 1.05, 1), _Step(8, 8, 8, 32, 0.7))
_BALANCED = (
    _Step(12, 6, 16, 16, 1.12, 1),
    _Step(8, 8, 16, 32, 1.2, 0.65),
    _Step(7, 7, 16, 48, 0.57, 0.63),
    _Step(6, 6, 16, 48, 0.25, 0.5),
    _Step(5, 5, 12, 32, 0.075),
)
_COARSE = (_Step(10, 5, 8, 16, 1.0, 1), _Step(8, 8, 8, 32, 0.85, 0.38), _Step(6, 6, 8, 48, 0.22))
_BEST = _BALANCED
_SCHEDULES: dict[Effort, tuple[tuple[_Step, ...], tuple[_Step, ...]]] = {
    "fast": (_FAST, _FAST_COARSE),
    "balanced": (_BALANCED, _COARSE),
    "best": (_BEST, _COARSE),
}
V = dict(grow=1.0, r=0.45, zs=1)


@lru_cache(maxsize=64)
def passes_for(effort: Effort, is_coarse: bool, depth: int, planes: int) -> tuple[Pass, ...]:
    """The passes for patches `depth` planes deep, searched for in `planes` either way."""

    def in_volume(step: _Step) -> Pass:
        # As many values in a patch, and as many candidates in the window, as on a plane.
        width = max(3, round(step.width * V["grow"] ** (depth > 1) / math.sqrt(depth)))
        stride = width if step.stride == step.width else width // math.gcd(width, 2)
        reach = step.reach if planes == 0 else max(4, round(step.reach * V["r"] / 4) * 4)
        grid = Grid(
            (depth, width, width),
            (
                max(1, depth // V["zs"]),
                stride if depth > 1 else step.stride,
                stride if depth > 1 else step.stride,
            ),
        )
        return Pass(Grouping.of(grid, (planes, reach, reach), step.size), step.variance, step.keep)

    return tuple(map(in_volume, _SCHEDULES[effort][is_coarse]))
