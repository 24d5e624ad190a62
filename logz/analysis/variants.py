"""Read a wild type, a table of variants, and the substitutions that a variant names."""

import csv
import io
import os
import re
import warnings
from typing import Any, NamedTuple

import pandas as pd

from logz.diagnostics import InputError
from logz.io.parsing.contents import line_blocks, open_contents

_ONE = re.compile(r"(?:p\.)?([A-Z][a-z]{2}|[A-Za-z])(-?\d{1,9})(del|[A-Z][a-z]{2}|[A-Za-z*=_-])")
_BETWEEN = re.compile(r"^p\.\[|\]$|[\s:,;/+]+")
_UNCHANGED = re.compile(r"_?wt|wild[ _-]?type|p\.\(?=\)?|_sy", re.IGNORECASE)
_HEADING = re.compile(r"(variant|mutant|mutation)s?", re.IGNORECASE)
_RANGE = re.compile(r"\S*/(\d{1,9})-\d+(\s|$)")  # as in YAP1_HUMAN/170-203
_SEQUENCE = re.compile(r"[A-Za-z.*-]+")


class Substitution(NamedTuple):
    """One change, such as L173F."""

    old: str
    residue: int
    new: str


def substitutions(variant: str) -> list[Substitution] | None:
    """Return the changes that a text names, or None if it is no variant."""
    if _UNCHANGED.fullmatch(variant := variant.strip()):
        return []
    found = [_ONE.fullmatch(part) for part in _BETWEEN.split(variant) if part]
    changes = [Substitution(_letter(m[1]), int(m[2]), _letter(m[3], m[1])) for m in found if m]
    return changes if found and len(changes) == len(found) else None


def _letter(name: str, old: str = "") -> str:
    if len(name := {"=": old, "del": "-", "Del": "-", "Ter": "*"}.get(name, name)) == 1:
        return name
    from Bio.SeqUtils import seq1

    return seq1(name)


def read_wild_type(given: Any) -> tuple[str, int | None]:
    """Return a sequence as it is written, and any first residue's number that its title has."""
    title, name = "", "The wild type"
    if isinstance(given, os.PathLike) or (isinstance(given, str) and os.path.exists(given)):
        lines = [line.strip() for line in _lines(given) if line.strip()[:1] not in ("", ";", "#")]
        titles, name = [n for n, line in enumerate(lines) if line[0] == ">"], str(given)
        if len(titles) > 1:
            warnings.warn(
                f"{name} has several sequences. The first is the wild type.", stacklevel=3
            )
        if titles:
            title, lines = lines[titles[0]], lines[titles[0] + 1 : [*titles, None][1]]
        given = "".join(lines)
    elif not isinstance(given, str):
        raise InputError(f"wild_type must be a sequence or a FASTA file, not {given!r:.60}.")
    elif re.search(r"[/\\]|\.(fa|fasta|faa|fna|fas|txt|a2m|a3m|seq)$", given):
        raise InputError(f"{given} does not exist.")
    if not _SEQUENCE.fullmatch(sequence := "".join(given.split()).removesuffix("*")):
        raise InputError(f"{name} is not one sequence of letters: {sequence[:40]!r}.")
    found = _RANGE.match(title)
    return sequence, int(found[1]) if found else None


def read_variants(path: str | os.PathLike[str], as_text: bool = False) -> pd.DataFrame:
    """Read a table whose header is the line above its first variant. A bare list needs none."""
    lines = [line for line in _lines(path) if line.strip(' \t,;"') and line.lstrip()[0] != "#"]
    options = {mark: _table(lines, mark) for mark in "\t,; "}
    # The right separator gives a column of variants, and rows of one length.
    mark, (header, rows) = max(options.items(), key=lambda each: _fitness(*each[1]))
    if not rows:
        raise InputError(f"{path} has no column of variants, such as L173F or L173F:P174A.")
    if not header:
        if len(rows[0]) > 1 and not all(substitutions(cell) for row in rows for cell in row):
            raise InputError(f"{path} has several columns, but no header. Add a line of names.")
        header, rows = ["variant"], [[mark.join(row)] for row in rows]
    if odd := next((row for row in rows if any(row[len(header) :])), None):
        raise InputError(
            f"{path}: the line {mark.join(odd)[:60]!r} has {len(odd)} cells, but the header has "
            f"{len(header)}. Put quotes around a cell that holds {mark!r}."
        )
    table = pd.DataFrame(
        [(row + [""] * len(header))[: len(header)] for row in rows], columns=header
    )
    if as_text:
        return table
    decimal = "," if mark != "," and table.stack().str.fullmatch(r"-?\d+,\d+").any() else "."
    return pd.read_csv(io.StringIO(table.to_csv(index=False)), decimal=decimal)


def _table(lines: list[str], mark: str) -> tuple[list[str], list[list[str]]]:
    """Return the header, if there is one, and the rows from the first that has a variant."""
    try:
        rows = [*csv.reader(lines, delimiter=mark, skipinitialspace=True)]
    except csv.Error:
        return [], []
    rows = [[cell.strip() for cell in row] for row in rows]
    start = next((n for n, row in enumerate(rows) if any(map(substitutions, row))), len(rows))
    while start and any(map(_UNCHANGED.fullmatch, rows[start - 1])):
        if start == 1 and len(rows[0]) > 1:  # the heading of a column of wild-type letters
            break
        start -= 1
    header = rows[start - 1] if 0 < start < len(rows) else []
    while header and not header[-1]:
        header.pop()
    return header, rows[start:]


def _fitness(header: list[str], rows: list[list[str]]) -> tuple[bool, float, int]:
    even = sum(len(row) >= len(header) and not any(row[len(header) or 1 :]) for row in rows)
    return bool(rows), even / max(len(rows), 1), len(header)


def variant_column(table: pd.DataFrame) -> pd.Series:
    """Return the column that holds the variants: by its heading, or else by its cells."""
    columns = [table.iloc[:, n].astype("string").fillna("") for n in range(table.shape[1])]
    columns = [each for each in columns if any(map(substitutions, each))] or columns[:1]
    named = [each for each in columns if _HEADING.fullmatch(str(each.name).strip())]
    if len(columns := named or columns) != 1:
        raise InputError(
            f"The table must have one column of variants, but has {len(columns)}. Head the one "
            "that is meant 'variant'."
        )
    return columns[0]


def _lines(path: str | os.PathLike[str]) -> list[str]:
    with open_contents(path) as file:
        return [line for block in line_blocks(file, str(path)) for line in block]
