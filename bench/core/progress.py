"""Progress on standard error: live bars on a terminal, and an occasional line in a log."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import timedelta

from rich.console import Console
from rich.progress import (
    BarColumn,
    MofNCompleteColumn,
    Progress,
    TaskID,
    TextColumn,
    TimeElapsedColumn,
    TimeRemainingColumn,
)

from bench.core.lettering import printable

SECONDS_BETWEEN_LOG_LINES = 30


class Display:
    def __init__(self, quiet: bool = False) -> None:
        self.console = Console(stderr=True, quiet=quiet, markup=False, highlight=False, emoji=False)
        self.live = self.console.is_terminal or self.console.is_jupyter
        self.bars = Progress(
            TextColumn("{task.description}", markup=False),
            BarColumn(),
            MofNCompleteColumn(),
            TextColumn("{task.fields[unit]}"),
            TimeElapsedColumn(),
            TimeRemainingColumn(),
            TextColumn("left"),
            console=self.console,
            transient=True,
            refresh_per_second=2,
            speed_estimate_period=1800,
            redirect_stdout=False,
            disable=not self.live or quiet,
        )
        self.logged = time.monotonic()

    def say(self, text: str) -> None:
        self.console.print(printable(text), soft_wrap=True)

    @contextmanager
    def bar(self, title: str, unit: str) -> Iterator[Callable[[float, float], None]]:
        """Yields a function of (done, total). The bar appears with its first call."""
        task: TaskID | None = None

        def advance(done: float, total: float) -> None:
            nonlocal task
            if task is None:
                task = self.bars.add_task(title, total=total, completed=int(done), unit=unit)
                self.bars.start()
            self.bars.update(task, completed=done, total=total)
            if not self.live and time.monotonic() - self.logged > SECONDS_BETWEEN_LOG_LINES:
                self.logged = time.monotonic()
                self.say("; ".join(map(self._line, range(len(self.bars.tasks)))))

        try:
            yield advance
        finally:
            if task is not None:
                self.bars.remove_task(task)
                if not self.bars.tasks and not self.bars.disable:
                    self.bars.stop()

    def _line(self, index: int) -> str:
        task = self.bars.tasks[index]
        left = f", about {timedelta(seconds=task.time_remaining)} left" if task.time_remaining else ""
        return f"{task.description.strip()} {int(task.completed)}/{task.total:.0f} {task.fields['unit']}{left}"
