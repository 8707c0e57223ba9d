"""MLIR's text with its weights kept beside it, in binary, where they take half the room.

A *lean* text has `@{FILE OFFSET SIZE}` in the place of each long run of hexadecimal digits.
"""

import re
from collections.abc import Callable, Iterator
from pathlib import Path

LEAN = ".lean"  # the suffix that is added to such a file's name
LARGE = 1 << 20  # bytes. A smaller file is not worth the trouble

_LEAST_DIGITS = 2048
# A resource begins with its alignment, which stays, so that it holds the same as a constant would.
_START = re.compile(rb'dense<"0x|: "0x[0-9A-F]{8}')
_PLACE = re.compile(rb"@\{([^\n\"{}]+) (\d+) (\d+)\}")


def without_weights(text: bytes, keep: Callable[[bytes], tuple[str, int] | None]) -> bytes:
    """Return the lean text: each long tensor's digits are replaced by a reference to its data.

    `keep` is given each tensor's data. It returns the file and offset where it stored the data,
    or None to leave the data out.
    """
    parts = []
    done = 0
    while found := _START.search(text, done):
        start = found.end()
        end = text.find(b'"', start)
        parts.append(text[done:start])
        done = start
        if end - start < _LEAST_DIGITS:
            continue
        if data := _from_digits(text[start:end]):
            place = keep(data)
            mark = f"@{{{place[0]} {place[1]} {len(data)}}}" if place else "@{left out}"
            parts.append(mark.encode())
            done = end
    return b"".join([*parts, text[done:]])


def _from_digits(digits: bytes) -> bytes | None:
    try:
        return bytes.fromhex(digits.decode())
    except ValueError:
        return None


def with_weights(lean: bytes, folder: Path) -> Iterator[bytes]:
    """Yield a lean text with its weights put back, a part at a time."""
    done = 0
    for place in _PLACE.finditer(lean):
        with (folder / place[1].decode()).open("rb") as file:
            file.seek(int(place[2]))
            yield lean[done : place.start()] + file.read(int(place[3])).hex().upper().encode()
        done = place.end()
    yield lean[done:]


def bytes_in(lean: bytes) -> int:
    """Return the size of the weights that a lean text refers to."""
    return sum(int(place[3]) for place in _PLACE.finditer(lean))


def as_splats(lean: bytes) -> bytes:
    """Replace each tensor of weights by a splat, so that the text needs no file beside it."""
    constant = rb'dense<"0x@\{[^\n"]*"> : (tensor<[^>]*>+)'
    resource = rb"dense_resource<[^>]*> : (tensor<[^>]*>+)"

    def splat(found: re.Match[bytes]) -> bytes:
        is_float = re.search(rb"[<x]b?f\d\w*>", found[1])
        value = b"dense<0.5> : " if is_float else b"dense<1> : "
        return value + found[1]

    code = lean.partition(b"\n{-#")[0] + b"\n"
    return re.sub(resource, splat, re.sub(constant, splat, code))


def read(path: Path, folder: Path) -> bytes:
    """Read a file of a failure's `folder`, whether it is stored whole or lean."""
    lean = path.with_name(path.name + LEAN)
    if path.exists():
        return path.read_bytes()
    return b"".join(with_weights(lean.read_bytes(), folder))


def restore(folder: Path) -> None:
    """Write each lean file out whole, under its name without the suffix."""
    for lean in folder.rglob(f"*{LEAN}"):
        with lean.with_suffix("").open("wb") as file:
            file.writelines(with_weights(lean.read_bytes(), folder))
