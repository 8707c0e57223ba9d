"""One line that names a fault: the same across hosts, paths, addresses and SSA names."""

import hashlib
import re
from itertools import islice, takewhile

from farm_runners.protocol import frames, kernel_faults
from farm_runners.protocol.diagnostics import (
    from_first_error,
    lines_of,
    own_lines,
    without_lookalikes,
    without_places,
)

LONGEST = 240  # characters, before the mark of any later lines

_ASSERTION = re.compile(
    r"(?::\d+: (?P<function>.*?): )?Assertion [`'](?P<condition>.*)'(?: failed\.?)?$"
)
_FATAL = re.compile(r"(LLVM ERROR: .*|Check failed: .*|\w+Sanitizer: [\w-]+|Assertion failed.*)")
_THROWN = re.compile(
    r"terminate called after throwing an instance of '([^']+)'\s*(?:what\(\):\s*(.*))?"
)
_CUDA_ERROR = re.compile(
    r"\b(?:CUDA_ERROR_[A-Z_]+|cudaError[A-Z]\w+|VK_ERROR_[A-Z_]+)|CUDA error: [a-z -]+"
)
_MARKED = re.compile(
    r"(?:\S+: )?\[?(?:error|fatal)\b[^:\]]{0,12}[:\]]|[\w.]*(?:Error|Exception): ", re.I
)
_SOUNDS_WRONG = re.compile(
    r"(?:error|exception)[:\]]|\b(?:fatal|fail(?:ed|s|ure)?|cannot|can't|could not|unable|invalid"
    r"|unknown|unsupported|illegal|no such|not (?:found|supported|implemented))\b",
    re.IGNORECASE,
)
_FIGURE = re.compile(r"\b(?=[a-f]*\d)[0-9a-f]{7,}\b|\d+(?:[.:-]\d+)*")
_EXCEPTION = re.compile(r"[\w.]*(?:Error|Exception)\b")
_LATER_LINES = re.compile(r" \+#[0-9a-f]{6}$")
_MOST_LATER_LINES = 20
# From such a line on, an exception says where in the program it arose, or quotes the program.
_CONTEXT = re.compile(
    r"While executing|Original traceback|from user code|GraphModule:|graph\(|module\b.*\{$"
    r"|HloModule |The error occurred while tracing|This \w+ was created on|File \"|%\S+ = "
)
_INCIDENTAL = re.compile(
    r"\b(?=[a-z]*\d)[a-z0-9]{12,}\b|\b(?=[a-f]*\d)[0-9a-f]{7,}\b|\btmp\w{6,}"  # made-up names
    r"|(?<![a-zA-Z\d])[\d?]+(?:(?:[.:x-]|, ?)[\d?]+)*"  # numbers and sizes, but not those of `f32`
)
_VARYING = [
    (re.compile(r'(?:: |, )?(?:%[\w#:, %]+ = )?"[\w.]+"\(.*?name = "([^"]+)".*'), r": \1"),
    (re.compile(r': (?:%[\w#:, %]+ = )?"([\w.]+)"\((?:%|\)|\.\.\.).*'), r": \1"),
    (re.compile(r"('([\w.]+)'.*): \2$"), r"\1"),
    (re.compile(r"%[\w.$-]+(?:#\d+)?"), "%_"),
    (re.compile(r"(?<![\w<?])0x[0-9a-fA-F]{4,}\b"), "0x_"),
    (re.compile(r"(\.(?:c|cc|cpp|h|inc|py|cu|ptx))(?::\d+)+"), r"\1"),
    (re.compile(r"\b(line|pid|thread|at offset)[ =]\d+", re.IGNORECASE), r"\1 _"),
    (re.compile(r"""(['"]?)<path>\1[:;]? ?"""), ""),
    (re.compile(r"\s+"), " "),
]


def normalise(text: str) -> str:
    line = without_places(text)
    for pattern, replacement in _VARYING:
        line = pattern.sub(replacement, line)
    line = "".join(filter(str.isprintable, line)).strip("; ")
    if len(line) <= LONGEST:
        return line
    # The digest keeps apart faults that differ only past the cut.
    return f"{line[: LONGEST - 12]}... #{_digest(line)}"


def of_error(text: str, fallback: str) -> str:
    """Name an exception by its first diagnostic, or else by its first line and its later ones."""
    headline = _headline(text)
    lines = from_first_error(own_lines(text))
    if not headline or headline != normalise(_sentence(lines)) or lines[0].startswith("error: "):
        return headline or fallback
    return headline + _mark_of_later_lines(lines)


def _mark_of_later_lines(lines: list[str]) -> str:
    """Return a digest of what an exception says after its first sentence, if it says more."""
    start = 2 if lines[0].endswith(":") else 1
    said = takewhile(lambda line: not _CONTEXT.match(line), lines[start:])
    later = {_INCIDENTAL.sub("_", normalise(line)) for line in islice(said, _MOST_LATER_LINES)}
    later.discard("")
    return f" +#{_digest(repr(sorted(later)))}" if later else ""


def without_later_lines(signature: str) -> str:
    return _LATER_LINES.sub("", signature)


def as_once_written(signature: str) -> list[str]:
    """List the less exact signatures by which stored runs and known entries may name a fault."""
    first_line = without_later_lines(signature)
    scrubbed = without_lookalikes(first_line)
    forms = [first_line, kernel_faults.as_a_card_gives(signature)]
    return forms if scrubbed == first_line else [*forms, normalise(scrubbed)]


def _headline(text: str) -> str:
    if of_kernel := kernel_faults.signature_in(text):
        return normalise(of_kernel)
    if cuda := _CUDA_ERROR.search(text):
        return normalise(cuda[0])
    return normalise(_sentence(from_first_error(own_lines(text))))


def of_log(log: str, fallback: str) -> str:
    """Name a command's clean failure. Its first words may be a banner, which names no fault."""
    lines = from_first_error(own_lines(log))
    if len(lines) < 2 or _CUDA_ERROR.search(log) or _SOUNDS_WRONG.search(lines[0]):
        is_exception = "Traceback (most recent call last)" in log and _EXCEPTION.match(
            _sentence(lines)
        )
        return of_error(log, fallback) if is_exception else _headline(log) or fallback
    marked = [at for at, line in enumerate(lines) if _MARKED.match(line)]
    if marked:
        return normalise(_sentence(lines[marked[0] :]))
    # Any line may be the one that matters, so all count, but for their versions and timings.
    told = [_FIGURE.sub("_", normalise(line)) for line in lines]
    headline = next((line for line in told if _SOUNDS_WRONG.search(line)), told[-1])
    return normalise(f"{headline} #{_digest(repr(sorted(set(told))))}")


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:6]


def of_crash(log: str, cause: str, tool: str) -> str:
    """Name a crash by its last words and the frame that matters. `cause` is a signal or an exit."""
    lines = lines_of(log)
    said = own_lines(log)
    stack = frames.native_frames(lines)
    if headline := _assertion(lines, stack):
        return normalise(headline)
    if headline := _last_words(said):
        headline = normalise(headline)
        if stack:
            headline += f" in {stack[0]}"
        return normalise(headline)
    if stack:
        return normalise(f"{cause} in {' < '.join(stack[:3])}")
    if cause == "SIGABRT" and said:
        last_line = re.sub(r"[0-9]{3,}", "_", normalise(said[-1]))
        return normalise(f"{cause} in {tool}: {last_line}")
    python_stack = " < ".join(frames.python_frames(lines)[:3])
    return normalise(f"{cause} in {python_stack or tool}")


def is_wordless(signature: str) -> bool:
    """Whether a signature rests on a stack alone, which varies with a build's symbols."""
    return bool(re.fullmatch(r"SIG\w+ in (?:(?!: ).)*", signature))


def _assertion(lines: list[str], stack: list[str]) -> str:
    for line in lines:
        if "Assertion " not in line:
            continue
        if found := _ASSERTION.search(line):
            function = frames.function_name(re.sub(r"\[with .*", "", found["function"] or ""))
            if frames.is_plumbing(function) and stack:
                function = stack[0]
            headline = f"assertion `{found['condition']}` failed"
            if function:
                headline += f" in {function}"
            return headline
    return ""


def _last_words(said: list[str]) -> str:
    """Return the fatal message among a crashed tool's diagnostics, or an empty string."""
    for at, line in enumerate(said):
        if fatal := _FATAL.search(line):
            return _sentence([fatal[1], *said[at + 1 : at + 2]])
        if line.startswith("UNREACHABLE executed"):
            return f"UNREACHABLE: {said[at - 1]}" if at else "UNREACHABLE"
        if thrown := _THROWN.match(" ".join(said[at : at + 2])):
            # Prefer a `what()` on this line alone to one that runs on into the next line.
            on_this_line = _THROWN.match(line) or thrown
            what = on_this_line[2] or thrown[2]
            if what:
                return f"uncaught {thrown[1]}: {what}"
            return f"uncaught {thrown[1]}"
    if cuda := _CUDA_ERROR.search("\n".join(said)):
        return cuda[0]
    return next((line for line in said if line.startswith("error: ")), "")


def _sentence(lines: list[str]) -> str:
    """Return the first line, joined with the second if it ends in a colon."""
    if not lines:
        return ""
    if lines[0].endswith(":"):
        return " ".join(lines[:2])
    return lines[0]
