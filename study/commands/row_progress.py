"""Show on standard error how many rows a model has predicted."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import Progress


@contextmanager
def show_progress(total: int, is_shown: bool) -> Iterator[Callable[[int], None]]:
    """Yield a function that counts finished rows. It draws a bar in a terminal, or else prints a line every 10%."""
    console = Console(stderr=True)
    has_bar = is_shown and console.is_terminal
    with Progress(console=console, transient=True, disable=not has_bar, redirect_stdout=sys.stdout.isatty()) as bar:
        task = bar.add_task("Predicting", total=total)
        done = 0

        def advance(rows: int) -> None:
            nonlocal done
            before = done
            done += rows
            bar.advance(task, rows)
            if is_shown and not has_bar and 10 * done // total > 10 * before // total:
                console.out(f"{done:,}/{total:,} rows", highlight=False)

        yield advance
