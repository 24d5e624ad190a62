"""The schedule of a tuned run, which reads the tracker after each update and each stage."""

import math
from collections.abc import Iterable
from typing import Any, NamedTuple, Self

from logz.checks import unpack
from logz.estimators.result import Estimate
from logz.models.learner import Pace
from logz.samplers.average import time_constant
from logz.samplers.trajectory import MOVE_EVERY
from logz.settings import Settings
from logz.tracking.selection import score_of

_NOTICED = 0.005  # nats that are won in a stage, or lost since the best
_CAUTIOUS = 0.5  # of the default rate
_STIFFEST = 0.5  # a penalty that took more of a weight in one update would be near to unstable


class Score(NamedTuple):
    """A model's likelihoods at one evaluation, and the sd of its log Z."""

    step: int
    train: float
    valid: float
    sd: float

    @classmethod
    def of(cls, estimate: Estimate) -> Self:
        """Read a refined estimate. Without validation rows, the training rows stand in for them."""
        train = estimate.train_likelihood or 0.0
        return cls(estimate.step or 0, train, score_of(estimate), estimate.sd)

    def beats(self, other: Self, least: float) -> bool:
        """Whether it is better on the validation rows, by `least` and by more than the errors."""
        return self.valid - other.valid > max(least, 2 * math.hypot(self.sd, other.sd))


def best_of(scores: Iterable[Score]) -> Score:
    """Return the best on the validation rows. Log Z errs low, so a rough one counts less."""
    return max(scores, key=lambda each: each.valid - each.sd)


class Tuning:
    """The rate and the L1 penalty of a tuned run.

    At every update, the rate moves so that the live model stays within a distance of the averaged
    one. The distance is the sd of ``log q_live − log q_averaged`` over samples of the averaged
    model, so half its square is about their KL divergence. Chains that lag make the live model
    swing from mode to mode, and that shows in the distance long before it shows in the likelihood.
    If the live model lags by far more than that divergence, it has mass in modes that the samples
    lack, and the most that the rate may be is halved.

    After a stage that gains nothing, and in the last stages, the rate and that divergence halve.
    After one that is clearly worse than the best model, training goes back to that model. Until
    then the penalty eases, as long as that gains and the training rows do not pull far ahead of the
    validation rows. It tightens each time that the model has overfitted. A penalty that had to
    start lower than so few rows call for is also tightened on trial, once the gains stop, and for
    as long as that gains.

    Attributes
    ----------
    throttle, haste : float
        The rate before its halvings, and the most that it may be, as multiples of the default.
    setback : int
        The latest step after which training is to go back, or −1.
    wanted : float
        The strongest penalty that is still to be tried.
    on_trial : bool
        Whether this stage tries a stronger penalty than the last one had.
    """

    def __init__(self, settings: Settings, rows: int, pace: Pace) -> None:
        self.settings, self._pace = settings, pace
        self.haste = pace.haste if settings.optimizer == "natural" else 1.0
        # On sparse data the live model lags now and then at any rate, so a lower one only costs.
        self._least_haste = min(self.haste / 2, 1.0)
        self._most = _STIFFEST * (1 - settings.stiffness(0)) / max(settings.stiffness(1, 0), 1e-30)
        self.wanted, self.on_trial = min(pace.first_penalty / rows, self._most), False
        self.l1 = min(self.wanted, pace.most_first)
        self.least, self.halvings = min(pace.least_penalty / rows, self.l1), 0
        self.throttle, self.setback = min(_CAUTIOUS, self.haste), -1
        # The best evaluation of each stage, at the step of its end; and those since.
        self.stages: list[Score] = []
        self.since: list[Score] = []

    @property
    def finished(self) -> bool:
        """Whether it has stopped gaining at the lowest rate."""
        return self.halvings > self._pace.halvings

    def values(self, step: int) -> tuple[float, float]:
        """Return the rate and the penalty of the update that follows `step` others."""
        settings, l1 = self.settings, self.settings.l1
        if l1 is None:
            l1 = self.l1 * (min(step / settings.stage_length, 1) if self._pace.gradual else 1)
        if not settings.tunes_rate:
            return settings.rate(step), l1
        throttle = min(self.throttle, _STIFFEST / max(settings.stiffness(l1), 1e-30))
        return settings.rate(0) * throttle * self._halved(step), l1

    def _halved(self, step: int) -> float:
        """Return the share of the rate that the halvings leave."""
        left = math.ceil((self.settings.most_updates - step) / self.settings.stage_length)
        most = self._pace.halvings
        return 0.5 ** min(max(self.halvings, most + 1 - left), most)

    def follow(self, step: int, distance: float) -> None:
        """Take in the distance of the two models. It reacts no faster than their average does."""
        allowed = self._pace.distance * math.sqrt(self._halved(step))
        change = min(max(math.log(allowed / (distance + 1e-30)), -1), 1)
        # The particles that measure it follow the average, and are up to one move behind it.
        memory = time_constant(self.settings.averaging, step) + MOVE_EVERY
        self.throttle = min(self.throttle * math.exp(change / memory), self.haste)

    def check(self, lag: float, distance: float) -> None:
        """Take in how far the live model's likelihood is behind, by fresh estimates of log Z."""
        if lag > distance**2 + 1:  # twice the divergence that the particles see
            self.haste = max(self.haste / 2, min(self._least_haste, self.haste))

    def consider(self, score: Score, best: Score) -> None:
        """Take in an evaluation, and if it ends a stage, decide on the next.

        `best` is that of the model which training would go back to.
        """
        stages, pace = self.stages, self._pace
        self.since.append(score)
        if score.step - (stages[-1].step if stages else 0) < self.settings.stage_length:
            return
        # A sharp mode that comes and goes can spoil any one evaluation.
        stages.append(best_of(self.since)._replace(step=score.step))
        last, now, self.since = stages[-2:][0], stages[-1], []
        learnt, gain = now.train - last.train, now.valid - last.valid
        least = max(_NOTICED, pace.negligible * abs(now.valid))
        stalled = last is not now and gain - (now.sd - last.sd) < least
        earlier = stages[: -1 - pace.confirming]
        lost = bool(earlier) and best.step <= earlier[-1].step and best.beats(now, least)
        if self._tries_stronger(now, stalled, lost):
            return
        self.halvings += stalled
        stored = now.train - now.valid - (stages[0].train - stages[0].valid)
        eases = learnt > 0 and gain > 0 and stored < pace.slack
        if pace.confirming:  # a heavy mode may have spoilt this stage, or the one before
            # A penalty tells fully only a stage later, so easing must stop before the gains do.
            before = last.valid - stages[-3].valid if len(stages) > 3 else gain
            eases = eases and best_of(stages) is now and 2 * gain - before > least
        if lost:
            overfit = now.train > best.train
            self.l1 = self.least = min(self.l1 * pace.factor**overfit, self._most)
            if self.settings.tunes_rate:  # or else it might only repeat itself
                stages[-1], self.setback = best._replace(step=score.step), score.step
        elif self.l1 > self.least and (eases or (last is now and not pace.gradual)):
            self.l1 = self.wanted = max(self.l1 / pace.factor, self.least)

    def _tries_stronger(self, now: Score, stalled: bool, lost: bool) -> bool:
        """Take back a trial that gained nothing, or begin another; say whether one has begun."""
        factor = self._pace.factor
        if self.on_trial and (stalled or lost):
            self.l1 = self.least = self.wanted = self.l1 / factor
        # Only validation rows can judge it, and only while the run's end is not lowering the rate.
        telling = now.valid != now.train and self._halved(now.step) == 0.5**self.halvings
        due = self.settings.l1 is None and telling and not lost and (stalled or self.on_trial)
        self.on_trial = due and self.l1 * factor <= self.wanted
        if self.on_trial:
            self.l1 = self.least = self.l1 * factor
        return self.on_trial

    def state(self) -> dict[str, Any]:
        """Return where it stands."""
        penalty = "l1", "least", "wanted", "on_trial"
        names = *penalty, "halvings", "throttle", "haste", "setback", "stages", "since"
        return {name: getattr(self, name) for name in names}

    def restore(self, state: dict[str, Any]) -> None:
        saved = unpack(state, "the tuning", *self.state())
        self.l1, self.least, self.wanted, self.on_trial = saved[:4]
        self.halvings, self.throttle, self.haste, self.setback = saved[4:8]
        self.stages, self.since = ([Score(*score) for score in each] for each in saved[8:])
