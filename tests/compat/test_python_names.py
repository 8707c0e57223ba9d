"""Scripts that were written against the first release."""

import importlib
import sys

from harness import DOUBLE, FIXTURES

SCRIPT = """
from pathlib import Path
from farm import machine
from farm.config import load_config
from farm.core.bench import Bench
from farm.core.host import Host
from farm.core.pipeline import run_case
from farm.core.threads import Backlog, run_in_threads
from farm.core.verdicts import judge
from farm.runs import folder, session
from farm.selection import Selection
from farm.suite.loader import load
from farm.toolchains.toolchain import open_toolchain
from farm_runners.protocol.steps import Step

config, cases = load_config(), Selection(targets=("iree-cpu",)).filter(load([Path("suites")]))
with Host(config, open_toolchain(config)) as host:
    backlog = Backlog(cases, host, {}, prebuilt=False)
    (finding,) = run_in_threads(host, backlog, lambda case: run_case(case, host, None))
    assert judge(finding).verdict == "ok" and machine.cores()
    with Bench(host, cases[0]) as bench:
        assert bench.run("iree-cpu")[-1].step.stage == "compare"
    assert host.call(Step("any", "execute", "a tool", "os:getpid")).value > 0
    assert host.sites["iree-cuda"].absent

request = session.Request(config, Selection(paths=(Path("suites"),)), Path("out").absolute())
assert session.conduct(request) == 0
print(folder.read_run(Path("out")).counts)
"""


def test_every_name_is_still_where_it_was():
    missing = []
    for line in (FIXTURES / "format-1/python-names.txt").read_text().splitlines():
        module, *names = line.split()
        found = importlib.import_module(module)
        missing += [f"{module}.{name}" for name in names if not hasattr(found, name)]
    assert missing == []


def test_a_script_runs_jobs_as_it_did(project):
    project.suite(DOUBLE | {"name": "c"})
    done = project.call(sys.executable, project.write("script.py", SCRIPT))
    assert "{'PASS': 1}" in done.out, done.text
