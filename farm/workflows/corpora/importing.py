"""Converts a corpus in runner processes, and writes its suites and the list of what was refused."""

import shutil
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from farm.jobs.host import LocalHost
from farm.support.exits import NoAnswer
from farm.support.text import printable
from farm.support.yaml12 import to_yaml
from farm.targets import Corpus, Piece, Step

REFUSED = "refused.tsv"

Entry = dict[str, Any]


@dataclass(frozen=True)
class Imported:
    """The cases converted from a corpus, by suite, and the tests that were refused."""

    suites: dict[str, list[Entry]]
    refused: dict[str, list[str]]  # the tests' names, by reason


def import_corpus(host: LocalHost, corpus: Corpus, home: Path) -> Imported:
    """Convert a corpus into suites in `home`.

    `home` must be new or empty, and is left empty if the import does not finish.
    """
    if corpus.pieces and isinstance(corpus.pieces[0].step, Step):
        outcome = host.executor.precheck(corpus.pieces[0].step)
        if outcome:
            raise NoAnswer(outcome.message)
    home.mkdir(parents=True, exist_ok=True)
    try:
        imported = _convert_all(host, corpus.pieces)
        _write(corpus, imported, home)
    except BaseException:
        for path in home.iterdir():
            if path.is_dir():
                shutil.rmtree(path)
            else:
                path.unlink()
        raise
    return imported


def _convert_all(host: LocalHost, pieces: list[Piece]) -> Imported:
    imported = Imported(defaultdict(list), defaultdict(list))
    with ThreadPoolExecutor(host.workers) as pool:
        try:
            converted = list(pool.map(lambda piece: _convert(host, piece), pieces))
        except BaseException:
            host.templates.cancel()
            raise
    for piece, entries in zip(pieces, converted, strict=True):
        for entry in entries:
            if "refused" in entry:
                imported.refused[entry["refused"]].append(f"{piece.suite}::{entry['name']}")
            else:
                imported.suites[piece.suite].append(entry)
    return imported


def _convert(host: LocalHost, piece: Piece) -> list[Entry]:
    if isinstance(piece.step, list):
        return piece.step
    outcome = host.executor.call(piece.step)
    if outcome.status == "broken":
        raise NoAnswer(f"{piece.name} cannot be imported: {outcome.message}")
    if outcome.failed:
        return [{"name": piece.name, "refused": outcome.signature}]
    return list(outcome.value)


def write_suites(corpus: Corpus, imported: Imported, home: Path) -> None:
    defaults = {"frontend": corpus.frontend, "tags": [f"{corpus.frontend}-corpus"]}
    defaults |= corpus.defaults
    own = {piece.suite: piece.defaults for piece in corpus.pieces}
    for name, cases in imported.suites.items():
        suite = {
            "description": corpus.description,
            "defaults": defaults | own[name],
            "cases": cases,
        }
        (home / f"{name}.yaml").write_text(to_yaml(suite), encoding="utf-8")


def _write(corpus: Corpus, imported: Imported, home: Path) -> None:
    write_suites(corpus, imported, home)
    for name, text in corpus.files.items():
        (home / name).write_text(text, encoding="utf-8")
    rows = sorted((name, why) for why, names in imported.refused.items() for name in names)
    lines = (printable(f"{name}\t{why}\n") for name, why in rows)
    (home / REFUSED).write_text("".join(lines), encoding="utf-8")
