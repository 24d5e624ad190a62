"""Rows for a trained model: with the text that names them, or with values left out."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from logz.diagnostics import InputError
from logz.io.data.cells import Cells
from logz.io.data.fasta import Alignment
from logz.io.data.load import finish, read_cells
from logz.io.data.options import Options
from logz.io.parsing.table_cells import WORDS
from logz.rows.columns import ALPHABETS, Names


class Scored(NamedTuple):
    """The split of a file that is to be scored."""

    name: str
    rows: np.ndarray
    ids: pd.DataFrame  # the file's other columns, or an alignment's titles
    guide: np.ndarray  # the training rows, if the file has them too


def load_scored(
    path: str, split: str | None, columns: Names | None, given: dict[str, Any]
) -> Scored:
    """Read `split`; or else a file's test rows, its validation rows, or its only ones."""
    options = Options(**given, keep_ids=True)
    found = read_cells(path, options, columns, split, every=split is None)
    role = next(each for each in ("test", "valid", "train") if each in found)
    ids = _ids(found[role])
    rows = finish(found, options)
    return Scored(split or ("data" if role == "train" else role), rows[role], ids, rows["train"])


def load_partial(
    path: str, columns: Names | None, given: dict[str, Any]
) -> tuple[Any, pd.DataFrame]:
    """Read rows with NaN or None for what is missing (?, X or N in an alignment), and their ids."""
    options, unknown = Options(**given, keep_ids=True), ""
    if options.grey:
        raise InputError("Rows with missing values must be binary already, not grey levels.")
    if isinstance(alphabet := options.model_alphabet, str):
        letters = ALPHABETS.get(str(options.alphabet).lower(), options.alphabet or alphabet)
        unknown = "".join(each for each in "?XN" if each not in letters)
        options = replace(options, alphabet=letters + unknown)
    found = read_cells(path, options, columns)["train"]
    if isinstance(found, Alignment):
        labels = [None if each in unknown else each for each in found.rows.alphabet]
        return np.array(labels, object)[found.rows], _ids(found)
    if not isinstance(found, Cells):
        raise InputError(f"{path} is libsvm, which cannot leave a value out. Use a table.")
    table = pd.DataFrame(found.values, columns=found.columns.names)
    if found.values.dtype == object:
        states = {label for site in alphabet or () for label in site}
        missing = {"", *(word for word, value in WORDS.items() if np.isnan(value))}
        table = table.map(lambda c: None if c not in states and str(c).lower() in missing else c)
    elif options.width and table.shape[1] < options.width <= table.shape[1] + found.blank:
        table = table.reindex(columns=range(options.width))
    return table, _ids(found)


def _ids(source: Any) -> pd.DataFrame:
    if isinstance(source, Alignment):
        return pd.DataFrame({"id": source.titles})
    if isinstance(source, Cells) and source.ids is not None:
        return pd.DataFrame(source.ids, columns=[*source.columns.others.values()])
    return pd.DataFrame()
