"""The frozen reader of format 1: its saved state, rewritten as format 2.

Format 1 was the tree of release 1.0's attributes. This works on plain trees, so it needs no edit
when the code changes. Later formats add steps after it.
"""

from typing import Any

import numpy as np

from logz.checks import unpack

Tree = dict[str, Any]

_PARAMETERS = "weights", "visible_bias", "hidden_bias"
# The attributes of each built-in observer that were its memory, and their names now.
_MEMORIES = {
    "AISObserver": {"_history": "ais.pooled"},
    "BridgeObserver": {"_history": "bridge.pooled"},
    "PopulationObserver": {"_leads": "population.leads"},
    "LinkObserver": {"_usual": "link.usual_variance"},
    "LadderObserver": {"_errors": "ladder.errors"},
    "ProbeObserver": {"_errors": "probe.errors", "_jumps": "probe.jumps"},
}


def run(state: Tree) -> Tree:
    """Rewrite the state in a run's checkpoint."""
    identity, saved = unpack(state, "the checkpoint", "identity", "run")
    trainer, monitor, stopped = unpack(saved, "the run", "trainer", "monitor", "stopped")
    return {
        "format": 2,
        "identity": identity,
        "trainer": _trainer(trainer, identity["settings"]["sampler"]),
        "monitor": _monitor(monitor, identity["observers"]),
        "stopped": stopped,
        "scores": [],
    }


def tracker(state: Tree) -> Tree:
    """Rewrite a saved tracker."""
    started = ("latest", "monitor", "log") if {"latest", "monitor", "log"} & state.keys() else ()
    always = "options", "observers", "width", "rows", "refined_at"
    unpack(state, "the tracker", *always, *started, *({"diverged"} & state.keys()))
    latest = diverged = None
    if started:
        step, record, model = state["latest"]
        latest = {
            "first": None,
            "model": _model(model),
            "step": step,
            "refined": "data" in record,
            "record": record,
            "monitor": _monitor(state["monitor"], state["observers"]),
            "log": state["log"],
        }
    if "diverged" in state:
        diverged = {"step": state["diverged"][0], "model": _model(state["diverged"][1])}
    return {
        "format": 2,
        "options": state["options"],
        "observers": state["observers"],
        "own_model": None,
        "rows": [{"bits": bits, "width": state["width"]} for bits in state["rows"]],
        "columns": None,
        "weights": [None, None],
        "kinds": {},
        "refined_at": state["refined_at"],
        "latest": latest,
        "diverged": diverged,
    }


def _model(arrays: list[np.ndarray]) -> Tree:
    return dict(zip(_PARAMETERS, arrays, strict=True))


def _machine(state: Tree) -> Tree:
    return _model(*unpack(state, "a model", "machine"))


def _trainer(state: Tree, sampler: str) -> Tree:
    names = "step", "model", "rng", "batches", "sampler", "rule"
    step, model, rng, batches, chains, rule = unpack(state, "the trainer", *names)
    if sampler in ("apt", "pt"):
        chains = _ladder(chains)
    elif sampler == "fpcd":
        chains, fast = unpack(chains, "the chains", "chains", "fast")
        chains = {"chains": chains, "fast": _machine(fast)}
    return {
        "step": step,
        "model": _machine(model),
        "generator": rng,
        "batches": batches,
        "chains": chains,
        "rule": rule,
    }


def _ladder(state: Tree) -> Tree:
    names = "visible", "betas", "ids", "flow", "log_q", "cold_fields"
    states, betas, ids, flow, log_q, fields = unpack(state, "the ladder", *names)
    return {
        "states": states,
        "log_q": log_q,
        "cold_work": [fields],
        "betas": betas,
        "ids": ids,
        "flow": flow,
    }


def _monitor(state: Tree, observers: list[Tree]) -> Tree:
    recorder, filtered, selection = unpack(state, "the monitor", "recorder", "filter", "selection")
    return {
        "recorder": _recorder(recorder),
        "filter": _filter(unpack(filtered, "the filter", "state")[0], observers),
        "selection": _selection(selection),
    }


def _recorder(state: Tree) -> Tree:
    parts = "rng", "average", "population", "scout", "ladder"
    saved = unpack(state, "the recorder", *parts, "moved", "level", "leads", "rescued")
    rng, average, population, scout, ladder, moved, level, leads, rescued = saved
    model, step = unpack(average, "the averaged model", "model", "step")
    samplers = {}
    if ladder is not None:
        samplers["ladder"] = {"ladder": _ladder(ladder)}
    if population is not None:
        samplers["population"] = _population(population) | {"moved": moved, "gains": leads}
    if scout is not None:
        samplers["scout"] = {"search": scout | {"fit": {}, "rugged": 0.0}}
        if population is not None:  # `leads` were the gains since the last good outing
            steering = {"correction": level - leads.mean(), "agreed": np.zeros_like(leads)}
            samplers["scout"]["steering"] = steering | {"rescued": rescued}
    return {
        "average": {"model": _machine(model), "step": step},
        "samplers": {kind: {"version": 1, "state": each} for kind, each in samplers.items()},
        "generators": {"built-in": rng},
    }


def _population(state: Tree) -> Tree:
    names = "model", "visible", "log_weights", "probes", "probe_log_q", "moves"
    model, states, log_weights, probes, log_q, moves = unpack(state, "the population", *names)
    return {
        "model": _machine(model),
        "states": states,
        "log_weights": log_weights,
        "probes": {"states": probes, "log_q": log_q},
        "moves": moves,
    }


def _filter(state: Tree, observers: list[Tree]) -> Tree:
    belief, standing, saved = unpack(state, "the filter", "belief", "standing", "observers")
    memories = {}
    for (name, kept), described in zip(saved.items(), observers, strict=False):
        if described["arguments"] is None:  # the user's own: its base class's names are not known
            memories[name] = {"kept": kept, "left_out": None}
        else:
            renamed = _MEMORIES.get(described["class"], {})
            kept = {renamed.get(key, key): value for key, value in kept.items()}
            memories[name] = {"kept": kept, "left_out": []}
    named = dict(zip(("names", "mean", "covariance"), belief, strict=True))
    return named | {"standing": standing, "observers": memories}


def _selection(state: Tree) -> Tree:
    names = "state", "since_best", "lasting", "start"
    kept, since_best, lasting, start = unpack(state, "the selection", *names)
    leaders, hopeful = unpack(kept, "the selection", "leaders", "hopeful")
    return {
        "leaders": [each | {"model": _model(each["model"])} for each in leaders],
        "hopeful": hopeful and hopeful | {"model": _model(hopeful["model"])},
        "since_best": since_best,
        "lasting": lasting,
        "start": start,
    }
