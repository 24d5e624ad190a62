"""How a running kernel hands parts of its rows to helper threads, without Python or the GIL.

Each helper watches a *slot* of memory. The kernel writes a call there and marks it OFFERED; whoever
changes that to TAKEN makes the call and marks it DONE. The kernel takes back any offer that is
still open when its own part ends, so a helper that is asleep, or has no core, delays nothing.
"""

import sys
from collections.abc import Callable, Iterator
from typing import Any

from llvmlite import ir
from numba.core import cgutils

from logz.kernels import vectors
from logz.kernels.vectors import (
    I64,
    Array,
    Value,
    Variable,
    constant,
    loop,
    select,
    when,
)

# A part is a function of the address of its arguments, start and stop. It returns 0 on success.
PART = ir.FunctionType(I64, [I64, I64, I64])

SLOT_WORDS = 16  # two cache lines, so that slots do not disturb each other
_STATE, _FUNCTION, _ARGUMENTS, _START, _STOP, _FAILED, QUIT = range(7)
_DONE, _OFFERED, _TAKEN = range(3)

_EAGER_LOOKS = 200_000  # some 100 µs, after which a waiting kernel lets other processes run
_IDLE_LOOKS = 2_000  # about a millisecond, which spans the Python between two kernels


def run_parts(
    part: Any, arguments: Value, rows: Value, align: Value, slots: Value, helpers: Value
) -> Value:
    """Run a part for this thread and one for each helper; return non-zero if any failed."""
    builder = vectors.builder

    def cut(number: Any) -> Value:
        nearest = (rows * number // (helpers + 1) + (align >> 1)) // align * align
        return select(helpers < number, rows, nearest)

    for helper in loop(0, helpers):
        slot = _slot(slots, helper)
        slot[_FUNCTION], slot[_ARGUMENTS] = Value(builder.ptrtoint(part, I64)), arguments
        slot[_START], slot[_STOP] = cut(helper + 1), cut(helper + 2)
        _publish(slot, _OFFERED)
    failed = Variable(Value(builder.call(part, [arguments.ir, I64(0), cut(1).ir])))
    for helper in loop(0, helpers):
        _take(_slot(slots, helper))
    for helper in loop(0, helpers):
        slot, looks = _slot(slots, helper), Variable(constant(0))
        for _ in _while(lambda slot=slot: _read(slot, _STATE).differs(_DONE)):
            looks.set(looks + 1)
            with when(looks > _EAGER_LOOKS):
                _yield_core()
        failed.set(failed | slot[_FAILED])
    return failed


def watch(slots: Value, helper: Value) -> None:
    """Make the calls that are offered to one helper, until none has come for a while."""
    slot, looks = _slot(slots, helper), Variable(constant(0))
    for _ in _while(lambda: (looks < _IDLE_LOOKS) & _read(slot, QUIT).equals(0)):
        looks.set(looks + 1)
        with when(_read(slot, _STATE).equals(_OFFERED)):
            _take(slot)
            looks.set(0)
        _yield_core()


def _take(slot: Array) -> None:
    """Make the call on offer, unless another thread is first."""
    builder = vectors.builder
    swap = builder.cmpxchg(slot.pointer, I64(_OFFERED), I64(_TAKEN), "acquire", "monotonic")
    with when(Value(builder.extract_value(swap, 1))):
        function = builder.inttoptr(slot[_FUNCTION].ir, PART.as_pointer())
        arguments = [slot[word].ir for word in (_ARGUMENTS, _START, _STOP)]
        slot[_FAILED] = Value(builder.call(function, arguments))
        _publish(slot, _DONE)


def _slot(slots: Value, helper: Value) -> Array:
    return Array(vectors.builder.inttoptr(slots.ir, I64.as_pointer()), I64) + helper * SLOT_WORDS


def _read(slot: Array, word: int) -> Value:
    return Value(vectors.builder.load_atomic((slot + word).pointer, "acquire", 8))


def _publish(slot: Array, state: int) -> None:
    vectors.builder.store_atomic(I64(state), slot.pointer, "release", 8)


def _yield_core() -> None:
    name = "SwitchToThread" if sys.platform == "win32" else "sched_yield"
    builder, signature = vectors.builder, ir.FunctionType(vectors.I32, [])
    builder.call(cgutils.get_or_insert_function(builder.module, signature, name), [])


def _while(condition: Callable[..., Value]) -> Iterator[None]:
    """Make the body of a ``for`` statement a compiled ``while`` loop."""
    builder = vectors.builder
    test, body, end = (builder.append_basic_block(name) for name in ("test", "body", "end"))
    builder.branch(test)
    builder.position_at_end(test)
    builder.cbranch(condition().ir, body, end)
    builder.position_at_end(body)
    yield
    builder.branch(test)
    builder.position_at_end(end)
