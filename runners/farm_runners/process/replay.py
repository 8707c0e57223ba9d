"""Performs one line of a failure's repro.sh. Needs only the standard library.

    replay before|fault STEP [COMMAND...]
    replay unpack       puts the weights back into the folder's IR

STEP is a key of steps.json. A step exits 0 if it works, and the `fault` step exits FAULT_LASTS if
it fails as it did.
"""

import json
import math
import os
import resource
import select
import shlex
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any, NoReturn

from farm_runners.process import serving
from farm_runners.protocol import metrics, poison, redaction, signatures, weights
from farm_runners.protocol.actions import Call, Step, make_way, without_unset
from farm_runners.protocol.blame import host_trouble, judge_step
from farm_runners.protocol.logs import CappedLog, EchoedLog
from farm_runners.protocol.messages import CallRequest, Ending, decode_reply, encode
from farm_runners.protocol.outcomes import FAULT_LASTS, Outcome
from farm_runners.protocol.plain_paths import plain_paths
from farm_runners.protocol.processes import kill_tree, private_bytes, resident_bytes

GONE, CANNOT_TELL = 0, 125
_REPLY = Path("reply.json")


def main(role: str, name: str = "", *command: str) -> None:
    if role == "unpack":
        weights.restore(Path(sys.argv[0]).parent)
        return
    record = json.loads(Path("steps.json").read_text())
    step = Step.from_json(record["steps"][name])
    if role == "call":
        _call(step)
    wrapper = _wrapper() if name == record["wrapped"] else []
    try:
        argv = list(map(redaction.reveal, command)) or [sys.executable, sys.argv[0], "call", name]
        record["env"][name] = {key: redaction.reveal(x) for key, x in record["env"][name].items()}
    except redaction.MissingSecret as missing:
        print(f"Cannot tell, as {missing}")
        sys.exit(CANNOT_TELL)
    outcome = _perform(step, argv, record, wrapper)
    had_failed = record["status"] != "done"
    if outcome.status in ("done", "pass"):
        if role == "fault":
            print("The fault is gone." if had_failed else "It works, as it did.")
        sys.exit(GONE)
    # What a wrapper prints changes the signature, and on a terminal none of it is seen here.
    signature = outcome.signature if wrapper else record["signature"]
    if had_failed and role == "fault" and _is_same_fault(outcome, record["status"], signature):
        verdict, status = "The fault lasts", FAULT_LASTS
    elif not had_failed and outcome.failed:
        verdict, status = "It fails now", FAULT_LASTS
    else:
        verdict, status = "Cannot tell, as something else went wrong", CANNOT_TELL
    print(f"{outcome.message}\n{verdict}: {outcome.status} at {step.stage}: {outcome.signature}")
    sys.exit(status)


def _call(step: Step) -> NoReturn:
    """Perform a step's Python function, in the process that `main` started for it."""
    assert isinstance(step.action, Call)
    request = CallRequest(".", {}, step.action.function, step.action.args, step.executes)
    _REPLY.write_bytes(encode(serving.perform(request)))
    sys.stdout.flush()
    os._exit(0)


def _wrapper() -> list[str]:
    """Return the words of WRAP, such as a debugger's command."""
    try:
        words = shlex.split(os.environ.get("WRAP", ""))
    except ValueError as error:
        sys.exit(f"WRAP: {error}")
    if words and "/" in words[0]:
        words[0] = os.path.join(os.environ.get("CALLED_FROM", ""), words[0])
    return words


def _is_same_fault(outcome: Outcome, status: str, signature: str) -> bool:
    if outcome.status != status:
        return False
    if status != "crash":
        return outcome.signature == signature
    # Another build has other symbols, and may check by an assertion what this one trips over.
    if signatures.is_wordless(signature) or signatures.is_wordless(outcome.signature):
        return True
    shorter, longer = sorted((signature, outcome.signature), key=len)
    return longer == shorter or longer.startswith(f"{shorter} in ")


def _perform(step: Step, command: list[str], record: dict[str, Any], wrapper: list[str]) -> Outcome:
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    _REPLY.unlink(missing_ok=True)
    step.clear_outputs(Path())
    log = EchoedLog(1 << 20, lambda line: print(line, file=sys.stderr))
    # A fresh Python has its imports to do, which the farm's warm one had not.
    seconds = record["timeout"] + (30 if isinstance(step.action, Call) else 0)
    memory = record["memory"]
    if wrapper:  # a debugger waits for its user, and a sanitizer takes many times the memory
        seconds = memory = math.inf
        signal.signal(signal.SIGINT, lambda *_: None)
    with plain_paths(command[0], Path(tempfile.gettempdir())) as paths:
        env = os.environ | paths | (poison.ENV if step.executes else {}) | record["env"][step.name]
        streams: dict[str, Any] = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
        if wrapper and sys.stdout.isatty():
            streams = {}  # a debugger needs the terminal
        try:
            process = subprocess.Popen([*wrapper, *command], env=without_unset(env), **streams)
        except OSError as error:
            return host_trouble(f"cannot start {[*wrapper, step.culprit][0]}", str(error))
        started = time.monotonic()
        ending = _watch(process, log, seconds, memory, bool(step.device))
    log.end_line()
    cost = time.monotonic() - started, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss << 10
    measured = json.dumps(dict(zip(metrics.COSTS, cost, strict=True)))
    make_way(Path(), metrics.cost_file(step.name)).write_text(measured)
    return judge_step(step, ending, log.text(), step.has_written(Path()), Path())


def _watch(
    process: subprocess.Popen[bytes], log: CappedLog, seconds: float, memory: float, on_device: bool
) -> Ending:
    if process.stdout is None:
        process.wait()
        return _ending(process)
    deadline, pipe = time.monotonic() + seconds, process.stdout.fileno()
    memory_of = private_bytes if on_device else resident_bytes
    while True:
        ended = process.poll() is not None
        data = os.read(pipe, 1 << 16) if select.select([pipe], [], [], 0.02)[0] else b""
        log.write(data)
        late = time.monotonic() > deadline
        if ended and (late or not data):
            return _ending(process)
        if late or memory_of(process.pid) > memory:
            kill_tree(process.pid)
            return Ending(limit="timeout" if late else "oom", limit_text="went past its limit")


def _ending(process: subprocess.Popen[bytes]) -> Ending:
    reply = decode_reply(_REPLY.read_bytes()) if _REPLY.exists() else None
    return Ending(reply, process.returncode)
