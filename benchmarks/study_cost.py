"""Time a 20-trial JTT-m study on fever-small against the authors' way: `python -m benchmarks.study_cost`.

Each repeat has a different seed. It runs the study with and without a pruner, and then four of its trials the authors'
way (see authors_way.py). Last, it evaluates each study's best trial on fresh seeds, which is not timed.
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from contextlib import suppress
from pathlib import Path
from statistics import fmean
from typing import Any

import psutil
from tabulate import tabulate

import jttm
from benchmarks.authors_way import authors_way
from benchmarks.measuring import hardware, slots, spread
from benchmarks.studies import study_on
from jttm.trainables.store.store import Store

TRIALS = 20
TIMED_TRIALS = 4
FRESH_SEEDS = 5
PRUNERS = {"unpruned": "none", "pruned": "median"}


def timed_run(study: dict[str, Any], folder: Path) -> dict[str, float]:
    """Measure the whole `jttm run` command. Memory covers all its processes, with shared pages counted once."""
    file = folder.with_suffix(".yaml")
    file.write_text(json.dumps(study))
    arguments = ["-m", "jttm", "run", file, "--out", folder]
    quiet = subprocess.DEVNULL
    started = time.time()
    peak = 0
    command = psutil.Popen([sys.executable, *arguments], stdout=quiet, stderr=quiet)
    while psutil.wait_procs([command], timeout=5)[1]:
        with suppress(psutil.Error):  # one of them has just ended
            peak = max(
                peak, sum(process.memory_full_info().pss for process in [command, *command.children(recursive=True)])
            )
    ended = time.time()
    if command.returncode:
        sys.exit(f"the study failed; see {folder}")
    return {"seconds": ended - started, "peak GB": peak / 1e9} | phases(Store(folder), started, ended)


def phases(store: Store, started: float, ended: float) -> dict[str, float]:
    """Split the command's time into phases that add up to it."""
    (stage1,) = store.runs("stage1")
    trials = store.trials()
    stage1_seconds = stage1.run()["seconds"]
    stage1_ended = (store.folder / "stage1" / stage1.name / "run.json").stat().st_mtime
    trials_ended = max(trial["ended"] for trial in trials)
    pruned = [trial["checks"][-1]["seconds"] for trial in trials if trial["state"] == "pruned"]
    training = (sum(folder.run()["seconds"] for folder in store.runs("stage2")) + sum(pruned)) / slots()
    return {
        "s to the first step": stage1_ended - stage1_seconds - started,
        "s of stage 1": stage1_seconds,
        "s of stage 2, a slot": training,
        "s loading or idle, a slot": trials_ended - stage1_ended - training,
        "s after the last trial": ended - trials_ended,
        "trials pruned": len(pruned),
    }


def confirm(study: dict[str, Any], folder: Path) -> dict[str, float]:
    """Extend the study with confirmation runs, and return their mean test scores in percent."""
    more = {"confirm": {"seeds": FRESH_SEEDS}, "stage1_cache": str(folder.parent / "stage1")}
    on_test = jttm.run(study | more, folder, progress=False)["methods"]["jtt-m"]["test"]
    return {f"confirmed {name}": 100 * fmean(scores[name] for scores in on_test) for name in ("worst_group", "average")}


def one_repeat(seed: int, root: Path) -> dict[str, dict[str, float]]:
    sections = {"seed": seed, "methods": ["jtt-m"], "confirm": {"seeds": 0}}
    studies = {
        side: study_on("fever-small", search={"trials": TRIALS, "pruner": pruner}, **sections)
        for side, pruner in PRUNERS.items()
    }
    sides = {side: timed_run(study, root / side) for side, study in studies.items()}
    timed = [(seed + step * TRIALS // TIMED_TRIALS) % TRIALS for step in range(TIMED_TRIALS)]
    sides["the authors' way"] = authors_way(root / "unpruned", seed, timed)
    for figures in sides.values():
        figures["times as fast"] = sides["the authors' way"]["seconds"] / figures["seconds"]
    for side, study in studies.items():
        sides[side] |= confirm(study, root / side)
    print(f"seed {seed}: {sides}", flush=True)
    (compared,) = jttm.compare(*(root / side for side in studies), metrics=["worst_group"])["comparisons"]
    print({name: compared[name] for name in ("a", "b", "difference", "interval", "verdict")}, flush=True)
    return sides


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=3)
    print(hardware())
    results: dict[str, dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
    for repeat in range(parser.parse_args().repeats):
        with tempfile.TemporaryDirectory() as folder:
            # Far enough apart that no two repeats share a fresh seed.
            for side, figures in one_repeat(repeat * (FRESH_SEEDS + 1), Path(folder)).items():
                for name, value in figures.items():
                    results[name][side].append(value)
        table = [
            {"": name} | {side: spread(values) for side, values in sides.items()} for name, sides in results.items()
        ]
        print(f"Repeats so far: {repeat + 1}", tabulate(table, "keys", "github"), sep="\n", flush=True)


if __name__ == "__main__":
    main()
