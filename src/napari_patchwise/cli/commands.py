"""The subcommands. Those of the methods derive from the methods' declarations.

Each imports its work when it runs, so that help and usage errors come quickly.
"""

import inspect
from collections.abc import Callable
from pathlib import Path
from typing import Annotated

from cyclopts import App, Group, Parameter

from napari_patchwise import io
from napari_patchwise.cli.options import METHOD, OUTPUT, Batch, Fitting, Reading
from napari_patchwise.methods import METHODS, Method
from napari_patchwise.pipeline.fitted import Recipe
from napari_patchwise.pipeline.recipe_file import recipe_text
from napari_patchwise.pipeline.settings import installed_version

app = App(
    "napari-patchwise",
    "Denoise microscopy images, with no training data and no GPU.",
    version=installed_version,
    group_commands=Group("Other commands", sort_key=2),
    default_parameter=Parameter(negative_iterable=(), negative_none=()),
    exit_on_error=False,
    print_error=False,
    suppress_keyboard_interrupt=False,
    result_action="return_value",
)
_DENOISERS = Group("Denoise with a method", sort_key=1)

Sources = Annotated[list[Path], Parameter(help="Files, folders and globs.", metavar="INPUT")]
Stored = Annotated[io.Storage | None, Parameter(name="*", group=OUTPUT, negative=())]


def _method_command(method: type[Method]) -> Callable[..., int]:
    def denoise(
        inputs: Sources,
        /,
        *,
        batch: Batch,
        settings: Method | None = None,
        reading: Reading | None = None,
        fitting: Fitting | None = None,
        storage: Stored = None,
    ) -> int:
        from napari_patchwise.cli.batch import run_batch

        reading = reading or Reading()
        fields = (fitting or Fitting()).fields()
        recipe = Recipe(method=settings or method(), axes=reading.axes, **fields)
        return run_batch(recipe, inputs, batch, reading, storage or io.Storage())

    denoise.__annotations__["settings"] = Annotated[method | None, Parameter("*", group=METHOD)]
    return denoise


for _name, _method in METHODS.items():
    _help = (inspect.getdoc(_method) or "").partition("\n\nParameters")[0]
    app.command(
        _method_command(_method), name=_name, help=_help, group=_DENOISERS, sort_key=len(list(app))
    )


@app.command
def run(
    recipe: Path,
    inputs: Sources,
    /,
    *,
    batch: Batch,
    reading: Reading | None = None,
    storage: Stored = None,
) -> int:
    """Denoise with a saved recipe or fit.

    Parameters
    ----------
    recipe
        A YAML recipe or an earlier output, to fit each image afresh; or a saved fit, to reuse it.
    """
    from napari_patchwise.cli.batch import run_saved

    return run_saved(recipe, inputs, batch, reading or Reading(), storage or io.Storage())


@app.command
def noise(
    source: Annotated[Path, Parameter(metavar="INPUT")],
    /,
    *,
    reading: Reading | None = None,
    json: Annotated[bool, Parameter(negative=())] = False,
) -> None:
    """Print the noise of each channel.

    Parameters
    ----------
    source
        An image, or a folder of numbered planes.
    json
        Print JSON, which --noise accepts as a file.
    """
    from napari_patchwise.cli.noise import describe_noise

    reading = reading or Reading()
    print(describe_noise(source, reading.series, reading.axes, json))


@app.command
def camera(
    dark: Path,
    /,
    *,
    output: Annotated[Path, Parameter(alias="-o")],
    lit: Annotated[list[Path] | None, Parameter(consume_multiple=True)] = None,
    overwrite: Annotated[bool, Parameter(negative=())] = False,
) -> None:
    """Calibrate a camera from its own frames, for --camera.

    Parameters
    ----------
    dark
        A stack of a hundred or more frames with no light.
    output
        The .npz file to write.
    lit
        For the gain: stacks of an evenly lit field, at several levels.
    overwrite
        Replace the output if it exists.
    """
    from napari_patchwise.io.streaming.protection import Inputs
    from napari_patchwise.noise.camera import Camera

    Inputs([dark, *(lit or ())]).protect(output)
    calibrated = Camera.from_frames(
        io.open_image(dark).data, [io.open_image(own).data for own in lit or ()]
    )
    calibrated.save(output, overwrite)
    print(calibrated.describe())


@app.command
def measure(
    source: Annotated[Path, Parameter(metavar="INPUT")],
    labels: Path,
    /,
    *,
    output: Annotated[Path, Parameter(alias="-o")],
    denoised: Path | None = None,
    along: str | None = None,
    dark: float | None = None,
    reading: Reading | None = None,
    overwrite: Annotated[bool, Parameter(negative=())] = False,
) -> None:
    """Measure the mean intensity of labelled regions, with standard errors.

    Parameters
    ----------
    source
        The raw image.
    labels
        An image of labels: one plane, or the image's last axes without its channels.
    output
        The CSV file to write.
    denoised
        A result to measure too.
    along
        The axis that a trace runs along. Z measures 3D labels plane by plane.
    dark
        Give ΔF/F around each trace's median, with this intensity for no light.
    overwrite
        Replace the output if it exists.
    """
    from napari_patchwise.diagnostics.region_means import measure_regions
    from napari_patchwise.io.streaming.protection import Inputs, check_free

    Inputs(filter(None, (source, labels, denoised))).protect(output)
    check_free(output, overwrite)
    reading = reading or Reading()
    stack, regions = io.open_image(source, reading.series, reading.axes), io.open_image(labels).data
    result = io.open_image(denoised).data if denoised else None
    traces = measure_regions(stack.data, regions, axes=stack.axes, along=along, denoised=result)
    (traces if dark is None else traces.relative(dark=dark)).calibrated(stack).save(
        output, overwrite
    )


@app.command(name="recipe")
def print_recipe(source: Annotated[Path, Parameter(metavar="FILE")], /) -> None:
    """Print the recipe that made an output or a fit.

    Parameters
    ----------
    source
        An output or a saved fit.
    """
    print(recipe_text(io.load_recipe(source)), end="")


@app.command
def gui(source: Annotated[Path | None, Parameter(metavar="INPUT")] = None, /) -> None:
    """Open napari with the widget ready to run.

    Parameters
    ----------
    source
        An image to open, in place of the sample.
    """
    from napari_patchwise.gui import launch

    launch(source)
