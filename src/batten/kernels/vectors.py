"""Hints to the compiler's back end."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic


def _widest(context: Any) -> Any:
    """Let the calling function use 512-bit vectors where there are any. LLVM stops at 256 on Intel by default."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        set.add(builder.function.attributes, '"prefer-vector-width"="512"')  # llvmlite's own add refuses it

    return types.void(), emit


def _prefetch(context: Any, array: Any, at: Any) -> Any:
    """Start loading the cache line of an array's flat element `at`. Any address is harmless."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        data = context.make_array(signature.args[0])(context, builder, arguments[0]).data
        address, word = builder.bitcast(builder.gep(data, [arguments[1]]), cgutils.voidptr_t), ir.IntType(32)
        kind = ir.FunctionType(ir.VoidType(), [address.type, word, word, word])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(function, [address, word(0), word(3), word(1)])

    return types.void(array, types.int64), emit


widest_vectors: Any = intrinsic(_widest)
prefetch: Any = intrinsic(_prefetch)
