"""Watches a step as it runs, to learn whether its output may be cached.

It may if the step uses only its own files, modules and variables. The supervisor can look up each
of those again. Anything else, such as a look at another file, makes the step's output unknowable.
"""

import os
import random
import sys
import sysconfig
from collections.abc import Callable, Iterable
from functools import partial, wraps
from types import FrameType
from typing import Any

from farm_runners.process import loaded
from farm_runners.process.telltales import why_unknowable
from farm_runners.protocol.actions import IDLE_VARIABLES
from farm_runners.protocol.messages import Reads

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
_LOOKS_AT_A_PATH = ("stat", "lstat", "access", "readlink", "statvfs", "getxattr")
_ASKS_ABOUT_THE_HOST = (
    *("getpid", "getppid", "getcwd", "getuid", "geteuid", "getlogin", "uname", "cpu_count"),
    *("sched_getaffinity", "times", "getloadavg", "sysconf"),
)
# What the frameworks import only when they need it.
_LATE_IMPORTS = {"farm_runners", "numpy", "ml_dtypes", "scipy", "sympy", "mpmath", "opt_einsum"}
_LATE_IMPORTS |= {"charset_normalizer"}  # NumPy loads it for SciPy, if it happens to be installed
_PACKAGES = tuple({sysconfig.get_path(name) + "/" for name in ("purelib", "platlib")})
_WRITES = os.O_WRONLY | os.O_RDWR


class Recording:
    """Hooks on the process's access to the outside. They stay, so it can serve only one step."""

    def __init__(self, folder: str, declared: Iterable[str], is_trusted: bool = False) -> None:
        """`declared` are the files and folders in `folder` that the step reads and writes.

        `is_trusted` is for a `deterministic` case, and records only modules and variables.
        """
        self._folder = os.path.realpath(folder) + "/"
        self._declared = tuple(self._folder + name.rstrip("/") for name in (*declared, "tmp"))
        self._frameworks = _LATE_IMPORTS | loaded.top_names()
        self._framework_paths = (*_PACKAGES, *loaded.paths_of(self._frameworks))
        self._unknown = ""
        self._variables: set[str] = set()
        self._absent_modules: set[str] = set()
        self._is_on, self._is_trusted = True, is_trusted
        self._watch_lookups()
        if not is_trusted:
            self._watch_the_outside()

    def finish(self, sources: str) -> Reads:
        """Stop, and return what the step used. `sources` is the folder of the suite's Python."""
        self._is_on = False
        modules = loaded.files()
        if self._is_trusted:
            self._variables -= IDLE_VARIABLES  # a library that lists the environment reads them all
        else:
            self._search_for_telltales(modules, sources)
        if self._unknown:
            return Reads(self._unknown)
        outside = {file: name for file, name in modules.items() if not self._is_inside(file)}
        return Reads("", sorted(self._variables), outside, sorted(self._absent_modules))

    def find_spec(self, name: str, *_: object) -> None:
        """As the last of Python's finders, it is asked only for modules that do not exist."""
        if "." not in name:
            self._absent_modules.add(name)

    def _search_for_telltales(self, modules: dict[str, str], sources: str) -> None:
        to_search = [file for file, name in modules.items() if not self._is_framework(file, name)]
        for parent, _, names in os.walk(self._folder + sources):
            to_search += [f"{parent}/{name}" for name in names if name.endswith(".py")]
        for file in dict.fromkeys(to_search):
            self._unknown = self._unknown or why_unknowable(file)

    def _watch_lookups(self) -> None:
        sys.meta_path.append(self)
        self._before(
            os._Environ, "__getitem__", lambda _, name: self._variables.add(os.fsdecode(name))
        )

    def _watch_the_outside(self) -> None:
        sys.addaudithook(self._audit)
        for name in _LOOKS_AT_A_PATH:
            self._before(os, name, lambda path, *_, **__: self._note_path(path))
        for name in _ASKS_ABOUT_THE_HOST:
            self._before(os, name, partial(self._note_question, name))
        for name in ("__iter__", "__len__"):
            self._before(os._Environ, name, lambda _: self._give_up("it reads all the environment"))
        for module, name in ((os, "urandom"), (os, "getrandom"), (random, "_urandom")):
            self._before(module, name, lambda *_: self._give_up("it uses unseeded randomness"))

    def _before(self, owner: Any, name: str, note: Callable[..., object]) -> None:
        """Wrap a function, so that `note` is given its arguments first."""
        if not hasattr(owner, name):
            return
        real = getattr(owner, name)

        @wraps(real)
        def noting(*args: Any, **keywords: Any) -> Any:
            if self._is_on:
                note(*args, **keywords)
            return real(*args, **keywords)

        setattr(owner, name, noting)

    def _give_up(self, why: str) -> None:
        self._unknown = self._unknown or why
        self._is_on = False  # to watch a large library's import would take longer than the step

    def _audit(self, event: str, args: tuple[Any, ...]) -> None:
        if event == "open" and self._is_on:
            self._note_path(args[0], is_opened=True, is_written=bool(args[2] & _WRITES))
        elif event in ("os.listdir", "os.scandir") and self._is_on:
            self._note_path(args[0] or ".", is_opened=True)
        elif event == "pathlib.Path.glob" and self._is_on:
            # From Python 3.13, this looks for a plain name with an `lstat` that is not wrapped.
            self._note_path(os.path.join(*args))
        elif event in _UNKNOWABLE_EVENTS:
            self._give_up(_UNKNOWABLE_EVENTS[event])

    def _note_question(self, name: str, *_: object) -> None:
        if not self._is_framework_code(_caller()):
            self._give_up(f"it asks about its process or its host, by os.{name}")

    def _note_path(self, given: Any, is_opened: bool = False, is_written: bool = False) -> None:
        if isinstance(given, int):
            return
        path = os.path.normpath(os.path.join(self._folder, os.fsdecode(given)))
        if path == os.devnull or path.startswith(self._declared) or _is_importing():
            return
        is_above = self._folder.startswith(path.rstrip("/") + "/")
        if self._is_inside(path) or is_above:
            # Resolving its own path looks at the folders above. A file here may be another step's.
            if is_opened and os.path.lexists(path):
                self._give_up(f"it reads {path.removeprefix(self._folder)}")
        elif is_written:
            self._give_up(f"it writes {path}")
        elif not (self._is_code(path) and self._is_framework_code(_caller())):
            self._give_up(f"it {'reads' if is_opened else 'looks at'} {path}")

    def _is_inside(self, path: str) -> bool:
        return path.startswith(self._folder)

    def _is_code(self, path: str) -> bool:
        """Frameworks read the source of loaded modules, to say where an operation comes from."""
        if path.startswith((*loaded.STANDARD_LIBRARY, *self._framework_paths)):
            return True
        if path in sys.path:  # as SciPy loads, NumPy looks there for its own metadata
            return True
        return path.endswith(".py") and path in loaded.files()

    def _is_framework(self, file: str, module: str) -> bool:
        return module in self._frameworks and file.startswith(self._framework_paths)

    def _is_framework_code(self, frame: FrameType) -> bool:
        module = str(frame.f_globals.get("__name__")).partition(".")[0]
        return self._is_framework(frame.f_code.co_filename, module)


def _caller() -> FrameType:
    """The innermost frame that is neither this module's nor the standard library's."""
    frame = sys._getframe()
    while frame.f_back and _is_plumbing(frame.f_code.co_filename):
        frame = frame.f_back
    return frame


def _is_importing() -> bool:
    """Whether the import system itself is at work. What it finds is recorded as modules."""
    frame = sys._getframe()
    while frame.f_back and frame.f_code.co_filename == __file__:
        frame = frame.f_back
    return frame.f_code.co_filename.startswith(("<frozen importlib", "<frozen zipimport"))


def _is_plumbing(file: str) -> bool:
    return file == __file__ or file.startswith("<frozen ") or loaded.is_standard(file)
