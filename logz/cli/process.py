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
    local = args.command != "sweep" and getattr(args, "scheduler", None) is None
    if hidden := local and "dask" not in sys.modules:
        # If it can, xarray imports Dask and much of SciPy, to see whether each array is Dask's.
        sys.modules["dask"] = None  # type: ignore[assignment]
    # Modules last as long as the process, so the collector would search them in vain.
    gc.disable()
    try:
        import_module("logz.io.models")
    finally:
        gc.freeze()
        gc.enable()
    try:
        yield
    finally:
        if hidden:  # a script that passes on its own arguments may go on to use it
            del sys.modules["dask"]
    gc.freeze()
