"""Boxes of pixels, in image coordinates."""

from collections.abc import Iterable, Sequence
from itertools import pairwise, product
from operator import add, sub
from typing import NamedTuple

Shape = tuple[int, ...]


class Box(NamedTuple):
    """The pixels from `start` up to `stop`, on each axis."""

    start: Shape
    stop: Shape

    @classmethod
    def of(cls, shape: Sequence[int], start: Sequence[int] | None = None) -> "Box":
        start = (0,) * len(shape) if start is None else tuple(start)
        return cls(start, tuple(map(add, start, shape)))

    @property
    def shape(self) -> Shape:
        return tuple(map(sub, self.stop, self.start))

    def slices(self, outer: "Box | None" = None) -> tuple[slice, ...]:
        """Index this box in an array that holds `outer`, or else the whole image."""
        if outer is None:
            return tuple(map(slice, *self))
        return tuple(
            map(slice, map(sub, self.start, outer.start), map(sub, self.stop, outer.start))
        )

    def grown(self, before: Sequence[int], after: Sequence[int] | None = None) -> "Box":
        after = before if after is None else after
        return Box(tuple(map(sub, self.start, before)), tuple(map(add, self.stop, after)))

    def along(self, axis: int, start: int, stop: int) -> "Box":
        """This box with other ends along one axis."""
        return Box(
            *(
                (*own[:axis], end, *own[axis + 1 :])
                for own, end in zip(self, (start, stop), strict=True)
            )
        )

    def within(self, other: "Box") -> "Box":
        start = tuple(map(max, self.start, other.start))
        return Box(start, tuple(map(max, start, map(min, self.stop, other.stop))))

    def hull(self, other: "Box") -> "Box":
        """The smallest box that holds both."""
        return Box(tuple(map(min, self.start, other.start)), tuple(map(max, self.stop, other.stop)))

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
