"""The real noxfile, nox and pip, around a stand-in project and an index of tiny wheels."""

import json
import os
import shutil
import subprocess
import sys
import zipfile
from html import escape

from harness import ROOT, Done

PYTHON = f"3.{sys.version_info.minor}"
# The stand-in for `farm` prints what it was asked, and exits as only the farm does.
FARM = """import json, os, sys
def main():
    print(json.dumps({"words": sys.argv[1:], "rerun": os.environ.get("FARM_RUN_COMMAND")}))
    return int(os.environ.get("FARM_EXIT", 0))
"""
BACKEND = """import shutil
def build_editable(folder, config_settings=None, metadata_directory=None):
    shutil.copy("compiler_farm-0.1-py3-none-any.whl", folder)
    return "compiler_farm-0.1-py3-none-any.whl"
"""
PYPROJECT = """[build-system]
requires = []
build-backend = "backend"
backend-path = ["."]
[dependency-groups]
"""
CUDNN = "nvidia/cudnn/libcudnn.so.9"


def write_wheel(folder, name, version, *headers, files=None, tag="py3-none-any"):
    stem = f"{name.replace('-', '_')}-{version}"
    info = f"{stem}.dist-info"
    metadata = ["Metadata-Version: 2.1", f"Name: {name}", f"Version: {version}", *headers]
    files = {path.format(info=info): text for path, text in (files or {}).items()} | {
        f"{info}/METADATA": "\n".join(metadata),
        f"{info}/WHEEL": f"Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: {tag}",
    }
    files[f"{info}/RECORD"] = "".join(f"{path},,\n" for path in [*files, f"{info}/RECORD"])
    file = folder / f"{stem}-{tag}.whl"
    with zipfile.ZipFile(file, "w") as wheel:
        for path, text in files.items():
            wheel.writestr(path, text)
    return file


def write_nvidia_smi(folder, body):
    folder.mkdir(exist_ok=True)
    (folder / "nvidia-smi").write_text(f"#!/bin/sh\n{body}\n")
    (folder / "nvidia-smi").chmod(0o755)


def answers(driver, *cards):
    """The body of an nvidia-smi. Drivers of the 470 series do not know `compute_cap`."""
    unknown = """echo 'Field "compute_cap" is not a valid field to query.'; exit 2"""
    capabilities = unknown if driver.startswith("470") else "; ".join(f"echo '{c}'" for c in cards)
    return f"""case "$*" in
  "--query-gpu=driver_version --format=csv,noheader") {f"echo {driver}; " * len(cards)};;
  "--query-gpu=compute_cap --format=csv,noheader") {capabilities};;
  *) exit 2;;
esac"""


class Checkout:
    """As on the real index, the default torch is a CUDA 13 build, and the two cuDNNs collide."""

    def __init__(self, path):
        self.path, self._index, self._bin = path / "checkout", path / "index", path / "bin"
        shutil.copytree(ROOT / "nox_support", self.path / "nox_support")
        shutil.copy(ROOT / "noxfile.py", self.path)
        (self.path / "suites").mkdir()
        (self.path / "suites/shipped.yaml").touch()
        (self.path / "backend.py").write_text(BACKEND)
        (self.path / "pyproject.toml").write_text(PYPROJECT)
        (self.path / "constraints.txt").write_text("jax==1.0\ntorch==2.0\n")
        extras = [("all", "jax"), ("all", "torch"), ("cuda-sim", "jax-cuda12-pjrt")]
        self.publish("jax-cuda12-pjrt", "1.0")
        for cuda in (12, 13):
            cudnn, plugin = f"nvidia-cudnn-cu{cuda}", f"jax-cuda{cuda}-plugin"
            self.publish(cudnn, "9", files={CUDNN: f"cuda{cuda}"})
            self.publish(plugin, "1.0", f"Requires-Dist: {cudnn}")
            extras.append((f"cuda{cuda}", plugin))
        self.publish("jax", "1.0")
        self.publish("torch", "2.0", "Requires-Dist: nvidia-cudnn-cu13")
        # As on the real index, only an old release admits to running on this Python.
        self.publish("enzyme-ad", "0.0.6")
        self.publish("enzyme-ad", "0.0.16", "Requires-Dist: jax", python="==3.10.*")
        write_wheel(
            self.path,
            "compiler-farm",
            "0.1",
            *(f"Provides-Extra: {extra}" for extra in dict(extras)),
            *(f"Requires-Dist: {name}; extra == '{extra}'" for extra, name in extras),
            files={
                "stand_in_farm.py": FARM,
                "{info}/entry_points.txt": "[console_scripts]\nfarm = stand_in_farm:main",
            },
        )
        self._bin.mkdir()

    def publish(self, name, version, *headers, python=">=3", **options):
        page = self._index / name
        page.mkdir(parents=True, exist_ok=True)
        wheel = write_wheel(page, name, version, *headers, f"Requires-Python: {python}", **options)
        with (page / "index.html").open("a") as links:
            links.write(f'<a href="{wheel.name}" data-requires-python="{escape(python)}"></a>')

    def has_driver(self, body):
        write_nvidia_smi(self._bin, body)

    @property
    def env(self):
        return {
            "PATH": str(self._bin),
            "PIP_CONFIG_FILE": os.devnull,
            "PIP_NO_CACHE_DIR": "1",
            "PIP_DISABLE_PIP_VERSION_CHECK": "1",
            "PIP_INDEX_URL": self._index.as_uri(),
        }

    def nox(self, session, *words, cwd=None, **env):
        nox = [sys.executable, "-m", "nox", "-f", self.path / "noxfile.py", "-s", session, "--"]
        done = subprocess.run(
            [*nox, *words], cwd=cwd or self.path, env=self.env | env, capture_output=True, text=True
        )
        assert "Traceback" not in done.stderr, done.stderr
        return Done(done.returncode, done.stdout, done.stderr)

    def site_packages(self, venv="pinned"):
        return self.path / f".nox/{venv}/lib/python{PYTHON}/site-packages"

    def installed(self, venv="pinned"):
        found = {info.stem for info in self.site_packages(venv).glob("*.dist-info")}
        return {name for name in found if name.startswith(("jax", "torch", "nvidia"))}


def farm_calls(done):
    return [json.loads(line) for line in done.out.splitlines() if line.startswith("{")]
