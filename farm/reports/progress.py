"""Shows how far a run has got: by a bar on a terminal, and elsewhere by a line for each job."""

import sys
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from farm.reports.console import line, say
from farm.runs.causes import cause_of
from farm.runs.results import Result
from farm.support.text import for_log

if TYPE_CHECKING:
    import rich.progress


class Progress:
    """Is told of each step that starts, from any thread, and of each job that ends."""

    def __init__(self, is_quiet: bool, is_verbose: bool, shows_output: bool) -> None:
        self._is_quiet = is_quiet
        self._is_verbose = is_verbose
        self._has_bar = sys.stdout.isatty() and not (is_quiet or is_verbose or shows_output)
        self._bar: rich.progress.Progress | None = None
        self._counts = Counter[str]()
        self._causes_shown: set[str] = set()

    @contextmanager
    def of(self, total: int, done: int) -> Iterator[None]:
        """Show the progress of `total` jobs during the block."""
        if not self._has_bar:
            yield
            return
        from rich import progress, table

        one_line = table.Column(no_wrap=True, overflow="ellipsis", ratio=1)
        bar = progress.Progress(
            progress.BarColumn(bar_width=12),
            progress.MofNCompleteColumn(),
            progress.TimeElapsedColumn(),
            "{task.description}",
            progress.TextColumn("{task.fields[step]}", "dim", markup=False, table_column=one_line),
            expand=True,
            transient=True,
            refresh_per_second=4,
        )
        bar.add_task("", total=total, completed=done, step="starting")
        self._bar = bar
        with bar:
            yield

    def step_started(self, step: str) -> None:
        if self._bar:
            self._bar.update(self._bar.task_ids[0], step=for_log(step))
        elif self._is_verbose:
            say(f"{'step':<8} {step}")

    def job_ended(self, result: Result) -> None:
        if not self._bar:
            if not self._is_quiet:
                say(line(result))
            return
        if result.needs_attention and cause_of(result) not in self._causes_shown:
            self._causes_shown.add(cause_of(result))
            text = for_log(line(result))
            self._bar.console.print(text, style="red", markup=False, highlight=False, emoji=False)
        self._counts[result.label.lower()] += 1
        tally = ", ".join(f"{count} {label}" for label, count in self._counts.items())
        self._bar.update(self._bar.task_ids[0], advance=1, description=tally)
