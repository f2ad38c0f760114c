"""Run 1,000 real JTT-m trials on two Ray nodes, as root: `python -m benchmarks.large_study --out DIR`.

The nodes are network namespaces with one CPU each. The study is measured after a tenth of the trials, and then
extended. On the way the worker node is killed, and a new one joins. It draws docs/landscape.png.
"""

import argparse
import json
import os
import sys
import time
import urllib.request
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import psutil
from matplotlib.figure import Figure
from scipy.spatial.distance import cdist
from tabulate import tabulate

import jttm
from benchmarks.noise.flips import NOISES
from benchmarks.noise.sets import SETS
from benchmarks.noise.studies import noisy_splits, prepare, study_keys
from benchmarks.pages import DOCS
from jttm.analysis.results import Report
from jttm.study.tracking.mlflow_database import experiment_id
from jttm.trainables.store.store import Store
from tests.cluster.machines import RAY_ADDRESS, Machines, run_in_namespaces
from tests.support.commands import Command, run_jttm
from tests.support.data import write_study
from tests.support.tracking import assert_stores_agree

SET = "planted"
UPWEIGHTS = (1.0, 16.0)
MAX_SHARE = 0.9
SPACE = {
    "upweight": {"low": UPWEIGHTS[0], "high": UPWEIGHTS[1], "log": True},
    "mahalanobis_threshold": {"low": 0.0, "high": MAX_SHARE},
}
ONE_CPU = ["--num-cpus", "1"]
UI_PORT = 5001
SMOOTHING = 0.07  # the deviation of the picture's kernel, as a share of each range


class Cluster:
    def __init__(self, machines: Machines) -> None:
        self._machines = machines
        machines.start_head(0, "--include-dashboard=false", *ONE_CPU)
        self._worker = machines.start_worker(0, options=ONE_CPU)

    def replace_worker(self) -> None:
        self._worker.kill()
        self._worker = self._machines.start_worker(0, options=ONE_CPU)


def run_to(trials: int, file: Path, store: Store, cluster: Cluster, kill_at: int | None) -> dict[str, str]:
    """Run or extend the study, and return its costs."""
    before = len(store.trials())
    overrides = ["--set", f"search.trials={trials}"]
    command = Command("run", file, "--out", store.folder, "--address", RAY_ADDRESS, *overrides, quiet=True)
    memory = 0
    while command.process.poll() is None:
        time.sleep(2)
        with suppress(psutil.Error):
            for child in psutil.Process(command.process.pid).children():
                if "jttm.study.driver.main" in child.cmdline():
                    memory = max(memory, child.memory_info().rss)
        if kill_at and len(list(store.folder.glob("stage2/[!.]*"))) >= kill_at:
            cluster.replace_worker()
            kill_at = None
    ended = time.time()
    assert command.wait().status == 0, (store.folder / "logs" / "driver.log").read_text()[-3000:]
    assert_stores_agree(store.folder)
    times = sorted(trial["ended"] or 0 for trial in store.trials())[before:]
    return {
        "trials an hour": f"{3600 * (len(times) - 1) / (times[-1] - times[0]):,.0f}",
        "seconds after the last trial": f"{ended - times[-1]:.0f}",
        "the driver's peak memory, MiB": f"{memory / 2**20:,.0f}",
        "the folder, MiB": megabytes(store.folder, "**/*"),
        "of that, MLflow and Optuna": megabytes(store.folder, "*.db*"),
        "report.html, MiB": megabytes(store.folder, "report.html"),
        "seconds for `jttm report`": f"{report_seconds(store):.1f}",
        "seconds for MLflow's table": f"{table_seconds(store):.2f}",
    }


def megabytes(folder: Path, pattern: str) -> str:
    return f"{sum(path.stat().st_size for path in folder.glob(pattern) if path.is_file()) / 2**20:,.1f}"


def report_seconds(store: Store) -> float:
    started = time.monotonic()
    assert run_jttm("report", store.folder).status == 0
    return time.monotonic() - started


def table_seconds(store: Store) -> float:
    """Return the median time of the request with which MLflow's page fetches the 100 best trials."""
    query = {
        "experiment_ids": [experiment_id(store.folder, SET)],
        "filter": "tags.phase = 'search'",
        "order_by": ["metrics.`validation/worst_group` DESC"],
        "max_results": 100,
    }
    address = f"http://127.0.0.1:{UI_PORT}/ajax-api/2.0/mlflow/runs/search"
    request = urllib.request.Request(address, json.dumps(query).encode(), {"Content-Type": "application/json"})
    server = Command("ui", store.folder, "--port", UI_PORT, quiet=True)
    assert "The MLflow UI is at" in server.process.stdout.readline()
    seconds = []
    for _ in range(3):
        started = time.monotonic()
        with urllib.request.urlopen(request) as response:
            assert json.load(response)["runs"]
        seconds.append(time.monotonic() - started)
    server.process.terminate()
    server.wait()
    return float(np.median(seconds))


def draw_landscape(report: Report) -> Figure:
    """Plot the trials over both parameters, on a kernel mean of their scores wherever some lie near."""
    trials = [(trial["params"], trial["validation"]) for trial in report["trials"] if trial["validation"]]
    upweights, shares = (np.array([params[name] for params, _ in trials], float) for name in SPACE)
    scores = np.array([100 * validation["worst_group"] for _, validation in trials])

    def scaled(upweight: Any, share: Any) -> Any:
        return np.column_stack([np.log(upweight.ravel()) / np.log(UPWEIGHTS[1]), share.ravel() / MAX_SHARE])

    grid = np.meshgrid(np.geomspace(*UPWEIGHTS, 150), np.linspace(0, MAX_SHARE, 150))
    weights = np.exp(-cdist(scaled(*grid), scaled(upweights, shares), "sqeuclidean") / (2 * SMOOTHING**2))
    means = np.ma.masked_where(weights.sum(axis=1) < 0.3, weights @ scores / weights.sum(axis=1))
    figure = Figure((7.5, 4.6), layout="constrained")
    axes = figure.subplots()
    colours = {"cmap": "viridis", "vmin": np.quantile(scores, 0.01), "vmax": scores.max()}
    axes.pcolormesh(*grid, means.reshape(grid[0].shape), **colours)
    points = axes.scatter(upweights, shares, 12, scores, edgecolors="black", linewidths=0.3, **colours)
    axes.set(xscale="log", xlim=UPWEIGHTS, ylim=(0, MAX_SHARE), xlabel="upweight (1 is ERM)")
    axes.set_ylabel("share of errors left out (0 is JTT)")
    axes.set_xticks([1, 2, 4, 8, 16], ["1", "2", "4", "8", "16"])
    axes.minorticks_off()
    figure.colorbar(points, label="worst-group validation accuracy (%)", extend="min")
    return figure


def measure(out: Path, trials: int, machines: Machines) -> None:
    store = Store(out / "large" / "study")
    file = out / "large" / "study.yaml"
    cluster = Cluster(machines)
    small = run_to(trials // 10, file, store, cluster, None)
    large = run_to(trials, file, store, cluster, 2 * trials // 5)
    rows = [[name, small[name], large[name]] for name in small]
    print(tabulate(rows, ["trials", f"{trials // 10:,}", f"{trials:,}"], "github", disable_numparse=True))
    report = jttm.report(store.folder)
    assert [trial["state"] for trial in report["trials"]] == ["complete"] * trials
    lost = (store.folder / "logs" / "driver.log").read_text().count("lost its worker")
    print(f"Runs that lost their worker: {lost}. Every trial is complete, and in the folder, Optuna and MLflow once.")
    draw_landscape(report).savefig(DOCS / "landscape.png", dpi=110)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--trials", type=int, default=1000)
    parser.add_argument("machines", nargs="?", type=Path, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    out = arguments.out.absolute()
    if os.getpid() == 1:
        return measure(out, arguments.trials, Machines(arguments.machines))
    search = {"strategy": "single", "trials": arguments.trials // 10, "threshold_scale": "error_share", "space": SPACE}
    keys = study_keys(SET, noisy_splits(SET, NOISES["10-random"]), out / "large")
    keys |= {"methods": ["jtt-m"], "search": search, "confirm": {"seeds": 0}}
    write_study(out / "large" / "study.yaml", keys)
    prepare(SET, keys, out / "large")
    options = ["--out", str(out), "--trials", str(arguments.trials)]
    sys.exit(run_in_namespaces("benchmarks.large_study", options, SETS[SET].encoder, timeout=None))


if __name__ == "__main__":
    main()
