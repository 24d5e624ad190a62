"""Turns functions written with `vectors` into cached numba functions that release the GIL."""

import hashlib
import inspect
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.compiler_lock import global_compiler_lock
from numba.extending import intrinsic

from logz.kernels import handoff, vectors
from logz.kernels.vectors import I64, Array, Value
from logz.numerics.jit import jit


def _array(element: Any, dimensions: int) -> Any:
    # Writable arrays convert to read-only ones, so one compiled version serves both.
    return types.Array(element, dimensions, "C", readonly=True)


# The annotations of a kernel's arguments are its numba signature.
Integer = Annotated[Value, types.int64]
Real = Annotated[Value, types.float64]
States = Annotated[Array, _array(types.uint8, 2)]
Integers = Annotated[Array, _array(types.int64, 1)]
Floats = Annotated[Array, _array(types.float32, 1)]
FloatRows = Annotated[Array, _array(types.float32, 2)]
Panels = Annotated[Array, _array(types.float32, 3)]
Doubles = Annotated[Array, _array(types.float64, 1)]
DoubleRows = Annotated[Array, _array(types.float64, 2)]

# numba notices edits only to a function's own file, so the cache key covers this whole folder.
_SOURCES = hashlib.sha256(
    b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.rglob("*.py")))
).hexdigest()

_SHELL = """
def enclose(key):
    def {name}({arguments}, _rows, _align, _slots, _helpers):
        emit(key, ({arguments},), (_rows, _align, _slots, _helpers))
    return {name}
"""

_bodies: dict[str, Callable[..., None]] = {}
_allocate: Any = None  # set for one kernel at a time, like `vectors.builder`


class Kernel:
    """A function written with `vectors`, compiled (or loaded) when ``run`` is first called.

    Its last two arguments are the `start` and `stop` of the rows to work on. ``run`` takes the
    others, and then those of `handoff.run_parts`: call it through `sharing.share`.
    """

    def __init__(self, body: Callable[..., None]) -> None:
        self.body = body
        self.run: Any = self._first_run

    def compile(self) -> None:
        """Make ``run`` ready."""
        with global_compiler_lock:
            if self.run == self._first_run:
                self.run = _compile(self.body)

    def _first_run(self, *arguments: Any) -> None:
        self.compile()
        self.run(*arguments)


def scratch(count: Value, element: Any) -> Array:
    """Return uninitialised memory, aligned to a cache line, that lasts until the kernel ends.

    Call it outside any `loop` or `when`.
    """
    return _allocate(count, element)


def _compile(body: Callable[..., None]) -> Any:
    parameters = list(inspect.signature(body).parameters.values())[:-2]
    key = f"{body.__module__}.{body.__name__}.{_SOURCES}.{vectors.WIDE}"
    _bodies[key] = body
    # numba dispatches a function of named arguments several times faster than one of *args.
    source = _SHELL.format(name=body.__name__, arguments=", ".join(p.name for p in parameters))
    namespace: dict[str, Any] = {"emit": _emit, "__name__": body.__module__}
    exec(compile(source, body.__code__.co_filename, "exec"), namespace)
    shell = namespace["enclose"](key)
    shell.__qualname__ = body.__name__
    dispatcher = jit(shell)
    kinds = [parameter.annotation.__metadata__[0] for parameter in parameters]
    dispatcher.compile((*kinds, *[types.int64] * 4))
    dispatcher.disable_compile()
    return dispatcher


@intrinsic(prefer_literal=True)
def _emit(typing_context: Any, key: Any, arguments: Any, division: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        part = ir.Function(builder.module, handoff.PART, "part")
        part.linkage = "internal"
        part.attributes.add("noinline")
        _emit_part(context, part, _bodies[key.literal_value], arguments)

        vectors.builder = builder
        address = Value(builder.ptrtoint(cgutils.alloca_once_value(builder, values[1]), I64))
        counts = map(Value, cgutils.unpack_tuple(builder, values[2]))
        with vectors.when(handoff.run_parts(part, address, *counts).differs(0)):
            context.call_conv.return_user_exc(builder, MemoryError, ("no memory for a kernel",))
        return context.get_dummy_value()

    return types.none(key, arguments, division), generate


def _emit_part(context: Any, part: Any, body: Callable[..., None], kinds: Any) -> None:
    """Trace a kernel's body into a function of its own, which any thread can call."""
    global _allocate
    builder = ir.IRBuilder(part.append_basic_block("entry"))
    blocks: list[Any] = []

    def leave(status: int) -> None:
        for block in blocks:
            context.nrt.free(builder, block)
        builder.ret(I64(status))

    def allocate(count: Value, element: Any) -> Array:
        size = count * context.get_abi_sizeof(element) + 64
        block = context.nrt.allocate_unchecked(builder, size.ir)
        with cgutils.if_unlikely(builder, cgutils.is_null(builder, block)):
            leave(1)
        blocks.append(block)
        address = Value(builder.ptrtoint(block, I64))
        return Array((Array(block, vectors.I8) + ((0 - address) & 63)).pointer, element)

    def wrap(kind: Any, value: Any) -> Array | Value:
        if not isinstance(kind, types.Array):
            return Value(value)
        array = context.make_array(kind)(context, builder, value)
        shape = [Value(size) for size in cgutils.unpack_tuple(builder, array.shape)]
        return Array(array.data, context.get_data_type(kind.dtype), shape)

    vectors.builder, _allocate = builder, allocate
    address, start, stop = part.args
    values = builder.load(builder.inttoptr(address, context.get_value_type(kinds).as_pointer()))
    body(*map(wrap, kinds, cgutils.unpack_tuple(builder, values)), Value(start), Value(stop))
    leave(0)
