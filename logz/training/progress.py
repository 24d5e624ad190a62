"""The progress bar."""

from typing import Any

from logz.estimators.result import Estimate
from logz.training.run import Run


class Progress:
    """Shows the better model's last refined figures, the rungs and the swap rate."""

    def __init__(self, run: Run, bar: Any) -> None:
        self.ladder, self.tracked, self.bar = run.trainer.ladder, bool(run.observers), bar

    def show(self, step: int, estimates: list[Estimate]) -> None:
        """Take in one step, and its estimates if it was refined."""
        if self.bar.disable:
            return
        if estimates or (not self.tracked and step % 100 == 0):
            self.bar.set_postfix_str(", ".join(self._figures(estimates)), refresh=False)
        if estimates or step % 10 == 0 or step == self.bar.total:
            self.bar.update(step - self.bar.n)

    def _figures(self, estimates: list[Estimate]) -> list[str]:
        figures = []
        if estimates:
            best = max(estimates, key=lambda each: (not each.warnings, each.valid_likelihood or 0))
            name, mark = "averaged" if best.averaged else "live", " (!)" * bool(best.warnings)
            figures.append(f"{name} model: log Z {best.log_z:.3f} ± {best.sd:.3f}{mark}")
            if best.valid_likelihood is not None:
                figures.append(f"valid {best.valid_likelihood:.2f}")
        if self.ladder:
            rate = self.ladder.flow.swap_rates.mean()
            figures += [f"{len(self.ladder.betas)} rungs", f"swaps {rate:.0%}"]
        return figures
