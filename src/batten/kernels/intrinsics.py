"""The LLVM instructions that replace the functions marked `@intrinsic`, under the same names."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils

from batten.kernels.shared import SUMS_WIDTH


def fma(context: Any, a: Any, b: Any, c: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.fma(*arguments)

    return types.float64(types.float64, types.float64, types.float64), emit


def product_error(context: Any, a: Any, b: Any, product: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.fma(arguments[0], arguments[1], builder.fneg(arguments[2]))

    return types.float64(types.float64, types.float64, types.float64), emit


def widest_vectors(context: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        set.add(builder.function.attributes, '"prefer-vector-width"="512"')  # llvmlite's own add refuses it

    return types.void(), emit


def aligned(context: Any, shape: Any) -> Any:
    def zeros(shape: Any) -> Any:
        size = 1
        for length in shape:
            size *= length
        room = np.zeros(size + 8)
        start = -np.int64(room.ctypes.data) % 64 // 8
        return room[start : start + size].reshape(shape)

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return context.compile_internal(builder, zeros, signature, arguments)

    return types.Array(types.float64, len(shape), "C")(types.UniTuple(types.int64, len(shape))), emit


def prefetch(context: Any, array: Any, at: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        data = context.make_array(signature.args[0])(context, builder, arguments[0]).data
        address, word = builder.bitcast(builder.gep(data, [arguments[1]]), cgutils.voidptr_t), ir.IntType(32)
        kind = ir.FunctionType(ir.VoidType(), [address.type, word, word, word])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(function, [address, word(0), word(3), word(1)])

    return types.void(array, types.int64), emit


def move(context: Any, sums: Any, side: Any, t: Any, a: Any, b: Any, size: Any, wide: Any) -> Any:
    """`sliding.move` on whole vectors. Its loop is a chain of 18 multiplications, which no compiler vectorises."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        array, side, t, a, b, size, wide = arguments
        data, index = context.make_array(signature.args[0])(context, builder, array).data, ir.IntType(32)
        vector = ir.VectorType(ir.DoubleType(), 8)

        def spread(value: Any) -> Any:
            one = builder.insert_element(vector(None), value, index(0))
            return builder.shuffle_vector(one, one, ir.VectorType(index, 8)(None))

        def where(lanes: list[int], value: Any, other: Any) -> Any:
            return builder.select(
                ir.VectorType(ir.IntType(1), 8)([k in lanes for k in range(8)]), value, other
            )

        def add(first: int, powers: Any, loads: Any) -> None:
            for row, factor in enumerate([spread(a), loads]):
                offset = builder.add(
                    builder.mul(side, side.type(2 * SUMS_WIDTH)), side.type(row * SUMS_WIDTH + first)
                )
                place = builder.bitcast(builder.gep(data, [offset]), vector.as_pointer())
                term = builder.fmul(factor, powers, flags=["contract"])
                builder.store(
                    builder.fadd(builder.load(place, align=8, typ=vector), term, flags=["contract"]),
                    place,
                    align=8,
                )

        squares, low, high = [spread(t)], vector([1.0] * 8), vector([1.0] * 8)
        for bit in range(4):  # lane k of `low` gets t^(k − 1), or 1 in lane 0, and of `high` t^(k + 7)
            low = where([k for k in range(1, 8) if k - 1 >> bit & 1], builder.fmul(low, squares[-1]), low)
            high = where([k for k in range(8) if k + 7 >> bit & 1], builder.fmul(high, squares[-1]), high)
            squares.append(builder.fmul(squares[-1], squares[-1]))
        add(0, low, where([0], spread(size), spread(b)))
        add(8, high, spread(b))
        with builder.if_then(wide):
            add(16, builder.fmul(high, squares[3]), spread(b))

    return types.void(sums, types.int64, *[types.float64] * 4, types.boolean), emit
