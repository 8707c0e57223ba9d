"""The files beside a suite that a case needs, which travel with it wherever it runs."""

import os
import re
from collections.abc import Callable
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

from farm.suite.helpers import helpers_of
from farm.suite.matrix import Complain
from farm.suite.tensors import Tensor
from farm.support.documents import Keys
from farm.support.exits import suggest
from farm.support.files import shown
from farm_runners.protocol.actions import MLIR_BYTECODE, SOURCE

MAX_PROGRAM_BYTES = 256 << 20

_PARAMETER_SUFFIXES = (".irpa", ".safetensors")
# The names under which a case's program and references are written.
_OWN_NAMES = re.compile(r"(?:program|reference(?:_\d+)?)\.py")


class Attachments:
    """Collects a case's files in `found`, by the names that their copies will have under SOURCE."""

    def __init__(self, home: Path, complain: Complain) -> None:
        self._home = home
        self._complain = complain
        self.found: dict[str, Path] = {}
        self._texts: set[Path] = set()  # the files that were read as its program and references

    def locate(self, name: str, keys: Keys) -> Path | None:
        path = self._home / name
        if os.path.isfile(path):
            return path
        beside = os.listdir(path.parent) if os.path.isdir(path.parent) else []
        self._complain(keys, f"there is no file `{name}`; {suggest(path.name, sorted(beside))}")
        return None

    def read(self, name: str, keys: Keys) -> str:
        """Return a file's text. If it cannot be read, report that and return an empty text."""
        path = self.locate(name, keys)
        if not path:
            return ""
        self._texts.add(path)
        try:
            status = path.stat()
            if status.st_size > MAX_PROGRAM_BYTES:
                raise ValueError(f"past the limit of {MAX_PROGRAM_BYTES >> 20} MiB")
            return _read_text(path, status.st_mtime_ns)
        except UnicodeDecodeError:
            self._complain(keys, f"`{name}` is not UTF-8 text")
        except (OSError, ValueError) as error:
            self._complain(keys, f"cannot read `{name}`: {getattr(error, 'strerror', error)}")
        return ""

    def add(self, name: str, keys: Keys, laid_as: str = "") -> None:
        """Attach a file, under the name `laid_as` if that is given and else under its own."""
        if not laid_as and not _stays_inside(name):
            self._complain(keys, "must be a path inside the suite's folder")
        elif path := self.locate(name, keys):
            self._attach(laid_as or os.path.normpath(name), path, keys)

    def add_parts(self, program: str, parts_of: Callable[[Path], list[str]]) -> None:
        """Attach the files that a binary program refers to, so that they lie beside its copy."""
        if not os.path.isfile(self._home / program):
            return
        for part in parts_of(self._home / program):
            name = os.path.join(os.path.dirname(program), part)
            if not _stays_inside(part):
                self._complain(["file"], f"it refers to `{part}`, which is outside its folder")
            elif not os.path.isfile(self._home / name):
                self._complain(["file"], f"it refers to `{name}`, and there is no such file")
            else:
                self._attach(os.path.normpath(part), self._home / name, ["file"])

    def add_tensors(self, tensors: tuple[Tensor, ...], keys: Keys) -> tuple[Tensor, ...]:
        """Attach the tensors' files, and return the tensors pointed at the copies."""
        laid = list(tensors)
        for at, tensor in enumerate(tensors):
            if tensor.file is not None:
                call = f"call-{keys[1]}-" if keys[0] == "calls" else ""
                name = f"{call}{keys[-1]}/{at}-{Path(tensor.file).name}"
                self.add(tensor.file, [*keys, at], name)
                laid[at] = tensor.model_copy(update={"file": f"{SOURCE}/{name}"})
        return tuple(laid)

    def add_parameters(self, files: dict[str, str]) -> dict[str, str]:
        """Attach the files of weights, and return the paths of their copies by scope."""
        laid = {}
        for at, (scope, file) in enumerate(files.items()):
            if not file.endswith(_PARAMETER_SUFFIXES):
                self._complain(["parameters", scope], "must be an .irpa or .safetensors file")
            name = f"parameters/{at}-{Path(file).name}"
            self.add(file, ["parameters", scope], name)
            laid[scope] = f"{SOURCE}/{name}"
        return laid

    def is_bytecode(self, name: str) -> bool:
        with suppress(OSError, ValueError):
            path = self._home / name
            if os.path.isfile(path):
                with path.open("rb") as file:
                    return file.read(len(MLIR_BYTECODE)) == MLIR_BYTECODE
        return False

    def add_named_by(self, words: tuple[str, ...], keys: Keys) -> tuple[str, ...]:
        """Attach each `FILE` or `--flag=FILE` beside the suite, and point its word at the copy."""
        return tuple(self._repoint(word, keys) for word in words)

    def _repoint(self, word: str, keys: Keys) -> str:
        flag, equals, name = word.rpartition("=")
        if os.path.isabs(name) or not os.path.isfile(self._home / name):
            return word
        laid = name if _stays_inside(name) else re.sub(r"(?<![^/])\.\./", "_up/", name)
        self._attach(os.path.normpath(laid), self._home / name, keys)
        return f"{flag}{equals}{SOURCE}/{laid}"

    def add_imports(self, python: str, file: str | None, keys: Keys) -> None:
        """Add the modules beside a program that it imports, and those that they import."""
        folder = (self._home / file).parent if file else self._home
        program = self._home / file if file else None
        for path in helpers_of(python, folder, program):
            laid = str(path.relative_to(folder))
            if _OWN_NAMES.fullmatch(laid) and path not in self._texts:
                self._complain(
                    keys, f"it imports {shown(path)}, whose name the farm uses; rename it"
                )
            else:
                self._attach(laid, path, keys)

    def _attach(self, laid: str, path: Path, keys: Keys) -> None:
        other = self.found.setdefault(laid, path)
        if other != path and not other.samefile(path):
            self._complain(keys, f"{shown(other)} and {shown(path)} would both be `{laid}`")


def _stays_inside(name: str) -> bool:
    return not os.path.isabs(name) and ".." not in Path(name).parts


@lru_cache(maxsize=8)
def _read_text(path: Path, modified: int) -> str:
    """Read a file once for all its cases. `modified` only serves as part of the cache's key."""
    return path.read_text(encoding="utf-8-sig")
