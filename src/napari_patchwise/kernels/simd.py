"""A vector of float32 lanes for numba kernels, on LLVM's portable vector type.

LLVM maps a vector of any width to the registers that the processor has, so a wide vector also
unrolls its loop. Every lane goes through the same operations: there is no scalar remainder
loop that could round a pixel differently in another tile.
"""

import operator
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from llvmlite import ir
from numba import config, types
from numba.core import cgutils
from numba.extending import models, overload, register_model

if TYPE_CHECKING:

    def intrinsic(typer: Callable[..., Any]) -> Callable[..., Any]: ...
else:
    from numba.extending import intrinsic as _intrinsic

    intrinsic = _intrinsic(prefer_literal=True)

Vector = Any
"""A value that exists only in compiled code."""

_FLOAT = ir.FloatType()
_INT = ir.IntType(32)


class _Vector(types.Type):
    def __init__(self, lanes: int) -> None:
        self.lanes = lanes
        super().__init__(f"float32x{lanes}")


@register_model(_Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: _Vector) -> None:
        super().__init__(manager, vector, ir.VectorType(_FLOAT, vector.lanes))


def _shuffle(builder: Any, first: Any, second: Any, lanes: list[int]) -> Any:
    mask = ir.Constant(ir.VectorType(_INT, len(lanes)), lanes)
    return builder.shuffle_vector(first, second, mask)


def _broadcast(builder: Any, scalar: Any, lanes: int) -> Any:
    empty = ir.Constant(ir.VectorType(scalar.type, lanes), ir.Undefined)
    return _shuffle(builder, builder.insert_element(empty, scalar, _INT(0)), empty, [0] * lanes)


def _llvm(builder: Any, name: str, *vectors: Any) -> Any:
    kind = vectors[0].type
    signature = ir.FunctionType(kind, [kind] * len(vectors))
    name = f"llvm.{name}.v{kind.count}f32"
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, name), vectors)


def _address(context: Any, builder: Any, signature: Any, values: Any, lanes: int) -> Any:
    array = context.make_array(signature.args[0])(context, builder, values[0])
    index = context.cast(builder, values[1], signature.args[1], types.intp)
    if config.BOUNDSCHECK:
        for end in (index, builder.add(index, index.type(lanes - 1))):
            cgutils.do_boundscheck(context, builder, end, array.nitems)
    pointer = builder.gep(array.data, [index], inbounds=True)
    return builder.bitcast(pointer, ir.VectorType(_FLOAT, lanes).as_pointer())


def _is_plain(array: Any) -> bool:
    return isinstance(array, types.Array) and array.dtype == types.float32 and array.layout == "C"


@intrinsic
def load(typing: Any, array: Any, index: Any, lanes: Any) -> Any:
    """`load(array, index, lanes)`: the values from a flat index on. `lanes` is a constant."""
    if not (_is_plain(array) and isinstance(lanes, types.IntegerLiteral)):
        return None

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        address = _address(context, builder, signature, values, lanes.literal_value)
        return builder.load(address, align=4)

    return _Vector(lanes.literal_value)(array, index, lanes), build


@intrinsic
def store(typing: Any, array: Any, index: Any, vector: Any) -> Any:
    """`store(array, index, vector)`: write the lanes from a flat index on."""
    if not _is_plain(array):
        return None

    def build(context: Any, builder: Any, signature: Any, values: Any) -> None:
        address = _address(context, builder, signature, values, vector.lanes)
        builder.store(values[2], address, align=4)

    return types.none(array, index, vector), build


@intrinsic
def peek(typing: Any, array: Any, index: Any) -> Any:
    """`peek(array, index)`: one value at a flat index, without numba's test for a negative one."""

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        vector = builder.load(_address(context, builder, signature, values, 1), align=4)
        return builder.extract_element(vector, _INT(0))

    return (types.float32(array, index), build) if _is_plain(array) else None


@intrinsic
def splat(typing: Any, value: Any, lanes: Any) -> Any:
    """`splat(value, lanes)`: one value in every lane."""
    if not isinstance(lanes, types.IntegerLiteral):
        return None

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        scalar = context.cast(builder, values[0], value, types.float32)
        return _broadcast(builder, scalar, lanes.literal_value)

    return _Vector(lanes.literal_value)(value, lanes), build


def _lanewise(emit: Callable[..., Any], *operands: Any, returns: Any = None) -> Any:
    """Type and build an operation on vectors. Scalars among the operands fill every lane."""
    vector = next(operand for operand in operands if isinstance(operand, _Vector))

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        vectors = [
            value
            if kind == vector
            else _broadcast(
                builder, context.cast(builder, value, kind, types.float32), vector.lanes
            )
            for value, kind in zip(values, signature.args, strict=True)
        ]
        return emit(builder, *vectors)

    return (returns or vector)(*operands), build


def _define_operator(symbol: Any, instruction: str) -> None:
    @intrinsic
    def operate(typing: Any, left: Any, right: Any) -> Any:
        return _lanewise(lambda builder, a, b: getattr(builder, instruction)(a, b), left, right)

    def implement(left, right):  # type: ignore[no-untyped-def]  # numba compares annotations
        if isinstance(left, _Vector) or isinstance(right, _Vector):
            return lambda left, right: operate(left, right)
        return None

    overload(symbol, jit_options={"forceinline": True})(implement)


_define_operator(operator.add, "fadd")
_define_operator(operator.iadd, "fadd")
_define_operator(operator.sub, "fsub")
_define_operator(operator.mul, "fmul")
_define_operator(operator.truediv, "fdiv")


@intrinsic
def fma(typing: Any, a: Any, b: Any, c: Any) -> Any:
    """`fma(a, b, c)`: a·b + c, in one instruction where there is one."""
    return _lanewise(lambda builder, *terms: _llvm(builder, "fmuladd", *terms), a, b, c)


@intrinsic
def sqrt(typing: Any, a: Any) -> Any:
    return _lanewise(lambda builder, x: _llvm(builder, "sqrt", x), a)


def _pick(comparison: str) -> Callable[..., Any]:
    return lambda builder, a, b: builder.select(builder.fcmp_ordered(comparison, a, b), a, b)


@intrinsic
def minimum(typing: Any, a: Any, b: Any) -> Any:
    return _lanewise(_pick("<"), a, b)


@intrinsic
def maximum(typing: Any, a: Any, b: Any) -> Any:
    return _lanewise(_pick(">"), a, b)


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
            low = _shuffle(builder, vector, vector, list(range(half)))
            high = _shuffle(builder, vector, vector, list(range(half, 2 * half)))
            vector = combine(builder, low, high)
        return builder.extract_element(vector, _INT(0))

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


@intrinsic
def transpose(typing: Any, a: Any) -> Any:
    """`transpose(rows)`: the columns of a tuple of eight vectors of eight lanes."""

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        rows = cgutils.unpack_tuple(builder, values[0])
        for bit in (1, 2, 4):  # swap this bit of the row number with that of the lane number
            low = [8 + (i ^ bit) if i & bit else i for i in range(8)]
            high = [8 + i if i & bit else i ^ bit for i in range(8)]
            rows = [
                _shuffle(builder, rows[i & ~bit], rows[i | bit], high if i & bit else low)
                for i in range(8)
            ]
        return context.make_tuple(builder, a, rows)

    return a(a), build


def _integers(builder: Any, vector: Any) -> tuple[Any, Callable[[int], Any]]:
    kind = ir.VectorType(_INT, vector.type.count)
    return builder.bitcast(vector, kind), lambda value: ir.Constant(kind, [value] * kind.count)


TAG_BITS = 12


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
            return _broadcast(builder, _FLOAT(value), power.type.count)

        # Adding 1.5·2²³ rounds to a whole number and leaves it in the last bits.
        shifted = builder.fadd(power, number(12582912.0))
        fraction = builder.fsub(power, builder.fsub(shifted, number(12582912.0)))
        value = number(0.00957010)
        for coefficient in (0.05591786, 0.24024745, 0.69312181, 0.99999926):
            value = _llvm(builder, "fmuladd", value, fraction, number(coefficient))
        whole, constant = _integers(builder, shifted)
        bits = builder.add(builder.bitcast(value, whole.type), builder.shl(whole, constant(23)))
        matters = builder.fcmp_ordered(">", power, number(-60.0))
        return builder.select(matters, builder.bitcast(bits, power.type), number(0.0))

    return _lanewise(emit, a)


@intrinsic
def new_window(typing: Any, taps: Any, lanes: Any) -> Any:
    """`new_window(taps, lanes)`: an empty window for `slide`, as long as the tuple `taps`."""
    if not isinstance(lanes, types.IntegerLiteral):
        return None
    window = types.UniTuple(_Vector(lanes.literal_value), len(taps))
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
    if not (_is_plain(array) and isinstance(lanes, types.IntegerLiteral)):
        return None

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        terms = []
        for tap in range(len(taps)):
            start = builder.add(values[1], values[1].type(tap))
            address = _address(context, builder, signature, (values[0], start), lanes.literal_value)
            terms.append(builder.load(address, align=4))
        while len(terms) > 1:  # a tree, whose branches add at the same time
            terms = [*terms[2:], builder.fadd(*terms[:2])]
        return terms[0]

    return _Vector(lanes.literal_value)(array, index, taps, lanes), build


@intrinsic
def load_square(typing: Any, array: Any, index: Any, pitch: Any) -> Any:
    """`load_square(array, index, pitch)`: eight rows of eight values, as a tuple of vectors."""
    square = types.UniTuple(_Vector(8), 8)

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        rows = [builder.load(at, align=4) for at in _rows(context, builder, signature, values)]
        return context.make_tuple(builder, square, rows)

    return (square(array, types.intp, types.intp), build) if _is_plain(array) else None


@intrinsic
def store_square(typing: Any, array: Any, index: Any, pitch: Any, square: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, values: Any) -> None:
        rows = cgutils.unpack_tuple(builder, values[3])
        for row, at in zip(rows, _rows(context, builder, signature, values), strict=True):
            builder.store(row, at, align=4)

    return (types.none(array, types.intp, types.intp, square), build) if _is_plain(array) else None


def _rows(context: Any, builder: Any, signature: Any, values: Any) -> list[Any]:
    array, index, pitch = values[:3]
    starts = [builder.add(index, builder.mul(pitch, pitch.type(row))) for row in range(8)]
    return [_address(context, builder, signature, (array, start), 8) for start in starts]


@intrinsic
def zero_square(typing: Any) -> Any:
    square = types.UniTuple(_Vector(8), 8)
    return square(), lambda context, *_: context.get_constant_null(square)


@intrinsic
def add_outer(typing: Any, array: Any, index: Any, a: Any, square: Any) -> Any:
    """`add_outer(array, index, a, square)`: add `array[index + i]` times `a` to each row i."""

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        rows = []
        for step, row in enumerate(cgutils.unpack_tuple(builder, values[3])):
            start = builder.add(values[1], values[1].type(step))
            factor = builder.load(
                _address(context, builder, signature, (values[0], start), 1), align=4
            )
            factors = _shuffle(builder, factor, factor, [0] * a.lanes)
            rows.append(_llvm(builder, "fmuladd", factors, values[2], row))
        return context.make_tuple(builder, square, rows)

    return (square(array, types.intp, a, square), build) if _is_plain(array) else None


@intrinsic
def whiten_square(typing: Any, square: Any) -> Any:
    """`whiten_square(square)`: L⁻¹, where LLᵀ is a positive definite square's Cholesky form."""

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        left = cgutils.unpack_tuple(builder, values[0])
        right = [ir.Constant(left[0].type, [float(i == j) for j in range(8)]) for i in range(8)]
        for pivot in range(8):
            root = _llvm(builder, "sqrt", _shuffle(builder, left[pivot], left[pivot], [pivot] * 8))
            for rows in (left, right):
                rows[pivot] = builder.fdiv(rows[pivot], root)
            for row in range(pivot + 1, 8):
                factor = builder.fneg(_shuffle(builder, left[pivot], left[pivot], [row] * 8))
                for rows in (left, right):
                    rows[row] = _llvm(builder, "fmuladd", factor, rows[pivot], rows[row])
        return context.make_tuple(builder, square, right)

    return square(square), build
