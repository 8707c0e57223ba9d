"""What the terminal shows of a hunt, while it runs and when it ends."""

import sys
import time
from datetime import timedelta
from typing import Any, Self

from farm.reports import wording
from farm.reports.console import say
from farm.runs.hunts import HuntInfo
from farm.runs.results import Result
from farm.support.text import counted, for_log

_SECONDS_BETWEEN_LINES = 60  # without a terminal


class HuntProgress:
    """A line that says how a hunt is going. Each new fault is printed above it."""

    def __init__(self, hunt: HuntInfo, seed: int) -> None:
        self._hunt = hunt
        self._seed = seed
        self._faults = 0
        self._started = self._last_found = self._last_said = time.monotonic()
        self._live: Any = None

    def __enter__(self) -> Self:
        say(f"Hunting on {', '.join(self._hunt.targets)}, with the seed {self._seed}")
        if sys.stdout.isatty():
            from rich.live import Live
            from rich.text import Text

            self._live = Live(get_renderable=lambda: Text(self._line()), transient=True)
            self._live.start()
        return self

    def __exit__(self, *_: object) -> None:
        if self._live:
            self._live.stop()

    def update(self) -> None:
        if not self._live and time.monotonic() > self._last_said + _SECONDS_BETWEEN_LINES:
            self._last_said = time.monotonic()
            say(self._line())

    def found(self, result: Result, faults: int) -> None:
        self._faults = faults
        self._last_found = time.monotonic()
        text = f"{result.label:<8} {result.id}  {wording.headline(result)}"
        if self._live:
            style = "red" if result.needs_attention else None
            plain = {"markup": False, "highlight": False, "emoji": False}
            self._live.console.print(for_log(text), style=style, **plain)
        else:
            say(text)

    def _line(self) -> str:
        unshrunk = self._hunt.unshrunk
        jobs = sum(tally.programs for tally in self._hunt.targets.values()) + unshrunk
        programs = counted(jobs // len(self._hunt.targets), "program")
        line = f"{_since(self._started)}  {programs}, {counted(self._faults, 'fault')}"
        if self._faults:
            line += f", the last {_since(self._last_found)} ago"
        if unshrunk:
            line += f"; looking into {counted(unshrunk, 'failure')}"
        return line


def _since(moment: float) -> timedelta:
    return timedelta(seconds=round(time.monotonic() - moment))
