"""Shows and clears the cache's folder, which `--cache-dir` may share with the user's own files.

Nothing is deleted unless it shows that the farm made it.
"""

import re
import shutil
from contextlib import suppress
from pathlib import Path

from farm.config import BUILT, DIGESTS, STEPS, TOOLCHAINS
from farm.execution.cache.entries import SALT, is_entry
from farm.support.files import is_draft, is_marked
from farm_runners.protocol.actions import files_at


def usage(root: Path, part: str) -> tuple[int, int]:
    """How many entries a part of the cache has, and their size in bytes."""
    entries = [path for path in (root / part).glob("*") if is_entry(path) or is_marked(path)]
    size = 0
    for file in (file for entry in entries for file in files_at(entry)):
        with suppress(OSError):  # a run may be pruning
            size += file.stat().st_size
    return len(entries), size


def clear(root: Path) -> list[Path]:
    """Delete what the farm made. Returns what else lies in the cache's parts, which is left."""
    left = []
    for part in (STEPS, DIGESTS, TOOLCHAINS, BUILT):
        paths = sorted((root / part).glob("*"))
        ours = [path for path in paths if _is_ours(part, path)]
        for path in ours:
            if path.is_dir():
                shutil.rmtree(path)
            else:
                path.unlink(missing_ok=True)
        left += sorted(set(paths) - set(ours))
        if ours:
            with suppress(OSError):  # it is not empty
                (root / part).rmdir()
    return left


def _is_ours(part: str, path: Path) -> bool:
    if path.is_symlink():
        return False
    if is_marked(path) or is_draft(path):
        return True
    if part == STEPS:
        return is_entry(path) or (path.name == SALT and _holds_a_digest(path))
    if part == DIGESTS:
        return bool(re.fullmatch(r"[0-9a-f]{64}", path.name)) and _holds_a_digest(path)
    return False


def _holds_a_digest(path: Path) -> bool:
    is_as_long = path.is_file() and path.stat().st_size == 32
    return is_as_long and bool(re.fullmatch(rb"[0-9a-f]+", path.read_bytes()))
