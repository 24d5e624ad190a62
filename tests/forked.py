"""Run a script in a process of its own, without paying for the imports each time.

The process is forked from a server that has imported logz and its libraries, and run none of it.
A test of what is imported, or of how Python starts, needs `subprocess` instead.
"""

import multiprocessing
import os
import runpy
import sys
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import patch

_PRELOADED = ["logz.training.loop", "logz.analysis.report", "logz.tracking.tracker", "pytest"]
_ENVIRONMENT = {"MPLBACKEND": "Agg", "PYTHONUTF8": "1"}


def start(target, *arguments, **options):
    """Start a process that calls a function."""
    if sys.platform == "win32":
        context = multiprocessing.get_context("spawn")
    else:
        context = multiprocessing.get_context("forkserver")
        context.set_forkserver_preload(_PRELOADED)
    process = context.Process(target=target, args=arguments, kwargs=options)
    with patch.dict(os.environ, _ENVIRONMENT):
        process.start()
    return process


def run_script(words, folder):
    """Do as ``python *words`` would in a folder; return its status and all that it printed."""
    with TemporaryDirectory() as scratch:
        printed = Path(scratch, "printed")
        process = start(_script, [*map(str, words)], folder, printed)
        process.join()
        return process.exitcode, printed.read_text(encoding="utf-8")


def _script(words, folder, printed):
    with open(printed, "wb") as file:
        os.dup2(file.fileno(), 1)
        os.dup2(file.fileno(), 2)
    os.chdir(folder)
    sys.argv = words
    runpy.run_path(words[0], run_name="__main__")
