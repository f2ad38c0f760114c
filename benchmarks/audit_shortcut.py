"""Measure whether `jttm audit` takes small groups for wrong labels: `python -m benchmarks.audit_shortcut SET`."""

import argparse
import tempfile
from pathlib import Path

import numpy as np
import torch
from sklearn.metrics import roc_auc_score

from benchmarks.data import SETS
from benchmarks.flips import FIRST_SEED, TOP, study_with_flips
from jttm.analysis.audit.errors import Audit, AuditSettings, score_labels, shortcut_odds
from jttm.trainables.pipeline.pipeline import Pipeline

SMALL_GROUP_ODDS = 0.67  # a group is small if its attribute value lowers the odds of its label by a third or more


def measure(name: str, seed: int) -> dict[str, list[float]]:
    """Return each ranking's AUC, and the shares of flipped labels and of small groups' true labels among its first."""
    with tempfile.TemporaryDirectory() as folder:
        store, flipped = study_with_flips(name, seed, Path(folder))
        Pipeline(store).stage1(seed, store.manifest().spec.stage1.epochs)
        audit = Audit.of(store, AuditSettings.of(store))
        train = store.split("train")
        errors = np.flatnonzero(audit.seen.errors)
        plain = score_labels(audit.probability, list(audit.texts.values()), train.labels, errors)
        rankings = {"`jttm audit`": audit.scores[errors], "without the adjustment": plain}
        is_small = (shortcut_odds(train, store.manifest().labels) < SMALL_GROUP_ODDS)[errors]
    flipped = flipped[errors]
    firsts = {name: np.argsort(scores)[:TOP] for name, scores in rankings.items()}
    return {
        name: [roc_auc_score(flipped, -rankings[name]), flipped[first].mean(), (is_small & ~flipped)[first].mean()]
        for name, first in firsts.items()
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("set", choices=SETS)
    parser.add_argument("--draws", type=int, default=3)
    arguments = parser.parse_args()
    torch.set_num_threads(1)
    draws = [measure(arguments.set, seed) for seed in range(FIRST_SEED, FIRST_SEED + arguments.draws)]
    print(f"| ranking | AUC | flipped, of the first {TOP} | true labels of small groups, of the first {TOP} |")
    for name in draws[0]:
        auc, flipped, small = np.mean([draw[name] for draw in draws], axis=0)
        print(f"| {name} | {auc:.3f} | {flipped:.0%} | {small:.0%} |")


if __name__ == "__main__":
    main()
