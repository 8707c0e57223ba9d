"""Building and loading the library. A script stands in for the compiler, to keep these quick."""

import os
import shutil
import signal
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

from farm_runners.protocol.outcomes import Broken
from farm_runners.software_cuda import library

pytestmark = pytest.mark.quick

RUNNERS = Path(library.__file__).parents[1]
BUILD = """import sys, pathlib; from farm_runners.software_cuda import library
print(library.build(pathlib.Path(sys.argv[1])))"""


@pytest.fixture
def compiler(tmp_path, monkeypatch):
    """Installs a compiler that first runs some shell. Gives the file where it notes each link."""

    def install(first=""):
        script, links = tmp_path / "c++", tmp_path / "links"
        script.write_text(
            f'#!/bin/sh\n{first}\ncase "$*" in *driver.o*) echo linked >> {links};; esac\n'
            "for output; do :; done; cat driver/exports.cpp > $output\n"
        )
        script.chmod(0o755)
        monkeypatch.setenv("CXX", str(script))
        return links

    return install


def start(program, *arguments, **options):
    command = [sys.executable, "-c", program, *map(str, arguments)]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    return subprocess.Popen(command, text=True, **pipes, **options)


def test_processes_that_ask_at_once_share_one_build(tmp_path, compiler):
    links = compiler("sleep 0.1")
    asking = [start(BUILD, tmp_path / "cache") for _ in range(3)]
    answers = {process.communicate()[0].strip() for process in asking}
    assert answers == {str(library.build(tmp_path / "cache"))}
    assert links.read_text() == "linked\n"


def test_a_build_that_is_killed_leaves_nothing_in_the_way(tmp_path, compiler):
    compiler('case "$*" in *-shared*) echo half > libcuda.so; kill -9 $PPID; exit;; esac')
    killed = start(BUILD, tmp_path / "cache")
    killed.communicate()
    assert killed.returncode == -signal.SIGKILL
    compiler()
    built = library.build(tmp_path / "cache")
    assert "cuGetProcAddress" in built.read_text()
    assert not list(built.parent.glob("build-*"))


def test_a_failed_build_is_broken_with_the_compilers_words(tmp_path, compiler):
    compiler("echo no such header >&2; exit 1")
    with pytest.raises(Broken) as raised:
        library.build(tmp_path / "cache")
    assert "no such header" in repr(vars(raised.value))
    assert not list(tmp_path.rglob("libcuda.so"))


def test_a_compiler_is_needed_only_until_it_is_built(tmp_path, compiler, monkeypatch):
    compiler()
    assert library.obstacle(tmp_path / "warm") is None
    built = library.build(tmp_path / "warm")
    monkeypatch.setenv("CXX", "absent++")
    assert "`absent++`" in library.obstacle(tmp_path / "cold")
    monkeypatch.delenv("CXX")
    monkeypatch.setenv("PATH", str(tmp_path / "empty"))
    assert "apt install g++" in library.obstacle(tmp_path / "cold")
    with pytest.raises(Broken):
        library.build(tmp_path / "cold")
    assert library.obstacle(tmp_path / "warm") is None
    assert library.build(tmp_path / "warm") == built


@pytest.mark.parametrize("edit", [b"", b"// edited\n"])
def test_it_builds_from_a_zip_and_anew_when_a_source_changes(tmp_path, compiler, edit):
    compiler()
    with zipfile.ZipFile(tmp_path / "runners.zip", "w") as archive:
        for path in RUNNERS.rglob("*"):
            if path.suffix in (".py", ".h", ".cpp"):
                content = path.read_bytes() + (edit if path.name == "warp.h" else b"")
                archive.writestr(str(path.relative_to(RUNNERS.parent)), content)
    zipped = start(BUILD, tmp_path, env=os.environ | {"PYTHONPATH": str(tmp_path / "runners.zip")})
    built = Path(zipped.communicate()[0].strip())
    assert built.exists() and (built == library.build(tmp_path)) == (not edit)


def test_it_refuses_to_stand_behind_another_libcuda(tmp_path, built_library):
    program = """import ctypes, sys, pathlib; from farm_runners.software_cuda import library
ctypes.CDLL(sys.argv[1]); library.SoftwareDriver(pathlib.Path(sys.argv[2]))"""
    other = shutil.copy(built_library, tmp_path)
    assert "Broken" in start(program, other, built_library).communicate()[0]
    assert start(program, built_library, built_library).communicate()[0] == ""
