"""Stores once what the failure folders of a run have in common.

They share it by hard links, so each folder is still whole when it is copied or packed.
"""

import os
import threading
from contextlib import suppress
from pathlib import Path

from farm.support.files import file_digest, replacing
from farm_runners.protocol.actions import files_at

_LEAST_BYTES = 64 << 10
_LOCK = threading.Lock()
_FIRST_COPIES: dict[tuple[Path, str], Path] = {}  # by the run's failures, and a file's digest


def share_files(folder: Path) -> None:
    """Replace the folder's weights and large files by links to those of earlier folders."""
    with _LOCK:
        _share(folder)


def _share(folder: Path) -> None:
    for path in files_at(folder):
        is_weight = path.parent == folder / "weights"
        if not is_weight and path.stat().st_size < _LEAST_BYTES:
            continue
        digest = file_digest(path)
        first = _FIRST_COPIES.setdefault((folder.parent, digest), path)
        if first == path and is_weight:  # another process may have written it, under this name
            first = min(folder.parent.glob(f"*/weights/{path.name}"), key=_most_shared_first)
        with suppress(OSError):  # a file system without links only takes more room
            if not first.samefile(path) and file_digest(first) == digest:
                with replacing(path) as draft:
                    os.link(first, draft)


def _most_shared_first(path: Path) -> tuple[int, Path]:
    return -path.stat().st_nlink, path
