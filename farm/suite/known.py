"""Lists of known failures, in a suite or in a file of their own, and the cases that each is about.

A list may have an entry for each of 100,000 jobs, so entries are looked up and never scanned.
"""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from fnmatch import fnmatchcase
from itertools import chain
from pathlib import Path
from typing import Any, Generic, TypeVar

from farm.suite.case import Case
from farm.suite.catalog import Catalog
from farm.suite.matrix import spell
from farm.suite.schema import Known, KnownFileSpec, KnownInFile
from farm.support.documents import Document
from farm.support.exits import Mistake, suggest
from farm.support.files import shown
from farm.targets.registry import PASSES

T = TypeVar("T")

_WILDCARD = re.compile(r"[*?\[]")

# The indices of entries, by the names of their parameters and then by those parameters' values.
_ByParams = dict[tuple[str, ...], dict[tuple[str, ...], list[int]]]


def is_match(name: str, glob: str) -> bool:
    return fnmatchcase(name, glob) if _WILDCARD.search(glob) else name == glob


def is_one_name(glob: str) -> bool:
    """Whether a glob has no wildcard, but for those that are escaped as `[*]` is."""
    return not _WILDCARD.search(re.sub(r"\[[*?\[]\]", "", glob))


class _Globs(Generic[T]):
    """A mapping whose keys are globs. A name is tried only on the globs that begin as it does."""

    def __init__(self, new: Callable[[], T]) -> None:
        self._by_start = defaultdict[str, dict[str, T]](lambda: defaultdict(new))
        self._lengths: set[int] = set()

    def __getitem__(self, glob: str) -> T:
        start = _WILDCARD.split(glob)[0]
        self._lengths.add(len(start))
        return self._by_start[start][glob]

    def matching(self, name: str) -> Iterator[tuple[str, T]]:
        for start in {name[:length] for length in self._lengths}:
            for glob, value in self._by_start.get(start, {}).items():
                if is_match(name, glob):
                    yield glob, value


class KnownList:
    """The `known` entries of a document, indexed. Mistakes in them are noted on the document."""

    def __init__(self, document: Document, model: type[Known] = Known) -> None:
        self.document = document
        written = (document.data or {}).get("known")
        self.written: list[Any] = written if isinstance(written, list) else []
        self.entries: dict[int, Known] = {}
        self._places_by_suite = defaultdict[str, list[int]](list)
        self._excluded = defaultdict[tuple[int, str], list[str]](list)  # by place and case's key
        self._index = _Globs(lambda: _Globs[_ByParams](dict))
        for at, data in enumerate(self.written):
            if entry := document.validate(model, data, ["known", at]):
                self._add(at, entry)

    def _add(self, at: int, entry: Known) -> None:
        if isinstance(entry, KnownInFile):
            suite = entry.suite
            self.entries[at] = entry.in_its_suite()
        else:
            suite = "*"
            self.entries[at] = entry
        self._places_by_suite[suite].append(at)
        for id in entry.excluded:
            self._excluded[at, id.rpartition("@")[0]].append(id)
        names = tuple(sorted(entry.params))
        by_values = self._index[suite][entry.case].setdefault(names, {})
        values = tuple(spell(entry.params[name]) for name in names)
        by_values.setdefault(values, []).append(at)

    def places(self, case: Case) -> list[int]:
        """Return the indices of the entries that match this case and its parameters."""
        found: list[int] = []
        for _, cases in self._index.matching(case.suite):
            for _, by_params in cases.matching(case.name):
                for names, by_values in by_params.items():
                    if all(name in case.params for name in names):
                        values = tuple(spell(case.params[name]) for name in names)
                        found += by_values.get(values, ())
        return sorted(found)

    def entry_on(self, at: int, case: Case) -> Known:
        """Return an entry with only this case's jobs in `excluded`, which may list thousands."""
        entry = self.entries[at]
        if not entry.excluded:
            return entry
        return entry.model_copy(update={"excluded": tuple(self._excluded.get((at, case.key), ()))})

    def attach(self, cases: Iterable[Case]) -> list[Case]:
        """Return the cases, each with the entries that match it added to its `known`."""
        if not self.entries:
            return list(cases)

        def attached(case: Case) -> Case:
            known = tuple(self.entry_on(at, case) for at in self.places(case))
            return replace(case, known=case.known + known) if known else case

        return list(map(attached, cases))

    def attach_whole(self, cases: list[Case]) -> list[Case]:
        """Attach the entries to all the cases of some suites.

        Raises Mistake if an entry for one of those suites matches none of its cases.
        """
        suites = defaultdict[str, dict[str, Iterable[str]]](dict)
        for case in cases:
            suites[case.suite][case.name] = case.params
        for suite, params in suites.items():
            self.check_cases(params, suite)
        self.document.raise_mistakes()
        return self.attach(cases)

    def check_cases(self, cases: Mapping[str, Iterable[str]], suite: str = "*") -> None:
        """Report the entries for just this suite that name an unknown case or parameter.

        `cases` gives the names of each case's parameters.
        """
        params = defaultdict[str, set[str]](set)
        for name, own in cases.items():
            for case_glob, _ in self._index[suite].matching(name):
                params[case_glob].update(own)
        for at in self._places_by_suite.get(suite, ()):
            entry = self.entries[at]
            if entry.case not in params:
                # Each suggestion compares with every name, so a long list of stale ones gets few.
                is_early = len(self.document.mistakes) < 20
                advice = f"; {suggest(entry.case, cases)}" if is_early else ""
                self._complain(at, ["case"], f"`{entry.case}` matches no case{advice}")
                continue
            for name in entry.params.keys() - params[entry.case]:
                advice = suggest(name, sorted(params[entry.case]))
                self._complain(at, ["params", name], f"is in no matrix of its cases; {advice}")

    def check_targets(self, catalog: Catalog) -> None:
        for at, entry in self.entries.items():
            if not any(is_match(name, entry.target) for name in chain([PASSES], catalog)):
                advice = suggest(entry.target, catalog)
                self._complain(at, ["target"], f"`{entry.target}` matches no target; {advice}")

    def _complain(self, at: int, keys: list[str], problem: str) -> None:
        self.document.complain(["known", at, *keys], problem)


def read_known_file(path: Path) -> KnownList:
    document = Document(path)
    if not isinstance(document.data or {}, dict) or "cases" in (document.data or {}):
        raise Mistake(f"{shown(path)}:1: a file of known failures has only a list, `known`")
    document.validate(KnownFileSpec, document.data or {})
    return KnownList(document, KnownInFile)


def with_known_files(cases: list[Case], files: Sequence[Path], whole: bool = True) -> list[Case]:
    """Return the cases with the entries of these files of known failures attached.

    `whole` says that no case of these suites is left out, so an entry for one of them that matches
    no case is a mistake.
    """
    mistakes: list[str] = []
    for path in files:
        try:
            known = read_known_file(path)
            cases = known.attach_whole(cases) if whole else known.attach(cases)
            known.document.raise_mistakes()
        except Mistake as found:
            mistakes += found.args
    if mistakes:
        raise Mistake(*mistakes)
    return cases
