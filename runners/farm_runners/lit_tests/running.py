"""The step that runs one lit test, where it lies."""

import errno
import filecmp
import os
import shlex
import socket
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from itertools import cycle
from pathlib import Path
from typing import Any

import lit.Test
import lit.TestRunner
import lit.worker

from farm_runners.lit_tests import crashes, faults, shells, tools
from farm_runners.lit_tests.discovery import discovery, substituted
from farm_runners.protocol.actions import SOURCE
from farm_runners.protocol.blame import clip
from farm_runners.protocol.lit_files import LitSetup, configs_of
from farm_runners.protocol.outcomes import Broken, Outcome, Skipped, Stop

_OUTPUT = "lit/Output"  # where `%t` lies
_SCRATCH = "tmp/lit"


def warm() -> None:
    """Load the suite's config, and have lit compile its patterns, which costs more than a test."""
    with suppress(Stop):  # each test then meets the same trouble, and reports it
        suite = discovery().suite
        with tempfile.NamedTemporaryFile("w") as file:
            print("RUN: true", file=file, flush=True)
            test = lit.Test.Test(suite, (file.name,), suite.config)
            script = lit.TestRunner.parseIntegratedTestScript(test)
        if isinstance(script, list):
            substituted(test, script)


def run(
    file: str,
    copy: str,
    env: list[str],
    chosen: dict[str, str],
    binaries: dict[str, str],
    crash: dict[str, str] | None = None,
    flags: list[str] | None = None,
) -> Outcome:
    """Run the test in `file`, of which `copy` is what the case was loaded with.

    `env` names the variables that the case sets. Given the `crash` that an earlier outcome had in
    its value, run only the command that crashed, with these further `flags`.
    """
    own_env = {name: os.environ[name] for name in env}
    _require_unchanged(Path(file), Path(copy))
    test = _find(file)
    test.config.environment |= own_env
    work = _plain_working_folder()
    (work / _SCRATCH).mkdir(parents=True, exist_ok=True)
    provided = tools.provide(test.config, work / _SCRATCH, chosen, binaries)
    if crash:
        # The command runs in the test's own folder, and a flag's path is in the case's.
        flags = [flag.replace("=tmp/", f"={work}/tmp/") for flag in flags or []]
        script = crash["script"].replace(crash["work"], str(work))
        crashes.run_again(script, flags, test.config.environment)

    pipeline = shells.watch(work / _SCRATCH)
    result = _execute(test, work / _OUTPUT)
    print(result.output)
    if result.code not in (lit.Test.FAIL, lit.Test.XFAIL):
        return _outcome_without_a_fault(result)
    details: dict[str, Any] = {"xfail": result.code is lit.Test.XFAIL}
    fault = faults.fault_of(pipeline)
    if not fault:
        return Outcome("error", "the test failed", clip(result.output), value=details)

    outcome, culprit = fault
    ran = pipeline.commands[culprit]
    command = " | ".join(each.text for each in pipeline.commands)
    details["command"] = command.replace(f"{work / _SCRATCH}/", "").replace(f"{work}/", "")
    details["tool"] = ran.tool
    if outcome.status == "crash":
        executable = provided.executable(ran.tool_and_arguments[0])
        if crashes.is_mlir_binary(ran.tool, executable):
            script = crashes.script_up_to(pipeline, culprit)
            details["crash"] = {"script": script, "work": str(work)}
        # A wheel's tool goes by its name, so that the suite serves on any machine.
        tool = ran.tool if executable in (None, binaries.get(ran.tool)) else str(executable)
        crashes.write_alone(pipeline, culprit, file, copy, tool)
    return replace(outcome, message=f"{outcome.message}\nat {file}:{pipeline.line}", value=details)


def _plain_working_folder() -> Path:
    """Name the case's folder in a way that can stand on PATH, and unquoted in a RUN line."""
    here = os.getcwd()
    if shlex.quote(here) == here and os.pathsep not in here:
        return Path(here)
    return Path(f"/proc/{os.getpid()}/cwd")


def _require_unchanged(file: Path, copy: Path) -> None:
    """Refuse to give a result under the digest of one text, if it would come from another."""
    if not file.is_file():
        raise Broken(f"a lit test runs where it lies, and this host does not have it\n{file}")
    configs = configs_of(file, Path(LitSetup.from_env().suite))
    copies = {Path(SOURCE, name): origin for name, origin in configs.items()} | {copy: file}
    is_same = copies.keys() == {copy, *Path(SOURCE).glob("configs/*")}
    if not is_same or not all(filecmp.cmp(*pair, shallow=False) for pair in copies.items()):
        raise Broken(f"the lit test or its config is not what the case was loaded with\n{file}")


def _find(file: str) -> Any:
    found = discovery()
    parts = Path(os.path.relpath(file, found.suite.getSourcePath(found.place))).parts
    if os.pardir in parts:
        raise Broken(f"the config's `test_source_root` has moved: import the tests again\n{file}")
    tests = found.tests_at(*parts)
    if not tests or found.is_excluded(tests[0]):
        raise Skipped("its lit config no longer counts it as a test")
    if len(tests) > 1:
        raise Broken("its lit config makes several tests of this one file")
    return tests[0]


def _execute(test: Any, output: Path) -> Any:
    """Have lit run a test. Its temporary files go in `output`, where no other run has any."""
    base = str(output / test.path_in_suite[-1])
    lit.TestRunner.getTempPaths = lambda test: (str(output), base)
    os.makedirs(os.path.dirname(test.getExecPath()), exist_ok=True)
    lit_config = discovery().lit_config
    lit.worker._lit_config, lit.worker._parallelism_semaphores = lit_config, {}
    with _turn_of(test, lit_config.parallelism_groups):
        return lit.worker.execute(test).result


@contextmanager
def _turn_of(test: Any, groups: dict[str, int | None]) -> Iterator[None]:
    """Wait until a test's `parallelism_group` has room for it, among this template's children."""
    group = test.config.parallelism_group
    if callable(group):
        group = group(test)
    # An abstract socket's name is a lock that leaves no file, and ends with its process.
    with socket.socket(socket.AF_UNIX) as lock:
        for place in cycle(range(groups.get(group) or 0)):
            try:
                lock.bind(f"\0farm-lit-{os.getppid()}-{list(groups).index(group)}-{place}")
                break
            except OSError as error:
                if error.errno != errno.EADDRINUSE:
                    raise
                time.sleep(0.01)
        yield


def _outcome_without_a_fault(result: Any) -> Outcome:
    code, said = result.code, result.output.strip()
    if code is lit.Test.XPASS:
        return Outcome("pass", message="it passes, and says XFAIL", value={"xfail": True})
    if code is lit.Test.FLAKYPASS:
        return Outcome("pass", weak=("it passed only on a retry, which it allows",))
    if code is lit.Test.PASS:
        return Outcome("pass", message="its RUN lines succeed")
    if code is lit.Test.TIMEOUT:
        return Outcome("timeout", "timeout in lit", "the test ran past its lit config's limit")
    if not code.isFailure:
        return Outcome("skipped", message=said or f"lit calls it {code.name}")
    last_line = said.rpartition("\n")[2] if "Traceback" in said else ""
    return Broken(clip(f"lit calls the test {code.name}\n{last_line or said}")).outcome
