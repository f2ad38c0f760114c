"""Measure the driver's CPU time and memory over a long study: `python -m benchmarks.scale`.

This is the real `jttm run`, with Ray, TPE, MLflow and Optuna. Only the training is simulated.
"""

import argparse
import tempfile
import time
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

import psutil
from tabulate import tabulate

from tests.support.commands import Command, stand_in_environment
from tests.support.data import generated_rows, toy_study, write_jsonl, write_study
from tests.support.models import save_tiny_model
from tests.support.tracking import assert_stores_agree


@dataclass
class Sample:
    trials: int
    time: float
    driver: float  # CPU seconds, in all its threads
    loop: float  # the part of those in the main thread, which schedules the jobs
    command: float
    memory: float


def sample(command: psutil.Process, driver: psutil.Process, trials: int) -> Sample:
    loop = next(thread for thread in driver.threads() if thread.id == driver.pid)
    return Sample(
        trials=trials,
        time=time.monotonic(),
        driver=sum(driver.cpu_times()[:2]),
        loop=loop.user_time + loop.system_time,
        command=sum(command.cpu_times()[:2]),
        memory=driver.memory_info().rss,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=1000)
    parser.add_argument("--slots", type=int, default=32)
    parser.add_argument("--seconds", type=float, default=8, help="how long one simulated run takes")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        root = Path(scratch)
        out = Path(scratch, "out")
        study = toy_study(root, save_tiny_model(root / "model"), methods="jtt-m", search={"trials": options.trials})
        write_jsonl(root / "train.jsonl", generated_rows(6000, 0))
        write_jsonl(root / "validation.jsonl", generated_rows(900, 1))
        study["resources"] = {"cpus": psutil.cpu_count() / options.slots, "slots": options.slots}
        file = write_study(root / "study.yaml", study)
        run = Command("run", file, "--out", out, env=stand_in_environment(options.seconds), quiet=True)
        command = psutil.Process(run.process.pid)
        samples = list[Sample]()
        while len(samples) <= options.trials // 100 and run.process.poll() is None:
            done = len(list(out.glob("stage2/[!.]*")))
            if done >= max(1, 100 * len(samples)):
                driver = next(child for child in command.children() if "jttm.study.driver.main" in child.cmdline())
                samples.append(sample(command, driver, done))
            time.sleep(0.5)
        assert run.wait(3600).status == 0, (out / "logs" / "driver.log").read_text()[-3000:]
        closing_seconds = time.monotonic() - samples[-1].time
        rows = [
            [
                f"{before.trials} to {now.trials}",
                *((getattr(now, cost) - getattr(before, cost)) / (now.trials - before.trials) for cost in COSTS),
                round(now.memory / 2**20),
            ]
            for before, now in pairwise(samples)
        ]
        print(tabulate(rows, ["trials", *COSTS.values(), "driver's memory (MiB)"], "github", floatfmt=".3f"))
        print(f"After the last trial, the report, MLflow and Optuna took {closing_seconds:.0f} s.")
        for name in ("stage2", "trials", "weights", "mlflow.db", "optuna.db", "logs"):
            files = [path for path in [out / name, *(out / name).rglob("*")] if path.is_file()]
            print(f"{name}: {sum(path.stat().st_size for path in files) / 2**20:.1f} MiB in {len(files)} files")
        assert_stores_agree(out)
        print("Every trial is in the study folder, Optuna and MLflow once.")


COSTS = {"driver": "driver (CPU s a trial)", "loop": "its main loop", "command": "progress display", "time": "wall"}

if __name__ == "__main__":
    main()
