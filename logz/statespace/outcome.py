"""The result of one filter step: the posterior, its warnings and the innovations."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from logz.diagnostics import Code, ContractError, Doubt
from logz.statespace import kalman
from logz.statespace.gating import blame_on_belief
from logz.statespace.model import Belief, Measurement

_HARMLESS = 0.15  # nats; an unresolved clash that widens the sd by less needs no warning


def disagreement(who: str, gap: float) -> Doubt:
    """Return the warning for two estimates that disagree, where either may be the outlier."""
    return Code.DISAGREEMENT(
        f"the {who} estimate is {abs(gap):,.2f} nats {'above' if gap > 0 else 'below'} the others, "
        "and it is unclear which is right. Evaluate this model with a larger budget."
    )


@dataclass(slots=True)
class Outcome:
    """One step's posterior. `outvoted` names the observers whose readings were rejected as low."""

    belief: Belief
    doubts: list[Doubt] = field(default_factory=list)
    innovations: dict[str, float] = field(default_factory=dict)  # by observer, in sd
    outvoted: list[str] = field(default_factory=list)
    pair: kalman.Pair | None = None

    def estimate(self, entry: str) -> tuple[float, float]:
        """Return an entry's mean and sd."""
        mean, variance = self.belief.marginal(entry)
        return mean, math.sqrt(variance)

    def warnings(self, entry: str) -> list[Doubt]:
        """Return the warnings about one entry."""
        return list(dict.fromkeys(d for d in self.doubts if d.entry == entry))

    def sift(self, findings: Iterable[Any], who: str, change: bool) -> Iterator[Measurement]:
        """Yield an observer's measurements, checked against its contract, and keep its warnings."""
        if findings is None or isinstance(findings, Measurement | Doubt):
            findings = () if findings is None else (findings,)
        for finding in findings:
            if isinstance(finding, Doubt):
                self.doubts.append(finding)
            elif not isinstance(finding, Measurement):
                raise ContractError(f"The observer {who} gave {finding!r:.60}, not a Measurement.")
            elif finding.may_fall_low if change else finding.previous is not None:
                raise ContractError(
                    f"The observer {who} must yield measurements that have `previous` from "
                    "observe_change, and those that may fall low from observe."
                )
            else:
                yield finding

    def take_in(self, findings: Iterable[Any], who: str) -> None:
        """Condition on an observer's measurements of the current step, one at a time."""
        for measured in self.sift(findings, who, change=False):
            self._condition(measured, who)

    def smooth(self, later: "Outcome") -> None:
        """Take one backward step of the smoother, from the smoothed outcome of the next step."""
        assert later.pair is not None
        self.belief = kalman.step_back(later.belief, later.pair, self.belief)

    def drop_outvoted(self) -> None:
        """Drop each warning whose entry now has an sd below its `outvoted_below`."""
        self.doubts = [d for d in self.doubts if self.estimate(d.entry)[1] >= d.outvoted_below]

    def _condition(self, measured: Measurement, who: str) -> None:
        """Condition on a measurement, after outlier gating if it may fall low."""
        belief = self.belief
        gap, expected, noise = kalman.innovation(belief, measured)
        self.innovations[who] = gap / math.sqrt(expected + noise)
        blame = blame_on_belief(gap, expected, noise) if measured.may_fall_low else None
        if blame == 0:
            self.outvoted.append(who)
            return
        if blame is not None:
            entry = measured.entries[0]
            slack = np.array([blame * gap**2 * (each == entry) for each in belief.names])
            belief = kalman.diffuse(belief, slack)
            if self.pair:  # the smoother must not carry the jump back as if it were known
                self.pair.covariance[np.diag_indices(len(slack))] += slack
            noise += (1 - blame) * gap**2
            measured = Measurement(measured.entries, measured.value, noise, measured.matrix)
            if blame < 1:
                self.doubts.append(Doubt(disagreement(who, gap), entry, _HARMLESS))
        self.belief = kalman.condition(belief, measured)
