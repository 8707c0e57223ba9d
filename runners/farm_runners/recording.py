"""Records what a step reads as it runs, or why that cannot be known.

Python tells an audit hook of files, processes and sockets. Variables, looks at the file system and
the system's randomness are seen by wrapping the functions that give them. The clock and native
readers of files cannot be wrapped, so code that is not a framework's is searched for their names.
"""

import os
import random
import re
import sys
import sysconfig
from collections.abc import Callable, Iterable
from functools import wraps
from typing import Any

from farm_runners.protocol.messages import Reads

_CLOCK = r"time|datetime|calendar|uuid|secrets|resource"
_TELLTALES = {
    "may read the clock": rf"""(?m)(?:\bimport\b|^\s*from\b).*\b(?:{_CLOCK})\b"""
    rf"""|["'](?:{_CLOCK}|now|today)["']|\b(?:time|datetime)\.\w""",
    "may use unseeded randomness": r"\b(?:seed|Random)\(\s*(?:None)?\s*\)|\bgetrandom\b",
    "may ask about its process or its host": r"\b(?:getpid|getppid|getcwd|cwd|getuid|getlogin"
    r"|uname|cpu_count|sched_getaffinity|platform|times|readlink|statvfs|id\()",
    "may open files in native code": r"\b(?:from_file|jit\.load|load_library|ctypes|cffi|posix)\b",
}
_UNKNOWABLE_EVENTS = {
    **dict.fromkeys(
        ("subprocess.Popen", "os.system", "os.exec", "os.fork", "os.forkpty", "os.posix_spawn"),
        "it starts a process",
    ),
    **dict.fromkeys(
        ("socket.__new__", "socket.getaddrinfo", "socket.gethostbyname", "socket.gethostname"),
        "it uses the network",
    ),
    "sqlite3.connect": "it opens a database",
    "os.chdir": "it changes its folder",
}
# What the frameworks import only when they need it.
_THEIRS = {"farm_runners", "numpy", "ml_dtypes", "scipy", "sympy", "mpmath", "opt_einsum"}
_STANDARD = tuple({sysconfig.get_path(name) + "/" for name in ("stdlib", "platstdlib")})
_WRITES = os.O_WRONLY | os.O_RDWR


def stamp_of(path: str, stat: Callable[[str], os.stat_result] = os.stat) -> list[int] | None:
    """None for nothing, and an empty list for a folder."""
    try:
        status = stat(path)
    except (OSError, ValueError):
        return None
    is_folder = status.st_mode & 0o170000 == 0o040000
    return [] if is_folder else [status.st_size, status.st_mtime_ns, status.st_ctime_ns]


class Recording:
    """It cannot be undone, so it is for a process that performs one step."""

    def __init__(self, folder: str, own: Iterable[str]) -> None:
        """`own` are the files and folders in `folder` that the step declares."""
        self._folder = os.path.realpath(folder) + "/"
        self._own = tuple(self._folder + name.rstrip("/") for name in (*own, "tmp"))
        self._trusted = _THEIRS | {name.partition(".")[0] for name in sys.modules}
        self._homes = tuple(_homes(self._trusted))
        self._unknown, self._variables = "", set[str]()
        self._paths: dict[str, list[int] | None] = {}
        self._listed = set[str]()
        self._is_on = True
        sys.addaudithook(self._audit)
        for name in ("stat", "lstat", "access"):
            self._before(os, name, lambda path, *_, **__: self._look(path))
        self._before(
            os._Environ, "__getitem__", lambda _, name: self._variables.add(os.fsdecode(name))
        )
        self._before(
            os._Environ, "__iter__", lambda _: self._give_up("it reads all the environment")
        )
        for module, name in ((os, "urandom"), (random, "_urandom")):
            self._before(module, name, lambda _: self._give_up("it uses unseeded randomness"))

    def _before(self, owner: Any, name: str, note: Callable[..., object]) -> None:
        real = getattr(owner, name)

        @wraps(real)
        def noting(*args: Any, **keywords: Any) -> Any:
            if self._is_on:
                note(*args, **keywords)
            return real(*args, **keywords)

        setattr(owner, name, noting)

    def _give_up(self, why: str) -> None:
        self._unknown = self._unknown or why

    def _audit(self, event: str, args: tuple[Any, ...]) -> None:
        if event == "open" and self._is_on:
            self._look(args[0], is_opened=True, is_written=bool(args[2] & _WRITES))
        elif event in ("os.listdir", "os.scandir") and self._is_on:
            is_importing = sys._getframe(1).f_code.co_filename.startswith("<frozen importlib")
            if not is_importing and (path := self._look(args[0] or ".", is_opened=True)):
                self._listed.add(path)
        elif event in _UNKNOWABLE_EVENTS:
            self._give_up(_UNKNOWABLE_EVENTS[event])

    def _look(self, given: Any, is_opened: bool = False, is_written: bool = False) -> str | None:
        """Returns the path if it is noted."""
        if isinstance(given, int):
            return None
        path = os.path.join(self._folder, os.fsdecode(given))
        plain = os.path.normpath(path)
        if "/__pycache__/" in plain or plain == os.devnull or plain.startswith(self._own):
            return None
        if is_written and not plain.startswith(self._folder):
            self._give_up(f"it writes {plain}")
        elif plain.startswith(("/dev/", "/proc/", "/sys/")):
            self._give_up(f"it reads {plain}" * is_opened)
        elif plain.startswith(self._folder) or self._folder.startswith(plain.rstrip("/") + "/"):
            if is_opened and stamp_of(path) is not None:  # another step may have written it
                self._give_up(f"it reads {plain.removeprefix(self._folder)}")
        elif not _is_standard(plain) and not (
            plain.endswith(".py") and plain.startswith(self._homes)
        ):
            self._paths.setdefault(path, stamp_of(path))
            return path
        return None

    def finish(self, sources: str) -> Reads:
        """`sources` is the folder of the suite's own Python."""
        self._is_on = False
        files = {}
        for name, module in list(sys.modules.items()):
            file = getattr(module, "__dict__", {}).get("__file__")
            if isinstance(file, str) and os.path.isabs(file) and not _is_standard(file):
                files[file] = name.partition(".")[0] in self._trusted and file.startswith(
                    self._homes
                )
        for parent, _, names in os.walk(self._folder + sources):
            files |= {f"{parent}/{name}": False for name in names if name.endswith(".py")}
        for file in (file for file, is_trusted in files.items() if not is_trusted):
            self._give_up(self._unknown or _telltale(file))
        if self._unknown:
            return Reads(self._unknown)
        outside = sorted(file for file in files if not file.startswith(self._folder))
        return Reads("", sorted(self._variables), self._paths, sorted(self._listed), outside)


def _homes(packages: Iterable[str]) -> set[str]:
    """The folders that these lie in, if they have been imported."""
    homes = {sysconfig.get_path("purelib") + "/"}
    for name in packages:
        attributes = getattr(sys.modules.get(name), "__dict__", {})
        homes.update(f"{folder}/" for folder in attributes.get("__path__") or ())
        homes.update(filter(None, [attributes.get("__file__")]))
    return homes


def _is_standard(path: str) -> bool:
    return path.startswith(_STANDARD) and "-packages/" not in path


def _telltale(file: str) -> str:
    name = os.path.basename(file)
    if not file.endswith(".py"):
        return f"it loads {name}, whose native code may open files"
    with open(file, errors="replace") as opened:
        code = re.sub(r"(?m)^\s*#.*", "", opened.read())
    found = ((why, re.search(pattern, code)) for why, pattern in _TELLTALES.items())
    return next((f"{name} {why}: `{match[0].strip()[:60]}`" for why, match in found if match), "")
