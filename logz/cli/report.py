"""Write one self-contained HTML page about a run, a tracker, a sweep or an evaluation."""

import json
import warnings
from argparse import ArgumentParser, Namespace

import logz
from logz.cli import options, outputs, sources
from logz.cli.printing import Result
from logz.diagnostics import InputError
from logz.io.paths import expanded


def add_arguments(parser: ArgumentParser) -> None:
    """Add the flags of ``logz report``."""
    parser.usage = "%(prog)s RUN [flags]"
    about = (
        "the folder of a run or a sweep, or a .nc file that logz wrote; a run may be in progress"
    )
    parser.add_argument("run", metavar="RUN", help=about)
    about = "the page; it replaces an earlier report (default: RUN/report.html, or NAME.html)"
    outputs.add_output(parser, about)
    add = parser.add_argument
    add("--data", metavar="DATA", help="the training data (default: those of logz train)")
    add("--valid", metavar="FILE", help="held-out rows, to set the model's samples against")
    options.add_shared(parser, "shape")
    options.add_data_flags(parser)


def run(args: Namespace) -> Result:
    """Write the page. Its figures are the recommended model's, or else the last step's."""
    import numpy as np

    from logz.analysis.page import is_report
    from logz.analysis.report import default_page, opened_for_report
    from logz.io.models.datasets import model_variables
    from logz.io.store.folder import folder_of
    from logz.models.families import visible_of

    source = expanded(args.run)
    if not source.exists():
        raise InputError(f"{source} does not exist.")
    if args.out is None:
        args.out = str(default_page(source))
    args.overwrite = args.overwrite or is_report(expanded(args.out))
    outputs.check_output(args, (".html", ".htm"))
    shown, rows, valid = opened_for_report(source)[0], None, None
    arrays = [shown[name] for name in model_variables(shown) if shown[name].dtype.kind == "f"]
    if arrays and all(np.isfinite(each).all() for each in arrays):
        with warnings.catch_warnings(action="ignore"):  # the page says if it is unfinished
            model = logz.load_model(shown)
        rows, valid = sources.rows_of(args, folder_of(source) or source, visible_of(model))
    elif args.data is not None:
        raise InputError(f"{source} holds no model to set against --data.")
    given = {"rows": rows, "valid": valid, "overwrite": args.overwrite, "shape": args.shape}
    logz.report(source, args.target, **given)

    result = Result([f"Saved {args.out}"], details={"out": args.out})
    result.warnings = json.loads(shown.attrs.get("warnings", "[]"))
    if "best_log_z" in shown:
        result.log_z, result.log_z_sd = shown["best_log_z"].item(), shown["best_log_z_sd"].item()
    elif "step" in shown.dims:
        result.log_z, result.log_z_sd = shown["log_z"][-1].item(), shown["log_z_sd"][-1].item()
    return result
