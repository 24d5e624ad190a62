"""The rows of data that a model takes."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from logz.diagnostics import InputError
from logz.models.checked import Checked, cast
from logz.rows import as_numbers
from logz.rows.columns import Names
from logz.rows.units import Units


@dataclass(frozen=True)
class Visible:
    """A model's visible variables: their kind, their number, and their names if they have any.

    If the model does not state its units, ±1 data are refused, and `if_spins` says why.
    """

    units: Units
    width: int
    columns: Names | None = None
    if_spins: str = ""

    @property
    def cells(self) -> int:
        """The width of a row whose Potts states are one-hot."""
        return self.width * (self.units.states or 1)

    @property
    def some_value(self) -> Any:
        """A value that any of them may take."""
        return int(self.units.kind != "potts")

    def rows(self, data: Any, name: str) -> np.ndarray:
        """Return checked rows, with their columns in the model's order."""
        return self.units.rows(data, name, self.width, self.columns, self.if_spins)

    def shaped(self, rows: np.ndarray) -> np.ndarray:
        """Return checked rows in the shape that the user's model has for them."""
        return rows

    def guide(self, data: Any) -> np.ndarray:
        """Return checked rows that show the samplers where to look; for None, no rows."""
        if data is not None:
            return self.rows(data, "rows")
        return np.zeros((0, self.width), np.float64 if self.units.kind == "gaussian" else np.uint8)


class DrawnVisible(Visible):
    """The variables of a model that does not describe them, as its reference's draws show them."""

    def __init__(self, model: Checked) -> None:
        trial, values = model.trial_states(), model.values()
        super().__init__(_units_with(values), trial.shape[1])
        vars(self).update(_dtype=trial.dtype, _values=values, _class=type(model.model).__name__)

    _dtype: np.dtype
    _values: np.ndarray | None
    _class: str

    @property
    def some_value(self) -> Any:
        return 0 if self._values is None else self._values[0]

    def rows(self, data: Any, name: str) -> np.ndarray:
        rows = as_numbers(data, name)
        if rows.shape[1] != self.width:
            raise InputError(f"{name} has {rows.shape[1]} columns, but {self.width} are needed.")
        wrong, needed = ~np.isfinite(rows), "finite numbers"
        if (values := self._values) is not None:
            wrong, needed = ~np.isin(rows, values), f"only {', '.join(map(str, values))}"
        if wrong.any():
            row, column = np.argwhere(wrong)[0]
            raise InputError(
                f"{name} must hold {needed} for this {self._class}, but has "
                f"{rows[row, column]} at row {row}, column {column} (counting from 0)."
            )
        if (states := cast(rows, self._dtype)) is None:
            raise InputError(f"{name} has values that are not {self._dtype}, as the model's are.")
        return states

    def guide(self, data: Any) -> np.ndarray:
        return super().guide(data).astype(self._dtype, copy=False)


def _units_with(values: np.ndarray | None) -> Units:
    """Return the kind of unit that takes these values; any others are shown as real numbers."""
    listed = [] if values is None else values.tolist()
    if listed in ([0, 1], [-1, 1]):
        return Units("spin" if listed[0] else "binary")
    numbered = listed and listed == [*range(len(listed))]
    return Units("potts", len(listed)) if numbered else Units("gaussian")
