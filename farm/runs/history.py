"""An index of run folders, in SQLite. It can always be rebuilt from the folders."""

import json
import shutil
import sqlite3
import sys
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from datetime import datetime, timedelta
from pathlib import Path

from farm.runs.folder import JOB_FOLDERS, Run, now, read_run
from farm.runs.results import is_same_fault
from farm.support.exits import Mistake, NoAnswer
from farm.support.files import shown
from farm_runners.protocol.metrics import Metrics
from farm_runners.protocol.outcomes import FAILURES

_SCHEMA = """
CREATE TABLE IF NOT EXISTS runs (
    number INTEGER PRIMARY KEY, path TEXT UNIQUE, stamp INTEGER, started TEXT, profile TEXT,
    finished INTEGER, versions TEXT, counts TEXT);
CREATE TABLE IF NOT EXISTS results (
    run INTEGER REFERENCES runs ON DELETE CASCADE, id TEXT, status TEXT, stage TEXT, verdict TEXT,
    signature TEXT, seconds REAL, PRIMARY KEY (run, id)) WITHOUT ROWID;
CREATE INDEX IF NOT EXISTS results_by_id ON results (id);
CREATE TABLE IF NOT EXISTS metrics (
    run INTEGER REFERENCES runs ON DELETE CASCADE, id TEXT, figures TEXT,
    PRIMARY KEY (run, id)) WITHOUT ROWID;
"""
_RECENT = "(SELECT number FROM runs ORDER BY started DESC LIMIT ?)"

Series = dict[str, list[float]]  # each metric's values, run by run


@dataclass(frozen=True)
class PastRun:
    """A run's summary, as the history stores it."""

    path: Path
    started: datetime
    counts: dict[str, int]  # of jobs, by Result.label


@dataclass(frozen=True)
class PastResult:
    """One job's result in one run, as the history stores it."""

    run: Path
    started: datetime
    versions: dict[str, str]
    status: str
    stage: str | None
    verdict: str
    signature: str | None
    seconds: float


class History:
    """The index of past runs that is kept in a results folder."""

    def __init__(self, results: Path) -> None:
        self._results = results
        self.file = results / "history.sqlite"

    @contextmanager
    def _open(self) -> Iterator[sqlite3.Connection]:
        """Open the database for one transaction, waiting for any other run that is writing."""
        self._results.mkdir(parents=True, exist_ok=True)
        try:
            with closing(sqlite3.connect(self.file, timeout=120)) as db, db:
                db.executescript(f"PRAGMA foreign_keys = ON; BEGIN IMMEDIATE; {_SCHEMA}")
                yield db
        except sqlite3.Error as error:
            advice = "`farm history --rebuild` makes it again"
            raise NoAnswer(f"{shown(self.file)}: {error}; {advice}") from None

    def add(self, run: Run) -> None:
        info = run.info
        row = (
            str(run.path),
            _stamp(run.path),
            info.started.isoformat(),
            info.profile,
            info.finished,
        )
        with self._open() as db:
            db.execute("DELETE FROM runs WHERE path = ?", [str(run.path)])
            number = db.execute(
                "INSERT INTO runs VALUES (NULL, ?, ?, ?, ?, ?, ?, ?)",
                (*row, json.dumps(info.versions), json.dumps(run.counts)),
            ).lastrowid
            db.executemany(
                "INSERT INTO results VALUES (?, ?, ?, ?, ?, ?, ?)",
                (
                    (number, r.id, r.status, r.stage, r.verdict, r.signature, r.seconds)
                    for r in run.results
                ),
            )
            db.executemany(
                "INSERT INTO metrics VALUES (?, ?, ?)",
                ((number, r.id, json.dumps(r.metrics)) for r in run.results if r.metrics),
            )

    def refresh(self, more: Iterable[Path] = (), rebuild: bool = False) -> None:
        """Index the run folders that are new or have changed, and forget those that are gone."""
        try:
            with self._open() as db:
                stamps = {
                    Path(path): stamp for path, stamp in db.execute("SELECT path, stamp FROM runs")
                }
                gone = [path for path in stamps if rebuild or not (path / "run.json").exists()]
                db.executemany("DELETE FROM runs WHERE path = ?", [[str(path)] for path in gone])
        except NoAnswer:
            if not rebuild:
                raise
            self.file.unlink()
            stamps = {}
        for run in map(read_run, more):
            self.add(run)
        found = [file.parent for file in self._results.glob("*/run.json")]
        for path in {*stamps, *found}:
            if (path / "run.json").exists() and (rebuild or stamps.get(path) != _stamp(path)):
                try:
                    self.add(read_run(path))
                except Mistake as mistake:
                    print(f"farm: left out of the history: {mistake}", file=sys.stderr)

    def seconds(self) -> dict[str, float]:
        """Return each job's longest time in the last three runs."""
        if not self.file.exists():
            return {}
        with self._open() as db:
            query = f"SELECT id, MAX(seconds) FROM results WHERE run IN {_RECENT} GROUP BY id"
            return dict(db.execute(query, [3]))

    def before(self, run: Run, most: int) -> list[PastRun]:
        """Return the latest finished runs of the same profile before `run`, oldest first."""
        if not self.file.exists():
            return []
        with self._open() as db:
            rows = db.execute(
                "SELECT path, started, counts FROM runs WHERE finished AND profile = ?"
                " AND started < ? AND path != ? ORDER BY started DESC LIMIT ?",
                (run.info.profile, run.info.started.isoformat(), str(run.path), most),
            ).fetchall()
        return [
            PastRun(Path(path), datetime.fromisoformat(started), json.loads(counts))
            for path, started, counts in reversed(rows)
        ]

    def ids(self) -> list[str]:
        with self._open() as db:
            return [id for (id,) in db.execute("SELECT DISTINCT id FROM results")]

    def of_job(self, id: str) -> list[PastResult]:
        with self._open() as db:
            rows = db.execute(
                "SELECT path, started, versions, status, stage, verdict, signature, seconds"
                " FROM results JOIN runs ON run = number WHERE id = ? ORDER BY started",
                [id],
            )
            return [
                PastResult(Path(path), datetime.fromisoformat(started), json.loads(versions), *rest)
                for path, started, versions, *rest in rows
            ]

    def metrics_of(self, id: str, most: int) -> Series:
        """Return a job's metrics over the last runs that measured it, oldest first."""
        with self._open() as db:
            query = "SELECT figures FROM metrics JOIN runs ON run = number WHERE id = ?"
            rows = db.execute(f"{query} ORDER BY started DESC LIMIT ?", [id, most]).fetchall()
        return series_of(json.loads(figures) for (figures,) in reversed(rows))

    def metrics_in(self, runs: list[PastRun]) -> dict[str, list[str]]:
        """Return each job's metrics, as a JSON text for each of the runs that has any."""
        found = defaultdict(list)
        with self._open() as db:
            query = "SELECT id, figures FROM metrics JOIN runs ON run = number WHERE path = ?"
            for past in runs:
                for id, figures in db.execute(query, [str(past.path)]):
                    found[id].append(figures)
        return found

    def flakiest(self, runs: int, most: int) -> list[tuple[str, int, int, int]]:
        """Return the flakiest jobs of the last runs, as (id, flaky verdicts, flips, runs).

        A flip is a change between passing and failing, from one run to the next of the same
        versions.
        """
        with self._open() as db:
            return db.execute(
                f"""SELECT id, SUM(verdict = 'flaky') AS flaky, SUM(failed != was) AS flips,
                    COUNT(*)
                FROM (SELECT *, COALESCE(LAG(failed) OVER (PARTITION BY id, versions
                          ORDER BY started), failed) AS was
                      FROM (SELECT id, verdict, versions, started,
                                status NOT IN ('pass', 'compiled') AND verdict != 'flaky' AS failed
                            FROM results JOIN runs ON run = number
                            WHERE run IN {_RECENT} AND status NOT IN ('skipped', 'broken')))
                GROUP BY id HAVING flaky > 0 OR flips > 1
                ORDER BY flaky + flips DESC, id LIMIT ?""",
                [runs, most],
            ).fetchall()

    def slowest(self, runs: int, most: int) -> list[tuple[str, float]]:
        with self._open() as db:
            return db.execute(
                f"SELECT id, AVG(seconds) AS mean FROM results WHERE run IN {_RECENT}"
                " AND status != 'skipped' GROUP BY id ORDER BY mean DESC LIMIT ?",
                [runs, most],
            ).fetchall()

    def prune(self, days: float, spare: Path) -> None:
        """Delete the failure folders of older runs. Their result lines stay."""
        with self._open() as db:
            oldest = (now() - timedelta(days=min(days, 36_500))).isoformat()
            old = db.execute(
                "SELECT path FROM runs WHERE finished AND started < ?", [oldest]
            ).fetchall()
        for (stored_path,) in old:
            path = Path(stored_path)
            if path != spare and (path / "run.json").exists():
                for name in JOB_FOLDERS:
                    shutil.rmtree(path / name, ignore_errors=True)


def series_of(measured: Iterable[Metrics]) -> Series:
    series: Series = defaultdict(list)
    for metrics in measured:
        for metric, value in metrics.items():
            if not isinstance(value, str):
                series[metric].append(value)
    return dict(series)


def onset(outcomes: list[PastResult]) -> tuple[PastResult, PastResult | None] | None:
    """Return the result with which a job's current failure began, and the result before it.

    Returns None if the job is not failing.
    """
    answers = [outcome for outcome in outcomes if outcome.status not in ("skipped", "broken")]
    if answers and answers[-1].stage in ("execute", "compare"):
        answers = [outcome for outcome in answers if outcome.status != "compiled"]
    if not answers or answers[-1].status not in FAILURES:
        return None
    faults = [(outcome.status, outcome.stage, outcome.signature) for outcome in answers]
    first = len(answers) - 1
    while first and is_same_fault(faults[first - 1], faults[-1]):
        first -= 1
    before = answers[first - 1] if first else None
    return answers[first], before


def _stamp(path: Path) -> int:
    """Return the time at which run.json or results.jsonl last changed."""
    return max(file.stat().st_mtime_ns for file in path.glob("r*.json*"))
