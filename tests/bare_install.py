"""The farm installed from its wheel, with no compiler."""

import subprocess
import sys
from importlib.metadata import version

import pytest
from uv import find_uv_bin

from harness import ROOT


def uv(*args):
    subprocess.run([find_uv_bin(), "--quiet", *map(str, args)], check=True)


@pytest.fixture(scope="session")
def bare(tmp_path_factory):
    """A venv with the built wheel and IREE's runtime, and no compiler."""
    folder = tmp_path_factory.mktemp("bare")
    uv("build", "--wheel", ROOT, "--out-dir", folder)
    (wheel,) = folder.glob("*.whl")
    uv("venv", "--python", sys.executable, folder / "venv")
    runtime = f"iree-base-runtime=={version('iree-base-runtime')}"
    uv("pip", "install", "--compile-bytecode", "--python", folder / "venv", wheel, runtime)
    return folder
