"""Spell a recipe as a command line."""

from __future__ import annotations

import json
import os
import shlex
import subprocess
import sys
from collections.abc import Sequence
from typing import Any

from napari_patchwise.io.read import PathArgument
from napari_patchwise.noise.model import NoiseModel
from napari_patchwise.pipeline.recipe import Recipe


def command_line(
    recipe: Recipe, inputs: Sequence[PathArgument] = ("INPUT",), output: PathArgument = "OUTPUT"
) -> str:
    """The command that repeats a recipe, quoted for this system's shell."""
    recipe = recipe.as_asked()
    spacing = ",".join(f"{axis}={step}" for axis, step in (recipe.spacing or {}).items())
    options = recipe.method.model_dump(mode="json", exclude_defaults=True)
    noise = None if recipe.noise is None else json.dumps(_shortest(recipe.noise))
    shared = {"axes": recipe.axes, "span": recipe.span, "spacing": spacing, "noise": noise}
    options |= {name: value for name, value in (shared | {"seed": recipe.seed}).items() if value}
    words = ["napari-patchwise", recipe.method.command, *map(_not_a_flag, inputs)]
    words += ["-o", _not_a_flag(output)]
    for name, value in options.items():
        flag = name.replace("_", "-")
        if isinstance(value, bool):
            words.append(f"--{flag}" if value else f"--no-{flag}")
        else:
            words += [f"--{flag}", "none" if value is None else str(value)]
    return subprocess.list2cmdline(words) if sys.platform == "win32" else shlex.join(words)


def _shortest(noise: NoiseModel | tuple[NoiseModel | None, ...] | None) -> Any:
    if isinstance(noise, tuple):
        return list(map(_shortest, noise))
    if noise is None:
        return None
    fields = noise.model_dump(mode="json", exclude_defaults=True)
    return noise.read_noise if set(fields) <= {"read_noise"} else fields


def _not_a_flag(path: PathArgument) -> str:
    text = os.fspath(path)
    return f".{os.sep}{text}" if text.startswith("-") else text
