"""The filter and the smoother against one dense joint Gaussian, solved in 60-digit decimals."""

import decimal
from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from tiny_models import train

import logz
from logz import Entry, Measurement
from logz.statespace import kalman
from logz.statespace.model import DIFFUSE
from logz.tracking import replay
from logz.tracking.presets import filter_for

exact = np.vectorize(decimal.Decimal, otypes=[object])


class Dense:
    """Every entry of every step as one Gaussian, so that nothing is ever marginalised out."""

    def __init__(self):
        self.index, self.mean, self.covariance = {}, exact(np.zeros(0)), exact(np.zeros((0, 0)))
        self.names = []

    def append(self, key, parents, mean, variance):
        """Add a variable: the average of its parents, plus noise."""
        at, share = [self.index[parent] for parent in parents], max(len(parents), 1)
        share = decimal.Decimal(share)
        cross = self.covariance[at].sum(axis=0) / share
        own = cross[at].sum() / share + decimal.Decimal(variance)
        self.index[key] = len(self.mean)
        self.mean = np.append(self.mean, self.mean[at].sum() / share + decimal.Decimal(mean))
        self.covariance = np.block([[self.covariance, cross[:, None]], [cross, np.array(own)]])

    def step(self, step, entries, measurements):
        for entry in entries:
            if entry.name not in self.names:
                parents = [(step - 1, name) for name in entry.between]
                self.append((step - 1, entry.name), parents, entry.mean, entry.variance)
                self.names.append(entry.name)
        drifts = {entry.name: entry.drift for entry in entries}
        for name in self.names:
            self.append((step, name), [(step - 1, name)], 0, drifts.get(name, 0))
        for measured in measurements:
            design = np.zeros((len(measured.value), len(self.mean)))
            design[:, [self.index[step, name] for name in measured.entries]] = measured.matrix
            if measured.previous is not None:
                before = [self.index[step - 1, name] for name in measured.entries]
                design[:, before] = measured.previous
            whiten = np.linalg.inv(np.linalg.cholesky(measured.variance))
            values = exact(whiten) @ exact(measured.value)
            for row, value in zip(exact(whiten) @ exact(design), values, strict=True):
                used = np.flatnonzero(row)
                cross = self.covariance[:, used] @ row[used]
                gain = cross / (cross @ row + 1)
                self.mean = self.mean + gain * (value - row @ self.mean)
                self.covariance = self.covariance - np.outer(gain, cross)

    def belief(self, step, names):
        at = [self.index[step, name] for name in names]
        covariance = self.covariance[np.ix_(at, at)].astype(float)
        return logz.Belief(tuple(names), self.mean[at].astype(float), covariance)


def dense_beliefs(script):
    """Return the filtered and the smoothed beliefs of a list of (entries, measurements)."""
    dense, filtered = Dense(), []
    with decimal.localcontext(prec=60):
        for step, (entries, measurements) in enumerate(script):
            dense.step(step, entries, measurements)
            filtered.append(dense.belief(step, dense.names))
        return filtered, [dense.belief(step, each.names) for step, each in enumerate(filtered)]


class Scripted(logz.Observer):
    def __init__(self, script):
        self.script = script

    def entries(self, record):
        return self.script[record.step][0]

    def observe_change(self, record):
        return [each for each in self.script[record.step][1] if each.previous is not None]

    def observe(self, record, belief):
        return [each for each in self.script[record.step][1] if each.previous is None]


def assert_equals_dense(script, tolerance=1e-8):
    def outcomes(keep_pairs):
        stepper = filter_for([Scripted(script)])
        stepper.keep_pairs = keep_pairs
        return [stepper.step(logz.Record(step)) for step in range(len(script))]

    kept = outcomes(True)
    smoothed = [kept[-1].belief]
    for later, earlier in pairwise(reversed(kept)):
        smoothed.insert(0, kalman.step_back(smoothed[0], later.pair, earlier.belief))
    filtered = [outcome.belief for outcome in outcomes(False)]
    for found, truths in zip((filtered, smoothed), dense_beliefs(script), strict=True):
        for belief, truth in zip(found, truths, strict=True):
            assert belief.names == truth.names
            np.testing.assert_allclose(belief.mean, truth.mean, 0, tolerance)
            # An entry that nothing has measured yet has a variance of millions.
            np.testing.assert_allclose(belief.covariance, truth.covariance, tolerance, tolerance)


def ladder_script(prior, drift, insert_at=None, steps=7, bridge_every=1):
    """The published model: rungs and a bias, read by noisy changes and by noisy gaps."""
    rng, rungs, script = np.random.default_rng(0), ["log_z", "warm", "hottest"], []
    entries = [
        Entry("log_z", 100, prior, drift),
        Entry("warm", 100, prior, drift),
        Entry("hottest", 100, 0, 0),
        Entry("bias", 0, 0.01, 1e-4),
    ]
    for step in range(steps):
        moved, measurements = rungs[:-1], []
        if step:
            before = -np.eye(len(moved), len(moved) + 1)
            now = -before
            now[0, -1] = 1
            noise = rng.normal(0, 0.3, len(moved)), rng.uniform(1e-4, 0.01, len(moved))
            measurements.append(Measurement([*moved, "bias"], *noise, now, before))
        if step == insert_at:
            entries = [*entries, Entry("new", 0, 1e4, drift, ("log_z", "warm"))]
            rungs = [rungs[0], "new", *rungs[1:]]
        if step % bridge_every == 0:
            gaps = np.diff(np.eye(len(rungs)), axis=0)
            noise = rng.normal(-20, 1, len(gaps)), rng.uniform(0.01, 0.1, len(gaps))
            measurements.append(Measurement(rungs, *noise, gaps))
        script.append((entries, measurements))
    return script


@pytest.mark.parametrize("insert_at", [None, 3])
@pytest.mark.parametrize("bridge_every", [1, 3])
@pytest.mark.parametrize(("prior", "drift"), [(4, 0.05), (4, 0), (DIFFUSE, 1), (DIFFUSE, DIFFUSE)])
def test_the_published_model_equals_one_dense_gaussian(prior, drift, insert_at, bridge_every):
    assert_equals_dense(ladder_script(prior, drift, insert_at, bridge_every=bridge_every))


def test_a_far_more_diffuse_prior_changes_nothing():
    usual = dense_beliefs(ladder_script(DIFFUSE, DIFFUSE, 3))[0]
    stepper = filter_for([Scripted(ladder_script(1e10, 1e10, 3))])
    for step, truth in enumerate(usual):
        belief = stepper.step(logz.Record(step)).belief
        np.testing.assert_allclose(belief.mean, truth.mean, 0, 1e-4)
        np.testing.assert_allclose(belief.covariance, truth.covariance, 0, 1e-7)


@given(seed=st.integers(0, 2**32), steps=st.integers(2, 6), most=st.integers(1, 4))
def test_random_models_equal_one_dense_gaussian(seed, steps, most):
    rng, names, script = np.random.default_rng(seed), ["log_z"], []
    for _ in range(steps):
        between = tuple(names[: rng.integers(3)])
        entries = [Entry(name, 1.0, 2.0, rng.choice([0, 0.01, 3])) for name in names]
        entries = entries[: rng.integers(1, 5)]  # the others stand still
        if len(names) < most and rng.random() < 0.6:
            names.append(f"entry_{len(names)}")
            entries.append(Entry(names[-1], rng.normal(), *rng.choice([0, 0.5], 2), between))
        measurements = []
        for rows in rng.integers(1, 4, rng.integers(4)):
            read = rng.permutation(names)[: rng.integers(1, 5)].tolist()
            matrix, previous = rng.normal(size=(2, rows, len(read)))
            root = rng.normal(size=(rows, rows))
            noise = rng.normal(size=rows), root @ root.T + 0.1 * np.eye(rows)
            previous = previous if rng.random() < 0.5 else None
            measurements.append(Measurement(read, *noise, matrix, previous))
        script.append((entries, measurements))
    assert_equals_dense(script)


@pytest.fixture(scope="module")
def run():
    return train(updates=24, tracking=None)


@pytest.mark.parametrize("insert_at", [19, 20])
def test_filter_log_smooths_across_its_blocks(run, monkeypatch, insert_at):
    monkeypatch.setattr(replay, "_BLOCK", 20 if insert_at == 20 else 7)
    script = ladder_script(DIFFUSE, DIFFUSE, insert_at, steps=25)
    result = logz.filter_log(run, [Scripted(script)], smooth=True)
    filtered, smoothed = dense_beliefs(script)
    for variable, name, truths in [
        ("log_z_filtered", "log_z", filtered),
        ("log_z", "log_z", smoothed),
        ("warm", "warm", smoothed),
        ("bias", "bias", smoothed),
    ]:
        mean, variance = np.array([truth.marginal(name) for truth in truths]).T
        np.testing.assert_allclose(result[variable], mean, 0, 1e-8)
        np.testing.assert_allclose(result[f"{variable}_sd"] ** 2, variance, 0, 1e-8)


def test_the_covariance_stays_symmetric_and_positive():
    script = ladder_script(DIFFUSE, DIFFUSE, 500, steps=1500)
    stepper = filter_for([Scripted(script)])
    for step in range(len(script)):
        covariance = stepper.step(logz.Record(step)).belief.covariance
        assert (covariance == covariance.T).all()
        assert not covariance[2].any()  # the hottest rung stays exactly known
        np.linalg.cholesky(np.delete(np.delete(covariance, 2, 0), 2, 1))


def test_a_shared_entry_takes_the_first_prior_and_the_least_drift():
    entries = [Entry("a", 1, 2, 5), Entry("a", 7, 9, 3)]
    belief, drift = kalman.declare(kalman.empty(), entries)
    assert (belief.marginal("a"), drift.tolist()) == ((1, 2), [3])


@pytest.mark.parametrize(
    "arguments",
    [
        ("a", np.nan, 1),
        ("a", 0, 0),
        ("a", 0, np.inf),
        (["a", "b"], 0, 1),
        (["a", "b"], [0, 0], [1, 1, 1]),
        (["a", "b"], [0, 0], [[1, 2], [2, 1]]),
        ("a", 0, 1, [[1, 1]]),
        ("a", 0, 1, np.nan),
        ("a", 0, 1, 1, np.inf),
        ("a", 0, 1, 1, [[1, 1]]),
        ("a", [[0]], 1),
        ("a", "high", 1),
        ([], [], []),
    ],
)
def test_a_measurement_that_would_poison_the_state_is_refused(arguments):
    with pytest.raises(logz.InputError, match="measurement of"):
        Measurement(*arguments)


@pytest.mark.parametrize(
    "entry",
    [Entry("a", np.nan), Entry("a", variance=-1), Entry("a", drift=np.inf), Entry("a", drift=-1)],
)
def test_an_entry_that_would_poison_the_state_is_refused(entry):
    with pytest.raises(logz.InputError, match="entry 'a'"):
        kalman.declare(kalman.empty(), [entry])


def test_an_undeclared_entry_is_named():
    stepper = filter_for([Scripted([([], [Measurement("other", 0, 1)])])])
    with pytest.raises(logz.InputError, match="'other'"):
        stepper.step(logz.Record(0))
    with pytest.raises(logz.InputError, match="'other'"):
        kalman.empty().marginal("other")
