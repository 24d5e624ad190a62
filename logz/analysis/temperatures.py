"""The plot of thermodynamic curves."""

import numpy as np
import xarray as xr
from matplotlib.figure import Figure

from logz.analysis import drawing
from logz.analysis.drawing import BLUE

SIZE = (7.5, 5.8)
_LABELS = {
    "log_z": "log Z",
    "energy": "mean energy",
    "entropy": "entropy (nats)",
    "heat_capacity": "heat capacity",
}


def plot_thermodynamics(curve: xr.Dataset, *, figure: Figure | None = None) -> Figure:
    """Plot log Z, the mean energy, the entropy and the heat capacity against β.

    Bars are 95% intervals. Crosses mark the figures that have not converged.

    Parameters
    ----------
    curve : xarray.Dataset
        What `thermodynamics` returned, or the file that ``logz thermodynamics`` saved.
    figure : matplotlib.figure.Figure, optional
        An empty figure to draw in.

    Returns
    -------
    matplotlib.figure.Figure
    """
    advice = "Give what logz.thermodynamics returns."
    names = [name + suffix for name in _LABELS for suffix in ("", "_sd")]
    found = {name: drawing.need(curve, name, ("beta",), advice).values for name in names}
    figure, betas = drawing.figure(figure, SIZE), curve["beta"].values
    for ax, (name, label) in zip(
        figure.subplots(2, 2, sharex=True).flat, _LABELS.items(), strict=True
    ):
        values, sd = found[name], found[f"{name}_sd"]
        sound = np.isfinite(sd)
        bars = np.where(sound, values, np.nan), drawing.Z * np.where(sound, sd, 0)
        ax.errorbar(betas, *bars, fmt="o-", color=BLUE, ms=3, lw=1.2)
        ax.update_datalim(np.column_stack([betas, values]))
        ax.autoscale_view()
        drawing.mark_warned(ax, betas[~sound], values[~sound])
        ax.set(xlabel="β" * ax.get_subplotspec().is_last_row(), ylabel=label)
        ax.grid(alpha=0.25)
    return figure
