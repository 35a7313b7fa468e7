"""Short vectors in kernels, for the few loops that the compiler cannot vectorise by itself.

A `Vector` value is a fixed number of unsigned integers. LLVM maps it to whatever vector registers
the processor has. The operators `+ - & ^ << >>` and the functions of two such values work lane by
lane, and their second operand may be a number that fills all lanes.
"""

import operator
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, overload, register_model


class Vector(types.Type):
    def __init__(self, dtype: Any, count: int) -> None:
        self.dtype, self.count = dtype, count
        self.vector = ir.VectorType(ir.IntType(dtype.bitwidth), count)
        super().__init__(f"Vector({dtype}, {count})")


@register_model(Vector)
class _Model(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Vector) -> None:
        super().__init__(manager, kind, kind.vector)


@intrinsic(prefer_literal=True)
def load(_context: Any, array: Any, start: Any, count: Any) -> Any:
    """`count` elements, a constant, from a flat position in a C-ordered array."""
    kind = Vector(array.dtype, count.literal_value)

    def generate(context: Any, builder: Any, _signature: Any, args: Any) -> Any:
        return builder.load(_address(context, builder, array, args, kind), align=1)

    return kind(array, types.intp, count), generate


@intrinsic
def store(_context: Any, array: Any, start: Any, lanes: Any) -> Any:
    """Write lanes from a flat position in a C-ordered array on."""

    def generate(context: Any, builder: Any, _signature: Any, args: Any) -> None:
        builder.store(args[2], _address(context, builder, array, args, lanes), align=1)

    return types.void(array, types.intp, lanes), generate


def _lane_by_lane(operation: Any, result: Any = None) -> Any:
    @intrinsic
    def apply(_context: Any, left: Any, right: Any) -> Any:
        def generate(_context: Any, builder: Any, _signature: Any, args: Any) -> Any:
            a, b = args
            if right != left:
                one = builder.insert_element(left.vector(None), b, cgutils.int32_t(0))
                b = _pick(builder, one, one, [0] * left.count)
            return operation(builder, a, b)

        return (result or left)(left, right if right == left else left.dtype), generate

    return apply


def _give_operator(symbol: Any, instruction: str) -> None:
    apply = _lane_by_lane(lambda builder, a, b: getattr(builder, instruction)(a, b))

    @overload(symbol, strict=False)
    def _(left: Any, right: Any) -> Any:
        return (lambda left, right: apply(left, right)) if isinstance(left, Vector) else None


_give_operator(operator.add, "add")
_give_operator(operator.sub, "sub")
_give_operator(operator.and_, "and_")
_give_operator(operator.xor, "xor")
_give_operator(operator.lshift, "shl")
_give_operator(operator.rshift, "lshr")
saturated_sum = _lane_by_lane(lambda builder, a, b: _generic(builder, "uadd.sat", a.type, a, b))
lower = _lane_by_lane(lambda builder, a, b: _generic(builder, "umin", a.type, a, b))
# Of 64 lanes: the first at which both are equal, or 64.
first_equal = _lane_by_lane(
    lambda builder, a, b: builder.cttz(
        builder.bitcast(builder.icmp_unsigned("==", a, b), ir.IntType(64)), cgutils.false_bit
    ),
    types.int64,
)


@intrinsic
def count_each(_context: Any, lanes: Any) -> Any:
    """The number of set bits in each lane."""
    return lanes(lanes), lambda _c, builder, _s, args: _generic(
        builder, "ctpop", lanes.vector, *args
    )


@intrinsic
def lowest(_context: Any, lanes: Any) -> Any:
    def generate(_context: Any, builder: Any, _signature: Any, args: Any) -> Any:
        return _generic(builder, "vector.reduce.umin", lanes.vector.element, *args)

    return lanes.dtype(lanes), generate


@intrinsic
def running_sums(_context: Any, octets: Any, before: Any) -> Any:
    """Bytes added up from the first lane on, in the type of `before` and from its last lane."""

    def generate(_context: Any, builder: Any, _signature: Any, args: Any) -> Any:
        sums, count, zeros = builder.zext(args[0], before.vector), before.count, before.vector(None)
        for step in (2**n for n in range((count - 1).bit_length())):
            sums = builder.add(
                sums, _pick(builder, zeros, sums, range(count - step, 2 * count - step))
            )
        return builder.add(sums, _pick(builder, args[1], zeros, [count - 1] * count))

    return before(octets, before), generate


@intrinsic
def look_up(_context: Any, table: Any, places: Any) -> Any:
    """For 64 bytes below 16, their entries in a table of 16 bytes. Needs AVX2."""

    def generate(_context: Any, builder: Any, _signature: Any, args: Any) -> Any:
        twice = _pick(builder, args[0], args[0], range(32))
        halves = (_pick(builder, args[1], args[1], range(n, n + 32)) for n in (0, 32))
        low, high = (_call(builder, "llvm.x86.avx2.pshuf.b", h.type, twice, h) for h in halves)
        return _pick(builder, low, high, range(64))

    return places(table, places), generate


def _pick(builder: Any, a: Any, b: Any, positions: Any) -> Any:
    """The lanes at these positions of `a` followed by `b`."""
    return builder.shuffle_vector(
        a, b, ir.VectorType(cgutils.int32_t, len(positions))([*positions])
    )


def _address(context: Any, builder: Any, array: Any, args: Any, kind: Vector) -> Any:
    first = context.make_array(array)(context, builder, args[0]).data
    return builder.bitcast(builder.gep(first, [args[1]]), kind.vector.as_pointer())


def _generic(builder: Any, name: str, result: Any, *args: Any) -> Any:
    vector = args[0].type
    return _call(builder, f"llvm.{name}.v{vector.count}{vector.element}", result, *args)


def _call(builder: Any, name: str, result: Any, *args: Any) -> Any:
    kind = ir.FunctionType(result, [argument.type for argument in args])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), args)
