"""From the records of an alignment to rows: choose its match columns, and number its letters."""

import re
import warnings
from statistics import mode

import numpy as np
import pandas as pd

from logz.diagnostics import InputError, passing
from logz.io.data.cells import Cells, Columns
from logz.io.data.options import Options
from logz.io.data.sequences import Records
from logz.rows import check_size
from logz.rows.columns import ALPHABETS
from logz.rows.labels import kind_of

_GAP = "-"
_NUCLEOTIDES = "ACGTUN"
_NUCLEIC_SHARE = 0.9  # of the letters in nucleic acids are those; in proteins, about a third
_FEW_LETTERS = 12  # so few could be a peptide of A, C, G and T
_AMBIGUOUS = {"dna": "NRYSWKMBDHVX", "rna": "NRYSWKMBDHVX", "protein": "XBZJUO*"}  # IUPAC's codes


def read_alignment(records: Records, name: str, options: Options) -> Cells:
    """Return the numbers of the letters in the match columns, and note what was changed."""
    letters = options.alphabet or options.letters
    sequences = records.sequences
    if "*" not in (letters or "") and not _are_symbols("".join(sequences[:20])):
        sequences = _without_stops(sequences)
    if not any(sequences):
        raise InputError(f"{name} has no sequences.")
    sequences, notes = _match_columns(records._replace(sequences=sequences), name, letters, options)
    characters = _as_bytes(sequences, name)
    counts = np.zeros(256, int)
    for part in np.array_split(characters.ravel(), characters.size // 2**20 + 1):
        counts += np.bincount(part, minlength=256)  # which widens its input to 8 bytes
    found = {chr(byte): count for byte, count in enumerate(counts.tolist()) if count}
    if letters is None:
        letters = _recognised(found)
    elif options.alphabet is None:
        _refuse_other_kind(found, letters, name)

    numbers, is_missing = np.zeros(256, np.uint8), np.zeros(256, bool)
    changed: dict[str, dict[str, int]] = {}
    for character, count in found.items():
        letter, how = _read_as(character, letters, options.partial)
        if letter is None:
            is_missing[ord(character)] = True
        elif letter in letters:
            numbers[ord(character)] = letters.index(letter)
            changed.setdefault(how, {})[character] = count
        else:
            row, site = divmod(int((characters == ord(character)).argmax()), characters.shape[1])
            other = f"pass {passing('alphabet', 'LETTERS')}"
            raise InputError(
                f"{name}: {_called(records, row)} has {sequences[row][site]!r} at site {site + 1}, "
                f"which is not in the alphabet {letters}. Mend it, or if their alphabet is "
                f"another, {'use a model of theirs' if options.letters else other}."
            )
    for how, each in changed.items():
        notes += [f"{sum(each.values()):,} {how.format(', '.join(each))}"] if how else []
    if notes:
        warnings.warn(f"{name}: {'; '.join(notes)}.", stacklevel=2)
    width = characters.shape[1]
    return Cells(
        Columns(name, width, kept=list(range(width))),
        numbers[characters],
        "alignment",
        alphabet=letters,
        ids=pd.DataFrame({"id": records.titles}),
        missing=is_missing[characters] if options.partial else None,
    )


def _without_stops(sequences: list[str]) -> list[str]:
    """Remove each final ``*``, unless it stands in a column where others have a letter."""
    is_site = len({*map(len, sequences)}) == 1 and not all(x.endswith("*") for x in sequences)
    return sequences if is_site else [each.removesuffix("*") for each in sequences]


def _match_columns(
    records: Records, name: str, letters: str | None, options: Options
) -> tuple[list[str], list[str]]:
    """Return sequences of one length, and a note if inserts were left out of them."""
    sequences = records.sequences
    own = re.escape("".join({*(letters or "")} | {_GAP}))
    insert = re.compile(rf"(?![{own}])[a-z.]")
    is_even = len({*map(len, sequences)}) == 1
    keep = options.inserts == "keep" or (
        options.inserts is None and is_even and len(sequences[0]) == options.width
    )
    if is_even and keep:
        return sequences, []
    if records.reference is not None:
        if not is_even or len(records.reference) != len(sequences[0]):
            raise _unaligned(records, [*map(len, sequences), len(records.reference)], name)
        is_match = np.array([mark not in ".-_~" for mark in records.reference])
        rows = np.ascontiguousarray(_as_bytes(sequences, name)[:, is_match])
        matches = [row.tobytes().decode() for row in rows]
    else:
        matches = [insert.sub("", each) for each in sequences]
        lengths = [*map(len, matches)]
        if len({*lengths}) > 1 or not matches[0]:
            if is_even and options.inserts is None:
                return sequences, []  # lower case and . only mark letters and gaps
            raise _unaligned(records, lengths if mode(lengths) else [*map(len, sequences)], name)
        if is_even and matches != sequences and not _has_insert_columns(sequences, insert, name):
            if not any(each != each.upper() for each in sequences):
                return sequences, []  # the dots are gaps
            if options.inserts is None and options.width != lengths[0]:
                raise InputError(
                    f"{name} may be A3M, whose lower-case letters are insertions, or FASTA in "
                    f"which they are sites. For A3M pass {passing('inserts', 'drop', 'drop')}, and "
                    f"for FASTA pass {passing('inserts', 'keep', 'keep')}."
                )
    if keep:
        return _with_insert_columns(sequences, insert, name), []
    count = sum(map(len, sequences)) - sum(map(len, matches))
    if not matches[0]:
        raise InputError(f"{name} has no match columns. Pass {passing('inserts', 'keep', 'keep')}.")
    if not count or options.inserts == "drop":
        return matches, []
    what = (
        f"{count // len(sequences):,} insert columns" if is_even else f"{count:,} inserted letters"
    )
    how = f" (to keep them, pass {passing('inserts', 'keep', 'keep')})" * (options.width is None)
    return matches, [f"{what} were left out, and {len(matches[0]):,} match columns kept{how}"]


def _has_insert_columns(sequences: list[str], insert: re.Pattern[str], name: str) -> bool:
    """Say whether each column holds only inserts or only matches, as in A2M."""
    is_insert = np.array([insert.match(chr(byte)) is not None for byte in range(256)])
    inserted = is_insert[_as_bytes(sequences, name)]
    return bool((inserted == inserted[0]).all())


def _with_insert_columns(sequences: list[str], insert: re.Pattern[str], name: str) -> list[str]:
    """Turn A3M into A2M: pad each insertion to the longest at its place."""
    runs = re.compile(f"(?:{insert.pattern})+")
    longest: dict[int, int] = {}  # by the number of match columns before it
    parsed = []
    for sequence in sequences:
        inserts, skipped = {}, 0
        for run in runs.finditer(sequence):
            inserts[place := run.start() - skipped] = run[0]
            longest[place] = max(longest.get(place, 0), len(run[0]))
            skipped += len(run[0])
        parsed.append((runs.sub("", sequence), inserts))
    check_size(len(sequences) * (len(parsed[0][0]) + sum(longest.values())), name)
    padded = []
    for matches, inserts in parsed:
        pieces = [*matches, ""]
        for place, length in longest.items():
            pieces[place] = inserts.get(place, "").ljust(length, ".") + pieces[place]
        padded.append("".join(pieces))
    return padded


def _as_bytes(sequences: list[str], name: str) -> np.ndarray:
    check_size(len(sequences) * len(sequences[0]), name)
    # No alphabet has DEL, so whatever is not ASCII is refused with its place.
    text = "".join(sequences)
    text = text if text.isascii() else re.sub(r"[^\0-\x7f]", "\x7f", text)
    return np.frombuffer(text.encode("ascii"), np.uint8).reshape(len(sequences), -1)


def _are_symbols(characters: str) -> bool:
    return not any(map(str.isalpha, characters)) and bool({*characters} - {*"-.*"})


def _nucleic_share(counts: dict[str, int]) -> float:
    letters = {each: count for each, count in counts.items() if each.isalpha()}
    nucleic = sum(count for each, count in letters.items() if each.upper() in _NUCLEOTIDES)
    return nucleic / max(1, sum(letters.values()))


def _recognised(counts: dict[str, int]) -> str:
    """Return the alphabet of sequences that have these numbers of each character."""
    if _are_symbols(symbols := "".join(sorted({*counts} - {"\x7f"}))) and len(symbols) > 1:
        return symbols
    if _nucleic_share(counts) < _NUCLEIC_SHARE:
        return ALPHABETS["protein"]
    uracil, thymine = (counts.get(each, 0) + counts.get(each.lower(), 0) for each in "UT")
    return ALPHABETS["rna" if uracil > thymine else "dna"]


def _refuse_other_kind(counts: dict[str, int], letters: str, name: str) -> None:
    """Refuse proteins for a model of nucleic acids, and the reverse, though letters are shared."""
    kind, share = kind_of(letters), _nucleic_share(counts)
    known = sum(n for each, n in counts.items() if each.isalpha() and each.upper() != "X")
    if kind == "protein" and share >= _NUCLEIC_SHARE and known >= _FEW_LETTERS:
        raise InputError(
            f"{name} holds DNA or RNA, by its letters, but the model's alphabet is that of "
            f"proteins. If they are proteins, pass {passing('alphabet', 'protein', 'protein')}."
        )
    nucleic = sum(n for each, n in counts.items() if each.upper() in _NUCLEOTIDES)
    if kind in ("dna", "rna") and 2 * nucleic < known:
        raise InputError(
            f"{name} holds proteins, by its letters, but the model's alphabet is {letters}."
        )


def _read_as(character: str, letters: str, partial: bool) -> tuple[str | None, str]:
    """Return the letter that a character is read as, or None if it is left out; and the change."""
    kind, capital = kind_of(letters), character.upper()
    if character in letters:
        return character, ""
    if capital in letters:
        return capital, "lower-case letters were read as capitals"
    if character in ".~":
        return _GAP, "of {} were read as gaps"
    if capital in "TU" and kind in ("dna", "rna"):
        other = "T" if kind == "dna" else "U"
        return other, f"of {{}} were read as {other}"
    is_unknown = capital in _AMBIGUOUS.get(kind or "", "")
    if partial and (is_unknown or capital in "?XN"):
        return None, ""
    return (_GAP if is_unknown else character), "unknown letters ({}) were read as gaps"


def _called(records: Records, row: int) -> str:
    if row == len(records.titles):
        return "the RF line"
    return f"sequence {row + 1} ({records.titles[row][:40]!r})"


def _unaligned(records: Records, lengths: list[int], name: str) -> InputError:
    usual = mode(lengths)
    row = next((n for n, length in enumerate(lengths) if length != usual), None)
    if row is None:
        return InputError(f"{name} has no match columns: all its letters are in lower case.")
    return InputError(
        f"{name} is not an alignment: {_called(records, row)} has {lengths[row]:,} sites, and most "
        f"have {usual:,}. Align them, or mend that one."
    )
