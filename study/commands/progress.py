"""Live progress on standard error: a bar in a terminal, and an occasional line in a log file."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Literal

from rich.console import Console, Group, RenderableType
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.text import Text

from jttm.analysis.report.wording import count_text, duration, percent, printable
from jttm.analysis.results import Status
from jttm.analysis.status import status
from jttm.trainables.store.store import Store

SECONDS_BETWEEN_LOG_LINES = 60.0
MAX_RUNS_SHOWN = 4


def tell(line: str) -> None:
    print(printable(line), file=sys.stderr)


@contextmanager
def live_progress(store: Store) -> Iterator[Callable[[], None]]:
    """Yield a function that shows the study's current state."""
    console = Console(stderr=True)
    printed: set[str] = set()

    def on_status(show: Callable[[Status], None]) -> Callable[[], None]:
        def watch() -> None:
            try:
                now = status(store)
            except OSError:  # the driver decides whether the study can go on without its store
                return
            notices = [f"Warning: {warning}" for warning in now["warnings"] if now["state"] == "running"]
            if now["dashboard"]:
                notices.append(f"Ray dashboard: {now['dashboard']}")
            for notice in notices:
                if notice not in printed:
                    printed.add(notice)
                    console.out(printable(notice), highlight=False)
            show(now)

        return watch

    if console.is_terminal and not console.is_dumb_terminal:
        with Live(Text("Starting Ray..."), console=console, auto_refresh=False, transient=True) as live:
            yield on_status(lambda now: live.update(_panel(now), refresh=True))
        return

    last_ended = 0
    last_time = time.monotonic()

    def log_line(now: Status) -> None:
        nonlocal last_ended, last_time
        ended = _counts(now)[0] + now["race_runs"] + now["confirmation"]["ended"]
        if ended != last_ended or time.monotonic() - last_time >= SECONDS_BETWEEN_LOG_LINES:
            last_ended = ended
            last_time = time.monotonic()
            console.out(_summary(now), highlight=False)

    yield on_status(log_line)


def _total(now: Status, key: Literal["planned", "complete", "pruned", "failed"]) -> int:
    return sum(method[key] for method in now["methods"].values())


def _counts(now: Status) -> tuple[int, int]:
    """Return the number of trials that have ended, and of those planned."""
    return _total(now, "complete") + _total(now, "pruned") + _total(now, "failed"), _total(now, "planned")


def _summary(now: Status) -> str:
    ended, planned = _counts(now)
    stopped = {"pruned": _total(now, "pruned"), "failed": _total(now, "failed")}
    short = ", ".join(f"{count} {state}" for state, count in stopped.items() if count)
    parts = [f"{ended}/{count_text(planned, 'trial')}" + (f" ({short})" if short else "")]
    if now["race_runs"]:
        parts.append(count_text(now["race_runs"], "race run"))
    if now["confirmation"]["ended"] or (ended == planned and now["confirmation"]["planned"]):
        parts.append("{ended}/{planned} confirmation runs".format_map(now["confirmation"]))
    scores = {name: method["best_worst_group"] for name, method in now["methods"].items()}
    if best := [f"{method} {percent(score)}%" for method, score in scores.items() if score is not None]:
        parts.append(f"best validation worst group: {', '.join(best)}")
    if now["seconds_left"]:
        parts.append(f"about {duration(now['seconds_left'])} left")
    return " | ".join(parts)


def _panel(now: Status) -> RenderableType:
    ended, planned = _counts(now)
    ended += now["confirmation"]["ended"]
    planned += now["confirmation"]["planned"]
    shown = now["training"][:MAX_RUNS_SHOWN]
    hidden = now["training"][MAX_RUNS_SHOWN:]
    training = f"Training: {', '.join(shown)}" + (f" and {len(hidden)} more" if hidden else "")
    idle = "Finishing..." if ended == planned else "Starting Ray..."
    return Group(
        Text(_summary(now)), Text(training if shown else idle, style="dim"), ProgressBar(planned, ended, width=60)
    )
