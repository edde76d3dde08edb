"""Cut crops into 8×8 blocks and describe each by its level and its DCT."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from napari_patchwise.core.arrays import Doubles, Floats
from napari_patchwise.noise.estimate.lattice import SIDE, Lattice
from napari_patchwise.noise.quantiles import quantile

DCT = np.cos(np.outer(np.arange(SIDE), np.arange(SIDE) + 0.5) * np.pi / SIDE)
DCT /= np.linalg.norm(DCT, axis=1, keepdims=True)
# Index along Y and X of each coefficient, and its frequency in cycles a pixel.
ALONG_Y, ALONG_X = np.divmod(np.arange(SIDE * SIDE), SIDE)
FREQUENCY = np.hypot(ALONG_Y, ALONG_X) / (2 * SIDE)
# Row and column offsets, and edges along the axes, stay out of these coefficients.
OBLIQUE = (ALONG_Y > 0) & (ALONG_X > 0)
HIGH = OBLIQUE & (FREQUENCY > 0.33)

_TRANSFORM = np.kron(DCT, DCT).T.astype(np.float32)
_ENOUGH_BLOCKS, _MOST_BLOCKS = 2400, 9000


@dataclass(frozen=True)
class Blocks:
    """Blocks on a grid for each plane, flattened to a list of n."""

    coefficients: Floats
    """(n, 64), in `unit`s, with the mean's coefficient at 0; all 0 where not `usable`."""
    levels: Doubles
    """Mean intensity, in `unit`s."""
    usable: NDArray[np.bool_]
    """Finite, not constant, and without padding or a hot pixel."""
    sparse: NDArray[np.bool_]
    """Whether a few pixels, such as single photons, hold most of the power."""
    saturated: NDArray[np.bool_]
    clipped: NDArray[np.bool_]
    """Whether a pixel lies on a pile of values at the top, or at the bottom, of the range."""
    lattice: Lattice
    unit: float
    """A size of the image's values, so that their squares fit float32 at any scale."""
    step: float
    """The smallest difference between values, in `unit`s."""
    drawn: bool
    """Whether the image is made of constant patches, as masks and drawings are."""

    def count(self, chosen: NDArray[np.bool_]) -> float:
        """How many independent blocks the `chosen` ones are worth."""
        return np.count_nonzero(chosen) / self.lattice.overlap


def cut_blocks(crops: Sequence[Floats], enough: int = _ENOUGH_BLOCKS) -> Blocks:
    """A bounded number of blocks, spread over crops that are at least one block high and wide."""
    stride = _stride(crops, enough)
    windows = [
        sliding_window_view(crop, (SIDE, SIDE), axis=(1, 2))[:, ::stride, ::stride]
        for crop in crops
    ]
    pixels = np.concatenate([w.reshape(-1, SIDE * SIDE) for w in windows], dtype=np.float32)
    ordered = np.sort(pixels, axis=1)
    largest = np.maximum(-ordered[:, 0], ordered[:, -1], dtype=np.float64)
    finite = np.isfinite(largest)
    usable = finite & (ordered[:, -1] > ordered[:, 0])
    # A power of two divides exactly.
    unit = 2.0 ** np.floor(np.log2(quantile(largest[usable], 0.5))) if usable.any() else 1.0
    # Some programs mark missing pixels with a huge number, whose square float32 cannot hold.
    missing = ~finite | (largest > 1e12 * unit)
    pixels[missing] = ordered[missing] = usable[missing] = 0
    pixels /= np.float32(unit)
    ordered /= np.float32(unit)
    drawn = usable.sum() < 0.9 * finite.sum() and _is_drawn(pixels[usable])
    lattice = Lattice.of(tuple(w.shape[:3] for w in windows), stride)
    gaps = np.diff(ordered[np.flatnonzero(usable)[:: len(ordered) // 256 + 1]], axis=1)
    step = float(gaps[gaps > 0].min(initial=np.inf))
    if (constant := ~usable & ~missing).any():
        beside = np.flatnonzero(usable & (lattice.around(constant) > 0))
        usable[beside] = ~_holds_padding(ordered[beside], step)
    bulk = ordered[:, -8] - ordered[:, 7]
    tail = np.maximum(ordered[:, -1] - ordered[:, -8], ordered[:, 7] - ordered[:, 0])
    usable &= ~_hot(bulk, tail, usable)

    middle = ordered[:, SIDE * SIDE // 2]
    pixels -= middle[:, None]
    coefficients = pixels @ _TRANSFORM
    levels = middle + coefficients[:, 0].astype(np.float64) / SIDE
    coefficients[:, 0] = coefficients[~usable] = 0
    return Blocks(
        coefficients,
        levels,
        usable,
        sparse=tail > 1.21 * bulk,
        saturated=_on_pile(ordered[:, -1], usable),
        clipped=_on_pile(-ordered[:, 0], usable),
        lattice=lattice,
        unit=float(unit),
        step=step,
        drawn=drawn,
    )


def _stride(crops: Sequence[Floats], enough: int) -> int:
    """Odd, so that blocks meet every phase of a Bayer or upsampling pattern."""
    planes, heights, widths = np.array([crop.shape for crop in crops]).T

    def count(stride: int) -> int:
        return int(planes @ (((heights - SIDE) // stride + 1) * ((widths - SIDE) // stride + 1)))

    stride = next((s for s in (9, 5, 3) if count(s) >= enough), 3 if count(3) > 200 else 1)
    while count(stride) > _MOST_BLOCKS and stride < max(heights.max(), widths.max()):
        stride += 2
    return stride


def _is_drawn(pixels: Floats) -> bool:
    """Whether values come in runs along both axes, even those above their block's floor."""
    blocks = pixels[:: len(pixels) // 500 + 1].reshape(-1, SIDE, SIDE)
    raised = blocks > blocks.min(axis=(1, 2), keepdims=True)
    inner = blocks[:, 1:-1, 1:-1]
    across = (inner == blocks[:, 1:-1, :-2]) | (inner == blocks[:, 1:-1, 2:])
    down = (inner == blocks[:, :-2, 1:-1]) | (inner == blocks[:, 2:, 1:-1])
    raised = raised[:, 1:-1, 1:-1]
    return bool((across & down & raised).sum() > 0.7 * raised.sum())


def _holds_padding(ordered: Floats, step: float) -> NDArray[np.bool_]:
    """Whether a block's lowest value lies further below the others than a photon would."""
    others = ordered > ordered[:, :1]
    lowest = ordered[np.arange(len(ordered)), others.argmax(axis=1)]
    gap, spread = lowest - ordered[:, 0], ordered[:, -1] - lowest
    return (gap > spread) & (gap > 3 * step) & (others.sum(axis=1) >= SIDE)


def _hot(bulk: Floats, tail: Floats, usable: NDArray[np.bool_]) -> NDArray[np.bool_]:
    """Blocks with a pixel that stands out by more than the noise of any part of the image."""
    if not usable.any():
        return usable
    hot = tail > 4.03 * quantile(bulk[usable], 0.95)
    # Where such pixels are all that there is, they are single photons.
    return hot & (hot[usable].mean() < 0.8)


def _on_pile(peaks: Floats, usable: NDArray[np.bool_]) -> NDArray[np.bool_]:
    """Blocks that reach the highest of all `peaks`, if too many do for that to be chance."""
    reached = usable & (peaks == peaks[usable].max(initial=-np.inf))
    return reached & (reached.sum() >= 4)
