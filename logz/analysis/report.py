"""One HTML page about a run, a filtered log or a sweep."""

import os
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr
from matplotlib import style

from logz.analysis import (
    curves,
    drawing,
    findings,
    fit,
    images,
    logos,
    maps,
    ranking,
    tempering,
    verdicts,
)
from logz.analysis.coupling import APART, contacts
from logz.analysis.page import Page, check_target
from logz.analysis.reading import as_tracker, opened
from logz.analysis.typical import Samples, typical_rows
from logz.diagnostics import InputError, worded
from logz.estimators.weighting import chosen, is_alignment
from logz.io.files import PathLike, is_logz_file
from logz.io.models import load_model
from logz.io.models.audits import is_stale
from logz.io.models.datasets import as_dataset, model_variables
from logz.io.models.nets import TOP
from logz.io.paths import expanded, output_file
from logz.io.store.folder import MODEL, PLAN, SWEEP, folder_of
from logz.models.base import Model
from logz.models.families import family_of, visible_of
from logz.numerics.progress import working

_SWEEPS = 800_000  # about, in drawing the samples
_SHOWN, _WARM_UP = 500, 500  # updates that are filtered again, whatever the run's length


def report(
    run: Any,
    out: PathLike | None = None,
    *,
    rows: Any = None,
    valid: Any = None,
    overwrite: bool = False,
    shape: tuple[int, int] | None = None,
) -> Path:
    """Write one self-contained HTML page: figures, warnings, settings, and every plot that applies.

    It needs no display, leaves pyplot alone, and does not disturb a run in progress.

    Parameters
    ----------
    run : path, xarray.Dataset or Tracker
        A finished, running or killed run; a tracker, saved or not, or its history; a result of
        `filter_log`; a sweep; or the file that ``logz evaluate`` saves.
    out : str or path-like, optional
        The file to write. The default is ``report.html`` in the folder of the run or sweep, or
        ``NAME.html`` beside a file ``NAME.nc``. A Dataset that is only in memory has no default.
    rows, valid : array_like of shape (rows, visible), optional
        The training rows and held-out ones, for `plot_fit`. A tracker has its own, and a run that
        held rows out needs only `rows`.
    overwrite : bool
        Replace a file of another kind too. An earlier report is always replaced, atomically.
    shape : (int, int), optional
        The height and width of a row of data as a picture, as for `plot_weights`.

    Returns
    -------
    pathlib.Path
        The page.

    Raises
    ------
    InputError
        If there is no run, or `out` is some other file.
    StoreError
        If the run is damaged, or the page cannot be written.
    """
    result, source, own = opened_for_report(run)
    if valid is not None and rows is None:
        raise InputError("valid needs rows, the training rows.")
    rows, valid = own if rows is None else _split(result, rows, valid)
    if out is not None:
        path = expanded(out)
    elif source is not None:
        path = default_page(source)
    else:
        raise InputError("This Dataset is only in memory, so it has no folder. Give out.")
    target = output_file(path)
    check_target(target, overwrite)
    if source and target.exists() and any(map(target.samefile, _files_of(source))):
        raise InputError(f"{path} is what the report is about. Choose another name.")
    if "visible" in result.sizes:
        images.picture_shape(shape, result.sizes["visible"])

    name = source and Path(os.path.abspath(source))
    page = Page(f"logz report: {name.parent.name}/{name.name}" if name else "logz report")
    if name and name.name == TOP and is_logz_file(name.parent / MODEL):
        page.text(
            "This is the top RBM of a deep belief net. Its likelihoods are those of draws of the "
            "hidden layer below, and not the net's."
        )
    with style.context("default"), warnings.catch_warnings(), working("drawing", _SWEEPS):
        warnings.filterwarnings("ignore", "Glyph .* missing from")  # in a user's observer's name
        (_sweep if "rank" in result else _run)(page, result)
        _model(page, result, shape, rows, valid)
        if "rank" not in result:
            _internals(page, result)
    findings.settings(page, result)
    page.save(target)
    return path


def default_page(source: Path) -> Path:
    """Return where the report of what is at this path goes by default."""
    return folder / "report.html" if (folder := folder_of(source)) else source.with_suffix(".html")


def opened_for_report(run: Any) -> tuple[xr.Dataset, Path | None, tuple[Any, Any]]:
    """Return the Dataset, where it is stored, and any training and validation rows that it has."""
    if isinstance(run, xr.Dataset):
        if "rank" not in run and not ({"log_z", "log_z_sd"} <= set(run) and "step" in run.dims):
            raise InputError("This Dataset is no run or sweep: it has no log_z and sd along step.")
        source = run.encoding.get("source")
        path = Path(source) if source and Path(source).exists() else None
        return _unless_stale(run), path, (None, None)
    if not isinstance(run, str | os.PathLike):
        return _of_tracker(run, None)
    path = expanded(run)
    if (path / TOP).is_dir():
        raise InputError(f"{path} is a deep belief net. The run of its top RBM is {path / TOP}.")
    if (path / PLAN).is_file() and not (path / SWEEP).is_file():
        raise InputError(f"The sweep in {path} has not ended yet. Its runs are in {path / 'runs'}.")
    if path.is_file() and is_logz_file(path) == "tracker":
        return _of_tracker(None, path)
    return _unless_stale(opened(path)), path, (None, None)


def _unless_stale(run: xr.Dataset) -> xr.Dataset:
    """Leave out the audited figures of a model that has been edited since."""
    figures = [name for name in map(str, run) if name.startswith("best_") and name != "best_step"]
    return run.drop_vars(figures) if is_stale(run) else run


def _of_tracker(tracker: Any, path: Path | None) -> tuple[xr.Dataset, Path | None, tuple[Any, Any]]:
    from logz.tracking.tracker import Tracker, contents  # slow to import

    tracker = Tracker.load(path) if path else as_tracker(tracker)
    (best, rows, valid), history = contents(tracker), tracker.history
    if best and family_of(best.model).name:
        history = history.assign(as_dataset(best.model).data_vars)
    return history, path, (rows, valid)


def _split(run: xr.Dataset, rows: Any, valid: Any) -> tuple[Any, Any]:
    """Take the rows that a run held out from among those that it was given."""
    if "held_out" not in run:
        return rows, valid
    rows, held = visible_of(load_model(run)).rows(rows, "rows"), run["held_out"].values
    if held.max() >= len(rows):
        raise InputError(f"The run was given more than these {len(rows):,} rows. Give the same.")
    return np.delete(rows, held, axis=0), rows[held] if valid is None else valid


def _files_of(source: Path) -> list[Path]:
    return [file for file in (source, *source.glob("*.nc")) if file.is_file()]


def _sweep(page: Page, result: xr.Dataset) -> None:
    page.text(str(result.attrs.get("verdict", "")))
    findings.figures(page, result)
    findings.warnings(page, result)
    page.heading("Ranking")
    caption = (
        "A bar is the 95% interval of the run's gap to the winner. If it reaches the dashed line, "
        "the two cannot be told apart."
    )
    size = ranking.ranking_size(ranking.runs_of(result)[: ranking.MOST_SHOWN])
    with page.figure("Validation likelihood", caption, size) as figure:
        ranking.plot_sweep(result, ax=figure.gca())
    findings.ranking(page, result)
    findings.seeds(page, result)


def _run(page: Page, run: xr.Dataset) -> None:
    findings.state_of_run(page, run)
    verdicts.lead(page, run)
    findings.figures(page, run)
    findings.warnings(page, run)
    findings.rungs(page, run)
    if run["log_z"].count():
        page.heading("Through time")
    draw = partial(_draw_axes, page, run)
    bands = "Bands are 95% intervals from log Z. Crosses mark estimates that had a warning."
    draw("Likelihood", bands, curves.plot_likelihood)
    if run.sizes.get("eval_step", 0) >= 10:
        half = int(run["eval_step"][run.sizes["eval_step"] // 2])
        draw("Likelihood, second half", "The same, closer up.", curves.plot_likelihood, start=half)
    findings.penalty(page, run)
    caption = "exp(entropy) is the number of equally likely rows that would be as varied."
    draw("Entropy", caption, curves.plot_entropy)
    if "eval_step" not in run.dims:
        _log_z(page, run)


def _log_z(page: Page, run: xr.Dataset) -> None:
    draw = partial(_draw_axes, page, run)
    draw("log Z", "The band is a 95% interval.", curves.plot_log_z)
    if "log_z_filtered" in run:
        caption = "What was known at each step, less what the whole log says."
        draw("Filtered and smoothed log Z", caption, curves.plot_log_z, relative=True)


def _internals(page: Page, run: xr.Dataset) -> None:
    with page.folded("The filter and its observers"):
        if "eval_step" in run.dims:
            _log_z(page, run)
        _published_filter(page, run)
        caption = (
            "How far each observer was from the filter's belief. One that states its noise "
            "correctly stays in the grey band 19 times in 20; one that reads first, when the "
            "filter knows nothing yet, stays near 0. Crosses mark readings that were left out."
        )
        with page.figure("Innovations", caption, curves.innovations_size(run)) as figure:
            curves.plot_innovations(run, figure=figure)
    draw = partial(_draw_axes, page, run)
    with page.folded("The temperature ladder"):
        draw("Ladder", "The β of each rung. The model is at β = 1.", tempering.plot_ladder)
        caption = "The share of particles that last visited the coldest rung. A straight line gives"
        draw("f_up by rung", f"{caption} the quickest trips.", tempering.plot_f_up)
        draw("f_up by β", "A cliff shows a bottleneck.", tempering.plot_f_up, by="beta")
        caption = "A dark stripe is a gap that few particles cross."
        draw("Swap rates", caption, tempering.plot_swap_rates)
        caption = "If the mean age keeps rising above the completed trips, particles are stuck."
        draw("Return time", caption, tempering.plot_return_time)


def _draw_axes(
    page: Page, run: xr.Dataset, name: str, caption: str, plot: Callable[..., Any], **options: Any
) -> None:
    with page.figure(name, caption) as figure:
        plot(run, ax=figure.gca(), **options)


def _published_filter(page: Page, run: xr.Dataset) -> None:
    """Draw figure 3.4 of the thesis proposal for the end of a log of every step, if any."""
    if run.sizes.get("ladder_step", 0) < 2 or run["ladder_step"].diff("ladder_step").max() > 1:
        return
    # These load numba and filterpy, which other reports need not wait for.
    from logz.observers.ais import AISObserver
    from logz.observers.bridge import BridgeObserver
    from logz.tracking.offline import filter_log

    steps = run["ladder_step"].values[-_SHOWN - _WARM_UP :]
    tail = run.sel({dim: slice(steps[0], None) for dim in run.dims if str(dim).endswith("step")})
    tail = tail.drop_dims("data_step", errors="ignore").assign_attrs(logz_kind="run")
    # The bias starts at 0 only where training does.
    ais = AISObserver() if steps[0] == 0 else AISObserver(bias_variance=1.0)
    try:
        both = filter_log(tail, [ais, BridgeObserver()], smooth=True).tail(step=_SHOWN)
        bridge = filter_log(tail, [BridgeObserver()])
    except InputError as error:  # as when the records of a diverged run overflow
        page.text(f"The ladder's records could not be filtered again: {error}")
        return
    caption = (
        f"The last {both.sizes['step']:,} updates, filtered again from the ladder alone by the "
        "method of Desjardins et al. (2011), and shown less the smoothed estimate. The bias is "
        "that of the change measured on the samples that the gradient has just used. All three "
        "fall low together if the ladder has missed a mode."
    )
    with page.figure("Filtered, smoothed and bridge-only log Z", caption) as figure:
        curves.plot_log_z(both, bridge, relative=True, ax=figure.gca())


def _model(
    page: Page, result: xr.Dataset, shape: tuple[int, int] | None, rows: Any, valid: Any
) -> None:
    if not model_variables(result):
        return
    try:
        model = load_model(result)
    except InputError as error:
        page.text(f"The model cannot be shown: {error}")
        return
    page.heading("The model")
    family, visible = family_of(model), visible_of(model)
    sound, which = not family.divergence(model), "the recommended model"
    if "best_log_z" not in result:
        which = "the best model so far, or without tracking the latest"
    samples = None  # they take most of the time, so one set serves all the figures
    if rows is None or valid is None:
        flags = worded("rows and valid", "--data and --valid")
        page.text(f"To see its samples against held-out rows, give the report {flags}.")
    elif sound:
        caption = (
            "A good model's points lie as near the diagonal as the training rows' do, and its "
            "samples cover the held-out rows. Samples that are nearer to the training rows than "
            "held-out rows are have been learned by heart."
        )
        with page.figure("Samples against held-out rows", caption, fit.SIZE) as figure:
            samples = fit.draw_fit(model, rows, valid, chosen(None, [result]), 0, figure)[1]
    if sound and is_alignment(visible):
        try:
            _alignment(page, model, samples)
        except InputError as error:
            page.text(f"Its contacts cannot be shown: {error}")
    if filters := family.filters(model):
        caption = f"The {filters.noun}s of {which}, largest first. {filters.key}".strip()
        are_logos = filters.weights.ndim == 3
        size = logos.SIZE if are_logos else images.SIZE
        with page.figure("Weights", caption, size, detailed=are_logos) as figure:
            images.plot_weights(model, shape, ax=figure.gca())
    if sound:
        black = ", with 1 in black" * (visible.units.kind in ("binary", "spin"))
        caption = f"Visible states drawn from {which}{black}."
        with page.figure("Samples", caption, images.SIZE) as figure:
            if samples is None:
                images.plot_samples(model, shape, ax=figure.gca())
            else:
                images.show_samples(figure.gca(), samples.first(images.SHOWN), visible.units, shape)


def _alignment(page: Page, model: Model, samples: Samples | None) -> None:
    """Draw the sequence logo and the contact map of a model of an alignment."""
    visible = visible_of(model)
    caption = "The letters in the model's samples. A stack is as high as its site is conserved."
    size = drawing.SIZE[0], 0.4 + 1.4 * logos.lines_for(visible.width)
    with page.figure("Sequence logo", caption, size, detailed=True) as figure:
        rows = typical_rows(model) if samples is None else samples.rows
        logos.draw_conservation(figure, rows, str(visible.units.alphabet))
    if visible.width > APART:
        caption = (
            "Below the diagonal is each pair's coupling score. Dots above it mark the pairs that "
            "are most likely to touch in the folded molecule."
        )
        with page.figure("Contact map", caption, maps.CONTACTS_SIZE) as figure:
            maps.plot_contacts(contacts(model), ax=figure.gca())
