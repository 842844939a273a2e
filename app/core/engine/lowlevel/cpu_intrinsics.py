"""CPU instructions that numba does not expose: atomics, spin waits and flush-to-zero mode."""

import os
import platform
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from app.core.engine.lowlevel.simd import emit_call
from app.core.jit import inlined

IS_X86 = platform.machine().lower() in ("x86_64", "amd64")
MAX_SPINS_BEFORE_YIELD = 500  # about ten microseconds
FLUSH_TO_ZERO = 0x8040  # the FTZ and DAZ bits of x86's MXCSR register


def _emit_element_pointer(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    array = context.make_array(signature.args[0])(context, builder, args[0])
    return cgutils.get_item_pointer(context, builder, signature.args[0], array, args[1:3])


@intrinsic  # type: ignore[untyped-decorator]
def atomic_load(_: Any, array: Any, row: Any, column: Any) -> Any:
    """Return `array[row, column]` of an int64 array, with acquire ordering."""

    def generate_code(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load_atomic(
            _emit_element_pointer(context, builder, signature, args), "acquire", 8
        )

    return types.int64(array, types.int64, types.int64), generate_code


def _define_atomic(operation: str) -> Any:
    """Define an atomic read-modify-write of `array[row, column]` that returns the old value."""

    def read_modify_write(_: Any, array: Any, row: Any, column: Any, value: Any) -> Any:
        def generate_code(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            pointer = _emit_element_pointer(context, builder, signature, args)
            return builder.atomic_rmw(operation, pointer, args[3], "acq_rel")

        return types.int64(array, types.int64, types.int64, types.int64), generate_code

    return intrinsic(read_modify_write)


atomic_max, atomic_add, atomic_exchange = map(_define_atomic, ("max", "add", "xchg"))


@intrinsic  # type: ignore[untyped-decorator]
def _pause(_: Any) -> Any:
    def generate_code(context: Any, builder: Any, signature: Any, args: Any) -> None:
        if IS_X86:
            emit_call(builder, "x86.sse2.pause", result=ir.VoidType())

    return types.void(), generate_code


_yield_thread = (
    types.ExternalFunction("sched_yield", types.int32()) if os.name == "posix" else _pause
)


@inlined
def spin_wait(spin_count: int) -> int:
    """Run one iteration of a spin loop and return `spin_count + 1`. A long wait yields the CPU."""
    if spin_count < MAX_SPINS_BEFORE_YIELD:
        _pause()
    else:
        _yield_thread()
    return spin_count + 1


@intrinsic  # type: ignore[untyped-decorator]
def _update_float_mode(_: Any, and_mask: Any, or_mask: Any) -> Any:
    """Set the MXCSR register to `mode & and_mask | or_mask`, and return its previous value."""

    def generate_code(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        if not IS_X86:
            return args[1]
        pointer = cgutils.alloca_once(builder, ir.IntType(32))
        emit_call(builder, "x86.sse.stmxcsr", pointer, result=ir.VoidType())
        mode = builder.load(pointer)
        builder.store(builder.or_(builder.and_(mode, args[0]), args[1]), pointer)
        emit_call(builder, "x86.sse.ldmxcsr", pointer, result=ir.VoidType())
        return mode

    return types.int32(types.int32, types.int32), generate_code


@inlined
def enable_flush_to_zero() -> Any:
    """Treat subnormal numbers as zero on this thread, and return the previous mode.

    An optimizer's moments decay to subnormal values, which many x86 CPUs process very slowly.
    """
    return _update_float_mode(-1, FLUSH_TO_ZERO)


@inlined
def restore_float_mode(mode: Any) -> None:
    _update_float_mode(0, mode)
