"""Sums over a sliding window whose length is known when compiling."""

from typing import Any

from numba import types
from numba.core import cgutils

from napari_patchwise.kernels.simd.vector import VectorType, intrinsic, is_plain, vector_address


@intrinsic
def new_window(typing: Any, taps: Any, lanes: Any) -> Any:
    """`new_window(taps, lanes)`: an empty window for `slide`, as long as the tuple `taps`."""
    if not isinstance(lanes, types.IntegerLiteral):
        return None
    window = types.UniTuple(VectorType(lanes.literal_value), len(taps))
    return window(taps, lanes), lambda context, *_: context.get_constant_null(window)


@intrinsic
def slide(typing: Any, window: Any, a: Any) -> Any:
    """`slide(window, a)`: take in `a`. Item i is then the sum of the last i + 1 vectors taken."""

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        sums = [builder.fadd(old, values[1]) for old in cgutils.unpack_tuple(builder, values[0])]
        return context.make_tuple(builder, window, [values[1], *sums[:-1]])

    return window(window, a), build


@intrinsic
def run_sum(typing: Any, array: Any, index: Any, taps: Any, lanes: Any) -> Any:
    """`run_sum(array, index, taps, lanes)`: the sum of `len(taps)` loads, each one further on."""
    if not (is_plain(array) and isinstance(lanes, types.IntegerLiteral)):
        return None

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        terms = []
        for tap in range(len(taps)):
            start = builder.add(values[1], values[1].type(tap))
            address = vector_address(
                context, builder, signature, (values[0], start), lanes.literal_value
            )
            terms.append(builder.load(address, align=4))
        while len(terms) > 1:  # a tree, whose branches add at the same time
            terms = [*terms[2:], builder.fadd(*terms[:2])]
        return terms[0]

    return VectorType(lanes.literal_value)(array, index, taps, lanes), build
