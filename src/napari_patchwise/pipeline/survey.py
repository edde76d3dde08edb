"""Measure the noise of some channels. Each fault found is corrected, and the rest measured anew."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from napari_patchwise.core.arrays import Floats
from napari_patchwise.core.team import Team
from napari_patchwise.noise.camera import Camera
from napari_patchwise.noise.estimate import interpolation, noisy_pixels
from napari_patchwise.noise.estimate.dct_blocks import Blocks, cut_blocks
from napari_patchwise.noise.estimate.lattice import SIDE
from napari_patchwise.noise.estimate.measure import NoiseMeasurement, measure_noise
from napari_patchwise.noise.field import Position
from napari_patchwise.noise.model import NoiseModel
from napari_patchwise.noise.waves import find_waves
from napari_patchwise.pipeline.correction import Correction
from napari_patchwise.pipeline.crops import Crop, Cropper
from napari_patchwise.pipeline.fields import FieldSearch

_SAMPLE_PIXELS = 2**20
_MOST_SAMPLE_VALUES = 2**25  # of all joined channels together
_PIXELS_FOR_NOISY_PIXELS, _MOST_FRAMES = 2**26, 200
# float32 must hold the noise to this share of its size, or else an origin is subtracted first.
_ROUNDING = 1 / 100


class Findings(NamedTuple):
    """About one sample."""

    correction: Correction
    measurement: NoiseMeasurement
    """In image units. It has no points if the noise was given."""
    crops: list[Floats]
    """Corrected."""
    has_noisy_pixels: bool = False


def survey(
    cropper: Cropper, camera: Camera | None, known: Sequence[NoiseModel | None], team: Team
) -> list[Findings]:
    """For each colour sample. Only the noise that is not `known` is measured."""
    layout, of_camera = cropper.layout, camera.model if camera else None
    if camera:
        camera.check(cropper.layout.plane_shape)
    crops = cropper.sample(
        min(_SAMPLE_PIXELS, _MOST_SAMPLE_VALUES // layout.samples), team.part(0.4)
    )

    def study(sample: int, team: Team) -> Findings:
        if layout.has_alpha and sample == 3:  # never denoised, so it stands as a constant
            none, pixel = NoiseModel(), np.zeros((1, 1, 1), np.float32)
            return Findings(Correction(none), NoiseMeasurement(none), [pixel])
        plain = Correction(
            None, _origin(crops[sample]), camera if camera and camera.shape else None
        )
        return _Study(cropper, sample, crops[sample], plain).run(known[sample] or of_camera, team)

    return team.part(0.6).divide(study, range(len(crops)))


class _Reading(NamedTuple):
    measurement: NoiseMeasurement
    values: list[Floats]
    blocks: Blocks | None

    @property
    def model(self) -> NoiseModel:
        return self.measurement.model


@dataclass(frozen=True)
class _Study:
    cropper: Cropper
    sample: int
    crops: list[Crop]
    plain: Correction
    """What is known before any noise is measured."""

    def run(self, given: NoiseModel | None, team: Team) -> Findings:
        if given:
            found = NoiseMeasurement(given.shifted(-self.plain.origin))
            values = self._corrected(found.model)
        else:
            found, values, _ = self._measure(team.part(0.8))
        is_noisy, camera = noisy_pixels.has_noisy_pixels(values, found.model), self.plain.camera
        if is_noisy and not camera and not found.model.field:
            camera, share = self._learn_camera(found.model, team.part(0.2))
            if camera and not given:
                quieter = replace(self, plain=replace(self.plain, camera=camera))
                known = found.model.model_dump(include={"waves", "plane_correlation"})
                found, values, _ = quieter._read(found.model, **known, fixed_share=share)
        correction = replace(self.plain, model=found.model, camera=camera)
        return Findings(correction, found.shifted(correction.origin), values, is_noisy)

    def _measure(self, team: Team) -> _Reading:
        reading, camera = self._read(None), self.plain.camera
        faults: dict[str, Any] = {"waves": find_waves(reading.values, bool(reading.model.gain))}
        if faults["waves"] or (camera and camera.variance is not None):
            reading = self._read(reading.model, **faults)
        if reading.model.is_noiseless or self.plain.origin:
            return reading
        if self.cropper.stack_letter in ("Z", "Q") and reading.measurement.plateau:
            faults["plane_correlation"] = self._plane_correlation(reading, team.part(0))
            if faults["plane_correlation"]:
                model = reading.model.scaled(interpolation.MARGIN).replace(**faults)
                reading = reading._replace(measurement=replace(reading.measurement, model=model))
        for find in (FieldSearch.by_plane, FieldSearch.by_place):
            if reading.blocks is None:
                break
            so_far = replace(self.plain, model=reading.model)
            search = FieldSearch(self.cropper, self.sample, self.crops, reading.blocks, so_far)
            if field := find(search, team.part(0.4)):
                evened = self._read(reading.model, **faults, field=field)
                # In one image, a texture that was made even would pass for correlated noise.
                if self.cropper.stack_letter or evened.model.is_wide <= reading.model.is_wide:
                    reading = evened
        return reading

    def _read(self, so_far: NoiseModel | None, **faults: Any) -> _Reading:
        values = self._corrected(so_far and so_far.replace(**faults))
        blocks = cut_blocks(values) if min(values[0].shape[1:]) >= SIDE else None
        return _Reading(measure_noise(values, blocks).with_model(**faults), values, blocks)

    def _corrected(self, model: NoiseModel | None) -> list[Floats]:
        correction = replace(self.plain, model=model)
        return [crop.corrected(correction) for crop in self.crops]

    def _plane_correlation(self, reading: _Reading, team: Team) -> tuple[float, ...]:
        if not interpolation.may_share_noise(reading.values):
            return ()
        deep = self.cropper.sample(_SAMPLE_PIXELS, team, interpolation.PLANES)[self.sample]
        return interpolation.plane_correlation([own.corrected(self.plain) for own in deep])

    def _learn_camera(self, model: NoiseModel, team: Team) -> tuple[Camera | None, float]:
        """The noisy pixels of a stack, and its `fixed_share`, from its first planes."""
        cropper, correction = self.cropper, replace(self.plain, model=model)
        values = cropper.layout.samples * math.prod(cropper.layout.plane_shape)
        affordable = max(_PIXELS_FOR_NOISY_PIXELS // values, noisy_pixels.FEWEST_FRAMES)
        count = min(affordable, _MOST_FRAMES, cropper.layout.plane_count)
        if count < noisy_pixels.FEWEST_FRAMES:
            return None, 0
        planes = team.map(
            lambda n: cropper.plane(n)[self.sample].corrected(correction)[0], range(count)
        )
        with np.errstate(all="ignore"):  # gaps
            last = next(planes)
            total, squares = last.astype(float), np.zeros(last.shape)
            for plane in planes:
                total += plane
                squares += np.square(plane - last)
                last = plane
        known = squares < np.finfo(np.float32).max
        mean, variance = np.where(known, [total / count, squares / (2 * count - 2)], 0)
        camera = noisy_pixels.learned_camera(mean, variance, count, model)
        mean = camera.corrected(mean.astype(np.float32), Position(0))
        return camera, noisy_pixels.fixed_share(mean, count, model)


def _origin(crops: Sequence[Crop]) -> float:
    if crops[0].values.dtype.itemsize < 4 or crops[0].values.dtype.name == "float32":
        return 0
    rows = np.concatenate(
        [crop.values[0, :: len(crop.values[0]) // 8 + 1].ravel() for crop in crops]
    )
    rows = rows[np.isfinite(rows)].astype(float)
    if not (steps := np.abs(np.diff(rows))).any():
        return 0
    level = np.median(rows)
    is_lost = np.spacing(np.float32(abs(level))) > _ROUNDING * np.median(steps[steps > 0])
    return float(level) if is_lost else 0
