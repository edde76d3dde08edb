"""A recipe as YAML that people can edit."""

import os
import re
import textwrap
from copy import copy
from pathlib import Path
from typing import Any, ClassVar

import yaml

from napari_patchwise.core.archives import written_whole
from napari_patchwise.core.errors import explain
from napari_patchwise.pipeline.settings import CameraReference, Settings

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


def parse_yaml(content: str | bytes) -> Any:
    """YAML or JSON, with every number left as text."""
    return yaml.load(content, _Loader)


def recipe_text(recipe: Settings) -> str:
    settings = recipe.as_asked().model_dump(mode="json", exclude={"resolved"})
    if not recipe.channel_names:
        del settings["channel_names"]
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


def save_recipe(recipe: Settings, path: str | os.PathLike[str], overwrite: bool) -> None:
    """A camera with no file yet is saved beside the recipe."""
    with written_whole(path, overwrite) as partial:
        if (camera := recipe.camera) and camera.digest and not camera.file:
            maps = copy(camera.open())
            maps.save(Path(path).with_suffix(".camera.npz"), overwrite)
            recipe = recipe.model_copy(update={"camera": CameraReference.to(maps)})
        partial.write_text(recipe_text(recipe), encoding="utf-8")


def load_recipe(path: str | os.PathLike[str]) -> Settings:
    path = Path(path)
    try:
        if path.stat().st_size > _MOST_BYTES:
            raise ValueError("it is larger than 4 MiB")
        settings = parse_yaml(path.read_bytes())
        if not isinstance(settings, dict):
            raise ValueError("it must list fields, such as 'method: auto'")
        recipe = Settings.model_validate(settings)
        if recipe.camera and recipe.camera.file:
            # The two files may have moved together.
            named, beside = (
                path.parent / recipe.camera.file,
                path.parent / Path(recipe.camera.file).name,
            )
            file = beside if beside.exists() and not named.exists() else named
            camera = recipe.camera.model_copy(update={"file": str(file.resolve())})
            return recipe.model_copy(update={"camera": camera})
        return recipe
    except (ValueError, RecursionError, yaml.YAMLError) as error:
        raise ValueError(f"{path} is not a valid recipe: {explain(error)}") from error
