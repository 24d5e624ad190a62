"""Runs a kernel over its rows, on as many threads as will gain.

numba's own thread pools are unsafe after a fork or when called from several threads. The helpers
here are plain Python threads. While kernels keep coming they stay in compiled code, where they take
a part within a microsecond (see `handoff`); otherwise they sleep.
"""

import atexit
import os
import threading
from queue import SimpleQueue
from typing import Any

import numpy as np

from logz.kernels import handoff
from logz.kernels.compiler import Integer, Kernel
from logz.numerics import threads

_WORTH_A_THREAD = 12_000  # nanoseconds of work, which repay moving its data to another core
_MAX_THREADS = 256


def share(
    kernel: Kernel, arguments: tuple[Any, ...], rows: int, cost: float, align: int = 1
) -> None:
    """Run ``kernel(*arguments, start, stop)`` on parts that cover the rows once.

    `cost` is a row's rough time in nanoseconds. Each `start` is a multiple of `align`.
    """
    worth = rows * cost / _WORTH_A_THREAD
    parts = min(int(worth), threads.count(), rows // align, _MAX_THREADS) if worth >= 2 else 1
    team = _team
    # While another thread has the helpers, the cores are already busy.
    if parts < 2 or not team.free.acquire(blocking=False):
        kernel.run(*arguments, rows, 1, 0, 0)
        return
    try:
        team.wake(parts - 1)
        kernel.run(*arguments, rows, align, team.address, parts - 1)
    finally:
        team.free.release()


@Kernel
def watch(slots: Integer, helper: Integer, start: Integer, stop: Integer) -> None:
    """Serve as a helper until no work has come for a while."""
    handoff.watch(slots, helper)


class _Team:
    """Helper threads that start on first need, and their slots."""

    def __init__(self) -> None:
        self.free = threading.Lock()
        self._slots = np.zeros((_MAX_THREADS, handoff.SLOT_WORDS), np.int64)
        self.address = self._slots.ctypes.data
        self._threads: list[threading.Thread] = []
        self._alarms = [SimpleQueue[bool]() for _ in range(_MAX_THREADS)]
        self._awake = [False] * _MAX_THREADS

    def wake(self, count: int) -> None:
        """Have the first `count` helpers watch their slots."""
        while len(self._threads) < count:
            watch.compile()  # here, so that a fork or an exit never meets a helper compiling
            arguments = (len(self._threads),)
            thread = threading.Thread(target=self._serve, args=arguments, name="logz", daemon=True)
            thread.start()
            self._threads.append(thread)
        for helper in range(count):
            if not self._awake[helper]:
                self._awake[helper] = True
                self._alarms[helper].put(True)

    def dismiss(self) -> None:
        """End the helpers, which must not be in compiled code while Python unloads it."""
        self._slots[:, handoff.QUIT] = 1
        for thread, alarm in zip(self._threads, self._alarms, strict=False):
            alarm.put(False)
            thread.join()

    def _serve(self, helper: int) -> None:
        while self._alarms[helper].get():
            watch.run(self.address, helper, 1, 1, 0, 0)
            self._awake[helper] = False


def _after_fork() -> None:
    """Forget the parent's threads, and any lock that one of them held."""
    global _team
    _team = _Team()


_team = _Team()
atexit.register(lambda: _team.dismiss())
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
