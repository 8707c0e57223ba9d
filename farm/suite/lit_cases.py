"""Resolves a case that is a lit test: where its files lie, and which keys it may have."""

import json
import os
import re
from functools import lru_cache
from pathlib import Path

from farm.suite.attachments import Attachments
from farm.suite.matrix import Complain
from farm.suite.schema import CaseSpec
from farm.support.files import shown
from farm_runners.protocol.lit_files import configs_of, possible_tests

_KEYS = {
    *("name", "description", "link", "tags", "frontend", "file", "lit", "xfail"),
    *("requires", "env", "timeout", "memory"),
}
_RUN_LINE = re.compile(rb"\bRUN:")
_NAMES_SHOWN = 3


def is_lit(spec: CaseSpec, complain: Complain) -> bool:
    """Whether a case is a lit test. Reports the keys of one on any other case."""
    if spec.frontend == "lit":
        return True
    for key in ("lit", "xfail"):
        if getattr(spec, key):
            complain([key], "is only for a case whose `frontend` is `lit`")
    return False


def settled_lit(spec: CaseSpec, home: Path, files: Attachments, complain: Complain) -> CaseSpec:
    """Make a lit case's paths absolute, and attach its test and configs for their digests."""
    for key in sorted(spec.model_fields_set - _KEYS):
        complain([key], "has no effect on a lit test, whose RUN lines say what is done")
    if not spec.lit or spec.file is None:
        complain([], "a lit test needs `file` and `lit`, as `farm import lit` writes them")
        return spec.model_copy(update={"targets": ()})
    home = home.resolve()
    file, suite = (Path(os.path.normpath(home / name)) for name in (spec.file, spec.lit.suite))
    if not suite.is_dir():
        complain(["lit", "suite"], f"there is no folder `{spec.lit.suite}`")
    if not file.is_file():
        complain(["file"], f"there is no file `{spec.file}`; if the test is gone, import again")
    else:
        files.add(str(file), ["file"], f"program{file.suffix}")
        for name, config in configs_of(file, suite).items():
            files.add(str(config), ["lit"], name)
    if spec.lit.listing and (problem := _problem_with_listing(home / spec.lit.listing)):
        complain(["lit", "listing"], problem)
    settings = spec.lit.model_copy(update={"suite": str(suite), "listing": None})
    return spec.model_copy(update={"file": str(file), "lit": settings, "targets": ()})


@lru_cache(maxsize=1)  # for all the cases of a suite
def _problem_with_listing(path: Path) -> str | None:
    """Name the tests that are new since the import. A run without them would say nothing of it."""
    try:
        listing = json.loads(path.read_bytes())
        root = Path(os.path.normpath(path.parent / listing["root"]))
        unlisted = possible_tests(root, listing["suffixes"]) - set(listing["files"])
    except (OSError, ValueError, KeyError, TypeError):
        return f"cannot read {shown(path)}; import the tests again"
    new = [shown(root / name) for name in sorted(unlisted) if _has_a_run_line(root / name)]
    if not new:
        return None
    names = ", ".join(new[:_NAMES_SHOWN])
    if len(new) > _NAMES_SHOWN:
        names += f" and {len(new) - _NAMES_SHOWN} more"
    return f"new since the import, and in no case: {names}; run `farm import lit` again"


def _has_a_run_line(file: Path) -> bool:
    return os.access(file, os.R_OK) and bool(_RUN_LINE.search(file.read_bytes()))
