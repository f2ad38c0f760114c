import pytest

from jttm.analysis.selection import Selection
from tests.support.studies import prepare_folder, work_through


@pytest.mark.parametrize("slots", [1, 3])
@pytest.mark.parametrize(
    "changes", [{}, {"search.seeds": 3}, {"confirm.seeds": 4}, {"search.strategy": "race"}, {"search.sampler": "grid"}]
)
def test_only_weights_that_may_be_exported_are_stored(toy, tmp_path, stand_in, slots, changes):
    store, _ = prepare_folder(toy, tmp_path / "out", {"search.trials": 10, "search.sampler": "random"} | changes)
    stored = []

    def work(store, spec, *others):
        stand_in(store, spec, *others)
        stored.extend([store.weights(spec.key).exists()] if spec.method else [])

    jobs = work_through(store, slots, work=work)
    assert not any(job.for_weights for job in jobs)
    assert all(store.weights(run.key).exists() for run in Selection.read(store).exportable().values())
    assert sum(stored) < 0.75 * len(stored)
