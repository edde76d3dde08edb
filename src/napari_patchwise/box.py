"""Boxes of pixels, in image coordinates."""

from collections.abc import Iterable, Sequence
from itertools import pairwise, product
from typing import NamedTuple

Shape = tuple[int, ...]


class Box(NamedTuple):
    """The pixels from `start` up to `stop`, on each axis."""

    start: Shape
    stop: Shape

    @classmethod
    def of(cls, shape: Sequence[int], start: Sequence[int] | None = None) -> "Box":
        start = (0,) * len(shape) if start is None else tuple(start)
        return cls(start, tuple(a + n for a, n in zip(start, shape, strict=True)))

    @property
    def shape(self) -> Shape:
        return tuple(max(b - a, 0) for a, b in zip(self.start, self.stop, strict=True))

    def slices(self, outer: "Box | None" = None) -> tuple[slice, ...]:
        """Index this box in an array that holds `outer`, or else the whole image."""
        origin = outer.start if outer else (0,) * len(self.start)
        return tuple(slice(a - o, b - o) for a, b, o in zip(*self, origin, strict=True))

    def grown(self, before: Sequence[int], after: Sequence[int] | None = None) -> "Box":
        after = before if after is None else after
        return Box(
            tuple(a - n for a, n in zip(self.start, before, strict=True)),
            tuple(b + n for b, n in zip(self.stop, after, strict=True)),
        )

    def within(self, other: "Box") -> "Box":
        start = tuple(map(max, self.start, other.start))
        return Box(start, tuple(map(max, start, map(min, self.stop, other.stop))))

    def split_evenly(self, largest: Sequence[int]) -> list["Box"]:
        """Cut into the fewest parts, of nearly equal size, that fit in `largest`."""
        counts = [-(-n // most) for n, most in zip(self.shape, largest, strict=True)]
        return _between(
            [a + n * i // max(count, 1) for i in range(count + 1)]
            for a, n, count in zip(self.start, self.shape, counts, strict=True)
        )

    def split_on_grid(self, cell: Sequence[int]) -> list["Box"]:
        """Cut at the multiples of `cell`, so that two boxes agree on the cuts they share."""
        return _between(
            [a, *range(a - a % n + n, b, n), b] for a, b, n in zip(*self, cell, strict=True)
        )


def _between(cuts: Iterable[list[int]]) -> list[Box]:
    return [Box(*zip(*spans, strict=True)) for spans in product(*map(pairwise, cuts))]
