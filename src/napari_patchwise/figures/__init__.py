"""Pictures of the noise, of what was removed, of what a method learned, and of measurements.

Each function returns a matplotlib figure that needs neither Qt nor a screen: save it with
`figure.savefig("name.pdf")`.
"""

from napari_patchwise.figures.evidence import evidence_figure, noise_figure
from napari_patchwise.figures.images import camera_figure, gallery_figure, paper_figure
from napari_patchwise.figures.methods import group_figure, kernel_figure, learning_figure
from napari_patchwise.figures.traces import traces_figure

__all__ = [
    "camera_figure",
    "evidence_figure",
    "gallery_figure",
    "group_figure",
    "kernel_figure",
    "learning_figure",
    "noise_figure",
    "paper_figure",
    "traces_figure",
]
