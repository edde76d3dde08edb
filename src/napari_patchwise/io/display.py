"""How a channel is shown: its lookup table and its display range."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

_ENTRIES = 256


class Display(NamedTuple):
    """The colours of one channel, and the intensities that they span.

    Attributes
    ----------
    colours : tuple of str
        As "#rrggbb", evenly spaced from the lowest intensity to the highest. Empty if unknown.
    limits : tuple of float, or None
        The intensities shown in the first and in the last colour.

    Examples
    --------
    >>> from napari_patchwise import io
    >>> io.Display(("#000000", "#00ff00"), (100, 900)).table()[-1].tolist()
    [0, 255, 0]
    """

    colours: tuple[str, ...] = ()
    limits: tuple[float, float] | None = None

    @classmethod
    def of_table(cls, table: ArrayLike, limits: Sequence[Any] = ()) -> Self:
        """From rows of 8-bit red, green and blue. A straight ramp keeps only its ends."""
        rows = np.asarray(table, int).reshape(-1, 3)
        if len(rows) and np.abs(rows - np.linspace(rows[0], rows[-1], len(rows))).max() <= 1:
            rows = rows[[0, -1]]
        ends = [float(own) for own in limits if own is not None]
        is_range = len(ends) == 2 and -np.inf < ends[0] < ends[1] < np.inf
        colours = tuple(f"#{bytes(row).hex()}" for row in rows.tolist())
        return cls(colours, (ends[0], ends[1]) if is_range else None)

    @classmethod
    def of_colour(cls, colour: Sequence[int] | str | None, limits: Sequence[Any] = ()) -> Self:
        """A ramp from black to 8-bit RGB, or to the last six digits of hexadecimal text."""
        try:
            top = list(bytes.fromhex(colour[-6:]) if isinstance(colour, str) else colour or ())[:3]
        except ValueError:  # a header's wrong colour must not keep the pixels from being read
            top = []
        return cls.of_table([[0, 0, 0], top] if len(top) == 3 and any(top) else [], limits)

    def table(self) -> NDArray[np.uint8]:
        """256 rows of red, green and blue: grey, if no colours are known."""
        rows = [list(bytes.fromhex(own[1:])) for own in self.colours or ("#000000", "#ffffff")]
        at = np.linspace(0, len(rows) - 1, _ENTRIES)
        columns = [np.interp(at, range(len(rows)), column) for column in np.transpose(rows)]
        return np.rint(columns).astype(np.uint8).T


def stored_displays(stored: Iterable[Any]) -> tuple[Display, ...]:
    """From the lists that JSON makes of them."""
    return tuple(Display(tuple(colours), limits and tuple(limits)) for colours, limits in stored)
