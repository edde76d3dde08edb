"""What stands still in a shot: one denoised image, moved and dimmed to match each frame."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.ndimage import gaussian_filter

from napari_patchwise.core.arrays import Doubles, Floats
from napari_patchwise.core.team import Team
from napari_patchwise.kernels.shift import shift_plane
from napari_patchwise.methods.auto.stacks.change import LinearVariance
from napari_patchwise.methods.auto.stacks.drift import chunks_of
from napari_patchwise.methods.auto.stacks.images import Spatial
from napari_patchwise.noise.model import NoiseModel
from napari_patchwise.noise.vst import Stabiliser

_BIN = 8
# Light that flickers or bleaches leaves less than this share of each bin's change unexplained.
# Cells that fire leave more, and must not be taken for it: that would correlate them.
_MOST_UNEXPLAINED = 0.3
# Or it is shared by most of the field, as a wave of activity is, and explains this much there.
_LEAST_EXPLAINED = 0.2


@dataclass(frozen=True)
class Still:
    """A (Z, Y, X) image on a canvas that holds every frame."""

    image: Floats
    corners: Doubles
    """Where each frame starts on the canvas."""
    frame: tuple[int, ...]
    model: NoiseModel
    lighting: Doubles
    """For each frame, the factor and the offset that turn the image into it."""
    pattern: Floats | float = 0
    """The camera's fixed pattern, which each frame holds besides."""

    @classmethod
    def of(
        cls, frames: Floats, shifts: Doubles, model: NoiseModel, spatial: Spatial, team: Team
    ) -> "Still":
        count, corners = len(frames), np.ceil(shifts.max(axis=0)) - shifts
        mean, seen = _mean(frames, corners, team.part(0.2))
        # The rim is seen in fewer frames. Its details are scaled down so that its noise is even.
        smooth, evenness = np.float32(0), np.sqrt(np.maximum(seen, 1) / count, dtype=np.float32)
        if seen.min() < count:
            near = gaussian_filter(seen, 4) + 1e-6
            smooth = (
                gaussian_filter(mean * seen, 4, axes=(1, 2)) + 1e-6 * np.median(mean[:, seen > 0])
            ) / near
            mean = smooth + (mean - smooth) * evenness * (seen > 0)
        fixed = 0 if shifts.any() else model.fixed_share  # motion smears the pattern out
        stabiliser = Stabiliser(model.scaled((1 / count + fixed) ** 0.5))
        image = spatial.denoise(mean[None, None], [stabiliser], team.part(0.7))[0, 0]
        image = (smooth + (image - smooth) / evenness).astype(np.float32)
        unlit = cls(image, corners, frames.shape[1:], model, np.tile([1.0, 0], (count, 1)))
        pattern = (
            (mean - image) * np.float32(fixed / (1 / count + fixed)) if fixed else unlit.pattern
        )
        return replace(unlit, lighting=_lighting(frames, unlit, team.part(0.1)), pattern=pattern)

    def at(self, index: int) -> tuple[Floats, Floats]:
        """The still scene as frame `index` shows it, and the σ of its noise there."""
        values, (factor, offset) = self.moved(index), self.lighting[index].astype(np.float32)
        variance, slope, least = self.variance_at(index)
        change = values * (factor - 1) + offset
        return values + change, np.sqrt(np.maximum(variance + slope * change, least))

    def variance_at(self, index: int) -> LinearVariance:
        """Under a frame, to the nearest pixel."""
        (top, left), (_, height, width) = self.corners[index].round().astype(int), self.frame
        variance, slope, least = self._variance
        window = np.s_[:, top : top + height, left : left + width]
        return LinearVariance(variance[window], slope[window], least)

    def moved(self, index: int) -> Floats:
        if not self.corners.any():
            return self.image
        out = np.empty(self.frame, np.float32)
        for plane, target in zip(self.image, out, strict=True):
            shift_plane(plane, self.corners[index, 0], self.corners[index, 1], target)
        return out

    @cached_property
    def _variance(self) -> LinearVariance:
        return LinearVariance.of(self.model, self.image)


def _mean(frames: Floats, corners: Doubles, team: Team) -> tuple[Floats, Floats]:
    """The mean on the canvas, and how many frames cover each of its pixels."""
    depth, height, width = frames.shape[1:]
    shape = np.add(np.ceil(corners.max(axis=0)).astype(int), (height, width))
    firsts = corners.round().astype(int)

    def add(part: slice) -> tuple[Doubles, Floats]:
        total, seen = np.zeros((depth, *shape)), np.zeros(shape, np.float32)
        moved = np.empty((height, width), np.float32)
        for frame, corner, (top, left) in zip(
            frames[part], corners[part], firsts[part], strict=True
        ):
            window = np.s_[top : top + height, left : left + width]
            seen[window] += 1
            for plane, sums in zip(frame, total, strict=True):
                if corners.any():
                    shift_plane(plane, top - corner[0], left - corner[1], moved)
                sums[window] += moved if corners.any() else plane
        return total, seen

    total, seen = np.zeros((depth, *shape)), np.zeros(shape, np.float32)
    for more, more_seen in team.map(add, chunks_of(frames.shape)):
        total += more
        seen += more_seen
    return (total / np.maximum(seen, 1)).astype(np.float32), seen


def _lighting(frames: Floats, still: Still, team: Team) -> Doubles:
    """Fit each frame as a line in the still image, on bins: its slow trend, then its flicker."""
    count, (_, height, width) = len(frames), still.frame
    down, across = (
        (np.arange(n) // _BIN == np.arange(-(-n // _BIN))[:, None]).astype(np.float32)
        for n in (height, width)
    )
    areas = np.outer(down.sum(axis=1), across.sum(axis=1))

    def binned(image: Floats) -> Floats:
        return (down @ image @ across.T / areas).ravel()

    def measure(part: slice) -> list[tuple[Floats, Floats]]:
        moved = map(still.moved, range(part.start, part.stop))
        return [
            (binned(own), binned(frame - own))
            for frame, own in zip(frames[part], moved, strict=True)
        ]

    pairs = [pair for part in team.map(measure, chunks_of(frames.shape)) for pair in part]
    levels, changes = np.array(pairs, float).swapaxes(0, 1)
    variance, _, least = still.variance_at(count // 2)
    area = still.model.autocorrelation(_BIN // 2).sum()
    noise = (
        binned(np.maximum(variance, least)) / np.tile(areas.ravel(), len(variance)) * max(area, 1)
    )

    trend = np.linalg.qr(np.vander(np.linspace(-1, 1, count), min(4, count), increasing=True))[0]
    trend = trend[:, 1:] @ trend[:, 1:].T
    slow = trend @ changes
    lighting = np.tile([1.0, 0], (count, 1))
    for part, share in (
        (slow, np.trace(trend)),
        (changes - changes.mean(axis=0) - slow, count - 1 - np.trace(trend)),
    ):
        if share < 0.5:
            continue
        weights, fitted = 1 / noise, part
        for _ in range(2):
            centre = levels @ weights / weights.sum()
            centred = levels - centre[:, None]
            factor = (centred * part) @ weights / (centred**2 @ weights + 1)
            offset = part @ weights / weights.sum() - factor * centre
            fitted = factor[:, None] * levels + offset[:, None]
            left = ((part - fitted) ** 2).sum(axis=0) / share
            weights = 1 / np.maximum(left, noise)
        before = (part**2).sum(axis=0) / share - noise
        # Each bin votes by how sure its change is, and no louder for being bright.
        votes = 1 / (np.maximum(before, 0) + 3 * noise)
        total = before @ votes
        is_real = total > 5 * np.sqrt(2 / share * np.sum((noise * votes) ** 2))
        is_all = (left - noise) @ votes < _MOST_UNEXPLAINED * total
        is_widespread = (
            np.median(left / (before + noise + 1e-30)) < 1 - _LEAST_EXPLAINED - 3 / share
        )
        if is_real and (is_all or is_widespread):
            lighting += np.c_[factor, offset]
    return lighting
