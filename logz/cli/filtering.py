"""Estimate log Z from a saved run, or from any parallel-tempering log."""

import json
from argparse import ArgumentParser, Namespace
from typing import TYPE_CHECKING, Any

import logz
from logz.cli import options, outputs
from logz.cli.printing import Result, table
from logz.diagnostics import InputError, plus_minus
from logz.io.paths import resolved

if TYPE_CHECKING:
    import xarray as xr

_ROWS_SHOWN = 10


def add_arguments(parser: ArgumentParser) -> None:
    """Add the flags of ``logz filter``."""
    parser.usage = "%(prog)s LOG [flags]"
    add = parser.add_argument
    add("log", metavar="LOG", help="a run's folder or run.nc, or another program's log")
    add("--smooth", action="store_true", help="let later steps inform earlier ones")
    outputs.add_output(parser, "save every step's estimate, as .nc or .csv")
    options.add_shared(parser, "threads")

    add = parser.add_argument_group("runs of logz").add_argument
    add("--tracking", choices=("default", "paper"), help="the observers (default: the run's own)")

    add = parser.add_argument_group("other programs' logs").add_argument
    add("--columns", metavar="ROLE=NAME,...", help="the log's names, as in step=sweep,energy=E")
    add("--axes", metavar="AXIS,...", help="the order of an array's axes: step, rung and chain")
    add("--boltzmann", type=float, metavar="X", help="Boltzmann's constant (default: 1)")
    add("--burn-in", type=int, default=0, metavar="N", help="logged steps to drop from the start")
    add("--reference-log-z", type=float, metavar="X", help="the hottest rung's log Z")
    add("--skip-nan", action="store_true", help="skip and count samples that are NaN or blank")
    add("--keep-order", action="store_true", help="leave the states of u_kn in pymbar's order")


def run(args: Namespace) -> Result:
    """Filter the log, and describe its last step."""
    outputs.check_output(args, outputs.DATASET_SUFFIXES)
    from logz.numerics.threads import limit
    from logz.tempering_logs.readers.options import Options
    from logz.tracking.offline import filter_log

    log, observers = _with_observers(args.log, args.tracking)
    given = {name: value for name, value in vars(args).items() if hasattr(Options, name)}
    with limit(args.threads):
        found = filter_log(log, observers, args.smooth, **given)
    step, log_z, sd = (found[name][-1].item() for name in ("step", "log_z", "log_z_sd"))
    details = {"quantity": found.attrs["quantity"], "step": step, "out": args.out}
    if "overlap" in found:
        details |= {"skipped": found.attrs["skipped"], "rungs": _rungs(found)}
        lines = _rung_table(details["rungs"])
    else:
        details["observers"] = [each["class"] for each in json.loads(found.attrs["observers"])]
        lines = [*_step_table(found), "", f"Observers: {', '.join(details['observers'])}"]
        if details["observers"] == ["AISObserver", "BridgeObserver"]:
            lines.append("These are the 2011 method's, whose sd is often too narrow.")
    lines += ["", f"Quantity: {details['quantity']}", f"At step {step:,}: {plus_minus(log_z, sd)}"]
    lines += outputs.save_dataset(found, args, "filtered")
    return Result(lines, log_z, sd, json.loads(found.attrs["warnings"]), details)


def _with_observers(path: str, tracking: str | None) -> tuple[Any, "list[logz.Observer] | None"]:
    from logz.io.files import is_logz_file
    from logz.tracking.presets import preset

    if tracking is None:
        return path, None
    if resolved(path).is_file() and not is_logz_file(path):
        raise InputError(f"--tracking is for runs of logz, and {path} is not one.")
    stored = logz.open_run(path)
    return stored, preset(tracking, ladder=bool(stored.sizes.get("ladder_step")))


def _step_table(found: "xr.Dataset") -> list[str]:
    """Show some evenly spaced steps; refined ones, if there are any."""
    steps = found["eval_step" if found.sizes.get("eval_step") else "step"].values
    stride = -(-len(steps) // (_ROWS_SHOWN + 1))
    shown = found[["log_z", "log_z_sd"]].sel(step=steps[::-stride][::-1])
    columns = (shown[name].values for name in ("step", "log_z", "log_z_sd"))
    return table(["step", "log Z", "sd"], zip(*columns, strict=True))


def _rungs(found: "xr.Dataset") -> list[dict[str, Any]]:
    """Return each rung's diagnostics. Its overlap is with the next rung."""
    names = ["rung", "beta", "rung_log_z", "rung_log_z_sd", "samples"]
    names += ["autocorrelation_time", "effective_sample_size"]
    columns = {name.removeprefix("rung_"): found[name].values.tolist() for name in names}
    columns["overlap"] = [*found["overlap"].values.tolist(), None]
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]


def _rung_table(rungs: list[dict[str, Any]]) -> list[str]:
    header = ["rung", "beta", "log Z", "sd", "samples", "autocorr. time", "effective", "overlap"]
    styles = {"beta": ".6g", "autocorrelation_time": ".1f", "effective_sample_size": ",.0f"}
    rows = [
        [
            format(value, styles[name]).replace("nan", "-") if name in styles else value
            for name, value in rung.items()
        ]
        for rung in rungs
    ]
    return table(header, rows)
