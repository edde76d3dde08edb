"""The colours of a method's label maps, and what is shown on hover."""

from typing import Any

import numpy as np
from napari.layers import Labels
from napari.utils.colormaps import AVAILABLE_COLORMAPS, CyclicLabelColormap

from napari_patchwise.pipeline.mixture_view import MixtureView
from napari_patchwise.viewer.lineage import LINEAGE

_UNDESCRIBED_LABELS = 255
_DIMMED_OPACITY = 0.15
_HIGHLIGHT = (1, 0.85, 0, 1)


def add_label_look(layer: Labels) -> None:
    """What the method says of each label, ordered colours for counts, and alike ones for groups."""
    made = LINEAGE[layer]
    assert made.fitted
    (declared,) = (own for own in made.fitted.recipe.method.maps if own.name == made.role)
    shown = range(made.channel, made.channel + made.layout.channel_count)
    fits = [fit for fit in made.fitted.fits if fit.has_noise and fit.channels[0] in shown]
    columns: dict[str, dict[int, Any]] = {}
    for fit in fits:
        names, channel = made.stack.channel_names, fit.channels[0]
        name = names[channel] if len(names) == len(shown) > 1 else f"Channel {channel}"
        features = fit.method.label_features(declared.name, fit.state)
        columns |= {
            own + f" in {name}" * (len(shown) > len(fit.channels)): features[own]
            for own in features
        }
    is_count = declared.kind == "counts"
    highest = max((max(column) for column in columns.values()), default=_UNDESCRIBED_LABELS)
    index = range(0 if is_count else 1, highest + 1)
    table = {"index": list(index)} | ({declared.name: list(index)} if is_count else {})
    table |= {name: [column.get(label, "") for label in index] for name, column in columns.items()}
    layer.features = table
    if is_count:
        brightness = np.sqrt(np.arange(highest + 1) / max(highest, 1))
        layer.colormap = _by_label(AVAILABLE_COLORMAPS["viridis"].map(brightness))
    elif declared.name == "cluster" and fits:
        colour_groups(layer, MixtureView.of(fits[0]))


def colour_groups(layer: Labels, mixture: MixtureView, picked: int | None = None) -> None:
    """Alike where the groups are alike. A picked group is yellow, and the others then fade."""
    colours = np.pad(np.pad(mixture.colours, ((0, 0), (0, 1)), constant_values=1), ((1, 0), (0, 0)))
    if picked:
        colours[:, 3] *= _DIMMED_OPACITY
        colours[picked] = _HIGHLIGHT
    layer.colormap = _by_label(colours)


def _by_label(colours: np.ndarray) -> CyclicLabelColormap:
    """Row n colours label n. napari would compile a direct colormap, on its main thread."""
    # Label 0 takes the cycle's last colour, in any integer type, if its length is a power of two.
    length = 2 ** (len(colours) - 1).bit_length()
    labels = np.minimum(np.arange(length + 1) % length, len(colours) - 1)
    return CyclicLabelColormap(colors=colours[labels], background_value=length)
