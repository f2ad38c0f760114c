"""Count how often planted shortcuts are found, and how often shuffled labels give any.

python -m benchmarks.discovery.finding multinli reviews.csv
"""

import argparse
from collections import Counter
from itertools import product
from typing import Any

import numpy as np

from benchmarks.discovery.planting import KINDS, Rows, plant, real_rows
from jttm.study.config.encoder import open_encoder
from jttm.study.config.loading import load_settings
from jttm.study.config.schema import Model
from jttm.study.data.corpus import read_corpus
from jttm.study.discovery.auto_groups import find_shortcuts
from jttm.study.discovery.rules import rows_with
from jttm.study.discovery.table import Table

SHARES = (0.05, 0.15, 0.3)
MIN_JACCARD = 0.6


def discover(rows: Rows, text: list[str], vectors: Any) -> list[tuple[dict[str, Any], Any]]:
    """Return each shortcut, with a mask of its rows."""
    settings = load_settings({"data": {"train": rows, "validation": rows[:100], "text": text}})
    corpus = read_corpus(settings)
    table = Table.of(settings.data, corpus.splits["train"].rows, sorted({"source"} & rows[0].keys()))
    return [(shortcut, rows_with(shortcut, table)) for shortcut in find_shortcuts(settings, corpus, vectors)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sets", nargs="+")
    parser.add_argument("--rows", type=int, default=6000)
    parser.add_argument("--seeds", type=int, nargs="+", default=[1, 2, 3])
    parser.add_argument("--shuffles", type=int, default=50)
    arguments = parser.parse_args()
    vectors = open_encoder(Model(), ["a", "b"], 1).word_vectors
    for name in arguments.sets:
        found, used = Counter[str](), Counter[str]()
        for seed in arguments.seeds:
            rows, text = real_rows(name, arguments.rows, seed)
            for kind, share in product(KINDS, SHARES):
                planted, is_marked = plant(rows, text[0], kind, share, seed)
                for shortcut, has_rule in discover(planted, text, vectors)[:3]:
                    # With two classes, a rule may name the other rows for the other label.
                    if any(
                        (each & is_marked).sum() >= MIN_JACCARD * (each | is_marked).sum()
                        for each in (has_rule, ~has_rule)
                    ):
                        found[kind] += 1
                        used[kind] += shortcut["used"]
                        break
        counts = ", ".join(f"{kind} {found[kind]} ({used[kind]} used)" for kind in KINDS)
        print(f"{name}: in the first three, of {len(SHARES) * len(arguments.seeds)} each: {counts}", flush=True)
        reports = 0
        for seed in range(arguments.shuffles):
            labels = np.random.default_rng(seed).permutation([row["label"] for row in rows]).tolist()
            reports += bool(
                discover([row | {"label": label} for row, label in zip(rows, labels, strict=True)], text, vectors)
            )
        print(f"{name}: {reports} of {arguments.shuffles} runs with shuffled labels report anything", flush=True)


if __name__ == "__main__":
    main()
