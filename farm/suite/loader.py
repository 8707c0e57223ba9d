"""Finds suite files and reads them, gathering every mistake in all of them."""

import os
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from farm import SHIPPED
from farm.suite import matrix
from farm.suite.case import Case
from farm.suite.catalog import Catalog
from farm.suite.known import KnownList
from farm.suite.limits import MAX_CASES, PastLimit, Tally
from farm.suite.matrix import MAX_EXPANDED_BYTES
from farm.suite.reproducers import check_reproducer
from farm.suite.resolve import resolve
from farm.suite.schema import CaseSpec, KnownFileSpec, SuiteSpec
from farm.support.documents import Document, Keys
from farm.support.exits import Mistake, suggest
from farm.support.files import files_under, shown
from farm.targets import program_files

SUFFIXES = (".yaml", ".yml")
KNOWN_SUFFIX = ".known.yaml"

# The options that give a program with no suite these keys of its case.
_OPTIONS = {"inputs": "--input", "reference": "--expected", "targets": "--target"}
_TOO_LARGE = (
    f"the suite expands past the limit of {MAX_CASES:,} cases"
    f" or {MAX_EXPANDED_BYTES >> 30} GiB of text"
)


def default_paths() -> list[Path]:
    return [Path("suites").absolute() if Path("suites").is_dir() else SHIPPED / "suites"]


def load(
    paths: Sequence[Path],
    catalog: Catalog | None = None,
    others: Collection[Path] = (),
    digests: bool = True,
) -> list[Case]:
    """Return the cases of the suites at these paths, or raise one Mistake with all that is wrong.

    `catalog` is a config's, for suites that name its targets or front ends. `others` are files that
    may lie among the suites, and are known to be something else. Without `digests` no data file is
    read, and the cases can be listed but not run.
    """
    catalog = catalog or Catalog()
    mistakes: list[str] = []
    cases: list[Case] = []
    by_name: dict[str, Path] = {}
    for file in _find_suites(paths or default_paths(), mistakes):
        if is_among(file, others):
            continue
        twin = by_name.setdefault(file.stem, file)
        if twin != file:
            if not twin.samefile(file):
                mistakes.append(f"{shown(file)}:1: {shown(twin)} is also named `{file.stem}`")
            continue
        try:
            cases += load_suite(file, catalog, digests)
        except Mistake as found:
            mistakes += found.args
    if not mistakes:
        mistakes = list(clashing_ids(cases, {}))
    if mistakes:
        raise Mistake(*mistakes)
    return cases


def clashing_ids(cases: Iterable[Case], seen: dict[str, Case]) -> Iterator[str]:
    """Yield a mistake for each case whose id is already in `seen`, and add the others to it.

    Names and values may hold the punctuation that ids are made with, so two ids can read the same.
    """
    for case in cases:
        twin = seen.setdefault(case.key, case)
        if twin is not case:
            place = f"{shown(case.path)}:{case.line}"
            other = f"{shown(twin.path)}:{twin.line}"
            yield f"{place}: another case, at {other}, also has the id `{case.key}`"


def is_among(file: Path, others: Collection[Path]) -> bool:
    return any(file.resolve() == other.resolve() for other in others)


def holds_known_failures(file: Path) -> bool:
    """Whether a file's name and content show it to be a list of known failures, and no suite."""
    if not file.name.endswith(KNOWN_SUFFIX):
        return False
    data = Document(file).data
    return isinstance(data, dict) and "known" in data and "cases" not in data


def _find_suites(paths: Iterable[Path], mistakes: list[str]) -> list[Path]:
    files = []
    for given in paths:
        path = Path(os.path.abspath(given))
        if path.is_dir():
            try:
                found = [file for file in files_under(path) if file.suffix.lower() in SUFFIXES]
                found = [file for file in found if not holds_known_failures(file)]
            except Mistake as unlisted:
                mistakes += unlisted.args
                continue
            files += found
            if not found:
                mistakes.append(f"{shown(path)}: this folder holds no .yaml suite")
        elif not path.exists():
            beside = os.listdir(path.parent) if path.parent.is_dir() else []
            mistakes.append(f"{shown(path)}: no such file or folder; {suggest(path.name, beside)}")
        elif path.suffix.lower() in SUFFIXES or program_files.is_program(path):
            files.append(path)
        else:
            mistakes.append(f"{shown(path)}: a suite is a .yaml or .yml file")
    return list(dict.fromkeys(files))


def load_suite(path: Path, catalog: Catalog | None = None, digests: bool = True) -> list[Case]:
    if program_files.is_program(path):
        raise Mistake(f"{shown(path)}: this needs a suite; `farm init {shown(path)}` writes one")
    document = Document(path)
    catalog = catalog or Catalog()
    data = document.data
    if not isinstance(data, dict):
        raise Mistake(f"{shown(path)}:1: a suite is a mapping with a list of `cases`")
    if "known" in data and data.keys() <= KnownFileSpec.model_fields.keys():
        raise Mistake(f"{shown(path)}:1: it has no `cases`; give known failures by --known FILE")
    document.validate(SuiteSpec, data)
    written = _with_defaults(document)
    known = KnownList(document)
    known.check_targets(catalog)
    known.check_cases({str(case.get("name")): _params(case) for case in written.values()})
    _check_limits(document, written, catalog)
    cases: list[Case] = []
    lines: dict[str, int] = {}
    budget = matrix.TextBudget()
    for at, case in written.items():
        name = str(case.get("name"))
        line = document.locate(["cases", at])[0]
        if "name" in case and name in lines:
            document.complain(["cases", at, "name"], f"line {lines[name]} has a case of this name")
        lines[name] = line
        cases += _expand(document, at, case, line, catalog, budget, digests)
    document.raise_mistakes()
    return known.attach(cases)


def case_of_file(written: dict[str, Any], program: Path, catalog: Catalog) -> Case:
    """Resolve a case that was written for a program with no suite. The program stands for one."""
    mistakes = []

    def complain(keys: Keys, problem: str) -> None:
        option = _OPTIONS.get(str(keys[0])) if keys else None
        mistakes.append(": ".join(filter(None, [shown(program), option, problem])))

    case = resolve(written, {}, program, 1, complain, catalog, digests=True)
    if mistakes or not case:
        raise Mistake(*mistakes)
    return case


def _params(case: dict[str, Any]) -> Iterable[str]:
    return case["matrix"] if isinstance(case.get("matrix"), dict) else ()


def _list(data: dict[str, Any], key: str) -> list[Any]:
    return data[key] if isinstance(data.get(key), list) else []


def _with_defaults(document: Document) -> dict[int, dict[str, Any]]:
    defaults = document.data.get("defaults")
    defaults = dict(defaults) if isinstance(defaults, dict) else {}
    if defaults.pop("name", None) is not None:
        document.complain(["defaults", "name"], "each case has a name of its own")
    written = {}
    for at, case in enumerate(_list(document.data, "cases")):
        if not isinstance(case, dict):
            document.validate(CaseSpec, case, ["cases", at])
            continue
        # `source` and `file` are two spellings of the program, so either replaces both.
        replaced = {"source", "file"} if case.keys() & {"source", "file"} else set()
        written[at] = {key: defaults[key] for key in defaults if key not in replaced} | case
        if isinstance(case.get("tags"), list):
            written[at]["tags"] = _list(defaults, "tags") + case["tags"]
    return written


def _complainer(document: Document, at: int, case: dict[str, Any]) -> matrix.Complain:
    """Return a function that notes a case's mistake where it was written, maybe in `defaults`."""

    def complain(keys: Keys, problem: str) -> None:
        if keys and keys[0] in case and keys[0] not in document.data["cases"][at]:
            document.complain(["defaults", *keys], problem)
        else:
            document.complain(["cases", at, *keys], problem)

    return complain


def _check_limits(document: Document, written: dict[int, dict[str, Any]], catalog: Catalog) -> None:
    """Refuse the suite at the first limit that it exceeds."""
    tally = Tally(document.path.parent)
    counted = []
    for at, case in written.items():
        if not matrix.is_sound(case.get("matrix", {}), lambda *_: None):
            continue  # it is never expanded, and its mistakes are reported with all the others
        with _refusing(document, at, case):
            tally.count(case)
        counted.append((at, case))
    for at, case in counted:
        with _refusing(document, at, case):
            with_large_files = tally.inspect(case)
        for params in with_large_files:
            before = len(document.mistakes)
            resolve(case, params, document.path, 0, _complainer(document, at, case), catalog)
            if len(document.mistakes) > before:
                document.raise_mistakes()


@contextmanager
def _refusing(document: Document, at: int, case: dict[str, Any]) -> Iterator[None]:
    """Turn a limit that a case exceeds into the suite's last mistake."""
    complain = _complainer(document, at, case)
    try:
        yield
    except PastLimit as past:
        complain(past.keys, past.problem)
        document.raise_mistakes()
    except matrix.TooMuchText:
        complain([], _TOO_LARGE)
        document.raise_mistakes()


def _expand(
    document: Document,
    at: int,
    case: dict[str, Any],
    line: int,
    catalog: Catalog,
    budget: matrix.TextBudget,
    digests: bool,
) -> Iterator[Case]:
    """Yield a written case once for each combination of its matrix."""
    complain = _complainer(document, at, case)
    own = document.data["cases"][at].keys()
    grid = case.get("matrix", {})
    if not matrix.is_sound(grid, complain):
        return
    before = len(document.mistakes)
    with _refusing(document, at, case):  # a file may have grown since the limits were checked
        for params in matrix.combinations(grid):
            resolved = resolve(
                case, params, document.path, line, complain, catalog, budget, digests, own
            )
            if resolved:
                check_reproducer(resolved, complain)
                yield resolved
            if len(document.mistakes) > before + 20:
                return
