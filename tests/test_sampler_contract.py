"""What every sampler must do, and a user's own through all three uses."""

import numpy as np
import pytest
import xarray as xr
from own_parts import Annealer, AnnealerObserver, random_ising
from tiny_models import random_rbm, three_modes

import logz
from logz.io.state import load_state, save_state
from logz.models.families import compiled
from logz.samplers import plan
from logz.samplers.built_in import FIELDS
from logz.samplers.recorder import Recorder

MODELS = {
    "narrow": lambda scale: random_rbm(12, 4, scale),
    "wide": lambda scale: random_rbm(42, 41, scale / 4),
    "own": lambda scale: random_ising(6, scale),
}


@pytest.mark.parametrize("family", MODELS)
@pytest.mark.parametrize("kind", [*FIELDS, Annealer.kind])
def test_a_sampler_keeps_to_its_fields_and_resumes_exactly(kind, family, tmp_path, monkeypatch):
    monkeypatch.setattr(plan, "LEAST", 2000)
    backend, first = compiled(MODELS[family](0.1))
    reference = first.reference(None)
    rows = reference.draw(30, np.random.default_rng(0))

    def fresh():
        own = [Annealer()] * (kind == Annealer.kind)
        return Recorder({kind}, own, backend, first, reference, rows, rows, averaging=5, seed=0)

    def records(recorder, steps):
        for step in steps:
            live, record = backend.compile(MODELS[family](0.1 + step / 50)), logz.Record(step)
            recorder.step(record, live)
            if step == 20:
                recorder.refine(record, live)
                recorder.extend(record, {})
            untouched = backend.compile(MODELS[family](0.1 + step / 50))
            np.testing.assert_equal(live.parameters(), untouched.parameters())
            yield dict(record)

    unbroken, resumed = fresh(), fresh()
    list(records(unbroken, [0, 10]))
    save_state(unbroken.state(), tmp_path / "state.nc", "tracker")
    resumed.restore(load_state(tmp_path / "state.nc", "tracker"))
    found = list(records(unbroken, [20, 30]))
    np.testing.assert_equal(list(records(resumed, [20, 30])), found)

    fields, sizes = unbroken.samplers[kind].fields, {}
    assert found[0][kind].keys() == fields.keys()
    for name, value in found[0][kind].items():
        for dim, size in zip(fields[name][0].split(), np.shape(value), strict=True):
            assert sizes.setdefault(dim, size) == size


def train(folder, updates, observers):
    settings = {"n_hidden": 4, "eval_every": 50, "sampler": "pcd", "resume": True}
    return logz.train(three_modes(), out=folder, updates=updates, observers=observers, **settings)


def test_an_own_sampler_works_online_stored_resumed_and_offline(tmp_path):
    observers = [AnnealerObserver()]
    whole = train(tmp_path / "whole", 200, observers).load()
    train(tmp_path / "parts", 100, observers)
    xr.testing.assert_equal(train(tmp_path / "parts", 200, observers), whole)
    assert whole.annealer_log_weights.dims == ("annealer_step", "annealer_chain")

    again = logz.filter_log(tmp_path / "whole", observers)
    np.testing.assert_allclose(again.log_z, whole.log_z, atol=1e-9)
    tracker = logz.Tracker(three_modes(), observers=observers, chain_log=True)
    tracker.update(model := logz.load_model(whole, step=200))
    for found in whole, tracker.history, logz.filter_log(tracker.history, observers):
        assert (sd := found.log_z_sd[-1].item()) < 0.1
        assert found.log_z[-1] == pytest.approx(model.exact_log_z(), abs=4 * sd)


def bringing(sampler, **members):
    members["samplers"] = lambda self: [sampler()]
    return [type("AnnealerObserver", (AnnealerObserver,), members)()]


def test_a_new_field_matters_only_to_those_who_read_it(tmp_path):
    class Richer(Annealer):
        fields = Annealer.fields | {"steps": ("", "annealing steps")}

    run = train(tmp_path, 50, [AnnealerObserver()])
    np.testing.assert_allclose(logz.filter_log(run, bringing(Richer)).log_z, run.log_z)
    reader = bringing(Richer, observe=lambda self, record, belief: record["annealer"]["steps"])
    with pytest.raises(logz.InputError, match="lacks the variable annealer_steps"):
        logz.filter_log(run, reader)


def test_renamed_state_needs_a_version_and_a_migration(tmp_path):
    class Renamed(Annealer):
        def state(self):
            return {"length": self.steps}

        def restore(self, state):
            self.steps = state["length"]

    class Versioned(Renamed):
        version = 2

    class Migrating(Versioned):
        def migrate(self, state, version):
            return {"length": state["steps"]}

    train(tmp_path / "a", 100, [AnnealerObserver()])
    for sampler, words in (Renamed, "lacks 'length' and has 'steps'"), (Versioned, "has version 1"):
        with pytest.raises(logz.InputError, match=words) as caught:
            train(tmp_path / "a", 150, bringing(sampler))
        assert caught.value.code == "saved-state"
    whole = train(tmp_path / "b", 150, [AnnealerObserver()])
    xr.testing.assert_equal(train(tmp_path / "a", 150, bringing(Migrating)), whole)


def test_an_observer_may_gain_an_argument_but_not_lose_its_memory(tmp_path):
    def counting(name, **members):
        members.setdefault("__init__", lambda self: setattr(self, name, 0))
        members["observe"] = lambda self, *_: setattr(self, name, getattr(self, name) + 1)
        return [logz.ExactObserver(), type("Counting", (logz.Observer,), members)()]

    def with_argument(self, scale=1.0):
        self.count, self.scale = 0, scale

    train(tmp_path, 50, counting("count"))
    with pytest.raises(logz.InputError, match="lacks 'total', which would start afresh"):
        train(tmp_path, 60, counting("total"))
    assert train(tmp_path, 60, counting("count", __init__=with_argument)).step[-1] == 60


@pytest.mark.parametrize("part", ["trajectory", "level"])
def test_a_tracker_without_a_samplers_state_is_refused(tmp_path, part):
    tracker = logz.Tracker(three_modes())
    tracker.update(random_rbm(12, 3))
    tracker.save(path := tmp_path / "tracker.nc")
    state = load_state(path, "tracker")
    del state["latest"]["monitor"]["recorder"]["samplers"][part]
    save_state(state, path, "tracker")
    with pytest.raises(logz.InputError, match=f"lacks '{part}'"):
        logz.Tracker.load(path)


@pytest.mark.parametrize(
    ("members", "words"),
    [
        ({"kind": "level"}, "kind is 'level', but must be"),
        ({"fields": {"log_weights": "chain"}}, "fields must give each field's dimensions"),
        (
            {"refine": lambda self, context: {"other": 1}},
            "must return None or a dict of log_weights",
        ),
        ({"refine": lambda self, context: {"log_weights": 1.0}}, "must be numbers along 'chain'"),
    ],
)
def test_a_broken_sampler_is_named(members, words):
    with pytest.raises(logz.InputError, match=words) as caught:
        observers = bringing(type("Faulty", (Annealer,), members))
        logz.Tracker(three_modes(), observers=observers).update(random_rbm(12, 3))
    assert caught.value.code == "broken-contract"


def test_an_own_sampler_changes_no_other_samplers_numbers():
    histories = []
    for more in [], [AnnealerObserver()]:
        observers = [logz.TrajectoryObserver(), *more]
        tracker = logz.Tracker(three_modes(), observers=observers, chain_log=True)
        for step in 0, 50:
            tracker.update(random_rbm(12, 3, 0.5 + step / 100), step)
        histories.append(tracker.history.trajectory_log_ratio)
    xr.testing.assert_identical(*histories)


def test_samplers_that_differ_deep_in_a_long_array_are_told_apart():
    def tracker(*schedules):
        made = [Annealer() for _ in schedules]
        for sampler, schedule in zip(made, schedules, strict=True):
            sampler.schedule = schedule
        observers = [each for sampler in made for each in bringing(lambda s=sampler: s)]
        return logz.Tracker(three_modes(), observers=observers, chain_log=True)

    one, other = np.zeros((2, 5000))
    (same := tracker(one, other)).update(random_rbm(12, 3))
    assert same.history.sizes["annealer_step"] == 1
    other[2500] = 1
    with pytest.raises(logz.InputError, match="Two different samplers make 'annealer' records"):
        tracker(one, other)


def test_a_sampler_that_defines_no_state_resumes_with_its_plain_attributes(tmp_path):
    class Counting(logz.Sampler):
        kind, fields = Annealer.kind, Annealer.fields | {"calls": ("", "refinements so far")}

        def start(self, context):
            self.steps, self.calls, self.reference = 20, np.zeros(1), context.reference

        def refine(self, context):
            self.calls += 1
            return Annealer.refine(self, context) | {"calls": self.calls[0]}

    whole = train(tmp_path / "whole", 200, bringing(Counting)).load()
    train(tmp_path / "parts", 100, bringing(Counting))
    xr.testing.assert_equal(train(tmp_path / "parts", 200, bringing(Counting)), whole)
    assert whole.annealer_calls.values.tolist() == [1, 2, 3, 4, 5]
