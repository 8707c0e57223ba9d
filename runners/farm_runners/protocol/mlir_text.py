"""Reads a few facts from MLIR's text without a parser, since every tool has its own."""

import math
import re
from collections.abc import Iterator
from dataclasses import dataclass

from farm_runners.protocol.dtypes import DTYPE_NAMES

Types = tuple[list[str], list[str]]

_TOKEN = re.compile(r'"(?:\\.|[^"\\\n])*"|//[^\n]*|->|>=|<=|[\s\S]')
_ELEMENT = re.compile(r"(?<![a-wyz])(?:complex<f\d+>|(?:bf16|f\d+(?:E\w+)?|[su]?i\d+|index)\b)")
_TORCH_SCALARS = {"!torch.bool": "i1", "!torch.int": "i64", "!torch.float": "f64"}
_REPRODUCER = re.compile(r'\bmlir_reproducer\s*:\s*\{((?:"(?:\\.|[^"\\])*"|[^"{}])*)\}\s*,?')
# Before MLIR 15, a reproducer began with its tool's arguments in a comment.
_OLD_REPRODUCER = re.compile(r"\A// configuration: -+pass-pipeline='(.*)'(.*)\n")
_ESCAPE = re.compile(rb'\\(?:([0-9A-Fa-f]{2})|([\\"]))')


def scan(text: str, start: int = 0) -> Iterator[tuple[int, str, int]]:
    """Yield each token's offset, text and depth. A bracket has the depth of what is around it."""
    depth = 0
    for match in _TOKEN.finditer(text, start):
        token = match[0]
        if token in (")", "]", "}", ">"):
            depth -= 1
        yield match.start(), token, depth
        if token in ("(", "[", "{", "<"):
            depth += 1


def split(text: str, separator: str = ",") -> list[str]:
    """Split at the separators that are outside all brackets and strings."""
    cuts = [at for at, token, depth in scan(text) if token == separator and depth == 0]
    pieces = (text[a + 1 : b].strip() for a, b in zip([-1, *cuts], [*cuts, len(text)], strict=True))
    return [piece for piece in pieces if piece]


def closing(text: str, opening: int) -> int:
    """Return the offset of the bracket that closes the one at `opening`."""
    ends = (at for at, _, depth in scan(text, opening) if depth == 0 and at > opening)
    return next(ends, len(text))


@dataclass(frozen=True)
class Header:
    """A function's arguments and results as written, and where they stand in the text."""

    arguments: list[str]
    results: list[str]
    start: int
    end: int


def header(text: str, name: str) -> Header | None:
    found = re.search(rf'^[^/\n]*?\.func\s+(?:\w+\s+)?@"?{re.escape(name)}"?\s*\(', text, re.M)
    if not found:
        return None
    start = found.end() - 1
    end = closing(text, start) + 1
    arguments = split(text[start + 1 : end - 1])
    results = []
    if arrow := re.compile(r"\s*->\s*").match(text, end):
        first = arrow.end()
        if text[first : first + 1] == "(":
            end = closing(text, first) + 1
            results = split(text[first + 1 : end - 1])
        else:
            stops = (at for at, token, depth in scan(text, first) if not depth and token in " \n{")
            end = next(stops, len(text))
            results = [text[first:end]]
    return Header(arguments, results, start, end)


def function_names(text: str) -> list[str]:
    return re.findall(r'(?m)^[^/\n]*?\.func\s+(?:\w+\s+)?@"?([\w$.-]+)"?\s*\(', text)


def declared_types(text: str, name: str) -> Types | None:
    """Return a function's argument types and result types, with aliases such as `!t` expanded."""
    aliases: dict[str, str] = {}

    def expand(part: str) -> str:
        return re.sub(r"![\w$.-]+", lambda alias: aliases.get(alias[0], alias[0]), part)

    for alias, meaning in re.findall(r"^[ \t]*(![\w$-]+)\s*=\s*(.+)", text, re.MULTILINE):
        aliases[alias] = expand(type_of(meaning))
    found = header(text, name)
    if not found:
        return None
    takes = [expand(type_of(argument)) for argument in found.arguments]
    gives = [expand(type_of(result)) for result in found.results]
    return takes, gives


def type_of(declaration: str) -> str:
    """Return the type in a declaration: `tensor<3xf32>` for `%x: tensor<3xf32> {attributes}`."""
    return split(re.sub(r"^(//.*\s*)*%[^:]*:", "", declaration), " ")[0]


def dtype_of(declaration: str) -> str | None:
    kind = type_of(declaration)
    element = _ELEMENT.search(_TORCH_SCALARS.get(kind, kind))
    if not element:
        return None
    return DTYPE_NAMES.get(element[0].replace("index", "i64"))


def reproducer_arguments(text: str) -> list[str]:
    """Return the arguments that run a crash reproducer's pipeline, or none for any other text."""
    if old := _OLD_REPRODUCER.match(text):
        anchored = old[1] if old[1].startswith("builtin.module(") else f"builtin.module({old[1]})"
        return [f"--pass-pipeline={anchored}", *old[2].split()]
    found = _reproducer_in(text)
    pipeline = re.search(r'pipeline\s*:\s*"((?:\\.|[^"\\])*)"', found[1]) if found else None
    if not found or not pipeline:
        return []
    arguments = [f"--pass-pipeline={_unescaped(pipeline[1])}"]
    if re.search(r"disable_threading\s*:\s*true", found[1]):
        arguments.append("--mlir-disable-threading")
    if re.search(r"verify_each\s*:\s*false", found[1]):
        arguments.append("--verify-each=false")
    return arguments


def without_reproducer(text: str) -> str:
    """Return a crash reproducer's program alone, or any other text as it is."""
    found = _reproducer_in(text)
    if not found:
        return _OLD_REPRODUCER.sub("", text)
    start = text.rindex("{-#", 0, found.start())
    rest = text[start : found.start()] + text[found.end() :]
    rest = re.sub(r",(\s*\}\s*(?:,|#-\}))", r"\1", rest)  # the comma before a last entry
    return text[:start] + re.sub(r"\{-#\s*external_resources\s*:\s*\{\s*\}\s*#-\}\n?", "", rest)


def _reproducer_in(text: str) -> re.Match[str] | None:
    resources = re.search(r"(?m)^[ \t]*\{-#", text) if "mlir_reproducer" in text else None
    return _REPRODUCER.search(text, resources.end()) if resources else None


def _unescaped(literal: str) -> str:
    def character(found: re.Match[bytes]) -> bytes:
        return bytes.fromhex(found[1].decode()) if found[1] else found[2]

    return _ESCAPE.sub(character, literal.encode()).decode(errors="replace")


def may_have_floats(text: str) -> bool:
    """Whether the text may name a float type. Each such name has an `f` before a digit."""
    return bool(re.search(r"f\d", text))


def devices(text: str) -> int:
    """Return how many devices a module is for, by its attributes, meshes and shardings."""
    if "mhlo." not in text and "sdy." not in text:
        return 1
    stated = re.findall(r"mhlo\.num_(?:partitions|replicas) = (\d+)", text)
    meshes = re.findall(r"sdy\.mesh \S+ = <\[(.*?)\]", text)
    tilings = re.findall(r'mhlo\.sharding = "\{+devices=\[([\d,]+)\]', text)
    sizes = [re.findall(r"=\s*(\d+)", mesh) for mesh in meshes] + [t.split(",") for t in tilings]
    return max([1, *map(int, stated), *(math.prod(map(int, axes)) for axes in sizes)])
