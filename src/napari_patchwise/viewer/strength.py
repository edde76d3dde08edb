"""Give a finished result another strength, with no denoising."""

import math
from dataclasses import replace
from typing import Any

import numpy as np
from napari.components import ViewerModel
from napari.layers import Layer

from napari_patchwise.core.arrays import BoxArray
from napari_patchwise.core.box import Box
from napari_patchwise.diagnostics.sure import planes_of
from napari_patchwise.pipeline.dask_graph import as_dask
from napari_patchwise.viewer.lineage import LINEAGE, Lineage

# So many values are blended in a few hundredths of a second. More are blended as they are viewed.
_MOST_BLENDED_AT_ONCE = 2**23


def set_strength(viewer: ViewerModel, result: Layer, strength: float) -> None:
    """Change a denoised layer with its residual, its error map and their recipes."""
    as_run = LINEAGE[result].as_run
    assert as_run
    if not as_run.fitted.recipe.strength:
        raise ValueError(f"{result.name} was run at strength 0, and so is the input. Run again.")
    fitted = as_run.fitted.with_strength(strength)
    recipe, source = fitted.recipe.model_dump(mode="json"), LINEAGE[result].source()
    for layer in viewer.layers:
        made = LINEAGE.get(layer)
        if made and made.as_run and made.as_run.run is as_run.run and made.source() is source:
            LINEAGE[layer] = replace(made, fitted=fitted)
            layer.metadata["recipe"] = recipe
            if levels := as_run.levels.get(made.role):
                if fitted is not as_run.fitted:
                    levels = [_at_strength(made, level, strength) for level in range(len(levels))]
                if made.role == "residual" and layer.rgb:
                    levels = [level[..., :3] for level in levels]
                layer.data = levels if layer.multiscale else levels[0]


def _at_strength(made: Lineage, level: int, strength: float) -> Any:
    pixels = _Rescaled(made, level, strength)
    is_small = pixels.is_in_memory and math.prod(pixels.shape) <= _MOST_BLENDED_AT_ONCE
    return pixels[...] if is_small else as_dask(pixels, made.stack.axes)


class _Rescaled(BoxArray):
    """One level of the image, the residual or a map of σ."""

    def __init__(self, made: Lineage, level: int, strength: float) -> None:
        assert made.as_run
        self._made, self._level, self._fitted = made, level, made.as_run.fitted
        self._arrays = {role: own[level] for role, own in made.as_run.levels.items()}
        self._before, self._after = self._fitted.recipe.strength, strength
        own = self._arrays[made.role]
        self.is_in_memory = isinstance(own, np.ndarray)
        super().__init__(own.shape, own.dtype)

    def read(self, box: Box) -> np.ndarray:
        role, share = self._made.role, self._after / self._before
        if role == "image":
            return self._image(box, share)
        values = share * np.asarray(self._arrays[role][box.slices()])
        if not any(own.name == role and own.is_total for own in self._fitted.recipe.method.maps):
            return values
        # The squared error holds (1 − strength)² of the noise's variance, which does not scale.
        left = (1 - self._after) ** 2 - (share * (1 - self._before)) ** 2
        return np.sqrt((values**2 + left * self._noise_variance(box)).clip(0))

    def _image(self, box: Box, share: float) -> np.ndarray:
        image, removed = (
            np.asarray(self._arrays[own][box.slices()]) for own in ("image", "residual")
        )
        change = removed * (1 - share)
        np.copyto(change, 0, where=np.isnan(change))  # an infinite pixel stays so
        return image + change

    def _noise_variance(self, box: Box) -> np.ndarray:
        made, variance = self._made, np.empty(box.shape, np.float32)
        corner = np.add(box.start, made.layout.region(made.region).start).tolist()
        arrays = self._image(box, 1 / self._before), variance
        for channel, at, (full, own) in planes_of(made.layout, Box.of(box.shape, corner), *arrays):
            model = self._fitted.noise[made.channel + channel]
            own[...] = model.variance(full, None if self._level else at)
        return variance
