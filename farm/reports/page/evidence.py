"""Collects failures' messages, logs and files, within a size that a browser opens quickly."""

import json
import os
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from farm.runs.results import Result
from farm_runners.protocol.actions import ERROR_MAP

ALL_BYTES = 3 << 20
_LOG_BYTES = 16 << 10
_MESSAGE_LENGTH = 4 << 10
_MOST_FILES = 300
_MOST_PICTURES = 4
_PICTURE_BYTES = 4 << 10
_BRIEF_LENGTH = 200  # of a message, once ALL_BYTES are spent


@dataclass(frozen=True, slots=True)
class Evidence:
    """What the page shows of one job's message and folder."""

    message: str
    folder: str | None = None  # None once it has been pruned
    log_name: str | None = None
    log: str | None = None  # None if there was no room for it
    files: str | None = None  # a name on each line
    pictures: str | None = None  # of the errors, as JSON on each line


class Collector:
    """Collects jobs' evidence within a budget of `ALL_BYTES`, first come, first served."""

    def __init__(self, run: Path) -> None:
        self._run = run
        self._room = ALL_BYTES
        self._kept: set[str] = set()

    def collect(self, result: Result) -> Evidence:
        has_room = self._room > 0
        length = _MESSAGE_LENGTH if has_room else _BRIEF_LENGTH
        message = self._keep(_cut_middle(result.message, length))
        if not result.dir or not _is_inner(result.dir) or not os.path.isdir(self._run / result.dir):
            return Evidence(message)
        folder = self._run / result.dir
        files = _files_in(folder)
        log_name = log = None
        if result.status not in ("pass", "compiled"):
            # A damaged folder must not stop the rest of the report.
            with suppress(OSError, ValueError, LookupError, TypeError):
                log_name = _failing_log(folder)
                if log_name and has_room:
                    log = self._read(folder / log_name, _LOG_BYTES)
        listing = "\n".join(files[:_MOST_FILES])
        listed = None
        if has_room or listing in self._kept:
            listed = self._keep(listing)
        pictures = self._read_pictures(folder, files) if has_room else None
        return Evidence(message, result.dir, log_name, log, listed, pictures)

    def _read_pictures(self, folder: Path, files: list[str]) -> str | None:
        maps = [file for file in files if file.endswith(ERROR_MAP)]
        lines = [self._read(folder / file, _PICTURE_BYTES) or "" for file in maps[:_MOST_PICTURES]]
        return "\n".join(lines) or None

    def _read(self, file: Path, most: int) -> str | None:
        # A downloaded run must not pull this host's files into a page that is then published.
        if not file.resolve().is_relative_to(self._run.resolve()):
            return None
        try:
            return self._keep(_read_head_and_tail(file, most))
        except OSError:  # a damaged folder must not stop the rest of the report
            return None

    def _keep(self, text: str) -> str:
        """Charge a text to the budget, and return it.

        The page holds each text once, so a repeated one is free.
        """
        if text not in self._kept:
            self._kept.add(text)
            self._room -= len(json.dumps(text))
        return text


def _is_inner(path: str) -> bool:
    """Whether a path stays inside the folder that it is relative to."""
    return not path.startswith("/") and ".." not in path.split("/")


def _files_in(folder: Path) -> list[str]:
    """Return the relative paths of a folder's files: its own first, then each subfolder's."""
    walked = sorted(
        (os.path.relpath(parent, folder), names) for parent, _, names in os.walk(folder)
    )
    paths = []
    for parent, names in walked:
        paths += [os.path.join(parent, name).removeprefix("./") for name in sorted(names)]
    return paths


def _failing_log(folder: Path) -> str:
    try:
        steps = json.loads((folder / "steps.json").read_bytes())["steps"]
        return f"{list(steps)[-1]}.log"
    except FileNotFoundError:  # a broken job has no steps to replay
        newest = max(folder.rglob("*.log"), key=lambda log: log.stat().st_mtime_ns)
        return str(newest.relative_to(folder))


def _cut_middle(text: str, most: int) -> str:
    if len(text) <= most:
        return text
    gap = f"\n[... {len(text) - most:,} characters left out ...]\n"
    return text[: most // 2] + gap + text[-most // 2 :]


def _read_head_and_tail(path: Path, most: int) -> str:
    with path.open("rb") as file:
        content = file.read(most // 2)
        excess = path.stat().st_size - most
        if excess > 0:
            content += f"\n[... {excess:,} bytes left out ...]\n".encode()
            file.seek(excess, os.SEEK_CUR)
        return (content + file.read()).decode(errors="backslashreplace")
