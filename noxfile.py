"""The ways to run the farm from a checkout. `nox -l` lists them; arguments go after `--`."""

import hashlib
import os
import shutil
import sys
from pathlib import Path

import nox

ROOT = Path(__file__).parent
nox.options.default_venv_backend = "none"
nox.options.sessions = ["local"]


class Environment:
    """A venv that the sessions share, since the compilers take gigabytes."""

    def __init__(self, session: nox.Session, *groups: str, newest: bool = False) -> None:
        self._session = session
        self._folder = ROOT / ".nox" / ("newest" if newest else "pinned")
        # FARM_CUDA=cuda12 is for drivers older than 580.
        cuda = os.environ.get("FARM_CUDA", "cuda13" if shutil.which("nvidia-smi") else "")
        extras = ",".join(filter(None, ["all", cuda]))
        project = nox.project.load_toml(ROOT / "pyproject.toml")
        wanted = ["-e", f"{ROOT}[{extras}]", *nox.project.dependency_groups(project, *groups)]
        if not (self._folder / "bin/pip").exists():
            session.run(sys.executable, "-m", "venv", str(self._folder), external=True)
        if newest:
            self.run("pip", "install", "--quiet", "--upgrade", "--upgrade-strategy=eager", *wanted)
            return
        pins = ROOT / "constraints.txt"
        digest = hashlib.sha256(repr([wanted, project, pins.read_text()]).encode()).hexdigest()
        if not (stamp := self._folder / f"installed-{digest[:16]}").exists():
            self.run("pip", "install", "--quiet", "--constraint", str(pins), *wanted)
            stamp.touch()

    def run(self, program: str, *arguments: str) -> None:
        path = os.pathsep.join([str(self._folder / "bin"), os.environ.get("PATH", "")])
        self._session.run(
            str(self._folder / "bin" / program), *arguments, env={"PATH": path}, external=True
        )

    def become_farm(self, *arguments: str, rerun: str = "farm run") -> None:
        """In place of nox, which would turn every exit status of the farm's into 1."""
        farm = str(self._folder / "bin/farm")
        self._session.log(" ".join(["farm", *arguments]))
        os.chdir(self._session.invoked_from)
        os.execve(farm, [farm, *arguments], os.environ | {"FARM_RUN_COMMAND": rerun})


def _run_profile(environment: Environment, profile: str, *arguments: str) -> None:
    environment.become_farm("run", "--profile", profile, *arguments, rerun=f"nox -s {profile} --")


def _nightly_suites(environment: Environment) -> list[str]:
    """The shipped suites, and the node tests of the onnx release that is installed now."""
    corpus = ROOT / ".nox/onnx-corpus"
    shutil.rmtree(corpus, ignore_errors=True)
    environment.run("farm", "import", "onnx", "--out", str(corpus))
    return [str(ROOT / "suites"), str(corpus)]


def _names_a_path(session: nox.Session) -> bool:
    """Whether the arguments name suites or a bundle: a word that is no option's value."""
    switches = ("--allow-flaky", "--no-cache")
    return "--resume" in session.posargs or any(
        word[:1] != "-" and (before[:1] != "-" or before in switches or "=" in before)
        for before, word in zip(["", *session.posargs], session.posargs, strict=False)
    )


@nox.session
def local(session: nox.Session) -> None:
    """Run whatever this host can, cached."""
    _run_profile(Environment(session), "local", *session.posargs)


@nox.session
def gate(session: nox.Session) -> None:
    """The PR gate. Give it `--baseline DIR`."""
    _run_profile(Environment(session), "gate", *session.posargs)


@nox.session
def nightly(session: nox.Session) -> None:
    """The suites and the ONNX corpus, or a bundle, on a GPU with the newest releases."""
    environment = Environment(session, newest=True)
    suites = [] if _names_a_path(session) else _nightly_suites(environment)
    _run_profile(environment, "nightly", *suites, *session.posargs)


@nox.session
def pack(session: nox.Session) -> None:
    """Compile the nightly's suites into a bundle, on a host without a GPU. Give it `-o FILE`."""
    environment = Environment(session, newest=True)
    suites = [] if _names_a_path(session) else _nightly_suites(environment)
    environment.become_farm("pack", "--profile", "nightly", *suites, *session.posargs)


@nox.session
def farm(session: nox.Session) -> None:
    """Any other command of the farm's, such as `nox -s farm -- doctor`."""
    Environment(session).become_farm(*session.posargs, rerun="nox -s local --")


@nox.session
def gpu(session: nox.Session) -> None:
    """On a GPU host: provoke a real device fault, see the next job pass, then run the suites."""
    environment = Environment(session)
    environment.run("farm", "doctor")
    fault = ("proofs/device_fault.yaml", "--target", "iree-cuda", "-j", "1")
    environment.run("farm", "run", *fault, "--require", "cuda")
    _run_profile(environment, "local", "--require", "cuda", *session.posargs)


@nox.session
def prove(session: nox.Session) -> None:
    """Run cases on releases that had their faults. Arguments choose proofs by name."""
    Environment(session).run("python", "proofs/prove.py", *session.posargs)


@nox.session
def benchmark(session: nox.Session) -> None:
    """The farm against lit and against no isolation. `-- scale` and `-- soak` measure the rest."""
    Environment(session, "benchmark").run("python", "-m", "benchmarks", *session.posargs)


@nox.session
def lint(session: nox.Session) -> None:
    """ruff, mypy and the import boundaries."""
    environment = Environment(session, "lint")
    environment.run("ruff", "check")
    environment.run("ruff", "format", "--check")
    environment.run("mypy")
    environment.run("lint-imports")


@nox.session
def tests(session: nox.Session) -> None:
    """The farm's own tests."""
    Environment(session, "test").run(
        "pytest", *(session.posargs or ["-n", "2", "--dist", "loadfile"])
    )
