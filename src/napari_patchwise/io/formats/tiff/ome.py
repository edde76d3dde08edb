"""OME-XML: which images a TIFF belongs to, in which files they lie, and their calibration."""

import math
from collections import defaultdict
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

import tifffile

from napari_patchwise.core.units import finite, in_one_unit, seconds, typical_step
from napari_patchwise.io.display import Display
from napari_patchwise.io.formats.errors import damaged, unsupported
from napari_patchwise.io.formats.tiff.headers import Fields, record_in

# tifffile allocates a slot for each plane that an OME header claims.
_MAX_PLANES = 10_000_000


class Image(NamedTuple):
    name: str
    element: Element
    files: tuple[Path, ...]


@dataclass(frozen=True)
class Dataset:
    """The images of one OME header that have pixels here."""

    path: Path
    """The TIFF to open them through."""
    xml: str
    """The header for tifffile, in which each image is named by its key in `images`.

    tifffile drops the images that it cannot read, so a series' index does not tell its image.
    """
    images: dict[str, Image]

    @classmethod
    def of_tiff(cls, path: Path, xml: str) -> "Dataset":
        root, holder = ElementTree.fromstring(xml), path
        own_uuid = root.get("UUID")
        if (pointer := root.find("{*}BinaryOnly")) is not None:
            holder = path.parent / pointer.get("MetadataFile", "")
            if not holder.is_file():
                raise unsupported(path, f"its header lies in {holder.name}, which is missing")
            is_xml = holder.suffix.lower() in (".ome", ".xml")
            text = holder.read_bytes() if is_xml else tifffile.tiffcomment(holder)
            root = ElementTree.fromstring(text or "")
        return cls._of(path, own_uuid, root, holder.resolve())

    @classmethod
    def of_companion(cls, companion: Path) -> "Dataset":
        root = ElementTree.parse(companion).getroot()
        names = (uuid.get("FileName", "") for uuid in root.iterfind(".//{*}TiffData/{*}UUID"))
        first = next(filter(Path.is_file, (companion.parent / name for name in names)), None)
        if first is None:
            raise unsupported(companion, "it names no TIFF file that exists")
        return cls._of(first.resolve(), None, root, companion)

    @classmethod
    def _of(cls, path: Path, own_uuid: str | None, root: Element, holder: Path) -> "Dataset":
        files = _files_of_planes(path, own_uuid, root, holder)
        images = {}
        for number, element in enumerate(root.findall("{*}Image")):
            pixels = element.find("{*}Pixels")
            stored = [] if pixels is None else pixels.findall("{*}TiffData")
            own = dict.fromkeys(files[planes] for planes in stored)
            # A header may also describe images whose files were not copied along.
            if pixels is None or not any(map(Path.exists, own)):
                root.remove(element)
                continue
            count = math.prod(int(pixels.get(f"Size{axis}", 1)) for axis in "TZC")
            if count > _MAX_PLANES:
                raise damaged(path, f"its header claims {count:,} planes")
            images[str(number)] = Image(
                element.get("Name", ""), element, tuple(own | {holder: None})
            )
            element.set("Name", str(number))
        ElementTree.register_namespace("", root.tag[1:].partition("}")[0])
        return cls(path, ElementTree.tostring(root, encoding="unicode"), images)


def _files_of_planes(
    path: Path, own_uuid: str | None, root: Element, holder: Path
) -> dict[Element, Path]:
    """The file of each TiffData. Each file gets one UUID, which is all that tifffile heeds."""
    references = {planes: planes.find("{*}UUID") for planes in root.iterfind(".//{*}TiffData")}
    names_of = defaultdict(set)
    for uuid in references.values():
        if uuid is not None:
            names_of[uuid.text].add(uuid.get("FileName"))
    root.set("UUID", "this file")
    locate, files = cache(lambda name: (path.parent / name).resolve()), {}
    for planes, uuid in references.items():
        if uuid is None:
            files[planes] = path if holder.suffix.lower() in (".ome", ".xml") else holder
            uuid = ElementTree.SubElement(planes, planes.tag.replace("TiffData", "UUID"))
            uuid.set("FileName", files[planes].name)
        elif uuid.text == own_uuid and len(names_of[own_uuid]) == 1:  # it may have been renamed
            files[planes] = path
        else:
            files[planes] = locate(uuid.get("FileName", path.name))
        if files[planes] == path:
            uuid.text = "this file"
        elif len(names_of[uuid.text]) != 1 or not uuid.text:
            uuid.text = str(files[planes])
    return files


def header(image: Image, axes: str) -> Fields:
    (pixels,) = image.element.findall("{*}Pixels")
    sizes: dict[str, tuple[Any, object]] = {
        axis: (pixels.get(f"PhysicalSize{axis}"), pixels.get(f"PhysicalSize{axis}Unit", "µm"))
        for axis in "ZYX"
        if axis in axes
    }
    planes = pixels.findall("{*}Plane[@TheC='0']")
    # Micro-Manager states no interval, or the requested one, and stamps each plane.
    stamped = [own for own in planes if own.get("TheZ") == "0" and own.get("DeltaT")]
    times = sorted(finite(plane.get("DeltaT")) for plane in stamped)
    measured = seconds(typical_step(times), stamped[0].get("DeltaTUnit", "s")) if stamped else None
    stated = seconds(pixels.get("TimeIncrement"), pixels.get("TimeIncrementUnit", "s"))
    first = next((own.attrib for own in planes if own.get("TheZ") == own.get("TheT") == "0"), {})
    origin = {
        axis: (first.get(f"Position{axis}"), first.get(f"Position{axis}Unit", unit))
        for axis, (_, unit) in sizes.items()
    }
    return {
        **in_one_unit(sizes, origin),
        "frame_interval": measured or stated,
        "channel_names": tuple(own.get("Name", "") for own in pixels.iterfind("{*}Channel")),
        "displays": tuple(map(_display, pixels.iterfind("{*}Channel"))),
        "record": record_in(image.element.findtext("{*}Description")),
    }


def _display(channel: Element) -> Display:
    """OME's colour is RGBA in a signed 32-bit integer."""
    return Display.of_colour(list((int(finite(channel.get("Color"))) % 2**32).to_bytes(4)))
