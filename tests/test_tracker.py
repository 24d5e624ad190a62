"""The Tracker, fed the models of someone else's trainer."""

import pickle
import random
import signal

import numpy as np
import pytest
import xarray as xr
from training_tools import (
    PARAMETERS,
    ROWS,
    VALID,
    Counter,
    bits,
    codes,
    paper,
    trajectory,
    true_likelihood,
    true_log_z,
)

import logz
from logz.io.state import load_state
from logz.samplers.trajectory import Trajectory

MODELS = trajectory(600)
HUGE = logz.RBM(np.full((24, 6), 1e300), np.zeros(24), np.zeros(6))


def fed(models, **options):
    tracker = logz.Tracker(ROWS, VALID, **{"eval_every": 100} | options)
    for model in models:
        tracker.update(model)
    return tracker


def assert_right(estimate, sd_below):
    assert not estimate.warnings
    assert 0 < estimate.sd < sd_below
    assert estimate.log_z == pytest.approx(true_log_z(estimate.model), abs=4 * estimate.sd)


@pytest.mark.parametrize(
    ("first", "stride", "numbered"),
    [(1, 1, False), (7, 7, True), (7, 7, False), (150, 150, True), (450, 1, True)],
    ids=["every update", "every 7", "every 7, unnumbered", "every 150", "from a trained model"],
)
def test_running_and_refined_estimates_are_right(first, stride, numbered):
    tracker, errors = logz.Tracker(ROWS, VALID, eval_every=200), []
    for step in range(first, 601, stride):
        tracker.update(MODELS[step - 1], step if numbered else None)
        running = tracker.estimate(refine=False)
        assert running.model is MODELS[step - 1]
        errors.append((running.log_z - true_log_z(running.model)) / running.sd)
    assert np.sqrt(np.mean(np.square(errors))) < 2
    for averaged in False, True:
        estimate = tracker.estimate(averaged=averaged)
        assert (estimate.method, estimate.averaged) == ("refined", averaged)
        assert_right(estimate, sd_below=0.05)
        truth = true_likelihood(estimate.model, VALID)
        assert estimate.valid_likelihood == pytest.approx(truth, abs=4 * estimate.sd + 1e-4)
        assert estimate.likelihood(VALID).mean == pytest.approx(estimate.valid_likelihood, abs=1e-4)
    assert tracker.history.step[-1] == (step if numbered else len(errors))


def test_a_model_with_two_wide_layers():
    # Units without weights take it past the sum over a narrow layer, and add log 2 each.
    tracker = logz.Tracker(np.tile(ROWS, 2), eval_every=200)
    for step in range(10, 401, 10):
        arrays = (getattr(MODELS[step], name) for name in PARAMETERS)
        pads = [(0, 24), (0, 42)], (0, 24), (0, 42)
        tracker.update(logz.RBM(*map(np.pad, arrays, pads)), step)
    estimate, truth = tracker.estimate(), true_log_z(MODELS[400]) + 66 * np.log(2)
    assert not estimate.warnings
    assert estimate.sd < 0.2
    assert estimate.log_z == pytest.approx(truth, abs=4 * estimate.sd)


def test_the_averaged_model_is_a_moving_average():
    tracker = logz.Tracker(ROWS, averaging=20)
    tracker.update(MODELS[0], 1000)
    tracker.update(MODELS[-1], 1020)
    kept = 0.95**20
    expected = kept * MODELS[0].weights + (1 - kept) * MODELS[-1].weights
    assert tracker.estimate(averaged=True).model.weights == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize("first", [0, 1700], ids=["from the start", "from a trained model"])
def test_the_papers_method_on_a_private_ladder(first):
    models = trajectory(first + 300, rate=0.01)[first:]  # at 0.1 this method lags by nats
    tracker = fed(models, observers=paper(), chain_log=True)
    history = tracker.history
    errors = history.log_z.values - [true_log_z(model) for model in models]
    assert np.sqrt(np.mean(errors**2)) < 0.2  # the target for the paper's method on MNIST
    assert history.ladder_beta[-1, 0] == 1
    with pytest.raises(logz.InputError, match="do not track the averaged"):
        tracker.estimate(averaged=True)


def test_the_exact_observer_is_exact_and_the_others_never_enumerate(monkeypatch):
    tracker = fed(MODELS[:20], observers=[*logz.default_observers(), logz.ExactObserver()])
    assert_right(tracker.estimate(), sd_below=1e-4)
    assert_right(tracker.estimate(averaged=True), sd_below=1e-4)
    monkeypatch.delattr("logz.models.rbm.exact._columns")
    fed(MODELS[:20]).estimate()


def test_the_exact_observer_refuses_a_large_model_and_leaves_the_tracker_usable():
    tracker = logz.Tracker(np.tile(ROWS, 2), observers=[logz.ExactObserver()])
    with pytest.raises(logz.InputError, match=r"at most 32 units.*48 visible × 33"):
        tracker.update(logz.RBM(np.zeros((48, 33)), np.zeros(48), np.zeros(33)))
    tracker.update(logz.RBM(np.zeros((48, 2)), np.zeros(48), np.zeros(2)))
    assert tracker.estimate().log_z == pytest.approx(50 * np.log(2))


def test_arrays_may_be_changed_in_place_afterwards():
    rows, valid, observers = ROWS.copy(), VALID.copy(), logz.default_observers()
    tracker = logz.Tracker(rows, valid, observers=observers, eval_every=100)
    rows[:], valid[:], observers[:] = 0, 1, []
    for model in MODELS[:60]:
        arrays = [getattr(model, name).copy() for name in PARAMETERS]
        tracker.update(logz.RBM(*arrays))
        for array in arrays:
            array[:] = np.nan
    twin = fed(MODELS[:60])
    assert tracker.estimate() == twin.estimate()
    xr.testing.assert_identical(tracker.history, twin.history)


def test_global_random_state_is_neither_read_nor_written(tmp_path):
    found = []
    for seed in 1, 2:
        random.seed(seed)
        np.random.seed(seed)  # noqa: NPY002
        before = bits([random.getstate(), np.random.get_state()])  # noqa: NPY002
        tracker = fed(MODELS[:55], observers=logz.default_observers(ladder=True))
        tracker.save(tmp_path / "tracker.nc")
        found.append((logz.Tracker.load(tmp_path / "tracker.nc").estimate(), tracker.best()))
        assert bits([random.getstate(), np.random.get_state()]) == before  # noqa: NPY002
    assert found[0] == found[1]
    assert fed(MODELS[:3], seed=1).history.log_z[-1] != fed(MODELS[:3]).history.log_z[-1]


def test_looking_changes_nothing(tmp_path):
    tracker = logz.Tracker(ROWS, VALID, eval_every=100)
    for step, model in enumerate(MODELS[:60]):
        tracker.update(model)
        tracker.estimate(refine=False)
        if step % 25 == 0:
            tracker.save(tmp_path / "tracker.nc")
            assert tracker.history.log_z[-1] == tracker.estimate(refine=False).log_z
    xr.testing.assert_identical(tracker.history, fed(MODELS[:60]).history)


@pytest.mark.parametrize("observers", [None, paper()], ids=["default", "paper"])
def test_the_history_can_be_filtered_again(tmp_path, monkeypatch, observers):
    monkeypatch.setattr("logz.tracking.tracker._SEGMENT", 16)
    tracker = logz.Tracker(ROWS, VALID, observers=observers, eval_every=100, chain_log=True)
    for step in range(3, 200, 3):
        tracker.update(MODELS[step], step)
        if step in (30, 33, 198):
            tracker.estimate()
    history = tracker.history
    assert history.eval_step.values.tolist() == [3, 30, 33, 135, 198]
    assert all(each.attrs["long_name"] for each in history.variables.values())
    history.to_netcdf(tmp_path / "history.nc")
    for log in history, tmp_path / "history.nc":
        again = logz.filter_log(log)
        xr.testing.assert_allclose(again, history[list(again)], rtol=0, atol=1e-6)


@pytest.mark.parametrize(
    "observers", [None, paper(), [logz.ExactObserver(), Counter()]], ids=["default", "paper", "own"]
)
def test_a_loaded_tracker_goes_on_bit_for_bit(tmp_path, observers):
    own = observers if observers and isinstance(observers[-1], Counter) else None
    whole, broken = (fed([], observers=observers, chain_log=True) for _ in range(2))
    for step, model in enumerate([*MODELS[:70], HUGE, *MODELS[70:110]]):
        if step in (0, 1, 40, 71):  # before any model, refined, unrefined and diverged
            broken.save(tmp_path / "broken.nc")
            broken = logz.Tracker.load(tmp_path / "broken.nc", observers=own)
        if step in (40, 71):
            assert broken.estimate() == whole.estimate()
        whole.update(model)
        broken.update(model)
    assert broken.best() == whole.best()
    xr.testing.assert_identical(broken.history, whole.history)
    states = []
    for tracker in whole, broken:
        tracker.save(tmp_path / "end.nc")
        states.append(bits(load_state(tmp_path / "end.nc", "tracker")))
    assert states[0] == states[1]


def test_a_tracker_survives_in_someone_elses_pickled_checkpoint():
    tracker = fed(MODELS[:5])
    twin = pickle.loads(pickle.dumps(tracker))
    for each in tracker, twin:
        each.update(MODELS[60], 61)
    assert twin.estimate() == tracker.estimate()


def test_saving_and_loading_refuse_the_wrong_file(tmp_path):
    tracker, path = fed(MODELS[:2], observers=[logz.ExactObserver(), Counter()]), tmp_path / "a.nc"
    with pytest.raises(logz.InputError, match="does not exist"):
        logz.Tracker.load(path)
    logz.save_model(MODELS[0], path)
    with pytest.raises(logz.InputError, match="model file, not a tracker"):
        logz.Tracker.load(path)
    with pytest.raises(logz.InputError, match="not a tracker"):
        tracker.save(path)
    tracker.save(path, overwrite=True)
    with pytest.raises(logz.InputError, match=r"Counter.*Pass the observers again"):
        logz.Tracker.load(path)
    with pytest.raises(logz.InputError, match="as they were"):
        logz.Tracker.load(path, observers=paper())
    path.write_bytes(path.read_bytes()[:-100])
    with pytest.raises(logz.StoreError, match=r"a\.nc is damaged"):
        logz.Tracker.load(path)


def test_a_diverged_model_warns_stops_and_cannot_win():
    tracker = fed([*MODELS[:101], HUGE])
    estimate = tracker.estimate()
    assert (estimate.step, estimate.sd, codes(estimate)) == (102, np.inf, {"diverged"})
    assert np.isfinite(estimate.log_z)
    assert codes(tracker.history) == {"diverged"}
    assert tracker.should_stop()
    assert tracker.best().step == 101
    tracker.update(MODELS[102])  # the caller has rolled back
    assert_right(tracker.estimate(), sd_below=0.05)
    with pytest.raises(logz.InputError, match="diverged"):
        fed([HUGE]).best()


def test_misuse_is_explained_and_changes_nothing():
    tracker = logz.Tracker(ROWS, eval_every=100)
    for call in tracker.estimate, tracker.best, lambda: tracker.history:
        with pytest.raises(logz.InputError, match=r"update\(rbm\) first"):
            call()
    with pytest.raises(logz.InputError, match="held-out"):
        tracker.should_stop()
    tracker.update(MODELS[0], 5)
    before = tracker.history
    for arguments, named in [
        ([MODELS[1], 5], "step must be a whole number from 6"),
        ([trajectory(1, n_hidden=7)[0]], "follows that RBM of 24 visible × 6 hidden"),
        ([trajectory(1, rows=ROWS[:, 1:])[0]], "23 visible × 6 hidden"),
        ([MODELS[1].weights], "must be a logz.RBM"),
    ]:
        with pytest.raises(logz.InputError, match=named):
            tracker.update(*arguments)
    xr.testing.assert_identical(tracker.history, before)
    for bad in {"valid": VALID[:, 1:]}, {"eval_every": 0}, {"seed": None}, {"observers": "paper"}:
        with pytest.raises(logz.InputError, match=next(iter(bad))):
            logz.Tracker(ROWS, **bad)


def after_each_move(monkeypatch, action):
    move = Trajectory._move
    monkeypatch.setattr(Trajectory, "_move", lambda *arguments: (move(*arguments), action())[0])


def test_ctrl_c_waits_for_the_end_of_an_update(monkeypatch):
    tracker = fed(MODELS[:50])
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
            after_each_move(patch, lambda: signal.raise_signal(signal.SIGINT))
            tracker.update(MODELS[50], 1000)
        assert signal.getsignal(signal.SIGINT) is signal.default_int_handler
    finally:
        signal.signal(signal.SIGINT, before)
    twin = fed(MODELS[:50])
    twin.update(MODELS[50], 1000)
    assert tracker.estimate() == twin.estimate()


def test_an_update_that_failed_halfway_is_never_built_on(tmp_path, monkeypatch):
    tracker = fed(MODELS[:2])
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        after_each_move(patch, lambda: 1 / 0)
        tracker.update(MODELS[50], 1000)
    for call in (
        tracker.estimate,
        lambda: tracker.update(HUGE),
        lambda: tracker.save(tmp_path / "a"),
    ):
        with pytest.raises(logz.InputError, match="did not finish"):
            call()
