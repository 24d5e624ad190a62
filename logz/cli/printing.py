"""Results go to standard output, as text or as JSON. All else goes to standard error."""

import json
import math
import shlex
import sys
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from logz.diagnostics import equals
from logz.io.paths import expanded

if TYPE_CHECKING:
    import xarray as xr

    from logz.models.families import AnyModel


@dataclass
class Result:
    """What a command found: `lines` for people, and the other fields for ``--json``."""

    lines: list[str]
    log_z: float | None = None
    log_z_sd: float | None = None
    warnings: list[str] = field(default_factory=list)
    details: dict[str, Any] = field(default_factory=dict)

    def show(self, as_json: bool) -> None:
        """Print the result, and then its warnings."""
        if as_json:
            fields: dict[str, Any] = {"log_z": self.log_z, "log_z_sd": self.log_z_sd}
            fields["warnings"] = self.warnings
            if self.log_z_sd == math.inf:  # which JSON has to give as null
                fields["log_z_is_bound"] = True
            print(json.dumps(_strict(fields | self.details), allow_nan=False), flush=True)
        else:
            print("\n".join(self.lines), flush=True)
        for warning in self.warnings:
            tell(f"warning: {warning}")


def recommended(run: "xr.Dataset", folder: Path | None) -> Result:
    """Describe the model that a run or a sweep recommends; without a `folder`, there is none."""
    from logz.analysis.reading import audit_note, is_aligned
    from logz.io.store.folder import MODEL
    from logz.models.family import TRACKED_BOUND

    def best(name: str) -> Any:
        return run[f"best_{name}"].item() if f"best_{name}" in run else None

    log_z, sd = best("log_z"), best("log_z_sd")
    model = folder and str(expanded(folder / MODEL))
    kind, audit = run.attrs.get("best_model"), run.attrs.get("audit")
    likelihood = {
        split: {"mean": mean, "log_z_sd": sd, "sample_sd": best(f"{split}_sample_sd")}
        for split in ("train", "valid", "test")
        if (mean := best(f"{split}_likelihood")) is not None
    }
    details = {"model": model, "step": best("step"), "averaged": kind == "averaged"}
    details |= {"method": audit, "likelihood": likelihood}
    details |= {name: best(name) for name in ("entropy", "entropy_sd")}
    weighting, lines = run.attrs.get("weighting", "none"), []
    if model:
        lines = [f"Recommended: {model}, the {kind} model of update {best('step'):,}"]
        if log_z is None:
            lines += [f"It has no log Z yet: use `logz evaluate {shlex.quote(model)} --data DATA`."]
        else:
            lines += [f"log Z {equals(log_z, sd)} (audit: {audit})"]
        lines += entropy_line(best("entropy"), best("entropy_sd"), is_aligned(run))
        lines += likelihood_table(likelihood)
        if likelihood and TRACKED_BOUND in run.attrs:
            lines += ["", audit_note(run)]
        if likelihood and "rank" not in run:
            lines += weighting_note([weighting], is_aligned(run))
    return Result(lines, log_z, sd, json.loads(run.attrs["warnings"]), details)


def tell(message: str) -> None:
    """Print a line on standard error."""
    print(f"logz: {message}", file=sys.stderr)


def entropy_line(entropy: float | None, sd: float, aligned: bool) -> list[str]:
    """Return a line on a model's entropy, if it has one."""
    from logz.estimators.entropy import in_words

    return [] if entropy is None else [f"entropy = {in_words(entropy, sd, aligned)}"]


def at_most(mean: float, log_z_sd: float) -> Any:
    """Return a likelihood as a table's cell: an upper bound, if log Z is a lower one."""
    if mean == -math.inf:  # a row is forbidden, and `table` would show the figure as missing
        return "-inf"
    return f"≤ {mean:.3f}" if math.isinf(log_z_sd) else mean


def table(header: Sequence[str], rows: Iterable[Sequence[Any]]) -> list[str]:
    """Return the lines of a table, aligned to the right."""
    cells = [list(header), *([_cell(value) for value in row] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return ["  ".join(map(str.rjust, row, widths)).rstrip() for row in cells]


def likelihood_table(likelihood: Mapping[str, Mapping[str, Any]]) -> list[str]:
    """Return each split's mean log-likelihood and its two uncertainties, after a blank line."""
    header = ["split", "log-likelihood", "sd from log Z", "sd from the rows"]
    rows = [
        [name, at_most(each["mean"], each["log_z_sd"]), each["log_z_sd"], each["sample_sd"]]
        for name, each in likelihood.items()
    ]
    return ["", *table(header, rows)] if rows else []


def weighting_note(kinds: Iterable[str], aligned: bool) -> list[str]:
    """Say how the means weigh their rows, unless it goes without saying."""
    from logz.estimators.weighting import NOTES

    plain = ["Means are not weighted: near-duplicates count in full."] * aligned
    notes = [NOTES[kind] for kind in dict.fromkeys(kinds) if kind in NOTES] or plain
    return ["", *notes] if notes else []


def bound_note(draws: int, log_z_sd: float, model: "AnyModel") -> list[str]:
    """Return what follows the likelihoods of a deep model, unless they are exact sums."""
    from logz.models.families import family_of

    if not (family := family_of(model)).approximates(model):
        return []
    if math.isinf(log_z_sd):
        return ["", "These only cap figures that err low, so the likelihood may lie either side."]
    if family.tracked_bound:
        words = f"These are annealed from the {family.tracked_bound}, in {draws:,} sweeps a row."
        return ["", f"{words} They err a little low, and more --draws lessen that."]
    return ["", f"These are lower bounds, from {draws:,} draws a row. More --draws tighten them."]


def _cell(value: Any) -> str:
    value = _strict(value)
    if isinstance(value, float):
        return f"{value:.1g}" if 0 < abs(value) < 0.001 else f"{value:.3f}"
    return "-" if value is None else f"{value:,}" if type(value) is int else str(value)


def _strict(value: Any) -> Any:
    """Return plain Python values. JSON has no NaN or infinity, so these become None."""
    if isinstance(value, Mapping):
        return {name: _strict(each) for name, each in value.items()}
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, list | tuple):
        return [_strict(each) for each in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value
