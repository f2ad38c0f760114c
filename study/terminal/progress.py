"""Live progress on standard error: a bar in a terminal, and a line now and then in a log."""

import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from rich.console import Console, Group, RenderableType
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.text import Text

from jttm.analysis.report.wording import duration, percent, printable
from jttm.analysis.status import status
from jttm.trainables.store.store import Store

SECONDS_BETWEEN_LOG_LINES = 60.0
MOST_TRAININGS_SHOWN = 4


@contextmanager
def live_progress(store: Store) -> Iterator[Callable[[], None]]:
    """Yield a function that shows the study as it now stands."""
    console = Console(stderr=True)
    warned: set[str] = set()

    def on_status(show: Callable[[Mapping[str, Any]], None]) -> Callable[[], None]:
        def watch() -> None:
            try:
                now = status(store)
            except OSError:  # the driver decides whether the study can go on without its store
                return
            for warning in now["warnings"] if now["state"] == "running" else ():
                if (subject := warning.partition(" (")[0]) not in warned:
                    warned.add(subject)
                    console.out(printable(f"Warning: {warning}"), highlight=False)
            show(now)

        return watch

    if console.is_terminal and not console.is_dumb_terminal:
        with Live(Text("Starting Ray..."), console=console, auto_refresh=False, transient=True) as live:
            yield on_status(lambda now: live.update(_panel(now), refresh=True))
        return

    last_ended, last_time = 0, time.monotonic()

    def log_line(now: Mapping[str, Any]) -> None:
        nonlocal last_ended, last_time
        ended = _counts(now)[0] + now["confirmation"]["ended"]
        if ended != last_ended or time.monotonic() - last_time >= SECONDS_BETWEEN_LOG_LINES:
            last_ended, last_time = ended, time.monotonic()
            console.out(_summary(now), highlight=False)

    yield on_status(log_line)


def _total(now: Mapping[str, Any], key: str) -> int:
    return sum(own[key] for own in now["methods"].values())


def _counts(now: Mapping[str, Any]) -> tuple[int, int]:
    """Trials ended and planned."""
    return sum(_total(now, state) for state in ("complete", "pruned", "failed")), _total(now, "planned")


def _summary(now: Mapping[str, Any]) -> str:
    ended, planned = _counts(now)
    short = ", ".join(f"{count} {state}" for state in ("pruned", "failed") if (count := _total(now, state)))
    parts = [f"{ended}/{planned} trials" + (f" ({short})" if short else "")]
    if now["confirmation"]["ended"] or (ended == planned and now["confirmation"]["planned"]):
        parts.append("{ended}/{planned} confirmation runs".format_map(now["confirmation"]))
    scores = {method: own["best_worst_group"] for method, own in now["methods"].items()}
    if best := [f"{method} {percent(score)}%" for method, score in scores.items() if score is not None]:
        parts.append(f"best validation worst group: {', '.join(best)}")
    if now["seconds_left"]:
        parts.append(f"about {duration(now['seconds_left'])} left")
    return " | ".join(parts)


def _panel(now: Mapping[str, Any]) -> RenderableType:
    ended, planned = _counts(now)
    ended, planned = ended + now["confirmation"]["ended"], planned + now["confirmation"]["planned"]
    shown, hidden = now["training"][:MOST_TRAININGS_SHOWN], now["training"][MOST_TRAININGS_SHOWN:]
    training = f"Training: {', '.join(shown)}" + (f" and {len(hidden)} more" if hidden else "")
    idle = "Finishing..." if ended == planned else "Starting Ray..."
    return Group(
        Text(_summary(now)), Text(training if shown else idle, style="dim"), ProgressBar(planned, ended, width=60)
    )
