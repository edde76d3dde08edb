"""Compute and store the blocks of an output, on whichever worker runs them."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Protocol

import numpy as np

from napari_patchwise.core.arrays import Excerpt, grow
from napari_patchwise.core.box import Box, Shape
from napari_patchwise.core.progress import Cancelled, Progress
from napari_patchwise.io.streaming.executors import Executor
from napari_patchwise.io.streaming.sinks import Sink
from napari_patchwise.pipeline.tiling import BLOCK_PIXELS, Tiling

if TYPE_CHECKING:
    from napari_patchwise.io.formats.zarr.write import ZarrPyramid


class Compute(Protocol):
    """Turns a box of the source into the same box of each part of the output."""

    tiling: Tiling

    def __call__(
        self, source: Excerpt, box: Box, workers: int, progress: Progress
    ) -> tuple[dict[str, np.ndarray], int]:
        """Return the parts, and a count that `save` adds up."""


@dataclass
class BlockWriter:
    """All that a worker needs."""

    source: Any
    shape: Shape
    compute: Compute
    #: For each part, which of the source's axes it has: maps lack S.
    has_axis: dict[str, list[bool]]
    sinks: Mapping[str, Sink]
    pyramids: Mapping[str, ZarrPyramid]
    #: For a TIFF on a cluster: network file systems lose concurrent writes to one file.
    returns_pixels: bool
    #: The fraction done of each block that has begun on this machine and is not yet counted.
    under_way: dict[Box, float] = field(default_factory=dict)
    is_stopped: bool = False

    def box_in(self, name: str, box: Box) -> Box:
        kept = self.has_axis[name]
        return Box(*(tuple(np.compress(kept, corner).tolist()) for corner in box))

    def is_done(self, box: Box) -> bool:
        return not any(sink.missing(self.box_in(name, box)) for name, sink in self.sinks.items())

    def run(self, box: Box, workers: int, pixels: np.ndarray | None = None) -> tuple[Any, ...]:
        def progress(fraction: float, stage: str) -> None:
            if self.is_stopped:
                raise Cancelled
            self.under_way[box] = fraction

        tiling = self.compute.tiling
        sent = None if pixels is None else Excerpt(pixels, tiling.needed(box), self.shape)
        parts, count = self.compute(sent or tiling.read(self.source, box), box, workers, progress)
        if self.returns_pixels:
            return box, parts, count
        self.write(box, parts)
        return box, {}, count

    def write(self, box: Box, parts: dict[str, np.ndarray]) -> None:
        for name, pixels in parts.items():
            self.sinks[name].write(self.box_in(name, box), pixels)

    def reduce(self, name: str, level: int, box: Box) -> None:
        self.pyramids[name].reduce(level, box)


def write_blocks(
    writer: BlockWriter, source: Any, blocks: list[Box], threads: list[int], executor: Executor
) -> Iterator[tuple[float, int]]:
    """Yield the number of blocks left, and the count that came with those just done."""

    def call(box: Box, workers: int) -> tuple[Any, ...]:
        sent = (
            executor.send(source[writer.compute.tiling.needed(box).slices()])
            if executor.send
            else None
        )
        return BlockWriter.run, box, workers, sent

    left = len(blocks)
    yield left, 0
    for results in executor.run(map(call, blocks, threads)):
        for box, parts, _ in results:
            writer.write(box, parts)
            writer.under_way.pop(box, None)
        left -= len(results)
        yield left - sum(writer.under_way.copy().values()), sum(count for _, _, count in results)


def write_pyramids(writer: BlockWriter, executor: Executor) -> Iterator[float]:
    for level in range(1, max((len(part.levels) for part in writer.pyramids.values()), default=0)):
        calls = []
        for name, pyramid in writer.pyramids.items():
            stored = pyramid.levels[level]
            step = grow(stored.chunk, stored.shape, BLOCK_PIXELS // 4)
            boxes = filter(stored.missing, Box.of(stored.shape).split_on_grid(step))
            calls += [(BlockWriter.reduce, name, level, box) for box in boxes]
        done = 0
        for results in executor.run(calls):
            done += len(results)
            # Each level is a quarter of the one before.
            yield 1 - 4.0 ** (1 - level) * (1 - 0.75 * done / len(calls))
