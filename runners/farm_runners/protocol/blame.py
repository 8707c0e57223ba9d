"""Turns what was observed of a step into its status, which says whose fault a failure is.

The supervisor and repro.sh both decide here. A runner that knows better raises a `Stop`.
"""

import re
import signal
from dataclasses import replace
from pathlib import Path
from typing import Any

from farm_runners.protocol import device_faults, host_limits, host_troubles, signatures
from farm_runners.protocol.actions import Call, Refusal, Step
from farm_runners.protocol.diagnostics import from_first_error, own_lines
from farm_runners.protocol.messages import Ending, Raised, Reply
from farm_runners.protocol.outcomes import Broken, Outcome
from farm_runners.protocol.redaction import hide

LONGEST_MESSAGE = 4000

# LLVM's fatal errors and the sanitizers can end in a plain exit(1).
_FATAL = re.compile(r"^LLVM ERROR: |^Stack dump|^=+\d+=+ERROR: \w+Sanitizer", re.MULTILINE)
_FATAL_SIGNALS = (
    *(signal.SIGILL, signal.SIGTRAP, signal.SIGABRT, signal.SIGBUS),
    *(signal.SIGFPE, signal.SIGKILL, signal.SIGSEGV, signal.SIGXCPU, signal.SIGXFSZ),
)
# Shells report a child's signal as 128 + N, and pip's wrappers as 256 - N.
_WRAPPED = {code: number for number in _FATAL_SIGNALS for code in (128 + number, 256 - number)}

# Raised by a line of the farm's own, these are its mistakes or the suite's. A compiler's native
# code also surfaces in the farm's frames, but mostly as RuntimeError or ValueError.
_OWN_MISTAKES = {
    *("AssertionError", "AttributeError", "LookupError", "NameError"),
    *("OSError", "SyntaxError", "TypeError"),
}


def host_trouble(signature: str, message: str) -> Outcome:
    """Return the outcome of a step that the host kept from running, or from being watched."""
    return Outcome("broken", signature, message)


def missing_package(how_to_install: str) -> Outcome:
    return Outcome("skipped", message=how_to_install)


def judge_step(
    step: Step, ending: Ending, log: str, wrote_output: bool, folder: Path | None = None
) -> Outcome:
    """Return a step's outcome, given how its process ended and what it logged in `folder`."""
    # Secrets are hidden first, since a signature may keep a part of one.
    log = hide(log)
    outcome = _observe(step, _without_secrets(ending), log, wrote_output)
    if outcome.failed:
        trouble = host_troubles.wording_of(step, outcome, log, folder)
        if trouble:
            return replace(outcome, status="broken", signature=signatures.normalise(trouble))
    has_died = outcome.status in ("error", "crash")
    is_out_of_memory = has_died and bool(device_faults.OUT_OF_MEMORY.search(outcome.diagnostic))
    if has_died:
        limit = host_limits.limit_met(outcome, is_out_of_memory)
        if limit:
            return replace(outcome, status="broken", signature=f"the host's limit on {limit}")
    if is_out_of_memory:
        outcome = replace(outcome, status="oom", signature=f"out of memory in {step.label}")
    elif outcome.status == "error" and device_faults.KERNEL_FAULT.search(outcome.diagnostic):
        outcome = replace(outcome, status="crash")
    if not step.under_test:
        is_answer = outcome.status == "mismatch" and step.stage != "reference"
        if outcome.failed and not is_answer:
            return replace(outcome, status="broken")
        return outcome
    if step.refusal is not None:
        return _judge_expected_error(step.refusal, outcome)
    return outcome


def _without_secrets(ending: Ending) -> Ending:
    reply = ending.reply
    if reply and reply.raised:
        reply = replace(reply, raised=replace(reply.raised, text=hide(reply.raised.text)))
    if reply and reply.outcome and reply.outcome.status != "done":
        words = ("signature", "message", "diagnostic")
        hidden: dict[str, Any] = {name: hide(getattr(reply.outcome, name)) for name in words}
        reply = replace(reply, outcome=replace(reply.outcome, **hidden))
    return replace(ending, reply=reply)


def _judge_expected_error(refusal: Refusal, outcome: Outcome) -> Outcome:
    pattern = refusal.pattern
    if outcome.status == "error" and outcome.diagnostic and re.search(pattern, outcome.diagnostic):
        return Outcome("pass", message=f"refused as expected: {outcome.signature}")
    if outcome.status == "done" and refusal.is_due:
        message = f"the program compiled, but an error that matches {pattern!r} was expected"
        return Outcome("mismatch", "compiled, though an error was expected", message)
    return outcome


def _observe(step: Step, ending: Ending, log: str, wrote_output: bool) -> Outcome:
    reply = ending.reply or Reply()
    if ending.limit:
        what = "timeout" if ending.limit == "timeout" else "out of memory"
        return Outcome(
            ending.limit, f"{what} in {step.label}", f"{step.culprit} {ending.limit_text}"
        )
    if reply.outcome:
        return reply.outcome
    if reply.raised:
        return _outcome_of_exception(step, reply.raised, log)
    return _outcome_of_exit(step, ending.returncode or 0, log, wrote_output)


def _outcome_of_exception(step: Step, raised: Raised, log: str) -> Outcome:
    if "SkipTest" in raised.classes and step.stage == "reference":
        # This is how a program says that it lacks its data.
        return Outcome("skipped", message=raised.text.partition(": ")[2][:LONGEST_MESSAGE])
    if _is_own_mistake(raised):
        return Broken(raised.text[:LONGEST_MESSAGE]).outcome
    text = raised.text
    if "TorchMlirCompilerError" in raised.classes:
        # Its words are the same for every failed pass. The diagnostic itself is only in the log.
        printed = from_first_error(own_lines(log.partition("Traceback (most recent")[0]))
        if printed and printed[0].startswith("error: "):
            text = "\n".join([*printed, text])
    return _error(text, signatures.of_error(text, f"exception in {step.label}"))


def _outcome_of_exit(step: Step, code: int, log: str, wrote_output: bool) -> Outcome:
    number = -code if code < 0 else _WRAPPED.get(code)
    if number:
        name = signal.Signals(number).name if number <= signal.SIGSYS else f"SIG{number}"
        return _crash(step, log, name, f"died of {name}", name)
    if isinstance(step.action, Call):
        return _crash(step, log, f"exit {code}", f"exited with status {code} before it finished")
    if code in (126, 127):
        message = clip(f"{step.culprit} could not be started (exit {code})\n{log}")
        return Outcome("broken", f"{step.culprit} could not be started", message)
    if code and _FATAL.search(log):
        return _crash(step, log, f"exit {code}", f"exited with status {code}")
    if code:
        return _error(log, signatures.of_log(log, f"exit {code} in {step.label}"))
    if not wrote_output:
        return _crash(step, log, "exit 0 with no output", "exited with status 0 and wrote nothing")
    return Outcome("done")


def _is_own_mistake(raised: Raised) -> bool:
    if "ImportError" in raised.classes:
        return True
    if raised.origin == "elsewhere" or "MemoryError" in raised.classes:
        return False
    return raised.origin == "numpy under farm" or bool(_OWN_MISTAKES.intersection(raised.classes))


def _error(text: str, signature: str) -> Outcome:
    diagnostic = "\n".join(from_first_error(own_lines(text)))
    return Outcome("error", signature, clip(diagnostic or signature), diagnostic)


def _crash(step: Step, log: str, cause: str, how: str, name: str | None = None) -> Outcome:
    diagnostic = "\n".join(own_lines(log))
    message = clip(f"{step.culprit} {how}\n{diagnostic}")
    return Outcome("crash", signatures.of_crash(log, cause, step.label), message, diagnostic, name)


def clip(text: str) -> str:
    """Cut the middle out of a message that is too long."""
    if len(text) > LONGEST_MESSAGE:
        half = LONGEST_MESSAGE // 2
        text = f"{text[:half]}\n...\n{text[-half:]}"
    return text.strip()
