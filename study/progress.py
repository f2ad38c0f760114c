"""Live progress on standard error: a bar in a terminal, and a line now and then in a log."""

import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from rich.console import Console, Group, RenderableType
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.text import Text

from jttm.analysis.report.wording import duration, percent
from jttm.analysis.status import status
from jttm.trainables.store import Store

SECONDS_BETWEEN_LOG_LINES = 60.0
MOST_TRAININGS_SHOWN = 4


@contextmanager
def live_progress(store: Store) -> Iterator[Callable[[], None]]:
    """Yield a function that shows the study as it now stands."""
    console = Console(stderr=True)
    if console.is_terminal and not console.is_dumb_terminal:
        with Live(Text("Starting Ray..."), console=console, auto_refresh=False, transient=True) as live:
            yield lambda: live.update(_panel(status(store)), refresh=True)
        return

    last_ended, last_time = 0, time.monotonic()

    def log_line() -> None:
        nonlocal last_ended, last_time
        now = status(store)
        ended = _counts(now)[0] + now["confirmation"]["ended"]
        if ended != last_ended or time.monotonic() - last_time >= SECONDS_BETWEEN_LOG_LINES:
            last_ended, last_time = ended, time.monotonic()
            console.out(_summary(now), highlight=False)

    yield log_line


def _counts(now: Mapping[str, Any]) -> tuple[int, int, int]:
    """Trials ended, failed and planned."""
    complete, failed, planned = (
        sum(own[key] for own in now["methods"].values()) for key in ("complete", "failed", "planned")
    )
    return complete + failed, failed, planned


def _summary(now: Mapping[str, Any]) -> str:
    ended, failed, planned = _counts(now)
    parts = [f"{ended}/{planned} trials" + (f" ({failed} failed)" if failed else "")]
    if ended == planned and now["confirmation"]["planned"]:
        parts.append("{ended}/{planned} confirmation runs".format_map(now["confirmation"]))
    scores = {method: own["best_worst_group"] for method, own in now["methods"].items()}
    if best := [f"{method} {percent(score)}%" for method, score in scores.items() if score is not None]:
        parts.append(f"best validation worst group: {', '.join(best)}")
    if now["seconds_left"]:
        parts.append(f"about {duration(now['seconds_left'])} left")
    return " | ".join(parts)


def _panel(now: Mapping[str, Any]) -> RenderableType:
    ended, _, planned = _counts(now)
    ended, planned = ended + now["confirmation"]["ended"], planned + now["confirmation"]["planned"]
    shown, hidden = now["training"][:MOST_TRAININGS_SHOWN], now["training"][MOST_TRAININGS_SHOWN:]
    training = f"Training: {', '.join(shown)}" + (f" and {len(hidden)} more" if hidden else "")
    idle = "Finishing..." if ended == planned else "Starting Ray..."
    return Group(
        Text(_summary(now)), Text(training if shown else idle, style="dim"), ProgressBar(planned, ended, width=60)
    )
