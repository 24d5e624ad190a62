"""One round of the estimator: a pilot, and then independent replicas of the plan that it froze.

1. Short chains look for modes, and give a lower bound on log Z.
2. The search proposes paths. A trial of each measures its length and its variance.
3. Replicas run the path that leads, with its steps spaced by its length.
4. If the trial of another path has mass where the replicas have not been, replicas of that path
   weigh that region.
5. A mixture over the modes that were found has a trial too. If it weighs the region that it covers
   better than the paths do, its replicas take that region over. If the paths have missed nearly
   all of Z, each heavy mode that the replicas have lost gets a mixture of its own.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from logz.checks import unpack, within
from logz.models.base import Model
from logz.models.search import Found, ModeSearch, Proposal
from logz.sampling.comparing import elected, share_of, shows_something, surely_above
from logz.sampling.mixtures import MixtureTrial, mixture_trial
from logz.sampling.phases import lost_modes
from logz.sampling.pooling import mean_of, scatter_of, sum_of
from logz.sampling.regions import SAMPLES, Unvisited, part_of
from logz.sampling.routes import Annealing, Route, Run, Summing
from logz.sampling.runners import Runner, in_turn
from logz.sampling.schedule import Schedule

# Shares of a round's sweeps. Those of a pair are on any model, and more on a wholly rugged one.
_SEARCH = 0.04, 0.2
_THOROUGH_SEARCH = 0.15  # where no series of models shares the search; no sd shows a missed mode
_MIXTURE = 0.02, 0.1  # its sweeps take about three times as long
_LEADING_MIXTURE = 0.5  # times the share of Z that only mixtures found in the round before
_TRIAL, _FIRST_TRIAL = 0.05, 0.2  # of a path that has lost, and of each before any has won
_CHAIN_SWEEPS = 15  # the work of one chain of the search
_FEWEST_CHAINS, _MOST_CHAINS = 192, 16_384
_LEAST_TRIAL = 2000  # sweeps
_USUAL = 100_000  # sweeps of a round of tracking
_LEAST_REPLICA = 500  # sweeps, which leave its fewest particles some 16 steps
_NEGLIGIBLE = 0.01  # a share of Z, or a relative error
_ROUGH = 0.05**2  # a variance; above it, a lone replica may have weighed its modes wrongly
_LUCKY = 0.25  # a variance at which one replica in eight holds most of the weight
_UNSEEN = 2  # ancestors' worth of mass that may lie where a path has put no particle
_MEMORY = 0.8  # per round; a rugged model stays so, even where a search finds nothing


class Round(NamedTuple):
    """The result of one round.

    Attributes
    ----------
    replicas : list of Run
    scatter : float
        The sd of their log Z. A mixture's replicas agree whatever modes it lacks. So where the
        search seldom reaches the heaviest, it is no less than that of the paths alone, and
        for the share of Z that they lacked, than theirs in the round before.
    missed : float
        The share of Z that the leading path missed, and other routes found.
    lower_bound : float
        On log Z.
    outdone : float
        The nats by which the trial of another path is surely above the replicas.
    complete : bool
        False if the paths have failed, and the sweeps did not suffice to find every heavy mode or
        to look at it.
    route : Route or None
        That of the replicas, if no other has weighed a part of Z.
    """

    replicas: list[Run]
    scatter: float
    missed: float
    lower_bound: float
    outdone: float
    complete: bool = True
    route: Route | None = None


class _Trial(NamedTuple):
    route: Route
    run: Run


class Estimator:
    """Estimates the log Z of a model, or of a series of like models, a round at a time.

    It remembers where it has found modes, the length of each path, and which path leads. `others`
    are more paths to try, such as one through the checkpoints of a run.
    """

    def __init__(
        self,
        search: ModeSearch,
        runner: Runner = in_turn,
        others: dict[str, Proposal] | None = None,
    ) -> None:
        self.search, self.rng, self._runner, self._others = search, search.rng, runner, others or {}
        self._schedules: dict[str, Schedule] = {}
        self._leader = search.path_names[-1]
        self._latest: Run | None = None  # the leader's replicas in the last round, by themselves
        self._second = 0.0  # the share of the sweeps that a second path's part then called for
        self._missed = 0.0  # the share of Z that the leader then lacked
        self._rescued = 0.0  # the share that all the paths lacked, and mixtures supplied
        self._scatter = 0.0  # of the paths by themselves, if the heaviest modes were rare
        self._mixes = False  # whether a mixture had a trial; it decides only where the next runs

    def round(
        self,
        model: Model,
        sweeps: float,
        hints: np.ndarray,
        replicas: tuple[int, int] = (1, 1),
        again: bool = False,
    ) -> Round:
        """Spend about so many sweeps of one chain on a pilot and its replicas.

        `replicas` gives their fewest and their most.
        `hints` may be samples of the model. `again` says that the last round was of this model.
        """
        search, rng, thorough = self.search, self.rng, replicas[0] > 1
        found, searching = self._explore(model, sweeps, hints, thorough)
        of_mixture = sweeps * (_MIXTURE[0] + _MIXTURE[1] * search.ruggedness)
        if again:
            of_mixture = max(of_mixture, sweeps * _LEADING_MIXTURE * self._rescued)
        search.ruggedness *= _MEMORY
        starts, complete = np.concatenate([found.favoured, hints[:SAMPLES]]), True
        tried = of_mixture * (1 if thorough else _screening(sweeps, search.backend.breadth))

        with mixture_trial(search, model, starts, (tried, of_mixture), self._mixes) as trial:
            known = self._latest if again else None
            route, rivals, piloting = self._pilot(model, found, hints, sweeps, known, replicas[0])
            left = max(sweeps * (1 - self._second) - searching - piloting - of_mixture, sweeps / 4)
            fewest = within(left / _LEAST_REPLICA, min(2, replicas[0]), replicas[0])
            count = within(left / route.most_sweeps, fewest, replicas[1])
            runs = leading = self._replicas(route, left, count)
            self._respace(self._leader, route, leading)
            self._latest = alone = mean_of(leading)
            if not thorough:  # the leader has only now been measured on this model
                self._challenge(alone, rivals, sweeps)

            of_second, self._second = sweeps * max(self._second, _TRIAL), 0.0
            for rival in rivals.values():
                runs = self._with_path(runs, rival, of_second)
            by_paths = alone if runs is leading else mean_of(runs)
            before, self._scatter = self._scatter * again, scatter_of(runs) if found.rare else 0.0
            suspect = found.rare or alone.variance > _ROUGH or found.lower_bound > alone.log_z
            near = found.lower_bound > alone.log_z - found.slack
            unbounded = math.isinf(found.slack)  # no bound shows a mode's mass, so the mixture must
            self._mixes = unbounded or (near and (thorough or suspect))
            if self._mixes:
                runs = self._with_mixture(runs, trial(), of_mixture, found.rare)
        if unbounded and share_of(alone, mean_of(runs)) < _NEGLIGIBLE:
            runs, complete = self._with_lost_modes(runs, model, starts, of_mixture)
            complete = complete and not found.lone

        whole = mean_of(runs)
        search.remember(model, whole.particles.resampled(SAMPLES, rng).states, leading[0].modes)
        self._missed, self._rescued = 1 - share_of(alone, whole), 1 - share_of(by_paths, whole)
        return Round(
            runs,
            max(scatter_of(runs), self._scatter, before * self._rescued),
            self._missed,
            max(found.lower_bound, whole.lower_bound),
            max((surely_above(rival.run, whole) for rival in rivals.values()), default=0.0),
            complete,
            route if runs is leading else None,
        )

    def extended(self, last: Round, count: int) -> Round:
        """Return the latest round with so many more replicas of its route, which need no pilot."""
        assert last.route
        runs = last.replicas + self._replicas(last.route, count * last.replicas[0].sweeps, count)
        self._latest = whole = mean_of(runs)
        lower_bound = max(last.lower_bound, whole.lower_bound)
        return last._replace(replicas=runs, scatter=scatter_of(runs), lower_bound=lower_bound)

    def _explore(
        self, model: Model, sweeps: float, hints: np.ndarray, thorough: bool
    ) -> tuple[Found, float]:
        """Search for modes; return what was found, and the sweeps that it counts for."""
        search = self.search
        if thorough:  # the last round has shown how much of Z only the search can find
            share, hidden = _THOROUGH_SEARCH, min(search.ruggedness, self._missed)
        else:
            share, hidden = _SEARCH[0], search.ruggedness
            sweeps *= _screening(sweeps, search.backend.breadth)
        chains = within(sweeps * share / _CHAIN_SWEEPS, _FEWEST_CHAINS, _MOST_CHAINS // 4)
        deeper = within(sweeps * _SEARCH[1] * hidden / _CHAIN_SWEEPS, 0, _MOST_CHAINS)
        found = search.explore(model, chains, deeper, hints, thorough)
        return found, min(_CHAIN_SWEEPS * chains, sweeps * share) + _CHAIN_SWEEPS * deeper

    def _pilot(
        self,
        model: Model,
        found: Found,
        hints: np.ndarray,
        sweeps: float,
        known: Run | None,
        replicas: int,
    ) -> tuple[Route, dict[str, _Trial], float]:
        """Fit and try the paths; return the leader's route, the rivals' trials, and their cost.

        The leader needs no trial if its last replicas are `known`, or if it is to have only one.
        """
        rng, thorough, spent = self.rng, replicas > 1, 0.0
        first = thorough and known is None
        groups = [hints, found.states, *[found.favoured] * found.rare]
        routes, runs = {}, {} if known is None else {self._leader: known}
        for name in (*self.search.path_names, *self._others):
            leads, effort = name == self._leader, sweeps * (_FIRST_TRIAL if first else _TRIAL)
            if not (leads or thorough or effort >= _LEAST_TRIAL):
                continue
            routes[name], cost = self._route(name, model, _interleaved(groups, rng), sweeps)
            spent += cost
            if first or not leads:
                routes[name], runs[name] = self._tried(name, routes[name], effort)
                spent += effort
                if thorough:  # the next path is fitted to what this one has found, too
                    groups.append(runs[name].particles.resampled(SAMPLES, rng).states)
        if thorough:
            self._leader = self._elected(runs, sweeps)
        rivals = {n: _Trial(routes[n], run) for n, run in runs.items() if n != self._leader}
        route = routes[self._leader]
        if thorough and isinstance(route, Annealing):
            route = route.for_replicas(replicas, runs[self._leader])
        return route, rivals, spent

    def _route(
        self, name: str, model: Model, starts: np.ndarray, sweeps: float
    ) -> tuple[Route, float]:
        given = self._others.get(name)
        proposal, cost = (given, 0.0) if given else self.search.propose(name, model, starts, sweeps)
        if not isinstance(proposal, Proposal):
            return Summing(proposal), cost
        schedule = self._schedules.get(name, Schedule.first())
        return Annealing(proposal, schedule, self.search.backend.breadth), cost

    def _tried(self, name: str, route: Route, sweeps: float) -> _Trial:
        """Run a route once; if it is new, after a shorter run that spaces its steps."""
        if name not in self._schedules and isinstance(route, Annealing):
            route = self._respace(name, route, [route.run(sweeps / 4, self.rng)])
            sweeps *= 0.75
        run = route.run(sweeps, self.rng)
        return _Trial(self._respace(name, route, [run]), run)

    def _respace(self, name: str, route: Route, runs: list[Run]) -> Route:
        if isinstance(route, Annealing):
            route = route.respaced(runs)
            self._schedules[name] = route.schedule
        return route

    def _challenge(self, leading: Run, rivals: dict[str, _Trial], sweeps: float) -> None:
        """Let a rival lead if it wins twice. One short trial is often lucky, and the lead lasts."""

        def wins(name: str, trial: Run) -> bool:
            # A short trial that has collapsed looks no worse than that, however far off it is.
            runs = {self._leader: leading, name: trial}
            return shows_something(trial, leading) and self._elected(runs, sweeps) == name

        for name, (route, trial) in rivals.items():
            if wins(name, trial) and wins(name, route.run(trial.sweeps, self.rng)):
                self._leader = name
                return

    def _elected(self, runs: dict[str, Run], sweeps: float) -> str:
        coordinates = self.search.backend.coordinates
        return elected(runs, self._leader, self._schedules, sweeps, coordinates, self.rng)

    def _with_path(self, runs: list[Run], rival: _Trial, sweeps: float) -> list[Run]:
        """Let another path weigh the region that the replicas have not visited, if it has mass."""
        rng, whole = self.rng, mean_of(runs)
        region = Unvisited.of(whole.particles, self.search.backend.coordinates, rng)
        share = region.share_of(rival.run.particles, rng) * share_of(rival.run, whole)
        if share < max(_NEGLIGIBLE, region.by_chance / 2):
            return runs
        inside = self._replicas(rival.route, sweeps, len(runs))
        inside = [part_of(run, region.logits(run.particles.states)) for run in inside]
        outside = [part_of(run, -region.logits(run.particles.states)) for run in runs]
        # The variance of the sum is least if each part's sweeps go as the root of its cost.
        own, other = (_root_cost(mean_of(part), whole) for part in (outside, inside))
        self._second = min(max(other / (own + other), _TRIAL), 0.5)
        return [sum_of(pair) for pair in zip(outside, inside, strict=True)]

    def _with_mixture(
        self, runs: list[Run], mixture: MixtureTrial | None, sweeps: float, rare: bool
    ) -> list[Run]:
        """Let a mixture weigh what it covers, in so many sweeps, if it does that better."""
        if not mixture:
            return runs
        (route, trial, region), modal, rng = mixture, mixture.region.modal, self.rng
        logits = [region.logits(modal.completed(run.particles.states, rng)) for run in runs]
        by_paths = mean_of([part_of(*pair) for pair in zip(runs, logits, strict=True)])
        paths = mean_of(runs)
        share, higher = share_of(trial, paths), surely_above(trial, by_paths, 2) > 0
        surer = by_paths.variance > max(4 * trial.variance, 4 * _NEGLIGIBLE**2)
        if rare or higher:
            self.search.ruggedness = max(self.search.ruggedness, share)
        if share < _NEGLIGIBLE / 2 or not (higher or (surer and not _lacks(trial, by_paths, 1))):
            return runs
        inside = self._replicas(route, sweeps, len(runs))
        inside = [part_of(run, region.logits(run.particles.states)) for run in inside]
        if _lacks(mean_of(inside), by_paths, 2):  # the trial was lucky
            return runs
        for run in inside:
            run.particles.states = modal.visible(run.particles.states)
        outside = [part_of(run, -each) for run, each in zip(runs, logits, strict=True)]
        both = [sum_of(pair) for pair in zip(outside, inside, strict=True)]
        # Paths with few ancestors, all in the region, cannot show that no mass lies outside it.
        unseen = _UNSEEN * share_of(paths, mean_of(both)) / paths.particles.effective_ancestors
        return [
            run._replace(variance=run.variance + len(both) * min(unseen, 1) ** 2) for run in both
        ]

    def _with_lost_modes(
        self, runs: list[Run], model: Model, starts: np.ndarray, sweeps: float
    ) -> tuple[list[Run], bool]:
        """Give each heavy mode that the runs lack a mixture; say whether all were looked at."""
        particles = mean_of(runs).particles
        lost, complete = lost_modes(self.search.backend, model, starts, particles, sweeps, self.rng)
        each = sweeps / max(len(lost), 1)
        for own in lost:
            with mixture_trial(self.search, model, own, (each, each)) as trial:
                runs = self._with_mixture(runs, trial(), each, False)
        return runs, complete

    def _replicas(self, route: Route, sweeps: float, count: int) -> list[Run]:
        return self._runner(route, sweeps / count, self.rng.integers(2**63, size=count).tolist())

    def state(self) -> dict[str, Any]:
        """Return what it remembers from one model to the next."""
        return {
            "search": self.search.state(),
            "schedules": {name: tuple(each) for name, each in self._schedules.items()},
            "leader": self._leader,
            "second": self._second,
        }

    def restore(self, state: dict[str, Any]) -> None:
        search, schedules, leader, self._second = unpack(state, "the estimator", *self.state())
        self._schedules = {name: Schedule(*each) for name, each in schedules.items()}
        self._leader = leader or self._leader
        self.search.restore(search)


def _screening(sweeps: float, breadth: int) -> float:
    """Return the factor on the shares of a round that only look for trouble, in a series of models.

    Past the usual sweeps they grow as the square root, since the rounds share what they find.
    """
    return min(math.sqrt(_USUAL * breadth / sweeps), 1.0)


def _lacks(by_mixture: Run, by_paths: Run, sds: float) -> bool:
    """Say whether the paths find more in a mixture's region, and not by one lucky replica."""
    return by_paths.variance < _LUCKY and surely_above(by_paths, by_mixture, sds) > 0


def _root_cost(part: Run, whole: Run) -> float:
    return share_of(part, whole) * math.sqrt(min(part.variance, 1) * part.sweeps) + 1e-9


def _interleaved(groups: list[np.ndarray], rng: np.random.Generator) -> np.ndarray:
    """Return their states in a random order, in which any first few come evenly from each."""
    ranks = np.concatenate([rng.permutation(len(group)) for group in groups])
    return np.concatenate(groups)[ranks.argsort(kind="stable")]
