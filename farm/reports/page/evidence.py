"""Failures' messages, logs and files, held to a size that a browser opens at once."""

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
_MOST_FILES, _MOST_PICTURES, _PICTURE_BYTES = 300, 4, 4 << 10
_BRIEF_LENGTH = 200  # of a message, once the room is spent


@dataclass(frozen=True, slots=True)
class Evidence:
    message: str
    folder: str | None = None  # None once it has been pruned
    log_name: str | None = None
    log: str | None = None  # None if there was no room for it
    files: str | None = None  # a name on each line
    pictures: str | None = None  # of the errors, as JSON on each line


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
        folder, name, log = self._run / result.dir, None, None
        files = _files_in(folder)
        with suppress(OSError, ValueError, LookupError, TypeError):  # the rest deserves a report
            name = _failing_log(folder) if result.status not in ("pass", "compiled") else None
            log = self._read(folder / name, _LOG_BYTES) if name and has_room else None
        maps = [file for file in files if file.endswith(ERROR_MAP)][: _MOST_PICTURES * has_room]
        pictures = (self._read(folder / file, _PICTURE_BYTES) or "" for file in maps)
        listing = "\n".join(files[:_MOST_FILES])
        listed = self._keep(listing) if has_room or listing in self._kept else None
        return Evidence(message, result.dir, name, log, listed, "\n".join(pictures) or None)

    def _read(self, file: Path, most: int) -> str | None:
        # A downloaded run must not pull this host's files into a page that is then published.
        if not file.resolve().is_relative_to(self._run.resolve()):
            return None
        return self._keep(_read_both_ends(file, most))

    def _keep(self, text: str) -> str:
        """The page holds each text once, so a repeated one is free."""
        if text not in self._kept:
            self._kept.add(text)
            self._room -= len(json.dumps(text))
        return text


def _is_inner(path: str) -> bool:
    return not path.startswith("/") and ".." not in path.split("/")


def _files_in(folder: Path) -> list[str]:
    """The folder's own first, and then those of each folder in it."""
    walked = sorted(
        (os.path.relpath(parent, folder), names) for parent, _, names in os.walk(folder)
    )
    paths = (os.path.join(parent, name) for parent, names in walked for name in sorted(names))
    return [path.removeprefix("./") for path in paths]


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


def _read_both_ends(path: Path, most: int) -> str:
    with path.open("rb") as file:
        content = file.read(most // 2)
        if (excess := path.stat().st_size - most) > 0:
            content += f"\n[... {excess:,} bytes left out ...]\n".encode()
            file.seek(excess, os.SEEK_CUR)
        return (content + file.read()).decode(errors="backslashreplace")
