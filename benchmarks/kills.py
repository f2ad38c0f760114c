"""Kill a study at seeded moments, resume it, and compare it with an uninterrupted one: `python -m benchmarks.kills`.

Each moment gets a separate study, with real training and a checkpoint every 60 ms. It has the default methods and
race, and a frozen encoder at even moments.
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

from jttm.analysis.report.wording import count_text
from jttm.trainables.store.store import Store
from tests.support.commands import Command, wait_until
from tests.support.data import toy_study, write_study
from tests.support.models import save_tiny_model
from tests.support.studies import summary
from tests.support.tracking import assert_stores_agree

TARGETS = ("the driver", "the command", "every process")


def outcome(store: Store) -> dict[str, Any]:
    """Return the report, with the exact loss of every epoch."""
    runs = {run.name: run.run()["evaluations"] for stage in ("stage1", "stage2") for run in store.runs(stage)}
    return summary(store) | {"losses": {key: [epoch["loss"] for epoch in epochs] for key, epochs in runs.items()}}


def finished_runs(store: Store) -> dict[str, Any]:
    return {run.name: run.run() for stage in ("stage1", "stage2") for run in store.runs(stage)}


def kill_and_resume(file: Path, store: Store, seed: int, expected: dict[str, Any]) -> str:
    """Kill and resume one study. The moment is a delay after an event, so that it depends little on machine speed."""
    generator = random.Random(seed)
    target = TARGETS[seed % len(TARGETS)]
    runs_before_kill = generator.randint(-2, expected["work"]["stage1_runs"] + expected["work"]["stage2_runs"])
    command = Command("run", file, "--out", store.folder, quiet=True)
    if runs_before_kill < 0:  # while it writes the corpus, creates the tracking databases, or starts Ray
        wait_until(store.exists)
        time.sleep(generator.uniform(0, 20) ** 2 / 20)
    else:
        wait_until(lambda: len(finished_runs(store)) >= max(1, runs_before_kill))
        time.sleep(generator.uniform(0, 0.5))
    processes = command.processes()
    driver = [process for process in processes if "jttm.study.driver.main" in " ".join(_arguments(process))]
    parent = [process for process in processes if process.pid == command.process.pid]
    assert parent, "the study ended before it could be killed"
    for process in {"the driver": driver or parent, "the command": parent, "every process": processes}[target]:
        with suppress(psutil.NoSuchProcess):
            process.kill()
    command.wait()
    kept = finished_runs(store)
    checkpoints = len(list(store.folder.glob("checkpoints/*/[!.]*")))

    again = Command("run", file, "--out", store.folder).wait()
    assert again.status == 0, again.stderr
    assert outcome(store) == expected
    assert kept.items() <= finished_runs(store).items()  # with their times, so none was trained again
    assert not list(store.folder.glob("**/.draft-*"))
    assert_stores_agree(store.folder)
    wait_until(lambda: not command.processes() + again.processes(), seconds=60)
    progress = f"{count_text(len(kept), 'finished run')} and {count_text(checkpoints, 'checkpoint')}"
    return f"moment {seed}: killed {target} with {progress}; same result"


def _arguments(process: psutil.Process) -> list[str]:
    with suppress(psutil.Error):
        return process.cmdline()
    return []


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--moments", type=int, default=20)
    parser.add_argument("--first", type=int, default=0, help="the first moment's seed")
    parser.add_argument("--at-once", type=int, default=2, help="how many studies run at the same time")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        root = Path(scratch)
        toy = toy_study(root, save_tiny_model(root / "model"))
        study = {"data": {key: toy["data"][key] for key in ("train", "validation", "test")}, "groups": toy["groups"]}
        study |= {"training": toy["training"] | {"epochs": 4}, "confirm": {"seeds": 2}}
        study |= {"checkpoint_minutes": 0.001, "resources": {"slots": 1}}

        def uninterrupted(is_frozen: bool) -> tuple[Path, dict[str, Any]]:
            file = write_study(root / f"{is_frozen}.yaml", study | {"model": toy["model"] | {"freeze": is_frozen}})
            assert Command("run", file, "--out", root / str(is_frozen)).wait().status == 0
            return file, outcome(Store(root / str(is_frozen)))

        def interrupted(seed: int) -> str:
            file, expected = studies[seed % 2]
            return kill_and_resume(file, Store(root / str(seed)), seed, expected)

        with ThreadPoolExecutor(options.at_once) as pool:
            studies = list(pool.map(uninterrupted, (True, False)))
            for line in pool.map(interrupted, range(options.first, options.first + options.moments)):
                print(line, flush=True)
    print(f"Every resumed study ({options.moments} in all) had the same result as the uninterrupted one.")


if __name__ == "__main__":
    main()
