"""Compile plain loops with numba."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

from numba.core.caching import FunctionCache
from numba.core.registry import CPUDispatcher


class _Cache(FunctionCache):
    """numba's cache on disk, but a damaged file or a full disk only costs a compilation."""

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        try:
            return super().load_overload(sig, target_context)
        except Exception:  # unpickling can raise anything
            with suppress(OSError):
                self.flush()
            return None

    def save_overload(self, sig: Any, data: Any) -> None:
        with suppress(Exception):  # saving reads the index too
            super().save_overload(sig, data)


def jit(function: Callable[..., Any]) -> Any:
    """Compile a plain loop with numba on first use, cached on disk if anywhere is writable."""
    # Not numba.njit, which NUMBA_DISABLE_JIT switches off: a kernel cannot run uncompiled.
    dispatcher: Any = CPUDispatcher(function, {}, {"nopython": True, "nogil": True})
    with suppress(RuntimeError):  # numba found no folder for its cache
        dispatcher._cache = _Cache(function)
    return dispatcher
