"""Quantiles of small arrays, on which numpy's own spend ten times as long as the sorting."""

import numpy as np
from numpy.typing import NDArray


def quantiles(values: NDArray, *shares: float) -> list[float]:
    """As `np.quantile`, for finite values."""
    ordered, found = np.sort(values, axis=None), []
    for share in shares:
        below, part = divmod(share * (ordered.size - 1), 1)
        low, high = ordered.item(int(below)), ordered.item(int(below) + (part > 0))
        found.append(low + part * (high - low))
    return found


def quantile(values: NDArray, share: float) -> float:
    return quantiles(values, share)[0]
