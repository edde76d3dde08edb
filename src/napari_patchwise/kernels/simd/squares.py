"""A square: eight vectors that stay in registers. Most operations need eight lanes."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

from napari_patchwise.kernels.simd.vector import (
    VectorType,
    call_llvm,
    intrinsic,
    is_plain,
    shuffle,
    vector_address,
)


@intrinsic
def transpose(typing: Any, a: Any) -> Any:
    """`transpose(rows)`: the columns of a tuple of eight vectors of eight lanes."""

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        rows = cgutils.unpack_tuple(builder, values[0])
        for bit in (1, 2, 4):  # swap this bit of the row number with that of the lane number
            low = [8 + (i ^ bit) if i & bit else i for i in range(8)]
            high = [8 + i if i & bit else i ^ bit for i in range(8)]
            rows = [
                shuffle(builder, rows[i & ~bit], rows[i | bit], high if i & bit else low)
                for i in range(8)
            ]
        return context.make_tuple(builder, a, rows)

    return a(a), build


@intrinsic
def load_square(typing: Any, array: Any, index: Any, pitch: Any) -> Any:
    """`load_square(array, index, pitch)`: eight rows of eight values, as a tuple of vectors."""
    square = types.UniTuple(VectorType(8), 8)

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        rows = [builder.load(at, align=4) for at in _rows(context, builder, signature, values)]
        return context.make_tuple(builder, square, rows)

    return (square(array, types.intp, types.intp), build) if is_plain(array) else None


@intrinsic
def gather_square(typing: Any, array: Any, column: Any, rows: Any, first: Any, last: Any) -> Any:
    """`gather_square(array, column, rows, first, last)`: eight values from `column` on, in the
    rows of a matrix that `rows[first:]` names. `rows[last]` stands in for later ones."""
    square = types.UniTuple(VectorType(8), 8)

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        matrix, column, numbers, first, last = values
        shape = context.make_array(array)(context, builder, matrix).shape
        numbers, found = context.make_array(rows)(context, builder, numbers).data, []
        for step in range(8):
            index = builder.add(first, first.type(step))
            index = builder.select(builder.icmp_signed("<", index, last), index, last)
            row = builder.load(builder.gep(numbers, [index]))
            start = builder.add(builder.mul(row, builder.extract_value(shape, 1)), column)
            address = vector_address(context, builder, signature, (matrix, start), 8)
            found.append(builder.load(address, align=4))
        return context.make_tuple(builder, square, found)

    return square(array, types.intp, rows, types.intp, types.intp), build


@intrinsic
def store_square(typing: Any, array: Any, index: Any, pitch: Any, square: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, values: Any) -> None:
        rows = cgutils.unpack_tuple(builder, values[3])
        for row, at in zip(rows, _rows(context, builder, signature, values), strict=True):
            builder.store(row, at, align=4)

    return (types.none(array, types.intp, types.intp, square), build) if is_plain(array) else None


def _rows(context: Any, builder: Any, signature: Any, values: Any) -> list[Any]:
    array, index, pitch = values[:3]
    starts = [builder.add(index, builder.mul(pitch, pitch.type(row))) for row in range(8)]
    lanes = signature.args[3].dtype.lanes if len(values) > 3 else 8
    return [vector_address(context, builder, signature, (array, start), lanes) for start in starts]


@intrinsic
def zero_square(typing: Any, lanes: Any) -> Any:
    if not isinstance(lanes, types.IntegerLiteral):
        return None
    square = types.UniTuple(VectorType(lanes.literal_value), 8)
    return square(lanes), lambda context, *_: context.get_constant_null(square)


@intrinsic
def add_outer(typing: Any, array: Any, index: Any, a: Any, square: Any) -> Any:
    """`add_outer(array, index, a, square)`: add `array[index + i]` times `a` to each row i."""

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        rows = []
        for step, row in enumerate(cgutils.unpack_tuple(builder, values[3])):
            start = builder.add(values[1], values[1].type(step))
            factor = builder.load(
                vector_address(context, builder, signature, (values[0], start), 1), align=4
            )
            factors = shuffle(builder, factor, factor, [0] * a.lanes)
            rows.append(call_llvm(builder, "fmuladd", factors, values[2], row))
        return context.make_tuple(builder, square, rows)

    return (square(array, types.intp, a, square), build) if is_plain(array) else None


@intrinsic
def whiten_square(typing: Any, square: Any) -> Any:
    """`whiten_square(square)`: L⁻¹, where LLᵀ is a positive definite square's Cholesky form."""

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        left = cgutils.unpack_tuple(builder, values[0])
        right = [ir.Constant(left[0].type, [float(i == j) for j in range(8)]) for i in range(8)]
        for pivot in range(8):
            root = call_llvm(
                builder, "sqrt", shuffle(builder, left[pivot], left[pivot], [pivot] * 8)
            )
            for rows in (left, right):
                rows[pivot] = builder.fdiv(rows[pivot], root)
            for row in range(pivot + 1, 8):
                factor = builder.fneg(shuffle(builder, left[pivot], left[pivot], [row] * 8))
                for rows in (left, right):
                    rows[row] = call_llvm(builder, "fmuladd", factor, rows[pivot], rows[row])
        return context.make_tuple(builder, square, right)

    return square(square), build
