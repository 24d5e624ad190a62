"""Divide a file into training, validation and test rows, keeping near-duplicates together."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from logz.checks import VISIBLE
from logz.cli import options, outputs
from logz.cli.printing import Result, table
from logz.diagnostics import InputError


def add_arguments(parser: ArgumentParser) -> None:
    """Add the flags of ``logz split``."""
    parser.usage = "%(prog)s DATA --out DIR [flags]"
    add = parser.add_argument
    add("data", metavar="DATA", help="rows or an alignment")
    add("--out", metavar="DIR", required=True, help="for train, valid and test, as FASTA or CSV")
    add("--overwrite", action="store_true", help="replace those files if they exist")
    for role in "valid", "test":
        add(f"--{role}-share", type=float, default=0.1, metavar="X", help="default: 0.1")
    about = "rows that agree in this share of the sites are near (default: 0.8 in an alignment)"
    add("--identity", type=float, metavar="X", help=about)
    add("--visible", choices=VISIBLE, help="the kind of unit (default: binary, or an alignment's)")
    options.add_seed(parser)
    options.add_data_flags(parser)


def run(args: Namespace) -> Result:
    """Split the rows, and write each part with its titles or its other columns."""
    import numpy as np

    from logz.estimators.weighting import is_alignment
    from logz.io.data.scored import load_scored
    from logz.models.visible import Visible
    from logz.rows.columns import names_of
    from logz.rows.units import Units
    from logz.training.splitting import ROLES, roles_of

    data = load_scored(args.data, args.split, None, options.reading(args, None, args.visible))
    if data.name in ROLES[1:] and args.split is None:
        raise InputError(f"{args.data} has splits already. Name the one to divide by --split.")
    rows = data.rows
    roles, clusters = roles_of(rows, args.valid_share, args.test_share, args.identity, args.seed)
    visible = Visible(Units.of(args.visible, rows), rows.shape[1], names_of(rows))
    ending, files = ".fasta" if is_alignment(rows) else ".csv", {}
    for number in np.unique(roles):
        name = str(Path(args.out) / f"{ROLES[number]}{ending}")
        files[number] = file = Namespace(out=name, overwrite=args.overwrite)
        outputs.check_output(file, (ending,), args.data)
    found = {}
    for number, file in files.items():
        ids = data.ids[roles == number].reset_index(drop=True) if data.ids.size else data.ids
        outputs.save(outputs.as_text(rows[roles == number], ids, visible, ending), file)
        kept = clusters[roles == number]
        found[ROLES[number]] = {"rows": len(kept), "clusters": len({*kept}), "file": file.out}
    cells = [[role, *each.values()] for role, each in found.items()]
    return Result(table(["split", "rows", "clusters", "file"], cells), details=found)
