"""Read an alignment in FASTA, A2M or A3M, and write one."""

import re
import warnings
from collections.abc import Iterable
from itertools import chain, dropwhile
from statistics import mode
from typing import Any, NamedTuple

import numpy as np

from logz.diagnostics import InputError, option, passing
from logz.rows import check_size
from logz.rows.columns import ALPHABETS, remembered

_NUCLEIC = 0.9  # of the letters are ACGTUN in nucleic acids; in proteins, about a third
_INSERTED = re.compile(r"[a-z.]")
_GAP = "-"


class Alignment(NamedTuple):
    """The numbers of the letters, with their alphabet; and each sequence's title."""

    rows: Any
    titles: tuple[str, ...]


def is_fasta(lines: list[str]) -> bool:
    """Say whether the first lines of a file are those of FASTA."""
    return next(dropwhile(_is_comment, lines), "").lstrip().startswith(">")


def parse_fasta(blocks: Iterable[list[str]], name: str, alphabet: str | None) -> Alignment:
    """Read an alignment, and note all that was changed."""
    from Bio.SeqIO.FastaIO import SimpleFastaParser

    lines = (line.strip() + "\n" for line in chain.from_iterable(blocks) if not _is_comment(line))
    titles, texts = zip(*SimpleFastaParser(lines), strict=True)
    notes, sequences = [], [text.replace("\t", "").removesuffix("*") for text in texts]
    if len({*map(len, sequences)}) > 1:
        matched = [_INSERTED.sub("", each) for each in sequences]
        if len({*map(len, matched)}) > 1 or not matched[0]:
            raise _unaligned(titles, sequences, name)
        count = sum(map(len, sequences)) - sum(map(len, matched))
        notes, sequences = (
            [f"{count:,} inserted letters and dots were left out, as in A3M"],
            matched,
        )
    if not sequences[0]:
        raise InputError(f"{name} has names, but no sequences.")
    check_size(len(sequences) * len(sequences[0]), name)
    cells = np.frombuffer("".join(sequences).encode("ascii", "replace"), np.uint8)
    counts = {chr(byte): n for byte, n in enumerate(np.bincount(cells).tolist()) if n}
    letters = _letters(alphabet) if alphabet is not None else _recognised(counts)
    numbers = np.zeros(256, np.uint8)
    changed: dict[str, dict[str, int]] = {}
    for found, count in counts.items():
        letter, how = _read_as(found, letters)
        if letter not in letters:
            row, site = divmod(int((cells == ord(found)).argmax()), len(sequences[0]))
            raise InputError(
                f"{name}: sequence {row + 1} ({titles[row][:40]!r}) has {sequences[row][site]!r} "
                f"at site {site + 1}, which is not in the alphabet {letters}. Mend it, or pass "
                f"{passing('alphabet', 'LETTERS')}."
            )
        numbers[ord(found)] = letters.index(letter)
        changed.setdefault(how, {})[found] = count
    for how, each in changed.items():
        notes += [f"{sum(each.values()):,} {how.format(', '.join(each))}"] if how else []
    if notes:
        warnings.warn(f"{name}: {'; '.join(notes)}.", stacklevel=2)
    rows = numbers[cells].reshape(len(sequences), -1)
    return Alignment(remembered(rows, None, False, letters), titles)


def _is_comment(line: str) -> bool:
    return line.lstrip()[:1] in ("", ";", "#")


def _letters(alphabet: object) -> str:
    letters = ALPHABETS.get(alphabet.lower(), alphabet) if isinstance(alphabet, str) else ""
    if not (1 < len(letters) == len({*letters}) and letters.isascii()):
        raise InputError(
            f"{option('alphabet')} must be {', '.join(ALPHABETS)} or distinct letters, "
            f"not {alphabet!r}."
        )
    return letters


def _recognised(counts: dict[str, int]) -> str:
    def total(letters: str) -> int:
        return sum(count for found, count in counts.items() if found.upper() in letters)

    if total("ACGTUN") < _NUCLEIC * sum(n for found, n in counts.items() if found.isalpha()):
        return ALPHABETS["protein"]
    return ALPHABETS["rna" if total("U") > total("T") else "dna"]


def _read_as(found: str, letters: str) -> tuple[str, str]:
    """Return the letter that a character is read as, and words for the change, if it is one."""
    if found in letters:
        return found, ""
    if found.upper() in letters:
        return found.upper(), "lower-case letters were read as capitals"
    if found in ".~":
        return _GAP, "of {} were read as gaps"
    if found.upper() in "TU" and letters in (ALPHABETS["dna"], ALPHABETS["rna"]):
        return letters[-1], f"of {{}} were read as {letters[-1]}"
    return (
        _GAP if found.isalpha() or found == "*" else found,
        "unknown letters ({}) were read as gaps",
    )


def _unaligned(titles: tuple[str, ...], sequences: list[str], name: str) -> InputError:
    usual = mode(map(len, sequences))
    row = next(n for n, each in enumerate(sequences) if len(each) != usual)
    return InputError(
        f"{name} is not an alignment: sequence {row + 1} ({titles[row][:40]!r}) has "
        f"{len(sequences[row]):,} sites, and most have {usual:,}. Align them, or mend that one."
    )
