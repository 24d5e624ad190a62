"""The tracking on islands, which formats 1 and 2 may hold, rewritten as today's default tracking.

Its population, link and scout stand for the trajectory, the gap and the level. The population lived
on islands that never mixed, whose scatter gave its variance.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np

Tree = dict[str, Any]

KINDS = {"population": "trajectory", "link": "gap", "scout": "level"}
OBSERVERS = {f"{old.title()}Observer": f"{new.title()}Observer" for old, new in KINDS.items()}

_STUDENT = (2.365 / 1.96) ** 2  # widens a variance that is taken from 8 islands, at 95%
_MEMORY = 0.97  # per move; how long an island's errors may hang together
_UNKNOWN = 1e6  # the variance of an estimate that was not made
_NOMINAL_SWEEPS = 5000.0  # these records do not say theirs


def observers(described: list[Tree]) -> list[Tree]:
    """Rewrite a description of observers. One whose successor is there already is dropped."""
    present = {each["class"] for each in described}
    return [
        each | {"class": OBSERVERS[each["class"]]} if _is_old(each) else each
        for each in described
        if not (_is_old(each) and OBSERVERS[each["class"]] in present)
    ]


def memories(saved: Tree, described: list[Tree]) -> Tree:
    """Rewrite the filter's memories of those observers. The successors start afresh."""
    renamed = {}
    for (name, memory), each in zip(saved.items(), described, strict=True):
        if not _is_old(each):
            renamed[name] = memory
        elif KINDS[name] not in saved:
            kept: Tree = {} if name == "population" else {"costs": {}}
            renamed[KINDS[name]] = {"kept": kept, "left_out": []}
    return renamed


def samplers(saved: Tree, log_z: float) -> Tree:
    """Rewrite the samplers' states, in format 2. `log_z` is about that of the population."""
    samplers = {kind: each for kind, each in saved.items() if kind not in KINDS}
    if "population" in saved:
        state = _trajectory(saved["population"]["state"], log_z)
        samplers.setdefault("trajectory", {"version": 1, "state": state})
    if "scout" in saved:
        state = {"search": saved["scout"]["state"]["search"]}
        samplers.setdefault("level", {"version": 1, "state": state})
    return samplers


def records(kind: str, fields: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    """Return the successor's fields, for a series of records whose first axis is the step."""
    zeros = np.zeros(len(next(iter(fields.values()))))
    sweeps = zeros + _NOMINAL_SWEEPS
    if kind == "scout":
        level = {"renewed": zeros, "ruggedness": zeros}
        for suffix in "", "_averaged":
            nominal = fields.get(f"variance{suffix}", zeros + _UNKNOWN)
            level |= {
                f"log_z{suffix}": fields.get(f"log_z{suffix}", fields["log_z"]),
                f"variance{suffix}": nominal * (1.5 + 4 * np.minimum(nominal, 1)),
                f"floor{suffix}": fields.get(f"floor{suffix}", zeros - np.inf),
                f"sweeps{suffix}": sweeps,
                f"missed{suffix}": zeros,
                f"unseen{suffix}": zeros,
            }
        return level
    gains = fields["log_ratio"]
    if kind == "link":
        variance = _variance(gains.var(axis=1, ddof=1), gains.shape[1])
        variance = np.maximum(variance, _STUDENT * fields["variance"])
        log_ratio = np.logaddexp.reduce(gains, axis=1) - np.log(gains.shape[1])
        own = {"ancestry_variance": variance, "inflation": zeros + 1}
        return {"log_ratio": log_ratio, "variance": variance, "sweeps": sweeps} | own
    leads, spreads = np.zeros(gains.shape[1]), gains.var(axis=1, ddof=1)
    for move, row in enumerate(gains):
        leads = _MEMORY * leads + row - row.mean()
        spreads[move] = max(spreads[move], (1 - _MEMORY**2) * leads.var(ddof=1))
    return {
        "log_ratio": gains.mean(axis=1),
        "variance": _variance(spreads, gains.shape[1]),
        "spread": fields["spread"],
        "sweeps": sweeps,
        "updates": zeros,
        "borrowed": zeros,
        "reference_log_z": fields["reference_log_z"],
    }


def _is_old(described: Tree) -> bool:
    return described["class"] in OBSERVERS and described["arguments"] is not None


def _variance(spread: np.ndarray, islands: int) -> np.ndarray:
    """Return the variance of the islands' mean. Once they lie nats apart, one of them decides."""
    return _STUDENT * spread / islands * (1 + np.minimum(spread, islands))


def _trajectory(population: Tree, log_z: float) -> Tree:
    """Join the islands. Each is one ancestor, since its particles have been resampled together."""
    log_weights = population["log_weights"]
    islands, size = log_weights.shape
    marked = np.zeros(log_weights.size)
    marked[:islands] = 1 / islands
    swarm = {
        "states": population["states"],
        "log_z": log_z,
        "log_weights": log_weights.ravel(),
        "families": np.arange(islands).repeat(size),
        "marked": marked,
        "independent": 0.0,
    }
    kept = {name: population[name] for name in ("model", "probes", "moves", "moved")}
    return kept | {"swarm": swarm, "totals": np.zeros(3), "checkpoints": [], "usual_spread": 0.0}
