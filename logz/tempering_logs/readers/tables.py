"""Tempering logs as tables: long, with a sample per row, or wide, with a column per β."""

import re
from collections.abc import Hashable, Mapping

import numpy as np
import pandas as pd

from logz.diagnostics import InputError
from logz.io.parsing.table_cells import WORDS
from logz.tempering_logs.readers.alchemlyb import is_u_nk, read_u_nk
from logz.tempering_logs.readers.hints import how_to_name, listed, missing_role, setting
from logz.tempering_logs.readers.ladder import from_grid, from_rows, to_betas
from logz.tempering_logs.readers.options import (
    ALTERNATIVES,
    ROLES,
    SIGNS,
    WIDE,
    Options,
    simplified,
)
from logz.tempering_logs.readers.samples import ChainLog, Where, row_blocks
from logz.tempering_logs.readers.values import numbers

_HEADER = re.compile(
    r"(?P<words>\D*?)"
    r"(?P<number>[+-]?(?:(?:\d+[.,]?\d*|[.,]\d+)(?:e[+-]?\d+)?|inf))"
    r"\s*(?P<kelvin>k?)[)\]]?"
)
_WORDS = ROLES | {
    "temperature": (*ROLES["temperature"], "t", "temp"),
    "energy": ("energy", "e"),
    "log_likelihood": (*ROLES["log_likelihood"], "ll", "lnl", "lnlike"),
}


def read_frame(frame: pd.DataFrame, options: Options, where: Where | None = None) -> ChainLog:
    """Read a long or a wide table, or alchemlyb's; `where` names a row by its position."""
    labels = frame.index
    where = where or (lambda row: f"row {labels[row : row + 1].tolist()[0]!r}")
    if options.axes:
        raise InputError(f"{setting('axes')} is for arrays, but this log is a table. Leave it out")
    if is_u_nk([*labels.names, *frame.columns], options):
        return read_u_nk(frame, options, where)
    if isinstance(frame.columns, pd.MultiIndex):
        raise InputError("the table has several rows of headers. Stack it into a long table")
    if levels := [name for name in labels.names if name is not None and name not in frame]:
        frame = frame.reset_index(levels)
    found = options.find(frame.columns)
    if found.keys() <= {"step", "chain"}:
        return _read_wide(frame, found, options, where)
    columns = {role: frame[name] for role, name in found.items()}
    return read_long(columns, list(frame.columns), options, where)


def needed_columns(names: list[Hashable], options: Options) -> list[int]:
    """Return the places of the columns that `read_frame` could use, or name in a message."""
    found = {} if is_u_nk(names, options) else options.find(names)
    is_long = "step" in found and all(found.keys() & pair for pair in ALTERNATIVES)
    return [place for place, name in enumerate(names) if not is_long or name in found.values()]


def read_long(
    columns: Mapping[str, pd.Series], names: list[Hashable], options: Options, where: Where
) -> ChainLog:
    """Read the columns of a long table, given by role. `names` are all that the log has."""
    value, scale = options.quantities(columns, names)
    if "step" not in columns:
        raise missing_role("step", None, names, options.columns)
    step, ladder, values = (numbers(columns[role], where) for role in ("step", scale, value))
    chain, sign = columns.get("chain"), SIGNS[value]
    if grid := _as_grid(step, ladder, None if chain is None else chain.to_numpy()):
        rows = _reshaped(range(grid[0] * grid[1]), grid)[0]
        width = rows.size
        betas = to_betas(
            _reshaped(ladder, grid)[:1, :, :1], scale, options, lambda _, k, c: where(rows[k, c])
        )
        return from_grid(
            _reshaped(values, grid),
            betas,
            step[::width],
            sign,
            options,
            lambda t, k, c: where(t * width + rows[k, c]),
        )
    betas = to_betas(ladder, scale, options, where)
    return from_rows(step, betas, values, _chain_numbers(chain), sign, options, where)


def _as_grid(
    step: np.ndarray, ladder: np.ndarray, chain: np.ndarray | None
) -> tuple[int, int, bool] | None:
    """Recognise the usual log, in which every step lists the same rungs and chains in one order.

    Return the numbers of rungs and chains, and whether a rung's chains are adjacent.
    """
    head = step[:100_000]
    width = int(np.argmax(head != head[0])) if len(head) else 0
    if width == 0 or len(step) % width or (chain is not None and pd.isna(chain[:width]).any()):
        return None
    steps, keys = step.reshape(-1, width), [key for key in (ladder, chain) if key is not None]
    for rows in row_blocks(*steps.shape):
        starts = steps[rows.start : rows.stop + 1, 0]
        if not ((steps[rows] == steps[rows, :1]).all() and (starts[1:] > starts[:-1]).all()):
            return None
        for key in keys:
            block = key.reshape(-1, width)[rows]
            if pd.isna(block).any() or not (block == key[:width]).all():
                return None
    rungs = len(np.unique(ladder[:width]))
    if width % rungs or (chain is None and width > rungs):
        return None
    for adjacent in True, False:
        grid = rungs, width // rungs, adjacent
        betas = _reshaped(ladder[:width], grid)[0]
        chains = np.zeros((1, 1)) if chain is None else _reshaped(chain[:width], grid)[0]
        alike = (betas == betas[:, :1]).all() and (chains == chains[:1]).all()
        if alike and len(set(chains[0])) == grid[1]:
            return grid
    return None


def _reshaped(column: np.ndarray | range, grid: tuple[int, int, bool]) -> np.ndarray:
    """View a column as steps × rungs × chains."""
    rungs, chains, adjacent = grid
    if adjacent:
        return np.reshape(column, (-1, rungs, chains))
    return np.reshape(column, (-1, chains, rungs)).transpose(0, 2, 1)


def _read_wide(
    frame: pd.DataFrame, found: dict[str, Hashable], options: Options, where: Where
) -> ChainLog:
    _refuse_swaps(frame.drop(columns=list(found.values())))
    places, ladder, roles = _wide_header(list(frame.columns), found, options)
    names = frame.columns[places]
    scale, sign = roles & {"beta", "temperature"}, -1 if "log_likelihood" in roles else 1
    betas = to_betas(ladder, scale.pop(), options, lambda k: f"the top of column {names[k]!r}")
    part = frame.iloc[:, places]
    if all(isinstance(dtype, np.dtype) and dtype.kind == "f" for dtype in part.dtypes):
        values = part.to_numpy()
    else:
        values = np.column_stack([numbers(column, where) for _, column in part.items()])
    _refuse_states(frame, places, ladder, found, options)
    step = numbers(frame[found["step"]], where) if "step" in found else None

    def cell(row: int, column: int, _: int = 0) -> str:
        return f"{where(row)}, column {str(names[column])!r}"

    if (chain := _chain_numbers(frame[found["chain"]] if "chain" in found else None)) is None:
        return from_grid(values[:, :, None], betas[None, :, None], step, sign, options, cell)
    if step is None:
        raise missing_role("step", None, list(frame.columns), options.columns)
    width = len(betas)
    return from_rows(
        np.repeat(step, width),
        np.tile(betas, len(step)),
        values.ravel(),
        np.repeat(chain, width),
        sign,
        options,
        lambda row: cell(*divmod(row, width)),
    )


def _refuse_swaps(cells: pd.DataFrame) -> None:
    """Refuse a table whose every row is a permutation of the numbers of the rungs."""
    if cells.shape[1] < 2 or len(cells) < 2 or any(kind.kind not in "iuf" for kind in cells.dtypes):
        return
    rows = np.sort(cells.iloc[:: len(cells) // 1000 + 1].to_numpy(float), axis=1)
    if any((rows == first + np.arange(cells.shape[1])).all() for first in (0, 1)):
        raise InputError(
            "each row says which replica was at which rung, as LAMMPS's table of swaps does, so "
            "the log has no energies. Join it with the replicas' own logs, into a table of step, "
            "temperature and energy"
        )


def _refuse_states(
    frame: pd.DataFrame, places: list[int], ladder: np.ndarray, found: dict, options: Options
) -> None:
    """Refuse a table whose rows name the column that drew them: it holds reduced potentials."""
    if WIDE in options.columns.values() or len(ladder) < 3:
        return
    for place, (name, column) in enumerate(frame.items()):
        ignored = place not in places and name not in found.values()
        if ignored and column.dtype.kind in "iuf" and set(column.unique()) == set(ladder):
            raise InputError(
                f"the column {str(name)!r} holds the numbers that head the others. If each row is "
                "one sample's reduced potentials, and this is the state that drew it, rename it "
                "'lambda'. If not, remove it"
            )


def _wide_header(
    names: list[Hashable], found: dict[str, Hashable], options: Options
) -> tuple[list[int], np.ndarray, set[str]]:
    """Return the places of the numbered columns, their numbers, and the roles of both."""
    others = {
        place: str(name).strip().lower()
        for place, name in enumerate(names)
        if name not in found.values() and not str(name).startswith("Unnamed: 0")
    }
    matches = {place: m for place, name in others.items() if (m := _HEADER.fullmatch(name))}
    if len(matches) < 2:
        raise missing_role("energy", "log_likelihood", names, options.columns)
    prefixes = {match["words"] for match in matches.values()}
    # Other columns are ignored, unless they may be rungs whose header is mistyped or lost.
    lost = {place for place, name in others.items() if not name or name in WORDS}
    odd = lost | {place for place, name in others.items() if re.search(r"\d", name)}
    strays = [names[place] for place in sorted(odd - matches.keys())]
    if strays or len(prefixes) > 1:
        raise InputError(
            f"the headers of a wide table must be alike, such as 'beta=0.5' and 'beta=1'; got "
            f"{listed(strays or names)}. Rename or remove the odd ones"
        )
    numerals = [match["number"].replace(",", ".") for match in matches.values()]
    ladder, prefix = np.array(numerals, float), prefixes.pop()

    roles = _roles_in(prefix) | {"temperature" for match in matches.values() if match["kelvin"]}
    stated = {role for role, name in options.columns.items() if name == WIDE}
    for pair in map(set, ALTERNATIVES):
        roles = roles - pair | stated & pair if stated & pair else roles
    scales = roles & {"beta", "temperature"}
    if not stated & scales:
        headers = listed([names[place] for place in matches])
        if doubt := _doubt(ladder, numerals, labelled=bool(prefix or found)):
            raise InputError(
                f"the headers {headers} {doubt}. Head each column with its beta or temperature, "
                "as in 'beta=1.0' or 'T=300.0', or make a long table of 'step', 'beta' and 'energy'"
            )
        if (prefix or roles) and len(scales) != 1:
            raise InputError(
                f"the headers {headers} do not say what they are. If their numbers are the betas, "
                f"give {how_to_name(options.columns, 'beta', WIDE)}, or if temperatures, "
                f"{how_to_name(options.columns, 'temperature', WIDE)}. Add "
                "',log_likelihood=*' to it if the cells are log-likelihoods and not energies"
            )
    if options.boltzmann is None and any(match["kelvin"] for match in matches.values()):
        raise InputError(
            f"the temperatures are in kelvin. Give {setting('boltzmann')} in the energy's unit per "
            "kelvin: 0.008314462 for kJ/mol, 0.0019872041 for kcal/mol, or 8.617333e-5 for eV"
        )
    default = "beta" if options.boltzmann is None else "temperature"
    return list(matches), ladder, roles | (scales or {default})


def _roles_in(prefix: str) -> set[str]:
    """Return the roles that a header such as ``log_likelihood_beta_`` mentions."""
    words = {simplified(word) for word in [prefix, *re.split(r"[\W_]+", prefix)]}
    if re.search(r"(neg|minus)[a-z]*l(og|n)?l", simplified(prefix)):
        words = words - set(_WORDS["log_likelihood"]) | {"energy"}
    elif re.search("l(og|n)like", simplified(prefix)):
        words.add("loglikelihood")
    return {role for pair in ALTERNATIVES for role in pair if words & set(_WORDS[role])}


def _doubt(ladder: np.ndarray, numerals: list[str], labelled: bool) -> str | None:
    """Say why the numbers in a header may be something other than a ladder."""
    rises = np.diff(ladder[np.isfinite(ladder)])
    counting = (rises == 1).all() and ladder[0] in (0, 1) and np.isfinite(ladder).all()
    if counting and not any("." in numeral for numeral in numerals):
        return "may count the rungs"
    if not (labelled or (rises > 0).all() or (rises < 0).all()):
        return "may be a row of samples"
    return None


def _chain_numbers(chain: pd.Series | None) -> np.ndarray | None:
    """Return a number from 0 for each label, and -1 for a blank."""
    return None if chain is None else pd.factorize(chain)[0]
