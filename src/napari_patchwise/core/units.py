"""Units of length and time, as microscopes' files spell them."""

import math
import re
import unicodedata
from collections.abc import Mapping
from typing import Any

import numpy as np

Quantities = Mapping[str, tuple[Any, object]]
"""A value and its unit for each axis, as a header gives them."""

#: Symbol: size in nanometres, name in OME-Zarr, other spellings.
_LENGTHS: dict[str, tuple[float, str, tuple[str, ...]]] = {
    "pm": (1e-3, "picometer", ()),
    "Å": (0.1, "angstrom", ("ångström", "a")),
    "nm": (1, "nanometer", ()),
    "µm": (1e3, "micrometer", ("micron", "um")),
    "mm": (1e6, "millimeter", ()),
    "cm": (1e7, "centimeter", ()),
    "in": (2.54e7, "inch", ("inches",)),
    "dm": (1e8, "decimeter", ()),
    "m": (1e9, "meter", ()),
}
_TIMES = {
    1e-12: ("ps", "picosecond"),
    1e-9: ("ns", "nanosecond"),
    1e-6: ("µs", "us", "usec", "microsecond"),
    1e-3: ("ms", "msec", "millisecond"),
    1.0: ("s", "sec", "second"),
    60.0: ("min", "minute"),
    3600.0: ("h", "hr", "hour"),
    86400.0: ("d", "day"),
}


def _normal(unit: object) -> str:
    """One spelling for ImageJ's \\u escapes, and for the two code points of both µ and Å."""
    text = re.sub(r"\\u([0-9a-fA-F]{4})", lambda code: chr(int(code[1], 16)), str(unit))
    return unicodedata.normalize("NFKC", text).strip().lower().replace("metre", "meter")


_SYMBOLS = {
    _normal(spelling): symbol
    for symbol, (_, name, others) in _LENGTHS.items()
    for spelling in (symbol, name, *others)
}
_SECONDS = {_normal(spelling): size for size, names in _TIMES.items() for spelling in names}


def _look_up(table: dict[str, Any], unit: object) -> Any:
    text = _normal(unit)
    # A plural loses its s, but "ms" is not metres.
    return table.get(text, table.get(text.removesuffix("s")) if len(text) > 2 else None)


def length_symbol(unit: object) -> str | None:
    """As in "µm" for "microns", or None if it is no unit of length."""
    return _look_up(_SYMBOLS, unit)


def finite(value: Any) -> float:
    """A number from a header, or 0 where it is absent or is no number."""
    try:
        return float(value) if math.isfinite(float(value)) else 0.0
    except (TypeError, ValueError):
        return 0.0


def seconds(value: Any, unit: object = "s") -> float | None:
    size, factor = finite(value), _look_up(_SECONDS, unit)
    return size * factor if size > 0 and factor else None


def typical_step(positions: Any) -> float:
    """The median distance between successive positions, or 0 if there are fewer than two."""
    steps = np.abs(np.diff(np.asarray(positions, float)))
    return _rounded(finite(np.median(steps))) if steps.size else 0.0


def converted(length: float, unit: str, wanted: str) -> float:
    return length if unit == wanted else _rounded(length * _LENGTHS[unit][0] / _LENGTHS[wanted][0])


def _rounded(value: float) -> float:
    """Without the last digits, which would turn 0.3 into 0.30000000000000004."""
    return float(f"{value:.12g}")


def in_one_unit(sizes: Quantities, origin: Quantities | None = None) -> dict[str, Any]:
    """A stack's `spacing`, `origin` and `unit`. X's unit is kept.

    A negative step, as in a stack recorded from the top down, counts by its size.
    """
    steps = {axis: (abs(size), unit) for axis, (size, unit) in _parsed(sizes).items()}
    units = [steps[axis][1] for axis in "XYZ" if axis in steps]
    unit = next(filter(None, units), None)

    def in_unit(values: dict[str, tuple[float, Any]]) -> dict[str, float]:
        return {
            axis: converted(value, own, unit) if unit else value
            for axis, (value, own) in values.items()
            if bool(own) == bool(unit)
        }

    spacing = in_unit(steps)
    is_known = unit or set(spacing.values()) != {1}
    return {
        "spacing": spacing if is_known else {},
        "origin": in_unit(_parsed(origin or {})),
        "unit": unit,
    }


def _parsed(quantities: Quantities) -> dict[str, tuple[float, Any]]:
    return {
        axis: (finite(value), length_symbol(unit))
        for axis, (value, unit) in quantities.items()
        if finite(value)
    }


def long_name(unit: str) -> str:
    return _LENGTHS[unit][1]
