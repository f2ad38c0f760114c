"""Kill the driver at seeded moments, resume, and compare with an undisturbed study: `python -m benchmarks.kills`.

Each moment gets a grid study of its own, with real training and a checkpoint three times a second.
"""

import argparse
import random
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import Any

import psutil

from jttm.trainables.store.store import Store
from tests.support.commands import Command, wait_until
from tests.support.data import toy_study, write_study
from tests.support.models import save_tiny_model
from tests.support.studies import summary
from tests.support.tracking import assert_stores_agree

GRID = {"sampler": "grid", "space": {"erm_epochs": 2, "upweight": [2, 4], "mahalanobis_threshold": [0.7, 1]}}
VICTIMS = ("the driver", "the command", "every process")


def outcome(store: Store) -> dict[str, Any]:
    """The report, and every epoch's loss to its last bit."""
    runs = {run.name: run.run()["evaluations"] for stage in ("stage1", "stage2") for run in store.runs(stage)}
    return summary(store) | {"losses": {key: [epoch["loss"] for epoch in own] for key, own in runs.items()}}


def finished_runs(store: Store) -> dict[str, Any]:
    return {run.name: run.run() for stage in ("stage1", "stage2") for run in store.runs(stage)}


def kill_and_resume(file: Path, store: Store, seed: int, expected: dict[str, Any]) -> str:
    """A moment is a delay after an event, so that it means much the same on a faster machine."""
    generator, victim = random.Random(seed), VICTIMS[seed % len(VICTIMS)]
    trainings = generator.randint(-2, expected["work"]["stage1_runs"] + expected["work"]["stage2_runs"])
    command = Command("run", file, "--out", store.folder, quiet=True)
    if trainings < 0:  # while it writes the corpus, creates the mirrors, or starts Ray
        wait_until(store.exists)
        time.sleep(generator.uniform(0, 20) ** 2 / 20)
    else:
        wait_until(lambda: (store.folder / "checkpoints").exists() and len(finished_runs(store)) >= trainings)
        time.sleep(generator.uniform(0, 2))
    processes = command.processes()
    driver = [process for process in processes if "jttm.study.driver.main" in " ".join(_arguments(process))]
    parent = [process for process in processes if process.pid == command.process.pid]
    assert parent, "the study ended before its moment"
    for process in {"the driver": driver or parent, "the command": parent, "every process": processes}[victim]:
        with suppress(psutil.NoSuchProcess):
            process.kill()
    command.wait()
    kept, checkpoints = finished_runs(store), len(list(store.folder.glob("checkpoints/*/[!.]*")))

    again = Command("run", file, "--out", store.folder).wait()
    assert again.status == 0, again.stderr
    assert outcome(store) == expected
    assert kept.items() <= finished_runs(store).items()  # with their times, so none was trained again
    assert not list(store.folder.glob("**/.draft-*"))
    assert_stores_agree(store.folder)
    wait_until(lambda: not command.processes() + again.processes(), seconds=60)
    return f"moment {seed}: killed {victim} with {len(kept)} trainings finished and {checkpoints} checkpoints; same"


def _arguments(process: psutil.Process) -> list[str]:
    with suppress(psutil.Error):
        return process.cmdline()
    return []


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--moments", type=int, default=20)
    parser.add_argument("--first", type=int, default=0, help="the first moment's seed")
    parser.add_argument("--at-once", type=int, default=2, help="studies side by side")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        root = Path(scratch)
        study = toy_study(root, save_tiny_model(root / "model"), methods=["erm", "jtt-m"], search=GRID)
        study |= {"confirm": {"seeds": 2}, "checkpoint_minutes": 0.005, "resources": {"slots": 1}}
        study["training"]["epochs"] = 4
        file = write_study(root / "study.yaml", study)
        assert Command("run", file, "--out", root / "undisturbed").wait().status == 0
        expected = outcome(Store(root / "undisturbed"))
        seeds = range(options.first, options.first + options.moments)
        with ThreadPoolExecutor(options.at_once) as pool:
            for line in pool.map(lambda seed: kill_and_resume(file, Store(root / str(seed)), seed, expected), seeds):
                print(line, flush=True)
    print(f"All {options.moments} resumed studies ended as the undisturbed one did.")


if __name__ == "__main__":
    main()
