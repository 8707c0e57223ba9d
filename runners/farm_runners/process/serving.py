"""Performs requests, which arrive as lines on a channel, and answers each with one line."""

import faulthandler
import importlib
import os
import signal
import socket
import sys
import tempfile
import traceback

from farm_runners.process.recording import Recording
from farm_runners.protocol import poison
from farm_runners.protocol.actions import SOURCE, UNSET, without_unset
from farm_runners.protocol.messages import (
    CallRequest,
    ExecRequest,
    Raised,
    Reply,
    Request,
    decode_request,
    encode,
)
from farm_runners.protocol.outcomes import RAISED_UNDER_TEST, Broken, Outcome, Stop

_RUNNERS = os.path.dirname(os.path.dirname(__file__)) + os.sep
_SLOW_AND_SAFE_TO_FORK = (
    "ml_dtypes",
    "scipy.linalg",
    "scipy.special",
    "farm_runners.references.evaluator",
    *(f"farm_runners.generation.{name}" for name in ("stablehlo", "torch")),
    *(f"farm_runners.rounding.{name}" for name in ("noise", "stablehlo", "jax", "torch", "onnx")),
)


def serve_one(channel_fd: int) -> None:
    """In a template's child: perform a request, or become the program that it names."""
    channel = _open(channel_fd)
    for line in channel.makefile("rb"):
        request = decode_request(line)
        _serve(channel, request)
        if not (isinstance(request, CallRequest) and request.stays):
            return


def main(channel_fd: str) -> None:
    """As a device worker: perform requests until the channel closes."""
    channel = _open(int(channel_fd))
    channel.sendall(encode(Reply(Outcome("done"))))
    for line in channel.makefile("rb"):
        _serve(channel, decode_request(line))


def perform(request: CallRequest) -> Reply:
    faulthandler.enable()
    os.chdir(request.cwd)
    for name, setting in request.env.items():
        if setting == UNSET:
            os.environ.pop(name, None)
        else:
            os.environ[name] = setting
    tempfile.tempdir = None
    module, _, function = request.function.partition(":")
    performer, recording = os.getpid(), None
    try:
        runner = importlib.import_module(module, "farm_runners")
        if request.poisons and not getattr(runner, "POISONS_ITS_OWN_MEMORY", False):
            poison.poison_malloc()
        if request.declares is not None:
            recording = Recording(request.cwd, request.declares, request.is_trusted)
        if function == "connect" and not hasattr(runner, function):
            value = None  # a back end with no device to open need not have it
        else:
            value = getattr(runner, function)(**request.args)
        outcome = value if isinstance(value, Outcome) else Outcome("done", value=value)
    except Stop as stop:
        outcome = stop.outcome
    except SystemExit as stop:
        os._exit(_exit_status(stop))
    except BaseException as error:
        traceback.print_exc()
        return Reply(raised=_describe(error))
    finally:
        if os.getpid() != performer:  # the program forked, and its copy must not answer too
            os._exit(0)
    reads = recording.finish(SOURCE) if recording and outcome.status == "done" else None
    slow = tuple(name for name in _SLOW_AND_SAFE_TO_FORK if name in sys.modules)
    return Reply(outcome, None, slow, reads)


def _exit_status(stop: SystemExit) -> int:
    if isinstance(stop.code, int):
        return stop.code
    return 0 if stop.code is None else 1


def _open(channel_fd: int) -> socket.socket:
    os.set_inheritable(channel_fd, False)
    return socket.socket(fileno=channel_fd)


def _serve(channel: socket.socket, request: Request) -> None:
    reply = _become(request, channel) if isinstance(request, ExecRequest) else perform(request)
    sys.stdout.flush()
    sys.stderr.flush()
    channel.sendall(encode(reply))


def _describe(error: BaseException) -> Raised:
    """Describe an exception, with whose code raised it, since that decides the blame."""
    text = f"{type(error).__name__}: {error}"[:100_000]
    classes = [kind.__name__ for kind in type(error).__mro__]
    files = [frame.filename for frame in traceback.extract_tb(error.__traceback__)]
    raiser = next(file for file in reversed(files) if f"{os.sep}numpy{os.sep}" not in file)
    is_declared = RAISED_UNDER_TEST in getattr(error, "__notes__", ())
    if is_declared or not raiser.startswith(_RUNNERS):
        return Raised(text, classes, "elsewhere")
    return Raised(text, classes, "farm" if raiser == files[-1] else "numpy under farm")


def _become(request: ExecRequest, channel: socket.socket) -> Reply:
    """Replace this process by the program. It returns only if that fails."""
    argv = request.argv
    if request.serves:
        channel.set_inheritable(True)
        argv = [*argv, str(channel.fileno())]
    for ignored_by_python in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(ignored_by_python, signal.SIG_DFL)
    try:
        os.chdir(request.cwd)
        os.execve(argv[0], argv, without_unset(os.environ | request.env))
    except OSError as error:
        return Reply(Broken(f"cannot start {os.path.basename(argv[0])}: {error.strerror}").outcome)
