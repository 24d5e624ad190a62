"""Run tasks on Dask, which places them, and find out which of them kill their workers.

When a worker dies, Dask blames every task that it held. So few are sent at a time, and one that has
been blamed is tried again at the end, alone.
"""

import logging
import os
import sys
import time
from collections import deque
from collections.abc import Callable, Generator, Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager, suppress
from importlib.machinery import ModuleSpec
from typing import Any, NamedTuple
from uuid import uuid4

from logz.diagnostics import InputError, StoreError, option

_NO_WORKER_SECONDS = 120.0
_POLL_SECONDS = 0.5
_FETCH_SECONDS = 60.0
_LOOPBACK = "127.0.0.1"


class Failure(NamedTuple):
    """Why a task has no result."""

    status: str  # "failed" or "killed"
    reason: str


_KILLED = Failure(
    "killed", "its workers died, even when it ran alone. It may need more memory than a worker has."
)


def require_dask() -> Any:
    """Return ``dask.distributed``, or name the extra that brings it."""
    try:
        import distributed
    except ImportError:
        raise InputError("This needs Dask: pip install 'logz-tracker[sweep]'") from None
    return distributed


def check(scheduler: Any, source: Any) -> None:
    """Refuse a scheduler of the wrong type, and a source of data that cannot be sent to it."""
    distributed = require_dask()
    if not isinstance(scheduler, str | distributed.Client | None) or scheduler == "":
        raise InputError(
            f"{option('scheduler')} must be an address or a Client, not {scheduler!r:.60}."
        )
    if callable(source):
        import cloudpickle

        try:
            cloudpickle.dumps(source)
        except Exception as error:  # whatever the user's objects raise
            raise InputError(f"The source of batches cannot be sent to workers: {error}") from None


@contextmanager
def connect(scheduler: Any, workers: int | None, tasks: int) -> Iterator[Any]:
    """Yield a client of this scheduler, or of a local cluster that lasts as long as the block."""
    distributed = require_dask()
    import dask.system

    with ExitStack() as stack:
        # Each task carries its data, which unlike scattered data cannot die with a worker.
        stack.enter_context(
            dask.config.set({"distributed.admin.large-graph-warning-threshold": "1TB"})
        )
        if isinstance(scheduler, distributed.Client):
            yield scheduler
            return
        if scheduler is None:
            size = min(workers or dask.system.CPU_COUNT, tasks)
            scheduler = stack.enter_context(_local_cluster(size))
        try:
            client = distributed.Client(scheduler, set_as_default=False)
        except (OSError, ValueError, TypeError) as error:
            raise InputError(f"Cannot reach a Dask scheduler at {scheduler}: {error}") from None
        stack.callback(client.close)
        yield client


def dispatch(
    client: Any, tasks: Mapping[int, Callable[[], Any]], most: int | None
) -> Generator[tuple[int, Any], None, None]:
    """Run at most `most` tasks at a time; yield each one's number, with its result or `Failure`."""
    suspects = {}
    with closing(_run(client, tasks, most)) as outcomes:
        for number, outcome in outcomes:
            if outcome is _KILLED:
                suspects[number] = tasks[number]
            else:
                yield number, outcome
    yield from _run(client, suspects, 1)


def _run(
    client: Any, tasks: Mapping[int, Callable[[], Any]], most: int | None
) -> Generator[tuple[int, Any], None, None]:
    """Submit each task once, and no more at a time than there are workers."""
    distributed = require_dask()
    waiting, running = deque(tasks), dict[int, Any]()
    staffed = time.monotonic()
    reason = f"it had no worker for {_NO_WORKER_SECONDS:.0f} s, or only ones paused for memory"
    try:
        while waiting or running:
            try:
                held = client.processing() if client.status == "running" else None
            except OSError:
                held = None
            if held is None:
                reason = "the connection to it was lost"
                break
            placed = {key for keys in held.values() for key in keys}
            if any(future.done() or future.key in placed for future in running.values()):
                staffed = time.monotonic()
            elif running and time.monotonic() - staffed > _NO_WORKER_SECONDS:
                break
            for number, future in list(running.items()):
                if (outcome := _outcome(future)) is not None:
                    running.pop(number).release()
                    yield number, outcome
            while waiting and len(running) < max(min(most or len(held), len(held)), 1):
                number = waiting.popleft()
                # A group of its own, since Dask holds back the tasks of a large group.
                running[number] = client.submit(tasks[number], key=(f"logz-{uuid4().hex}", 0))
            with suppress(TimeoutError, distributed.client.CancelledError), client.as_current():
                if running:
                    distributed.wait(list(running.values()), _POLL_SECONDS, "FIRST_COMPLETED")
        for number in [*running, *waiting]:
            yield number, Failure("failed", f"the scheduler could not run it, as {reason}.")
    finally:
        for future in running.values():
            future.release()


def _outcome(future: Any) -> Any:
    """Return a task's result or `Failure`, or None while it runs."""
    if not future.done():
        return None
    try:
        # With no limit, a result that died with the last worker would be awaited for ever.
        return future.result(timeout=_FETCH_SECONDS)
    except TimeoutError as error:
        return Failure("failed", repr(error)) if future.status == "error" else None
    except require_dask().KilledWorker:
        return _KILLED
    except Exception as error:
        ours = isinstance(error, InputError | StoreError)
        return Failure("failed", str(error) if ours else f"{type(error).__name__}: {error}")


@contextmanager
def _local_cluster(size: int) -> Iterator[Any]:
    """Start single-threaded worker processes that only this machine can reach."""
    import dask

    no_pages: dict[str, list] = {
        f"distributed.{part}.http.routes": [] for part in ("scheduler", "worker")
    }
    with (
        dask.config.set(no_pages),
        dask.config.set({"distributed.scheduler.allowed-failures": 0}),  # `dispatch` tries again
        _leaving_the_caller_alone(),
        require_dask().LocalCluster(
            n_workers=size,
            threads_per_worker=1,
            processes=True,
            host=_LOOPBACK,
            dashboard_address=None,
            scheduler_kwargs={"dashboard_address": f"{_LOOPBACK}:0"},
            memory_limit=0,  # Dask can free none of a run's memory, only pause or kill it
            silence_logs=logging.CRITICAL,
        ) as cluster,
    ):
        yield cluster


@contextmanager
def _leaving_the_caller_alone() -> Iterator[None]:
    """Stop workers from importing the caller's script, and restore the variables that Dask sets."""
    import dask

    names = [*dask.config.get("distributed.nanny.pre-spawn-environ"), "PYTHONHASHSEED"]
    environment = {name: os.environ.get(name) for name in names}
    main = sys.modules["__main__"]
    spec = getattr(main, "__spec__", None)
    main.__spec__ = ModuleSpec("__main__", None)  # the one name that multiprocessing never imports
    try:
        yield
    finally:
        main.__spec__ = spec
        # OMP_NUM_THREADS=1 is among them, and would hold all later training to one thread.
        for name, value in environment.items():
            if value is None:
                os.environ.pop(name, None)
            else:
                os.environ[name] = value
