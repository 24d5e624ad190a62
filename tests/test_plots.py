"""The plots, on Datasets built so that what must be drawn is known."""

import json

import numpy as np
import pytest
import xarray as xr
from matplotlib.figure import Figure

import logz

STEPS = 300_001
OTHERS = "plot_fit", "plot_contacts", "plot_mutations"
ON_RUNS = [name for name in logz.__all__ if name.startswith("plot_") and name not in OTHERS]


def axes():
    return Figure().add_subplot()


def drawn(ax):
    return {line.get_label(): line.get_xydata() for line in ax.lines}


def band_at(ax, x, which=0):
    corners = ax.collections[which].get_paths()[0].vertices
    heights = corners[corners[:, 0] == x, 1]
    return heights.min(), heights.max()


@pytest.fixture(scope="module")
def run():
    """A long run with one spike, one warning, and a ladder that grows from 3 rungs to 4."""
    steps = np.arange(STEPS)
    evaluations, looks = steps[::500], steps[::50]
    log_z, warning, innovation = steps / 1000, np.zeros(STEPS, int), np.sin(steps)
    log_z[123_457], warning[150_000], innovation[77_777] = 999, 2, -50
    likelihood = -50 + evaluations / 10_000
    early = (looks < 100_000)[:, None]
    beta = np.where(early, [1, 0.5, 0, np.nan], [1, 0.9, 0.5, 0])
    return xr.Dataset(
        {
            "log_z": ("step", log_z),
            "log_z_sd": ("step", np.full(STEPS, 0.5)),
            "log_z_averaged_sd": ("step", np.full(STEPS, 0.1)),
            "warning": ("step", warning),
            "innovation_a": ("step", innovation),
            "innovation_b": ("step", np.full(STEPS, np.nan)),
            "train_likelihood": ("eval_step", np.where(evaluations == 150_000, -1e6, likelihood)),
            "train_likelihood_averaged": ("eval_step", likelihood + 1),
            "beta": (("tempering_step", "rung"), beta),
            "f_up": (("tempering_step", "rung"), beta**2),
            "swap_rate": (("tempering_step", "rung"), np.where(beta > 0, beta / 2, np.nan)),
            "return_time": ("tempering_step", np.full(len(looks), 20.0)),
            "round_trips": ("tempering_step", np.maximum(looks - 150_000, 0)),
            "round_trip_steps": ("tempering_step", 37 * np.maximum(looks - 150_000, 0)),
        },
        {"step": steps, "eval_step": evaluations, "tempering_step": looks},
    )


@pytest.mark.parametrize("name", ON_RUNS)
def test_what_is_missing_is_named(name):
    with pytest.raises(logz.InputError, match="This Dataset has no"):
        getattr(logz, name)(xr.Dataset({"beta": ("rung", [1.0, 0.0])}))
    with pytest.raises(logz.InputError):
        getattr(logz, name)("runs/a")


def test_likelihood_has_each_models_band_and_marks_the_warning(run):
    ax = logz.plot_likelihood(run, ax=axes())
    assert band_at(ax, 0, 0) == pytest.approx((-50.98, -49.02))
    assert band_at(ax, 0, 1) == pytest.approx((-49.196, -48.804))
    assert ax.get_ylim()[0] > -60  # the warned -1e6 sits on the edge
    assert drawn(ax)["warning"].tolist() == [[150_000, ax.get_ylim()[0]]]
    assert drawn(logz.plot_likelihood(run, start=900, ax=axes()))["train, live"][0, 0] == 1000
    with pytest.raises(logz.InputError, match="last evaluation"):
        logz.plot_likelihood(run, start=10**6)


def test_a_long_run_is_thinned_but_keeps_its_spikes(run):
    ax = logz.plot_log_z(run, ax=axes())
    line = drawn(ax)["estimate"]
    assert len(line) < 2100
    assert [123_457, 999] in line.tolist()
    assert (corners := ax.collections[0].get_paths()[0].vertices).shape[0] < 4100
    assert corners[:, 1].max() == pytest.approx(999.98)
    assert drawn(ax)["warning"].tolist() == [[150_000, 150]]

    first, second = logz.plot_innovations(run, figure=Figure()).axes
    assert len(points := first.lines[0].get_xydata()) < 2100
    assert [77_777, -50] in points.tolist()
    assert first.get_title("left") == "a: root mean square 0.71"
    assert second.get_title("left") == "b"


def test_a_tempering_log_is_not_labelled_as_a_training(run):
    betas = np.array([1, 0.7, 0.5])
    log = {"beta": betas, "energy": np.random.default_rng(0).gamma(5, 1 / betas, (500, 3))}
    for reference, label in (None, "difference in log Z (nats)"), (0.0, "log Z (nats)"):
        result = logz.filter_log(log, axes="step,rung", reference_log_z=reference)
        ax = logz.plot_log_z(result[["log_z", "log_z_sd"]], ax=axes())
        assert (ax.get_xlabel(), ax.get_ylabel()) == ("last step used", label)
    assert logz.plot_log_z(run.head(step=50), ax=axes()).get_xlabel() == "updates"


def test_figure_3_4(run):
    run = run.head(step=50)
    both = run.assign(log_z_filtered=run.log_z + 1, bias=run.log_z * 0 - 0.25)
    ax = logz.plot_log_z(both, (run[["log_z"]] - 2).tail(step=10), relative=True, ax=axes())
    lines = drawn(ax)
    for name, level in (("smoothed", 0), ("filtered", 1), ("bridge only", -2)):
        np.testing.assert_allclose(lines[name][40:, 1], level)
    assert np.isnan(lines["bridge only"][:40, 1]).all()
    assert set(ax.figure.axes[1].lines[0].get_ydata()) == {-0.25}
    with pytest.raises(logz.InputError, match="not tracked"):
        logz.plot_log_z(run * np.nan)


def test_the_ladder_as_it_grows(run):
    ax = logz.plot_ladder(run, ax=axes())
    assert ax.get_title("left") == "from 3 to 4 rungs"
    assert all(np.nanmax(abs(np.diff(line.get_ydata()))) == 0 for line in ax.lines)

    by_rung, by_beta = (drawn(logz.plot_f_up(run, by, ax=axes())) for by in ("rung", "beta"))
    assert by_rung["update 75,000"].tolist() == [[0, 1], [1, 0.25], [2, 0]]
    assert by_beta["update 300,000"].tolist() == [[1, 1], [0.9, 0.81], [0.5, 0.25], [0, 0]]

    rates = logz.plot_swap_rates(run, ax=axes()).collections[0].get_array()
    assert rates[:, 0].tolist() == [0.5, 0.25, None]
    assert rates[:, -1].tolist() == [0.5, 0.45, 0.25]

    trips = drawn(logz.plot_return_time(run, ax=axes()))["mean of completed trips"]
    np.testing.assert_array_equal(trips[:, 1], np.where(trips[:, 0] > 150_000, 37, np.nan))


@pytest.mark.parametrize(("width", "shape"), [(625, None), (72, (24, 3))])
def test_tiles_hold_the_largest_units(width, shape):
    weights = np.outer(np.arange(1, width + 1), [1, -3, 2])
    model = logz.RBM(weights, np.zeros(width), np.zeros(3))
    sheet = logz.plot_weights(model, shape, count=2, ax=axes()).images[0].get_array()
    high, wide = shape or (25, 25)
    np.testing.assert_array_equal(sheet[1 : high + 1, 1 : wide + 1].ravel(), weights[:, 1])
    assert sorted(sheet.compressed()) == sorted(weights[:, 1:].ravel())


@pytest.mark.parametrize("width", [1, 16, 113])
def test_rows_that_are_no_pictures_are_a_matrix(width):
    rows = np.random.default_rng(0).random((5, width)) < 0.5
    np.testing.assert_array_equal(logz.plot_samples(rows, ax=axes()).images[0].get_array(), rows)
    with pytest.raises(logz.InputError, match=f"there are {width} visible"):
        logz.plot_samples(rows, (3, 3))


def test_samples_come_from_the_model():
    model = logz.RBM(np.zeros((3, 1)), [30, -30, 30], [0])
    image = logz.plot_samples(model, count=4, ax=axes()).images[0].get_array()
    assert image.tolist() == [[1, 0, 1]] * 4


def test_a_sweep_is_in_order_with_the_gaps_as_bars():
    columns = {
        "rank": [2, np.nan, 1],
        "valid_likelihood": [-12.0, -5.0, -10.0],
        "log_z_sd": [9.0] * 3,
        "gap_sd": [0.5, np.nan, 0],
        "tied": [False, False, True],
        "status": ["finished"] * 3,
        "warnings": ["[]", json.dumps([r"$\mine{$: a user's"]), "[]"],
    }
    result = xr.Dataset({n: ("chains", v) for n, v in columns.items()}, {"chains": [np.nan, 5, 20]})
    ax = logz.plot_sweep(result, ax=axes())
    ax.figure.draw_without_rendering()
    labels = [label.get_text() for label in ax.get_yticklabels()]
    assert labels == ["chains=20", "chains=None", "chains=5"]
    np.testing.assert_allclose(ax.collections[1].get_segments(), [[[-12.98, 1], [-11.02, 1]]])
    assert [text.get_text() for text in ax.texts] == [r"no rank: $\mine{$"]


def test_the_fit_shows_a_model_that_has_learned_its_rows_by_heart():
    rng = np.random.default_rng(0)
    rows, valid = np.tile(rng.integers(2, size=40), (30, 1)), rng.integers(2, size=(200, 40))
    model = logz.RBM(np.zeros((40, 1)), 20.0 * (2 * rows[0] - 1), [0])
    means, *_, distances = logz.plot_fit(model, rows, valid, figure=Figure()).axes
    np.testing.assert_allclose(np.sort(means.lines[1].get_xdata()), np.sort(valid.mean(axis=0)))
    labels = [text.get_text() for text in distances.get_legend().get_texts()]
    assert labels == [
        f"held-out rows, mean {(valid != rows[0]).sum(1).mean():.3g}",
        "samples, mean 0",
    ]


def test_a_long_logo_shows_each_units_strongest_sites():
    weights = np.random.default_rng(0).normal(0, 0.01, (90, 4, 1))
    weights[[4, 77], [1, 2], 0] = 3, -3
    model = logz.RBM(weights, np.zeros((90, 4)), [0.0], visible="potts", alphabet="ACGU")
    ax = logz.plot_weights(model, ax=axes())
    assert {"5", "78"} <= {text.get_text() for text in ax.texts}
    assert len(ax.texts) == 30
    assert len(ax.collections[0].get_paths()) <= 8  # none of the noise
