"""Divide a file into training, validation and test rows, keeping near-duplicates together."""

from argparse import ArgumentParser, Namespace

from logz.checks import VISIBLE
from logz.cli import options, outputs
from logz.cli.printing import Result, table
from logz.diagnostics import InputError
from logz.io.disk import write_file
from logz.io.paths import expanded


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
    options.add_shared(parser, "seed")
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
    ending, found = ".fasta" if is_alignment(rows) else ".csv", {}
    names = {n: str(expanded(args.out) / f"{ROLES[n]}{ending}") for n in np.unique(roles)}
    paths = {n: outputs.checked(name, "--out", [ending], args) for n, name in names.items()}
    for number, path in paths.items():
        kept = roles == number
        ids = data.ids[kept].reset_index(drop=True) if data.ids.size else data.ids
        write_file(path, outputs.as_text(rows[kept], ids, visible, ending))
        sizes = {"rows": int(kept.sum()), "clusters": len({*clusters[kept]})}
        found[ROLES[number]] = sizes | {"file": names[number]}
    cells = [[role, *each.values()] for role, each in found.items()]
    return Result(table(["split", "rows", "clusters", "file"], cells), details=found)
