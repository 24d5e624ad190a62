"""Respell the binary tables that are not made of numbers: ``0110``, and ``y,n,n``."""

import re
from collections.abc import Callable
from functools import partial
from statistics import mode

from logz.io.data.options import Options

_SAMPLE_LINES = 40
# More digits than a 64-bit integer holds are no single number, whichever digits they are.
_DIGITS = re.compile(r'\s*"?([01]{2,}|[0-9]{21,})"?\s*')
_LETTERS = [
    re.compile(rf'(?<![^\s,;|"])(?:({on})|{off})(?![^\s,;|"])', re.IGNORECASE)
    for on, off in ("yn", "tf")
]


def find_spelling(lines: list[str], options: Options) -> Callable[[str], str] | None:
    """Return what turns a line of this file into separated digits, if anything has to."""
    if (
        options.width == 1
        or options.separator
        or not (options.binary or options.visible == "potts")
    ):
        return None
    texts = [line for line in lines if line.strip() and not line.startswith("#")]
    sample = texts[:: -max(1, len(texts) // _SAMPLE_LINES)]
    lengths = [len(found[1]) for line in sample if (found := _DIGITS.fullmatch(line))]
    if lengths and 2 * lengths.count(mode(lengths)) >= len(sample):
        return _separated
    for letters in _LETTERS if options.binary else ():
        if 2 * sum(len(letters.findall(line)) > 1 for line in sample) > len(sample):
            return partial(_as_digits, letters)
    return None


def _separated(line: str) -> str:
    # Any line that is mostly digits, so that a damaged one is refused as a row.
    text = line.strip().strip('"')
    digits = text.count("0") + text.count("1")
    is_row = text.isdigit() or (2 * digits > len(text) and text[0] not in "#%/")
    return ",".join(text) if is_row else line


def _as_digits(letters: re.Pattern[str], line: str) -> str:
    spelt, count = letters.subn(lambda found: "1" if found[1] else "0", line)
    # A header has a y, a t or an f among its names; a row has little else.
    alien = r"\b[a-z]\b" if count > 1 else "[a-z]"
    return line if re.search(alien, spelt, re.IGNORECASE) else spelt
