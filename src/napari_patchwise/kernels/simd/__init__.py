"""A vector of float32 lanes for numba kernels, on LLVM's portable vector type.

LLVM maps a vector of any width to the registers that the processor has, so a wide vector also
unrolls its loop. Every lane goes through the same operations: there is no scalar remainder
loop that could round a pixel differently in another tile.
"""

from napari_patchwise.kernels.simd.lanes import (
    TAG_BITS,
    TAGS,
    absolute,
    below,
    count_bits,
    exp2,
    fma,
    highest,
    if_below,
    load,
    lowest,
    maximum,
    minimum,
    peek,
    splat,
    sqrt,
    store,
    tag_of,
    tagged,
    total,
)
from napari_patchwise.kernels.simd.squares import (
    add_outer,
    gather_square,
    load_square,
    store_square,
    transpose,
    whiten_square,
    zero_square,
)
from napari_patchwise.kernels.simd.vector import NATIVE_LANES, Vector
from napari_patchwise.kernels.simd.windows import new_window, run_sum, slide

__all__ = [
    "NATIVE_LANES",
    "TAGS",
    "TAG_BITS",
    "Vector",
    "absolute",
    "add_outer",
    "below",
    "count_bits",
    "exp2",
    "fma",
    "gather_square",
    "highest",
    "if_below",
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
    "tag_of",
    "tagged",
    "total",
    "transpose",
    "whiten_square",
    "zero_square",
]
