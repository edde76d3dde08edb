"""Denoise a block of a movie: the still scene, its change, and single frames where time fails."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.fft import next_fast_len
from scipy.ndimage import uniform_filter1d

from napari_patchwise.core.arrays import Doubles, Floats
from napari_patchwise.core.team import Team
from napari_patchwise.methods.auto.passes import estimate_noise_in
from napari_patchwise.methods.auto.schedules import Step, passes_of
from napari_patchwise.methods.auto.stacks.change import (
    LAG_RADIUS,
    Change,
    Patches,
    interpolated,
    time_first,
    time_last,
)
from napari_patchwise.methods.auto.stacks.dct_mixture import shrink
from napari_patchwise.methods.auto.stacks.drift import chunks_of, find_shots, rolled
from napari_patchwise.methods.auto.stacks.estimators import Denoised, denoise_change
from napari_patchwise.methods.auto.stacks.images import Spatial
from napari_patchwise.methods.auto.stacks.still import Still
from napari_patchwise.methods.common.tile import Tile, TileNoise
from napari_patchwise.noise.vst import Stabiliser

# A frame denoised alone gets a share that rises from 0 to 1 as the risk with time, over the risk
# without, goes from the first to the second. Patch groups beat the DCT by about 0.5 dB.
_RISK_RATIOS = (0.5, 1.0)
_LEAST_SHARE = 0.1
_FEW_FRAMES, _FAR_AHEAD = 32, 0.25
# The risk of a denoised mean falls as this power of its frames: measured on still cells.
_MEAN_RISK_POWER = -0.7
# Groups of patches that follow motion come last. They get up to half the weight, and half of that
# at this risk. They are skipped if their mean weight would be low.
_FOLLOWING = {
    "balanced": Step(patch=8, stride=8, search_radius=4, group_size=64, noise_variance=0.6),
    "best": Step(patch=8, stride=4, search_radius=4, group_size=64, noise_variance=0.6),
}
_FOLLOWING_RISK, _LEAST_FOLLOWING_WEIGHT = 0.015, 0.15
_FOLLOWING_FRAMES, _FOLLOWING_REACH = 2, 6
# An event is brief if it raises the risk to more than this many times the usual one.
_BRIEF = 1.5
# The change gives part of the mean's noise back. Fitted on simulated movies at 1 to 100 photons.
_STILL_ERROR = 1.25


def denoise_movie(
    frames: Floats,
    stabilisers: Sequence[Stabiliser],
    spatial: Spatial,
    errors: Floats | None,
    team: Team,
) -> Floats:
    """`frames` is (samples, T, Z, Y, X), in image units. `errors` gets the squared errors."""
    out, alone = np.zeros(frames.shape, np.float32), np.ones(frames.shape[1])

    def stabilised(part: slice) -> Floats:
        return np.sum(list(map(Stabiliser.forward, stabilisers, frames[:, part])), axis=0)

    for part, shifts in find_shots(stabilised, frames.shape[1:], team.part(0.1)):
        if len(shifts) > 1:
            share = 0.75 * len(shifts) / len(alone) / len(frames)
            risks = [
                _Shot(own[part], shifts, stabiliser, spatial).denoise(
                    out[sample, part],
                    None if errors is None else errors[sample, part],
                    team.part(share),
                )
                for sample, (own, stabiliser) in enumerate(zip(frames, stabilisers, strict=True))
            ]
            alone[part] = _share_alone(np.sum(risks, axis=0))
    (apart,) = np.nonzero(alone > _LEAST_SHARE)
    singles = spatial.denoise(frames[:, apart], stabilisers, team.part(0.15))
    for index, single in zip(apart, singles.swapaxes(0, 1), strict=True):
        out[:, index] = single + np.float32(1 - alone[index]) * (out[:, index] - single)
        if errors is not None:
            own = np.array(list(map(spatial.squared_error, single, stabilisers)))
            errors[:, index] += np.float32(alone[index]) * (own - errors[:, index])
    return out


def _share_alone(risks: Doubles) -> Doubles:
    """From each frame's risk with time, and without."""
    # The first is spread over nearby frames, so a frame with much detail would seem to gain.
    ratios = [own[0] / (own[1] + 1e-9) for own in (risks, uniform_filter1d(risks, 5))]
    ratio = np.maximum(*ratios) + risks.shape[1] ** _MEAN_RISK_POWER
    return np.interp(ratio, _RISK_RATIOS, (0, 1))


@dataclass(frozen=True)
class _Shot:
    """(T, Z, Y, X) frames of one scene and one sample."""

    frames: Floats
    shifts: Doubles
    stabiliser: Stabiliser
    spatial: Spatial

    def denoise(self, out: Floats, errors: Floats | None, team: Team) -> list[Floats]:
        """Fill the arrays. Returns each frame's risk, and what that would be without the others."""
        spatial, follows = self.spatial, self.spatial.effort in _FOLLOWING
        still = Still.of(self.frames, self.shifts, self.stabiliser.model, spatial, team.part(0.1))
        change = self._change(still, team.part(0.06))
        denoised = denoise_change(
            change, spatial.effort, spatial.depth, team.part(0.7 - 0.2 * follows)
        )
        del change
        self._restore(still, denoised.values, out, team.part(0.06))
        denoised = denoised._replace(values=out)
        if errors is not None:
            self._fill_errors(still, denoised, errors)
        if follows:
            self._follow_motion(denoised, team.part(0.2))
        risks = denoised.risks.mean(axis=(0, 1, 2))
        # Time is usually so far ahead that a few frames settle it.
        few = self.frames[:: -(-len(risks) // _FEW_FRAMES)]
        alone = self._risks_alone(few, still, denoised.patches, team.part(0.02))
        if risks.max() < _FAR_AHEAD * alone.min():
            alone = np.full_like(risks, alone.min())
        elif len(few) < len(risks):
            alone = self._risks_alone(self.frames, still, denoised.patches, team.part(0.06))
        return [risks, alone]

    def _change(self, still: Still, team: Team) -> Change:
        """The frames less the still scene, moved back so that the change stands still too."""
        (count, depth, height, width), moves = self.frames.shape, self.shifts.any()
        shape = [next_fast_len(n, real=True) if moves else n for n in (height, width)]
        values = np.zeros((count, depth, *shape), np.float32)

        def subtract(part: slice) -> None:
            for index in range(part.start, part.stop):
                base, sigma = still.at(index)
                base += still.pattern
                np.divide(self.frames[index] - base, sigma, out=values[index, :, :height, :width])
            if moves:
                values[part] = rolled(values[part], self.shifts[part])

        list(team.part(0.7).map(subtract, chunks_of(self.frames.shape)))
        noise = still.variance_at(int(np.abs(self.shifts).sum(axis=1).argmin())).in_own_units()
        margins = [(0, 0), (0, shape[0] - height), (0, shape[1] - width), (0, 0)]
        return Change(time_last(values, team.part(0.3)), np.pad(noise, margins, "edge"), self._lags)

    def _restore(self, still: Still, change: Floats, out: Floats, team: Team) -> None:
        values, (height, width) = time_first(change, team.part(0.3)), out.shape[2:]

        def add(part: slice) -> None:
            moved = rolled(values[part], -self.shifts[part]) if self.shifts.any() else values[part]
            for index, own in enumerate(moved, part.start):
                base, sigma = still.at(index)
                out[index] = base + sigma * own[:, :height, :width]

        list(team.part(0.7).map(add, chunks_of(out.shape)))

    def _fill_errors(self, still: Still, denoised: Denoised, out: Floats) -> None:
        vst = Stabiliser(still.model.scaled(len(out) ** -0.5))
        of_still = replace(still, image=_STILL_ERROR * self.spatial.squared_error(still.image, vst))
        of_change = denoised.squared_errors(out.shape[1:])
        for index, frame in enumerate(out):
            change = np.roll(of_change[..., index], self.shifts[index].round().astype(int), (1, 2))
            frame[...] = np.maximum(of_still.moved(index), 0) + still.at(index)[1] ** 2 * change

    def _risks_alone(self, frames: Floats, still: Still, patches: Patches, team: Team) -> Floats:
        level, (variance, slope, least) = still.moved(0), still.variance_at(0)
        centre, sigma = level.mean(), np.sqrt(max(variance.mean(), least))
        noise = np.stack([(variance - slope * (level - centre)) / sigma**2, slope / sigma], axis=-1)
        values = time_last(frames, team.part(0.2))
        values -= centre
        values /= sigma
        apart = Patches.of(values.shape[:3], patches.shape, 1)
        return shrink(Change(values, noise, self._lags), apart, 0, team.part(0.8))[1].mean(
            axis=(0, 1, 2)
        )

    def _follow_motion(self, denoised: Denoised, team: Team) -> None:
        """Mix in a pass of block matching across frames, where the risk is high."""
        count, depth, *_ = self.frames.shape
        usual = denoised.risks.mean(axis=3, keepdims=True)
        # Brief events are left alone: they have no similar patches, and would lose light.
        weights = np.minimum(_BRIEF * usual / (denoised.risks + 1e-9), 1) ** 2
        weights *= usual**2 / (usual**2 + _FOLLOWING_RISK**2) / 2
        if weights.mean() < _LEAST_FOLLOWING_WEIGHT or count <= 2 * _FOLLOWING_FRAMES:
            return
        reach = min(_FOLLOWING_REACH, count - _FOLLOWING_FRAMES)
        (step,) = passes_of((_FOLLOWING[self.spatial.effort],), _FOLLOWING_FRAMES, reach)
        pixels = [np.arange(n) + 0.0 for n in self.frames.shape[1:]]
        weights = np.moveaxis(interpolated(weights, denoised.patches.centres, pixels), 3, 1)
        noise, vst = TileNoise.of([self.stabiliser]), self.stabiliser
        for plane in range(depth):
            values = denoised.values[:, plane]
            noisy, pilot = (
                Tile.whole(vst.forward(own)[None], noise, "TYX")
                for own in (self.frames[:, plane], values)
            )
            removed = estimate_noise_in(noisy, pilot, pilot, noisy.box, step, team.part(1 / depth))
            values += weights[plane] * (vst.inverse(noisy.values[0] - removed[0]) - values)

    @property
    def _lags(self) -> Doubles:
        return self.stabiliser.model.autocorrelation(LAG_RADIUS)
