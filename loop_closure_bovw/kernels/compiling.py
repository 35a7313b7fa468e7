"""How kernels are compiled."""

import logging
from collections.abc import Callable
from typing import Any

import numba
from llvmlite import ir
from numba import types
from numba.core import cgutils, event
from numba.core.caching import FunctionCache
from numba.core.registry import cpu_target
from numba.extending import intrinsic, register_jitable


class _Notice(event.Listener):
    """Says once why the first start is slow."""

    given = False

    def on_start(self, happening: Any) -> None:
        ours = happening.data["dispatcher"].py_func.__module__.startswith(__package__)
        if ours and not self.given:
            self.given = True
            logging.getLogger(__name__).warning(
                "Compiling kernels for this processor. It takes up to a minute, and is cached."
            )

    def on_end(self, happening: Any) -> None:
        """Nothing to add."""


event.register("numba:compile", _Notice())


class _Cache(FunctionCache):
    """A full disk must not stop detection."""

    def save_overload(self, signature: Any, compiled: Any) -> None:
        try:
            super().save_overload(signature, compiled)
        except OSError as error:
            logging.getLogger(__name__).warning("A kernel could not be cached: %s", error)


def kernel(function: Callable[..., Any]) -> Any:
    """Compile on first call, cache on disk and run without the GIL.

    numba caches beside the source, or in the user's cache folder where that is read-only.
    Kernels check no bounds: the code that calls one answers for its arguments.
    """
    compiled = numba.njit(nogil=True, error_model="numpy")(function)
    compiled._cache = _Cache(function)
    return compiled


def inlined(function: Callable[..., Any]) -> Any:
    """A part of a kernel. It cannot be called from Python, and so compiles sooner."""
    return register_jitable(forceinline=True, error_model="numpy")(function)


def processor_has(feature: str) -> bool:
    """Of the processor that kernels are compiled for, which NUMBA_CPU_FEATURES can override."""
    *_, features = cpu_target.target_context.codegen().magic_tuple()
    return f"+{feature}" in features.split(",")


@intrinsic
def prefetch(_context: Any, array: Any, row: Any) -> Any:
    """In a kernel: start loading the cache line where a row of an array begins."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        view = context.make_array(array)(context, builder, args[0])
        index = [context.cast(builder, args[1], row, types.intp)]
        index += [context.get_constant(types.intp, 0)] * (array.ndim - 1)
        address = cgutils.get_item_pointer(context, builder, array, view, index)
        kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, *[cgutils.int32_t] * 3])
        function = builder.module.declare_intrinsic("llvm.prefetch", [cgutils.voidptr_t], kind)
        hints = [cgutils.int32_t(n) for n in (0, 3, 1)]  # to read, to keep, data
        builder.call(function, [builder.bitcast(address, cgutils.voidptr_t), *hints])

    return types.void(array, row), generate
