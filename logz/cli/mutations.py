"""Score every single mutant of a wild type, or a table of its variants."""

from argparse import ArgumentParser, Namespace

import logz
from logz.cli import options, outputs
from logz.cli.printing import Result


def add_arguments(parser: ArgumentParser) -> None:
    """Add the flags of ``logz mutations``."""
    parser.usage = "%(prog)s MODEL --wild-type FILE --out FILE.csv [flags]"
    add = parser.add_argument
    add("model", metavar="MODEL", help="a run or a model file, of an alignment")
    add("--wild-type", metavar="FILE", required=True, help="a FASTA file, or the sequence itself")
    about = "the number of its first letter (default: from its title or the model, or else 1)"
    add("--first-residue", type=int, metavar="N", help=about)
    about = "a table or a list of variants such as L173F:P174A (default: every single mutant)"
    add("--variants", metavar="FILE", help=about)
    outputs.add_output(parser, "the table's own columns and delta_log_likelihood, as .csv")
    outputs.add_plot(parser, "the heat map of the single mutants")
    options.add_shared(parser, *options.MODEL_FLAGS)


def run(args: Namespace) -> Result:
    """Place the wild type, say how, and score its variants."""
    from logz.analysis.variants import read_variants

    outputs.check_output(args, (".csv",))
    model = options.load_model(args, args.model)
    variants = None if args.variants is None else read_variants(args.variants, as_text=True)
    scan = logz.mutations(model, args.wild_type, variants, first_residue=args.first_residue)
    count, unscored = len(scan), scan.attrs["unscored"]
    lines = [scan.attrs["placement"], f"As a row of the alignment: {scan.attrs['row']}"]
    lines += [f"Scored {count - unscored:,} of {count:,} variants."]
    if unscored:
        lines[-1] += f" With a residue or a letter outside the model: {unscored:,}."
    lines += outputs.save_table(scan, args, "variants")
    if args.plot:
        from logz.analysis.maps import MUTATIONS_SIZE as SIZE

        lines += outputs.save_plot(args.plot, SIZE, lambda f: logz.plot_mutations(scan, ax=f.gca()))
    return Result(
        lines, details={"model": args.model, "count": count, **scan.attrs, "out": args.out}
    )
