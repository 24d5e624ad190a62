"""Bring saved state of any released format up to the current one."""

from typing import Any

from logz.io import format_1


def current_run(state: dict[str, Any]) -> dict[str, Any]:
    """Return the state in a run's checkpoint, in the current format."""
    return state if "format" in state else format_1.run(state)


def current_tracker(state: dict[str, Any]) -> dict[str, Any]:
    """Return the state of a saved tracker, in the current format."""
    return state if "format" in state else format_1.tracker(state)
