"""The one fit: the noise of each channel, then what the method learns from a bounded sample."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from napari_patchwise.core.box import Box
from napari_patchwise.core.progress import COMPILING
from napari_patchwise.core.team import Team
from napari_patchwise.kernels.ahead import compile_ahead
from napari_patchwise.kernels.usual_calls import PREPROCESSING
from napari_patchwise.methods.base import Method, Sample, Scene
from napari_patchwise.methods.common.tile import Tile
from napari_patchwise.noise.model import NoiseModel
from napari_patchwise.pipeline.apply import read_tile
from napari_patchwise.pipeline.axes import Frame, Layout
from napari_patchwise.pipeline.best_blur import best_blur
from napari_patchwise.pipeline.channel_fit import ChannelFit
from napari_patchwise.pipeline.crops import Cropper
from napari_patchwise.pipeline.measure import noise_of_channels
from napari_patchwise.pipeline.preprocess import Preprocessor
from napari_patchwise.pipeline.sampling import choose_crops
from napari_patchwise.pipeline.settings import Settings
from napari_patchwise.pipeline.source import Image
from napari_patchwise.pipeline.survey import survey

MOST_PIXELS_TO_LEARN_FROM = 2**27
_SAMPLE_PLANES = 8


def fit_share(method: Method, shape: Sequence[int]) -> float:
    """How much of a run's progress bar goes to fitting, whose work is bounded."""
    frames = max(math.prod(shape) / 512**2, 1)
    return method.fit_share / (method.fit_share + (1 - method.fit_share) * frames)


def prepare_kernels(method: Method, layout: Layout, team: Team) -> None:
    waiting = team.part(0, COMPILING)
    compile_ahead(PREPROCESSING | method.kernels(layout.tile_axes), team.workers, waiting.advance)


def fit_channels(
    image: Image, layout: Layout, recipe: Settings, team: Team, measured: Sequence[NoiseModel] = ()
) -> tuple[ChannelFit, ...]:
    """`measured` spares estimating the noise again, where the recipe gives none."""
    pixels = math.prod(layout.shape) // layout.channel_count
    if recipe.method.sample_pixels(layout.samples) is None and pixels > MOST_PIXELS_TO_LEARN_FROM:
        raise ValueError(
            f"Learning from all patches is limited to {MOST_PIXELS_TO_LEARN_FROM:,} pixels a "
            f"channel, and this image has {pixels:,}. Set training_patches to a number."
        )
    given = noise_of_channels(tuple(measured) or recipe.noise, layout)

    prepare_kernels(recipe.method, layout, team)

    def fit_together(frame: Frame, team: Team) -> ChannelFit:
        channels, method = layout.channels_of(frame), recipe.method
        cropper, known = Cropper(image, layout, frame, recipe.seed), [given[c] for c in channels]
        found = survey(cropper, recipe.open_camera(), known, team.part(0.1, "Estimating the noise"))
        crops = [own.crops for own in found]
        origins, cameras = zip(
            *((own.correction.origin, own.correction.camera) for own in found), strict=True
        )
        models = [own.correction.model or NoiseModel() for own in found]
        if layout.tile_axes != "ZYX":
            models = [
                own.replace(plane_correlation=()) if own.plane_correlation else own
                for own in models
            ]
        preprocessor = replace(
            Preprocessor.of(models, crops, may_copy="S" in layout.axes),
            origins=origins if any(origins) else (),
            has_noisy_pixels=any(own.has_noisy_pixels for own in found),
            removes_defects=recipe.hot_pixels == "remove",
            cameras=cameras if any(cameras) else (),
        )
        if not preprocessor.noisy_samples:
            return ChannelFit(channels, preprocessor, method, {}, recipe.strength)
        scene = Scene(
            layout.extent.shape,
            len(preprocessor.noisy_samples),
            layout.plane_step,
            lambda: best_blur(preprocessor, crops),
            preprocessor.tile_noise,
            layout.tile_axes,
            joins_channels="C" in layout.span,
        )
        method = method.resolve(scene)
        team = team.part(0.9, f"Fitting {method.title}")
        sample = _read_sample(image, layout, frame, preprocessor, method, recipe.seed, team.part(0))
        return ChannelFit(channels, preprocessor, method, method.fit(sample, team), recipe.strength)

    return tuple(team.divide(fit_together, layout.channel_frames()))


def _read_sample(
    image: Image,
    layout: Layout,
    channels: Frame,
    preprocessor: Preprocessor,
    method: Method,
    seed: int,
    team: Team,
) -> Sample:
    pixels = method.sample_pixels(len(preprocessor.noisy_samples))
    if pixels == 0:
        return Sample([], [], seed)
    pixels = pixels or MOST_PIXELS_TO_LEARN_FROM
    boxes = choose_crops(layout, channels, layout.span_axes[:-2], _SAMPLE_PLANES, pixels, seed)

    def prepare(box: Box) -> tuple[Tile, NDArray[np.bool_]]:
        raw, place = read_tile(image, layout, layout.frames(box), layout.spanned(box))
        return preprocessor.forward(raw, place, vst=method.needs_vst)

    tiles, kept = zip(*team.map(prepare, boxes), strict=True)
    return Sample(list(tiles), [~marks.all(axis=0) for marks in kept], seed)
