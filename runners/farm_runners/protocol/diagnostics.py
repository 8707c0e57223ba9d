"""Extracts a tool's diagnostics from its log, without paths, echoed source, IR dumps or stacks."""

import re

from farm_runners.protocol.frames import is_frame

LONGEST_LINE = 2000  # patterns see no more of a line, so that no log makes them slow

_COLOUR = re.compile(r"\x1b\[[0-9;]*[A-Za-z]")
_CARET = re.compile(r"[\s|]*~*\^[~^]*\s*")
_SEVERITY = re.compile(r"(?:^|[:)] |^\s+)(error|warning|note|remark): ")
_PLACE = re.compile(
    r'^(?:(?:loc\(|callsite\(|fused[\[<]|"|unknown:|\S+:\d+:\d+:).*?(?<=[\d")\]n]): )'
)
_PATH = re.compile(
    r"(?<![\w)\]>/])(?:\.{0,2}/|[\w.+-]+/(?=\S*\.\w))[\w.+@~-]+(?:/[\w.+@~-]+)*(?::\d+)*"
)
# A closing tag, as in `</b>`, and a quotient, as in `x/2.0`, only look like paths.
_NO_PATH = re.compile(r"(?<=<)/[\w.-]+(?=>)|[\w.+-]*/\d+(?:\.\d+)?(?:e[-+]?\d+)?\.?(?![\w./+@~-])")
_LOCATION = re.compile(
    r'\s*\bloc\((?:[^()]|\([^()]*\))*\)|(?:"[^"\s]*"|<\w+>|\S+\.mlir)(?::\d+)+:?'
)
_GLOG = re.compile(r"^(?:[\d-]+ [\d:.]+: )?(?P<level>[IWEF])(?:\d{4} [\d:.]+ +\d+)? +\S+:\d+\] ")
_ECHO = re.compile(r"see (?:current|existing) (?:operation|symbol|use)|^// -+// IR Dump")
_BOILERPLATE = re.compile(
    r"please (?:submit a bug|report issues)|^stack dump|program arguments:|^fatal python error"
    r"|^extension modules:|most recent call (?:first|last)|log messages before absl"
    r"|^for simplicity, jax has removed|^-{5,}$",
    re.IGNORECASE,
)


def lines_of(log: str) -> list[str]:
    return [line[:LONGEST_LINE].rstrip() for line in _COLOUR.sub("", log).splitlines()]


def without_places(line: str) -> str:
    return _PATH.sub(_unless_no_path, _LOCATION.sub("", _GLOG.sub("", line))).strip()


def _unless_no_path(found: re.Match[str]) -> str:
    return found[0] if _NO_PATH.match(found.string, found.start()) else "<path>"


def without_lookalikes(text: str) -> str:
    """Take out what only looks like a path too, as the signatures of earlier releases did."""
    return _PATH.sub("<path>", text)


def glog_level(line: str) -> str | None:
    """Return I, W, E or F for a line that glog or Abseil logged. Only F ends the process."""
    prefix = _GLOG.match(line)
    return prefix["level"] if prefix else None


def own_lines(log: str) -> list[str]:
    """Return the lines of a log that are the tool's own diagnostics.

    They come back as `error: TEXT` or `note: TEXT`. Warnings are dropped, being no part of a fault.
    """
    lines = lines_of(log)
    kept = []
    echoing = False  # inside a warning or an IR dump, which goes on for several lines
    for previous, line, following in zip(["", *lines], lines, [*lines[1:], ""], strict=False):
        severity = _SEVERITY.search(line)
        is_traceback_source = previous.startswith('  File "') and line.startswith("    ")
        quoted = is_traceback_source or _CARET.fullmatch(following)
        if quoted or _CARET.fullmatch(line) or is_frame(line) or _BOILERPLATE.search(line):
            continue
        if severity or _ECHO.search(line):
            harmless = bool(severity and severity[1] in ("warning", "remark"))
            echoing = harmless or bool(_ECHO.search(line))
        elif echoing and line[:1] not in ("", *' \t"%^}#('):
            echoing = False
        if echoing or not line:
            continue
        if severity:
            line = f"{severity[1]}: {_PLACE.sub('', line[severity.end() :])}"
        kept.append(without_places(line))
    return kept


def from_first_error(lines: list[str]) -> list[str]:
    """Drop the lines before the first error, which are noise such as printed IR."""
    first = next((at for at, line in enumerate(lines) if line.startswith("error: ")), 0)
    return lines[first:]
