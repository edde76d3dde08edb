"""Spell a recipe as a command line."""

import os
import re
import shlex
import sys
from collections.abc import Sequence
from typing import Any

from napari_patchwise.io.paths import PathArgument
from napari_patchwise.noise.model import NoiseModel
from napari_patchwise.pipeline.fitted import Recipe


def command_line(
    recipe: Recipe, inputs: Sequence[PathArgument] = ("INPUT",), output: PathArgument = "OUTPUT"
) -> str:
    """Spell the command that repeats a recipe.

    Parameters
    ----------
    recipe : Recipe
        The settings, such as a result's.
    inputs : list of str or Path, optional
        Files, folders and globs.
    output : str or Path, optional
        A folder, or the name of one image.

    Returns
    -------
    str
        One line, quoted for PowerShell on Windows and for a POSIX shell elsewhere.

    Examples
    --------
    >>> import napari_patchwise as pw
    >>> from napari_patchwise import io
    >>> io.command_line(pw.Recipe(method=pw.HDMI(groups=8)), ["raw"], "denoised")
    'napari-patchwise hdmi raw -o denoised --groups 8'
    """
    recipe = recipe.as_asked()
    spacing = ",".join(f"{axis}={step}" for axis, step in (recipe.spacing or {}).items())
    options = recipe.method.model_dump(mode="json", exclude_defaults=True)
    noise = None if recipe.noise is None else _flow_yaml(recipe.noise)
    shared = {"axes": recipe.axes, "span": recipe.span, "spacing": spacing, "noise": noise}
    options |= {name: value for name, value in (shared | {"seed": recipe.seed}).items() if value}
    options |= recipe.model_dump(include={"hot_pixels", "strength"})
    if camera := recipe.camera:
        if not camera.file:
            raise ValueError("A command needs the camera as a file. Save the camera first.")
        options["camera"] = _not_a_flag(camera.file)
        options |= {"camera_corner": "{},{}".format(*camera.corner)} if camera.corner else {}
    words = ["napari-patchwise", recipe.method.command, *map(_not_a_flag, inputs)]
    words += ["-o", _not_a_flag(output)]
    for name, value in options.items():
        flag = name.replace("_", "-")
        if isinstance(value, bool):
            words.append(f"--{flag}" if value else f"--no-{flag}")
        else:
            words += [f"--{flag}", "none" if value is None else str(value)]
    return " ".join(map(_for_powershell if sys.platform == "win32" else shlex.quote, words))


def _flow_yaml(value: Any) -> str:
    """With no quotes inside, which Windows PowerShell drops from an argument."""
    if isinstance(value, NoiseModel):
        fields = value.model_dump(mode="json", exclude_defaults=True)
        value = value.read_noise if set(fields) <= {"read_noise"} else fields
    if isinstance(value, dict):
        return f"{{{', '.join(f'{name}: {_flow_yaml(own)}' for name, own in value.items())}}}"
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(_flow_yaml, value))}]"
    return "null" if value is None else repr(value)


def _for_powershell(word: str) -> str:
    # Bare, 1e3 or 010 would be read as numbers and passed on in another spelling.
    if re.fullmatch(r"[\w.\\/:-]+", word, re.ASCII) and not re.fullmatch(
        r"\.?\d.*[^\d.].*|0\d+", word
    ):
        return word
    word = word.rstrip("\\") + "\\." * word.endswith("\\")  # it would escape the closing quote
    if not re.search('[$`"“”„]', word):
        return f'"{word}"'  # which cmd.exe reads too
    return "'" + re.sub("['‘’‚‛]", r"\g<0>\g<0>", word) + "'"


def _not_a_flag(path: PathArgument) -> str:
    text = os.fspath(path)
    return f".{os.sep}{text}" if text.startswith("-") else text
