"""Hold Ctrl-C and SIGTERM back until the work in hand is whole."""

import signal
import threading
import time
from typing import Any, Self

_ECHO_SECONDS = 1.0  # `timeout` and other launchers pass one signal on twice


class Interrupts:
    """Notes the first signal in `pending`, and delivers it on exit. A later Ctrl-C acts at once.

    Without `fatal`, a signal that would simply end the process is left to do so.
    """

    def __init__(self, defer: bool = True, fatal: bool = True) -> None:
        self.pending, self._since = 0, 0.0
        self._handlers: dict[int, Any] = {}
        if defer and threading.current_thread() is threading.main_thread():
            for number in (signal.SIGINT, signal.SIGTERM):
                handler = signal.getsignal(number)
                if callable(handler) or (fatal and handler == signal.SIG_DFL):
                    self._handlers[number] = handler

    def __enter__(self) -> Self:
        for number in self._handlers:
            signal.signal(number, self._note)
        return self

    def __exit__(self, kind: Any, *exception: object) -> None:
        self._restore()
        if self.pending and kind is None:
            self._deliver(self.pending)

    def _note(self, number: int, frame: object) -> None:
        if not self.pending:
            self.pending, self._since = number, time.monotonic()
        elif number == signal.SIGINT and time.monotonic() - self._since > _ECHO_SECONDS:
            self._restore()
            self._deliver(number)

    def _deliver(self, number: int) -> None:
        if self._handlers[number] == signal.SIG_DFL:
            raise SystemExit(128 + number)  # unlike death by the signal, this flushes and cleans up
        signal.raise_signal(number)

    def _restore(self) -> None:
        for number, handler in self._handlers.items():
            signal.signal(number, handler)
