"""`farm pack`: builds the selected cases into a bundle, and prints how each build ended."""

from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from farm.config import Config
from farm.execution.toolchains.toolchain import open_toolchain
from farm.jobs.host import LocalHost
from farm.reports.console import say
from farm.suite.case import Case
from farm.support.exits import Exit, Mistake
from farm.support.files import replacing, shown
from farm.support.text import counted, size
from farm.workflows.bundles.packer import Packer
from farm_runners.protocol.outcomes import Outcome


def pack_cases(cases: list[Case], config: Config, output: Path) -> Exit:
    if lit_tests := [case.key for case in cases if case.lit]:
        raise Mistake(f"cannot pack {lit_tests[0]}: a lit test runs only where it lies")
    counts = Counter[str]()
    output.parent.mkdir(parents=True, exist_ok=True)
    with replacing(output) as draft, LocalHost(config, open_toolchain(config)) as host:
        host.open_toolchains({target for case in cases for target in case.targets})
        with Packer(draft, host) as packer:

            def build(case: Case) -> Iterator[tuple[str, Outcome]]:
                built = packer.add(case).built
                for target in case.targets:
                    yield case.job_id(target), built[host.catalog[target].packed_as][-1].outcome

            for id, outcome in host.map(build, cases, only="building"):
                status = "built" if outcome.status == "done" else outcome.status
                counts[status] += 1
                say(f"{status.upper():<8} {id}  {outcome.signature or outcome.message}".rstrip())
    tally = ", ".join(f"{count} {status}" for status, count in counts.most_common())
    bundle = f"{shown(output)} ({size(output.stat().st_size)})"
    say(f"\nPacked {counted(counts.total(), 'job')} into {bundle}: {tally}")
    say("Nothing is judged until the bundle is run.")
    return Exit.NO_ANSWER if counts["broken"] or counts.keys() == {"skipped"} else Exit.OK
