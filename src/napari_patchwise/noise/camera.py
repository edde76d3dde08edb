"""A camera's calibration: the offset, read variance and gain of each pixel."""

import hashlib
import os
import zipfile
from collections.abc import Mapping, Sequence
from copy import copy
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.ndimage import gaussian_filter

from napari_patchwise.core.archives import load_arrays, save_arrays
from napari_patchwise.core.arrays import Doubles, Floats
from napari_patchwise.core.errors import InputError
from napari_patchwise.noise.field import Position
from napari_patchwise.noise.model import NoiseModel

MAPS = ("offset", "variance", "gain")
FORMAT = 1
# A pixel with less of the median gain is dead. Dividing by its gain would only magnify noise.
_DEAD = 0.1
# Shading is taken to be smooth over this many pixels, and gains not.
_SHADING = 8
# Pixels of real sensors differ in gain by a few percent. A specimen differs by more.
_MOST_UNEVEN = 0.2
# Pixels this little above the median variance are not worth quietening.
_USUAL_VARIANCE = 1.3


class Camera:
    """The offset, read variance and gain of each pixel of a sensor, in counts.

    With a camera, a result has the median offset and gain at every pixel, and noisy pixels count
    for less. The noise model is still measured, unless all three are numbers.

    Parameters
    ----------
    offset, variance, gain
        (Y, X) maps of one shape, or numbers. Each is optional. A gain map may have any scale.

    Raises
    ------
    ValueError
        If a map is not finite or not a plane, if the shapes differ, or if a variance is negative.

    Examples
    --------
    >>> import numpy as np
    >>> import napari_patchwise as pw
    >>> dark = np.random.default_rng(0).normal(100, 2, (50, 64, 64))
    >>> pw.Camera.from_frames(dark).save("camera.npz")
    >>> camera = pw.Camera.load("camera.npz").crop(16, 0)
    >>> pw.denoise(dark[0, 16:], pw.Gaussian(), camera=camera).image.shape
    (48, 64)
    """

    def __init__(
        self,
        offset: ArrayLike | None = None,
        variance: ArrayLike | None = None,
        gain: ArrayLike | None = None,
    ) -> None:
        self.offset, self.variance, self.gain = map(_checked, MAPS, (offset, variance, gain))
        self.corner: tuple[int, int] | None = None
        """The (Y, X) pixel of the sensor at which images start, if they are crops."""
        self.file: Path | None = None
        """Where it was last saved, or loaded from."""
        shapes = {own.shape for own in self.arrays.values() if own.ndim}
        if len(shapes) > 1:
            raise ValueError(f"The camera's maps must have one shape; got {sorted(shapes)}.")
        self.shape: tuple[int, ...] = next(iter(shapes), ())
        """Of the maps. Empty if there are only numbers."""
        if self.variance is not None and self.variance.min() < 0:
            raise ValueError("The camera's variance must be 0 or more.")
        if self.gain is not None and not self._medians["gain"] > 0:
            raise ValueError("The camera's gain must be above 0.")

    @classmethod
    def from_frames(cls, dark: Any, lit: Any = None) -> Self:
        """Calibrate a camera from its own frames.

        Parameters
        ----------
        dark
            (T, Y, X) frames with no light, at the exposure of the data. Take a hundred or more:
            the error of their mean goes into every result.
        lit
            For the gain: such stacks of an evenly lit, still field, at several levels.

        Returns
        -------
        Camera

        Raises
        ------
        ValueError
            If there are too few frames, their shapes differ, or the lit ones show no even light.
        """
        offset, variance = _moments(dark, "dark")
        if lit is None or (isinstance(lit, Sequence) and not lit):
            return cls(offset, variance)
        stacks = [lit] if np.ndim(lit[0]) == 2 else lit
        pairs = [_moments(stack, "lit", offset.shape) for stack in stacks]
        signal = np.sum([mean - offset for mean, _ in pairs], axis=0)
        shot = np.sum([own - variance for _, own in pairs], axis=0)
        light, noise = (gaussian_filter(own, _SHADING) for own in (signal, shot))
        if min(light.min(), noise.min()) <= 0:
            raise ValueError("The lit frames must be brighter and noisier than the dark ones.")
        if np.quantile(np.abs(signal / light - 1), 0.9) > _MOST_UNEVEN:
            raise ValueError("The lit frames must show an even field, with no specimen in focus.")
        # A pixel's own variance is far less exact than its mean, so only their average is used.
        return cls(offset, variance, np.maximum(signal, 0) / light * noise / light)

    def crop(self, y: int, x: int) -> Self:
        """This camera, for images that show a part of its sensor.

        Parameters
        ----------
        y, x
            The pixel of the maps at which the images start.

        Returns
        -------
        Camera

        Raises
        ------
        ValueError
            If that is no pixel.
        """
        if not all(isinstance(own, int | np.integer) and own >= 0 for own in (y, x)):
            raise ValueError(f"A crop starts at two whole numbers from 0 up; got {y!r} and {x!r}.")
        cropped = copy(self)
        cropped.corner = int(y), int(x)
        return cropped

    def save(self, path: str | os.PathLike[str], overwrite: bool = False) -> None:
        """Write the maps to one .npz file, to which recipes then refer.

        Parameters
        ----------
        path
            The file to write.
        overwrite
            Whether to replace a file of that name.

        Raises
        ------
        FileExistsError
            If the file exists and `overwrite` is false.
        """
        corner = {} if self.corner is None else {"corner": np.array(self.corner)}
        save_arrays(path, {"camera_format": np.array(FORMAT), **self.arrays, **corner}, overwrite)
        self.file = Path(path).resolve()

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Self:
        """Read a camera that `save` wrote.

        Parameters
        ----------
        path
            The file to read.

        Returns
        -------
        Camera

        Raises
        ------
        ValueError
            If the file is damaged, or holds no camera.
        """
        try:
            arrays = load_arrays(path)
            if arrays.pop("camera_format") > FORMAT:
                raise ValueError("it is from a later release")
            corner = arrays.pop("corner", None)
            camera = cls(**arrays)
            camera.file = Path(path).resolve()
            return camera if corner is None else camera.crop(*corner)
        except (ValueError, KeyError, TypeError, EOFError, zipfile.BadZipFile) as error:
            raise ValueError(
                f"{path} is not a camera saved by napari-patchwise: {error}"
            ) from error

    def describe(self) -> str:
        """The calibration in plain words."""
        size = f"{self.shape[1]}×{self.shape[0]} pixels" if self.shape else "No maps"
        return (
            ", ".join([size, *(f"{name} {own:.4g}" for name, own in self._medians.items())]) + "."
        )

    def __repr__(self) -> str:
        return f"<Camera: {self.describe()}>"

    @property
    def arrays(self) -> dict[str, Floats]:
        return {name: own for name in MAPS if (own := getattr(self, name)) is not None}

    @cached_property
    def digest(self) -> str:
        content = hashlib.sha256()
        for name, values in self.arrays.items():
            content.update(f"{name}{values.shape}".encode() + values.tobytes())
        return content.hexdigest()[:16]

    @property
    def model(self) -> NoiseModel | None:
        """The noise of a camera that three numbers describe."""
        if self.shape or len(known := self._medians) < len(MAPS):
            return None
        return NoiseModel.poisson_gaussian(known["gain"], known["offset"], known["variance"] ** 0.5)

    def check(self, plane: tuple[int, ...]) -> None:
        """Raise unless the maps say which of their pixels a (Y, X) `plane` has."""
        if not self.shape or (self.corner is None and plane == self.shape):
            return
        sizes = f"The camera's maps have shape {self.shape}, and the image's planes {plane}"
        if self.corner is None:
            raise InputError(f"{sizes}.", "give the pixel of the sensor at which the image starts")
        if (np.add(self.corner, plane) > self.shape).any():
            raise ValueError(f"{sizes}, which do not fit from the pixel {self.corner} on.")

    def corrected(self, plane: Floats, at: Position) -> Floats:
        """A (Y, X) array as pixels of the median offset and gain would have recorded it."""
        if not self.shape:
            return plane
        scale, shift, _ = self._tables[:, *self._window(at, plane.shape)]
        return plane * scale + shift

    def excess(self, at: Position, shape: tuple[int, ...]) -> Floats | None:
        """How much more read variance than is usual each corrected pixel has."""
        if not self.shape or self.variance is None:
            return None
        return np.ascontiguousarray(self._tables[2][self._window(at, shape)])

    def _window(self, at: Position, shape: tuple[int, ...]) -> tuple[slice, ...]:
        starts = np.add(self.corner or 0, at[1:])
        return tuple(map(slice, starts, starts + shape))

    @cached_property
    def _medians(self) -> Mapping[str, float]:
        return {name: float(np.median(own)) for name, own in self.arrays.items()}

    @cached_property
    def _tables(self) -> Floats:
        maps: dict[str, Any] = {"offset": 0, "variance": 0, "gain": 1}
        usual, maps = maps | dict(self._medians), maps | self.arrays
        response = np.broadcast_to(maps["gain"] / usual["gain"], self.shape)
        is_dead = response < _DEAD
        scale = 1 / np.where(is_dead, 1, response)
        excess = maps["variance"] * scale**2 - usual["variance"]
        excess = np.where(excess > (_USUAL_VARIANCE - 1) * usual["variance"], excess, 0)
        shift = usual["offset"] - maps["offset"] * scale
        return np.array([scale, shift, np.where(is_dead, 1e30, excess)], np.float32)


def _checked(name: str, values: ArrayLike | None) -> Floats | None:
    if values is None:
        return None
    array = np.array(values, np.float32)
    array = array.reshape(array.shape[-2:]) if set(array.shape[:-2]) == {1} else array
    if array.ndim not in (0, 2) or not array.size or not np.isfinite(array).all():
        raise ValueError(
            f"The camera's {name} must be a finite number or (Y, X) map; got shape {array.shape}."
        )
    array.flags.writeable = False
    return array


def _moments(frames: Any, name: str, shape: tuple[int, ...] = ()) -> tuple[Doubles, Doubles]:
    """Each pixel's mean and variance, reading one frame at a time."""
    if len(np.shape(frames)) != 3 or (count := np.shape(frames)[0]) < 2:
        raise ValueError(f"The {name} frames must be a (T, Y, X) stack of two or more.")
    first: NDArray[np.float64] = np.asarray(frames[0], np.float64)
    if shape and first.shape != shape:
        raise ValueError(f"The lit frames have shape {first.shape}, and the dark ones {shape}.")
    total, squares = np.zeros_like(first), np.zeros_like(first)
    for index in range(1, count):
        change = np.asarray(frames[index]) - first
        total += change
        squares += change**2
    return first + total / count, np.maximum(squares - total**2 / count, 0) / (count - 1)
