"""Give finished parts their final names, and replace only what belongs to the old result."""

import shutil
from collections.abc import Mapping
from pathlib import Path

from napari_patchwise.io.stack import Stack
from napari_patchwise.io.streaming.parts import IMAGE, RESIDUAL, beside, part_paths, stored_record
from napari_patchwise.io.streaming.protection import Inputs, check_free, entries
from napari_patchwise.io.streaming.staging import REPLACED
from napari_patchwise.methods import METHODS

_MAP_NAMES = {own.name for method in METHODS.values() for own in method.possible_maps}
OTHER_PARTS = {RESIDUAL, *_MAP_NAMES}
"""All that may lie beside an image, and go when it is replaced."""
_HEADERS = {"zarr.json", ".zattrs", ".zgroup", ".zarray", ".zmetadata"}


def publish(
    work: Path, path: Path, parts: Mapping[str, Stack], overwrite: bool, inputs: Inputs
) -> None:
    """Move each part from `work` to its place. It may be called again after a failure."""
    targets, is_new_image = part_paths(path, parts), IMAGE in parts
    if overwrite and is_new_image:
        for stale in _parts_beside(path) - set(targets.values()):
            if not inputs.changed_by(stale):
                _retire(stale, work / f"{stale.name}{REPLACED}")
    for name, target in targets.items():
        built = work / name
        if not built.exists():
            continue
        is_label = target.parent != path.parent
        if is_label and is_new_image:
            target = work / IMAGE / "labels" / name
        if is_label:
            _list_labels(target.parents[1], [name])
        check_free(target, overwrite)
        try:
            _replace(built, target)
        except OSError as error:
            cause = error.strerror or error
            raise OSError(
                f"{target} could not be written: {cause}. Close it in other programs, and run "
                f"this again. The finished result is kept in {built}."
            ) from error


def _replace(built: Path, target: Path) -> None:
    if target.is_dir() and stored_record(target):
        _copy_additions(target, built)
    if target.exists() and (target.is_dir() or built.is_dir()):
        # Only a file can be renamed over a file.
        _retire(target, built.with_suffix(REPLACED))
    built.replace(target)


def _retire(old: Path, aside: Path) -> None:
    """It is deleted with the staging folder."""
    if aside.is_dir():
        shutil.rmtree(aside)
    old.replace(aside)


def _parts_beside(path: Path) -> set[Path]:
    """The residual and the maps that an earlier run wrote for this output."""
    old, found = stored_record(path), set()
    for name in OTHER_PARTS:
        record = stored_record(own := beside(path, name))
        # Records of release 0.1.0 name no part, but are the same in all parts of a result.
        is_sibling = all(record.get(key) == old.get(key) for key in ("recipe", "request"))
        is_part = record["part"] == name if "part" in record else "recipe" in old and is_sibling
        if is_part and not (own.is_dir() and _additions(own)):
            found.add(own)
    return found


def _additions(store: Path) -> list[Path]:
    """What users put into one of our stores, such as a segmentation or a table."""
    others = entries(store) - _HEADERS - {"labels"}
    labels = (store / "labels" / name for name in entries(store / "labels") - _HEADERS)
    return [store / name for name in sorted(others) if not name.isdigit()] + [
        own
        for own in sorted(labels)
        if not (own.name in _MAP_NAMES and "recipe" in stored_record(own))
    ]


def _copy_additions(old: Path, new: Path) -> None:
    """Copied, so that the old store is whole until it is replaced."""
    for addition in _additions(old):
        target = new / addition.relative_to(old)
        if addition.parent != old:
            if stored_record(target).get("part") == target.name:  # replaced on request
                continue
            _list_labels(new, [addition.name] * addition.is_dir())
        if addition.is_dir():
            shutil.copytree(addition, target, symlinks=True, dirs_exist_ok=True)
        else:
            shutil.copy2(addition, target)


def _list_labels(store: Path, names: list[str]) -> None:
    from napari_patchwise.io.formats.zarr.write import list_labels  # zarr is slow to import

    list_labels(store, names)
