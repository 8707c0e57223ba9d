"""Edits that make MLIR smaller.

They work on the text, one operation to a line as MLIR prints it, so they serve any dialect and
keep the spelling that an old tool needs. An edit may leave invalid IR: the compiler then fails in
another way, and the edit is not kept.
"""

import re
from collections.abc import Iterable
from dataclasses import dataclass

from farm_runners.protocol.mlir_text import Header, header, scan, split

_VALUE = re.compile(r"%[\w.$-]+(?:#\d+)?")
_START = re.compile(
    r'\s*(?:(%[^=(]*)=\s*)?(?:"?[a-z_]\w*\.[\w.]+|return\b|call\b|module\b)|([#!][\w.]+)\s*='
)
_TERMINATOR = re.compile(r'\s*"?(?:module\b|(?:[\w.]+\.)?(?:return|yield|condition|br|cond_br)\b)')
_FUNCTION = re.compile(r"\s*\w+\.func\s+(?:\w+\s+)?(@[\w.$-]+)")
_RETURN = re.compile(r"(?m)^\s*(?:func\.|util\.)?return (%.*?) : (.*)")


@dataclass(frozen=True)
class OperationText:
    """The place of one operation in MLIR text, and the names that it defines."""

    lines: range
    scope: range  # the lines that may use what it defines
    defines: tuple[str, ...]  # values, or a function's or an alias's name
    depth: int


def operations(text: str, entry: str) -> list[OperationText]:
    """Return every operation that could be removed, nested ones too, in the order of the text."""
    lines = text.split("\n")
    depths = _line_depths(text)
    code_lines = list(depths)

    def end_of_operation(position: int, depth: int) -> int:
        for later in range(position + 1, len(code_lines)):
            at = code_lines[later]
            if depths[at] < depth or (depths[at] == depth and _starts_an_item(lines[at])):
                return at
        return len(lines)

    def end_of_region(start: int, depth: int) -> int:
        for at in range(start, len(lines)):
            if depths.get(at, depth) < depth:
                return at
        return len(lines)

    found = []
    for position, at in enumerate(code_lines):
        start = _START.match(lines[at])
        function = _FUNCTION.match(lines[at])
        if not start or _TERMINATOR.match(lines[at]) or (function and function[1] == f"@{entry}"):
            continue
        depth = depths[at]
        end = end_of_operation(position, depth)
        symbol = function[1] if function else start[2]
        if symbol:  # a function or an alias, which any line may use
            found.append(OperationText(range(at, end), range(len(lines)), (symbol,), depth))
        else:
            scope = range(end, end_of_region(end, depth))
            values = tuple(_VALUE.findall(start[1] or ""))
            found.append(OperationText(range(at, end), scope, values, depth))
    return found


def _line_depths(text: str) -> dict[int, int]:
    """Return the bracket depth of the first token of each line that has code, by line index."""
    depths: dict[int, int] = {}
    line = 0
    for _, token, depth in scan(text):
        if token == "\n":
            line += 1
        elif token.strip() and not token.startswith("//"):
            depths.setdefault(line, depth)
    return depths


def _starts_an_item(line: str) -> bool:
    """Whether a line starts an operation, an alias, a block or the resource section."""
    return bool(_START.match(line)) or line.lstrip().startswith(("^", "{-#"))


def _mention(name: str) -> re.Pattern[str]:
    return re.compile(re.escape(name) + r"(?![\w.$-])")


def without(text: str, doomed: Iterable[OperationText], operand: int | None) -> str:
    """Return the text without the `doomed` operations.

    Uses of a removed result are replaced by the operation's operand at index `operand`. If that is
    None, an operation whose result is used stays.
    """
    lines = text.split("\n")
    for operation in sorted(doomed, key=lambda op: -op.lines.start):
        mentions = [_mention(name) for name in operation.defines]
        elsewhere = (n for n in operation.scope if n not in operation.lines)
        users = [n for n in elsewhere if any(mention.search(lines[n]) for mention in mentions)]
        if users:
            operands = _VALUE.findall(lines[operation.lines.start].partition("=")[2])
            if operand is None or operand >= len(operands) or len(mentions) > 1:
                continue
            for n in users:
                lines[n] = mentions[0].sub(operands[operand], lines[n])
        lines[operation.lines.start : operation.lines.stop] = ["\0"] * len(operation.lines)
    return "\n".join(line for line in lines if line != "\0").rstrip() + "\n"


def without_comments(text: str) -> str:
    return re.sub(r"(?m)^[ \t]*(?://.*)?\n", "", text)


def without_unused_resources(text: str) -> str:
    code, mark, resources = text.partition("\n{-#")
    used = set(re.findall(r"dense_resource<([^>]+)>", code))
    entries = re.findall(r'(?m)^\s*(\S+): ("0x[^"]*")', resources)
    kept = ",\n".join(f"      {name}: {data}" for name, data in entries if name in used)
    if not mark or all(name in used for name, _ in entries):
        return text
    section = f"\n{{-#\n  dialect_resources: {{\n    builtin: {{\n{kept}\n    }}\n  }}\n#-}}\n"
    return code + (section if kept else "\n")


def _with_header(text: str, old: Header, arguments: list[str], results: list[str]) -> str:
    signature = f"({', '.join(arguments)})"
    if len(results) == 1 and "{" not in results[0]:
        signature += f" -> {results[0]}"
    elif results:
        signature += f" -> ({', '.join(results)})"
    return text[: old.start] + signature + text[old.end :]


def keeping_results(text: str, entry: str, kept: list[int]) -> str:
    """Return the text with the entry function returning only the results at the indices `kept`."""
    old = header(text, entry)
    if not old:
        return text
    ending = _RETURN.search(text, old.end)
    if not ending:
        return text
    values = split(ending[1])
    types = split(re.sub(r" loc\(.*| *//.*", "", ending[2]))
    if not len(values) == len(types) == len(old.results):
        return text
    kept_values = ", ".join(values[at] for at in kept)
    kept_types = ", ".join(types[at] for at in kept)
    text = text[: ending.start(1)] + f"{kept_values} : {kept_types}" + text[ending.end(2) :]
    return _with_header(text, old, old.arguments, [old.results[at] for at in kept])


def keeping_arguments(text: str, entry: str, kept: list[int]) -> str:
    """Return the text with the entry function taking only the arguments at the indices `kept`."""
    old = header(text, entry)
    if not old:
        return text
    return _with_header(text, old, [old.arguments[at] for at in kept], old.results)


def as_argument(text: str, entry: str, operation: OperationText) -> str:
    """Replace an operation with a new argument of the entry, so that its producers can go too."""
    lines = text.split("\n")
    body = " ".join(lines[operation.lines.start : operation.lines.stop])
    old = header(text, entry)
    if not old or len(operation.defines) != 1 or len(_VALUE.findall(body)) < 2:
        return text
    # The result's type follows the last `:` or `->` outside any brackets.
    marks = [
        at + len(token) for at, token, depth in scan(body) if not depth and token in (":", "->")
    ]
    if not marks or operation.lines.start <= text.count("\n", 0, old.end):
        return text
    argument = f"{operation.defines[0]}: {body[marks[-1] :].strip()}"
    del lines[operation.lines.start : operation.lines.stop]
    return _with_header("\n".join(lines), old, [*old.arguments, argument], old.results)
