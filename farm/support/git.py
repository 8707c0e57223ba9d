"""Asks git which commit a file or a folder comes from."""

import re
import subprocess
from pathlib import Path

_SECONDS = 10


def commit_of_files(paths: list[Path]) -> str | None:
    """Return the commit of the files' checkout, with `-dirty` unless it has them as they are."""
    return _commit(paths[0].parent, "--untracked-files=all", "--ignored", "--", *map(str, paths))


def commit_of_checkout(folder: Path) -> str | None:
    """Return the commit of the checkout around a folder, with `-dirty` if it has been edited."""
    return _commit(folder, "--untracked-files=no", "--ignore-submodules=dirty")


def _commit(folder: Path, *arguments: str) -> str | None:
    if not any((above / ".git").exists() for above in (folder, *folder.parents)):
        return None
    # Without optional locks, git leaves the index alone, so the user's own commands never wait.
    git = ["git", "--no-optional-locks", "--literal-pathspecs", "-C", str(folder)]
    command = [*git, "status", "--porcelain=v2", "--branch", *arguments]
    try:
        status = subprocess.run(command, capture_output=True, timeout=_SECONDS).stdout
    except (OSError, subprocess.TimeoutExpired):
        return None
    head = re.search(rb"(?m)^# branch\.oid ([0-9a-f]+)$", status)
    if not head:
        return None
    is_dirty = any(not line.startswith(b"#") for line in status.splitlines())
    return head[1].decode() + ("-dirty" if is_dirty else "")
