"""The schedule of a tuned run, which reads the tracked likelihoods after each stage."""

import math
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple, Self

from logz.checks import unpack
from logz.models.learner import Pace
from logz.observers.entries import AVERAGED, LIVE
from logz.samplers.record import Record
from logz.settings import Settings
from logz.statespace.outcome import Outcome
from logz.tracking.log import likelihoods

_LEAST_GAIN, _OVERFIT = 0.005, 0.03  # nats: won in a stage, and lost since the best


class Score(NamedTuple):
    """The averaged model's likelihoods at one evaluation, and the sd of its log Z."""

    step: int
    train: float
    valid: float
    sd: float

    @classmethod
    def of(cls, record: Record, outcome: Outcome) -> Self:
        """Read a refinement. Without validation rows, the training rows stand in for them."""
        entry = AVERAGED if AVERAGED in outcome.belief.names else LIVE
        found = likelihoods(record, outcome, entry)
        train = found["train_likelihood"]
        return cls(
            record.step, train, found.get("valid_likelihood", train), outcome.estimate(entry)[1]
        )

    def beats(self, other: Self, least: float) -> bool:
        """Whether it is better on the validation rows, by `least` and by more than the errors."""
        return self.valid - other.valid > max(least, 2 * math.hypot(self.sd, other.sd))


def best_of(scores: Iterable[Score]) -> Score:
    """Return the best on the validation rows. Log Z errs low, so a rough one counts less."""
    return max(scores, key=lambda each: each.valid - each.sd)


def overfits(scores: Sequence[Score], least: float) -> bool:
    """Whether the last has gained on the training rows, and lost `least` on the validation rows."""
    best = best_of(scores)
    return best.beats(scores[-1], least) and scores[-1].train > best.train


class Tuning:
    """The rate and the L1 penalty, stage by stage.

    The penalty eases while gains carry over to the validation rows, and tightens for good while the
    model overfits or loses on its training rows. The rate halves after each stage that gains
    nothing, and in the last stages.
    """

    def __init__(self, settings: Settings, rows: int, pace: Pace) -> None:
        self.settings, self._pace, self._rate = settings, pace, settings.rate(0)
        if settings.optimizer == "natural":
            self._rate *= pace.slowing
        # A penalty that took half of a weight in one update would be near to unstable.
        self._most = 0.5 * (1 - settings.stiffness(0)) / max(settings.stiffness(1, 0), 1e-30)
        self.l1 = self._first = min(pace.first_penalty / rows, pace.most_first, self._most)
        self.least, self.halvings = min(pace.least_penalty / rows, self.l1), 0
        # The best evaluation of each stage, at the step of its end; and those since.
        self.stages: list[Score] = []
        self.since: list[Score] = []

    @property
    def finished(self) -> bool:
        """Whether it has stopped gaining at the lowest rate."""
        return self.halvings > self._pace.halvings

    def values(self, step: int) -> tuple[float, float]:
        """Return the rate and the penalty of the update that follows `step` others."""
        settings = self.settings
        rate, l1 = settings.rate(step), self.l1 if settings.l1 is None else settings.l1
        if settings.tunes_rate:
            left = math.ceil((settings.most_updates - step) / settings.stage_length)
            most = self._pace.halvings
            rate = self._rate / 2 ** min(max(self.halvings, most + 1 - left), most)
        return rate, l1

    def consider(self, score: Score) -> None:
        """Take in an evaluation, and if it ends a stage, decide on the next."""
        stages, pace = self.stages, self._pace
        self.since.append(score)
        if score.step - (stages[-1].step if stages else 0) < self.settings.stage_length:
            return
        # A sharp mode that comes and goes can spoil any one evaluation.
        stages.append(best_of(self.since)._replace(step=score.step))
        last, now, self.since = stages[-2:][0], stages[-1], []
        learnt, gain = now.train - last.train, now.valid - last.valid
        least = max(_LEAST_GAIN, pace.negligible * abs(now.valid))
        self.halvings += last is not now and gain - (now.sd - last.sd) < least
        overfit, eases = overfits(stages, _OVERFIT), learnt > 0 and gain > pace.carried * learnt
        if pace.confirming:  # a heavy mode may have spoilt this stage, or the one before
            best = best_of(stages)
            # A penalty tells fully only a stage later, so easing must stop before the gains do.
            before = last.valid - stages[-3].valid if len(stages) > 3 else gain
            overfit = overfit and best is not last
            eases = eases and best is now and 2 * gain - before > least
        # The modes are too sharp for the ladder. Without one, a run is too noisy to tell.
        sharp = self.settings.tempered and learnt < -_OVERFIT and not overfit
        if overfit or sharp:
            self.l1 = self.least = min(max(self.l1 * pace.factor, sharp * self._first), self._most)
        elif last is now or eases:
            self.l1 = max(self.l1 / pace.factor, self.least)

    def state(self) -> dict[str, Any]:
        """Return where it stands."""
        names = "halvings", "l1", "least", "stages", "since"
        return {name: getattr(self, name) for name in names}

    def restore(self, state: dict[str, Any]) -> None:
        self.halvings, self.l1, self.least, *scores = unpack(state, "the tuning", *self.state())
        self.stages, self.since = ([Score(*score) for score in each] for each in scores)
