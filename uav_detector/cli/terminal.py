"""Progress bars, tables and Ctrl-C."""

import signal
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager

from rich import box
from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress
from rich.table import Table

from uav_detector.core.text import sanitize_text


def create_progress_display() -> Progress:
    console = Console(stderr=True, markup=False, highlight=False)
    columns = (*Progress.get_default_columns(), MofNCompleteColumn())
    # A pipe gets no bar, and standard output is left alone for results.
    return Progress(
        *columns,
        console=console,
        transient=True,
        redirect_stdout=False,
        disable=not console.is_terminal,
    )


@contextmanager
def show_progress(description: str, total: int | None) -> Iterator[Callable[[], None]]:
    """Yields the function that advances the bar by one."""
    with create_progress_display() as display:
        task = display.add_task(description, total=total)
        yield lambda: display.advance(task)


def print_lines(*lines: object) -> None:
    """Print lines with their control characters replaced."""
    for line in lines:
        print(sanitize_text(line))


def print_warnings(*warnings: str) -> None:
    for warning in warnings:
        print(f"warning: {sanitize_text(warning)}", file=sys.stderr)


def print_table(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for index, heading in enumerate(headings):
        table.add_column(
            sanitize_text(heading), justify="right" if index else "left", overflow="fold"
        )
    for row in rows:
        table.add_row(*("-" if cell is None else sanitize_text(cell) for cell in row))
    Console(markup=False, highlight=False, emoji=False).print(table)


@contextmanager
def defer_sigint() -> Iterator[list[int]]:
    """The first SIGINT or SIGTERM is only appended to the yielded list. A second raises
    `KeyboardInterrupt`."""
    received: list[int] = []

    def handle_signal(number: int, _: object) -> None:
        if received:
            raise KeyboardInterrupt
        received.append(number)

    previous = {
        number: signal.signal(number, handle_signal) for number in (signal.SIGINT, signal.SIGTERM)
    }
    try:
        yield received
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)
