"""Performs requests, which arrive as JSON lines on a channel, and answers each with one line."""

import faulthandler
import importlib
import json
import os
import signal
import socket
import sys
import tempfile
import traceback
from dataclasses import asdict
from typing import Any

from farm_runners.protocol.steps import Broken, Outcome, Stop

# Raised by a line of the farm's own, these are its mistakes or the suite's. A compiler's native
# code also surfaces in the farm's frames, but as RuntimeError, ValueError or a class of its own.
_OWN_MISTAKES = (
    AssertionError,
    AttributeError,
    LookupError,
    NameError,
    OSError,
    SyntaxError,
    TypeError,
)


def serve_one(channel_fd: int) -> None:
    """In a template's child: perform one request, or become the program that it names."""
    os.set_inheritable(channel_fd, False)
    channel = socket.socket(fileno=channel_fd)
    request = json.loads(channel.makefile("rb").readline())
    _answer(channel, _become(request, channel_fd) if "argv" in request else perform(request))


def main(channel_fd: str) -> None:
    """As a device worker: perform requests until the channel closes."""
    os.set_inheritable(int(channel_fd), False)
    channel = socket.socket(fileno=int(channel_fd))
    _answer(channel, {"outcome": asdict(Outcome("done"))})
    for line in channel.makefile("rb"):
        _answer(channel, perform(json.loads(line)))


def perform(request: dict[str, Any]) -> dict[str, Any]:
    faulthandler.enable()
    os.chdir(request["cwd"])
    os.environ.update(request["env"])
    tempfile.tempdir = None
    module, _, function = request["call"].partition(":")
    performer = os.getpid()
    try:
        call = getattr(importlib.import_module(module, "farm_runners"), function)
        outcome = Outcome("done", value=call(**request["args"]))
    except Stop as stop:
        outcome = stop.outcome
    except SystemExit as stop:
        os._exit(stop.code if isinstance(stop.code, int) else int(stop.code is not None))
    except BaseException as error:
        traceback.print_exc()
        text = f"{type(error).__name__}: {error}"
        if not _is_own_mistake(error):
            return {"exception": text[:100_000]}
        outcome = Broken(text[:4000]).outcome
    finally:
        if os.getpid() != performer:  # the program forked, and its copy must not answer too
            os._exit(0)
    return {"outcome": asdict(outcome)}


def _is_own_mistake(error: BaseException) -> bool:
    files = [frame.filename for frame in traceback.extract_tb(error.__traceback__)]
    raiser = next(file for file in reversed(files) if f"{os.sep}numpy{os.sep}" not in file)
    if isinstance(error, ImportError):
        return True
    is_plumbing = isinstance(error, _OWN_MISTAKES) or raiser != files[-1]
    return (
        raiser.startswith(os.path.dirname(__file__))
        and is_plumbing
        and not isinstance(error, MemoryError)
    )


def _become(request: dict[str, Any], channel_fd: int) -> dict[str, Any]:
    argv = request["argv"]
    if request.get("worker"):
        os.set_inheritable(channel_fd, True)
        argv = [*argv, str(channel_fd)]
    for ignored_by_python in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(ignored_by_python, signal.SIG_DFL)
    try:
        os.chdir(request["cwd"])
        os.execve(argv[0], argv, {**os.environ, **request["env"]})
    except OSError as error:
        name = os.path.basename(argv[0])
        return {"outcome": asdict(Broken(f"cannot start {name}: {error.strerror}").outcome)}


def _answer(channel: socket.socket, reply: dict[str, Any]) -> None:
    sys.stdout.flush()
    sys.stderr.flush()
    channel.sendall(json.dumps(reply).encode() + b"\n")
