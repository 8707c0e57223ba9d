"""The ways to run the farm from a checkout. `nox -l` lists them; arguments go after `--`."""

import os
import shutil
import sys
import tempfile
from pathlib import Path

import nox

sys.path.insert(0, str(Path(__file__).parent))  # nox loads this file without its folder

from nox_support import ROOT, arguments
from nox_support.environment import Environment

nox.options.default_venv_backend = "none"
nox.options.sessions = ["local"]

_BUILD_SOFTWARE_DEVICE = (
    "import pathlib, sys; from farm_runners.software_cuda import library;"
    " library.build(pathlib.Path(sys.argv[1]))"
)


def _run_profile(environment: Environment, profile: str, *words: str) -> None:
    environment.become("farm", "run", "--profile", profile, *words, rerun=f"nox -s {profile} --")


def _with_software_device(session: nox.Session) -> list[str]:
    """Return the session's arguments, with the software device if they name no other suites."""
    if arguments.run_shipped_suites(session.posargs, Path(session.invoked_from)):
        return ["--also", "iree-cuda-sim", "--also", "xla-cuda-sim", *session.posargs]
    return list(session.posargs)


def _nightly_suites(session: nox.Session, environment: Environment) -> list[str]:
    """Return the nightly's default suites, or nothing if the arguments name what to run.

    They are the shipped suites, the faults that `farm fuzz` found, the pretrained models, and the
    ONNX and JAX corpora, which are imported afresh from the installed releases.
    """
    if arguments.paths(session.posargs) or arguments.names_a_run(session.posargs):
        return []
    corpora = {name: ROOT / f".nox/{name}-corpus" for name in ("onnx", "jax")}
    for name, folder in corpora.items():
        shutil.rmtree(folder, ignore_errors=True)
        environment.run("farm", "import", name, "--out", str(folder))
    shipped = [ROOT / "suites", ROOT / "fuzzed", ROOT / "models"]
    return [str(folder) for folder in (*shipped, *corpora.values())]


@nox.session
def local(session: nox.Session) -> None:
    """Run every job that this host can run, using the cache."""
    _run_profile(Environment(session), "local", *_with_software_device(session))


@nox.session
def gate(session: nox.Session) -> None:
    """Run the gate for a pull request. Give it `--baseline DIR`."""
    _run_profile(Environment(session), "gate", *_with_software_device(session))


@nox.session
def nightly(session: nox.Session) -> None:
    """Run the suites, models and corpora, or a bundle, on a GPU with the newest releases."""
    environment = Environment(session, newest=True)
    suites = _nightly_suites(session, environment)
    _run_profile(environment, "nightly", *suites, *session.posargs)


@nox.session
def pack(session: nox.Session) -> None:
    """Compile the nightly's suites into a bundle, on a host without a GPU. Give it `-o FILE`."""
    environment = Environment(session, newest=True)
    suites = _nightly_suites(session, environment)
    environment.become("farm", "pack", "--profile", "nightly", *suites, *session.posargs)


@nox.session
def fuzz(session: nox.Session) -> None:
    """Hunt for faults in the newest releases that `fuzzed/` does not have. Give it `--out DIR`."""
    words = []
    if not any(word.startswith("--target") for word in session.posargs):
        for target in ("iree-cpu", "xla-cpu", "iree-cuda-sim", "xla-cuda-sim"):
            words += ["--target", target]
    for suite in sorted((ROOT / "fuzzed").glob("*.yaml")):
        words += ["--known", str(suite)]
    Environment(session, newest=True).become("farm", "fuzz", *words, *session.posargs)


@nox.session
def bench(session: nox.Session) -> None:
    """Time the newest releases on the model suite. Give it `--against` a good night's folder."""
    suites = []
    if not arguments.paths(session.posargs):
        suites.append(str(ROOT / "suites/models.yaml"))
    Environment(session, newest=True).become("farm", "bench", *suites, *session.posargs)


@nox.session
def farm(session: nox.Session) -> None:
    """Run any other farm command, such as `nox -s farm -- doctor`."""
    Environment(session).become("farm", *session.posargs, rerun="nox -s local --")


@nox.session
def gpu(session: nox.Session) -> None:
    """Check a GPU host: cause a device fault, see the next job pass, then run the suites."""
    environment = Environment(session)
    environment.run("farm", "doctor")
    fault = ("proofs/device_fault.yaml", "--target", "iree-cuda", "-j", "1")
    environment.run("farm", "run", *fault, "--require", "cuda")
    _run_profile(environment, "local", "--require", "cuda", *session.posargs)


@nox.session
def kit(session: nox.Session) -> None:
    """Write a folder that checks a GPU host with no network. Give it that host's `--python 3.N`."""
    builder = str(ROOT / "nox_support/kit/build.py")
    Environment(session).become("python", "-P", builder, *session.posargs)


@nox.session
def prove(session: nox.Session) -> None:
    """Run cases on releases that had their faults. Arguments choose proofs by name."""
    Environment(session).run("python", "proofs/prove.py", *session.posargs)


@nox.session
def benchmark(session: nox.Session) -> None:
    """Time the farm against lit. Or name another part, as `-- --help` lists them."""
    Environment(session, "benchmark").run("python", "-m", "benchmarks", *session.posargs)


@nox.session
def lint(session: nox.Session) -> None:
    """Run ruff, mypy and import-linter, and check the C++ code's format and warnings."""
    environment = Environment(session, "lint")
    environment.run("ruff", "check")
    environment.run("ruff", "format", "--check")
    environment.run("mypy")
    environment.run("lint-imports")
    sources = ROOT / "runners/farm_runners/software_cuda/src"
    files = [str(path) for path in sorted(sources.rglob("*")) if path.suffix in (".h", ".cpp")]
    environment.run("clang-format", "--dry-run", "--Werror", *files)
    strict = f"{os.environ.get('CXX', 'c++')} -Wall -Wextra -Wpedantic -Werror"
    with tempfile.TemporaryDirectory() as cache:
        environment.run("python", "-c", _BUILD_SOFTWARE_DEVICE, cache, CXX=strict)


@nox.session
def pins(session: nox.Session) -> None:
    """Check that the pinned releases can be installed on each supported Python."""
    Environment(session).run("python", "-m", "nox_support.pins")


@nox.session
def tests(session: nox.Session) -> None:
    """Run the farm's own tests."""
    Environment(session, "test").run("pytest", "-n", "2", "--dist", "loadfile", *session.posargs)
