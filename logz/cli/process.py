"""What a command may spare itself when the whole process is its own."""

import gc
import sys
from argparse import Namespace
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module


@contextmanager
def lean(args: Namespace, argv: list[str]) -> Iterator[None]:
    """Start and end quickly. If another program has called the command, change nothing."""
    if sys.orig_argv[-len(argv) :] != argv or "xarray" in sys.modules:
        yield
        return
    if args.command != "sweep" and getattr(args, "scheduler", None) is None:
        # If it can, xarray imports Dask and much of SciPy, to see whether each array is Dask's.
        sys.modules.setdefault("dask", None)  # type: ignore[arg-type]
    # Modules last as long as the process, so the collector would search them in vain.
    gc.disable()
    try:
        import_module("logz.io.models")
    finally:
        gc.freeze()
        gc.enable()
    yield
    gc.freeze()
