"""The options of `load_data`, checked."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Real

from logz import checks
from logz.diagnostics import InputError, option
from logz.io.parsing.table_cells import BLANKS
from logz.io.parsing.table_layout import Known
from logz.rows.columns import ALPHABETS, Alphabet, Names

_SEPARATORS = {"tab": "\t", "\\t": "\t", "blank": BLANKS}


@dataclass(frozen=True)
class Options:
    """How to read a data file; `load_data` describes each option."""

    drop_column: int | str | Sequence[int | str] | None = None
    width: int | None = None
    threshold: float | None = None
    draw_seed: int | None = None
    index_base: int | None = None
    pixel_order: str | None = None
    visible: str | None = None
    alphabet: str | None = None
    header_rows: int | None = None
    separator: str | None = None
    comment: str | None = None
    exact_labels: bool | None = None
    inserts: str | None = None
    genotypes: str | None = None
    model_alphabet: Alphabet | None = None  # the letters or labels of the model at hand
    keep_ids: bool = False  # whether a table's cells that are not units are wanted, as text
    partial: bool = False  # whether values may be missing
    counted: bool = False  # whether the caller checks the number of rows

    def __post_init__(self) -> None:
        if self.width is not None:
            checks.whole(self.width, "width")
        if self.draw_seed is not None:
            checks.whole(self.draw_seed, "draw_seed", least=0)
        if self.index_base is not None:
            checks.whole(self.index_base, "index_base", least=0, most=1)
        if self.header_rows is not None:
            checks.whole(self.header_rows, "header_rows", least=0)
        if self.alphabet is not None:
            object.__setattr__(self, "alphabet", _letters(self.alphabet))
        if self.separator is not None:
            object.__setattr__(self, "separator", _separator(self.separator))
        if self.comment is not None and not _is_mark(self.comment):
            raise InputError(
                f"{option('comment')} must be a mark such as #, or none, not {self.comment!r}."
            )
        checks.one_of(self.inserts, "inserts", ("drop", "keep", None))
        checks.one_of(self.genotypes, "genotypes", ("haplotypes", "counts", None))
        checks.one_of(self.pixel_order, "pixel_order", ("rows", "columns", None))
        checks.one_of(self.visible, "visible", (*checks.VISIBLE, None))
        if self.grey and self.visible in ("potts", "gaussian"):
            name = "threshold" if self.draw_seed is None else "draw_seed"
            raise InputError(f"{option(name)} makes binary rows, not {self.visible} ones.")
        if self.threshold is None:
            return
        if not (isinstance(self.threshold, Real) and math.isfinite(self.threshold)):
            raise InputError(
                f"{option('threshold')} must be a finite number, not {self.threshold!r}."
            )
        if self.draw_seed is not None:
            raise InputError(f"Give {option('threshold')} or {option('draw_seed')}, not both.")

    @property
    def grey(self) -> bool:
        """Whether the values are grey levels, to be binarised."""
        return self.threshold is not None or self.draw_seed is not None

    @property
    def letters(self) -> str | None:
        """The model's alphabet, if it is a string of letters."""
        return self.model_alphabet if isinstance(self.model_alphabet, str) else None

    @property
    def binary(self) -> bool:
        """Whether each value in the file must be one of two."""
        return self.visible in (None, "binary", "spin") and not self.grey

    def of_table(self, names: Names | None) -> Known:
        """Return what these options, and a model with these columns, say of a table."""
        return Known(
            "labels" if self.visible == "potts" else "binary" if self.binary else "real",
            self.header_rows,
            self.separator,
            self.comment,
            names,
            {label for site in self.model_alphabet or () for label in site},
            self.width,
            self.partial,
            self.counted,
        )


def _letters(alphabet: object) -> str:
    letters = ALPHABETS.get(alphabet.lower(), alphabet) if isinstance(alphabet, str) else ""
    if not (1 < len(letters) == len({*letters}) and letters.isascii() and letters.isprintable()):
        raise InputError(
            f"{option('alphabet')} must be {', '.join(ALPHABETS)} or distinct letters, "
            f"not {alphabet!r}."
        )
    return letters


def _separator(given: object) -> str:
    mark = _SEPARATORS.get(given, given) if isinstance(given, str) else ""
    if len(mark) != 1 or not mark.isascii() or mark.isalnum() or mark in '"\r\n':
        raise InputError(
            f"{option('separator')} must be one punctuation mark, tab or blank, not {given!r}."
        )
    return mark


def _is_mark(comment: object) -> bool:
    return isinstance(comment, str) and (comment == "none" or not (comment + "a")[0].isalnum())
