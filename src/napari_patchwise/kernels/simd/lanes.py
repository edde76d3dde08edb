"""Loads, stores and arithmetic on one vector."""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import lower_builtin, type_callable

from napari_patchwise.kernels.simd.vector import (
    FLOAT,
    INT,
    VectorType,
    broadcast,
    call_llvm,
    intrinsic,
    is_plain,
    shuffle,
    vector_address,
)


@intrinsic
def load(typing: Any, array: Any, index: Any, lanes: Any) -> Any:
    """`load(array, index, lanes)`: the values from a flat index on. `lanes` is a constant."""
    if not (is_plain(array) and isinstance(lanes, types.IntegerLiteral)):
        return None

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        address = vector_address(context, builder, signature, values, lanes.literal_value)
        return builder.load(address, align=4)

    return VectorType(lanes.literal_value)(array, index, lanes), build


@intrinsic
def store(typing: Any, array: Any, index: Any, vector: Any) -> Any:
    """`store(array, index, vector)`: write the lanes from a flat index on."""
    if not is_plain(array):
        return None

    def build(context: Any, builder: Any, signature: Any, values: Any) -> None:
        address = vector_address(context, builder, signature, values, vector.lanes)
        builder.store(values[2], address, align=4)

    return types.none(array, index, vector), build


@intrinsic
def peek(typing: Any, array: Any, index: Any) -> Any:
    """`peek(array, index)`: one value at a flat index, without numba's test for a negative one."""

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        vector = builder.load(vector_address(context, builder, signature, values, 1), align=4)
        return builder.extract_element(vector, INT(0))

    return (types.float32(array, index), build) if is_plain(array) else None


@intrinsic
def splat(typing: Any, value: Any, lanes: Any) -> Any:
    """`splat(value, lanes)`: one value in every lane."""
    if not isinstance(lanes, types.IntegerLiteral):
        return None

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        scalar = context.cast(builder, values[0], value, types.float32)
        return broadcast(builder, scalar, lanes.literal_value)

    return VectorType(lanes.literal_value)(value, lanes), build


def _lanewise(emit: Callable[..., Any], *operands: Any, returns: Any = None) -> Any:
    """Type and build an operation on vectors. Scalars among the operands fill every lane."""
    vector = next(operand for operand in operands if isinstance(operand, VectorType))

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        vectors = [
            value
            if kind == vector
            else broadcast(builder, context.cast(builder, value, kind, types.float32), vector.lanes)
            for value, kind in zip(values, signature.args, strict=True)
        ]
        return emit(builder, *vectors)

    return (returns or vector)(*operands), build


def _define_operator(symbol: Any, instruction: str) -> None:
    """Emit the instruction in place. An `overload` would compile a function for each use."""

    def result(left: Any, right: Any) -> Any:
        return next((own for own in (left, right) if isinstance(own, VectorType)), None)

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        emit = _lanewise(lambda _, a, b: getattr(builder, instruction)(a, b), *signature.args)[1]
        return emit(context, builder, signature, values)

    type_callable(symbol)(lambda context: result)
    for pair in ((VectorType, VectorType), (VectorType, types.Number), (types.Number, VectorType)):
        lower_builtin(symbol, *pair)(build)


_define_operator(operator.add, "fadd")
_define_operator(operator.iadd, "fadd")
_define_operator(operator.sub, "fsub")
_define_operator(operator.mul, "fmul")
_define_operator(operator.truediv, "fdiv")


@intrinsic
def fma(typing: Any, a: Any, b: Any, c: Any) -> Any:
    """`fma(a, b, c)`: a·b + c, in one instruction where there is one."""
    return _lanewise(lambda builder, *terms: call_llvm(builder, "fmuladd", *terms), a, b, c)


@intrinsic
def sqrt(typing: Any, a: Any) -> Any:
    return _lanewise(lambda builder, x: call_llvm(builder, "sqrt", x), a)


def _pick(comparison: str) -> Callable[..., Any]:
    return lambda builder, a, b: builder.select(builder.fcmp_ordered(comparison, a, b), a, b)


@intrinsic
def minimum(typing: Any, a: Any, b: Any) -> Any:
    return _lanewise(_pick("<"), a, b)


@intrinsic
def maximum(typing: Any, a: Any, b: Any) -> Any:
    return _lanewise(_pick(">"), a, b)


@intrinsic
def if_below(typing: Any, a: Any, b: Any, then: Any, otherwise: Any) -> Any:
    """`if_below(a, b, then, otherwise)`: `then` in the lanes where `a` is less than `b`."""

    def emit(builder: Any, x: Any, y: Any, *choices: Any) -> Any:
        return builder.select(builder.fcmp_ordered("<", x, y), *choices)

    return _lanewise(emit, a, b, then, otherwise)


@intrinsic
def absolute(typing: Any, a: Any) -> Any:
    return _lanewise(lambda builder, x: call_llvm(builder, "fabs", x), a)


@intrinsic
def below(typing: Any, a: Any, b: Any) -> Any:
    """`below(a, b)`: an integer whose bit i says that lane i of `a` is less than that of `b`."""

    def emit(builder: Any, x: Any, y: Any) -> Any:
        bits = builder.bitcast(builder.fcmp_ordered("<", x, y), ir.IntType(x.type.count))
        return builder.zext(bits, ir.IntType(64))

    return _lanewise(emit, a, b, returns=types.int64)


@intrinsic
def count_bits(typing: Any, bits: Any) -> Any:
    return bits(bits), lambda context, builder, signature, values: builder.ctpop(values[0])


def _fold(combine: Callable[..., Any]) -> Callable[..., Any]:
    def emit(builder: Any, vector: Any) -> Any:
        while (half := vector.type.count // 2) > 0:
            low = shuffle(builder, vector, vector, list(range(half)))
            high = shuffle(builder, vector, vector, list(range(half, 2 * half)))
            vector = combine(builder, low, high)
        return builder.extract_element(vector, INT(0))

    return emit


@intrinsic
def total(typing: Any, a: Any) -> Any:
    """`total(a)`: the sum of the lanes."""
    return _lanewise(_fold(ir.IRBuilder.fadd), a, returns=types.float32)


@intrinsic
def lowest(typing: Any, a: Any) -> Any:
    return _lanewise(_fold(_pick("<")), a, returns=types.float32)


@intrinsic
def highest(typing: Any, a: Any) -> Any:
    return _lanewise(_fold(_pick(">")), a, returns=types.float32)


def _integers(builder: Any, vector: Any) -> tuple[Any, Callable[[int], Any]]:
    kind = ir.VectorType(INT, vector.type.count)
    return builder.bitcast(vector, kind), lambda value: ir.Constant(kind, [value] * kind.count)


TAG_BITS = 12
TAGS = np.arange(2**TAG_BITS, dtype=np.int32).view(np.float32)
"""Item i has the bits of the integer i."""


@intrinsic
def tag_of(typing: Any, value: Any) -> Any:
    """`tag_of(value)`: the tag in one lane of what `tagged` gave."""

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        tag = builder.and_(builder.bitcast(values[0], INT), INT((1 << TAG_BITS) - 1))
        return builder.zext(tag, ir.IntType(64))

    return types.int64(types.float32), build


@intrinsic
def tagged(typing: Any, a: Any, tags: Any) -> Any:
    """`tagged(a, tags)`: `a` with its last `TAG_BITS` bits replaced by the bits of `tags`."""

    def emit(builder: Any, value: Any, tag: Any) -> Any:
        bits, constant = _integers(builder, value)
        kept = builder.and_(bits, constant(-(1 << TAG_BITS)))
        return builder.bitcast(builder.or_(kept, builder.bitcast(tag, bits.type)), value.type)

    return _lanewise(emit, a, tags)


@intrinsic
def exp2(typing: Any, a: Any) -> Any:
    """`exp2(a)`: 2 to the power `a`, within 4 parts in a million, for `a` up to 127.

    Powers under -60 give 0, since denormal numbers are very slow to multiply.
    """

    def emit(builder: Any, power: Any) -> Any:
        def number(value: float) -> Any:
            return broadcast(builder, FLOAT(value), power.type.count)

        # Adding 1.5·2²³ rounds to a whole number and leaves it in the last bits.
        shifted = builder.fadd(power, number(12582912.0))
        fraction = builder.fsub(power, builder.fsub(shifted, number(12582912.0)))
        value = number(0.00957010)
        for coefficient in (0.05591786, 0.24024745, 0.69312181, 0.99999926):
            value = call_llvm(builder, "fmuladd", value, fraction, number(coefficient))
        whole, constant = _integers(builder, shifted)
        bits = builder.add(builder.bitcast(value, whole.type), builder.shl(whole, constant(23)))
        matters = builder.fcmp_ordered(">", power, number(-60.0))
        return builder.select(matters, builder.bitcast(bits, power.type), number(0.0))

    return _lanewise(emit, a)
