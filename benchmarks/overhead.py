"""Time a study's start and end: `python -m benchmarks.overhead [--repeats 3]`."""

import argparse
import tempfile
from pathlib import Path

from benchmarks.measuring import hardware, spread
from benchmarks.studies import study_on
from benchmarks.study_cost import timed_run

PHASES = ("s to the first step", "s after the last trial")
SEARCH = {"trials": 2, "space": {"erm_epochs": 1, "upweight": {"low": 1.1, "high": 1.3}}}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=3)
    arguments = parser.parse_args()
    study = study_on("fever-small", methods=["jtt-m"], training={"epochs": 1}, search=SEARCH, confirm={"seeds": 0})
    print(hardware())
    runs = []
    for _ in range(arguments.repeats):
        with tempfile.TemporaryDirectory() as folder:
            runs.append(timed_run(study, Path(folder, "study")))
        print(", ".join(f"{spread([run[phase] for run in runs])} {phase}" for phase in PHASES), flush=True)


if __name__ == "__main__":
    main()
