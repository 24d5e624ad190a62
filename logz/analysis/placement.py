"""Place a wild type in a model: find the residue that stands at each site."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from logz.analysis.typical import GAP, state_counts, typical_rows
from logz.diagnostics import InputError
from logz.models.base import Model
from logz.models.families import family_of

_LIKE_TARGET = 0.8  # the share of letters that must agree, for the model's positions to be used
_PRIOR = 0.03  # of each site's frequencies is the overall composition, so that none is 0
_INSERTION, _DELETION = (-5.0, -0.5), (-2.0, 0.5)  # nats for the first letter, and for each other
_RAREST_GAP, _GAP_WEIGHT = 0.003, 0.5  # a skipped site also costs this much of its log frequency
_CLEAR = 8.0  # nats by which an alignment must beat a wild type that fits as it is


class Placement(NamedTuple):
    """The index of the residue at each site, or −1; and the model's number for the first."""

    residues: np.ndarray
    how: str
    first: int = 1


def place(model: Model, written: str, alphabet: str, first: int | None) -> Placement:
    """Use the wild type's own gaps if it has any, or else the model's positions, or else align."""
    family = family_of(model)
    sites, letters = family.visible(model).width, residues_of(written, alphabet)
    columns = [each for each in written if each != "." and (each in alphabet or not each.islower())]
    if len(columns) == sites and (len(written) > sites or GAP in written):
        is_letter = np.array([each not in (GAP, ".") for each in written])
        is_column = np.array([each in columns for each in written])
        return Placement(np.where(is_letter, is_letter.cumsum() - 1, -1)[is_column], "as written")
    positions, target = family.residues(model)
    if positions and target and (found := _by_positions(letters, positions, target, first)):
        return found
    return _by_alignment(letters, alphabet, typical_rows(model))


def residues_of(written: str, alphabet: str) -> str:
    """Return a sequence without its gaps, in the model's letters as far as they go."""
    return "".join(letter_of(each, alphabet) for each in written if each not in (GAP, "."))


def letter_of(letter: str, alphabet: str) -> str:
    """Return a letter as the model spells it: perhaps as a capital, or with U for T."""
    letter = letter if letter in alphabet else letter.upper()
    nucleic = {*alphabet} <= {GAP, *"ACGTU"} and letter in "TU"
    return next((each for each in "TU" if nucleic and each in alphabet), letter)


def _by_positions(
    letters: str, positions: Sequence[int], target: str, first: int | None
) -> Placement | None:
    """Slide the model's positions along the wild type, to where its target's letters are."""
    own, wanted = np.array([*letters, ""]), np.array([*target.upper()])
    numbers = np.array(positions)

    def residues(start: int) -> np.ndarray:
        return np.where((numbers >= start) & (numbers < start + len(letters)), numbers - start, -1)

    starts = [first or 1, *range(numbers.min() - len(letters) + 1, numbers.max() + 1)]
    start = max(starts, key=lambda each: (own[residues(each)] == wanted).sum())
    placed = (found := residues(start)) >= 0
    differs = (own[found] != wanted)[placed]
    # An insertion or a deletion puts the letters beyond it out of step, so that neighbours differ.
    if differs.mean() > 1 - _LIKE_TARGET or (differs[1:] & differs[:-1]).any():
        return None
    if 2 * placed.sum() < len(positions):
        return None
    return Placement(found, "by the model's own positions", start)


def _by_alignment(letters: str, alphabet: str, rows: np.ndarray) -> Placement:
    """Align to the frequencies of the model's samples, as to a profile.

    A letter a at site i scores ``log f_i(a) − log f(a)``, against the overall composition. The wild
    type's ends are free. Every site is matched or skipped, so its own cost of being skipped can be
    taken from its scores, which leaves the aligner uniform gap costs.
    """
    from Bio.Align import PairwiseAligner
    from Bio.Align.substitution_matrices import Array

    (count, sites), states = rows.shape, len(alphabet)
    counts = state_counts(rows, states)
    is_gap = np.array([*alphabet]) == GAP
    gaps, counts = counts @ is_gap / count, counts * ~is_gap
    overall = (counts.sum(axis=0) + 1) / (counts.sum() + states)
    odds = (1 - _PRIOR) * (counts + overall) / (counts.sum(axis=1)[:, None] + 1) / overall + _PRIOR
    scores = np.pad(np.log(odds * (1 - gaps[:, None] + _RAREST_GAP)), [(0, 0), (0, 1)])
    skipped = _GAP_WEIGHT * np.log(gaps + _RAREST_GAP)

    # The aligner's symbols are the sites, then the letters, and last any unknown letter.
    symbols = "".join(chr(0x100 + n) for n in range(sites + states + 1))
    codes = [alphabet.find(letter) % (states + 1) for letter in letters]
    matrix = np.zeros((len(symbols), len(symbols)))
    matrix[:sites, sites:] = scores - skipped[:, None]
    aligner = PairwiseAligner(mode="global", substitution_matrix=Array(symbols, 2, matrix))
    aligner.open_gap_score, aligner.extend_gap_score = _INSERTION
    aligner.open_deletion_score, aligner.extend_deletion_score = _DELETION
    aligner.end_insertion_score = 0
    best = aligner.align(symbols[:sites], "".join(symbols[sites + code] for code in codes))[0]
    score, (site, residue) = best.score + skipped.sum(), best.indices
    if len(letters) == sites and score < scores[np.arange(sites), codes].sum() + _CLEAR:
        return Placement(np.arange(sites), "site by site")
    if score < math.log(abs(len(letters) - sites) + 1):
        raise InputError(
            f"The wild type's {len(letters):,} letters do not align to the model's {sites:,} "
            "sites. If it is of this family, give it as its row of the alignment, with - for each "
            "site that it lacks and lower case for letters that the model lacks."
        )
    return Placement(residue[site >= 0], "by alignment to the model's frequencies")
