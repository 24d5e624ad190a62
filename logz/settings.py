"""The settings of a training run: their defaults, their meanings and their checks.

This module is light, so that the command line can build its flags from it.
"""

import difflib
import re
from collections.abc import Callable, Iterable
from dataclasses import asdict, dataclass, field, fields, replace
from typing import Any, Self, TypeVar

from logz.checks import HIDDEN, MAX_RUNGS, REAL, VISIBLE, check_pair, fits, number, one_of, whole
from logz.diagnostics import InputError, option, passing, worded

F = TypeVar("F", bound=Callable[..., Any])

DEFAULT_FAMILY = "rbm"
L1_KNEE = 0.1  # below it the L1 penalty is quadratic; a true corner would hold whole units at 0
RIDGE = 0.01  # added to each variance of the natural gradient, as its authors do
STAGES = 20  # of a tuned run, at most
RATES = {"adam": 0.005, "natural": 0.01}  # the defaults, where they differ from the plain rule's
_REAL_RATE = 0.02  # a real unit has a variance of 1, and a binary one a quarter at most
_OF_MOMENTUM = {"learning_rate", "decay_after", "momentum", "centering"}  # they imply that rule
_TUNED = "hold_out n_hidden updates batch_size optimizer averaging sampler unlearn sweeps rungs"
_TUNED += " chains taper reference eval_every checkpoint_every"
TUNED = frozenset(_TUNED.split())  # their defaults hold only without tuning


def _setting(default: Any, kind: type, meaning: str, choices: tuple = ()) -> Any:
    return field(default=default, metadata={"type": kind, "help": meaning, "choices": choices})


@dataclass(frozen=True)
class Settings:
    """Everything but the data that decides a run. None means a default that depends on others."""

    tune: bool | None = _setting(
        None,
        bool,
        "choose the settings that are left out, from the data's shape and the validation "
        "likelihood; with the default tracking, it is on for a pairwise model, and for any run "
        "outside a sweep whose updates are not given",
    )
    model: str = _setting(DEFAULT_FAMILY, str, "the family of the model: rbm, pairwise or dbm")
    stage: int | None = _setting(None, int, "updates between two decisions of the tuning")
    hold_out: float = _setting(0.0, float, "share of the rows to validate on, if none are given")
    sequence_weights: bool | None = _setting(
        None, bool, "weigh a row by 1 / the rows at 80% identity; by default, in an alignment"
    )
    visible: str | None = _setting(
        None, str, "the visible units; by default binary, or potts for an alignment", VISIBLE
    )
    hidden: str = _setting("binary", str, "the kind of hidden unit", HIDDEN)
    n_hidden: int | str = _setting(
        200, int, "hidden units; for a dbm, those of each layer, as in 500-1000"
    )
    updates: int | None = _setting(15_000, int, "parameter updates in all")
    batch_size: int = _setting(64, int, "examples per update")
    learning_rate: float | None = _setting(
        None,
        float,
        "the rate μ; by default 0.1, or 0.02 with real units, 0.005 for adam, 0.01 for natural",
    )
    decay_after: float | None = _setting(
        None,
        float,
        "α in the schedule min(μ, μα/(t+1)); by default 4,000, but a given rate is constant",
    )
    objective: str = _setting(
        "likelihood",
        str,
        "what to improve",
        ("likelihood", "pseudo-likelihood", "ratio-matching", "score-matching"),
    )
    optimizer: str = _setting(
        "momentum", str, "the update rule", ("sgd", "momentum", "adam", "natural")
    )
    momentum: float = _setting(0.5, float, "memory of the gradient, for momentum and adam")
    centering: bool | None = _setting(None, bool, "centre the gradient; by default, except for sgd")
    weight_decay: float = _setting(0.0, float, "L2 penalty on the weights")
    l1: float | None = _setting(
        None,
        float,
        "L1 penalty on the weights, or one that favours few pairs; by default 0, or tuned",
    )
    taper: float = _setting(
        0.0, float, "spares large weights: l1's pull on a weight w is divided by 1 + taper |w|"
    )
    averaging: int = _setting(500, int, "time constant of the averaged model, in updates")
    sampler: str = _setting(
        "apt", str, "the negative phase", ("apt", "pt", "ptt", "pcd", "fpcd", "cd")
    )
    recycle: bool = _setting(False, bool, "let apt and pt learn from the warmer rungs too")
    unlearn: bool = _setting(False, bool, "put chains in heavy modes that they lack")
    sweeps: int = _setting(1, int, "Gibbs sweeps per update: the k of CD-k and PCD-k")
    chains: int | None = _setting(
        None,
        int,
        "chains; by default the batch size, or with tempering half of it, from 10 to 32, per rung",
    )
    rungs: int = _setting(10, int, "rungs of the ladder at the start")
    max_rungs: int = _setting(50, int, "the most rungs that apt may grow to")
    beta_rate: float = _setting(1e-3, float, "how quickly apt moves the βs")
    swaps: str = _setting("deo", str, "the swap schedule", ("deo", "seo", "rnn", "ape"))
    reference: str = _setting("data", str, "the distribution at β = 0", ("data", "uniform"))
    fast_rate: float = _setting(0.01, float, "learning rate of fpcd's fast weights")
    tracking: str | None = _setting(
        "default", str, "how to track log Z", ("default", "paper", None)
    )
    eval_every: int = _setting(500, int, "updates between refined estimates and likelihoods")
    tolerance: float | None = _setting(
        None, float, "work on each evaluation, and on the audit, until log Z's sd is this small"
    )
    patience: int | None = _setting(
        None, int, "stop after this many evaluations without a better validation likelihood"
    )
    chain_log: bool = _setting(True, bool, "store the records, so that they can be filtered again")
    keep_ladder: bool | None = _setting(
        None,
        bool,
        "store the ladder's records at every update, as the paper's observers need; by default, "
        "unless the run is tuned",
    )
    keep_models: bool | None = _setting(
        None, bool, "store the models of every evaluation; by default, up to 100,000 weights"
    )
    checkpoint_every: int = _setting(1000, int, "updates between checkpoints")
    seed: int = _setting(0, int, "seed of every random draw")

    def __post_init__(self) -> None:
        least = {"rungs": 2, "max_rungs": 2, "seed": 0}
        below = {"momentum": 1, "beta_rate": 1, "hold_out": 1, "decay_after": 1e30}
        for name, about in self.__dataclass_fields__.items():
            value, kind = getattr(self, name), about.metadata["type"]
            if value is None and (about.default is None or (name == "updates" and self.tune)):
                continue
            if name == "n_hidden" and isinstance(value, Iterable):
                value = _checked_layers(value, self.model)
            elif kind is str:
                one_of(value, name, about.metadata["choices"] or [str(value)])
            elif kind is int:
                most = MAX_RUNGS if "rungs" in name else float("inf")
                value = whole(value, name, least.get(name, 1), most)
            elif kind is float:
                positive = name in ("decay_after", "tolerance")
                value = number(value, name, below=below.get(name, 1e7), positive=positive)
            elif not isinstance(value, bool):
                raise InputError(f"{option(name)} must be True or False, not {value!r}.")
            object.__setattr__(self, name, value)
        if self.sampler == "apt" and self.rungs > self.max_rungs:
            cap = f"{option('max_rungs')} ({self.max_rungs})"
            raise InputError(f"{option('rungs')} is {self.rungs}, above {cap}.")
        if self.stiffness(self.l1 or 0) >= 1:
            natural = f" / {RIDGE}" * (self.optimizer == "natural")
            penalty = option("weight_decay")
            penalty = f"({penalty} + {option('l1')} / {L1_KNEE})" if self.l1 else penalty
            raise InputError(
                f"{option('learning_rate')} × {penalty}{natural} must be below 1, or the weights "
                "flip."
            )
        self._check_units()
        if self.recycle and not self.tempered:
            raise InputError(f"{option('recycle')} needs a ladder: the likelihood, and apt or pt.")
        if self.unlearn and not self.can_unlearn:
            raise InputError(f"{option('unlearn')} needs the likelihood, and apt, pt, ptt or pcd.")
        if self.optimizer == "natural" and self.centering is False:
            raise InputError(
                f"The natural gradient is always centred. Leave out {option('centering')}."
            )
        if self.tune and self.tracking != "default":
            raise InputError(f"{option('tune')} needs the default tracking.")
        if self.patience and self.tracking is None:
            raise InputError(
                f"{option('patience')} needs the tracked likelihood. "
                f"{worded('Turn tracking on', 'Leave out --tracking none')}."
            )

    @property
    def width(self) -> int:
        """The hidden units of an RBM, for which `n_hidden` has been checked to be one number."""
        return int(self.n_hidden)

    @property
    def layers(self) -> list[int]:
        """The hidden layers of a deep Boltzmann machine. One number is the size of each of two."""
        sizes = [*map(int, str(self.n_hidden).split("-"))]
        return sizes if len(sizes) > 1 else 2 * sizes

    def _check_units(self) -> None:
        check_pair(self.visible, self.hidden)
        objective = f"{option('objective')} {self.objective}"
        if self.objective == "ratio-matching" and (self.real or self.visible == "potts"):
            raise InputError(f"{objective} needs binary or spin units in both layers.")
        if self.objective == "score-matching" and self.visible != "gaussian":
            raise InputError(f"{objective} needs gaussian visible units.")
        if self.optimizer == "natural" and self.real:
            raise InputError("The natural gradient needs discrete units. Use momentum or adam.")

    @property
    def real(self) -> bool:
        """Whether a layer is real-valued."""
        return self.visible in REAL or self.hidden in REAL

    @classmethod
    def of(cls, given: dict[str, Any]) -> Self:
        """Return the settings with these values; name any that is not a setting."""
        for name in given.keys() - cls.__dataclass_fields__.keys():
            close = difflib.get_close_matches(name, cls.__dataclass_fields__, 1)
            hint = f" Did you mean {close[0]}?" if close else ""
            raise InputError(f"There is no setting called {name}.{hint}")
        return cls(**given)

    def choosing(self, given: set[str], **choices: Any) -> Self:
        """Return a copy with the tuning's choices, except for the settings that the user gave."""
        return replace(self, **{name: choices[name] for name in choices.keys() - given})

    def naturally(self, given: set[str]) -> Self:
        """Switch to the natural gradient, unless the `given` settings or the units rule it out."""
        if self.real:
            return self
        rule = replace(self, optimizer="natural", weight_decay=0.0, l1=0.0, centering=None)
        stable = rule.stiffness(self.l1 or 0, self.weight_decay) < 1
        wanted = stable and given.isdisjoint(_OF_MOMENTUM)
        return self.choosing(given, optimizer="natural") if wanted else self

    @property
    def tempered(self) -> bool:
        """Whether the trainer has a ladder."""
        return self.sampler in ("apt", "pt") and self.objective == "likelihood"

    @property
    def can_unlearn(self) -> bool:
        """Whether the negative phase has persistent chains of the model itself."""
        return self.sampler not in ("cd", "fpcd") and self.objective == "likelihood"

    @property
    def stage_length(self) -> int:
        """The updates between two decisions of the tuning."""
        return self.stage or self.eval_every

    @property
    def update_sweeps(self) -> int:
        """About the sweeps that the negative phase makes in one update, over all its chains."""
        return (self.rungs if self.tempered else 1) * self.chain_count * self.sweeps

    @property
    def most_updates(self) -> int:
        """The number of updates, or the most that tuning will make."""
        return self.updates or STAGES * self.stage_length

    def stiffness(self, l1: float, weight_decay: float | None = None) -> float:
        """Return the most that the penalties shrink a weight in one update, as a share of it."""
        scale = 1 / RIDGE if self.optimizer == "natural" else 1
        weight_decay = self.weight_decay if weight_decay is None else weight_decay
        return self.rate(0) * scale * (weight_decay + l1 / L1_KNEE)

    @property
    def chain_count(self) -> int:
        """The number of chains, per rung where there are rungs."""
        per_rung = min(max(self.batch_size // 2, 10), 32)
        return self.chains or (per_rung if self.tempered else self.batch_size)

    def rate(self, step: int) -> float:
        """Return the learning rate of the update that follows `step` others."""
        rate, decay_after = self._schedule
        return rate if decay_after is None else rate * min(1, decay_after / (step + 1))

    @property
    def _schedule(self) -> tuple[float, float | None]:
        if self.learning_rate is not None:
            return self.learning_rate, self.decay_after
        rate = RATES.get(self.optimizer, _REAL_RATE if self.real else 0.1)
        return rate, self.decay_after or 4000.0

    @property
    def tunes_rate(self) -> bool:
        """Whether the rate's schedule is left to the tuning."""
        return bool(self.tune) and self.learning_rate is None and self.decay_after is None

    @property
    def centered(self) -> bool:
        """Whether the gradient is centred."""
        return self.optimizer != "sgd" if self.centering is None else self.centering

    def resolved(self) -> dict[str, Any]:
        """Return the settings as a run stores them, so that no later default can change it."""
        rate, decay_after = self._schedule
        depending: dict[str, Any] = {"tune": bool(self.tune), "visible": self.visible or "binary"}
        depending |= {} if self.tunes_rate else {"learning_rate": rate, "decay_after": decay_after}
        depending |= {"n_hidden": self.layers} if self.model == "dbm" else {}
        return asdict(self) | depending | {"centering": self.centered, "chains": self.chain_count}

    def check_memory(self, weights: int, units: int, what: str) -> None:
        """Refuse a run that could not fit in memory, of a model that `what` describes."""
        rungs = {"apt": self.max_rungs, "pt": self.rungs}.get(self.sampler, 1)
        states = (rungs * self.chain_count + self.batch_size + 2000) * units
        logged = 24 * rungs * self.chain_count * min(self.checkpoint_every, self.most_updates)
        covariances = 24 * units**2 * (self.optimizer == "natural")
        fits(
            80 * weights + 16 * states + logged + covariances,
            f"A run with {what}, batches of "
            f"{self.batch_size:,} and {rungs * self.chain_count:,} chains",
        )


def _checked_layers(sizes: Any, model: str) -> int | str:
    """Return one size as a number, and several as text, like 500-1000, which any file can hold."""
    if isinstance(sizes, str) and re.fullmatch(r"[0-9]{1,9}(-[0-9]{1,9})+", sizes):
        sizes = [*map(int, sizes.split("-"))]
    elif isinstance(sizes, str) or not getattr(sizes, "ndim", 1):
        sizes = [sizes]
    sizes = [whole(each, "n_hidden") for each in sizes]
    if len(sizes) != 1 and not (sizes and model == "dbm"):
        raise InputError(
            f"{option('n_hidden')} must be a whole number, not {sizes}. Several hidden layers need "
            f"{passing('model', 'dbm', 'dbm')}."
        )
    return "-".join(map(str, sizes)) if len(sizes) > 1 else sizes[0]


def documented(function: F) -> F:
    """Add every setting to the docstring of a function that takes them as keywords."""
    lines = ["", "Other Parameters", "----------------"]
    for each in fields(Settings):
        kind, choices = each.metadata["type"].__name__, each.metadata["choices"]
        kind = "{" + ", ".join(map(repr, choices)) + "}" if choices else kind
        default = f"{each.default!r}{' or tuned' * (each.name in TUNED)}"
        lines += [f"{each.name} : {kind}, default {default}", f"    {each.metadata['help']}"]
    doc = function.__doc__ or ""
    indent = "    " * ("\n    Parameters" in doc)  # Python 3.13 strips a docstring's indent
    function.__doc__ = doc.rstrip() + "\n" + "\n".join(indent + line for line in lines)
    return function
