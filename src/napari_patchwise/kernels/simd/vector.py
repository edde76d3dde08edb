"""The vector type, and what its operations are built from."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from llvmlite import binding, ir
from numba import config, types
from numba.core import cgutils
from numba.extending import models, register_model

if TYPE_CHECKING:

    def intrinsic(typer: Callable[..., Any]) -> Callable[..., Any]: ...
else:
    from numba.extending import intrinsic as _intrinsic

    intrinsic = _intrinsic(prefer_literal=True)

Vector = Any
"""A value that exists only in compiled code."""

FLOAT = ir.FloatType()
INT = ir.IntType(32)
_FEATURES = getattr(config, "CPU_FEATURES", None) or binding.get_host_cpu_features().flatten()
NATIVE_LANES = 16 if "+avx512f" in _FEATURES else 8
"""For loops that hold eight vectors in registers. numba's cache is keyed by the same features."""


class VectorType(types.Type):
    def __init__(self, lanes: int) -> None:
        self.lanes = lanes
        super().__init__(f"float32x{lanes}")


@register_model(VectorType)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: VectorType) -> None:
        super().__init__(manager, vector, ir.VectorType(FLOAT, vector.lanes))


def shuffle(builder: Any, first: Any, second: Any, lanes: list[int]) -> Any:
    mask = ir.Constant(ir.VectorType(INT, len(lanes)), lanes)
    return builder.shuffle_vector(first, second, mask)


def broadcast(builder: Any, scalar: Any, lanes: int) -> Any:
    empty = ir.Constant(ir.VectorType(scalar.type, lanes), ir.Undefined)
    return shuffle(builder, builder.insert_element(empty, scalar, INT(0)), empty, [0] * lanes)


def call_llvm(builder: Any, name: str, *vectors: Any) -> Any:
    kind = vectors[0].type
    signature = ir.FunctionType(kind, [kind] * len(vectors))
    name = f"llvm.{name}.v{kind.count}f32"
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, name), vectors)


def vector_address(context: Any, builder: Any, signature: Any, values: Any, lanes: int) -> Any:
    array = context.make_array(signature.args[0])(context, builder, values[0])
    index = context.cast(builder, values[1], signature.args[1], types.intp)
    if config.BOUNDSCHECK:  # type: ignore[attr-defined]
        for end in (index, builder.add(index, index.type(lanes - 1))):
            cgutils.do_boundscheck(context, builder, end, array.nitems)
    pointer = builder.gep(array.data, [index], inbounds=True)
    return builder.bitcast(pointer, ir.VectorType(FLOAT, lanes).as_pointer())


def is_plain(array: Any) -> bool:
    return isinstance(array, types.Array) and array.dtype == types.float32 and array.layout == "C"
