"""The run store: a folder that survives a crash, with one writer and any number of readers."""

from logz.io.store.layout import join
from logz.io.store.reader import open_run, run_at, unfinished_run
from logz.io.store.writer import RunWriter

__all__ = ["RunWriter", "join", "open_run", "run_at", "unfinished_run"]
