"""A recipe as YAML that people can edit."""

import os
import re
import reprlib
import tempfile
import textwrap
from pathlib import Path
from typing import Any, ClassVar

import yaml
from pydantic import ValidationError

from napari_patchwise.pipeline.recipe import Recipe

_MOST_BYTES = 2**22


class _Loader(yaml.SafeLoader):
    """Leaves numbers as text for the fields to parse: YAML 1.1 reads 010 as 8, and 1e3 as text."""

    yaml_implicit_resolvers: ClassVar[dict[Any, Any]] = {}

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> Any:
        seen = set()
        for key, _ in node.value:
            if isinstance(key, yaml.ScalarNode) and key.value in seen:
                raise ValueError(f"{key.value} is given twice (line {key.start_mark.line + 1})")
            seen.add(key.value if isinstance(key, yaml.ScalarNode) else None)
        return super().construct_mapping(node, deep)


_Loader.add_implicit_resolver("tag:yaml.org,2002:null", re.compile(r"(?i)(~|null|none|)$"), None)


def recipe_text(recipe: Recipe) -> str:
    settings = recipe.as_asked().model_dump(mode="json", exclude={"resolved"})
    text = "# A napari-patchwise recipe. null means automatic, or as each file says.\n"
    text += yaml.safe_dump(settings, sort_keys=False)
    if recipe.resolved:
        # Comments, so that nobody edits the record and expects another result.
        record = recipe.model_dump(mode="json", include={"resolved"})
        text += "\n# What the automatic settings became on the image that this was saved from:\n"
        text += textwrap.indent(
            yaml.safe_dump(record, sort_keys=False, default_flow_style=None), "# "
        )
    return text


def save_recipe(recipe: Recipe, path: str | os.PathLike[str], overwrite: bool) -> None:
    path = Path(path)
    if path.exists() and not overwrite:
        raise FileExistsError(f"{path} exists. Choose another name, or pass overwrite=True.")
    with tempfile.TemporaryDirectory(dir=path.parent, prefix=".partial-") as folder:
        partial = Path(folder, "recipe")
        partial.write_text(recipe_text(recipe), encoding="utf-8")
        partial.replace(path)


def load_recipe(path: str | os.PathLike[str]) -> Recipe:
    path = Path(path)
    try:
        if path.stat().st_size > _MOST_BYTES:
            raise ValueError("it is larger than 4 MiB")
        with path.open("rb") as file:
            settings = yaml.load(file, _Loader)
        if not isinstance(settings, dict):
            raise ValueError("it must list fields, such as 'method: auto'")
        return Recipe.model_validate(settings)
    except (ValueError, RecursionError, yaml.YAMLError) as error:
        raise ValueError(f"{path} is not a valid recipe: {explain(error)}") from error


def explain(error: BaseException) -> str:
    """An error in plain words: for a failed validation, each field and what is wrong with it."""
    if not isinstance(error, ValidationError):
        return str(error) or type(error).__name__
    problems = []
    for problem in error.errors():
        message = problem["msg"].removeprefix("Value error, ")
        if problem["type"] == "extra_forbidden":
            message = "there is no such field"
        elif problem["type"] not in ("missing", "value_error"):
            message += f"; got {reprlib.repr(problem['input'])}"
        field = ".".join(map(str, problem["loc"]))
        problems.append(f"{field}: {message}" if field else message)
    return "\n".join(problems)
