"""Finding files, writing those that others may be reading, and naming contents by digest."""

import hashlib
import json
import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path

from farm.support.exits import Mistake


def files_under(folder: Path) -> list[Path]:
    """All but the hidden. `rglob` would pass over linked and unreadable folders in silence."""

    def refuse(error: OSError) -> None:
        raise Mistake(f"{shown(error.filename)}: {error.strerror}")

    files = []
    for parent, folders, names in os.walk(folder, onerror=refuse, followlinks=True):
        here = Path(parent)
        if any(here.samefile(folder / above) for above in here.relative_to(folder).parents):
            folders.clear()  # a link has led back to where the walk came from
            continue
        folders[:] = [name for name in folders if not name.startswith(".")]
        files += [here / name for name in names if not name.startswith(".")]
    # With no suffix, it may have been a folder.
    if lost := [file for file in files if not file.suffix and not os.path.exists(file)]:
        raise Mistake(*(f"{shown(link)}: this link leads nowhere" for link in lost))
    return sorted(files)


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A draft that takes the place of `path` in one move, or not at all."""
    draft = path.with_name(f".{uuid.uuid4().hex}.draft")
    try:
        yield draft
        if path.exists():
            shutil.copymode(path, draft)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def write_whole(path: Path, text: str) -> None:
    with replacing(path) as draft:
        draft.write_bytes(text.encode(errors="replace"))


def digest(value: object) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()


def file_digest(path: Path | str) -> str:
    with open(path, "rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def stamp(path: Path | str) -> tuple[int, ...]:
    """What changes whenever the file does, even if its size and its time are put back."""
    status = os.stat(path)
    return status.st_size, status.st_mtime_ns, status.st_ctime_ns, status.st_ino


def current_digest(path: Path | str) -> str:
    """The file is read again only if it has changed."""
    return _digest_at(path, stamp(path))


@lru_cache(maxsize=1 << 16)
def _digest_at(path: Path | str, _: tuple[int, ...]) -> str:
    return file_digest(path)


def shown(path: Path | str) -> str:
    """A path as a user in this folder would type it."""
    whole, here = Path(path).absolute(), Path.cwd()
    return str(whole.relative_to(here) if whole.is_relative_to(here) else whole)
