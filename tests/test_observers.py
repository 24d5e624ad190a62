import copy

import numpy as np
import pytest
import xarray as xr
from tiny_models import errors, random_rbm, train

import logz
from logz.observers.bridge import bridge
from logz.tracking.presets import filter_for


class FaultyGauge(logz.Observer):
    """A user's observer: it reads log Z plus an unknown offset, which is an entry of its own."""

    needs = ("model",)

    def __init__(self):
        self.readings = 0

    def entries(self, record):
        yield logz.Entry("offset", mean=0.0, variance=100.0, drift=0.0)

    def observe(self, record, belief):
        self.readings += 1
        names = "weights", "visible_bias", "hidden_bias"
        reading = logz.RBM(*(record["model"][name] for name in names)).exact_log_z() + 3
        yield logz.Measurement(["log_z", "offset"], reading, 1e-4 / self.readings, [[1, 1]])


PUBLIC = [getattr(logz, name) for name in logz.__all__ if name.endswith("Observer")]
OBSERVERS = [cls for cls in PUBLIC if cls is not logz.Observer] + [FaultyGauge]
# These measure a change or a difference, so need another to say where it starts.
ANCHORS = {
    logz.AISObserver: [logz.BridgeObserver],
    logz.GapObserver: [logz.TrajectoryObserver],
    logz.ProbeObserver: [logz.TrajectoryObserver],
    FaultyGauge: [logz.BridgeObserver],
}


def team(cls):
    return [each() for each in (*ANCHORS.get(cls, ()), cls)]


@pytest.fixture(scope="module")
def run():
    """A run with every kind of record."""
    return train(observers=[cls() for cls in OBSERVERS], updates=200, eval_every=50)


@pytest.fixture(scope="module")
def records(run):
    """The run's records, rebuilt by the documented names, and read-only."""
    records = [logz.Record(step) for step in run["step"].values.tolist()]
    for kind in {kind for cls in OBSERVERS for kind in cls.needs}:
        for name in run:
            if name.startswith(f"{kind}_") and f"{kind}_step" in run[name].dims:
                values = run[name].values.copy()
                values.flags.writeable = False
                for step, value in zip(run[f"{kind}_step"].values, values, strict=True):
                    records[step].setdefault(kind, {})[name.removeprefix(f"{kind}_")] = value
    return records


def test_the_contract_covers_every_public_observer():
    public = [getattr(logz, name) for name in logz.__all__]
    assert [c for c in public if isinstance(c, type) and issubclass(c, logz.Observer)] == PUBLIC


@pytest.mark.parametrize("cls", OBSERVERS)
def test_the_contract(cls, run, records):
    observers = team(cls)
    assert cls.__doc__
    assert observers[-1].name.isidentifier()
    # It reads only the kinds that it names; the data are always checked.
    kinds = {"data"}.union(*(observer.needs for observer in observers))
    narrow = [logz.Record(r.step, **{k: r[k] for k in kinds & r.keys()}) for r in records]
    like = logz.load_model(run, step=0)
    for record in narrow:
        record.refined = record.step in run["eval_step"]
        record.like = like

    stepper, resumed, beliefs = filter_for(observers), filter_for(observers), []
    for record in narrow:
        beliefs.append(stepper.step(record).belief)
        assert np.linalg.eigvalsh(beliefs[-1].covariance)[0] > -1e-8
        if record.step == 120:
            resumed.restore(copy.deepcopy(stepper.state()))
        if record.step > 120:  # all that it remembers survives a checkpoint
            assert (resumed.step(record).belief.mean == beliefs[-1].mean).all()

    # It needs nothing but the stored records, and draws no random numbers.
    result = logz.filter_log(run, observers)
    np.testing.assert_array_equal(result["log_z"], [b.marginal("log_z")[0] for b in beliefs])

    # It tells the filter something, and that is right.
    follows = cls is logz.TrajectoryObserver
    entry = "log_z_averaged" if follows else "log_z"
    names = [f"model_{each}{entry[5:]}" for each in ("weights", "visible_bias", "hidden_bias")]
    exact = [
        logz.RBM(*each).exact_log_z() for each in zip(*(run[n].values for n in names), strict=True)
    ]
    found = result.sel(step=run["model_step"])
    assert np.abs(found[entry] - exact).max() < 0.3
    assert found[f"{entry}_sd"].max() < 0.5
    if others := observers[:-1]:
        assert (logz.filter_log(run, others)[entry] != result[entry]).any()


def test_a_users_entry_is_estimated_stored_and_resumed(tmp_path):
    observers, settings = team(FaultyGauge), {"eval_every": 10, "checkpoint_every": 50}
    whole = train(observers=observers, updates=100, **settings)
    assert abs(whole["offset"][-1] - 3) < 3 * whole["offset_sd"][-1] < 0.1
    assert whole["innovation_faultygauge"].count() == 11
    assert observers[-1].readings == 0

    train(observers=observers, updates=50, out=tmp_path / "run", **settings)
    resumed = train(observers=observers, updates=100, out=tmp_path / "run", resume=True, **settings)
    xr.testing.assert_equal(resumed["offset"], whole["offset"])
    with pytest.raises(logz.InputError, match="FaultyGauge"):
        logz.filter_log(resumed)


def test_a_users_doubt_becomes_a_warning(run):
    class Worrier(logz.Observer):
        def observe(self, record, belief):
            if record.step == 200:
                yield logz.Doubt("late: it is getting late.")
                yield logz.Doubt("outvoted: never shown.", outvoted_below=10)

    result = logz.filter_log(run, [logz.BridgeObserver(), Worrier()])
    assert result.attrs["warnings"] == '["late: it is getting late."]'
    assert np.flatnonzero(result["warning"]).tolist() == [200]


@pytest.mark.parametrize(
    ("members", "message"),
    [
        ({"needs": "ladder"}, "must be a tuple"),
        ({"needs": ("weather",)}, "must be a tuple"),
        ({"observe": lambda *_: [3.0]}, "not a Measurement"),
        ({"observe": lambda *_: [logz.Measurement("log_z", 0, 1, previous=-1)]}, "observe_change"),
        ({"observe": lambda *_: [logz.Measurement("typo", 0, 1)]}, "'typo'"),
    ],
)
def test_a_broken_observer_is_told_what_is_wrong(run, members, message):
    with pytest.raises(logz.InputError, match=message):
        logz.filter_log(run, [type("Broken", (logz.Observer,), members)()])


def gaussian_ladder(rng, distance, chains, previous=np.nan):
    """Two rungs, unit Gaussians `distance` apart; the colder has a log Z of 5, the hotter of 2."""
    cold, hot = rng.normal(size=(2, chains)) * distance - distance**2 / 2
    ladder = {
        "beta": np.array([1.0, 0.0]),
        "id": np.arange(2, dtype="f4"),
        "reference_log_z": 2.0,
        "to_hotter": np.array([cold - 3, 0 * cold]),
        "to_colder": np.array([0 * hot, hot + 3]),
        "from_previous": np.array([previous + 0 * cold, 0 * cold]),
    }
    return ladder


def test_the_bridge_is_right_and_its_sd_is_its_error():
    rng, stepper = np.random.default_rng(0), filter_for([logz.BridgeObserver()])
    ladders = (gaussian_ladder(rng, 2, 100) for _ in range(400))
    outcomes = [stepper.step(logz.Record(i, ladder=each)) for i, each in enumerate(ladders)]
    log_z, sd = np.array([outcome.estimate("log_z") for outcome in outcomes]).T
    assert abs(log_z.mean() - 5) < 4 * sd.mean() / 400**0.5
    assert log_z.std() == pytest.approx(sd.mean(), rel=0.12)
    assert not any(outcome.doubts for outcome in outcomes)


@pytest.mark.parametrize("distance", [12, 200])
def test_rungs_without_overlap_are_dropped_and_flagged(distance):
    rng, stepper = np.random.default_rng(0), filter_for([logz.BridgeObserver()])
    for step in range(20):
        outcome = stepper.step(logz.Record(step, ladder=gaussian_ladder(rng, distance, 10)))
        assert outcome.warnings("log_z")[0].startswith("no-overlap")
        assert outcome.estimate("log_z")[1] > 100


def test_ais_measures_the_log_of_the_mean_weight_and_its_variance():
    rng, weights = np.random.default_rng(0), np.array([1.0, 2.0, 3.0, 6.0])
    record = logz.Record(1, ladder=gaussian_ladder(rng, 1, 4, np.log(weights) + 1000))
    (measured,) = logz.AISObserver().observe_change(record)
    assert measured.entries == ("log_z", "bias")
    assert (measured.matrix.tolist(), measured.previous.tolist()) == ([[1, 1]], [[-1, 0]])
    assert measured.value == pytest.approx(np.log(3) + 1000)
    assert measured.variance.item() == pytest.approx(weights.var(ddof=1) / (4 * 3**2))


def test_the_bias_term_and_the_ais_observer_each_lower_the_error_of_a_real_run():
    model = random_rbm(200, 4, scale=0.3)
    rows = model.gibbs(np.zeros((1000, 200)), 20, seed=0)
    run = train(rows, init=model, updates=500, learning_rate=0.002, eval_every=10)
    unbiased = logz.AISObserver(bias_variance=0, bias_drift=0)
    full, no_bias, no_ais = (
        np.sqrt(np.mean(errors(run, logz.filter_log(run, observers)) ** 2))
        for observers in (None, [unbiased, logz.BridgeObserver()], [logz.BridgeObserver()])
    )
    assert full < 0.7 * min(no_bias, no_ais)
    assert run["bias"][-1] < 0  # the gradient lowers the probability of the cold samples


def test_with_no_guess_the_bridge_solves_bennetts_equation_at_low_overlap():
    to_hotter, to_colder = np.random.default_rng(0).normal(-4.5, 3, (2, 10, 10))
    gaps = bridge({"to_hotter": to_hotter + 5, "to_colder": to_colder - 5}, None)[0][:, None] - 5
    cold, hot = 1 / (1 + np.exp([gaps - to_hotter[:-1], -gaps - to_colder[1:]]))
    np.testing.assert_allclose(cold.sum(axis=1), hot.sum(axis=1), rtol=1e-3)
