"""Sets up the venvs that the sessions share, since the compilers take gigabytes."""

import hashlib
import importlib.metadata
import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path
from typing import NoReturn

import nox
from packaging.utils import canonicalize_name

from nox_support import ENZYME, ROOT, cuda_extra, releases

_PINS = ROOT / "constraints.txt"
_JAX_PLUGIN = re.compile(r"jax-cuda\d+-")
_CUDA_LIBRARY = re.compile(r"nvidia-(?!ml-py)")
_PYTHON = f"{sys.version_info.major}.{sys.version_info.minor}"


class Environment:
    """A venv with the farm, the compilers and the given dependency groups installed.

    It is `.nox/pinned`, at the versions in constraints.txt, or `.nox/newest`, upgraded each time.
    """

    def __init__(self, session: nox.Session, *groups: str, newest: bool = False) -> None:
        self._session = session
        self._newest = newest
        if newest:
            self._folder = ROOT / ".nox/newest"
            self._version_options = ["--upgrade", "--upgrade-strategy=eager"]
        else:
            self._folder = ROOT / ".nox/pinned"
            self._version_options = ["--constraint", str(_PINS)]
        self._python = str(self._folder / "bin/python")

        cuda = self._choose_cuda()
        self._create()
        self._install(groups, cuda)
        if not cuda and shutil.which("nvidia-smi"):
            self._mention_leftover_plugin()
        if newest:
            installed = {name: package.version for name, package in self._installed().items()}
            for sentence in releases.held_back(self._python, installed):
                self._warn(sentence)

    def run(self, program: str, *arguments: str, **env: str) -> None:
        """Run one of the venv's programs. If it fails, so does the session."""
        path = os.pathsep.join([str(self._folder / "bin"), os.environ.get("PATH", "")])
        self._session.run(
            str(self._folder / "bin" / program), *arguments, env=env | {"PATH": path}, external=True
        )

    def become(self, program: str, *arguments: str, rerun: str = "farm run") -> NoReturn:
        """Replace this process with the program, since nox would turn any failing status into 1."""
        path = str(self._folder / "bin" / program)
        self._session.log(" ".join([program, *arguments]))
        os.chdir(self._session.invoked_from)
        os.execve(path, [path, *arguments], os.environ | {"FARM_RUN_COMMAND": rerun})

    def _choose_cuda(self) -> str:
        """Return the CUDA extra to install, or "" for none."""
        asked = os.environ.get("FARM_CUDA")
        if asked is not None:
            if asked and asked not in cuda_extra.EXTRAS:
                choices = ", ".join(cuda_extra.EXTRAS)
                self._session.error(f"FARM_CUDA={asked}: choose {choices}, or empty for neither")
            return asked
        try:
            return cuda_extra.from_driver()
        except cuda_extra.NoneFits as reason:
            self._warn(f"{reason}. Going on without adding JAX's CUDA plugin, which xla-cuda needs")
            return ""

    def _create(self) -> None:
        """Create the venv, unless this version of Python has made it already."""
        if (self._folder / "bin/pip").exists():
            if os.path.exists(self._python) and self._site_packages.is_dir():
                return
            self._warn(f"Another Python made {self._folder}, so it is made anew with {_PYTHON}")
        self._session.run(sys.executable, "-m", "venv", "--clear", str(self._folder), external=True)

    def _install(self, groups: tuple[str, ...], cuda: str) -> None:
        """Install the farm and the groups, unless a stamp file shows that this has been done."""
        extras = ["all"]
        if self._newest:
            extras.append("models")
        if cuda:
            extras.append(cuda)
        elif "FARM_CUDA" not in os.environ and not shutil.which("nvidia-smi"):
            # Beside a card, a plugin without its libraries would break every xla-cuda job.
            extras.append("cuda-sim")
        project = nox.project.load_toml(ROOT / "pyproject.toml")
        wanted = ["-e", f"{ROOT}[{','.join(extras)}]"]
        wanted += nox.project.dependency_groups(project, *groups)

        # Sessions want different groups, so several stamps can hold for one state of the checkout.
        state = f"installed-{_digest(project, _PINS.read_text())}"
        stamp = self._folder / f"{state}-{_digest(wanted)}"
        colliding = self._colliding_with(cuda)
        if stamp.exists() and not self._newest and not colliding:
            return

        if cuda:
            self._check_torch(cuda)
        self._remove_stamps(keep_prefix=state)
        if colliding:
            self._remove_stamps()
            self._pip("uninstall", "--yes", *colliding)
        self._pip("install", *self._version_options, *wanted)
        self._install_enzyme()
        stamp.touch()

    def _install_enzyme(self) -> None:
        """Install enzyme-ad, which the extras leave out after Python 3.11.

        It gets a command of its own, because pip would ignore the Python that every other
        package requires too. Its dependencies come with the `enzyme` extra.
        """
        self._pip(
            "install", *self._version_options, "--no-deps", "--ignore-requires-python", ENZYME
        )

    def _check_torch(self, cuda: str) -> None:
        """Refuse before gigabytes are fetched if pip would bring a torch of the other CUDA."""
        build = self._installed_torch_build()
        dry_run = ["install", "--dry-run", "--no-deps", "--quiet", "--report", "-"]
        if build not in ("", cuda):
            # The installed torch is about to be removed, so ask what pip would put in its place.
            dry_run.append("--ignore-installed")
        command = [self._python, "-m", "pip", *dry_run, *self._version_options, "torch"]
        done = subprocess.run(command, stdout=subprocess.PIPE)
        if done.returncode:
            self._session.error("pip cannot find torch, as it says above")
        for planned in json.loads(done.stdout)["install"]:
            build = cuda_extra.of_torch(planned["metadata"].get("requires_dist", []))
        if build not in ("", cuda):
            self._session.error(
                f"jax[{cuda}] is chosen for this host, and pip's torch is a {build} build, whose"
                " cuDNN and NCCL files would overwrite JAX's. Do one of these:\n"
                "  - let pip find torch's CPU build, which is all that the farm needs: set"
                " PIP_EXTRA_INDEX_URL to the CPU index on PyTorch's installation page, or"
                " PIP_FIND_LINKS to a folder with that wheel\n"
                "  - set FARM_CUDA= (empty) to go without JAX's CUDA plugin, and so without"
                " xla-cuda\n"
                f"  - use jax[{build}], if FARM_CUDA or an old driver is all that is in its way"
            )

    def _colliding_with(self, cuda: str) -> list[str]:
        """List the packages to uninstall if an earlier choice left the other CUDA here.

        The two CUDAs share files, so removing one damages the other: both must go.
        """
        if not cuda:
            return []
        names = list(self._installed())
        plugins = [name for name in names if _JAX_PLUGIN.match(name)]
        has_other_plugin = any(not name.startswith(f"jax-{cuda}-") for name in plugins)
        has_other_torch = self._installed_torch_build() not in ("", cuda)
        if not has_other_plugin and not has_other_torch:
            return []
        colliding = plugins + [name for name in names if _CUDA_LIBRARY.match(name)]
        if has_other_torch:
            colliding.append("torch")
        return colliding

    def _mention_leftover_plugin(self) -> None:
        plugins = [name for name in sorted(self._installed()) if _JAX_PLUGIN.match(name)]
        if plugins:
            self._warn(
                "An earlier choice's CUDA plugin is still installed. If xla-cuda jobs are broken,"
                f" remove it: {self._python} -m pip uninstall {' '.join(plugins)}"
            )

    @property
    def _site_packages(self) -> Path:
        return self._folder / f"lib/python{_PYTHON}/site-packages"

    def _installed(self) -> dict[str, importlib.metadata.Distribution]:
        return {
            canonicalize_name(info.name.partition("-")[0]): importlib.metadata.Distribution.at(info)
            for info in self._site_packages.glob("*.dist-info")
        }

    def _installed_torch_build(self) -> str:
        """Return the installed torch's CUDA extra, or "" for the CPU build or no torch."""
        torch = self._installed().get("torch")
        if torch is None:
            return ""
        return cuda_extra.of_torch(torch.requires or [])

    def _remove_stamps(self, keep_prefix: str | None = None) -> None:
        for stamp in self._folder.glob("installed-*"):
            if keep_prefix is None or not stamp.name.startswith(keep_prefix):
                stamp.unlink()

    def _pip(self, *arguments: str) -> None:
        self.run("python", "-m", "pip", "--quiet", *arguments)

    def _warn(self, sentence: str) -> None:
        self._session.warn(sentence)
        if os.environ.get("GITHUB_ACTIONS"):  # nobody reads the log of a green run
            print(f"::warning::{sentence}", flush=True)


def _digest(*values: object) -> str:
    return hashlib.sha256(repr(values).encode()).hexdigest()[:12]
