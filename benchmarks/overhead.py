"""Time a small study's start and end: `python -m benchmarks.overhead [--against CHECKOUT] [--repeats 3]`.

The study has generated rows, and hardly any training. Both checkouts run the same file in turn, in this environment.
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from pathlib import Path
from statistics import median

from tabulate import tabulate

from benchmarks.measuring import hardware, spread
from tests.support.commands import ROOT
from tests.support.data import BERT_TINY, generated_rows, write_jsonl


def write_study(folder: Path) -> Path:
    """Write a study with keys that every release has."""
    sizes = {"train": 160, "validation": 80, "test": 60}
    files = {
        name: str(write_jsonl(folder / f"{name}.jsonl", generated_rows(size, size))) for name, size in sizes.items()
    }
    study = {
        "data": files | {"text": ["claim", "evidence"], "label": "label"},
        "groups": {"negation": {"words": "negation", "in": "claim"}},
        "min_group_size": 1,
        "model": {"name": BERT_TINY, "max_length": 32},
        "methods": ["jtt-m"],
        "training": {"epochs": 1, "evaluations_per_epoch": 1},
        "search": {"trials": 2, "strategy": "single", "space": {"erm_epochs": 1}},
        "confirm": {"seeds": 0},
    }
    (folder / "study.yaml").write_text(json.dumps(study))
    return folder / "study.yaml"


def timed_run(checkout: Path, study: Path, out: Path, environment: dict[str, str]) -> dict[str, float]:
    """Time `jttm run`. The first step is stage 1's, and its time is read from the stored run."""
    started = time.time()
    command = [sys.executable, "-m", "jttm", "run", study, "--out", out]
    ended = subprocess.run(command, cwd=checkout, env=environment, capture_output=True, text=True, check=False)
    seconds = time.time() - started
    if ended.returncode:
        sys.exit(f"the study failed with {checkout}:\n{ended.stderr}")
    [stage1] = out.glob("stage1/*/run.json")
    to_first_step = stage1.stat().st_mtime - json.loads(stage1.read_text())["seconds"] - started
    after_last_run = started + seconds - max(path.stat().st_mtime for path in out.glob("stage2/*/run.json"))
    shutil.rmtree(out)
    return {
        "s to the first step": to_first_step,
        "s after the last run": after_last_run,
        "s to start and end": to_first_step + after_last_run,
        "s for the whole command": seconds,
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--against", type=Path, metavar="CHECKOUT", help="another checkout of jttm")
    parser.add_argument("--repeats", type=int, default=3)
    arguments = parser.parse_args()
    checkouts = {"this": ROOT} | ({"other": arguments.against.absolute()} if arguments.against else {})
    if lacking := [checkout for checkout in checkouts.values() if not (checkout / "jttm" / "__main__.py").exists()]:
        sys.exit(f"{lacking[0]} is not a checkout of jttm")
    print(hardware())
    times: dict[str, dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        study = write_study(folder)
        for side, checkout in checkouts.items():  # An installed package has its bytecode, so these copies get theirs.
            for package in ("jttm", "analysis", "search_spaces", "study", "trainables"):
                shutil.copytree(checkout / package, folder / side / package, symlinks=True)
            subprocess.run([sys.executable, "-m", "compileall", "-q", folder / side], check=True)
        # The first `check` downloads the model. The timed runs then need no network.
        subprocess.run([sys.executable, "-m", "jttm", "check", study], cwd=ROOT, capture_output=True, check=True)
        environment = os.environ | {"HF_HUB_OFFLINE": "1"}
        for repeat in range(arguments.repeats):
            for side in sorted(checkouts, reverse=bool(repeat % 2)):
                for phase, seconds in timed_run(folder / side, study, folder / "out", environment).items():
                    times[phase][side].append(seconds)
    rows = [{"": phase} | {side: spread(sides[side]) for side in checkouts} for phase, sides in times.items()]
    for row, sides in zip(rows, times.values(), strict=True):
        if arguments.against:
            row["ratio"] = f"{median(sides['this']) / median(sides['other']):.2f}"
    print(tabulate(rows, "keys", "github"))


if __name__ == "__main__":
    main()
