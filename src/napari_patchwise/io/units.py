"""Units of length and time, as microscopes' files spell them."""

from __future__ import annotations

import math
from typing import Any

#: Symbol: size in nanometres, name in OME-Zarr, other spellings.
_LENGTHS: dict[str, tuple[float, str, tuple[str, ...]]] = {
    "Å": (0.1, "angstrom", ("\\u00c5",)),
    "nm": (1, "nanometer", ("nanometre",)),
    "µm": (1e3, "micrometer", ("micrometre", "micron", "um", "μm", "\\u00b5m")),
    "mm": (1e6, "millimeter", ("millimetre",)),
    "cm": (1e7, "centimeter", ("centimetre",)),
    "in": (2.54e7, "inch", ("inches",)),
    "m": (1e9, "meter", ("metre",)),
}
_SYMBOLS = {
    spelling: symbol
    for symbol, (_, name, others) in _LENGTHS.items()
    for spelling in (symbol.lower(), name, *others)
}
_SECONDS = {
    spelling: size
    for size, spellings in {
        1e-9: ("ns", "nanosecond"),
        1e-6: ("µs", "μs", "us", "\\u00b5s", "microsecond"),
        1e-3: ("ms", "msec", "millisecond"),
        1.0: ("s", "sec", "second"),
        60.0: ("min", "minute"),
        3600.0: ("h", "hr", "hour"),
        86400.0: ("d", "day"),
    }.items()
    for spelling in spellings
}


def _look_up(table: dict[str, Any], unit: object) -> Any:
    text = str(unit).strip().lower()
    return table.get(text, table.get(text.removesuffix("s")))


def positive(value: Any) -> float | None:
    """A size from a header, or None where it is absent, zero or not a number."""
    try:
        return float(value) if 0 < float(value) < math.inf else None
    except (TypeError, ValueError):
        return None


def seconds(value: Any, unit: object) -> float | None:
    size, factor = positive(value), _look_up(_SECONDS, unit)
    return size * factor if size and factor else None


def in_one_unit(sizes: dict[str, tuple[Any, object]]) -> dict[str, Any]:
    """A stack's `spacing` and `unit`, from a size and a unit for each axis. X's unit is kept."""
    known = {
        axis: (size, _look_up(_SYMBOLS, unit))
        for axis, (value, unit) in sizes.items()
        if (size := positive(value))
    }
    unit = known.get("X", (1, None))[1]
    if unit is None:
        ratios = {axis: size for axis, (size, _) in known.items()}
        return {"spacing": ratios if set(ratios.values()) != {1} else {}, "unit": None}
    spacing = {
        axis: size * (_LENGTHS[own][0] / _LENGTHS[unit][0])
        for axis, (size, own) in known.items()
        if own
    }
    return {"spacing": spacing, "unit": unit}


def long_name(unit: str) -> str:
    return _LENGTHS[unit][1]


def micrometres(unit: str) -> float:
    return _LENGTHS[unit][0] / 1e3
