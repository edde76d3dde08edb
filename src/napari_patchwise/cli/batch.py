"""Run a batch as the flags ask."""

import sys
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import Any

from napari_patchwise import io
from napari_patchwise.cli.console import Console
from napari_patchwise.cli.options import Batch, Reading, as_flag
from napari_patchwise.io.batch import plan
from napari_patchwise.io.batch.recipes import as_recipe_sees, fit_stack, load_recipe_or_fit
from napari_patchwise.io.streaming.protection import Inputs, check_free
from napari_patchwise.pipeline.fitted import Fitted, Recipe, digest_of_fit


def run_saved(
    path: Path, inputs: list[Path], batch: Batch, reading: Reading, storage: io.Storage
) -> int:
    for target in filter(None, (batch.output, batch.save_fit, batch.save_recipe)):
        if target != batch.output or plan.names_one_file(target):
            Inputs([path]).protect(target)
    return run_batch(load_recipe_or_fit(path), inputs, batch, reading, storage)


def run_batch(
    recipe: Recipe | Fitted, inputs: list[Path], batch: Batch, reading: Reading, storage: io.Storage
) -> int:
    if batch.dry_run:
        return _print_plan(plan.Plan.of(inputs, batch.output, batch.format, batch.planes))
    report = io.Report(batch.output, as_flag)
    with _connect(batch.scheduler) as client, Console.open(batch.quiet) as console, report:

        def note(outcome: io.Outcome) -> None:
            console.report(outcome)
            report.add(outcome)

        if batch.save_fit or batch.save_recipe:
            recipe = _save_settings(recipe, inputs, batch, reading, storage.overwrite)
        io.denoise_files(
            recipe,
            inputs,
            batch.output,
            storage,
            axes=reading.axes,
            series=reading.series,
            planes=batch.planes,
            format=batch.format,
            tile=batch.tile,
            workers=batch.workers,
            client=client,
            progress=console.progress,
            report=note,
        )
    if report.page and not batch.quiet:
        print(f"{report.summary} See {report.page} and {report.table}", file=sys.stderr)
    return int(console.counts["failed"] > 0)


def _print_plan(planned: plan.Plan) -> int:
    for item in planned.items:
        print(f"{item.name} -> {item.output}")
    for path, reason in (planned.skipped | planned.failed).items():
        print(f"{path}: skipped, {reason}")
    return int(bool(planned.failed))


def _connect(scheduler: str | None) -> AbstractContextManager[Any]:
    if scheduler is None:
        return nullcontext()
    try:
        from distributed import Client
    except ModuleNotFoundError:
        raise ValueError("--scheduler needs the extra 'cluster': pip install distributed") from None
    return Client(scheduler, set_as_default=False)


def _save_settings(
    recipe: Recipe | Fitted, inputs: list[Path], batch: Batch, reading: Reading, overwrite: bool
) -> Recipe | Fitted:
    """Save what --save-fit and --save-recipe ask for. A second run finds its own files there."""
    found = plan.Plan.of(inputs, batch.output, batch.format, batch.planes)
    if not found.items:
        raise next(iter(found.failed.values()), FileNotFoundError("There is no input."))
    for target in filter(None, (batch.save_fit, batch.save_recipe)):
        Inputs(found.images).protect(target)
        target.parent.mkdir(parents=True, exist_ok=True)
    if path := batch.save_fit:
        if isinstance(recipe, Recipe):
            stack = io.open_image(found.items[0].sources, reading.series)
            stack, axes = as_recipe_sees(recipe, stack, reading.axes)
            recipe = fit_stack(recipe, stack, axes, batch.workers, None).named(stack.channel_names)
        if (
            overwrite
            or not path.exists()
            or digest_of_fit(Fitted.load(path)) != digest_of_fit(recipe)
        ):
            check_free(path, overwrite)
            recipe.save(path, overwrite)
    if path := batch.save_recipe:
        settings = recipe.recipe if isinstance(recipe, Fitted) else recipe
        if overwrite or not path.exists() or Recipe.load(path) != settings.as_asked():
            check_free(path, overwrite)
            settings.save(path, overwrite)
    return recipe
