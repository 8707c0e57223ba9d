"""Failures' messages and logs, held to a size that a browser opens at once."""

import json
import os
from dataclasses import dataclass
from pathlib import Path

from farm.runs.results import Result

ALL_BYTES = 3 << 20
_LOG_BYTES = 16 << 10
_MESSAGE_LENGTH = 4 << 10
_BRIEF_LENGTH = 200  # of a message, once the room is spent


@dataclass(frozen=True, slots=True)
class Evidence:
    message: str
    folder: str | None = None  # None once it has been pruned
    log_name: str | None = None
    log: str | None = None  # None if there was no room for it


class Collector:
    """The jobs that are asked about first get the room."""

    def __init__(self, run: Path) -> None:
        self._run, self._room = run, ALL_BYTES
        self._kept: set[str] = set()

    def collect(self, result: Result) -> Evidence:
        has_room = self._room > 0
        message = self._keep(
            _both_ends(result.message, _MESSAGE_LENGTH if has_room else _BRIEF_LENGTH)
        )
        if not result.dir or not _is_inner(result.dir) or not os.path.isdir(self._run / result.dir):
            return Evidence(message)
        folder = self._run / result.dir
        try:
            name = _failing_log(folder)
            if not has_room:
                return Evidence(message, result.dir, name)
            # A downloaded run must not pull this host's files into a page that is then published.
            if (file := (folder / name).resolve()).is_relative_to(self._run.resolve()):
                return Evidence(message, result.dir, name, self._keep(_read_both_ends(file)))
        except (OSError, ValueError, LookupError, TypeError):  # the rest still deserves a report
            pass
        return Evidence(message, result.dir)

    def _keep(self, text: str) -> str:
        """The page holds each text once, so a repeated one is free."""
        if text not in self._kept:
            self._kept.add(text)
            self._room -= len(json.dumps(text))
        return text


def _is_inner(path: str) -> bool:
    return not path.startswith("/") and ".." not in path.split("/")


def _failing_log(folder: Path) -> str:
    try:
        return f"{list(json.loads((folder / 'steps.json').read_bytes())['steps'])[-1]}.log"
    except FileNotFoundError:  # a broken job has no steps to replay
        newest = max(folder.rglob("*.log"), key=lambda log: log.stat().st_mtime_ns)
        return str(newest.relative_to(folder))


def _both_ends(text: str, most: int) -> str:
    if len(text) <= most:
        return text
    gap = f"\n[... {len(text) - most:,} characters left out ...]\n"
    return text[: most // 2] + gap + text[-most // 2 :]


def _read_both_ends(path: Path) -> str:
    with path.open("rb") as file:
        content = file.read(_LOG_BYTES // 2)
        if (excess := path.stat().st_size - _LOG_BYTES) > 0:
            content += f"\n[... {excess:,} bytes left out ...]\n".encode()
            file.seek(excess, os.SEEK_CUR)
        return (content + file.read()).decode(errors="backslashreplace")
