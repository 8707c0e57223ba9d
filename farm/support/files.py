"""Finding files, writing those that others may be reading, and naming contents by digest."""

import fcntl
import hashlib
import json
import os
import re
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path

from farm.support.exits import Mistake

_MARK = ".made-by-compiler-farm"


def files_under(folder: Path) -> list[Path]:
    """Return the files under a folder, sorted, except the hidden ones."""

    def refuse(error: OSError) -> None:
        raise Mistake(f"{shown(error.filename)}: {error.strerror}")

    files = []
    # Not `rglob`, which would silently skip linked and unreadable folders.
    for parent, folders, names in os.walk(folder, onerror=refuse, followlinks=True):
        here = Path(parent)
        if any(here.samefile(folder / above) for above in here.relative_to(folder).parents):
            folders.clear()  # a symlink loop
            continue
        folders[:] = [name for name in folders if not name.startswith(".")]
        files += [here / name for name in names if not name.startswith(".")]
    # A dangling link with no suffix may have pointed to a folder.
    if lost := [file for file in files if not file.suffix and not os.path.exists(file)]:
        raise Mistake(*(f"{shown(link)}: this link leads nowhere" for link in lost))
    return sorted(files)


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a temporary path that atomically replaces `path` if the block succeeds."""
    draft = path.with_name(f".{uuid.uuid4().hex}.draft")
    try:
        yield draft
        if path.exists():
            shutil.copymode(path, draft)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def is_draft(path: Path) -> bool:
    """Whether `replacing` made this file, and was killed before it could finish."""
    return bool(re.fullmatch(r"\.[0-9a-f]{32}\.draft", path.name))


def mark(folder: Path) -> None:
    """Make a folder, with a file in it that shows that the farm may delete it."""
    folder.mkdir(parents=True, exist_ok=True)
    (folder / _MARK).touch()


def is_marked(folder: Path) -> bool:
    return os.path.isfile(folder / _MARK)


@contextmanager
def locked(folder: Path, wait: bool) -> Iterator[None]:
    """Hold an exclusive lock on a folder. Without `wait`, raise if another run holds it.

    The lock is on the folder itself, so it leaves no file behind, and ends with its holder.
    """
    operation = fcntl.LOCK_EX
    if not wait:
        operation |= fcntl.LOCK_NB
    descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
    try:
        try:
            fcntl.flock(descriptor, operation)
        except BlockingIOError:
            raise Mistake(f"another run is writing to {shown(folder)}") from None
        yield
    finally:
        os.close(descriptor)


def write_whole(path: Path, text: str) -> None:
    """Write a file atomically, so that no reader sees a part of it."""
    with replacing(path) as draft:
        draft.write_bytes(text.encode(errors="replace"))


def digest(value: object) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()


def file_digest(path: Path | str) -> str:
    with open(path, "rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def stamp(path: Path | str) -> tuple[int, ...]:
    """Return a value that changes whenever the file does, even if size and mtime are restored."""
    status = os.stat(path)
    return status.st_size, status.st_mtime_ns, status.st_ctime_ns, status.st_ino


def current_digest(path: Path | str) -> str:
    """Return a file's digest, reading the file again only if it has changed."""
    return _digest_at(path, stamp(path))


@lru_cache(maxsize=1 << 16)
def _digest_at(path: Path | str, _: tuple[int, ...]) -> str:
    return file_digest(path)


def shown(path: Path | str) -> str:
    """Return a path as a user in the current folder would type it."""
    whole, here = Path(path).absolute(), Path.cwd()
    return str(whole.relative_to(here) if whole.is_relative_to(here) else whole)
