"""Which stored trials stand when a study starts again, and which are opened anew."""

from jttm.search_spaces.searcher import Searcher
from jttm.trainables.store.records import Manifest, Trial, new_trial
from jttm.trainables.store.store import Store


def create_searcher(manifest: Manifest, method: str) -> Searcher:
    return Searcher(
        method, manifest["searches"][method], manifest["settings"]["search"]["sampler"], manifest["seeds"][0]
    )


def reopened(trial: Trial) -> Trial:
    """One that was interrupted keeps the pruner's checks that it has passed."""
    fresh = new_trial(trial["phase"], trial["method"], trial["number"], trial["params"], trial["seeds"])
    return fresh | {"checks": trial["checks"] if trial["state"] == "running" else []}


def stored_trials(store: Store, manifest: Manifest) -> tuple[dict[str, list[Trial]], list[Trial]]:
    """Each method's trials, by number and without a gap; and the confirmations that stand."""
    finished = set((store.root / "stage2").names())

    def stands(trial: Trial) -> bool:
        """Whether it has ended as it would end again, and its trainings are still there."""
        if trial["state"] == "complete":
            return set(trial["runs"]) <= finished
        return trial["state"] == "pruned" or bool(trial["failure"] and trial["failure"]["repeatable"])

    confirmations = []
    for trial in store.trials("confirm"):
        # Any other is opened anew if its trial wins again.
        if stands(trial) and (trial["failure"] or bool(trial["test"]) == ("test" in manifest["splits"])):
            confirmations.append(trial)
        else:
            store.remove_trial(trial)

    # A trial whose file was lost gets its parameters from its confirmation, or else from a new proposal.
    known = {
        (trial["method"], trial["number"]): reopened(trial | {"phase": "search", "seeds": manifest["seeds"]})
        for trial in confirmations
    }
    known |= {
        (trial["method"], trial["number"]): trial if stands(trial) else reopened(trial) for trial in store.trials()
    }
    searched: dict[str, list[Trial]] = {method: [] for method in manifest["searches"]}
    for (method, number), trial in sorted(known.items()):
        earlier = searched[method]
        while len(earlier) < number:
            params = create_searcher(manifest, method).suggest(earlier, None)
            assert params is not None
            earlier.append(new_trial("search", method, len(earlier), params, manifest["seeds"]))
        earlier.append(trial)
    return searched, confirmations
