"""A small language for writing vector code, which numba's loops cannot express.

A kernel is a Python function that runs once, at compile time. Its operations on `Value` objects
emit LLVM instructions; `loop` and `when` emit control flow; plain Python loops and calls unroll.
Only generic LLVM types and intrinsics appear, so LLVM lowers them for whatever CPU it finds.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager
from typing import Any

from llvmlite import ir
from numba.core import cgutils, codegen, config

LANES = 16  # float32 values in a cache line; narrower CPUs use several registers for one vector
I1, I8, I16, I32, I64 = (ir.IntType(bits) for bits in (1, 8, 16, 32, 64))
F32, F64 = ir.FloatType(), ir.DoubleType()

# AVX-512 has 32 registers to keep sums in, and masks that cost nothing. No result depends on it.
_FEATURES = vars(config)["CPU_FEATURES"]
WIDE = "+avx512bw" in (codegen.get_host_cpu_features() if _FEATURES is None else _FEATURES)
_PAGE = 4096  # bytes; memory is never protected in smaller pieces

builder: Any = None  # set by `compiler` for one kernel at a time, under numba's compiler lock


def _operator(integer: str, real: str = "", swap: bool = False) -> Callable[..., "Value"]:
    def method(self: "Value", other: Any) -> "Value":
        left, right = _match(other, self) if swap else _match(self, other)
        return Value(getattr(builder, real if self.is_real else integer)(left.ir, right.ir))

    return method


def _comparison(symbol: str) -> Callable[..., "Value"]:
    def method(self: "Value", other: Any) -> "Value":
        left, right = _match(self, other)
        compare = builder.fcmp_ordered if self.is_real else builder.icmp_signed
        return Value(compare(symbol, left.ir, right.ir))

    return method


class Value:
    """A scalar or a vector of the compiled program. Scalars broadcast; ``>>`` shifts in zeros."""

    def __init__(self, value: Any) -> None:
        self._value = value
        self.lanes = getattr(value.type, "count", 0)
        self.element = value.type.element if self.lanes else value.type
        self.is_real = self.element in (F32, F64)

    @property
    def ir(self) -> Any:
        """The LLVM value."""
        return self._value

    __add__ = __radd__ = _operator("add", "fadd")
    __mul__ = __rmul__ = _operator("mul", "fmul")
    __sub__, __rsub__ = _operator("sub", "fsub"), _operator("sub", "fsub", swap=True)
    __truediv__, __rtruediv__ = _operator("", "fdiv"), _operator("", "fdiv", swap=True)
    __floordiv__, __mod__ = _operator("udiv"), _operator("urem")
    __and__, __or__, __xor__ = _operator("and_"), _operator("or_"), _operator("xor")
    __lshift__, __rshift__ = _operator("shl"), _operator("lshr")
    __lt__, __gt__, __ge__ = _comparison("<"), _comparison(">"), _comparison(">=")
    equals, differs = _comparison("=="), _comparison("!=")

    def __bool__(self) -> bool:
        raise TypeError("a compiled value is unknown while tracing: use `when` or `select`")

    def __invert__(self) -> "Value":
        return Value(builder.not_(self.ir))

    def __abs__(self) -> "Value":
        return call("fabs", self)

    def to(self, element: Any) -> "Value":
        """Convert the number in each lane."""
        if element == self.element:
            return self
        if self.is_real:
            name = "fpext" if element == F64 else "fptrunc"
        elif element in (F32, F64):
            name = "sitofp"
        else:
            name = "zext" if element.width > self.element.width else "trunc"
        return Value(getattr(builder, name)(self.ir, _type(element, self.lanes)))

    def view(self, element: Any, lanes: int | None = None) -> "Value":
        """Read the same bits as another type."""
        lanes = self.lanes if lanes is None else lanes
        return Value(builder.bitcast(self.ir, _type(element, lanes)))

    def spread(self, lanes: int) -> "Value":
        """Repeat a scalar in every lane."""
        if self.lanes or not lanes:
            return self
        single = builder.insert_element(_type(self.element, 1)(None), self.ir, I32(0))
        return Value(single).shuffle([0] * lanes)

    def shuffle(self, order: Sequence[int], other: "Value | None" = None) -> "Value":
        """Pick lanes of this vector, followed by `other`."""
        second = self if other is None else other
        return Value(builder.shuffle_vector(self.ir, second.ir, constant(list(order), I32).ir))

    def join(self, other: "Value") -> "Value":
        """Append the lanes of another vector of this length."""
        return self.shuffle(range(2 * self.lanes), other)

    def reduce(self, combine: Callable[["Value", "Value"], "Value"]) -> "Value":
        """Fold the lanes pairwise into a scalar."""
        if self.lanes == 1:
            return Value(builder.extract_element(self.ir, I32(0)))
        half = self.lanes // 2
        halves = self.shuffle(range(half)), self.shuffle(range(half, self.lanes))
        return combine(*halves).reduce(combine)


class Variable(Value):
    """A value that changes inside loops and branches. Each use reads its latest content."""

    def __init__(self, initial: Value) -> None:
        super().__init__(initial.ir)
        with builder.goto_entry_block():
            self._slot = builder.alloca(self._value.type)
        self.set(initial)

    @property
    def ir(self) -> Any:
        """The LLVM value held now."""
        return builder.load(self._slot)

    def set(self, value: Any) -> None:
        """Replace the content."""
        builder.store(_match(value, self)[0].ir, self._slot)


class Mask(Value):
    """Selects the first `count` lanes, at least one; a larger count selects them all."""

    def __init__(self, count: Value, lanes: int = LANES) -> None:
        self.count = minimum(count, lanes)
        element = I32 if lanes <= LANES else I8
        super().__init__((constant(list(range(lanes)), element) < self.count.to(element)).ir)


class Array:
    """C-contiguous memory, indexed by flat position and never bounds-checked."""

    def __init__(self, pointer: Any, element: Any, shape: Sequence[Any] = ()) -> None:
        self.pointer = builder.bitcast(pointer, element.as_pointer())
        self.element, self.shape = element, tuple(shape)

    def __add__(self, offset: Any) -> "Array":
        return Array(self._address(offset, 0), self.element)

    def __getitem__(self, index: Any) -> Value:
        return Value(builder.load(self._address(index, 0)))

    def __setitem__(self, index: Any, value: Any) -> None:
        value = value if isinstance(value, Value) else constant(value, self.element)
        builder.store(value.ir, self._address(index, 0))

    def row(self, index: Any) -> "Array":
        """Return one row of a matrix."""
        return self + index * self.shape[-1]

    def unless(self, condition: Value, other: "Array") -> "Array":
        """Return `other` if the condition holds, and this memory if not."""
        return Array(builder.select(condition.ir, other.pointer, self.pointer), self.element)

    def load(self, index: Any, mask: Mask | None = None, lanes: int = LANES) -> Value:
        """Read a vector. Lanes outside the mask read as zero, and their memory need not exist."""
        address = self._address(index, lanes)
        if mask is None:
            return Value(builder.load(address, align=1))
        zero = constant(0, self.element, lanes)
        if WIDE:
            name = f"masked.load.{_suffix(zero.ir.type)}.p0"
            return Value(_intrinsic(name, zero.ir.type, address, I32(1), mask.ir, zero.ir))
        # Other CPUs would mask lane by lane. Reading too far is harmless within a page.
        size = _bytes(self.element)
        offset = Value(builder.ptrtoint(address, I64)) & (_PAGE - 1)
        spare, crosses = _stack(self.element, lanes), offset > _PAGE - size * lanes
        with builder.if_then(crosses.ir, likely=False):
            spare.store(0, zero)
            cgutils.raw_memcpy(builder, spare.pointer, address, mask.count.ir, size)
        return select(mask, (self + index).unless(crosses, spare).load(0, lanes=lanes), zero)

    def store(self, index: Any, value: Value, mask: Mask | None = None) -> None:
        """Write a vector, or the lanes of it inside the mask."""
        address, content = self._address(index, value.lanes), value.ir
        if mask is None:
            builder.store(content, address, align=1)
        elif WIDE:
            name = f"masked.store.{_suffix(content.type)}.p0"
            _intrinsic(name, ir.VoidType(), content, address, I32(1), mask.ir)
        else:  # a piece for each binary digit of the count
            lanes = value.lanes
            with when(mask.count.equals(lanes)):
                self.store(index, value)
            while lanes := lanes // 2:
                low, high = value.shuffle(range(lanes)), value.shuffle(range(lanes, 2 * lanes))
                digit = mask.count & lanes
                with when(digit > 0):
                    self.store(index, low)
                index, value = index + digit, select(digit > 0, high, low)

    def _address(self, index: Any, lanes: int) -> Any:
        address = builder.gep(self.pointer, [_index(index).ir])
        return builder.bitcast(address, _type(self.element, lanes).as_pointer())


def constant(value: Any, element: Any = I64, lanes: int = 0) -> Value:
    """Return a scalar, a vector that repeats it, or a vector made from a list."""
    values = value if isinstance(value, list) else [value] * lanes
    if not values:
        return Value(element(value))
    return Value(_type(element, len(values))([element(entry) for entry in values]))


def _stack(element: Any, count: int) -> Array:
    """Return a little uninitialised memory, which lasts until the kernel ends."""
    with builder.goto_entry_block():
        memory = builder.alloca(ir.ArrayType(element, count))
        memory.align = 64
    return Array(memory, element)


def table(name: str, content: bytes) -> Array:
    """Return bytes stored with the code."""
    data = builder.module.globals.get(name)
    if data is None:
        data = cgutils.global_constant(builder.module, name, cgutils.make_bytearray(content))
        data.align = 64
    return Array(data, I8)


def call(name: str, *arguments: Any) -> Value:
    """Apply an LLVM intrinsic whose arguments and result have one type."""
    values = [value.ir for value in _match(*arguments)]
    return Value(_intrinsic(f"{name}.{_suffix(values[0].type)}", values[0].type, *values))


def fma(left: Any, right: Any, addend: Any) -> Value:
    """Return ``left * right + addend``, in one instruction where the CPU has it."""
    return call("fmuladd", left, right, addend)


def select(condition: Value | None, chosen: Any, otherwise: Any) -> Value:
    """Choose lane by lane; no condition means every lane."""
    if condition is None:
        return chosen
    first, second = (value.spread(condition.lanes) for value in _match(chosen, otherwise))
    return Value(builder.select(condition.ir, first.ir, second.ir))


def minimum(value: Value, bound: Any) -> Value:
    """Return the smaller; a NaN `value` stays NaN."""
    return select(value > bound, bound, value)


def maximum(value: Value, bound: Any) -> Value:
    """Return the larger; a NaN `value` stays NaN."""
    return select(value < bound, bound, value)


def ceiling(count: Any, size: Any) -> Any:
    """Return how many blocks of `size` hold `count` things."""
    return (count + (size - 1)) // size


def when(condition: Value) -> AbstractContextManager[None]:
    """Run the ``with`` block only if the condition holds."""
    return builder.if_then(condition.ir)


def loop(start: Any, stop: Any, step: Any = 1) -> Iterator[Value]:
    """Make the body of a ``for`` statement a compiled loop over ``range(start, stop, step)``."""
    limits = (_index(limit).ir for limit in (start, stop, step))
    with cgutils.for_range_slice(builder, *limits) as (index, _):
        yield Value(index)
    # The kernels unroll by hand; more of it only costs compile time and branch misses.
    module = builder.module
    hint = module.add_metadata([ir.MetaDataString(module, "llvm.loop.unroll.disable")])
    node = module.add_metadata([hint, ir.MetaDataString(module, module.get_unique_name("loop"))])
    node.operands = (node, hint)
    node.__class__ = _LoopNode
    index.incomings[-1][1].terminator.set_metadata("llvm.loop", node)


class _LoopNode(ir.MDValue):
    """LLVM wants loop metadata to refer to itself, which llvmlite cannot hash by content."""

    __hash__ = object.__hash__


def spans(start: Any, stop: Any, lanes: int = LANES) -> Iterator[tuple[Value, Mask | None]]:
    """Loop over whole vectors, with no mask, and then over the masked remainder."""
    rest = (_index(stop) - start) % lanes
    for index in loop(start, stop - rest, lanes):
        yield index, None
    with when(rest > 0):
        yield stop - rest, Mask(rest, lanes)


def _bytes(element: Any) -> int:
    return {F32: 4, F64: 8}.get(element) or element.width // 8


def _index(value: Any) -> Value:
    return value.to(I64) if isinstance(value, Value) else constant(value)


def _type(element: Any, lanes: int) -> Any:
    return ir.VectorType(element, lanes) if lanes else element


def _match(*operands: Any) -> list[Value]:
    """Give Python numbers the type of the values beside them, and broadcast scalars."""
    values = [operand for operand in operands if isinstance(operand, Value)] or [constant(0)]
    element, lanes = values[0].element, max(value.lanes for value in values)
    return [
        operand.spread(lanes) if isinstance(operand, Value) else constant(operand, element, lanes)
        for operand in operands
    ]


def _suffix(kind: Any) -> str:
    if isinstance(kind, ir.VectorType):
        return f"v{kind.count}{kind.element.intrinsic_name}"
    return kind.intrinsic_name


def _intrinsic(name: str, result: Any, *arguments: Any) -> Any:
    signature = ir.FunctionType(result, [argument.type for argument in arguments])
    function = cgutils.get_or_insert_function(builder.module, signature, f"llvm.{name}")
    return builder.call(function, arguments)
