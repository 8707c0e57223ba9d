"""A user's project folder, in which the tests run the real `farm` command."""

import json
import os
import subprocess
import sys
import textwrap
import time
import zipfile
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import psutil
import pytest

ROOT = Path(__file__).parent.parent
FIXTURES = ROOT / "tests/fixtures"
FARM = str(Path(sys.executable).with_name("farm"))

# A case's keys for the smallest job that is really compiled, executed and compared.
DOUBLE = {
    "frontend": "stablehlo",
    "targets": ["iree-cpu"],
    "source": """func.func @main(%x: tensor<3xi32>) -> tensor<3xi32> {
  %y = stablehlo.add %x, %x : tensor<3xi32>
  return %y : tensor<3xi32>
}
""",
    "inputs": ["3xi32=1 2 3"],
    "reference": {"outputs": ["3xi32=2 4 6"]},
}
COPY = 'for last; do :; done; cp "$1" "$last"'  # the body of a pass tool that changes nothing


@dataclass
class Done:
    code: int
    out: str
    err: str
    folder: Path | None = None

    @property
    def text(self):
        return self.out + self.err

    @property
    def results(self):
        """By id. A job has exactly one line."""
        lines = [json.loads(x) for x in (self.folder / "results.jsonl").read_text().splitlines()]
        by_id = {line["id"]: line for line in lines}
        assert len(by_id) == len(lines)
        return by_id

    @property
    def only(self):
        (result,) = self.results.values()
        return result

    def __getitem__(self, part):
        """The one result whose id holds `part`."""
        (result,) = (line for id, line in self.results.items() if part in id)
        return result


class Project:
    def __init__(self, path, cache_home):
        self.path = path
        self._runs = 0
        hidden = ("GITHUB_", "FARM_", "PYTEST_")
        self.env = {k: v for k, v in os.environ.items() if not k.startswith(hidden)}
        # The marker is inherited by every process that a run starts, however it detaches itself.
        self.env |= {"XDG_CACHE_HOME": str(cache_home), "TEST_PROJECT": str(path)}
        self.env |= {"CUDA_VISIBLE_DEVICES": "", "COLUMNS": "200"}

    def write(self, name, text):
        file = self.path / name
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(textwrap.dedent(text))
        return file

    def suite(self, *cases, name="s", **top):
        """Writes suites/NAME.yaml from dicts. JSON is YAML."""
        return self.write(f"suites/{name}.yaml", json.dumps({"cases": cases, **top}, indent=1))

    def tool(self, name, body):
        """A shell script beside the suites."""
        file = self.write(f"suites/{name}", f"#!/bin/sh\n{textwrap.dedent(body)}\n")
        file.chmod(0o755)
        return file

    def call(self, *command, env=None):
        done = subprocess.run(
            list(map(str, command)),
            cwd=self.path,
            env=self.env | (env or {}),
            capture_output=True,
            errors="replace",
            timeout=900,
        )
        return Done(done.returncode, done.stdout, done.stderr)

    def farm(self, *args, env=None):
        done = self.call(FARM, *args, env=env)
        assert "a fault of the farm itself" not in done.err, done.err
        return done

    def run(self, *args, env=None):
        """`farm run` into a new folder."""
        self._runs += 1
        folder = self.path / f"run{self._runs}"
        done = self.farm("run", *args, "--out", folder, env=env)
        done.folder = folder
        return done

    def start(self, *args, env=None):
        return subprocess.Popen(
            [FARM, *map(str, args)],
            cwd=self.path,
            env=self.env | (env or {}),
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )

    def processes(self):
        found = []
        for process in psutil.process_iter():
            with suppress(psutil.Error):
                if process.environ().get("TEST_PROJECT") == str(self.path):
                    found.append(process)
        return found


def wheel(folder, module, name="helper"):
    """Writes release 1.0 of a package that is one module with this text."""
    path, info = folder / f"{name}-1.0-py3-none-any.whl", f"{name}-1.0.dist-info"
    folder.mkdir(exist_ok=True)
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr(f"{name}.py", module)
        archive.writestr(f"{info}/METADATA", f"Metadata-Version: 2.1\nName: {name}\nVersion: 1.0\n")
        archive.writestr(f"{info}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n")
        listed = [*archive.namelist(), f"{info}/RECORD"]
        archive.writestr(f"{info}/RECORD", "".join(f"{file},,\n" for file in listed))
    return path


def wait_until(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "what was waited for did not happen"
        time.sleep(0.02)


def require(present, what):
    """For a system package, which pip cannot install. CI has them all, so it skips nothing."""
    if not present and not os.environ.get("CI"):
        pytest.skip(f"needs {what}")


def require_vulkan():
    drivers = list(Path("/usr/share/vulkan/icd.d").glob("lvp*"))
    require(drivers, "Debian's mesa-vulkan-drivers and libvulkan1")
