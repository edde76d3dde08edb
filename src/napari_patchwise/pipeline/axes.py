"""What each axis of an image means, and how its planes, volumes and channels are found."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import product
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import NDArray

from napari_patchwise.core.box import Box, Shape
from napari_patchwise.core.errors import InputError

MOST_Q_CHANNELS = 8
MOST_SAMPLES = 8
MOST_CHANNELS = 4096

Frame = tuple[int, ...]
"""An index along each of `Layout.outer_axes`: one plane or volume, denoised by itself."""


@dataclass(frozen=True)
class Layout:
    """The checked axes, span and spacing of an image."""

    shape: Shape
    axes: str
    span: str
    spacing: dict[str, float]
    q_may_be_channels: bool = True

    @classmethod
    def of(
        cls,
        shape: Sequence[int],
        axes: str | None = None,
        span: str | None = None,
        spacing: Mapping[str, float] | None = None,
        q_may_be_channels: bool = True,
    ) -> "Layout":
        shape = tuple(int(length) for length in shape)
        if len(shape) < 2:
            raise ValueError(f"An image needs at least two dimensions; this has shape {shape}.")
        if 0 in shape:
            raise ValueError(f"The image is empty: its shape is {shape}.")
        axes = _checked_axes(axes, shape)
        span, steps = _checked_span(span, axes), _checked_spacing(spacing)
        layout = cls(shape, axes, span, steps, q_may_be_channels)
        if layout.samples > MOST_SAMPLES:
            raise ValueError(
                f"S is for up to {MOST_SAMPLES} colour samples, but that axis has "
                f"{layout.samples}. Name it C."
            )
        if layout.channel_count > MOST_CHANNELS:
            raise ValueError(
                f"Axes {axes!r} give {layout.channel_count} channels, and the limit is "
                f"{MOST_CHANNELS}. Name the axes of frames T or Z."
            )
        return layout

    @property
    def samples(self) -> int:
        return self.shape[self.axes.index("S")] if "S" in self.axes else 1

    @property
    def has_alpha(self) -> bool:
        return self.samples == 4

    @property
    def span_axes(self) -> tuple[int | None, int, int]:
        """The positions of the axes that methods call Z, Y and X."""
        depth = self.axes.index(self.span[0]) if len(self.span) == 3 else None
        return depth, self.axes.index("Y"), self.axes.index("X")

    @property
    def outer_axes(self) -> tuple[int, ...]:
        return tuple(i for i, letter in enumerate(self.axes) if letter not in self.span + "S")

    @property
    def channel_axes(self) -> tuple[int, ...]:
        def may_hold_channels(letter: str, length: int) -> bool:
            return letter == "Q" and self.q_may_be_channels and length <= MOST_Q_CHANNELS

        named = enumerate(zip(self.axes, self.shape, strict=True))
        return tuple(i for i, axis in named if axis[0] in "CS" or may_hold_channels(*axis))

    @property
    def channel_count(self) -> int:
        return math.prod(self.shape[axis] for axis in self.channel_axes)

    @property
    def extent(self) -> Box:
        """One frame, over (Z, Y, X)."""
        return self.spanned(Box.of(self.shape))

    @property
    def plane_step(self) -> float:
        """The distance between planes in pixel widths. Unknown, or time, counts as 1."""
        widths = [self.spacing[letter] for letter in "YX" if letter in self.spacing]
        if self.span != "ZYX" or "Z" not in self.spacing or not widths:
            return 1.0
        return self.spacing["Z"] / math.prod(widths) ** (1 / len(widths))

    def channel_of(self, index: Sequence[int]) -> int:
        """The channel of the pixel at `index`."""
        channel = 0
        for axis in self.channel_axes:
            channel = channel * self.shape[axis] + index[axis]
        return channel

    def channels_of(self, frame: Frame) -> tuple[int, ...]:
        """The channel of each sample of a frame."""
        corner = self.box_of(frame, self.extent).start
        return tuple(
            self.channel_of(
                [sample if a == "S" else i for a, i in zip(self.axes, corner, strict=True)]
            )
            for sample in range(self.samples)
        )

    def frames(self, region: Box) -> list[Frame]:
        return list(product(*(range(region.start[i], region.stop[i]) for i in self.outer_axes)))

    def channel_frames(self) -> list[Frame]:
        """The first frame of each set of channels that are denoised together, in order."""
        lengths = [n if i in self.channel_axes else 1 for i, n in enumerate(self.shape)]
        return self.frames(Box.of(lengths))

    def spanned(self, region: Box) -> Box:
        """The (Z, Y, X) part of a box over all axes."""
        spans = [(0, 1) if i is None else (region.start[i], region.stop[i]) for i in self.span_axes]
        return Box(*zip(*spans, strict=True))

    def box_of(self, frame: Frame, box: Box) -> Box:
        """The box over all axes that holds a (Z, Y, X) box of a frame, with all its samples."""
        spans = [(0, length) for length in self.shape]
        for outer, index in zip(self.outer_axes, frame, strict=True):
            spans[outer] = (index, index + 1)
        for axis, start, stop in zip(self.span_axes, *box, strict=True):
            if axis is not None:
                spans[axis] = (start, stop)
        return Box(*zip(*spans, strict=True))

    def per_axis(self, spanned: Shape, outer: int, samples: int) -> Shape:
        """Spread (Z, Y, X) sizes over all axes."""
        sizes = dict(zip(self.span_axes, spanned, strict=True))
        return tuple(sizes.get(i, samples if a == "S" else outer) for i, a in enumerate(self.axes))

    def as_tile(self, block: NDArray[Any]) -> NDArray[Any]:
        """View a block of one frame, which has all axes, as (samples, Z, Y, X)."""
        inner = [self.axes.index("S") if "S" in self.axes else None, *self.span_axes]
        ordered = block.transpose(*self.outer_axes, *(i for i in inner if i is not None))
        kept = (np.newaxis if i is None else slice(None) for i in inner)
        return ordered[(*[0] * len(self.outer_axes), *kept)]

    def region(self, slices: Sequence[slice] | None) -> Box:
        """Check a user's region: one slice for each axis."""
        if slices is None:
            return Box.of(self.shape)
        if not isinstance(slices, Sequence) or list(map(type, slices)) != [slice] * len(self.shape):
            raise ValueError(f"region needs one slice for each of the axes {self.axes!r}.")
        start, stop, steps = zip(*map(slice.indices, slices, self.shape), strict=True)
        if set(steps) != {1} or 0 in Box(start, stop).shape:
            raise ValueError(f"region must be a box of pixels with steps of 1; got {slices}.")
        return Box(start, stop)


def _checked_axes(axes: str | None, shape: Shape) -> str:
    if axes is None:
        if len(shape) > 2 and shape[-1] in (3, 4):
            others = "Q" * (len(shape) - 3)
            raise ValueError(
                f"The last axis of shape {shape} may hold colours or pixels. Pass axes: "
                f"{others + 'YXS'!r} for RGB(A), or {others + 'QYX'!r}."
            )
        return "Q" * (len(shape) - 2) + "YX"
    if not isinstance(axes, str):
        raise TypeError(f"axes must be a string such as 'ZYX'; got {axes!r}.")
    axes = axes.strip().upper()
    if unknown := sorted(set(axes) - set("TCZYXSQ")):
        raise ValueError(
            f"axes {axes!r} has unknown letters {unknown}. Use T, C, Z, Y, X, S for RGB "
            "samples, and Q for anything else."
        )
    if len(axes) != len(shape):
        raise ValueError(f"axes {axes!r} needs one letter for each axis of shape {shape}.")
    if repeated := [letter for letter in "TCZYXS" if axes.count(letter) > 1]:
        raise ValueError(f"axes {axes!r} names {repeated[0]} twice. Only Q may repeat.")
    if not {"Y", "X"} <= set(axes):
        raise ValueError(f"axes {axes!r} must name both Y and X.")
    return axes


def _checked_span(span: str | None, axes: str) -> str:
    if span is None:
        return "ZYX" if "Z" in axes else "YX"
    if not isinstance(span, str):
        raise TypeError(f"span must be a string such as 'ZYX'; got {span!r}.")
    for known in ("YX", "ZYX", "TYX"):
        if sorted(span.strip().upper()) == sorted(known):
            if known[0] not in axes:
                raise ValueError(f"span {span!r} needs a {known[0]} axis, but axes is {axes!r}.")
            return known
    raise ValueError(f"span must be 'YX', 'ZYX' or 'TYX'; got {span!r}.")


def _checked_spacing(spacing: Mapping[str, float] | None) -> dict[str, float]:
    if spacing is None:
        return {}
    if not isinstance(spacing, Mapping):
        raise TypeError("spacing maps axes to steps, such as {'Z': 0.3, 'Y': 0.1, 'X': 0.1}.")
    for letter, step in spacing.items():
        if str(letter).upper() not in set("TCZYXSQ"):
            raise ValueError(f"spacing names an unknown axis, {letter!r}. Use T, Z, Y or X.")
        if not isinstance(step, Real) or not 0 < float(step) < math.inf:
            raise ValueError(f"The spacing of {letter} must be a positive number; got {step!r}.")
    return {letter.upper(): float(step) for letter, step in spacing.items()}


def completed_spacing(
    given: Mapping[str, float] | None, own: Mapping[str, float]
) -> dict[str, float]:
    """The steps that the user gave, and the image's own for the rest.

    Steps along Y or X may be in another unit than the image's, so its Z step is scaled to them.
    """
    steps = _checked_spacing(given)
    shared = next((axis for axis in "XY" if axis in steps and axis in own), None)
    if shared is None and set(steps) & set("YX"):
        return steps
    factor = steps[shared] / own[shared] if shared else 1
    return {axis: step * factor for axis, step in own.items()} | steps


def channel_order(known: Sequence[str], found: Sequence[str]) -> list[int] | None:
    """Where each channel of an image is among those that settings were made for.

    None if the names say nothing, and the channels go by position.
    """
    shared = set(known) & set(found) - {""}
    if not shared or list(known) == list(found):
        return None
    if any(known.count(name) != 1 for name in found):
        raise InputError(
            f"The settings are for the channels {', '.join(known)}, "
            f"but this image has {', '.join(found)}.",
            "measure the noise on an image with its channels",
        )
    return [known.index(name) for name in found]
