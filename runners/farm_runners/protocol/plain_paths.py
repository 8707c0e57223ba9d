"""IREE pastes paths, unquoted, into the shell command that links. A space or a `$` breaks it."""

import os
import shlex
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

_LINKER = "IREE_LLVM_EMBEDDED_LINKER_PATH"


@contextmanager
def plain_paths(executable: str | None, temporary: Path) -> Iterator[dict[str, str]]:
    """Yield variables that name a step's temporary folder and linker in a way safe in a shell."""
    with ExitStack() as held:

        def plain(folder: Path) -> str:
            if shlex.quote(str(folder)) == str(folder):
                return str(folder)
            # Unlike a symbolic link, this leaves nothing behind after a kill.
            descriptor = os.open(folder, os.O_PATH)
            held.callback(os.close, descriptor)
            return f"/proc/{os.getpid()}/fd/{descriptor}"

        env = {"TMPDIR": plain(temporary)}
        if executable and _LINKER not in os.environ:
            home = Path(executable).resolve().parent
            if (home / "iree-lld").exists() and shlex.quote(str(home)) != str(home):
                env[_LINKER] = f"{plain(home)}/iree-lld"
        yield env
