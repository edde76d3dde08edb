"""Find out from the data whether a camera has noisy pixels and, in a stack, which they are."""

from collections.abc import Sequence

import numpy as np
from scipy.ndimage import convolve, median_filter

from napari_patchwise.core.arrays import Doubles, Floats
from napari_patchwise.kernels.defects import count_pits
from napari_patchwise.noise.camera import Camera
from napari_patchwise.noise.estimate.measure import measure_noise
from napari_patchwise.noise.model import NoiseModel
from napari_patchwise.noise.vst import Stabiliser

# Gaussian noise makes a pit in one of 100,000 pixels, and sCMOS cameras in one of 1,000. Theirs
# lie on flat ground in 9 cases of 10, and those of photographed textures in under 3.
_LEAST_PITS, _PIT_SHARE, _ON_FLAT = 8, 2.5e-4, 0.7
# With more equal neighbours, the noise is below one count, and every rounding is a pit.
_MOST_TIES = 0.3
_COUNTED_PIXELS = 2**18
FEWEST_FRAMES = 4
_AXIAL = np.array([[0, 1, 0], [1, 0, 1], [0, 1, 0]]) / 4
# A spot's neighbours share in its flicker and in its light. A pixel's fault is its own.
_LONE = 4
_ERRORS = 2.5
# A larger offset, in σ, is a hot or a dead pixel. Those are removed only on request.
_MOST_OFFSET = 5
# Sensors have less. More would be a fine texture of the specimen.
_MOST_FIXED_SHARE = 0.1


def has_noisy_pixels(crops: Sequence[Floats], model: NoiseModel) -> bool:
    """Whether there are far more pits than the model allows, and not as part of a texture."""
    if model.is_noiseless or model.curve or model.is_wide:
        return False
    planes = [plane for crop in crops for plane in crop]
    planes = planes[:: sum(plane.size for plane in planes) // _COUNTED_PIXELS + 1]
    if np.count_nonzero(planes[0][:, 1:] == planes[0][:, :-1]) > _MOST_TIES * planes[0].size:
        return False
    pixels, vst = sum(plane.size for plane in planes), Stabiliser(model)
    pits, on_flat = np.sum([count_pits(vst.forward(own)) for own in planes], axis=0)
    return bool(on_flat > max(_LEAST_PITS + _PIT_SHARE * pixels, _ON_FLAT * pits))


def learned_camera(mean: Doubles, variance: Doubles, frames: int, model: NoiseModel) -> Camera:
    """The offsets and variances by which single pixels stand out, from their moments in time."""
    level = median_filter(mean, 3, mode="mirror")
    usual = np.maximum(model.variance(mean), model.variance_line()[2])
    excess = variance - usual
    around = np.maximum(convolve(excess, _AXIAL, mode="mirror"), 0)
    is_noisy = (excess > _ERRORS * usual * np.sqrt(3 / frames)) & (excess > _LONE * around)

    offset, wider = mean - level, median_filter(mean, 5, mode="mirror")
    shoulder = convolve(mean, _AXIAL, mode="mirror") - wider
    is_off = offset**2 > _ERRORS**2 * 1.2 * np.where(is_noisy, variance, usual) / frames
    is_off &= (shoulder * offset < offset**2 / _LONE) & (offset**2 < _MOST_OFFSET**2 * usual)
    return Camera(np.where(is_off, offset, 0), np.where(is_noisy, excess, 0))


def fixed_share(mean: Floats, frames: int, model: NoiseModel) -> float:
    """The white noise of a mean of frames beyond theirs, as a share of one frame's variance."""
    found = measure_noise([mean[None]]).model
    if found.is_wide or found.typical_level is None:
        return 0.0
    share = found.sigma**2 / max(model.variance(found.typical_level), 1e-300) - 1 / frames
    return round(float(np.clip(share, 0, _MOST_FIXED_SHARE)), 4)
