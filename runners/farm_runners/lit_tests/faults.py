"""Finds the command that made a test fail, and judges it as any step's command is judged."""

import re
import signal
from dataclasses import replace
from pathlib import Path

from farm_runners.lit_tests.shells import LastPipeline, Ran
from farm_runners.passes import filecheck
from farm_runners.protocol import blame
from farm_runners.protocol.actions import Command, Step
from farm_runners.protocol.messages import Ending
from farm_runners.protocol.outcomes import Broken, Difference, Outcome

# A command ends so because its reader has gone: by the signal, as bash or a wrapper of pip's
# reports that, or by the status that LLVM's tools make of it.
_READER_GONE = (-signal.SIGPIPE, 128 + signal.SIGPIPE, 256 - signal.SIGPIPE, 74)
# LLVM's `not` exits 1 if its command dies, and says only this of it.
_DIED_UNDER_NOT = re.compile(r"^error: ([\w /-]+?)(?: \(core dumped\))?\n", re.M)
_QUOTED_FAULT = re.compile(r"^ *\d+: (.*(?:error: |ERROR: |Assertion |UNREACHABLE).*\n)", re.M)
_SIGNALS = {signal.strsignal(number): number for number in signal.Signals}
_FILECHECK = re.compile(r"filecheck(?:-\d+)?", re.I)


def fault_of(pipeline: LastPipeline) -> tuple[Outcome, int] | None:
    """Return how a pipeline failed and which of its commands is to blame, if one is.

    A crash or a missing tool comes first. Otherwise it is the first command to fail, since those
    after it were given the wrong input.
    """
    failed = [at for at, ran in enumerate(pipeline.commands) if ran.has_failed]
    causes = [at for at in failed if pipeline.commands[at].status not in _READER_GONE] or failed
    faults = [(_judge(pipeline.commands[at], pipeline), at) for at in causes]
    faults.sort(key=lambda fault: fault[0].status not in ("crash", "broken"))
    return faults[0] if faults else None


def _judge(ran: Ran, pipeline: LastPipeline) -> Outcome:
    if _FILECHECK.fullmatch(ran.tool):
        outcome = _judge_filecheck(ran, pipeline)
    else:
        outcome = _judge_tool(ran, pipeline)
    if outcome.status == "mismatch" and pipeline.run > 1:
        # Several RUN lines often share their checks, and a known miss of one is not another's.
        outcome = replace(outcome, signature=f"{outcome.signature} in RUN line {pipeline.run}")
    return outcome


def _judge_filecheck(ran: Ran, pipeline: LastPipeline) -> Outcome:
    if signature := filecheck.signature_of(ran.status, ran.log, Path(pipeline.cwd)):
        return Outcome("mismatch", signature, filecheck.message_of(ran.log))
    if "Traceback (most recent call last)" in ran.log:
        why = ran.log.strip().splitlines()[-1]
        return Broken(
            f"the `filecheck` package cannot run this test: install LLVM's\n{why}"
        ).outcome
    return _judge_command(ran, ran.log)


def _judge_tool(ran: Ran, pipeline: LastPipeline) -> Outcome:
    complaint = filecheck.COMPLAINT.search(ran.log)
    log = ran.log[: complaint.start()] if complaint else ran.log
    if not log.strip():
        # After `2>&1`, a tool's last words are only in FileCheck's copy of what it was given.
        log = "".join(_QUOTED_FAULT.findall(pipeline.commands[-1].log))
    outcome = _judge_command(ran, log)
    if outcome.status != "error":
        return outcome
    # The tool's words are shown with their places, which are lines of the test's own file.
    outcome = replace(outcome, message=blame.clip(log) or outcome.message)
    if ran.tool in ("diff", "cmp", "grep", "count") and ran.status == 1:
        return replace(outcome, status="mismatch")
    # A test often holds many programs, and one that is known to be refused must hide no other.
    errors = len(re.findall(r"^error: ", outcome.diagnostic, re.M))
    return (
        replace(outcome, difference=Difference(amounts={"errors": errors})) if errors else outcome
    )


def _judge_command(ran: Ran, log: str) -> Outcome:
    status = ran.status
    prefixes = [Path(word).name for word in ran.words[: -len(ran.tool_and_arguments)]]
    if "not" in prefixes and status in (0, 1):
        died = _DIED_UNDER_NOT.search(log)
        if died and died[1] in _SIGNALS:
            status, log = -_SIGNALS[died[1]], log.replace(died[0], "")
        elif "Unable to find" in log:
            status = 127
        else:
            expected = "crash" if "--crash" in prefixes else "fail"
            signature = f"{ran.tool} did not {expected}, though the test expects it to"
            return Outcome("mismatch", signature, signature)
    step = Step("lit", "passes", Command(ran.tool, ()))
    return blame.judge_step(step, Ending(returncode=status), log, wrote_output=True)
