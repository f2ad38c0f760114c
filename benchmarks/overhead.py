"""Time a study's start and end in several checkouts of jttm: `python -m benchmarks.overhead . OTHER_CHECKOUT`."""

import argparse
import tempfile
from collections import defaultdict
from pathlib import Path

from benchmarks.measuring import hardware, spread
from benchmarks.studies import study_on
from benchmarks.study_cost import timed_run

PHASES = ("s to the first step", "s after the last trial")
SEARCH = {"trials": 2, "space": {"erm_epochs": 1, "upweight": {"low": 1.1, "high": 1.3}}}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checkouts", nargs="+", type=Path)
    parser.add_argument("--repeats", type=int, default=3)
    arguments = parser.parse_args()
    study = study_on("fever-small", methods=["jtt-m"], training={"epochs": 1}, search=SEARCH, confirm={"seeds": 0})
    print(hardware())
    results = defaultdict(list)
    for _ in range(arguments.repeats):
        for checkout in arguments.checkouts:
            with tempfile.TemporaryDirectory() as folder:
                results[checkout].append(timed_run(study, Path(folder, "study"), checkout))
            phases = [f"{spread([run[phase] for run in results[checkout]])} {phase}" for phase in PHASES]
            print(f"{checkout}: {', '.join(phases)}", flush=True)


if __name__ == "__main__":
    main()
