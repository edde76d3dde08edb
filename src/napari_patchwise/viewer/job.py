"""A layer with the settings to denoise it by. Made on the main thread, run on any."""

import math
import threading
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar
from weakref import WeakKeyDictionary

import numpy as np
from napari.layers import Image

from napari_patchwise.core.arrays import Floats
from napari_patchwise.core.box import Box
from napari_patchwise.core.progress import Progress, portion
from napari_patchwise.core.team import Team
from napari_patchwise.io import Stack
from napari_patchwise.methods import Method
from napari_patchwise.noise.estimate.measure import NoiseMeasurement
from napari_patchwise.noise.model import NoiseModel
from napari_patchwise.pipeline.apply import denoise_region
from napari_patchwise.pipeline.axes import Layout, completed_spacing, method_takes
from napari_patchwise.pipeline.fitted import Fitted, Recipe, Result
from napari_patchwise.pipeline.fitting import fit_share
from napari_patchwise.pipeline.measure import (
    measure_channels,
)
from napari_patchwise.pipeline.source import checked_image
from napari_patchwise.viewer.calibration import value_line
from napari_patchwise.viewer.geometry import Region

T = TypeVar("T")

_REMEMBERED = 16
_FINGERPRINT_PIXELS = 4096
_MOST_VIEWED_VALUES = 2**26
_FEW_PIXELS = 24


def each_with_progress(
    jobs: Sequence["Job"], progress: Progress
) -> Iterator[tuple["Job", Progress]]:
    """Each job with its share of the bar. The stage names the layer if there are several."""
    for index, job in enumerate(jobs):
        prefix = f"{job.name}: " if len(jobs) > 1 else ""
        yield job, portion(progress, index / len(jobs), (index + 1) / len(jobs), prefix)


def fit_all(jobs: Sequence["Job"], progress: Progress) -> list[Fitted]:
    return [job.fit(step) for job, step in each_with_progress(jobs, progress)]


@dataclass(eq=False)
class _Memo:
    """The latest fits and noise measurements of one layer's pixels, shared by all widgets."""

    data: Any
    fingerprint: bytes
    results: dict[Hashable, Any] = field(default_factory=dict)
    window: tuple[str, Box, Any] = ("", Box((), ()), None)
    """The recipe, the box and the pixels of the latest preview of a movie."""
    lock: threading.RLock = field(default_factory=threading.RLock)

    def get(self, key: Hashable, compute: Callable[[], T], progress: Progress) -> T:
        if (known := self.results.get(key)) is not None:
            return known
        while not self.lock.acquire(timeout=0.02):  # another thread may be computing just this
            progress(0, "Waiting for a fit")
        try:
            if key not in self.results:
                self.results[key] = compute()
                if len(self.results) > _REMEMBERED:
                    del self.results[next(iter(self.results))]
            return self.results[key]
        finally:
            self.lock.release()


_MEMOS: WeakKeyDictionary[Image, _Memo] = WeakKeyDictionary()


def _memo_of(layer: Image, data: Any) -> _Memo:
    fingerprint = b""
    if type(data) is np.ndarray:  # may be edited in place, with no event
        picks = np.random.default_rng(0).integers(data.size, size=_FINGERPRINT_PIXELS)
        fingerprint = data.flat[picks].tobytes()
    memo = _MEMOS.get(layer)
    if memo is None or memo.data is not data or memo.fingerprint != fingerprint:
        memo = _MEMOS[layer] = _Memo(data, fingerprint)
    return memo


@dataclass(frozen=True, eq=False)
class Job:
    """Only the main thread may look at `layer`."""

    layer: Image
    name: str
    stack: Stack
    layout: Layout
    recipe: Recipe
    value_line: tuple[float, float] | None
    _memo: _Memo

    @classmethod
    def of(
        cls,
        layer: Image,
        stack: Stack,
        method: Method,
        spacing: Mapping[str, float] | None = None,
        **options: Any,
    ) -> "Job":
        """Check the options of `denoise` against the layer, without reading it."""
        options = {"span": None, "noise": None, "seed": 0} | options
        spacing = completed_spacing(spacing, stack.spacing)
        recipe, layout = Recipe.for_image(
            stack.data, method, axes=stack.axes, spacing=spacing, **options
        )
        if isinstance(recipe.noise, tuple):
            recipe = recipe.model_copy(update={"channel_names": stack.channel_names})
        return cls(
            layer, layer.name, stack, layout, recipe, value_line(layer), _memo_of(layer, stack.data)
        )

    def with_method(self, method: Method) -> "Job":
        """The same job for another method. A span that was left at its default follows that."""
        shape, axes, span = self.layout.shape, self.layout.axes, self.layout.span
        is_chosen = span != Layout.of(shape, axes, method=self.recipe.method).span
        kept = span if is_chosen and method_takes(method, span) else None
        layout = Layout.of(shape, axes, kept, self.layout.spacing, method=method)
        recipe = self.recipe.model_copy(update={"method": method, "span": layout.span})
        return replace(self, layout=layout, recipe=recipe)

    @property
    def key(self) -> Hashable:
        """Equal for jobs that give the same pixels at full strength."""
        return self._memo, self._settings

    @property
    def at_full_strength(self) -> "Job":
        return replace(self, recipe=self.recipe.model_copy(update={"strength": 1}))

    @property
    def known_fit(self) -> Fitted | None:
        """What `fit` would return, if it has been computed."""
        fitted = self._memo.results.get(self._settings)
        return fitted and fitted.with_strength(self.recipe.strength)

    @property
    def channel_names(self) -> list[str]:
        count = self.layout.channel_count
        if len(self.stack.channel_names) == count:
            return list(self.stack.channel_names)
        if self.layout.samples == count > 2:
            return ["Red", "Green", "Blue", "Alpha", *map(str, range(4, count))][:count]
        return [f"Channel {channel}" for channel in range(count)]

    def measure(self, progress: Progress) -> tuple[NoiseMeasurement, ...]:
        """The noise measured in each channel, whatever the recipe says of it."""
        axes, seed = self.layout.axes, self.recipe.seed
        camera = self.recipe.open_camera()
        return self._memo.get(
            (axes, seed, self.recipe.camera),
            lambda: measure_channels(
                self.stack.data, axes, camera=camera, seed=seed, progress=progress
            ),
            progress,
        )

    def measured_noise(self, progress: Progress) -> list[NoiseModel] | None:
        """The models of `measure`, unless the span takes an axis that it took for channels."""
        if (
            Layout.of(self.layout.shape, self.layout.axes).channel_count
            != self.layout.channel_count
        ):
            return None
        return [own.model for own in self.measure(progress)]

    def fit(self, progress: Progress) -> Fitted:
        """The fit of the whole layer. Other settings reuse its noise estimate."""
        fitted = self._memo.get(
            self._settings, lambda: self.at_full_strength._fit(progress), progress
        )
        return fitted.with_strength(self.recipe.strength)

    def apply(self, region: Region | None, progress: Progress) -> Result:
        """Denoise a region, or everything, into memory."""
        share = 0 if self.known_fit else fit_share(self.recipe.method, self.layout.shape)
        fitted = self.fit(portion(progress, 0, share))
        return fitted.apply(self.stack.data, region=region, progress=portion(progress, share, 1))

    def view(self, region: Region, progress: Progress) -> Floats:
        """A plane at full strength. The frames that came with it are kept for the next call."""
        box, key = self.layout.region(region), self._settings
        tiling = self.fit(portion(progress, 0, 0)).tiling(self.layout.shape)
        known, held, values = self._memo.window
        if known != key or box.within(held) != box:
            held = tiling.computed_with(box)
            values = self.at_full_strength.apply(held.slices(), progress).image
            if tiling.local:
                self._memo.window = key, held, values
        return values[box.slices(held)]

    def affordable(self, region: Region) -> Region:
        """A region of a plane, or its central block if it draws on too many frames to wait for."""
        box, fitted = self.layout.region(region), self.known_fit
        tiling = fitted and fitted.tiling(self.layout.shape)
        if not tiling or math.prod(tiling.computed_with(box).shape) <= _MOST_VIEWED_VALUES:
            return region
        centre = Box.of((1,) * len(region), [(a + b) // 2 for a, b in zip(*box, strict=True)])
        block = tiling.computed_with(centre)
        for axis in self.layout.plane_axes:
            box = box.within(box.along(axis, block.start[axis], block.stop[axis]))
        return box.slices()

    def compile(self, pixel: Sequence[int], progress: Progress) -> None:
        """Denoise a few pixels, so that what is timed next does not include compiling."""
        layout, fitted = self.layout, self.fit(progress)
        few = layout.per_axis((_FEW_PIXELS,) * len(layout.span_axes), 1, layout.samples)
        if not fitted.tiling(layout.shape).local:
            self.apply(tuple(slice(index, index + 1) for index in pixel), progress)
            return
        shape = [
            n if axis in layout.channel_axes else few[axis] for axis, n in enumerate(layout.shape)
        ]
        crop = np.asarray(self.stack.data[Box.of(shape).within(Box.of(layout.shape)).slices()])
        with Team.start(None, progress) as team:  # `apply` would refit for so small an image
            denoise_region(checked_image(crop), fitted.tiling(crop.shape), Box.of(crop.shape), team)

    @property
    def _settings(self) -> str:
        return self.recipe.model_dump_json(exclude={"strength"})

    def _fit(self, progress: Progress) -> Fitted:
        is_given = self.recipe.noise is not None
        models = None if is_given else self.measured_noise(portion(progress, 0, 0.1))
        with Team.start(None, portion(progress, 0.1, 1)) as team:
            return Fitted.of(
                self.recipe, checked_image(self.stack.data), self.layout, team, models or ()
            )
