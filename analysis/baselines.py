"""Read the stored scores of the simple models that a report shows as a yardstick."""

from jttm.trainables.store.files import digest
from jttm.trainables.store.records import Manifest, Scores
from jttm.trainables.store.store import Store

TF_IDF = "tf-idf"


def baseline_basis(manifest: Manifest) -> str:
    """Return a digest of all that the scores depend on."""
    spec = manifest.spec
    return digest([manifest.fingerprints, spec.min_group_size, spec.search.objective, spec.search.direction])


def baseline_scores(store: Store, split: str) -> dict[str, Scores]:
    """Return each baseline's scores on a split. Those that were stored for other rows or settings are left out."""
    basis = baseline_basis(store.manifest())
    return {name: stored["scores"][split] for name, stored in store.baselines().items() if stored["basis"] == basis}
