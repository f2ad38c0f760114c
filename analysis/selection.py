"""Select each method's best trial, and the run to export. Only validation scores are used."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

from jttm.analysis.simplest import complexity, is_close
from jttm.trainables.metrics.limits import Limits, depends_on_erm, limits_of, qualifies
from jttm.trainables.metrics.pooling import complete_runs_by_trial, pooled_trials
from jttm.trainables.metrics.scores import mean_over_groups, mean_scores, objective, rank_key
from jttm.trainables.store.records import Manifest, RaceResult, Scores, Trial
from jttm.trainables.store.store import Store

NEAR_GUESSING = 0.05  # an accuracy at most this far above that of random guesses


class Trained(NamedTuple):
    """The run of one seed of a complete trial."""

    trial: Trial
    seed: int
    key: str
    validation: Scores


@dataclass(frozen=True)
class Selection:
    """A study's trials, with each method's best trial and that trial's confirmation runs."""

    trials: Sequence[Trial]  # each pooled with its race runs
    limits: Limits  # on the best trial of every method but ERM
    best_trials: dict[str, Trial]  # by method; a method is absent if none of its trials qualifies
    confirmations: dict[str, list[Trial]]  # by method, the confirmation runs of its best trial, sorted by seed
    looks: int  # at the test split; 1 unless the study or a best trial changed after test scores existed
    race_runs: Sequence[Trial]
    races: Mapping[str, RaceResult]  # by method
    manifest: Manifest

    @classmethod
    def read(cls, store: Store) -> Self:
        manifest = store.manifest()
        if manifest.spec.search.strategy != "race":
            return cls.of(manifest, store.trials(), store.trials("confirm"), [], {})
        return cls.of(manifest, store.trials(), store.trials("confirm"), store.trials("race"), store.race_results())

    @classmethod
    def of(
        cls,
        manifest: Manifest,
        trials: Sequence[Trial],
        confirmations: Sequence[Trial],
        race_runs: Sequence[Trial],
        races: Mapping[str, RaceResult],
    ) -> Self:
        limits = study_limits(manifest, trials)
        trials = pooled_trials(trials, race_runs)
        by_seed = sorted(confirmations, key=lambda trial: trial["seeds"])
        best_trials = {}
        current = {}
        for method in manifest.searches:
            candidates = trials
            if method in races:
                candidates = [trial for trial in trials if trial["number"] == race_winner(races[method])]
            if best := best_trial(candidates, method, () if method == "erm" else limits):
                best_trials[method] = best
                current[method] = [run for run in by_seed if (run["method"], run["number"]) == (method, best["number"])]
        looks = _count_looks(manifest, confirmations, best_trials)
        return cls(trials, limits, best_trials, current, looks, race_runs, races, manifest)

    def confirmed(self, method: str) -> list[Trial]:
        """Return the complete confirmation runs of the method's best trial."""
        return [trial for trial in self.confirmations.get(method, []) if trial["state"] == "complete"]

    def final_runs(self, method: str) -> list[Trained]:
        """Return the runs of the method's best trial: its confirmation runs, else its race runs, else its own."""
        best = self.best_trials[method]
        return _runs_of(
            self.confirmed(method) or complete_runs_by_trial(self.race_runs)[method, best["number"]] or [best]
        )

    def exportable(self) -> dict[str, Trained]:
        """Return each method's best final run on validation."""
        return {
            method: max(self.final_runs(method), key=lambda run: rank_key(run.validation))
            for method in self.best_trials
        }

    def mean_validation(self, method: str) -> Scores:
        """Return the mean validation scores of the method's final runs."""
        return mean_scores([run.validation for run in self.final_runs(method)])

    def recommended(self) -> Trained | None:
        """Return the exportable run of the simplest method that validation cannot tell from the leader."""
        eligible = self._eligible()
        leader = self._leader_of(eligible)
        if leader is None:
            return None
        close = [method for method in eligible if self._is_close(method, leader)]
        close.sort(key=lambda method: rank_key(self.mean_validation(method)), reverse=True)
        return eligible[min(close, key=lambda method: complexity(method, self.manifest.methods[method]))]

    def leader(self) -> str | None:
        """Return the method with the best mean over its seeds. ERM wins a tie."""
        return self._leader_of(self._eligible())

    def _leader_of(self, runs: Mapping[str, Trained]) -> str | None:
        return max(runs, key=lambda method: method_rank(runs[method], self.mean_validation(method)), default=None)

    def _eligible(self) -> dict[str, Trained]:
        """Return the exportable runs that may be recommended.

        ERM's is left out if it breaks a limit that another method keeps. Guessing has an even worst group, so a method
        that hardly does better is left out if another has learnt something.
        """
        exportable = self.exportable()
        if len(exportable) > 1 and "erm" in exportable and not qualifies(self.best_trials["erm"], self.limits):
            del exportable["erm"]
        level = 1 / len(self.manifest.labels) + NEAR_GUESSING
        learnt = {name: run for name, run in exportable.items() if mean_over_groups(self.mean_validation(name)) > level}
        return learnt or exportable

    def _is_close(self, method: str, leader: str) -> bool:
        runs, leading = self.final_runs(method), self.final_runs(leader)
        if method == leader or len(runs) < 2 or [run.seed for run in runs] != [run.seed for run in leading]:
            return method == leader
        erm = self.mean_validation("erm") if "erm" in self.best_trials else None
        scores, leading_scores = ([run.validation for run in each] for each in (runs, leading))
        return is_close(scores, leading_scores, erm, self.manifest.spec.search.objective)

    def score_to_match(self, trial: Trial) -> float:
        """Return the objective that a run of this unfinished trial needs to become exportable."""
        method = trial["method"]
        if trial["phase"] == "search":
            rivals = [self.best_trials[method]] if method in self.best_trials else []
        else:
            runs = self.race_runs if trial["phase"] == "race" else self.confirmations.get(method, [])
            rivals = [run for run in runs if (run["method"], run["number"]) == (method, trial["number"])]
        best = max((objective(rival["validation"]) for rival in rivals if rival["validation"]), default=0.0)
        return max(0.0, best - 1e-9)  # a mean of equal scores can round upwards


def method_rank(run: Trained, mean: Scores) -> tuple[bool, tuple[float, float], bool]:
    """Return the sort key of the method of `run`, given its mean validation scores.

    Selection inflates a search run's score, so it is not ranked against the score of a confirmation run.
    """
    return run.trial["phase"] == "confirm", rank_key(mean), run.trial["method"] == "erm"


def race_winner(result: RaceResult) -> int | None:
    """Return the number of the trial that won, or None if no trial qualified."""
    return result["contenders"][0]["trial"] if result["contenders"] else None


def best_trial(trials: Iterable[Trial], method: str, limits: Limits = ()) -> Trial | None:
    """Return the method's best complete trial within the limits. The earliest trial wins a tie."""
    ranked = [
        (rank_key(scores), -trial["number"], trial)
        for trial in trials
        if trial["method"] == method and (scores := trial["validation"]) and qualifies(trial, limits)
    ]
    return max(ranked, key=lambda entry: entry[:2])[2] if ranked else None


def study_limits(manifest: Manifest, trials: Iterable[Trial]) -> Limits:
    """Return the study's limits, given trials that include ERM's."""
    search = manifest.spec.search
    return limits_of(search, best_trial(trials, "erm") if depends_on_erm(search) else None)


def front(trials: Iterable[Trial]) -> list[Trial]:
    """Return the Pareto front of worst-group and average accuracy, highest worst-group accuracy first."""
    scored = [
        ((scores["worst_group"], scores["average"]), trial) for trial in trials if (scores := trial["validation"])
    ]
    kept = []
    last_point = None
    for point, trial in sorted(scored, key=lambda entry: entry[0], reverse=True):
        if last_point is None or point[1] > last_point[1] or point == last_point:
            kept.append(trial)
            last_point = point
    return kept


def _count_looks(manifest: Manifest, confirmations: Iterable[Trial], best_trials: Mapping[str, Trial]) -> int:
    """Each late change is one more look. So is each former best trial of a method, unless a late change explains it."""
    tested = {(run["method"], run["number"]) for run in confirmations if run["test"]}
    former = tested - {(method, trial["number"]) for method, trial in best_trials.items()}
    return 1 + max([len(manifest.late_changes), *Counter(method for method, _ in former).values()])


def _runs_of(trials: Iterable[Trial]) -> list[Trained]:
    return [
        Trained(trial, seed, key, scores)
        for trial in trials
        for seed, key, scores in zip(trial["seeds"], trial["runs"], trial["by_seed"], strict=True)
    ]
