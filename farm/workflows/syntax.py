"""Finds the programs and references that do not parse, for `farm check`."""

import re
import warnings
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from farm.config import Config
from farm.execution.toolchains.toolchain import open_toolchain
from farm.jobs.host import LocalHost
from farm.suite.case import Case
from farm.support.files import shown
from farm.targets import Runner, Step
from farm.targets.frontends import PASS_TOOLS
from farm.targets.program_files import parsers_of
from farm.targets.registry import FRONTENDS, known_tools

# A parser that says this lacks a dialect, which the case's own compiler may have.
_LACKS_DIALECT = re.compile(r"unregistered dialect|[Dd]ialect .* not found|unknown dialect")


def syntax_errors(cases: list[Case], config: Config | None) -> list[str]:
    """Describe each syntax error once, at its case. With no config, only Python is parsed."""
    users: dict[tuple[str, str], list[tuple[Case, str]]] = defaultdict(list)
    for case in cases:
        for name, text in case.texts.items():
            is_program = name == case.program
            if not is_program or _must_parse(case, config):
                users[Path(name).suffix, text].append(
                    (case, "program" if is_program else "reference")
                )
    errors = dict(_python_errors([text for suffix, text in users if suffix == ".py"]))
    if config and any(parsers_of(suffix) for suffix, _ in users):
        with LocalHost(config, open_toolchain(config)) as host:
            for kind in {suffix for suffix, _ in users}:
                texts = [text for suffix, text in users if suffix == kind]
                errors |= _errors_of_all(parsers_of(kind), texts, host)
    mistakes: dict[tuple[str, str], str] = {}
    for (_, text), using in users.items():
        for case, part in using if text in errors else ():
            what = case.origin if part == "program" and case.origin else f"its {part}"
            place = f"{shown(case.path)}:{case.line}"
            mistakes.setdefault((place, part), f"{place}: {case.name}: {what}: {errors[text]}")
    return list(mistakes.values())


def _must_parse(case: Case, config: Config | None) -> bool:
    """Whether a case's program is meant to be valid, and for a parser that the farm has."""
    may_be_refused = not isinstance(case.expect, str) or any(
        e.status == "error" for e in case.known
    )
    if may_be_refused or case.frontend not in FRONTENDS.built_in:
        return False
    if not config:
        return True
    if case.program.endswith(".py"):
        return not config.chosen_toolchain.python
    # Other releases and the user's own tools may have another MLIR, whose syntax differs.
    catalog = config.catalog()
    targets = [catalog[name] for name in case.targets]
    has_own_target = any(t.name in config.targets or t.plug_in for t in targets)
    has_own_pass = any(step.tool not in (*PASS_TOOLS, *known_tools()) for step in case.passes)
    return not (has_own_target or has_own_pass or config.toolchain or case.requires)


def _python_errors(texts: list[str]) -> Iterator[tuple[str, str]]:
    for text in texts:
        try:
            with warnings.catch_warnings(action="ignore"):
                compile(text, "<program>", "exec", dont_inherit=True)
        except SyntaxError as error:
            yield text, f"line {error.lineno or 1}: {error.msg}"
        except (ValueError, RecursionError, MemoryError) as error:
            yield text, f"Python cannot read it: {error}"


def _errors_of_all(parsers: dict[str, Runner], texts: list[str], host: LocalHost) -> dict[str, str]:
    """Return an error for each text that no parser takes, if one of them knows its dialects."""
    errors: dict[str, str] = {}
    for bindings, parser in parsers.items():
        complaints = _complaints(parser, bindings, texts, host)
        texts = [text for text in texts if complaints.get(text, "") is not None]
        for text, complaint in complaints.items():
            if complaint and not _LACKS_DIALECT.search(complaint):
                errors.setdefault(text, _first_error(complaint))
    return {text: errors[text] for text in texts if text in errors}


def _complaints(
    parser: Runner, bindings: str, texts: list[str], host: LocalHost
) -> dict[str, str | None]:
    """Return a parser's complaint about each text that it gets through, or None if it has none."""
    if not texts:
        return {}
    call = parser.call("errors", texts=texts, bindings=bindings)
    outcome = host.executor.call(Step("parse", "import", call))
    if outcome.status == "done":
        return dict(zip(texts, outcome.value, strict=True))
    if outcome.status != "crash" or len(texts) == 1:
        return {}  # a crash is the compiler's fault, for `farm run` to show
    half = len(texts) // 2
    first, second = (
        _complaints(parser, bindings, part, host) for part in (texts[:half], texts[half:])
    )
    return first | second


def _first_error(complaint: str) -> str:
    found = re.search(r'(?:error: "-":|was parsing )(\d+):\d+: (?:error: )?(.*)', complaint)
    return f"line {found[1]}: {found[2]}" if found else " ".join(complaint.split())[:400]
