"""The options of `load_data`, checked."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Real

from logz import checks
from logz.diagnostics import InputError, option
from logz.rows.columns import Alphabet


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

    def __post_init__(self) -> None:
        if self.width is not None:
            checks.whole(self.width, "width")
        if self.draw_seed is not None:
            checks.whole(self.draw_seed, "draw_seed", least=0)
        if self.index_base is not None:
            checks.whole(self.index_base, "index_base", least=0, most=1)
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
