"""The HTML report, read back as a browser would."""

import base64
import io
import json
import os
import subprocess
import sys
from html.parser import HTMLParser

import numpy as np
import pytest
import xarray as xr
from matplotlib.image import imread

import logz
from logz.analysis import findings
from logz.analysis.page import Page
from logz.diagnostics import FLAGGED
from logz.estimators import samples
from logz.io.data.export import as_fasta
from logz.io.files import write_dataset
from logz.numerics.cluster import Failure
from logz.sweeping.grid import Grid
from logz.sweeping.ranking import rank

ROWS = np.random.default_rng(0).random((100, 7)) < 0.3
QUICK = {"n_hidden": 3, "updates": 60, "eval_every": 30, "batch_size": 10, "learning_rate": 0.01}
MODEL = ["Weights", "Samples"]
TRACKED = ["Likelihood", "Entropy", "log Z", "Innovations"]
LADDER = ["Ladder", "f_up by rung", "f_up by β", "Swap rates", "Return time"]
THESIS = "Filtered, smoothed and bridge-only log Z"
MARKUP = "<script>&amp;$_{$"


class Read(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.plots, self.text = set(), [], ""
        self.feed(path.read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attrs):
        self.tags.add(tag)
        attrs = dict(attrs)
        assert "href" not in attrs
        if "src" in attrs:
            png = base64.b64decode(attrs["src"].removeprefix("data:image/png;base64,"))
            assert imread(io.BytesIO(png)).std() > 0
            self.plots.append(attrs["alt"])

    def handle_data(self, data):
        self.text += data


def bare(**attrs):
    """The least that has a report."""
    variables = {"log_z": ("step", [1.0, 2.0, 3.0]), "log_z_sd": ("step", [0.1] * 3)}
    return xr.Dataset(variables, {"step": [0, 1, 2]}, attrs)


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    out = tmp_path_factory.mktemp("run")
    return logz.train(ROWS, ROWS[:50], test=ROWS[50:], sampler="apt", out=out, **QUICK)


def test_a_finished_run(run):
    path = logz.report(run)
    page = Read(path)
    assert (path.name, (path.parent / "run.nc").exists()) == ("report.html", True)
    assert sorted(page.plots) == sorted([*TRACKED, THESIS, *LADDER, *MODEL])
    model = logz.load_model(run)
    log_z = model.exact_log_z()
    assert f"log Z{log_z:.3f}" in page.text
    assert f"test log-likelihood{-model.free_energy(ROWS[50:]).mean() - log_z:.3f}" in page.text
    assert "learning_rate0.01" in page.text
    assert "None." in page.text


def test_a_run_with_no_tracking_ladder_or_log(tmp_path):
    run = logz.train(ROWS, sampler="cd", tracking=None, chain_log=False, **QUICK)
    page = Read(logz.report(run, tmp_path / "a.html"))
    assert page.plots == MODEL
    assert "not tracked" in page.text
    assert "nothing was checked" in page.text


def test_a_run_in_progress_is_not_disturbed(tmp_path):
    pages = []

    def source(rng, count, watch=True):
        if watch and not pages and (tmp_path / "checkpoint.nc").exists():
            pages.append(Read(logz.report(tmp_path)))
        return rng.random((count, 7)) < 0.3

    options = QUICK | {"sampler": "pcd", "checkpoint_every": 40}
    run = logz.train(source, out=tmp_path, **options)
    alone = logz.train(lambda rng, count: source(rng, count, False), **options)
    xr.testing.assert_equal(run.log_z, alone.log_z)
    assert "unfinished" in pages[0].text
    assert "Recommended model" not in pages[0].text
    assert pages[0].plots == [*TRACKED[:2], *MODEL, *TRACKED[2:]]


def test_filtered_logs(run, tmp_path):
    paper = [logz.AISObserver(), logz.BridgeObserver()]
    write_dataset(logz.filter_log(run, paper, smooth=True), tmp_path / "f.nc", "run")
    assert logz.report(tmp_path / "f.nc") == tmp_path / "f.html"
    assert "Filtered and smoothed log Z" in Read(tmp_path / "f.html").plots

    betas = np.array([1, 0.7, 0.5])
    energy = np.random.default_rng(0).exponential(1 / betas[:, None], (200, 3, 4))
    theirs = logz.filter_log({"energy": energy, "beta": betas}, axes="step,rung,chain")
    page = Read(logz.report(theirs, tmp_path / "t.html"))
    assert page.plots == ["log Z"]
    assert "effective samples" in page.text


def test_a_sweep(run, tmp_path):
    grid = Grid({"seed": [0, 1]}, {})
    result = rank(grid, [run, Failure("failed", MARKUP)], ["", ""], ROWS, None)
    write_dataset(result, tmp_path / "sweep.nc", "sweep")
    page = Read(logz.report(tmp_path))
    assert page.plots == ["Validation likelihood", *MODEL]
    assert "The best run is seed=0" in page.text
    assert f"failed: {MARKUP}" in page.text


def test_warnings_are_in_plain_words(tmp_path):
    assert set(findings.PLAIN_WORDS) == set(FLAGGED) - {"other"}
    bits = 1 << FLAGGED.index("diverged") | 1 << FLAGGED.index("other")
    run = bare(warnings=json.dumps(["mine: look here."])).assign(
        warning_averaged=("step", [0, bits, bits])
    )
    text = Read(logz.report(run, tmp_path / "a.html")).text
    assert "mine: look here." in text
    assert "divergedaveraged model, at 2 of 3 steps, from update 1 to 2The parameters" in text
    assert "An observer raised" in text
    assert "no-overlap" not in text


def test_users_words_stay_text(tmp_path):
    run = bare(
        warnings=json.dumps([f"{MARKUP}: {MARKUP}"]),
        settings=json.dumps({MARKUP: MARKUP}),
        observers=json.dumps([{"class": MARKUP}]),
        quantity=MARKUP,
    )
    name = "a&amp;b" if os.name == "nt" else MARKUP
    write_dataset(run, tmp_path / name / "run.nc", "run")
    assert name in Read(logz.report(tmp_path / name / "run.nc")).text
    run[f"innovation_{MARKUP}観"] = "step", [0.0, 1, 2]
    page = Read(logz.report(run, tmp_path / "a.html"))
    assert "Innovations" in page.plots
    assert "script" not in page.tags
    assert page.text.count(MARKUP) == 6


def test_only_an_earlier_report_is_replaced(tmp_path, monkeypatch):
    path = tmp_path / "a.html"
    path.write_text("<!DOCTYPE html> mine")
    with pytest.raises(logz.InputError, match="not a report"):
        logz.report(bare(), path)
    assert path.read_text().endswith("mine")
    logz.report(bare(), path, overwrite=True)
    assert "second" in Read(logz.report(bare(quantity="second"), path)).text

    def full(descriptor):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(logz.StoreError, match="No space"):
        logz.report(bare(quantity="third"), path)
    assert "second" in Read(path).text
    assert list(tmp_path.iterdir()) == [path]


def test_bad_input(run, tmp_path):
    file = f"{run.encoding['source']}/run.nc"
    for arguments, options, message in [
        ((bare(),), {}, "Give out"),
        ((xr.Dataset(), tmp_path / "a.html"), {}, "no run or sweep"),
        ((3,), {}, "not int"),
        ((tmp_path,), {}, "holds no run"),
        ((tmp_path / "nothing",), {}, "does not exist"),
        ((bare(), tmp_path), {}, "is a folder"),
        ((file, file), {"overwrite": True}, "what the report is about"),
        ((run, file), {"overwrite": True}, "what the report is about"),
        ((run, tmp_path / "a.html"), {"shape": (2, 2)}, "7 visible"),
    ]:
        with pytest.raises(logz.InputError, match=message):
            logz.report(*arguments, **options)
    assert not list(tmp_path.iterdir())


def test_it_needs_neither_pyplot_nor_a_display_nor_tex(tmp_path):
    write_dataset(bare(), tmp_path / "a.nc", "run")
    code = (
        "import sys, matplotlib, logz; matplotlib.rcParams['text.usetex'] = True;"
        "logz.report('a.nc'); assert matplotlib.rcParams['text.usetex'];"
        "assert 'matplotlib.pyplot' not in sys.modules"
    )
    environment = os.environ | {"MPLBACKEND": "tkagg", "DISPLAY": ""}
    subprocess.run([sys.executable, "-c", code], cwd=tmp_path, env=environment, check=True)
    assert Read(tmp_path / "a.html").plots == ["log Z"]


FIT = "Samples against held-out rows"


def tracked(valid, sd=0.01, **more):
    """A run with these validation likelihoods, an evaluation apart."""
    steps, flat = 100 * np.arange(len(valid)), np.zeros(len(valid))
    variables = {"log_z": ("step", flat + 5), "log_z_sd": ("step", flat + sd)}
    variables |= {"train_likelihood": ("eval_step", np.add(valid, 1))}
    variables |= {"valid_likelihood": ("eval_step", valid)} | more
    return xr.Dataset(variables, {"step": steps, "eval_step": steps}, {"warnings": "[]"})


@pytest.mark.parametrize(
    ("step", "audited", "words"),
    [(200, -6.0, "past its best, which was at update 200"), (300, -7.0, "changed by -1.00")],
)
def test_the_best_update_is_the_one_that_is_recommended(step, audited, words, tmp_path):
    run = tracked([-9.0, -5, -6, -7], best_step=step, best_valid_likelihood=audited)
    text = Read(logz.report(run, tmp_path / "a.html")).text
    assert words in text
    assert "at update 100" not in text


@pytest.mark.parametrize(
    ("valid", "sd", "words"),
    [
        ([-9.0, -7, -6, -5], 0.01, "No: the validation likelihood changed by +1.00"),
        ([-9.0, -5, -5.01, -5], 0.01, "At this learning rate, yes"),
        ([-9.0, -5, -6, -7], 0.01, "It is past its best, which was at update 100"),
        ([-9.0, -7, -6, -5], 2, "Unclear"),
    ],
)
def test_it_says_whether_learning_has_finished(valid, sd, words, tmp_path):
    text = Read(logz.report(tracked(valid, sd), tmp_path / "a.html")).text
    assert f"Has it finished learning? {words}" in text
    assert f"it is {valid[-1] + 9:.2f} better than the model of update 0" in text


@pytest.mark.parametrize(
    ("audited", "sd", "why"),
    [(5.01, 0.1, None), (5.1, 0.1, "own sd"), (5.3, 0.1, "more likely"), (8, 0.1, "had missed")],
)
def test_it_says_why_the_audit_lies_outside_the_band(audited, sd, why, tmp_path):
    best = {"log_z": audited, "log_z_sd": sd, "tracked_log_z": 5.0, "step": 100}
    best |= {"valid_likelihood": -audited, "train_likelihood": 1 - audited}
    run = tracked([-9.0, -5], **{f"best_{name}": value for name, value in best.items()})
    text = Read(logz.report(run, tmp_path / "a.html")).text
    assert (why or "with no warning") in text
    assert ("below the tracked curve" in text) == bool(why)


def test_a_saved_tracker_is_reported_with_its_own_rows(tmp_path):
    tracker = logz.Tracker(ROWS[:60], ROWS[60:])
    tracker.update(logz.RBM(np.ones((7, 2)), np.full(7, -2), np.zeros(2)))
    tracker.save(tmp_path / "t.nc")
    page = Read(logz.report(tmp_path / "t.nc"))
    assert page.plots[:5] == [*TRACKED[:2], FIT, *MODEL]
    assert "details" in page.tags


@pytest.mark.parametrize("settings", [{"n_hidden": 3}, {"model": "pairwise"}], ids=["rbm", "potts"])
def test_an_alignment_has_its_own_figures(tmp_path, settings):
    codes = np.random.default_rng(0).integers(5, size=(30, 45)).repeat(2, axis=0)
    (tmp_path / "a.fa").write_text(as_fasta(codes, "-ACGU"))
    rows = logz.load_data(tmp_path / "a.fa")
    run = logz.train(rows, updates=2, tune=False, sampler="pcd", **settings)
    page = Read(logz.report(run, tmp_path / "a.html"))
    assert {"Entropy", "Sequence logo", "Contact map"} <= {*page.plots}
    assert "effective number of training sequences is 30." in page.text
    assert f"a site is {run.best_train_likelihood / 45:.3f} in training" in page.text
    assert f"10^{run.best_entropy / np.log(10):.1f} equally likely sequences" in page.text


@pytest.mark.parametrize(("penalties", "explained"), [([1, 1, 2, 2], True), ([2, 2, 1, 1], False)])
def test_a_fall_in_training_is_explained_only_by_a_rising_penalty(penalties, explained):
    steps, falling = [0, 10, 20, 30], [-9.0, -5.0, -6.0, -5.8]
    run = xr.Dataset(
        {f"log_z{each}_sd": ("step", [0.01] * 4) for each in ("", "_averaged")}
        | {f"train_likelihood{each}": ("eval_step", falling) for each in ("", "_averaged")}
        | {"tuning_l1": ("tuning_step", penalties)},
        dict.fromkeys(["step", "eval_step", "tuning_step"], steps),
    )
    findings.penalty(page := Page("run"), run)
    words = "falls by 1.00 nats from update 10 to 20. That is no fault: the tuning raised"
    assert (words in "".join(page._parts)) == explained


def test_one_set_of_samples_serves_all_the_figures(tmp_path, monkeypatch):
    run, draws, draw = logz.train(ROWS, tracking=None, **QUICK), [], samples.draw
    monkeypatch.setattr(samples, "draw", lambda *given: draws.append(given) or draw(*given))
    page = Read(logz.report(run, tmp_path / "a.html", rows=ROWS[:60], valid=ROWS[60:]))
    assert {FIT, "Samples"} <= {*page.plots}
    assert len(draws) == 1
