"""What a sweep decides on the client: its checks, its folder and its ranking."""

import json
import sys
import threading
from dataclasses import replace

import numpy as np
import pytest
import xarray as xr

import logz
from logz.io.files import read_dataset
from logz.io.locks import FolderLock
from logz.numerics import cluster
from logz.numerics.cluster import Failure
from logz.sweeping.folder import SweepFolder
from logz.sweeping.grid import Grid
from logz.sweeping.job import Job
from logz.sweeping.ranking import rank
from logz.tracking.held_rows import packed

pytest.importorskip("distributed")

ROWS = np.random.default_rng(0).random((400, 6)) < 0.8
DATA = {"the training data": "these"}
QUICK = {"n_hidden": 3, "updates": 20, "sampler": "cd", "learning_rate": 0.01}
PACKED = packed(ROWS)


@pytest.fixture(autouse=True)
def no_cluster(monkeypatch):
    monkeypatch.setattr(cluster, "connect", lambda *_: pytest.fail("work was started"))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"grid": {}}, "grid must map"),
        ({"grid": {"seed": 3}}, "list of values for seed"),
        ({"grid": {"sampler": "cd"}}, "list of values for sampler"),
        ({"grid": {"seed": []}}, "no values for seed"),
        ({"grid": {"learning_rate": [1, 1.0]}}, "repeats a value of learning_rate"),
        ({"grid": {"learnig_rate": [0.1]}}, "Did you mean learning_rate"),
        ({"grid": {"n_hidden": [4, 0]}}, "n_hidden must be.*run with n_hidden=0"),
        ({"grid": {"rungs": [5, 30], "max_rungs": [40, 20]}, "sampler": "apt"}, "rungs=30, max"),
        ({"grid": {"n_hidden": [4, 10**9]}}, "GiB"),
        ({"grid": {"seed": range(200), "updates": range(1, 200)}}, "39,800 runs"),
        ({"seed": 1}, "seed is both"),
        ({"tracking": None}, "Turn tracking on"),
        ({"valid": None}, "held-out"),
        ({"valid": ROWS[:, :5]}, "valid"),
        ({"test": ROWS[:, :5]}, "test"),
        ({"rows": iter([ROWS])}, "iterator"),
        ({"rows": lambda rng, n, held=threading.Lock(): ROWS}, "cannot be sent"),  # noqa: B008
        ({"graph": [(0, 1)]}, "graph needs model='pairwise'"),
        ({"graph": [(0, 6)], "model": "pairwise"}, "graph must join two different sites"),
        ({"workers": 0}, "workers"),
        ({"scheduler": 8786}, "scheduler must be"),
    ],
)
def test_bad_input_is_refused_before_any_work(change, message, tmp_path):
    arguments = {"rows": ROWS, "valid": ROWS, "grid": {"seed": [0]}} | change
    with pytest.raises(logz.InputError, match=message):
        logz.sweep(**arguments, out=tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_missing_dask_names_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "distributed", None)
    with pytest.raises(logz.InputError, match=r"pip install 'logz-tracker\[sweep\]'"):
        logz.sweep(ROWS, ROWS, {"seed": [0]})


def coins(p, sd=0.0, warnings=()):
    """The result of a run whose model is six coins, so that its likelihood is a formula."""
    variables = {
        "weights": (("visible", "hidden"), np.zeros((6, 1))),
        "visible_bias": ("visible", np.full(6, np.log(p / (1 - p)))),
        "hidden_bias": ("hidden", [0.0]),
        "best_log_z": np.log(2) - 6 * np.log(1 - p),
        "best_log_z_sd": sd,
        "best_train_likelihood": 0.0,
        "best_step": 7,
    }
    attrs = {"warnings": json.dumps(warnings), "best_model": "live", "audit": "exact"}
    return xr.Dataset(variables, attrs=attrs)


def per_row(p, rows=ROWS):
    return np.where(rows, np.log(p), np.log(1 - p)).sum(axis=1)


def ranked(*results, test=None, grid=None):
    grid = Grid(grid or {"seed": range(len(results))}, {})
    return rank(grid, results, [""] * len(results), ROWS, test)


def test_ranks_use_validation_rows_only():
    result = ranked(coins(0.2), coins(0.8, 0.03), coins(0.5), test=~ROWS)
    assert result["rank"].values.tolist() == [3, 1, 2]
    assert result.test_likelihood.argmax("seed") == 0
    np.testing.assert_allclose(
        result.valid_likelihood, [per_row(p).mean() for p in (0.2, 0.8, 0.5)]
    )
    test = per_row(0.8, ~ROWS)
    assert result.best_test_likelihood == pytest.approx(test.mean())
    assert result.best_test_likelihood_sd == pytest.approx(np.hypot(test.std(ddof=1) / 20, 0.03))
    assert json.loads(result.attrs["winner"]) == {"seed": 1}
    assert logz.load_model(result).visible_bias == pytest.approx(np.log(4))


def test_pairing_separates_runs_whose_own_intervals_overlap():
    result = ranked(coins(0.8), coins(0.75))
    difference = per_row(0.8) - per_row(0.75)
    assert result.gap[1] == pytest.approx(difference.mean())
    assert result.gap_sd[1] == pytest.approx(difference.std(ddof=1) / 20)
    assert result.gap[1] < result.valid_sample_sd.min()
    assert result.tied.values.tolist() == [True, False]
    assert "clearly ahead" in result.attrs["verdict"]


@pytest.mark.parametrize("rival", [coins(0.75, sd=0.1), coins(0.79)], ids=["log Z", "rows"])
def test_either_error_can_make_a_tie(rival):
    result = ranked(coins(0.8), rival, coins(0.5))
    assert result.tied.values.tolist() == [True, True, False]
    assert "cannot be told apart from another" in result.attrs["verdict"]


def test_a_warned_or_lost_run_cannot_win():
    lost = Failure("killed", "gone")
    result = ranked(coins(0.8, warnings=["disagreement: ..."]), coins(0.5), lost)
    np.testing.assert_array_equal(result["rank"], [np.nan, 1, np.nan])
    assert result.valid_likelihood[0] > result.best_valid_likelihood
    assert result.status.values.tolist() == ["finished", "finished", "killed"]
    assert json.loads(result.attrs["warnings"])[0].startswith("incomplete: 1 of 3")


def test_a_missed_tolerance_does_not_bar_a_run():
    result = ranked(coins(0.5), coins(0.8, warnings=["over-budget: ..."]))
    assert result["rank"].values.tolist() == [2, 1]


def test_without_a_winner_no_model_is_left(tmp_path):
    with SweepFolder(tmp_path, Grid({"seed": [0]}, {}), DATA) as folder:
        folder.finish(ranked(coins(0.8)))
        assert logz.load_model(tmp_path).n_visible == 6
        folder.finish(result := ranked(coins(0.8, warnings=["diverged: ..."])))
    assert "weights" not in result
    assert result.attrs["warnings"].startswith('["no-winner')
    assert not (tmp_path / "model.nc").exists()


def test_every_kind_of_setting_survives_the_file(tmp_path):
    grid = {
        "chains": [None, 4],
        "centering": [None, True],
        "chain_log": [False],
        "sampler": np.array(["cd"]),
    }
    result = ranked(*map(coins, (0.5, 0.6, 0.8, 0.7)), grid=grid)
    with SweepFolder(tmp_path, Grid(grid, {}), DATA) as folder:
        folder.finish(result)
    xr.testing.assert_identical(read_dataset(tmp_path / "sweep.nc", "sweep"), result)
    assert result["rank"].sel(chains=4, centering="None").item() == 1


def test_a_result_is_found_only_by_its_own_settings(tmp_path):
    with SweepFolder(tmp_path, Grid({"n_hidden": [3]}, {"seed": 5}), DATA) as folder:
        folder.store(0, coins(0.8))
    with SweepFolder(tmp_path, Grid({"seed": [4, 5], "n_hidden": [3]}, {}), DATA) as folder:
        assert [folder.load(cell) is not None for cell in (0, 1)] == [False, True]
    # The plan lets seed be fixed again at any value, so the digest alone must tell.
    with SweepFolder(tmp_path, Grid({"n_hidden": [3]}, {"seed": 6}), DATA) as folder:
        assert folder.load(0) is None


def test_a_damaged_result_is_made_again(tmp_path):
    with SweepFolder(tmp_path, Grid({"seed": [0]}, {}), DATA) as folder:
        folder.store(0, coins(0.8))
        (path,) = tmp_path.glob("results/*.nc")
        path.write_bytes(path.read_bytes()[:999])
        assert folder.load(0) is None


def test_a_folder_in_other_use_is_refused(tmp_path):
    (tmp_path / "model.nc").write_text("mine")
    for out, message in ((tmp_path, r"holds model\.nc"), (tmp_path / "model.nc", "is a file")):
        with pytest.raises(logz.InputError, match=message):
            logz.sweep(ROWS, ROWS, {"seed": [0]}, out=out)
    assert [path.name for path in tmp_path.iterdir()] == ["model.nc"]
    folders = [SweepFolder(tmp_path / "a", Grid({"seed": [0]}, {}), DATA) for _ in range(2)]
    with folders[0], pytest.raises(logz.InputError, match="Another writer"), folders[1]:
        pass


def test_a_worker_on_another_file_system_gives_the_same_result(tmp_path):
    settings, run = Grid({"seed": [0]}, QUICK).given(0), tmp_path / "run"
    job = Job(PACKED, PACKED, None, settings, str(run), str(tmp_path / "marker"))
    apart = job.run()
    assert not list(tmp_path.iterdir())

    (tmp_path / "marker").touch()
    run.mkdir()
    threading.Timer(0.3, FolderLock(run).close).start()  # a worker that is slow to die
    xr.testing.assert_equal(job.run(), apart)
    assert logz.open_run(run).best_log_z == apart.best_log_z
    xr.testing.assert_equal(job.run(), apart)  # as when the client died before storing it

    with pytest.raises(logz.InputError, match=r"the client 0\.0"):
        replace(job, version="0.0").run()


def test_a_run_keeps_the_folder_that_release_1_gave_it(tmp_path):
    with SweepFolder(tmp_path, Grid({"seed": [0]}, QUICK), DATA) as folder:
        assert folder.run_folder(0).name == "seed=0-d19680a48e6e"


def test_runs_tune_themselves_only_when_asked(tmp_path):
    found = {}
    for tune in None, True:
        given = Grid({"seed": [0]}, {"tune": tune, "updates": 20}).given(0)
        found[tune] = json.loads(Job(PACKED, PACKED, None, given, None, None).run().settings)
    assert (found[None]["n_hidden"], found[None]["optimizer"]) == (200, "momentum")
    assert (found[True]["n_hidden"], found[True]["optimizer"]) == (32, "natural")


def test_seeds_are_grouped_without_the_runs_that_cannot_be_ranked():
    doubted = coins(0.8, warnings=["disagreement: look."])
    result = ranked(
        coins(0.2), coins(0.5), coins(0.8), doubted, grid={"l1": [0, 0.1], "seed": [0, 1]}
    )
    pair = [per_row(p).mean() for p in (0.2, 0.5)]
    assert result["seeds"].values.tolist() == [2, 1]
    np.testing.assert_allclose(result.valid_likelihood_mean, [np.mean(pair), per_row(0.8).mean()])
    np.testing.assert_allclose(result.valid_likelihood_seed_sd, [np.std(pair, ddof=1), np.nan])
