"""Read the records of an alignment: FASTA, A2M, A3M, Stockholm, Clustal, or a sequence a line."""

import io
import re
from collections import defaultdict
from collections.abc import Callable, Iterable
from statistics import mode
from typing import NamedTuple

from logz.diagnostics import InputError
from logz.io.data.options import Options
from logz.io.parsing.table_cells import WORDS

_ANNOTATION = re.compile(r"(ss|sa|aa)_(pred|conf|dssp)\b|#=G[CR]")  # HH-suite's and Easel's
_SAMPLE_LINES = 40
_LONG = 10  # letters; a shorter word may be a label


class Records(NamedTuple):
    """The sequences of a file as they were written, and their titles."""

    titles: list[str]
    sequences: list[str]
    reference: str | None = None  # Stockholm's RF line, which marks the match columns


Parser = Callable[[Iterable[str], str], Records]


def find_parser(lines: list[str], options: Options) -> Parser | None:
    """Return the parser for a file that starts with these lines, or None if it is no alignment."""
    first = next((line.strip() for line in lines if line.strip()), "")
    if first.startswith("# STOCKHOLM"):
        return _stockholm
    if re.match(r"CLUSTAL|(MUSCLE|PROBCONS|MSAPROBS|Kalign).*alignment", first):
        return _clustal
    if options.header_rows is not None or options.separator is not None:
        return None
    texts = [line.strip() for line in lines[:1000] if not _is_comment(line)][:_SAMPLE_LINES]
    if texts and texts[0].startswith(">") and not _is_table(texts):
        return _fasta
    return _lines if texts and _are_sequences(texts, options) else None


def _is_comment(line: str) -> bool:
    return line.lstrip()[:1] in ("", ";", "#")


def _is_table(texts: list[str]) -> bool:
    """Tell a table whose first cell is a label such as >50 from FASTA."""
    return any(all(mark in text for text in texts) for mark in ",;\t")


def _are_sequences(texts: list[str], options: Options) -> bool:
    """Tell a sequence a line from one column of labels or of numbers."""
    if options.width == 1 or texts[-1].lower() in WORDS:
        return False
    own = re.escape(options.alphabet or options.letters or "")
    letters = re.compile(rf"[A-Z*.~{own}-]{{2,}}|[acgtun.-]{{4,}}|[A-Za-z*.~-]{{21,}}")
    lengths = [len(text) for text in texts if letters.fullmatch(text)]
    if 2 * len(lengths) <= len(texts):
        return False
    return mode(lengths) >= _LONG or lengths == [lengths[0]] * len(texts)


def _fasta(lines: Iterable[str], name: str) -> Records:
    from Bio.SeqIO.FastaIO import SimpleFastaParser

    records = SimpleFastaParser(line.strip() + "\n" for line in lines if not _is_comment(line))
    kept = [(title, text) for title, text in records if not _ANNOTATION.match(title)]
    return Records([title for title, _ in kept], [text.replace("\t", "") for _, text in kept])


def _lines(lines: Iterable[str], name: str) -> Records:
    found = {n: line.strip() for n, line in enumerate(lines, 1) if not _is_comment(line)}
    return Records([f"line {number}" for number in found], [*found.values()])


def _clustal(lines: Iterable[str], name: str) -> Records:
    from Bio import AlignIO

    try:
        alignment = AlignIO.read(io.StringIO("\n".join(lines).lstrip() + "\n"), "clustal")
    except (ValueError, AssertionError, IndexError) as error:
        raise InputError(f"{name} is not a whole Clustal alignment: {error}") from None
    return Records([each.id for each in alignment], [str(each.seq) for each in alignment])


def _stockholm(lines: Iterable[str], name: str) -> Records:
    # Biopython turns each . into -, after which the insert columns cannot be told.
    pieces: dict[str, list[str]] = defaultdict(list)
    reference, has_ended = "", False
    for number, line in enumerate(lines, 1):
        match line.split():
            case []:
                pass
            case _ if has_ended:
                raise InputError(
                    f"{name} has a second alignment, at line {number}. Save each in its own file."
                )
            case ["//"]:
                has_ended = True
            case ["#=GC", "RF", marks]:
                reference += marks
            case [first, *_] if first.startswith("#"):
                pass
            case [title, letters]:
                pieces[title].append(letters)
            case _:
                raise InputError(
                    f"{name}: line {number} ({line[:40]!r}) is not a name and a sequence."
                )
    if not has_ended:
        raise InputError(f"{name} is incomplete: a Stockholm alignment ends with //.")
    return Records([*pieces], ["".join(each) for each in pieces.values()], reference or None)
