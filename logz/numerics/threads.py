"""The one thread option, which the kernels obey and which keeps BLAS out of their way."""

import os
import sys
import threading
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar
from importlib import import_module
from typing import Any, TypeVar

from threadpoolctl import ThreadpoolController

from logz.checks import whole

Item = TypeVar("Item")
Out = TypeVar("Out")
_limit: ContextVar[int | None] = ContextVar("threads", default=None)
_ahead: ContextVar[Future[Any] | None] = ContextVar("ahead", default=None)


@contextmanager
def limit(threads: int | None) -> Iterator[None]:
    """Use at most this many threads inside the block.

    None keeps an enclosing limit; failing that, it means ``OMP_NUM_THREADS`` or else every
    available core. The threads go to the kernels. BLAS, which only sees small matrices, is held
    to one, because its idle threads spin on the cores that the kernels need.
    """
    before = _limit.get()
    asked = None if threads is None else min(whole(threads, "threads"), _cores())
    _limit.set(asked or before or _default())
    _blas.hold()
    try:
        yield
    finally:
        _blas.release()
        _limit.set(before)


def count() -> int:
    """Return how many threads a kernel may use here."""
    allowed, work = _limit.get() or _default(), _ahead.get()
    return max(allowed - 1, 1) if work and not work.done() else allowed


@contextmanager
def ahead(function: Callable[[], Out]) -> Iterator[Callable[[], Out]]:
    """Yield what waits for a call's result. Until it has one, the call takes one of the threads."""
    with ThreadPoolExecutor(1, "logz-worker", _limit.set, (1,)) as pool:
        token = _ahead.set(work := pool.submit(function))
        try:
            yield work.result
        finally:
            _ahead.reset(token)


def side_by_side(
    function: Callable[[Item], Out], items: Sequence[Item]
) -> Generator[Out, None, None]:
    """Yield the results for these items in order. Each call has one of the allowed threads."""
    if (workers := min(count(), len(items))) < 2:
        yield from map(function, items)
        return
    pool = ThreadPoolExecutor(workers, "logz-worker", _limit.set, (1,))
    try:
        yield from pool.map(function, items)
    finally:
        pool.shutdown(cancel_futures=True)


def _default() -> int:
    setting = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    return min((setting.isdecimal() and int(setting)) or sys.maxsize, _cores())


def _cores() -> int:
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


class _Blas:
    """Holds BLAS, whose setting is process-wide, to one thread while any block is open."""

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self._blocks = self._modules = 0
        self._libraries: list[Any] = []
        self._before: list[int] = []

    def hold(self) -> None:
        """Open a block."""
        import_module("scipy.linalg")  # it has a BLAS of its own, which must not load unheld
        with self.lock:
            if not self._blocks:
                # Finding the libraries takes milliseconds, and only an import can add one.
                if self._modules != len(sys.modules):
                    found = ThreadpoolController().select(user_api="blas")
                    self._libraries, self._modules = found.lib_controllers, len(sys.modules)
                self._before = [library.num_threads for library in self._libraries]
                for library in self._libraries:
                    library.set_num_threads(1)
            self._blocks += 1

    def release(self) -> None:
        """Close a block; the last restores what the first found."""
        with self.lock:
            self._blocks -= 1
            if not self._blocks:
                for library, threads in zip(self._libraries, self._before, strict=True):
                    library.set_num_threads(threads)


def _after_fork() -> None:
    """Forget a lock that one of the parent's threads may hold."""
    _blas.lock = threading.Lock()


_blas = _Blas()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
