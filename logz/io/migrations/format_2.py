"""The frozen reader of format 2: its saved state, rewritten as format 3."""

from typing import Any

import numpy as np

from logz.io.migrations import islands
from logz.io.migrations.logs import current_record
from logz.settings import Settings

Tree = dict[str, Any]

_RENAMED = {
    "visible": "states",
    "cold_work": "cold_cache",
    "swarm": "particles",
    "families": "ancestors",
    "independent": "least_variance",
    "survivors": "cached_modes",
    "heights": "cached_log_q",
    "rugged": "ruggedness",
}
_FIRST_SWEEPS = 5000  # of a route whose cost is not known
# A tuned run's rate was from about a quarter of the default to all of it.
_TUNING = {"throttle": 0.25, "haste": 1.0, "setback": -1, "wanted": 0.0, "on_trial": False}


def run(state: Tree) -> Tree:
    """Rewrite the state in a run's checkpoint."""
    identity, trainer = state["identity"], state["trainer"]
    checksum = identity["init"].rpartition(" with ")[2]
    # Sequence weights were given as any others were, so with weights the setting is not known.
    weighted = ", and weights with checksum" in identity["data"]["training data"]
    settings = identity["settings"] | {"sequence_weights": None if weighted else False}
    settings["keep_ladder"] = True
    if "tuning" in trainer:
        trainer = trainer | {"tuning": trainer["tuning"] | _TUNING}
    if "curvature" in (rule := trainer["rule"]):
        # Its pending rows include training rows, which no new checkpoint may hold.
        curvature = {"moments": rule["curvature"]["moments"], "samples": [], "to_draw": 0}
        trainer = trainer | {"rule": rule | {"curvature": curvature}}
    return state | {
        "format": 3,
        "identity": identity
        | {
            "settings": Settings.of(settings).resolved(),
            "observers": islands.observers(identity["observers"]),
            "init": checksum if checksum == "absent" else f"a model with {checksum}",
        },
        "trainer": trainer | {"chains": _renamed(trainer["chains"])},
        "monitor": _monitor(state["monitor"], identity["observers"], {}),
    }


def tracker(state: Tree) -> Tree:
    """Rewrite a saved tracker."""
    kinds, latest = state["kinds"], state["latest"]
    if latest:
        latest = latest | {
            "first": latest["first"] or latest["model"],  # an RBM's reference depends on rows alone
            "record": current_record(latest["record"]),
            "monitor": _monitor(latest["monitor"], state["observers"], latest["record"]),
            "log": _with_islands(latest["log"], latest["record"], latest["step"]),
        }
    labels = {f"{side}_type": kinds[side] for side in ("visible", "hidden") if side in kinds}
    return {name: each for name, each in state.items() if name != "kinds"} | {
        "format": 3,
        "observers": islands.observers(state["observers"]),
        "kind": {"family": "rbm", "labels": labels, "alphabet": kinds.get("alphabet")},
        "latest": latest,
    }


def _monitor(state: Tree, observers: list[Tree], record: Tree) -> Tree:
    """Rewrite a monitor, whose filter has yet to take in the `record` of the open step."""
    recorder, filtered = state["recorder"], state["filter"]
    move = record.get("population", {})
    means = dict(zip(filtered["names"], filtered["mean"], strict=True))
    log_z = means.get("log_z_averaged", move.get("reference_log_z", 0.0))
    samplers = islands.samplers(recorder["samplers"], log_z + np.mean(move.get("log_ratio", 0.0)))
    for kind in samplers.keys() & {"trajectory", "level", "ladder"}:
        samplers[kind] = _renamed(samplers[kind])
    if "level" in samplers:
        samplers["level"]["state"] |= {"schedules": {}, "leader": "", "second": 0.0}
    moves = [0.0, 0.0, 0.0]
    if "trajectory" in samplers:
        trajectory = samplers["trajectory"]["state"]
        moves = trajectory.pop("totals").tolist()
        trajectory["reported"] = moves[0]

    plan = recorder.get("plan", {"costs": {}, "sweeps": {}})
    added = ["trajectory"] * ("trajectory" in samplers)
    added += ["gap"] * any(each["class"] == "LinkObserver" for each in observers)
    added += ["live", "averaged"] * ("level" in samplers)
    plan = {
        "costs": dict.fromkeys(added, 0.0) | plan["costs"],
        "sweeps": dict.fromkeys(added, _FIRST_SWEEPS) | plan["sweeps"],
        "moves": moves,
    }
    return state | {
        "recorder": recorder | {"samplers": samplers, "plan": plan},
        "filter": filtered | {"observers": islands.memories(filtered["observers"], observers)},
        "selection": _selection(state["selection"]),
    }


def _selection(state: Tree) -> Tree:
    kept = [each for each in (*state["leaders"], state["hopeful"]) if each]
    once = {(each["step"], each["averaged"]): each for each in kept}
    rest = {name: state[name] for name in ("since_best", "lasting", "start")}
    return rest | {"candidates": [once[key] for key in sorted(once)]}


def _with_islands(log: Tree, record: Tree, step: int) -> Tree:
    """Add the islands' records of the open step to the log, since nothing else will."""
    log = dict(log)
    for kind in record.keys() & islands.KINDS.keys():
        for field, value in (record[kind] | {"step": step}).items():
            if (name := f"{kind}_{field}") in log:
                dims, values, attrs = log[name]
                log[name] = dims, np.concatenate([values, np.asarray(value)[None]]), attrs
    return log


def _renamed(tree: Any) -> Any:
    if not isinstance(tree, dict):
        return tree
    return {_RENAMED.get(key, key): _renamed(each) for key, each in tree.items()}
