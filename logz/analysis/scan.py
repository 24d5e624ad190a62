"""Mutations: the change in log-likelihood from a wild type to each of its variants."""

import os
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import pandas as pd

from logz.analysis.placement import letter_of, place, residues_of
from logz.analysis.typical import GAP, discrete_model, state_counts, typical_rows
from logz.analysis.variants import (
    Substitution,
    read_variants,
    read_wild_type,
    substitutions,
    variant_column,
)
from logz.checks import whole
from logz.diagnostics import InputError, option
from logz.estimators.given import ModelLike
from logz.estimators.scoring import behind
from logz.models.base import Model
from logz.models.families import family_of

SCORE = "delta_log_likelihood"
_BLOCK = 4096  # variants at a time


def mutations(
    model: ModelLike, wild_type: Any, variants: Any = None, *, first_residue: int | None = None
) -> pd.DataFrame:
    """Score variants of a wild type by ``log q(variant) − log q(wild type)``, which needs no Z.

    Parameters
    ----------
    model : Pairwise, RBM, run or path
        A model of an alignment.
    wild_type : str or path-like
        A sequence, or a FASTA file. It may be longer than the model, or lack some of its sites. It
        is placed by its own gaps if it is a row of the alignment, or else by the model's positions
        if it has any, or else by alignment to the model's frequencies.
    variants : DataFrame, list of str or path, optional
        Such as ``L173F`` or ``L173F:P174A``. A table keeps its other columns. The default is every
        single substitution of each residue that the model has.
    first_residue : int, optional
        The number of the wild type's first letter. The default is that of a title such as
        ``>YAP1/170-203``, or of the model's positions, or else 1.

    Returns
    -------
    pandas.DataFrame
        With the column ``delta_log_likelihood``, in nats. It is NaN for a variant that changes a
        residue outside the model, or to a letter that the model lacks. Of its ``attrs``,
        ``unscored`` counts those variants, ``placement`` says how the wild type was placed, and
        ``row`` is what that made of it.

    Raises
    ------
    InputError
        If the wild type does not align, or a variant's first letter is not the wild type's.
    """
    placed = _Placed(discrete_model(model, "Mutations"), wild_type, first_residue)
    if variants is None:
        table = pd.DataFrame(
            placed.singles(), columns=["variant", "residue", "wild_type", "mutant"]
        )
    else:
        table = _as_table(variants)
    changes = _parsed(variant_column(table), placed)
    scores = pd.DataFrame({SCORE: placed.scores(changes)}, table.index)
    table = behind(table, scores)
    table.attrs = {
        "placement": placed.words,
        "row": "".join(placed.alphabet[n] for n in placed.row),
        "unscored": int(scores[SCORE].isna().sum()),
    }
    return table


class _Placed:
    """A wild type as a row of a model."""

    def __init__(self, model: Model, wild_type: Any, first: int | None) -> None:
        self._model, self._family = model, family_of(model)
        if not isinstance(alphabet := self._family.visible(model).units.alphabet, str):
            raise InputError(
                "Mutations need a model whose states are letters. Train it on an alignment, or "
                "give it an alphabet."
            )
        written, titled = read_wild_type(wild_type)
        first = titled if first is None else whole(first, "first_residue", -(10**9), 10**9)
        residues, how, own_first = place(model, written, alphabet, first)
        self.alphabet, self.letters = alphabet, residues_of(written, alphabet)
        self.first = own_first if first is None else first
        row = np.array([alphabet.find(self.letters[n]) if n >= 0 else -1 for n in residues])
        if not (known := row >= 0).any():
            raise InputError(f"No letter of the wild type is in the model's alphabet, {alphabet}.")
        self.sites = {self.first + int(residues[n]): int(n) for n in np.flatnonzero(known)}
        self.row = np.where(known, row, 0 if known.all() else self._filling()).astype(np.uint8)

        self.words = (
            f"The wild type was placed {how}: residues {min(self.sites)} to {max(self.sites)} fill "
            f"{known.sum():,} of the model's {len(row):,} sites."
        )
        numbers = range(self.first, self.first + len(self.letters))
        if outside := [number for number in numbers if number not in self.sites]:
            self.words += f" Outside the model: residues {_ranges(outside)}."
        if not known.all():
            filling = "gaps" if GAP in alphabet else "the model's commonest letters"
            self.words += (
                f" It lacks sites {_ranges(np.flatnonzero(~known) + 1)}, which got {filling}."
            )

    def _filling(self) -> Any:
        if GAP in self.alphabet:
            return self.alphabet.index(GAP)
        return state_counts(typical_rows(self._model), len(self.alphabet)).argmax(axis=1)

    def letter(self, residue: int) -> str | None:
        """Return the wild type's letter at a residue, if it reaches there."""
        return self.letters[at] if 0 <= (at := residue - self.first) < len(self.letters) else None

    def singles(self) -> Iterator[tuple[str, int, Any, str]]:
        """Yield each substitution of one residue: its name, and its three parts."""
        for residue in self.sites:
            for new in self.alphabet:
                if new not in (GAP, old := self.letter(residue)):
                    yield f"{old}{residue}{new}", residue, old, new

    def scores(self, variants: list[list[Substitution] | None]) -> np.ndarray:
        """Return each variant's change in log q, or NaN."""
        found = np.full(len(variants), np.nan)
        inside = [
            number
            for number, changes in enumerate(variants)
            if changes is not None
            and all(c.residue in self.sites and c.new in self.alphabet for c in changes)
        ]
        if np.isinf(own := self._family.log_q(self._model, self.row[None])[0]):
            raise InputError(f"The model forbids the wild type. {self.words}")
        for start in range(0, len(inside), _BLOCK):
            rows = np.tile(self.row, (len(block := inside[start : start + _BLOCK]), 1))
            for row, number in zip(rows, block, strict=True):
                for _, residue, new in variants[number] or ():
                    row[self.sites[residue]] = self.alphabet.index(new)
            changed = (rows != self.row).any(axis=1)
            found[block] = np.where(changed, self._family.log_q(self._model, rows) - own, 0)
        return found


def _as_table(variants: Any) -> pd.DataFrame:
    if isinstance(variants, str) and not os.path.exists(variants) and substitutions(variants):
        variants = [variants]
    if isinstance(variants, str | os.PathLike):
        return read_variants(variants)
    if isinstance(variants, pd.Series):
        variants = variants.to_frame(variants.name or "variant")
    elif isinstance(variants, Iterable) and not isinstance(variants, pd.DataFrame | dict):
        variants = pd.DataFrame({"variant": [*variants]})
    if not (isinstance(variants, pd.DataFrame) and variants.size):
        raise InputError(
            f"variants must be a table, a list or a file of some, not {variants!r:.60}."
        )
    return variants


def _parsed(texts: pd.Series, placed: _Placed) -> list[list[Substitution] | None]:
    """Return each variant's changes, or None for an empty cell. Refuse any that cannot be right."""
    variants: list[list[Substitution] | None] = []
    for number, text in enumerate(texts, 1):
        if (changes := substitutions(text)) is None and text.strip():
            raise InputError(
                f"Variant {number:,}, {text[:40]!r}, is not like L173F or L173F:P174A."
            )
        if changes and len({each.residue for each in changes}) < len(changes):
            raise InputError(f"Variant {number:,}, {text[:40]!r}, changes one residue twice.")
        spelt = [
            Substitution(letter_of(old, placed.alphabet), residue, letter_of(new, placed.alphabet))
            for old, residue, new in changes or ()
        ]
        variants.append(None if changes is None else spelt)
    named = dict.fromkeys((old, residue) for each in variants for old, residue, _ in each or ())
    if wrong := [(old, n) for old, n in named if placed.letter(n) not in (old, None)]:
        old, residue = wrong[0]
        cause = (
            f"A variant starts with {old}{residue}, but the wild type has {placed.letter(residue)}"
        )
        raise InputError(f"{cause} there. {_remedy([*named], placed)}")
    if named and not any(placed.letter(residue) for _, residue in named):
        raise InputError(f"No variant lies within the wild type. {_remedy([*named], placed)}")
    return variants


def _remedy(named: list[tuple[str, int]], placed: _Placed) -> str:
    """Name any numbering under which all the variants' first letters would agree."""
    letters, numbered = placed.letters, f"Its letters are numbered from {placed.first}."
    firsts = [
        first
        for first in range(
            max(n for _, n in named) - len(letters) + 1, min(n for _, n in named) + 1
        )
        if all(letters[residue - first] == old for old, residue in named)
    ]
    if len(firsts) == 1 and len(named) > 2:
        return f"{numbered} All would agree if {option('first_residue')} were {firsts[0]}."
    return f"{numbered} Check the variants, the wild type and {option('first_residue')}."


def _ranges(numbers: Any) -> str:
    runs = np.split(np.array(numbers), np.flatnonzero(np.diff(numbers) > 1) + 1)
    return ", ".join(f"{run[0]}" + f" to {run[-1]}" * (len(run) > 1) for run in runs)
