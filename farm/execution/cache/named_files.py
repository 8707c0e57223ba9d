"""Files that a step may read without declaring them, since its flags or its IR name them."""

import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from farm_runners.protocol.actions import Call, Step, files_at

_SEPARATORS = re.compile(r"""[=,;:@\s"'{}()\[\]]+""")
_JOINED_TO_A_FLAG = re.compile(r"^-[A-Za-z](?=[./]|source\b)")  # as in -I/usr/include
# A string of MLIR's text, or of a binary format, that could be a path.
_STRING = re.compile(rb'["\0]([^"\0-\x1f]{1,1024})(?=["\0])')
_ESCAPE = re.compile(rb"\\([0-9A-Fa-f]{2})")


def names_an_undeclared_file(step: Step, folder: Path, ambient: Iterable[str]) -> bool:
    """Whether a step's arguments, variables, IR or `ambient` flags name an undeclared file."""
    action, words = step.action, [*step.env.values(), *ambient]
    declared = {*step.reads, *step.writes, *(name.rstrip("/") for name in step.writes)}
    if isinstance(action, Call):
        words += [str(value) for value in action.args.values() if str(value) not in declared]
    else:
        declared |= {*action.parts, *(name.rstrip("/") for name in step.reads)}
        words += [word for word in action.argv if word.rpartition("=")[2] not in declared]
    own = tuple(name for name in step.writes if name.endswith("/"))
    named = (name for name in _pieces(words) - declared if not name.startswith(own) or ".." in name)
    if any(_may_be_a_file(name, folder) for name in named):
        return True
    files = (file for name in step.reads for file in files_at(folder / name))
    strings = {text for file in files if file.suffix != ".npy" for text in _strings(file)}
    return any(os.path.isfile(os.path.join(folder, text)) for text in strings - declared)


def files_named_by(words: Iterable[str]) -> list[str]:
    """List the existing files that these words name by absolute paths."""
    words = list(words)
    names = {*_pieces(words), *words, *(word.partition("=")[2] for word in words)}
    return sorted(name for name in names if os.path.isabs(name) and os.path.isfile(name))


def _pieces(words: Iterable[str]) -> set[str]:
    pieces = (piece for word in words for piece in _SEPARATORS.split(word))
    return {_JOINED_TO_A_FLAG.sub("", piece) for piece in pieces} - {""}


def _may_be_a_file(name: str, folder: Path) -> bool:
    """Whether a word names a path. One outside the folder counts even if nothing is there yet."""
    return name.startswith(("/", "../", "~")) or os.path.exists(os.path.join(folder, name))


def _strings(file: Path) -> Iterator[str]:
    for text in set(_STRING.findall(file.read_bytes())):
        if b"/" in text or b"." in text:
            plain = _ESCAPE.sub(lambda code: bytes.fromhex(code[1].decode()), text)
            yield os.fsdecode(plain.replace(b"\0", b""))
