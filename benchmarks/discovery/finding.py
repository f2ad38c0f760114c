"""Count how often planted shortcuts are found, and how often shuffled labels give any.

python -m benchmarks.discovery.finding multinli
"""

import argparse
from collections import Counter
from dataclasses import replace
from itertools import product

import numpy as np

from benchmarks.data import BERT_TINY
from benchmarks.discovery.planting import KINDS, Rows, plant, real_rows
from jttm.analysis.discovery.forming import WordVectors
from jttm.study.config.defaults import DEFAULTS
from jttm.study.config.encoder import open_encoder
from jttm.study.data.corpus import read_corpus
from jttm.study.data.tables import Tables
from jttm.study.discovery.auto_groups import find_shortcuts
from jttm.study.discovery.rules import rows_with
from jttm.study.discovery.searched_rows import SearchedRows
from jttm.trainables.data.split import Flags
from jttm.trainables.store.records import Shortcut

SHARES = (0.05, 0.15, 0.3)
MIN_JACCARD = 0.6


def discover(rows: Rows, text: list[str], vectors: WordVectors) -> list[tuple[Shortcut, Flags]]:
    """Return each shortcut, with a mask of its rows."""
    tables = Tables({"train": rows, "validation": rows[:100]})
    data = replace(DEFAULTS.data, train="train", validation="validation", text=text, keep_shared_rows=True)
    spec = replace(DEFAULTS, data=data, min_group_size=1)
    corpus = read_corpus(spec, tables)
    searched = SearchedRows.of(data, corpus.splits["train"].rows, tables, sorted(rows[0].keys() - {*text, "label"}))
    return [(shortcut, rows_with(shortcut, searched)) for shortcut in find_shortcuts(spec, corpus, tables, vectors)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sets", nargs="+")
    parser.add_argument("--rows", type=int, default=6000)
    parser.add_argument("--seeds", type=int, nargs="+", default=[1, 2, 3])
    parser.add_argument("--shuffles", type=int, default=50)
    arguments = parser.parse_args()
    vectors = open_encoder(replace(DEFAULTS.model, name=BERT_TINY), ["a", "b"], 1).word_vectors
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
