"""IREE's end-to-end tests: functions that check their own results, and the rules that build them.

Functions are cut out as text, since a checkout is often newer than any parser that is installed.
"""

import re
import shlex
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from farm_runners.importers.cases import Entry
from farm_runners.protocol import mlir_text

_TARGETS = {
    "llvm-cpu": "iree-cpu",
    "vmvx": "iree-vmvx",
    "vulkan-spirv": "iree-vulkan",
    "cuda": "iree-cuda",
    "rocm": "iree-hip",
}
_PUBLIC_FUNCTION = re.compile(r"^[ \t]*(?:func|util)\.func\s+(?:public\s+)?@([\w.$-]+)\s*\(", re.M)
_CHECK = re.compile(r"^[^/\n]*\bcheck\.expect", re.M)


@dataclass(frozen=True)
class _Rule:
    name: str
    files: list[str]
    backend: str
    flags: list[str]
    runs: bool
    runner_args: list[str]


def convert(folder: str, files: list[str], home: str, suite: str) -> list[Entry]:
    """Return the cases of `files`, which lie in `folder`, by the rules of its BUILD.bazel."""
    build = Path(folder, "BUILD.bazel")
    rules = _rules(build) if build.exists() else []
    entries: list[Entry] = []
    for file in files:
        stem = Path(file).stem
        own = [rule for rule in rules if file in rule.files]
        taken: list[_Rule] = []
        for rule in own:
            if reason := _objection(rule, taken):
                entries.append({"name": f"{stem}/{rule.name}", "refused": reason})
            else:
                taken.append(rule)
        if not own:
            entries.append({"name": stem, "refused": "no check rule of a BUILD.bazel takes it"})
        elif taken:
            text = Path(folder, file).read_text(encoding="utf-8-sig")
            entries += _cases(text, taken, Path(home), Path(suite, stem))
    return entries


def _rules(build: Path) -> list[_Rule]:
    """Return the check rules of a Bazel file, by running it as Python with other rules stubbed."""
    rules = []

    def check_suite(name: str, srcs: list[str], target_backend: str, **more: Any) -> None:
        flags = shlex.split(" ".join(more.get("compiler_flags", ())))  # Bazel gives them to a shell
        if input_type := more.get("input_type"):
            flags.append(f"--iree-input-type={input_type}")
        runs = bool(more.get("driver"))
        runner_args = more.get("runner_args", [])
        rules.append(_Rule(name, srcs, target_backend, flags, runs, runner_args))

    def glob(include: list[str], exclude: tuple[str, ...] = ()) -> list[str]:
        included = {path for pattern in include for path in build.parent.glob(pattern)}
        excluded = {path for pattern in exclude for path in build.parent.glob(pattern)}
        return sorted(str(path.relative_to(build.parent)) for path in included - excluded)

    text = build.read_text(encoding="utf-8-sig")
    names: dict[str, Any] = dict.fromkeys(
        re.findall(r"^\[?\s*(\w+)\(", text, re.M), lambda *_, **__: None
    )
    names |= {
        "iree_check_single_backend_test_suite": check_suite,
        "enforce_glob": lambda files, **_: files,
        "glob": glob,
    }
    exec(compile(text, str(build), "exec"), names)
    return rules


def _objection(rule: _Rule, taken: list[_Rule]) -> str | None:
    if rule.backend not in _TARGETS:
        return f"the farm has no target for the back end {rule.backend}"
    if any("$(" in flag for flag in rule.flags):
        return "a flag of the rule names something that Bazel builds"
    if any(flag.startswith("--iree-llvmcpu-target-triple") for flag in rule.flags):
        return "the rule compiles for another kind of machine"
    if any((rule.backend, rule.flags, rule.runs) == (r.backend, r.flags, r.runs) for r in taken):
        return "the rule differs from another only in how it starts the runtime"
    return None


def _cases(text: str, rules: list[_Rule], home: Path, folder: Path) -> Iterator[Entry]:
    """Write each public function of a file as a program, and yield its cases.

    A function's main case has the first rule of each back end. Each further rule is a case too.
    """
    groups = defaultdict[str, list[_Rule]](list)
    for rule in rules:
        is_first = rule.runs and all(rule.backend != other.backend for other in groups[""])
        suffix = "" if is_first else f"/{rule.name}"
        groups[suffix].append(rule)
    functions = _functions(text)
    if not functions:
        yield {"name": folder.name, "refused": "it has no public function"}
    for function in functions:
        name = f"{folder.name}.{function}"
        program = _alone(text, function, functions)
        (home / folder).mkdir(parents=True, exist_ok=True)
        (home / folder / f"{function}.mlir").write_text(program.replace("${", "$${"), "utf-8")
        for suffix, group in groups.items():
            if not group:
                continue
            case = {"name": name + suffix, "file": f"{folder}/{function}.mlir", "entry": function}
            case |= _settings(group)
            if not group[0].runs or not _CHECK.search(program):
                case["expect"] = "compile-only"
            yield case


def _settings(rules: list[_Rule]) -> Entry:
    settings: Entry = {"targets": [_TARGETS[rule.backend] for rule in rules]}
    flags = {_TARGETS[rule.backend]: rule.flags for rule in rules if rule.flags}
    if flags:
        settings["flags"] = flags
    unused = [word for rule in rules for word in rule.runner_args]
    if unused:
        settings["description"] = f"Run without its rules' {' '.join(unused)}"
    return settings


def _functions(text: str) -> dict[str, slice]:
    """Return the span of each public function, including the comment above it."""
    found = {}
    for match in _PUBLIC_FUNCTION.finditer(text):
        header = mlir_text.header(text, match[1])
        assert header is not None
        body = text.index("{", header.end)
        if text[header.end : body].strip() == "attributes":
            body = text.index("{", mlir_text.closing(text, body))
        above = re.search(r"(?:^[ \t]*//.*\n)*\Z", text[: match.start()][-2000:], re.M)
        comment = above[0] if above else ""
        found[match[1]] = slice(match.start() - len(comment), _end(text, body))
    return found


def _end(text: str, opening: int) -> int:
    """Return the offset just past the brace that closes the one at `opening`."""
    # Only braces count, since an affine set may hold a `<` that nothing closes.
    depth = 0
    for at, token, _ in mlir_text.scan(text, opening):
        if token == "{":
            depth += 1
        elif token == "}":
            depth -= 1
        if depth == 0:
            return at + 1
    return len(text)


def _alone(text: str, function: str, functions: dict[str, slice]) -> str:
    """Return the text without the public functions that `function` does not call.

    A test that does not compile then fails only its own case.
    """
    kept = {function}
    waiting = [function]
    while waiting:
        code = text[functions[waiting.pop()]]
        called = set(re.findall(r"@([\w.$-]+)", code)) & functions.keys()
        waiting += called - kept
        kept |= called
    for name, place in reversed(functions.items()):
        if name not in kept:
            text = text[: place.start] + text[place.stop :].lstrip("\n")
    return text
