"""Run the one command with no settings on public files, and score its export beside class-balanced TF-IDF.

    JTTM_DATA=FOLDER python -m benchmarks.scoreboard [SET ...] [--out DIR]

jttm sees only the training file. Nothing here uses jttm's own reading or scoring. A set whose row is already in DIR is
not run again.
"""

import argparse
import json
import os
import selectors
import shutil
import statistics
import subprocess
import sys
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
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


def measure(public: PublicSet, folder: Path) -> Row:
    """Return a set's row. A study that ended earlier is kept with its cost, and an unfinished one starts again."""
    folder.mkdir(parents=True, exist_ok=True)
    study, log, cost = folder / "study", folder / "log.txt", folder / "cost.json"
    if not cost.exists():
        shutil.rmtree(study, ignore_errors=True)
        log.unlink(missing_ok=True)
        cost.write_text(json.dumps(watch([*JTTM, "run", str(public.file("train")), "--out", str(study)], log)))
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


def gain(row: Row) -> float:
    return float(100 * (row["jttm"]["worst_group"] - row["tf-idf"]["worst_group"]))


def table(rows: Sequence[Row]) -> str:
    def pair(scored: dict[str, Any] | None) -> str:
        return f"{100 * scored['average']:.1f} / {100 * scored['worst_group']:.1f}" if scored else "-"

    cells = [
        {
            "set": row["set"],
            "jttm": pair(row["jttm"]),
            "alternative": pair(row["alternative"]),
            "TF-IDF": pair(row["tf-idf"]),
            "gain": f"{gain(row):+.1f}",
            "model": f"{row['model']}{', frozen' if row['frozen'] else ''}",
            "method": row["method"],
            "probability gap": "{:.1f} / {:.1f}".format(
                *(100 * row["probability_gap"][mix] for mix in ("test", "training_mix"))
            ),
            "minutes": f"{row['minutes']:.1f}",
            "GB": f"{row['gigabytes']:.1f}",
            "silence (s)": f"{row['silence']:.0f}",
        }
        for row in rows
    ]
    return tabulate(cells, "keys", "github", disable_numparse=True)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("sets", metavar="SET", nargs="*", help=f"any of {', '.join(SETS)} (default: all)")
    default = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "jttm-scoreboard")
    parser.add_argument("--out", metavar="DIR", type=Path, default=default, help="(default: %(default)s)")
    arguments = parser.parse_args()
    names = arguments.sets or list(SETS)
    if unknown := set(names) - set(SETS):
        parser.error(f"there is no set {min(unknown)}; choose from {', '.join(SETS)}")
    rows = []
    for name in names:
        saved = arguments.out / f"{name}.json"
        if not saved.exists():
            print(f"Running {name}; see {arguments.out / name / 'log.txt'}", file=sys.stderr)
            try:
                saved.write_text(json.dumps(measure(SETS[name], arguments.out / name)))
            except subprocess.CalledProcessError as error:
                print(f"{name} failed: `jttm {error.cmd[len(JTTM)]}` exited with {error.returncode}", file=sys.stderr)
                continue
        rows.append(json.loads(saved.read_text()))
        print(json.dumps(rows[-1]), flush=True)
    if rows:
        gains = list(map(gain, rows))
        print(f"\n{table(rows)}\n")
        print("Scores are average / worst group on the test file, and the gain is in the worst group, in points.")
        print("The probability gap is the largest between a class's mean probability and its share: on the test file /")
        print("at the training file's mix of groups.\n")
        print(f"Gain over TF-IDF on {len(rows)} sets: mean {statistics.mean(gains):+.1f}, least {min(gains):+.1f}")
    return int(len(rows) < len(names))


if __name__ == "__main__":
    sys.exit(main())
