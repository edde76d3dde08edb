"""Small dense matrices, in squares of 8×8 that fit in registers. All sides are multiples of 8."""

import numpy as np

from napari_patchwise.core.arrays import Floats
from napari_patchwise.kernels.jit import inlined, leaf
from napari_patchwise.kernels.simd import (
    Vector,
    add_outer,
    load,
    load_square,
    store,
    store_square,
    transpose,
    whiten_square,
    zero_square,
)

LEAST_RIDGE = np.float32(2e-6)
"""A ridge of this share of the trace keeps an inverse within float32's precision."""


@inlined
def add_product(
    square: Vector, a: Floats, column_a: int, b: Floats, column_b: int, rows: int
) -> Vector:
    """Add AᵀB to `square`, for eight columns of the first `rows` rows of each."""
    for row in range(rows):
        square = add_outer(
            a, row * a.shape[1] + column_a, load(b, row * b.shape[1] + column_b, 8), square
        )
    return square


@leaf
def multiply(a: Floats, b: Floats, out: Floats) -> None:
    """Set `out` to AᵀB."""
    for row in range(0, out.shape[0], 8):
        for column in range(0, out.shape[1], 8):
            square = add_product(zero_square(8), a, row, b, column, len(b))
            store_square(out, row * out.shape[1] + column, out.shape[1], square)


@leaf
def turn(matrix: Floats, first: int, rows: int, width: int, out: Floats) -> None:
    """Transpose so many rows from `first` on, and so many columns."""
    pitch = matrix.shape[1]
    for row in range(0, rows, 8):
        for column in range(0, width, 8):
            square = transpose(load_square(matrix, (first + row) * pitch + column, pitch))
            store_square(out, column * rows + row, rows, square)


@leaf
def add_gram(rows: Floats, values: int, columns: Floats, out: Floats) -> None:
    """Add XXᵀ to the lower squares of `out`. X is the first `values` columns of `rows`.

    `columns` is left holding Xᵀ.
    """
    size = len(out)
    turn(rows, 0, size, values, columns)
    for row in range(0, size, 8):
        for column in range(0, row + 8, 8):
            square = load_square(out, row * size + column, size)
            square = add_product(square, columns, row, columns, column, values)
            store_square(out, row * size + column, size, square)


@leaf
def negate_and_invert(matrix: Floats, panel: Floats, solved: Floats, pivot: Floats) -> None:
    """Turn the lower squares of a positive definite matrix into all of minus its inverse.

    This is the symmetric sweep operator, eight rows at a time. `panel` and `solved` are scratch
    arrays of eight rows, and `pivot` of 8×8.
    """
    size = len(matrix)
    for sweep in range(0, size, 8):
        # An update of the form WᵀW keeps the rest positive; one through the pivot's inverse, as
        # the operator is usually written, loses as many digits as the pivot's condition has.
        factor = whiten_square(load_square(matrix, sweep * size + sweep, size))
        store_square(pivot, 0, 8, transpose(factor))
        for column in range(0, size, 8):
            at = max(sweep, column) * size + min(sweep, column)
            square = load_square(matrix, at, size)
            store_square(matrix, at, size, zero_square(8))
            if column != sweep:
                store_square(panel, column, size, square if column < sweep else transpose(square))
                square = add_product(zero_square(8), pivot, 0, panel, column, 8)
                store_square(solved, column, size, square)
        store_square(solved, sweep, size, factor)
        for at in range(sweep, solved.size, size):
            store(solved, at, load(solved, at, 8) * -1)
        for at in range(0, panel.size, 8):
            store(panel, at, load(solved, at, 8) * -1)
        for row in range(0, size, 8):
            for column in range(0, row + 8, 8):
                square = load_square(matrix, row * size + column, size)
                square = add_product(square, panel, row, solved, column, 8)
                store_square(matrix, row * size + column, size, square)
    for row in range(8, size, 8):
        for column in range(0, row, 8):
            square = transpose(load_square(matrix, row * size + column, size))
            store_square(matrix, column * size + row, size, square)
