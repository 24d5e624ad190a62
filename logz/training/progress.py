"""The progress bar."""

from typing import Self

from tqdm import tqdm

from logz.observers.entries import LIVE, mean_and_sd, rounding_of
from logz.observers.outcome import Outcome
from logz.samplers.record import Record
from logz.tracking.log import likelihoods
from logz.training.run import Run


class Progress:
    """Shows log Z ± sd and validation likelihood as last refined, the rungs and the swap rate."""

    def __init__(self, run: Run, visible: bool) -> None:
        self.ladder, self.bar = run.trainer.ladder, None
        self.tracked = bool(run.observers)
        if visible:
            self.bar = tqdm(
                total=run.settings.most_updates,
                initial=max(run.trainer.step, 0),
                bar_format="{percentage:3.0f}%|{bar}| {remaining}{postfix}",
                dynamic_ncols=True,
            )
            if not self.bar.fp.isatty():
                self.bar.mininterval = 10  # a log file needs few lines

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        if self.bar is not None:
            self.bar.close()

    def show(self, record: Record, outcome: Outcome | None) -> None:
        """Take in one step."""
        if self.bar is None:
            return
        if outcome or (not self.tracked and record.step % 100 == 0):
            self.bar.set_postfix_str(", ".join(self._figures(record, outcome)), refresh=False)
        self.bar.update(record.step - self.bar.n)

    def _figures(self, record: Record, outcome: Outcome | None) -> list[str]:
        figures = []
        if outcome:
            mark = " (!)" if outcome.warnings(LIVE) else ""
            log_z, sd = mean_and_sd(outcome.belief, LIVE, rounding_of(record))
            figures.append(f"log Z {log_z:.3f} ± {sd:.3f}{mark}")
            if "valid_likelihood" in (found := likelihoods(record, outcome, LIVE)):
                figures.append(f"valid {found['valid_likelihood']:.2f}")
        if self.ladder:
            rate = self.ladder.flow.swap_rates.mean()
            figures += [f"{len(self.ladder.betas)} rungs", f"swaps {rate:.0%}"]
        return figures
