"""Map where JTT-m works under wrong labels: `python -m benchmarks.noise --out DIR`.

Each cell of the map is one study, in which every method has the default ranges and the same number of trials. The same
command resumes. Once all cells have ended, it writes the table and the picture of docs/results.md.
"""

import argparse
from pathlib import Path

from benchmarks.data import BERT_TINY
from benchmarks.noise.chart import draw_map, map_table
from benchmarks.noise.flips import NOISES
from benchmarks.noise.sets import SETS
from benchmarks.noise.studies import Keys, noisy_splits, run_study
from benchmarks.pages import DOCS, replace_section

METHODS = ["erm", "jtt", "jtt-m", "jtt-random", "group-refit"]
COMPARED = {"comparisons": [["jtt-m", other] for other in ("jtt", "jtt-random", "erm")], "metrics": ["worst_group"]}
FROZEN: Keys = {"methods": METHODS, "search": {"trials": 12}, "confirm": COMPARED}
FINE_TUNED: Keys = FROZEN | {"methods": METHODS[:4], "search": {"trials": 4}, "model": {"name": BERT_TINY}}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--sets", nargs="+", choices=SETS, default=list(SETS))
    parser.add_argument("--noises", nargs="+", choices=NOISES, default=list(NOISES))
    parser.add_argument("--fine-tuned", action="store_true", help="train BERT-tiny, with four trials")
    arguments = parser.parse_args()
    keys, suffix = (FINE_TUNED, "-fine-tuned") if arguments.fine_tuned else (FROZEN, "")
    reports = {}
    for name in arguments.sets:
        for noise in arguments.noises:
            folder = arguments.out / f"{name}-{noise}{suffix}"
            reports[name, noise] = run_study(name, noisy_splits(name, NOISES[noise]), keys, folder)
    table = map_table(reports)
    print(table)
    if len(reports) == len(SETS) * len(NOISES) and not arguments.fine_tuned:
        replace_section("results.md", "noise", table)
        draw_map(reports).savefig(DOCS / "noise.png", dpi=110)


if __name__ == "__main__":
    main()
