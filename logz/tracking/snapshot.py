"""Turn the working state of samplers, trainers and filters into plain trees, and back.

A class lists the attributes that change as it runs in ``saved``. Those names are part of the
checkpoint format: renaming one needs a migration.
"""

from typing import Any

import numpy as np

from logz.diagnostics import InputError
from logz.models.rbm.kernels import Machine
from logz.version import __version__


def snapshot(node: Any) -> Any:
    """Return dicts, lists, arrays and scalars that `restore` can rebuild the state from."""
    if isinstance(node, Machine):
        return {"machine": [node.weights, node.visible_bias, node.hidden_bias]}
    if isinstance(node, np.random.Generator):
        return node.bit_generator.state
    if hasattr(node, "saved"):
        return {name: snapshot(getattr(node, name)) for name in node.saved}
    if isinstance(node, dict):
        return {key: snapshot(value) for key, value in node.items()}
    if isinstance(node, list):
        return [snapshot(value) for value in node]
    return node


def restore(fresh: Any, state: Any) -> Any:
    """Return the saved state, built into a fresh object that was made with the same settings."""
    if isinstance(fresh, np.random.Generator):
        fresh.bit_generator.state = state
        return fresh
    if hasattr(fresh, "saved"):
        for name, value in state.items():
            if name not in fresh.saved:  # dropping it would go on as another run, unnoticed
                raise InputError(
                    f"The saved state has {type(fresh).__name__}.{name}, which logz {__version__} "
                    "does not know. Go on with the version that saved it."
                )
            setattr(fresh, name, restore(getattr(fresh, name, None), value))
        return fresh
    if isinstance(state, dict):
        if state.keys() == {"machine"}:
            return Machine(*state["machine"])
        known = fresh if isinstance(fresh, dict) else {}
        return {key: restore(known.get(key), value) for key, value in state.items()}
    if isinstance(state, list):
        return [restore(None, value) for value in state]
    return state
