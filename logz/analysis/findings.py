"""The words and numbers of a report."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
import xarray as xr

from logz.analysis.drawing import parsed
from logz.analysis.page import Page
from logz.analysis.ranking import groups_of, runs_of
from logz.analysis.reading import audit_note, evaluations, flagged, is_aligned
from logz.diagnostics import Doubt, equals
from logz.estimators.entropy import in_words
from logz.estimators.weighting import NOTES, SETTING
from logz.models.family import TRACKED_BOUND
from logz.settings import Settings
from logz.training.ending import WORTH

PLAIN_WORDS = {
    "no-overlap": "Two neighbouring rungs had no samples in common, so the step in log Z between "
    "them was not measured. Use more rungs, or the default tracking.",
    "collapsed-weights": "A few samples held all the importance weight, so log Z may be far too "
    "low and the likelihood too high. Lower the learning rate.",
    "disagreement": "Two estimators were further apart than their errors allow, and it is unclear "
    "which was right. Evaluate the model on its own, with a larger budget.",
    "probability-above-1": "The data rows together got a probability above 1, so log Z was "
    "certainly too low. Use the default tracking.",
    "diverged": "The parameters grew so large that the model is far worse than guessing. Lower "
    "the learning rate.",
}
_OTHER = "An observer raised a warning of its own."
_STOPPED = {
    "patience": "It stopped early, because validation likelihood no longer rose.",
    "diverged": "It stopped early, because it diverged.",
}
_ROWS = {"train": "training", "valid": "validation", "test": "test"}


def state_of_run(page: Page, run: xr.Dataset) -> None:
    """Say how far a run has got."""
    if run.attrs.get("logz_kind") == "evaluation":
        page.text(f"An evaluation of saved models, by the method “{run.attrs.get('method')}”.")
    elif "quantity" in run.attrs:
        page.text(f"A filtered log. What it estimates: {run.attrs['quantity']}.")
    elif run.sizes.get("step"):
        reach = f"reaches update {run['step'].values[-1]:,}."
        words = f"This run {reach}"
        if run.attrs.get("status") == "unfinished":
            words = (
                f"This run is unfinished: it is still running, or was killed. It {reach} That is "
                "its last checkpoint."
            )
        page.text(f"{words} {_STOPPED.get(str(run.attrs.get('stopped')), '')}".strip())
    if "damage" in run.attrs:
        page.warning("damage:", f"{run.attrs['damage']} Only the steps before that are shown.")


def figures(page: Page, run: xr.Dataset) -> None:
    """Give the recommended model's audited figures, or else the latest estimate."""
    if "best_log_z" in run:
        sd = float(run["best_log_z_sd"])
        page.heading("Recommended model")
        page.text(
            f"The {run.attrs.get('best_model', 'live')} model of update {int(run['best_step']):,}. "
            f"Its log Z was estimated afresh after it was chosen, by the method "
            f"“{run.attrs.get('audit')}”. Figures are in nats, and likelihoods are per row."
        )
        at_least, at_most = ("≥ ", "≤ ") if math.isinf(sd) else ("", "")
        rows = [["log Z", at_least + _number(run["best_log_z"]), _sd(sd), ""]]
        for name, words in _ROWS.items():
            if (value := run.get(f"best_{name}_likelihood")) is not None:
                sample = _sd(run.get(f"best_{name}_sample_sd", math.nan))
                rows.append([f"{words} log-likelihood", at_most + _number(value), _sd(sd), sample])
        page.table(["", "value", "sd from log Z", "sd from the sample of rows"], rows)
        if words := " ".join(_of_rows(run, at_most)):
            page.text(words)
        if "best_entropy" in run:
            entropy = float(run["best_entropy"]), float(run["best_entropy_sd"])
            page.text(f"The model's entropy is {in_words(*entropy, is_aligned(run))}.")
    elif "log_z" in run and run["log_z"].dims == ("step",) and run.sizes["step"]:
        page.heading("Latest estimate")
        log_z, sd = (float(run[name][-1]) for name in ("log_z", "log_z_sd"))
        if math.isnan(log_z):
            page.text("This run was not tracked, so it has no estimate of log Z.")
        else:
            words = f"log Z {equals(log_z, sd)} at step {run['step'].values[-1]:,}."
            if run.attrs.get("logz_kind") != "evaluation":
                words += " No independent estimate has audited this figure."
            page.text(words)


def _of_rows(run: xr.Dataset, at_most: str) -> Iterator[str]:
    """Say how rows were scored and weighed; of an alignment, how many and how likely they are."""
    if TRACKED_BOUND in run.attrs:
        yield audit_note(run)
    if weighting := run.attrs.get("weighting"):
        yield NOTES[weighting]
    if not is_aligned(run):
        return
    if parsed(run, "settings", {}).get(SETTING) is False:
        yield "Means do not use sequence weights."
    if "effective_sequences" in run:
        yield f"The effective number of training sequences is {run['effective_sequences']:,.0f}."
    sites = run.sizes["visible"]
    each = [
        f"{at_most}{run[key] / sites:.3f} in {words}"
        for name, words in _ROWS.items()
        if (key := f"best_{name}_likelihood") in run
    ]
    yield f"Over {sites:,} sites, the log-likelihood a site is {', '.join(each)}."


def penalty(page: Page, run: xr.Dataset) -> None:
    """Explain a training likelihood that fell while the tuning raised the penalty."""
    if not (run.sizes.get("tuning_step") and "train_likelihood_averaged" in run):
        return
    curve = evaluations(run)
    curve = curve.isel(step=(curve["warning_averaged"] == "").values)
    values, sd = (curve[f"train_likelihood_averaged{each}"].values for each in ("", "_sd"))
    if len(values) < 2:
        return
    low = int((np.maximum.accumulate(values) - values).argmax())
    top = int(values[: low + 1].argmax())
    steps, fall = curve["step"].values[[top, low]], values[top] - values[low]
    before, after = run["tuning_l1"].sel(tuning_step=steps, method="nearest").values
    if after > before and fall > max(WORTH, 2 * math.hypot(sd[top], sd[low])):
        page.text(
            f"The training likelihood falls by {fall:.2f} nats from update {steps[0]:,} to "
            f"{steps[1]:,}. That is no fault: the tuning raised the penalty from {before:.2g} to "
            f"{after:.2g} meanwhile, which gives up some fit to the training rows for a model that "
            "does better on new ones. The validation likelihood shows whether it did."
        )


def warnings(page: Page, run: xr.Dataset) -> None:
    """Give the warnings about the result, and then those along the way."""
    page.heading("Warnings")
    final = [Doubt(text) for text in parsed(run, "warnings", [])]
    for alarm in final:
        page.warning(alarm.code + ":" * bool(alarm.message), alarm.message)
    earlier = [row for model in ("", "_averaged") for row in _flagged(run, model)]
    if earlier:
        page.text(
            "These estimates along the way had a warning. Do not quote them; no model is chosen "
            "on such an estimate."
        )
        page.table(["warning", "where", "what it means"], earlier)
    elif not final:
        checked = (
            "warning" in run or "quantity" in run.attrs or "rank" in run or "method" in run.attrs
        )
        page.text("None." if checked else "None, but nothing was checked without tracking.")


def ranking(page: Page, result: xr.Dataset) -> None:
    """List the runs of a sweep, best first."""
    rows = []
    for run in runs_of(result):
        place, gap = f"{run['rank']:.0f}" if run["rank"] > 0 else "", ""
        if run["rank"] > 1:
            place += " (tied)" * run["tied"]
            gap = f"{_number(run['gap'])} ± {_sd(run['gap_sd'])}"
        valid = "≤ " * math.isinf(run["log_z_sd"]) + _number(run["valid_likelihood"])
        rows.append([place, run["label"], valid, gap, " ".join(run["warnings"])])
    page.table(["rank", "run", "validation", "behind the winner", "warnings"], rows)


def seeds(page: Page, result: xr.Dataset) -> None:
    """List the settings of a sweep over several seeds, best first."""
    if groups := groups_of(result):
        page.heading("Over the seeds")
        rows = [[g["label"], g["seeds"], _number(g["mean"]), _sd(g["sd"])] for g in groups]
        page.table(["setting", "ranked runs", "mean validation", "sd between seeds"], rows)


def rungs(page: Page, run: xr.Dataset) -> None:
    """Tabulate the rungs of another program's tempering log."""
    columns = {
        "beta": "β",
        "rung_log_z": "log Z",
        "rung_log_z_sd": "sd",
        "samples": "samples",
        "effective_sample_size": "effective samples",
    }
    if all(name in run and run[name].dims == ("rung",) for name in columns):
        page.heading("Rungs")
        cells = [[f"{value:.6g}" for value in run[name].values] for name in columns]
        page.table(["rung", *columns.values()], zip(run["rung"].values, *cells, strict=True))


def settings(page: Page, run: xr.Dataset) -> None:
    """List what the run was made with."""
    known = Settings.__dataclass_fields__
    rows: list[list[Any]] = [
        [name, value, known[name].metadata["help"] if name in known else ""]
        for name, value in (parsed(run, "grid", {}) | parsed(run, "settings", {})).items()
    ]
    if names := [each["class"] for each in parsed(run, "observers", [])]:
        rows.append(["observers", ", ".join(names), "the sources of evidence for the filter"])
    versions = {"logz": run.attrs.get("logz_version")} | parsed(run, "versions", {})
    if rows:
        with page.folded("Settings"):
            page.table(["setting", "value", "meaning"], rows)
    if words := ", ".join(f"{name} {version}" for name, version in versions.items() if version):
        page.text(f"Made with {words}.")


def _flagged(run: xr.Dataset, model: str) -> list[list[str]]:
    if (variable := run.get(f"warning{model}")) is None:
        return []
    steps, rows = run["step"].values, []
    for code, hits in flagged(variable).items():
        if len(hit := steps[hits]):
            where = (
                f"{model[1:] or 'live'} model, at {len(hit):,} of {len(steps):,} steps, from "
                f"update {hit[0]:,} to {hit[-1]:,}"
            )
            rows.append([code, where, PLAIN_WORDS.get(code, _OTHER)])
    return rows


def _number(value: Any) -> str:
    return f"{float(value):.3f}" if math.isfinite(value) or value == -math.inf else ""


def _sd(value: Any) -> str:
    return f"{float(value):.1g}" if 0 < value < 0.001 else _number(value)
