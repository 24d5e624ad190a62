"""Estimate the log Z, entropy and likelihood of a model, or of each checkpoint of an archive."""

import json
import math
from argparse import ArgumentParser, Namespace
from dataclasses import asdict
from typing import TYPE_CHECKING, Any

import logz
from logz.checks import METHODS
from logz.cli import options, outputs, sources
from logz.cli.printing import (
    Result,
    bound_note,
    entropy_line,
    likelihood_table,
    table,
    weighting_note,
)
from logz.diagnostics import equals, plus_minus

if TYPE_CHECKING:
    import numpy as np
    import xarray as xr

    from logz.models.families import AnyModel

# Spelt out, since the estimator is slow to import. A test keeps them equal to its own.
SCHEDULES = ("even", "thesis")


def add_arguments(parser: ArgumentParser) -> None:
    """Add the flags of ``logz evaluate``."""
    parser.usage = "%(prog)s MODEL [--data DATA] [flags]"
    add = parser.add_argument
    add("model", metavar="MODEL", help="a run, a net, a model file or an rbms archive")
    add("--data", metavar="DATA", help="rows to score; the train split also guides the samplers")
    add("--valid", metavar="FILE", help="validation rows, in place of those of DATA")
    add("--test", metavar="FILE", help="test rows, likewise")
    add("--method", choices=METHODS, default="auto", help="auto: exact if quick, else combined")
    add("--budget", type=int, metavar="N", help="sweeps for each model (default: to sd 0.05)")
    add("--tolerance", type=float, metavar="X", help="work only until log Z's sd is this small")
    add("--schedule", choices=SCHEDULES, default="even", help="the βs of AIS (default: even)")
    add("--step", type=int, metavar="N", help="only this checkpoint of an archive or a run")
    add("--scheduler", metavar="ADDRESS", help="a Dask scheduler, to run the replicas on")
    options.add_shared(parser, "draws", *options.MODEL_FLAGS, "seed")
    outputs.add_output(parser, "save the figures, as .nc or .csv")
    options.add_shared(parser, "device", "threads", "sequence_weights")
    options.add_weights(parser)
    options.add_data_flags(parser)


def run(args: Namespace) -> Result:
    """Evaluate every model, and describe the last."""
    from logz.estimators.weighting import is_alignment
    from logz.models.families import visible_of

    outputs.check_output(args, outputs.DATASET_SUFFIXES)
    models, stored = _models(args.model, args.step, options.model_options(args))
    visible = visible_of(models[max(models)])
    splits: dict[str, Any] = options.read_splits(args, visible)
    splits = {name: visible.rows(rows, "the data") for name, rows in splits.items()}
    guide = sources.guide(args, splits.get("train"), visible)
    weights = options.weightings(args, splits, visible, args.model)
    kinds = [each.kind for each in weights.values()]
    splits = {name: (rows, weights[name].weights) for name, rows in splits.items()}
    if len(splits) == 1:  # nothing says that these are training rows
        name = args.split if args.split in ("train", "valid", "test") else "data"
        splits = {name: splits["train"]}

    if len(models) == 1:
        ((step, model),) = models.items()
        found = _estimate(model if stored is None else stored, guide, args, entropy=True)
        last = _scored(found, splits, args)
        last["step"] = step
        lines = [f"log Z {equals(last['log_z'], last['log_z_sd'])} ({last['method']})"]
        lines += entropy_line(last["entropy"], last["entropy_sd"], is_alignment(visible))
        lines += likelihood_table(last["likelihood"])
        if splits:
            lines += bound_note(args.draws, last["log_z_sd"], model)
        curve, warnings, details = [last], last["warnings"], {}
    else:
        curve = _curve(models, guide, splits, args)
        last, lines, details = curve[-1], _curve_table(curve), {"checkpoints": curve}
        warnings = [f"{text} (update {c['step']:,})" for c in curve for text in c["warnings"]]
    lines += weighting_note(kinds, is_alignment(visible) and bool(splits))
    lines += outputs.save_dataset(_as_dataset(curve, warnings), args, "evaluation")
    about = {
        "model": args.model,
        "step": last["step"] or args.step,
        "method": last["method"],
        "likelihood": last["likelihood"],
        "weighting": kinds[-1] if kinds else "none",
        "entropy": last["entropy"],
        "entropy_sd": last["entropy_sd"],
        "out": args.out,
        **details,
    }
    return Result(lines, last["log_z"], last["log_z_sd"], warnings, about)


def _models(path: str, step: int | None, how: dict[str, Any]) -> "tuple[dict[int, AnyModel], Any]":
    """Return the models to evaluate by their step; and if `path` is a run, that run too."""
    from logz.io.models import load_checkpoints
    from logz.io.store import run_at

    if step is not None:
        return {step: logz.load_model(path, step=step, **how)}, None
    if (stored := run_at(path)) is None:
        return load_checkpoints(path, **how), None
    unfinished = stored.attrs["status"] != "finished"
    step = stored["best_step"].item() if unfinished else 0
    return {step: logz.load_model(stored, **how)}, stored


def _estimate(
    model: "AnyModel | xr.Dataset", guide: "np.ndarray | None", args: Namespace, entropy: bool
) -> "logz.Estimate":
    names = "method", "seed", "budget", "tolerance", "schedule", "threads", "device", "scheduler"
    return logz.estimate_log_z(model, guide, entropy=entropy, **options.picked(args, *names))


def _scored(found: "logz.Estimate", splits: dict[str, Any], args: Namespace) -> dict[str, Any]:
    """Return an estimate's figures, with the likelihood of each split's rows and weights."""
    from logz.estimators.scoring import log_likelihoods
    from logz.models.likelihood import likelihood_of
    from logz.numerics.threads import limit

    likelihood = {}
    with limit(args.threads):
        for name, (rows, weights) in splits.items():
            scores = log_likelihoods(found, rows, args.draws, args.seed)
            likelihood[name] = asdict(likelihood_of(scores, weights, 0, found.sd))
    same = {name: getattr(found, name) for name in ("entropy", "entropy_sd", "warnings", "method")}
    return {"log_z": found.log_z, "log_z_sd": found.sd, **same, "likelihood": likelihood}


def _curve(
    models: "dict[int, AnyModel]",
    guide: "np.ndarray | None",
    splits: dict[str, Any],
    args: Namespace,
) -> list[dict[str, Any]]:
    """Evaluate each checkpoint. One that has diverged must not cost the others."""
    from logz.models.families import family_of
    from logz.numerics.device import device_of
    from logz.numerics.progress import counting
    from logz.tracking.sequence import along, is_trajectory

    blank = dict.fromkeys(("mean", "log_z_sd", "sample_sd"), math.nan)
    diverged: dict[str, Any] = {"log_z": math.nan, "log_z_sd": math.nan, "method": None}
    diverged |= {"likelihood": dict.fromkeys(splits, blank), "entropy": None, "entropy_sd": None}
    doubts = {step: family_of(model).divergence(model) for step, model in models.items()}
    sound = {step: model for step, model in models.items() if not doubts[step]}
    chosen: list[Any] = [*sound.values()]
    if is_trajectory(chosen, args.method) and args.scheduler is None:
        effort = args.seed, args.budget, args.tolerance, args.threads
        found = along(chosen, guide, *effort, device_of(args.device))
    else:
        with counting("checkpoints", chosen) as counted:
            found = [_estimate(model, guide, args, model is chosen[-1]) for model in counted]
    scored = {step: _scored(each, splits, args) for step, each in zip(sound, found, strict=True)}
    return [
        {"step": step} | scored.get(step, diverged | {"warnings": [doubts[step]]})
        for step in models
    ]


def _curve_table(curve: list[dict[str, Any]]) -> list[str]:
    splits = curve[-1]["likelihood"]
    rows = [
        [each["step"], each["method"], *_log_z_cells(each["log_z"], each["log_z_sd"])]
        + [
            "≤ " * math.isinf(each["log_z_sd"]) + plus_minus(found["mean"], found["sample_sd"])
            for found in each["likelihood"].values()
        ]
        for each in curve
    ]
    key = (
        "Each mean log-likelihood has the sd of log Z, besides the sd from the rows that is shown."
    )
    return table(["update", "method", "log Z", "sd", *splits], rows) + ["", key] * bool(splits)


def _log_z_cells(log_z: float, sd: float) -> list[Any]:
    return [equals(log_z, sd) if math.isinf(sd) else log_z, sd]


def _as_dataset(curve: list[dict[str, Any]], warnings: list[str]) -> "xr.Dataset":
    import xarray as xr

    def along_step(values: list[Any], long_name: str) -> xr.Variable:
        return xr.Variable("step", values, {"long_name": long_name})

    variables = {
        "step": along_step([each["step"] for each in curve], "updates; 0 for a lone model"),
        "log_z": along_step([each["log_z"] for each in curve], "log Z"),
        "log_z_sd": along_step([each["log_z_sd"] for each in curve], "sd of log_z"),
    }
    if any(each["entropy"] is not None for each in curve):
        for name, meaning in ("entropy", "entropy"), ("entropy_sd", "sd of entropy"):
            values = [math.nan if each[name] is None else each[name] for each in curve]
            variables[name] = along_step(values, meaning)
    for split in curve[-1]["likelihood"]:
        found = [each["likelihood"][split] for each in curve]
        variables[f"{split}_likelihood"] = along_step(
            [each["mean"] for each in found], f"mean log-likelihood of the {split} rows"
        )
        variables[f"{split}_sample_sd"] = along_step(
            [each["sample_sd"] for each in found], f"standard error over the {split} rows"
        )
    attrs = {"method": curve[-1]["method"] or "none", "warnings": json.dumps(warnings)}
    return xr.Dataset(variables, attrs=attrs)
