"""Builds the software CUDA device on first use, and loads it."""

import ctypes
import fcntl
import hashlib
import os
import platform
import shlex
import shutil
import subprocess
import tempfile
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache as memoized
from importlib import resources
from importlib.resources.abc import Traversable
from pathlib import Path

from farm_runners.protocol import kernel_faults
from farm_runners.protocol.outcomes import Broken, Skipped

# The name that IREE opens. A loaded library with this SONAME is found before any file is.
_NAME = "libcuda.so"
# The names that XLA opens. Each is an empty library that depends on the real one, and so leads a
# lookup to it.
_XLAS_NAMES = (
    *("libcuda.so.1", "libnvidia-ml.so.1", "libcudnn.so.9"),
    *(f"lib{name}.so.{cuda}" for name in ("cudart", "cublas", "cublasLt") for cuda in (12, 13)),
)
# Fusing a multiply and an add on the host would change what an instruction computes.
_COMPILE = ("-std=c++20", "-fPIC", "-fvisibility=hidden", "-ffp-contract=off", "-I.")
_LINK = ("-shared", "-pthread", f"-Wl,-soname,{_NAME}", "-Wl,-z,defs", "-ldl")
# Each folder is compiled as one unit, which reads the standard headers once. Only the code that
# runs for every instruction is worth the time that optimising takes.
_FOLDERS = {
    "instructions": "-O2",
    "machine": "-O2",
    "sanitizer": "-O2",
    "ptx": "-O0",
    "driver": "-O0",
    "xla": "-O0",
}
_BUFFER_SLOT_BYTES = 1 << 40  # as in src/machine/memory.h
_INSTALL = "install one with `apt install g++` or `dnf install gcc-c++`"


def obstacle(cache: Path) -> str | None:
    """Return why the library is unavailable, or None if it is built or can be."""
    if _built(cache).exists() or _compiler():
        return None
    return _no_compiler()


def check(cache: str) -> None:
    """Skip the device's jobs if it is unavailable."""
    if reason := obstacle(Path(cache)):
        raise Skipped(reason)


def build(cache: Path) -> Path:
    library = _built(cache)
    if library.exists():
        return library
    compiler = _compiler()
    if not compiler:
        raise Broken(_no_compiler())
    try:
        library.parent.mkdir(parents=True, exist_ok=True)
        with (library.parent / "lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not library.exists():
                for abandoned in library.parent.glob("build-*"):
                    shutil.rmtree(abandoned, ignore_errors=True)
                with tempfile.TemporaryDirectory(prefix="build-", dir=library.parent) as scratch:
                    _compile(compiler, Path(scratch))
                    # The library comes last, since it stands for the whole build.
                    for name in (*_XLAS_NAMES, _NAME):
                        Path(scratch, name).replace(library.with_name(name))
    except OSError as error:
        raise Broken(f"the software CUDA device cannot be built: {error}") from error
    return library


class SoftwareDriver:
    """The loaded library. From now on, this process gets it when it opens libcuda.so."""

    def __init__(self, path: Path) -> None:
        self._path = path.absolute()
        self._library = _load(self._path)

    def stand_in_for_xla(self, release: str, architecture: int) -> None:
        """Answer for the other libraries that XLA opens too, as a card of this architecture."""
        for name in _XLAS_NAMES:
            _load(self._path.with_name(name))
        self._library.software_cuda_serve(release.encode(), architecture)

    @property
    def unsupported(self) -> str | None:
        """The first unsupported feature that the device was asked for."""
        return self._report("software_cuda_unsupported")

    @property
    def fault(self) -> str | None:
        """The first fault of a kernel, or the first launch, module or call that was refused."""
        return self._report("software_cuda_fault")

    @staticmethod
    def begins_a_buffer(address: int) -> bool:
        return address % _BUFFER_SLOT_BYTES == 0

    def sanitize(self, is_on: bool) -> None:
        self._library.software_cuda_set_sanitizer(is_on)

    @contextmanager
    def reporting(self) -> Iterator[None]:
        """Raise what the device has to report after the block, which says more than its caller."""
        try:
            yield
        finally:
            if self.unsupported:
                raise Broken(self.unsupported)
            if self.fault:
                kind = self._report("software_cuda_fault_kind")
                kernel = self._report("software_cuda_fault_kernel")
                raise RuntimeError(kernel_faults.report(self.fault, kind, kernel))

    def _report(self, name: str) -> str | None:
        function = self._library[name]
        function.restype = ctypes.c_char_p
        words: bytes | None = function()
        return words.decode(errors="replace") if words else None


@memoized
def opened() -> SoftwareDriver:
    """Return this process's device, building it first if need be."""
    cache = Path(os.environ["FARM_SOFTWARE_CUDA"])
    if not cache.is_dir():
        # A reproducer may be on another machine, and then builds the device in its own folder.
        cache = Path.cwd() / cache.name
    driver = SoftwareDriver(build(cache))
    setting = os.environ.get("FARM_CUDA_SANITIZER", "1")
    if setting not in ("0", "1"):
        raise Broken(f"FARM_CUDA_SANITIZER is `{setting}`, and may be 0 or 1")
    driver.sanitize(setting == "1")
    return driver


def _load(path: Path) -> ctypes.CDLL:
    """Load a library, and make sure that it is the one that its bare name now leads to."""
    try:
        loaded = ctypes.CDLL(str(path))
        by_name = ctypes.CDLL(path.name, os.RTLD_NOLOAD)
    except OSError as error:
        raise Broken(f"the software CUDA device cannot be loaded: {error}") from error
    if by_name._handle != loaded._handle:
        raise Broken(f"the software CUDA device is hidden by a {path.name} that was loaded first")
    return loaded


def _compiler() -> list[str] | None:
    """Return the C++ compiler's command. A $CXX that is not found has no fallback."""
    if chosen := os.environ.get("CXX", "").strip():
        candidates = [shlex.split(chosen)]
    else:
        candidates = [["c++"], ["g++"], ["clang++"]]
    for program, *arguments in candidates:
        if found := shutil.which(program):
            return [os.path.abspath(found), *arguments]
    return None


def _no_compiler() -> str:
    chosen = os.environ.get("CXX", "").strip()
    missing = f", and $CXX names `{chosen}`, which is not found" if chosen else ""
    return f"the software CUDA device needs a C++ compiler{missing}; {_INSTALL}"


@memoized
def _sources() -> dict[str, bytes]:
    def walk(folder: Traversable, prefix: str) -> Iterator[tuple[str, bytes]]:
        for entry in folder.iterdir():
            if entry.is_dir():
                yield from walk(entry, f"{prefix}{entry.name}/")
            elif entry.name.endswith((".h", ".cpp")):
                yield prefix + entry.name, entry.read_bytes()

    return dict(sorted(walk(resources.files("farm_runners.software_cuda") / "src", "")))


def _built(cache: Path) -> Path:
    # Hosts that share a cache may differ in their C library, which the result is linked to.
    machine = platform.machine(), platform.libc_ver()
    digest = hashlib.sha256(repr([_sources(), _COMPILE, _LINK, _FOLDERS, machine]).encode())
    return cache.absolute() / digest.hexdigest()[:16] / _NAME


def _compile(compiler: list[str], scratch: Path) -> None:
    def run(*arguments: str) -> None:
        done = subprocess.run(
            [*compiler, *arguments],
            cwd=scratch,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            errors="replace",
        )
        if done.returncode:
            raise Broken(
                "the software CUDA device does not build; it needs C++20, as in g++ 11 or later\n"
                f"{shlex.join(done.args)}\n{done.stdout}{done.stderr}"
            )

    def compile_folder(folder: str) -> str:
        files = [name for name in _sources() if name.startswith(folder) and name.endswith(".cpp")]
        (scratch / f"{folder}.cpp").write_text("".join(f'#include "{name}"\n' for name in files))
        run(*_COMPILE, _FOLDERS[folder], "-c", f"{folder}.cpp")
        return f"{folder}.o"

    for name, content in _sources().items():
        (scratch / name).parent.mkdir(exist_ok=True)
        (scratch / name).write_bytes(content)
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        objects = list(pool.map(compile_folder, _FOLDERS))
    run(*_LINK, *objects, "-o", _NAME)
    for name in _XLAS_NAMES:
        run("-shared", f"-Wl,-soname,{name}", "-Wl,--no-as-needed", _NAME, "-o", name)
    for name in (*_XLAS_NAMES, _NAME):
        with (scratch / name).open("rb") as written:
            os.fsync(written.fileno())
