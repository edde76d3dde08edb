"""A vector of float32 lanes for numba kernels, on LLVM's portable vector type.

LLVM maps a vector of any width to the registers that the processor has, so a wide vector also
unrolls its loop. Every lane goes through the same operations: there is no scalar remainder
loop that could round a pixel differently in another tile.
"""

from napari_patchwise.kernels.simd.lanes import (
    TAG_BITS,
    below,
    count_bits,
    exp2,
    fma,
    highest,
    load,
    lowest,
    maximum,
    minimum,
    peek,
    splat,
    sqrt,
    store,
    tagged,
    total,
)
from napari_patchwise.kernels.simd.squares import (
    add_outer,
    load_square,
    store_square,
    transpose,
    whiten_square,
    zero_square,
)
from napari_patchwise.kernels.simd.vector import Vector
from napari_patchwise.kernels.simd.windows import new_window, run_sum, slide

__all__ = [
    "TAG_BITS",
    "Vector",
    "add_outer",
    "below",
    "count_bits",
    "exp2",
    "fma",
    "highest",
    "load",
    "load_square",
    "lowest",
    "maximum",
    "minimum",
    "new_window",
    "peek",
    "run_sum",
    "slide",
    "splat",
    "sqrt",
    "store",
    "store_square",
    "tagged",
    "total",
    "transpose",
    "whiten_square",
    "zero_square",
]
