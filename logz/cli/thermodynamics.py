"""Give log Z, the mean energy, the entropy and the heat capacity against β."""

import json
import re
import warnings
from argparse import ArgumentParser, ArgumentTypeError, Namespace

import logz
from logz.cli import options, outputs, sources
from logz.cli.printing import Result, table
from logz.diagnostics import plus_minus

_MOST_EVEN = 1000


def add_arguments(parser: ArgumentParser) -> None:
    """Add the flags of ``logz thermodynamics``."""
    parser.usage = "%(prog)s MODEL --betas X [X ...] [flags]"
    add = parser.add_argument
    add("model", metavar="MODEL", help="a run or a model file")
    about = "inverse temperatures, where the model is at 1; 0.2:0.7:11 is 11 evenly spaced ones"
    add("--betas", type=_betas, nargs="+", required=True, metavar="X", help=about)
    outputs.add_output(parser, "save the curves, as .csv or .nc")
    outputs.add_plot(parser, "the four curves")
    add("--data", metavar="DATA", help="training rows, to guide the samplers; a run has its own")
    add("--budget", type=int, metavar="N", help="sweeps (default: to 0.8%% of a heat capacity)")
    options.add_shared(parser, *options.MODEL_FLAGS, "seed", "threads")
    options.add_data_flags(parser)


def run(args: Namespace) -> Result:
    """Anneal, and tabulate the curves."""
    from logz.estimators.thermodynamics import QUANTITIES
    from logz.models.families import visible_of

    outputs.check_output(args, outputs.DATASET_SUFFIXES)
    model = options.load_model(args, args.model)
    visible = visible_of(model)
    rows = sources.guide(args, options.read_splits(args, visible).get("train"), visible)
    given = options.picked(args, "budget", "seed", "threads")
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", module=__name__)  # they are the result's too
        curve = logz.thermodynamics(model, [b for some in args.betas for b in some], rows, **given)
    points = curve.to_dataframe().reset_index().to_dict("records")
    cells = [[f"{each['beta']:g}", *(_cell(each, name) for name in QUANTITIES)] for each in points]
    lines = table(["β", "log Z", "energy", "entropy", "heat capacity"], cells)
    lines += outputs.save_dataset(curve, args, "thermodynamics", "beta")
    if args.plot:
        from logz.analysis.temperatures import SIZE

        lines += outputs.save_plot(
            args.plot, SIZE, lambda f: logz.plot_thermodynamics(curve, figure=f)
        )
    details = {"model": args.model, "curve": points, "out": args.out}
    return Result(lines, warnings=json.loads(curve.attrs["warnings"]), details=details)


def _cell(point: dict[str, float], name: str) -> str:
    value, sd = point[name], point[f"{name}_sd"]
    if sd == float("inf"):
        return f"≥ {value:.3f}" if name == "log_z" else f"about {value:.1f}"
    return plus_minus(value, sd)


def _betas(text: str) -> list[float]:
    try:
        if not (even := re.fullmatch(r"([^:]+):([^:]+):(\d+)", text)):
            return [float(part) for part in text.strip(",").split(",")]
        if 2 <= (count := int(even[3])) <= _MOST_EVEN:
            low, high = float(even[1]), float(even[2])
            return [round(low + (high - low) * n / (count - 1), 12) for n in range(count)]
    except ValueError:
        pass
    raise ArgumentTypeError(f"{text!r} is not a number, or LOW:HIGH:COUNT for 2 to {_MOST_EVEN}")
