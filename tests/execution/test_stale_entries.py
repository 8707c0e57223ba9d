"""All that could change what a compiler makes is in the cache's key, or there is no key."""

import base64
import hashlib
import sys
import time
from contextlib import suppress

import pytest

from farm.execution.cache.dependencies import Unknowable
from farm.execution.cache.keys import Keys
from farm.execution.identity import Identities
from farm.execution.toolchains.toolchain import Toolchain
from farm_runners.protocol.actions import Call, Command, Step

pytestmark = pytest.mark.quick


@pytest.fixture
def key(project):
    """Of a step in the project's folder, as a new run would find it."""
    project.write("source/program.mlir", 'func.func @main() attributes {name = "/layer/Conv"}')
    project.write("source/kernel.o", "1")

    def of(action, path=("site",)):
        toolchain = Toolchain(sys.executable, tuple(str(project.path / name) for name in path))
        step = Step("compile", "compile", action, ("source/program.mlir",), ("out",))
        with suppress(Unknowable):
            keys = Keys(Identities(toolchain, project.path / "digests"), "salt")
            return keys.of(step, "/bin/true", project.path, "")
        return None

    return of


def command(*flags):
    return Command("true", ("source/program.mlir", *flags, "-o", "out"), hermetic=True)


@pytest.mark.parametrize(
    "flag",
    ["--spec=./source/kernel.o", "--search=source", "-I/opt", "--load=name:/opt/x.so", "@../flags"],
)
def test_a_flag_that_names_a_file_or_a_folder_is_a_miss(key, flag):
    assert key(command("--level=3")) and key(command(flag)) is None


@pytest.mark.parametrize("path", ["source/kernel.o", "/bin/true", "source/\\6Bernel.o"])
def test_ir_that_names_a_file_is_a_miss(project, key, path):
    project.write("source/program.mlir", f'#hal.executable.object<{{path = "{path}"}}>')
    assert key(command()) is None


def test_a_file_that_a_variable_names_is_in_the_key(project, key, monkeypatch):
    monkeypatch.setenv("IREE_LLVM_EMBEDDED_LINKER_PATH", str(project.write("lld", "1")))
    before = key(command())
    project.write("lld", "22")
    assert key(command()) not in (None, before)


def test_a_command_that_is_not_known_may_read_any_variable(key, monkeypatch):
    before = key(command())
    monkeypatch.setenv("OLDPWD", "/elsewhere")
    assert key(command()) == before
    monkeypatch.setenv("NPU_LEVEL", "2")
    assert key(command()) not in (None, before)


def test_a_compilers_files_count_by_their_names_and_through_links(project, key):
    def swap(one, other):
        project.write("lib/a", one)
        project.write("lib/b", other)

    swap("1", "2")
    (link := project.path / "lib/current").symlink_to(project.write("v1/pass.so", "1").parent)
    compile = Command("true", (), (str(project.path / "lib"),), hermetic=True)
    keys = [key(compile)]
    swap("2", "1")
    keys.append(key(compile))
    link.unlink()
    link.symlink_to(project.write("v2/pass.so", "2").parent)
    assert len({None, *keys, key(compile)}) == 4


@pytest.fixture
def compiler(project):
    """An installed package, and a call of it."""
    record = ""
    files = {"mine/__init__.py": "", "mine/fold.py": "1", "mine/libmine.so": "1"}
    for name, text in (files | {"mine-1.0.dist-info/METADATA": "Name: mine"}).items():
        project.write(f"site/{name}", text)
        checksum = base64.urlsafe_b64encode(hashlib.sha256(text.encode()).digest()).decode()
        record += f"{name},sha256={checksum.rstrip('=')},{len(text)}\n"
    project.write("site/mine-1.0.dist-info/RECORD", record)
    time.sleep(0.05)  # past a tick of the files' clock
    return Call("mine", "mine:build", packages=("mine",), hermetic=True)


@pytest.mark.parametrize("name", ["fold.py", "libmine.so"])
def test_a_package_that_is_rebuilt_in_place_is_another_compiler(project, key, compiler, name):
    before = key(compiler)
    project.write(f"site/mine/{name}", "22")
    assert key(compiler) not in (None, before)
    project.write(f"site/mine/{name}", "1")
    assert key(compiler) == before


def test_a_build_that_hides_the_installed_one_is_not_taken_for_it(
    project, key, compiler, monkeypatch
):
    project.write("build/mine/__init__.py", "")
    assert key(compiler, path=("site", "build")) and not key(compiler, path=("build", "site"))
    monkeypatch.setenv("LD_LIBRARY_PATH", str(project.write("lib/libmine.so", "1").parent))
    before = key(compiler)
    project.write("lib/libmine.so", "22")
    assert key(compiler) not in (None, before)
