"""Decide, when a study resumes, which stored trials to keep and which to run again."""

from typing import NamedTuple

from jttm.search_spaces.searcher import Searcher
from jttm.trainables.store.records import Manifest, Trial, new_trial
from jttm.trainables.store.store import Store


def create_searcher(manifest: Manifest, method: str) -> Searcher:
    return Searcher(method, manifest.searches[method], manifest.spec.search.sampler, manifest.spec.seed)


def reopened(trial: Trial) -> Trial:
    """Return the trial as if it had just started. An interrupted one keeps its intermediate values."""
    fresh = new_trial(trial["phase"], trial["method"], trial["number"], trial["params"], trial["seeds"])
    return fresh | {"checks": trial["checks"] if trial["state"] == "running" else []}


class History(NamedTuple):
    trials: dict[str, list[Trial]]  # Each method's trials are in the order of their numbers, without a gap.
    race_runs: list[Trial]
    confirmations: list[Trial]


def stored_trials(store: Store, manifest: Manifest) -> History:
    """Return each method's trials, and the race runs and confirmation runs that are kept."""
    finished = set((store.root / "stage2").names())

    def is_final(trial: Trial) -> bool:
        """Return whether running it again would give the same result, and its runs are still stored."""
        if trial["state"] == "complete":
            return set(trial["runs"]) <= finished
        return trial["state"] == "pruned" or bool(trial["failure"] and trial["failure"]["repeatable"])

    race_runs = []
    for run in store.trials("race"):
        if is_final(run):
            race_runs.append(run)
        else:  # It runs again if its trial is still in that round.
            store.remove_trial(run)

    confirmations = []
    for trial in store.trials("confirm"):
        # A removed one runs again if its trial is still the best.
        if is_final(trial) and (trial["failure"] or bool(trial["test"]) == ("test" in manifest.splits)):
            confirmations.append(trial)
        else:
            store.remove_trial(trial)

    # A trial whose file was lost gets its parameters from its later runs, or else from a new suggestion.
    known = {
        (trial["method"], trial["number"]): reopened(trial | {"phase": "search", "seeds": manifest.spec.seeds})
        for trial in race_runs + confirmations
    }
    known |= {
        (trial["method"], trial["number"]): trial if is_final(trial) else reopened(trial) for trial in store.trials()
    }
    searched: dict[str, list[Trial]] = {method: [] for method in manifest.searches}
    for (method, number), trial in sorted(known.items()):
        earlier = searched[method]
        while len(earlier) < number:
            params = create_searcher(manifest, method).suggest(earlier, None)
            assert params is not None
            earlier.append(new_trial("search", method, len(earlier), params, manifest.spec.seeds))
        earlier.append(trial)
    return History(searched, race_runs, confirmations)
