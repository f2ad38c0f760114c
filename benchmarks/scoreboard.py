"""Run the one command with no settings on public files, and score its export beside class-balanced TF-IDF.

    JTTM_DATA=FOLDER python -m benchmarks.scoreboard [SET ...] [--out DIR] [--seeds 0 1 2]

jttm sees only the training file. Nothing here uses jttm's own reading or scoring. Only the seeds of the splits and of
training change between a set's runs. A run whose row is already in DIR is not repeated.
"""

import argparse
import itertools
import json
import os
import selectors
import shutil
import subprocess
import sys
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from statistics import fmean
from typing import Any, NamedTuple

import psutil
from tabulate import tabulate

from benchmarks.public_sets import SETS, PublicSet, Record, probability_gaps, read_records, scores, tf_idf_predictions

JTTM = [sys.executable, "-m", "jttm"]
SAMPLE_SECONDS = 2

Row = dict[str, Any]


class Cost(NamedTuple):
    minutes: float
    gigabytes: float  # the peak of the proportional set size, summed over all processes
    silence: float  # the longest time without output on standard error, in seconds


def watch(command: Sequence[str], log: Path) -> Cost:
    """Run a command with its output in `log`, and measure it. Raise CalledProcessError if it fails."""
    started = last_output = last_sample = time.monotonic()
    silence = 0.0
    peak = 0
    with (
        log.open("ab", buffering=0) as output,
        psutil.Popen(command, stdout=output, stderr=subprocess.PIPE, bufsize=0) as process,
        selectors.DefaultSelector() as selector,
    ):
        selector.register(process.stderr, selectors.EVENT_READ)
        family = {process}
        while True:
            has_ended = process.poll() is not None
            text = process.stderr.read(65_536) if selector.select(timeout=0.2) else None
            now = time.monotonic()
            silence = max(silence, now - last_output)
            if text:
                output.write(text)
                last_output = now
            elif has_ended:
                break
            elif text is not None:  # the command has closed standard error
                selector.unregister(process.stderr)
            if now - last_sample >= SAMPLE_SECONDS:
                last_sample = now
                with suppress(psutil.Error):
                    family.update(process.children(recursive=True))  # a process stays counted if its parent ends
                peak = max(peak, sum(map(_memory, family)))
    if process.returncode:
        raise subprocess.CalledProcessError(process.returncode, command)
    return Cost((now - started) / 60, peak / 1e9, silence)


def _memory(process: psutil.Process) -> int:
    try:
        return int(process.memory_full_info().pss) if process.is_running() else 0
    except psutil.Error:
        return 0


def _jttm(log: Path, *arguments: str | Path) -> bytes:
    with log.open("ab") as output:
        return subprocess.run([*JTTM, *arguments], stdout=subprocess.PIPE, stderr=output, check=True).stdout


def _predictions(public: PublicSet, folder: Path, name: str, *options: str) -> list[Record]:
    """Export a model, and return the test rows with its predictions."""
    model, predictions, log = folder / name, folder / f"{name}.jsonl", folder / "log.txt"
    shutil.rmtree(model, ignore_errors=True)
    _jttm(log, "export", folder / "study", "--to", model, *options)
    _jttm(log, "predict", model, public.file("test"), "--probabilities", "--out", predictions, "--overwrite")
    return read_records(predictions)


def measure(public: PublicSet, seed: int, folder: Path) -> Row:
    """Return a run's row. A study that ended earlier is kept with its cost, and an unfinished one starts again."""
    folder.mkdir(parents=True, exist_ok=True)
    study, log, cost = folder / "study", folder / "log.txt", folder / "cost.json"
    if not cost.exists():
        shutil.rmtree(study, ignore_errors=True)
        log.unlink(missing_ok=True)
        seeds = ["--set", f"seed={seed}", "--set", f"data.seed={seed}"]
        cost.write_text(json.dumps(watch([*JTTM, "run", str(public.file("train")), "--out", str(study), *seeds], log)))
    report = json.loads(_jttm(log, "report", study, "--json"))
    recommendation = report["recommendation"]
    train, test = (read_records(public.file(split)) for split in ("train", "test"))

    def scored(rows: list[Record]) -> dict[str, Any]:
        return scores(public, test, [str(row["prediction"]) for row in rows])

    predicted = _predictions(public, folder, "default")
    alternative = None
    if offered := recommendation["alternative"]:
        gentle = _predictions(public, folder, "alternative", "--max-average-drop", "0.02")
        alternative = scored(gentle) | {"method": offered["method"], "share": offered["share"]}
    return {
        "set": public.name,
        "jttm": scored(predicted),
        "alternative": alternative,
        "tf-idf": scores(public, test, tf_idf_predictions(public, train, test)),
        "model": report["model"]["name"],
        "frozen": report["model"]["freeze"],
        "method": recommendation["method"],
        "probability_gap": probability_gaps(public, train, test, predicted),
        **Cost(*json.loads(cost.read_text()))._asdict(),
    }


def gain(runs: Sequence[Row]) -> float:
    return 100 * fmean(run["jttm"]["worst_group"] - run["tf-idf"]["worst_group"] for run in runs)


def summary(runs: Sequence[Row]) -> dict[str, str]:
    """Return the cells of one set: the mean scores and minutes of its runs, and the largest of their other costs."""

    def pair(column: str) -> str:
        scored = [run[column] for run in runs if run[column]]
        if not scored:
            return "-"
        means = " / ".join(f"{100 * fmean(each[key] for each in scored):.1f}" for key in ("average", "worst_group"))
        return means if len(scored) == len(runs) else f"{means} ({len(scored)} of {len(runs)})"

    worst_groups = [100 * run["jttm"]["worst_group"] for run in runs]
    gaps = (max(run["probability_gap"][mix] for run in runs) for mix in ("test", "training_mix"))
    return {
        "set": runs[0]["set"],
        "jttm": pair("jttm"),
        "worst group's range": f"{min(worst_groups):.1f} to {max(worst_groups):.1f}",
        "alternative": pair("alternative"),
        "TF-IDF": pair("tf-idf"),
        "gain": f"{gain(runs):+.1f}",
        "models": ", ".join(dict.fromkeys(f"{run['model']}{' frozen' * run['frozen']}" for run in runs)),
        "methods": ", ".join(run["method"] for run in runs),
        "probability gap": " / ".join(f"{100 * gap:.1f}" for gap in gaps),
        "minutes": f"{fmean(run['minutes'] for run in runs):.1f}",
        "GB": f"{max(run['gigabytes'] for run in runs):.1f}",
        "silence (s)": f"{max(run['silence'] for run in runs):.0f}",
    }


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("sets", metavar="SET", nargs="*", help=f"any of {', '.join(SETS)} (default: all)")
    default = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "jttm-scoreboard")
    parser.add_argument("--out", metavar="DIR", type=Path, default=default, help="(default: %(default)s)")
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    arguments = parser.parse_args()
    names = arguments.sets or list(SETS)
    if unknown := set(names) - set(SETS):
        parser.error(f"there is no set {min(unknown)}; choose from {', '.join(SETS)}")
    by_set: dict[str, list[Row]] = {}
    for seed, name in itertools.product(arguments.seeds, names):
        folder, saved = arguments.out / f"{name}-{seed}", arguments.out / f"{name}-{seed}.json"
        if not saved.exists():
            print(f"Running {name} with seed {seed}; see {folder / 'log.txt'}", file=sys.stderr)
            try:
                saved.write_text(json.dumps(measure(SETS[name], seed, folder)))
            except subprocess.CalledProcessError as error:
                print(f"{name} failed: `jttm {error.cmd[len(JTTM)]}` exited with {error.returncode}", file=sys.stderr)
                continue
        by_set.setdefault(name, []).append(json.loads(saved.read_text()))
        print(json.dumps(by_set[name][-1]), flush=True)
    if by_set:
        gains = list(map(gain, by_set.values()))
        print(f"\n{tabulate(list(map(summary, by_set.values())), 'keys', 'github', disable_numparse=True)}\n")
        print("Scores are average / worst group on the test file, and the gain is in the worst group, in points.")
        print("The probability gap is the largest between a class's mean probability and its share: on the test file /")
        print("at the training file's mix of groups.\n")
        print(f"Gain over TF-IDF on {len(gains)} sets: mean {fmean(gains):+.1f}, least {min(gains):+.1f}")
    return int(sum(map(len, by_set.values())) < len(names) * len(arguments.seeds))


if __name__ == "__main__":
    sys.exit(main())
