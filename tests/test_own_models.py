"""A user's model: how it is copied, references of another class, and constrained states."""

import numpy as np
import pytest
from own_parts import Ising, ising_log_z, random_ising
from scipy.special import comb, expit, logsumexp
from scipy.stats import kstest
from tiny_models import states

import logz
from logz.models.families import adopt

MEAN = np.array([1.0, -0.5, 0.0])
COVARIANCE = np.array([[0.5, 0.3, 0.0], [0.3, 0.4, -0.1], [0.0, -0.1, 0.3]])


class Wide:
    """A normal density that is no model: it has only log q."""

    def log_q(self, states):
        return -np.square(states / 1.5).sum(axis=1) / 2


class Correlated(logz.Model):
    """A normal density, which a random walk samples."""

    def __init__(self, mean, precision, step=0.6):
        self.mean, self.precision, self.step = mean, precision, step

    def parameters(self):
        return {"mean": self.mean, "precision": self.precision}

    def log_q(self, states):
        return -(((states - self.mean) @ self.precision) * (states - self.mean)).sum(axis=1) / 2

    def move(self, states, rng):
        offered = states + self.step * rng.normal(size=states.shape)
        gains = self.log_q(offered) - self.log_q(states)
        return np.where((gains > -rng.exponential(size=len(states)))[:, None], offered, states)

    def reference(self, rows):
        log_z = 1.5 * np.log(2 * np.pi * 1.5**2)
        return logz.Reference(Wide(), log_z, lambda count, rng: rng.normal(0, 1.5, (count, 3)))


def correlated(cls=Correlated, **settings):
    return cls(MEAN.copy(), np.linalg.inv(COVARIANCE), **settings)


def normal_log_z(model):
    return -np.linalg.slogdet(model.precision / (2 * np.pi))[1] / 2


def test_every_copy_keeps_the_settings():
    steps = set()

    class Stepping(Ising):
        def __init__(self, couplings, fields, step=1.0):
            super().__init__(couplings, fields)
            self.step = step

        def move(self, spins, rng):
            steps.add(self.step)
            return super().move(spins, rng)

        def reference(self, rows):  # which has the default step
            found = super().reference(rows)
            return found._replace(model=Stepping(**found.model.parameters()))

    tracker = logz.Tracker(2.0 * states(3) - 1)
    tracker.update(model := Stepping(**random_ising(3).parameters(), step=0.05))
    tracker = logz.Tracker.from_bytes(tracker.to_bytes(), like=model)
    tracker.update(model, 20)
    assert tracker.estimate(averaged=True).model.step == 0.05
    assert logz.estimate_log_z(model, method="ais", budget=2000).model.step == 0.05
    assert steps == {0.05}


class Forgetful(Ising):
    """Its fields are left out of its parameters, so they count as a setting."""

    def parameters(self):
        return {"couplings": self.couplings}

    def reference(self, rows):
        found = super().reference(rows)
        return found._replace(model=Forgetful(**found.model.parameters()))


def test_a_setting_may_decide_the_density_while_it_stays_as_it_is():
    model = Forgetful(random_ising(12).couplings, np.full(12, 2.0))
    found = logz.estimate_log_z(model, method="ais", budget=30_000)
    assert abs(found.log_z - ising_log_z(model)) < 4 * found.sd < 0.3

    tracker = logz.Tracker(2.0 * states(12)[::50] - 1)
    tracker.update(model)
    model.fields += 0.1
    with pytest.raises(logz.InputError, match=r"Forgetful\.parameters must return all that"):
        tracker.update(model)


def test_a_setting_that_the_class_transforms_is_not_transformed_again():
    class Halving(Correlated):
        def __init__(self, mean, precision, step=1.0):
            super().__init__(mean, precision, step / 2)

    assert adopt(adopt(correlated(Halving, step=0.2))).step == 0.1


def test_a_copy_that_would_lose_a_setting_is_refused():
    class Renaming(Correlated):
        def __init__(self, mean, precision, size=1.0):
            super().__init__(mean, precision, size)

    with pytest.raises(logz.InputError, match=r"Keep the argument size as self\.size"):
        logz.estimate_log_z(correlated(Renaming, size=0.05), budget=2000)


class Dotted(Ising):
    def parameters(self):
        return {"pairs.weight": self.couplings, "pairs.bias": self.fields}

    def reference(self, rows):
        found = super().reference(rows)
        return found._replace(model=Dotted(**found.model.parameters()))


def assert_followed(model, grow, truth):
    """Track a model that `grow` changes in place, with a save and a load on the way."""
    rows = 2.0 * states(5) - 1
    tracker = logz.Tracker(
        rows, observers=[*logz.default_observers(), logz.ExactObserver()], chain_log=True
    )
    for step in 1, 20, 40:
        grow()
        tracker.update(model, step)
        tracker = logz.Tracker.from_bytes(tracker.to_bytes(), like=model)
    wanted, found = truth(), logz.estimate_log_z(model, method="combined", budget=20_000)
    grow()  # which must not reach the copies
    for each in tracker.estimate(), found:
        assert each.sd < 0.03
        assert each.log_z == pytest.approx(wanted, abs=4 * each.sd + 1e-4)
        assert logsumexp(np.array(each.model.log_q(rows).tolist())) == pytest.approx(
            wanted, abs=1e-4
        )


def test_parameters_may_have_dotted_names():
    model = Dotted(**random_ising(5).parameters())

    def grow():
        model.fields += 0.1

    assert_followed(model, grow, lambda: ising_log_z(model))


def test_parameters_may_be_tensors_that_need_gradients():
    torch = pytest.importorskip("torch")

    class Fields(logz.Model):
        levels = 2

        def __init__(self):
            self.net = torch.nn.Sequential(torch.nn.Linear(5, 1, bias=False))
            torch.nn.init.zeros_(self.net[0].weight)

        def parameters(self):
            return dict(self.net.named_parameters())

        def log_q(self, states):
            return self.net(torch.as_tensor(states).float())[:, 0]

        def move(self, states, rng):
            fields = self.net[0].weight.detach().numpy()
            return 2.0 * (rng.random(states.shape) < expit(2 * fields)) - 1

        def reference(self, rows):
            return logz.Reference(Fields(), 5 * np.log(2), lambda k, g: g.choice([-1.0, 1], (k, 5)))

    weight = (model := Fields()).net[0].weight

    def grow():
        with torch.no_grad():
            weight.add_(torch.arange(5) / 10)

    assert_followed(model, grow, lambda: torch.log(2 * torch.cosh(weight)).sum().item())
    assert weight.requires_grad


@pytest.mark.parametrize("method", ["auto", "ais", "reverse-ais"])
def test_log_z_from_a_reference_of_another_class(method):
    found = logz.estimate_log_z(model := correlated(), method=method, budget=400_000)
    assert found.sd < 0.05
    assert found.log_z == pytest.approx(normal_log_z(model), abs=4 * found.sd)
    assert not found.warnings


def test_tracking_from_a_reference_of_another_class():
    rows, model = np.random.default_rng(0).multivariate_normal(MEAN, COVARIANCE, 100), correlated()
    tracker = logz.Tracker(rows, eval_every=100)
    for step in range(10, 121, 10):
        model.precision *= 1.05
        tracker.update(model, step)
        if step == 60:
            tracker = logz.Tracker.from_bytes(tracker.to_bytes(), like=model)
    for found in tracker.estimate(), tracker.estimate(averaged=True):
        assert found.sd < 0.05
        assert found.log_z == pytest.approx(normal_log_z(found.model), abs=4 * found.sd)


def test_a_ladder_from_a_reference_of_another_class():
    found = logz.tune_ladder(model := correlated(), chains=30, rounds=4)
    assert (sd := found.log_z_sd[-1].item()) < 0.05
    assert found.log_z[-1].item() == pytest.approx(normal_log_z(model), abs=4 * sd)


def test_real_units_are_drawn_given_the_others():
    drawn = logz.sample(correlated(), 2000, given=[2.0, np.nan, np.nan], sweeps=50)
    assert (drawn[:, 0] == 2).all()
    slopes = COVARIANCE[1:, 0] / COVARIANCE[0, 0]
    means = MEAN[1:] + slopes * (2 - MEAN[0])
    root = np.linalg.cholesky(COVARIANCE[1:, 1:] - np.outer(slopes, COVARIANCE[0, 1:]))
    for white in np.linalg.solve(root, (drawn[:, 1:] - means).T):
        assert kstest(white, "norm").pvalue > 1e-3


class ThreeOfTen(logz.Model):
    """Exactly three units are on. Only its move and its reference's draws keep to that."""

    levels = 2

    def __init__(self, fields):
        self.fields = fields

    def parameters(self):
        return {"fields": self.fields}

    def log_q(self, states):
        return states @ self.fields

    def move(self, states, rng):
        offered = rng.permuted(states, axis=1)
        gains = (offered - states) @ self.fields
        return np.where((gains > -rng.exponential(size=len(states)))[:, None], offered, states)

    def reference(self, rows):
        def draw(count, rng):
            return rng.permuted(np.tile(1.0 * (np.arange(10) < 3), (count, 1)), axis=1)

        return logz.Reference(type(self)(np.zeros(10)), np.log(comb(10, 3)), draw)


FIELDS = np.linspace(-1, 1, 10)
CONSTRAINED_LOG_Z = logsumexp(states(10)[states(10).sum(axis=1) == 3] @ FIELDS)


def test_a_hidden_constraint_is_not_enumerated():
    with pytest.raises(logz.InputError, match="log_q must be -inf outside the constraint"):
        logz.estimate_log_z(ThreeOfTen(FIELDS), method="exact")
    found = logz.estimate_log_z(ThreeOfTen(FIELDS), budget=30_000)
    assert found.method == "combined"
    assert abs(found.log_z - CONSTRAINED_LOG_Z) < 4 * found.sd < 0.1


def test_a_hidden_constraint_is_refused_where_metropolis_moves_would_leave_it():
    class Uniform:
        def log_q(self, states):
            return np.zeros(len(states))

    class FromUniform(ThreeOfTen):
        def reference(self, rows):
            return super().reference(rows)._replace(model=Uniform())

    for call in (
        lambda: logz.estimate_log_z(FromUniform(FIELDS), budget=5000),
        lambda: logz.sample(ThreeOfTen(FIELDS), given=[1] + [np.nan] * 9, sweeps=5),
    ):
        with pytest.raises(logz.InputError, match="log_q must be -inf outside") as caught:
            call()
        assert caught.value.code == "broken-contract"


def test_a_constraint_that_log_q_shows_is_enumerated():
    class Shown(ThreeOfTen):
        def log_q(self, states):
            return np.where(states.sum(axis=1) == 3, states @ self.fields, -np.inf)

    found = logz.estimate_log_z(Shown(FIELDS))
    assert (found.method, found.log_z) == ("exact", pytest.approx(CONSTRAINED_LOG_Z))
