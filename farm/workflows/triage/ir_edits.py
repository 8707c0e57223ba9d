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


@dataclass(frozen=True)
class OperationText:
    lines: range
    scope: range  # the lines that may use what it defines
    defines: tuple[str, ...]  # values, or a function's or an alias's name
    depth: int


def operations(text: str, entry: str) -> list[OperationText]:
    """All that could be taken out, nested ones too, in the order of the text."""
    lines, depths, fresh = text.split("\n"), dict[int, int](), 0
    for _, token, depth in scan(text):
        if token == "\n":
            fresh += 1
        elif token.strip() and not token.startswith("//"):
            depths.setdefault(fresh, depth)
    found, numbers = [], list(depths)
    for position, at in enumerate(numbers):
        start, depth = _START.match(lines[at]), depths[at]
        function = _FUNCTION.match(lines[at])
        if not start or _TERMINATOR.match(lines[at]) or (function and function[1] == f"@{entry}"):
            continue
        later = (numbers[n] for n in range(position + 1, len(numbers)))
        end = next(
            (n for n in later if depths[n] < depth or (depths[n] == depth and _begins(lines[n]))),
            len(lines),
        )
        if named := (function and function[1]) or start[2]:
            found.append(OperationText(range(at, end), range(len(lines)), (named,), depth))
        else:
            close = next(
                (n for n in range(end, len(lines)) if depths.get(n, depth) < depth), len(lines)
            )
            values = tuple(_VALUE.findall(start[1] or ""))
            found.append(OperationText(range(at, end), range(end, close), values, depth))
    return found


def _begins(line: str) -> bool:
    return bool(_START.match(line)) or line.lstrip().startswith(("^", "{-#"))


def _mention(name: str) -> re.Pattern[str]:
    return re.compile(re.escape(name) + r"(?![\w.$-])")


def without(text: str, doomed: Iterable[OperationText], operand: int | None) -> str:
    """Take operations out. The users of one take its `operand` instead; with None, it stays."""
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
    bare = len(results) == 1 and "{" not in results[0]
    gives = f" -> {results[0]}" if bare else f" -> ({', '.join(results)})" if results else ""
    return f"{text[: old.start]}({', '.join(arguments)}){gives}{text[old.end :]}"


def keeping_results(text: str, entry: str, kept: list[int]) -> str:
    old = header(text, entry)
    ending = old and re.compile(r"(?m)^\s*(?:func\.|util\.)?return (%.*?) : (.*)").search(
        text, old.end
    )
    if not old or not ending:
        return text
    values, types = split(ending[1]), split(re.sub(r" loc\(.*| *//.*", "", ending[2]))
    if not len(values) == len(types) == len(old.results):
        return text
    returned = " : ".join(", ".join(side[at] for at in kept) for side in (values, types))
    text = text[: ending.start(1)] + returned + text[ending.end(2) :]
    return _with_header(text, old, old.arguments, [old.results[at] for at in kept])


def keeping_arguments(text: str, entry: str, kept: list[int]) -> str:
    old = header(text, entry)
    return _with_header(text, old, [old.arguments[at] for at in kept], old.results) if old else text


def as_argument(text: str, entry: str, operation: OperationText) -> str:
    """Have the entry take what an operation computed, which frees all that led up to it."""
    lines = text.split("\n")
    body = " ".join(lines[operation.lines.start : operation.lines.stop])
    old = header(text, entry)
    if not old or len(operation.defines) != 1 or len(_VALUE.findall(body)) < 2:
        return text
    marks = [
        at + len(token) for at, token, depth in scan(body) if not depth and token in (":", "->")
    ]
    if not marks or operation.lines.start <= text.count("\n", 0, old.end):
        return text
    argument = f"{operation.defines[0]}: {body[marks[-1] :].strip()}"
    del lines[operation.lines.start : operation.lines.stop]
    return _with_header("\n".join(lines), old, [*old.arguments, argument], old.results)
