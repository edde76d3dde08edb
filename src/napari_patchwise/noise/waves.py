"""Periodic interference: a wave of one strength across the sensor, in a new phase in each frame."""

from collections.abc import Sequence

import numpy as np
from scipy import fft
from scipy.ndimage import maximum_filter, uniform_filter

from napari_patchwise.core.arrays import Floats
from napari_patchwise.noise.field import Position

Wave = tuple[float, float]
"""Cycles a pixel, along Y and X."""

_WINDOW = 33
WAVE_REACH = 2 * (_WINDOW // 2)
_SIDE, _LEAST_SIDE, _MOST_CROPS, _MOST_WAVES = 128, 48, 6, 4
# Slower waves are left alone: a window holds too few of their cycles to tell them from a specimen.
_SLOWEST = 0.06
# Noise gives peaks of up to 15 times the median power around them, in one pair of frames.
_PEAK, _MOST_PEAKS = 40, 12
# Striped illumination grows with the specimen's light. Interference grows by less than this.
_MOST_GROWTH = 1.25


def find_waves(crops: Sequence[Floats], counts_photons: bool) -> tuple[Wave, ...]:
    """The sharp peaks in the spectrum of differences between planes, if they are no specimen's.

    A single plane is searched only if it is a detector's: a drawing may hold any wave.
    """
    crops = [
        own for own in crops if len(own) + counts_photons > 1 and min(own.shape[1:]) >= _LEAST_SIDE
    ]
    if not crops:
        return ()
    shape = np.min([(_SIDE, _SIDE), *(own.shape[1:] for own in crops)], axis=0)
    step = -(-len(crops) // _MOST_CROPS)
    crops = [own[:3, : shape[0], : shape[1]].astype(float) for own in crops[::step]]
    crops = [own for own in crops if np.isfinite(own).all()]
    if not crops:
        return ()
    changes = np.array([_change(own) for own in crops])
    changes -= changes.mean(axis=(1, 2), keepdims=True)
    tapered = changes * np.outer(*map(np.hanning, shape))
    power = np.square(np.abs(fft.fft2(tapered))).mean(axis=0)
    along_y, along_x = np.meshgrid(*map(fft.fftfreq, shape), indexing="ij")
    is_wanted = (np.hypot(along_y, along_x) > _SLOWEST) & (
        (along_x > 0) | ((along_x == 0) & (along_y > 0)) | (along_x == -0.5)
    )
    is_wanted &= power > _PEAK * np.median(power)
    if not is_wanted.any():
        return ()
    peaks = np.argwhere(is_wanted & (power == maximum_filter(power, 5, mode="wrap")))
    strongest = sorted(peaks, key=lambda at: -power[tuple(at)])[:_MOST_PEAKS]
    sharp = [at for at in strongest if _stands_alone(power, at)]
    waves = (_refined(power, at) for at in sharp[:_MOST_WAVES])
    return tuple(wave for wave in waves if _ignores_the_light(crops, wave))


def without_waves(plane: Floats, waves: Sequence[Wave], at: Position) -> Floats:
    """Subtract each wave, with the amplitude and phase that it has around each pixel."""
    known = np.abs(plane) < 1e30
    for wave in waves:
        carrier = _carrier(wave, at, plane.shape)
        amplitude = _amplitude(np.where(known, plane, 0), known, carrier)
        share = 1 if all(abs(own) in (0, 0.5) for own in wave) else 2  # the fastest has no twin
        plane = (plane - share * (amplitude * carrier).real).astype(np.float32)
    return plane


def _stands_alone(power: np.ndarray, peak: np.ndarray) -> bool:
    """Stripes and edges raise a whole line of the spectrum, and a wave one point."""
    rows, columns = (np.arange(at - 6, at + 7) % n for at, n in zip(peak, power.shape, strict=True))
    near = power[np.ix_(rows, columns)]
    return bool(
        near[6, 6] > _PEAK / 2 * max(map(np.median, (near[6], near[:, 6], near[3:10, 3:10])))
    )


def _change(crop: np.ndarray) -> np.ndarray:
    return crop[1] - crop[0] if len(crop) > 1 else crop[0] - uniform_filter(crop[0], 9)


def _carrier(wave: Wave, at: Position, shape: tuple[int, ...]) -> np.ndarray:
    places = (start + np.arange(n) for start, n in zip(at[1:], shape, strict=True))
    return np.outer(*(np.exp(2j * np.pi * f * own) for f, own in zip(wave, places, strict=True)))


def _amplitude(plane: np.ndarray, known: np.ndarray, carrier: np.ndarray) -> np.ndarray:
    def smooth(values: np.ndarray) -> np.ndarray:
        return uniform_filter(
            uniform_filter(values, _WINDOW, mode="constant"), _WINDOW, mode="constant"
        )

    # Beside a border or a gap, the mean would pass for a wave.
    weight = smooth(known.astype(float)) + 1e-9
    mean = smooth(plane.astype(float)) / weight
    return (smooth(plane * carrier.conj()) - mean * smooth(known * carrier.conj())) / weight


def _refined(power: np.ndarray, peak: np.ndarray) -> Wave:
    """The top of a parabola through the log power, along each axis."""
    found = []
    for axis, line in enumerate((power[:, peak[1]], power[peak[0]])):
        before, top, after = np.log(line.take(peak[axis] + np.arange(-1, 2), mode="wrap"))
        index = peak[axis] + (before - after) / (2 * (before - 2 * top + after))
        found.append(round(float((index / len(line) + 0.5) % 1 - 0.5), 4))
    return found[0], found[1]


def _ignores_the_light(crops: Sequence[np.ndarray], wave: Wave) -> bool:
    """Whether the wave is as strong on the bright parts of a specimen as on its dark parts."""
    carrier, sums, steps = _carrier(wave, Position(0), crops[0].shape[1:]), np.zeros((2, 2)), []
    strengths = []
    for crop in crops:
        change = _change(crop)
        amplitude = _amplitude(change, np.ones(change.shape, bool), carrier)
        model = (amplitude * carrier).real
        level = uniform_filter(without_waves(crop.mean(axis=0), [wave], Position(0)), 7)
        is_bright = level > np.median(level)
        for side, own in zip(sums, (~is_bright, is_bright), strict=True):
            side += (change * model)[own].sum(), np.square(model)[own].sum()
        steps.append(level.std() / (np.diff(change - 2 * model).std() / 7 + 1e-30))
        strengths.append(np.abs(amplitude)[:: _WINDOW // 2, :: _WINDOW // 2])
    dark, bright = sums[:, 0] / (sums[:, 1] + 1e-300)
    # With no specimen to compare on, the wave may be the specimen.
    is_even = len(crops[0]) > 1 or np.std(strengths) < (_MOST_GROWTH - 1) * np.mean(strengths)
    return bool(is_even and max(steps) > 1 and bright < _MOST_GROWTH * dark)
