"""Compare a residual with pure noise: at several scales, overall, by plane and by place."""

from collections.abc import Sequence
from typing import Literal, NamedTuple, get_args

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from napari_patchwise.core.arrays import Doubles, Floats
from napari_patchwise.noise.field import Position
from napari_patchwise.noise.model import NoiseModel

Finding = Literal[
    "nothing removed", "noise only", "noise left", "not raw", "wrong noise", "structure removed"
]
FINDINGS: tuple[str, ...] = get_args(Finding)
"""From the least to the most alarming."""

# Blurs under which removed structure adds up and noise averages out.
_BLURS = (0.0, 1.0, 2.0, 4.0)
# An estimated model can be this much too low. A good denoiser removes less than the noise.
_ALLOWED_POWER = 1.2
_LEAST_POWER = 0.45
# Blurred pure noise exceeds this many standard deviations at one pixel in 1.7 million.
_STANDS_OUT = 5.0
_CELL = 64
# One plane or cell may differ by this much more from the model than the whole image.
_ALLOWED_IN_A_PART = 1.35
# Noise was left in a part if the result has this share of its finest power, and that is white.
_STILL_THERE, _WHITE = 0.6, 2.0
_LIGHT = 0.01
_SMOOTH_LESS = "Look at the residual. Lower the strength, or use Auto."


class Plane(NamedTuple):
    """In units of the noise's σ, and 0 where nothing was changed."""

    residual: Floats
    pure: Floats
    """Drawn from the model."""
    result: Floats
    """The result's fine details."""
    changed: NDArray[np.bool_]
    at: Position


class Verdict(NamedTuple):
    finding: Finding
    words: str
    power: float


def judge(planes: Sequence[Plane], model: NoiseModel, lost_light: float) -> Verdict:
    """`lost_light` is the residual's sum over the image's, if that is beyond chance."""
    parts = _Parts(planes)
    count, ratios, where = parts.counts.sum(), [], ""
    everywhere = False
    for blur in _BLURS:
        seen, noise = (
            np.concatenate([ndimage.gaussian_filter(own, blur).ravel() for own in group]) ** 2
            for group in ([own.residual for own in planes], [own.pure for own in planes])
        )
        area = 2 * np.pi * blur**2 + model.area
        # Offsets of whole lines are few, and a blur leaves them more of the power.
        stripes = min((model.row_share + model.column_share) * area**0.5, 1)
        ratios.append(float(seen.sum() / (noise.sum() + 1e-30)))
        everywhere |= bool(ratios[-1] > _ALLOWED_POWER * _chance(area / count, stripes))
        limits = _ALLOWED_POWER * _ALLOWED_IN_A_PART * _chance(area / (parts.counts + 1), stripes)
        expected = np.maximum(parts.sums(noise), parts.counts * noise.sum() / count)
        where = where or parts.worst(parts.sums(seen) / (limits * expected + 1e-30))
        # Photomultipliers' pulses vary in height, so single pixels have heavier tails than drawn.
        if not where and (blur or model.sigma > 5 * model.gain):
            limit = _STANDS_OUT**2 * _ALLOWED_POWER * noise[noise > 0].mean()
            if (seen > limit).sum() > 10 * (noise > limit).sum() + max(area, 3e-4 * count):
                where = parts.worst(2.0 * parts.sums(seen > limit))
    power = ratios[0]
    if everywhere or where:
        how = f"up to {max(ratios):.1f} times the noise" if everywhere else f"most {where}"
        return Verdict(
            "structure removed", f"Structure was removed too ({how}). {_SMOOTH_LESS}", power
        )
    if abs(lost_light) > _LIGHT:
        side = "less" if lost_light > 0 else "more"
        words = f"The result has {abs(lost_light):.1%} {side} light than the input."
        return Verdict("structure removed", f"{words} Measure on the input.", power)
    removed = f"{min(power, 1):.0%} of its variance"
    if power < _LEAST_POWER:
        advice = "That is right for a sharp, nearly clean image. Otherwise, use Auto."
        return Verdict("noise left", f"Noise was left: only {removed} is gone. {advice}", power)
    if where := _noise_left(planes, parts):
        return Verdict(
            "noise left", f"Noise was left, most {where}. Denoise that part by itself.", power
        )
    return Verdict(
        "noise only", f"Structure was kept: what was removed looks like noise ({removed}).", power
    )


def _chance(share: Doubles | float, stripes: float) -> Doubles:
    """The factor by which a power may exceed its mean, given one over its degrees of freedom."""
    return np.exp(6 * np.sqrt(np.minimum(share + stripes**2 * np.sqrt(share), 100)))


def _noise_left(planes: Sequence[Plane], parts: "_Parts") -> str:
    def powers(arrays: list[Floats], blur: float) -> Doubles:
        details = (ndimage.laplace(ndimage.gaussian_filter(own, blur)).ravel() for own in arrays)
        return parts.sums(np.concatenate(list(details)) ** 2) + 1e-30

    results, noises = [own.result for own in planes], [own.pure for own in planes]
    fine, coarser = (powers(results, blur) / powers(noises, blur) for blur in (0, 1))
    is_noise = (coarser < _WHITE * fine) & (parts.counts > _CELL**2 / 4)
    return parts.worst(is_noise * fine / _STILL_THERE)


class _Parts:
    """The cells of a grid in each plane."""

    def __init__(self, planes: Sequence[Plane]) -> None:
        labels = []
        self._places: list[tuple[int, int, int]] = []
        for plane in planes:
            rows, columns = (np.arange(n) * max(n // _CELL, 1) // n for n in plane.changed.shape)
            labels.append((len(self._places) + rows[:, None] * (columns[-1] + 1) + columns).ravel())
            ys, xs = (
                np.bincount(own, np.arange(len(own))) // np.bincount(own) for own in (rows, columns)
            )
            self._places += [
                (plane.at.plane, plane.at.y + int(y), plane.at.x + int(x)) for y in ys for x in xs
            ]
        self._labels = np.concatenate(labels)
        self.counts = self.sums(np.concatenate([own.changed.ravel() for own in planes]))

    def sums(self, values: NDArray[np.generic]) -> Doubles:
        return np.bincount(self._labels, values).astype(float)

    def worst(self, excess: Doubles) -> str:
        """Where the excess is greatest, if it is above 1."""
        if excess.max() <= 1:
            return ""
        plane, y, x = self._places[excess.argmax()]
        is_stack = any(own[0] for own in self._places)
        return f"{f'in plane {plane}, ' * is_stack}around row {y}, column {x}"
