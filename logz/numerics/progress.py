"""One progress bar for any long call. It appears only once the call has taken a few seconds."""

import sys
import time
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, TypeVar

PATIENCE = 2.0  # seconds before a bar appears
Item = TypeVar("Item")


def new_bar(**options: Any) -> Any:
    """Return a tqdm bar on standard error, which writes few lines to a log file."""
    from tqdm import tqdm

    shape = "{desc}{percentage:3.0f}%|{bar}| {remaining}{postfix}"
    interval = 0.1 if sys.stderr.isatty() or "ipykernel" in sys.modules else 10
    return tqdm(bar_format=shape, dynamic_ncols=True, mininterval=interval, miniters=0, **options)


def asked_bar(shown: bool | None, total: int, done: int) -> Any:
    """Return a bar that is shown, hidden, or with None shown only after a few seconds."""
    hidden = {} if shown in (None, True) else {"disable": True}
    return new_bar(total=total, initial=done, delay=PATIENCE if shown is None else 0, **hidden)


class _Task:
    """Work of about a known size: in sweeps, or else in the steps of its own loop."""

    def __init__(self, name: str, total: float, in_sweeps: bool, wait: float) -> None:
        self.name, self.total, self.in_sweeps, self.note = name, total, in_sweeps, ""
        self.done, self.bar, self.start = 0.0, None, time.monotonic() + wait

    def advance(self, amount: float) -> None:
        self.done += amount
        if not self.name or time.monotonic() - self.start < PATIENCE:
            return
        share = min(self.done / max(self.total, 1), 0.99)  # a total is only a plan
        if self.bar is None:
            options = {"initial": share, "postfix": self.note, "leave": False}
            self.bar = new_bar(desc=f"{self.name}: ", total=1.0, **options)
        bar: Any = self.bar
        bar.set_postfix_str(self.note, refresh=False)
        bar.update(max(share - bar.n, 0))


_task: ContextVar[_Task | None] = ContextVar("task", default=None)


@contextmanager
def working(name: str, sweeps: float = 0, recurring: bool = False) -> Iterator[None]:
    """Show how many of these sweeps are done. A task within another adds no bar of its own.

    A `recurring` task waits longer for its bar, so as not to fill a log with them.
    """
    if _task.get():
        yield
        return
    token = _task.set(task := _Task(name, sweeps, sweeps > 0, 2 * PATIENCE * recurring))
    try:
        yield
    finally:
        _task.reset(token)
        if task.bar is not None:
            task.bar.close()


def quiet() -> Any:
    """Return a context in which no bar appears."""
    return working("")


def swept(sweeps: int) -> None:
    """Note that so many sweeps of one chain are done."""
    if task := _task.get():
        task.advance(sweeps * task.in_sweeps)


def closing_in(sd: float, tolerance: float | None) -> None:
    """Set the bar's total to the sweeps that a tolerance needs: ``done × (sd / tolerance)²``."""
    if tolerance and (task := _task.get()) and task.in_sweeps:
        task.total = task.done * min(sd / tolerance, 1e6) ** 2
        task.note = f"sd {sd:.3g}, to be {tolerance:g}"
        task.advance(0)


@contextmanager
def counting(name: str, items: Collection[Item]) -> Iterator[Iterator[Item]]:
    """Give an iterator over these items, and show how many are done."""
    outermost = not _task.get()

    def counted(task: Any) -> Iterator[Item]:
        for item in items:
            yield item
            task.advance(int(outermost))

    with working(name):
        task: Any = _task.get()
        task.total = len(items) if outermost else task.total
        yield counted(task)
