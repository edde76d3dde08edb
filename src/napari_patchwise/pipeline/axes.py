"""What each axis of an image means, and how its planes, volumes and channels are found."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import product
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import NDArray

from napari_patchwise.core.box import Box, Shape
from napari_patchwise.core.errors import InputError
from napari_patchwise.methods.base import Method

MOST_Q_CHANNELS = 8
MOST_SAMPLES = 8
MOST_JOINED_CHANNELS = 1024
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
        method: Method | type[Method] = Method,
    ) -> "Layout":
        shape = tuple(int(length) for length in shape)
        if len(shape) < 2:
            raise ValueError(f"An image needs at least two dimensions; this has shape {shape}.")
        if 0 in shape:
            raise ValueError(f"The image is empty: its shape is {shape}.")
        axes = _checked_axes(axes, shape)
        span = _default_span(axes, shape, method) if span is None else span
        span, steps = _checked_span(span, axes, method), _checked_spacing(spacing)
        layout = cls(shape, axes, span, steps, q_may_be_channels)
        if "C" in span and layout.samples > MOST_JOINED_CHANNELS:
            raise ValueError(
                f"Up to {MOST_JOINED_CHANNELS} channels can be joined, and there are "
                f"{layout.samples}. Bin them, or leave C out of span."
            )
        if "S" in axes and layout.samples > MOST_SAMPLES:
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
        return 1 if self.sample_axis is None else self.shape[self.sample_axis]

    @property
    def sample_axis(self) -> int | None:
        """The axis of the channels that are denoised together: S, or C if the span joins it."""
        letter = "C" if "C" in self.span else "S"
        return self.axes.index(letter) if letter in self.axes else None

    @property
    def has_alpha(self) -> bool:
        return "S" in self.axes and self.samples == 4

    @cached_property
    def span_axes(self) -> tuple[int | None, ...]:
        """The position of each of `tile_axes`. None stands for the plane axis of a 2D tile."""
        leading: list[int | None] = [
            max((i for i, own in enumerate(self.axes) if own == letter), key=self.shape.__getitem__)
            for letter in self.span.strip("CYX")
        ]
        return *(leading or [None]), *self.plane_axes

    @property
    def plane_axes(self) -> tuple[int, int]:
        return self.axes.index("Y"), self.axes.index("X")

    @property
    def tile_axes(self) -> str:
        named = _as_method_sees(self.span).removeprefix("C")
        return "QYX" if named == "YX" else named

    @cached_property
    def outer_axes(self) -> tuple[int, ...]:
        inner = (self.sample_axis, *self.span_axes)
        return tuple(axis for axis in range(len(self.axes)) if axis not in inner)

    @cached_property
    def channel_axes(self) -> tuple[int, ...]:
        def may_hold_channels(letter: str, length: int) -> bool:
            return letter == "Q" and self.q_may_be_channels and length <= MOST_Q_CHANNELS

        named = enumerate(zip(self.axes, self.shape, strict=True))
        found = (i for i, axis in named if axis[0] in "CS" or may_hold_channels(*axis))
        return tuple(axis for axis in found if axis not in self.span_axes)

    @property
    def channel_count(self) -> int:
        return math.prod(self.shape[axis] for axis in self.channel_axes)

    @cached_property
    def stack_axes(self) -> tuple[int, ...]:
        """Those along which the planes of one channel lie."""
        others = self.channel_axes + self.plane_axes
        return tuple(axis for axis in range(len(self.axes)) if axis not in others)

    @property
    def plane_count(self) -> int:
        """In each channel."""
        return math.prod(self.shape[axis] for axis in self.stack_axes)

    @property
    def plane_shape(self) -> Shape:
        return tuple(self.shape[axis] for axis in self.plane_axes)

    @property
    def extent(self) -> Box:
        """One frame, over the tiles' axes."""
        return self.spanned(Box.of(self.shape))

    @property
    def plane_step(self) -> float:
        """The distance between planes in pixel widths. Unknown, or time, counts as 1."""
        widths = [self.spacing[letter] for letter in "YX" if letter in self.spacing]
        if "Z" not in self.span or "Z" not in self.spacing or not widths:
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
        first = self.channel_of(self.box_of(frame, self.extent).start)
        later = (axis for axis in self.channel_axes if axis > (self.sample_axis or 0))
        step = math.prod(self.shape[axis] for axis in later)
        return tuple(range(first, first + step * self.samples, step))

    def plane_numbers(self, box: Box) -> NDArray[np.intp]:
        """The number of each plane of a box within its channel. Other axes have length 1."""
        numbers = np.zeros((1,) * len(self.axes), np.intp)
        for axis, indices in enumerate(np.ogrid[box.slices()]):
            if axis in self.stack_axes:
                numbers = numbers * self.shape[axis] + indices
        return numbers

    def frames(self, region: Box) -> list[Frame]:
        return list(product(*(range(region.start[i], region.stop[i]) for i in self.outer_axes)))

    def channel_frames(self) -> list[Frame]:
        """The first frame of each set of channels that are denoised together, in order."""
        lengths = [n if i in self.channel_axes else 1 for i, n in enumerate(self.shape)]
        return self.frames(Box.of(lengths))

    def spanned(self, region: Box) -> Box:
        """The spanned part of a box over all axes."""
        spans = [(0, 1) if i is None else (region.start[i], region.stop[i]) for i in self.span_axes]
        return Box(*zip(*spans, strict=True))

    def box_of(self, frame: Frame, box: Box) -> Box:
        """The box over all axes that holds a spanned box of a frame, with all its samples."""
        spans = [(0, length) for length in self.shape]
        for outer, index in zip(self.outer_axes, frame, strict=True):
            spans[outer] = (index, index + 1)
        for axis, start, stop in zip(self.span_axes, *box, strict=True):
            if axis is not None:
                spans[axis] = (start, stop)
        return Box(*zip(*spans, strict=True))

    def per_axis(self, spanned: Shape, outer: int, samples: int) -> Shape:
        """Spread spanned sizes over all axes."""
        sizes = dict(zip(self.span_axes, spanned, strict=True))
        return tuple(
            sizes.get(i, samples if i == self.sample_axis else outer) for i in range(len(self.axes))
        )

    def as_tile(self, block: NDArray[Any]) -> NDArray[Any]:
        """View a block of one frame, which has all axes, as (samples, *tile_axes)."""
        inner = [self.sample_axis, *self.span_axes]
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
        if set(steps) != {1} or min(Box(start, stop).shape) < 1:
            raise ValueError(
                f"region must be a box that holds pixels, with steps of 1; got {slices}."
            )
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


def _default_span(axes: str, shape: Shape, method: Method | type[Method]) -> str:
    lengths = list(zip(axes, shape, strict=True))
    leading = "Z" * ("Z" in axes)
    if method.uses_time:
        leading = "T" * any(axis == "T" and n > 1 for axis, n in lengths) + leading
        if len(leading) < 2 and any(axis == "Q" and n > MOST_Q_CHANNELS for axis, n in lengths):
            leading += "Q"
    return leading + "YX"


def _as_method_sees(span: str) -> str:
    return span.replace("Q", "Z" if "T" in span else "T")


def method_takes(method: Method | type[Method], span: str) -> bool:
    return _as_method_sees(span) in method.spans


def _checked_span(span: str, axes: str, method: Method | type[Method]) -> str:
    if not isinstance(span, str):
        raise TypeError(f"span must be a string such as 'ZYX'; got {span!r}.")
    letters = "".join(sorted(span.strip().upper(), key="CTQZYX".find))
    if not method_takes(method, letters):
        known = ", ".join(map(repr, method.spans))
        raise ValueError(f"span must be one of {known} for this method; got {span!r}.")
    if absent := [letter for letter in letters if letter not in axes]:
        raise ValueError(f"span {span!r} needs a {absent[0]} axis, but axes is {axes!r}.")
    if "C" in letters and "S" in axes:
        raise ValueError("The channels of an RGB image cannot be joined. Leave C out of span.")
    return letters


def span_within(span: str, axes: str) -> str:
    """A span without the axes that an image lacks, as when a volume's settings meet a plane."""
    return "".join(letter for letter in span if letter in axes.upper() + "YX")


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
