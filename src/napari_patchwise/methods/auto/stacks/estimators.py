"""Denoise a change: which estimators each effort runs, and their weights by estimated risk."""

from typing import NamedTuple

import numpy as np
from scipy.ndimage import maximum_filter

from napari_patchwise.core.arrays import Floats
from napari_patchwise.core.box import Box, Shape
from napari_patchwise.core.team import Team
from napari_patchwise.kernels.haar import MOST_LEVELS
from napari_patchwise.methods.auto.schedules import Effort
from napari_patchwise.methods.auto.stacks.change import (
    BIN,
    Change,
    Patches,
    Places,
    bin_means,
    interpolated,
)
from napari_patchwise.methods.auto.stacks.dct_mixture import shrink
from napari_patchwise.methods.auto.stacks.subspace import project


class Cover(NamedTuple):
    """Patches of a width, of which `overlap` cover each pixel along Y and along X."""

    width: int
    overlap: int = 2


class Plan(NamedTuple):
    """The estimates of each stage are averaged. Patches of several sizes err differently."""

    pilots: tuple[Cover, ...]
    subspaces: tuple[Cover, ...]


_PLANS: dict[Effort, Plan] = {
    "fast": Plan(pilots=(Cover(8),), subspaces=(Cover(12),)),
    "balanced": Plan(
        pilots=(Cover(8), Cover(5, overlap=3)),
        subspaces=(Cover(8), Cover(16)),
    ),
    "best": Plan(
        pilots=(Cover(8, overlap=4), Cover(5, overlap=3), Cover(12, overlap=3)),
        subspaces=(Cover(8), Cover(12, overlap=3), Cover(16)),
    ),
}
_MOST_PATCH_PLANES = 4
# Where the pilot's risk stays this high, no small subspace holds the scene, and both count alike.
_EVEN_RISK = 0.11
# Details with this variance, in σ², halve the weight of the binned estimate.
_DETAIL_VARIANCE = 0.002
_LEAST_BINS = 6
# The final error in terms of the pilot's risk, fitted on simulated movies at 1 to 100 photons.
_ERROR_SHARE, _ERROR_POWER = 0.4, 0.73
_BAND_ROWS = 2 * BIN


class Denoised(NamedTuple):
    values: Floats
    risks: Floats
    """The posterior variance over the noise's, in each (Z, Y, X) patch and frame."""
    patches: Patches

    def risks_at(self, places: list[Places]) -> Floats:
        return interpolated(self.risks, self.patches.centres, places)

    def squared_errors(self, frame: Shape) -> Floats:
        """What to expect at each (Z, Y, X) pixel and frame, over the noise's variance."""
        risks = np.asarray(_ERROR_SHARE * self.risks**_ERROR_POWER, np.float32)
        return interpolated(risks, self.patches.centres, [np.arange(n) + 0.0 for n in frame])


def denoise_change(change: Change, effort: Effort, depth: int, team: Team) -> Denoised:
    """`depth` is the planes in a patch."""
    plan, frame = _PLANS[effort], change.values.shape[:3]
    fine = _in_two_stages(change, plan, depth, team.part(0.9))
    if min(frame[1:]) < _LEAST_BINS * BIN:
        return fine
    # Patches are too small to average enough of a change that is smooth.
    binned, scale = change.binned()
    coarse = denoise_change(binned, effort, depth, team.part(0.07))
    pixels, bins = ([np.arange(n) + 0.0 for n in own.values.shape[:3]] for own in (fine, coarse))
    centres = [bins[0], *(own * BIN + (BIN - 1) / 2 for own in bins[1:])]
    risks = fine.risks_at(centres) ** 2, (coarse.risks_at(bins) / BIN**2) ** 2
    shares = risks[0] / (risks[0] + risks[1] + 1e-12)

    means = bin_means(fine.values)
    details = np.empty_like(means)
    bands = Box.of(frame).split_on_grid((1, _BAND_ROWS, frame[2]))

    def enlarged(values: Floats, band: Box) -> Floats:
        (plane, top, _), (_, bottom, _) = band
        near = slice(max(top // BIN - 1, 0), bottom // BIN + 1)
        known = [pixels[0][:1], centres[1][near], centres[2]]
        wanted = [pixels[0][:1], pixels[1][top:bottom], pixels[2]]
        return interpolated(values[plane : plane + 1, near], known, wanted)

    def measure_details(band: Box) -> None:
        (plane, top, _), (_, bottom, _) = band
        squares = np.square(enlarged(means, band) - fine.values[band.slices()])
        details[plane, top // BIN : bottom // BIN] = bin_means(squares)[0]

    def correct(band: Box) -> None:
        fine.values[band.slices()] += enlarged(corrections, band)

    list(team.part(0.02).map(measure_details, bands))
    shares /= 1 + (maximum_filter(details, 3, axes=(1, 2)) / _DETAIL_VARIANCE) ** 2
    corrections = np.asarray(shares * (coarse.values / scale - means), np.float32)
    list(team.part(0.01).map(correct, bands))
    return fine


def _in_two_stages(change: Change, plan: Plan, depth: int, team: Team) -> Denoised:
    frame, depth = change.values.shape[:3], min(depth, _MOST_PATCH_PLANES)
    levels = min(int(np.log2(change.values.shape[3])), MOST_LEVELS)
    if depth > 1:  # deep patches overlap along Z too, which costs as much as a second size
        plan = Plan(plan.pilots[:1], plan.subspaces[:1])
    share = 1 / (len(plan.pilots) + len(plan.subspaces))
    pilots, subspaces = (
        [
            Patches.of(frame, (depth, *[round(width / depth**0.5)] * 2), overlap)
            for width, overlap in covers
        ]
        for covers in plan
    )
    pilot, risks = shrink(change, pilots[0], levels, team.part(share))
    for patches in pilots[1:]:
        pilot += shrink(change, patches, levels, team.part(share))[0]
    pilot /= len(pilots)
    out = project(change, pilot, subspaces[0], team.part(share))
    for patches in subspaces[1:]:
        out += project(change, pilot, patches, team.part(share))
    pixels = [np.arange(n) + 0.0 for n in frame]
    usual = interpolated(risks.mean(axis=3, keepdims=True), pilots[0].centres, pixels)
    weights = 1 / (1 + (usual / _EVEN_RISK) ** 2)

    def blend(row: tuple[int, ...]) -> None:
        out[row] = weights[row] / len(subspaces) * out[row] + (1 - weights[row]) * pilot[row]

    list(team.part(0).map(blend, list(np.ndindex(frame[:2]))))
    return Denoised(out, risks, pilots[0])
