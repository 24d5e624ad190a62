"""Score each pair of sites by its coupling, to predict contacts."""

from argparse import ArgumentParser, Namespace

import logz
from logz.cli import options, outputs
from logz.cli.printing import Result, table

_SHOWN = 10


def add_arguments(parser: ArgumentParser) -> None:
    """Add the flags of ``logz contacts``."""
    parser.usage = "%(prog)s MODEL --out FILE.csv [flags]"
    add = parser.add_argument
    add("model", metavar="MODEL", help="a run or a model file")
    outputs.add_output(parser, "i, j and score for each pair, best first, as .csv")
    outputs.add_plot(parser, "the contact map")
    add("--apart", type=int, default=1, metavar="N", help="the least j − i to keep (default: 1)")
    options.add_shared(parser, *options.MODEL_FLAGS)


def run(args: Namespace) -> Result:
    """Score the pairs, and list the best of those that are not neighbours."""
    from logz.analysis.coupling import APART

    outputs.check_output(args, (".csv",))
    model = options.load_model(args, args.model)
    pairs = logz.contacts(model, apart=args.apart)
    far = pairs[pairs["j"] - pairs["i"] >= APART]
    best = (far if len(far) else pairs).head(_SHOWN).to_dict("records")
    lines = [f"The best pairs{f' at least {max(APART, args.apart)} sites apart' * bool(len(far))}:"]
    lines += ["", *table([*pairs], [[*each.values()] for each in best])]
    lines += outputs.save_table(pairs, args, "pairs")
    if args.plot:
        from logz.analysis.maps import CONTACTS_SIZE as SIZE

        lines += outputs.save_plot(args.plot, SIZE, lambda f: logz.plot_contacts(pairs, ax=f.gca()))
    details = {"model": args.model, "count": len(pairs), "best": best, "out": args.out}
    return Result(lines, details=details)
