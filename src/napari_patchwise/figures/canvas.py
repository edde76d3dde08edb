"""What all figures share."""

from typing import TYPE_CHECKING, Any

from numpy.typing import ArrayLike

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

# Legible on dark and on light.
MEASURED, EXPECTED = "#3f9be0", "#e8821e"
ON_AN_IMAGE = "on-an-image"
"""The id of text that keeps its colour in every theme."""
_WIDTH_INCHES = 4.4


def recolour(figure: "Figure", ink: str) -> None:
    """Draw text and frames in `ink`, on a transparent ground."""
    from matplotlib.text import Text

    figure.set_facecolor("none")
    for plot in figure.axes:
        plot.set_facecolor("none")
        plot.tick_params(which="both", colors=ink)
        plot.spines[:].set_color(ink)
    for text in figure.findobj(Text):
        if text.get_gid() != ON_AN_IMAGE:
            text.set_color(ink)


def blank_figure(aspect: float, inches: float = _WIDTH_INCHES) -> "Figure":
    # matplotlib takes most of a second to import, so that waits until something is drawn.
    from matplotlib.backends.backend_agg import FigureCanvasAgg
    from matplotlib.figure import Figure

    figure = Figure((inches, inches * aspect), layout="constrained")
    FigureCanvasAgg(figure)
    return figure


def mosaic(names: Any, aspect: float, **options: Any) -> tuple["Figure", dict[Any, "Axes"]]:
    figure = blank_figure(aspect)
    axes = figure.subplot_mosaic(names, **options)
    for plot in axes.values():
        plot.spines[["top", "right"]].set_visible(False)
    return figure, axes


def picture(plot: "Axes", values: ArrayLike, title: str, **options: Any) -> Any:
    plot.set_title(title, fontsize="medium", parse_math=False)
    plot.set_axis_off()
    return plot.imshow(values, **options)
