"""Checks this host's GPUs with the kit that lies beside this file. It needs no network.

  python run.py [--out DIR]   run everything, and leave one archive in DIR (default: here)
  python run.py farm ARGS...  run one command of the kit's farm, such as `farm doctor`

Run it with the Python that has the host's NumPy and JAX.
"""

# This file must load on Python 3.6, so that a user with the wrong Python gets a clear message.
# That is why some annotations are quoted, and importlib.metadata is imported late.

import argparse
import ctypes
import json
import os
import platform
import re
import shlex
import shutil
import signal
import subprocess
import sys
import tarfile
import tempfile
import time
import zipfile
import zlib
from collections import Counter
from pathlib import Path
from typing import Any, NamedTuple

KIT = Path(__file__).resolve().parent
FARM = [sys.executable, "-P", "-m", "farm"]
ON_CARDS = ("iree-cuda", "xla-cuda")  # each has a twin, NAME-sim, on the software device
HELD, FAILED, NO_ANSWER = 0, 1, 3  # the farm's own exit statuses


class Unfit(Exception):
    """The kit cannot run on this host."""


class Run(NamedTuple):
    """How one `farm run` ended, with its results by job id."""

    exit_status: int
    results: "dict[str, dict[str, Any]]"


def main() -> int:
    for ending in (signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(ending) != signal.SIG_IGN:  # as SIGHUP is under nohup
            signal.signal(ending, signal.default_int_handler)
    try:
        with tempfile.TemporaryDirectory(prefix="farm-kit-") as scratch:
            if sys.argv[1:2] == ["farm"]:
                env = prepare(Path(scratch), read_manifest())
                signal.signal(signal.SIGINT, lambda *_: None)  # the farm gets Ctrl-C too, and ends
                return subprocess.call([*FARM, *sys.argv[2:]], env=env)
            parser = argparse.ArgumentParser(usage=__doc__)
            parser.add_argument("--out", type=Path, default=Path(), metavar="DIR")
            return check_and_archive(Path(scratch), parser.parse_args().out)
    except (Unfit, OSError) as reason:
        print(f"kit: {reason}", file=sys.stderr)
    except KeyboardInterrupt:
        print("kit: interrupted", file=sys.stderr)
    return NO_ANSWER


def check_and_archive(scratch: Path, out: Path) -> int:
    name = f"farm-kit-{time.strftime('%Y%m%d-%H%M%S')}-{os.urandom(2).hex()}"
    folder = scratch / name
    summary = [f"{this_python()}: {sys.executable}"]
    status = NO_ANSWER
    folder.mkdir()
    out.mkdir(parents=True, exist_ok=True)
    # Opened first, so that a folder that cannot be written is found before the GPU's time is spent.
    with tarfile.open(out / f"{name}.tar.gz", "x:gz") as archive:
        try:
            manifest = read_manifest()
            status = check(folder, prepare(scratch, manifest), manifest["jobs"], summary)
        except (Unfit, OSError) as reason:
            summary.append(str(reason))
        except KeyboardInterrupt:
            summary.append("Interrupted.")
        finally:
            if status == HELD:
                summary.append("PASSED: everything ran on a GPU, and held.")
            else:
                summary.append("FAILED")
            (folder / "summary.txt").write_bytes(os.fsencode("\n".join(summary) + "\n"))
            archive.add(folder, name)
    print("", *summary, f"Bring back {os.path.abspath(out / name)}.tar.gz", sep="\n")
    return status


def read_manifest() -> "dict[str, Any]":
    try:
        return dict(json.loads((KIT / "kit.json").read_text()))
    except (OSError, ValueError):
        raise Unfit(f"{KIT / 'kit.json'} is missing or damaged: copy the whole kit") from None


def this_python() -> str:
    version = f"{sys.version_info.major}.{sys.version_info.minor}{sys.abiflags}"
    return f"{platform.python_implementation()} {version} on {platform.machine()}"


def prepare(scratch: Path, manifest: "dict[str, Any]") -> "dict[str, str]":
    """Install the kit into `scratch`, and return the environment variables to run the farm with."""
    refuse_unfit_host(manifest)
    unpack_wheels(scratch / "packages")
    link_libcuda(scratch / "lib")

    def first_in(variable: str, folder: str) -> str:
        others = filter(None, os.environ.get(variable, "").split(os.pathsep))
        return os.pathsep.join([str(scratch / folder), *map(os.path.abspath, others)])

    return {
        **os.environ,
        "PYTHONPATH": first_in("PYTHONPATH", "packages"),
        "LD_LIBRARY_PATH": first_in("LD_LIBRARY_PATH", "lib"),
        "PYTHONUNBUFFERED": "1",
        "XDG_CACHE_HOME": str(scratch / "cache"),
        "FARM_RUN_COMMAND": shlex.join([sys.executable, str(KIT / "run.py"), "farm", "run"]),
    }


def refuse_unfit_host(manifest: "dict[str, Any]") -> None:
    if this_python() != manifest["python"]:
        raise Unfit(
            f"This kit is for {manifest['python']}, and this is {this_python()}. Run it with"
            " that Python, or make a kit for this one with `nox -s kit -- --python 3.N`."
        )
    libc, version = platform.libc_ver()
    if libc != "glibc" or [int(part) for part in version.split(".")[:2]] < manifest["glibc"]:
        needed = ".".join(map(str, manifest["glibc"]))
        raise Unfit(f"The kit needs glibc {needed} or later, and this host has {libc} {version}.")
    try:
        import numpy
    except ImportError as error:
        raise Unfit(
            f"NumPy is missing ({error}). The kit uses the host's own NumPy and JAX:"
            " run it with the Python that has them."
        ) from None
    if int(numpy.__version__.split(".")[0]) < 2:
        raise Unfit(f"The farm needs NumPy 2 or later, and this Python has {numpy.__version__}.")


def unpack_wheels(folder: Path) -> None:
    """Install the wheels by unzipping them, so that the host needs neither pip nor venv."""
    hosts_own = needed_by_jax()
    for wheel in sorted((KIT / "wheels").glob("*.whl")):
        if wheel.name.partition("-")[0].lower() in hosts_own:
            continue
        try:
            with zipfile.ZipFile(wheel) as opened:
                for member in opened.infolist():
                    path = opened.extract(member, folder)
                    if member.external_attr >> 16 & 0o100:  # zipfile drops the run bit
                        os.chmod(path, 0o755)
        except (zipfile.BadZipFile, zlib.error):
            raise Unfit(f"{wheel} is damaged: copy the kit again.") from None


def needed_by_jax() -> "set[str]":
    """Return the host's JAX and its dependencies, named as in a wheel's file name."""
    from importlib import metadata

    found, waiting = set(), ["jax"]
    while waiting:
        name = re.sub(r"[-.]", "_", waiting.pop()).lower()
        if name in found:
            continue
        try:
            needs = metadata.requires(name) or []
        except metadata.PackageNotFoundError:
            continue
        found.add(name)
        waiting += [re.split(r"[^\w.-]", need)[0] for need in needs if "extra ==" not in need]
    return found


def link_libcuda(folder: Path) -> None:
    """Link `libcuda.so` in the folder to the driver's library.

    IREE opens that name, which many hosts lack, or have only as the toolkit's stub.
    """
    folder.mkdir()
    try:
        ctypes.CDLL("libcuda.so.1")
    except OSError:
        return  # `farm doctor` says that there is no driver
    loaded = re.search(r"/.*/libcuda\.so.*", Path("/proc/self/maps").read_text())
    if loaded:
        (folder / "libcuda.so").symlink_to(loaded[0])


def check(
    folder: Path, env: "dict[str, str]", jobs: "dict[str, list[str]]", summary: "list[str]"
) -> int:
    """Run every part of the check, add a line for each to `summary`, and return the exit status.

    A part runs even if the one before failed, since the host may be hard to revisit.
    """
    statuses = []

    def run(name: str, bundle: str, *options: str) -> Run:
        command = ["run", str(KIT / f"{bundle}.farm"), *options, "--out", name]
        return Run(call_farm(command, folder / f"{name}.txt", env), read_results(folder / name))

    def record(name: str, done: Run, lacking: str = "") -> None:
        tally = Counter(map(outcome, done.results.values()))
        counts = ", ".join(f"{count} {status}" for status, count in tally.most_common())
        status = done.exit_status
        if status == HELD and lacking:
            status = NO_ANSWER
        statuses.append(status)
        verdict = {HELD: "held", FAILED: "FAILED"}.get(status, "NO ANSWER")
        summary.append(f"{name}: " + "; ".join(filter(None, [verdict, counts, lacking])))

    if call_farm(["doctor"], folder / "doctor.txt", env):
        record("doctor", Run(NO_ANSWER, {}))
    fault = run("device-fault", "device-fault", "--require", "cuda", "-j", "1")
    record("device-fault", fault, not_on_a_gpu(fault, jobs["device-fault"]))
    card = run("suites", "suites", "--require", "cuda")
    record("suites", card, not_on_a_gpu(card, jobs["suites"]))
    if not has_cpp_compiler():
        summary.append("software: not run, since there is no C++ compiler")
    else:
        packed = {job.rpartition("@")[2] for job in jobs["suites"]}
        twins = [f"{target}-sim" for target in ON_CARDS if target in packed]
        options = [f"--{option}={twin}" for twin in twins for option in ("also", "target")]
        software = run("software", "suites", *options)
        record("software", software)
        summary.extend(differences(card, software))
    if FAILED in statuses:
        return FAILED
    if any(status != HELD for status in statuses):
        return NO_ANSWER
    return HELD


def has_cpp_compiler() -> bool:
    chosen = shlex.split(os.environ.get("CXX", ""))[:1]
    return any(map(shutil.which, chosen or ["c++", "g++", "clang++"]))


def call_farm(arguments: "list[str]", log: Path, env: "dict[str, str]") -> int:
    """Run a farm command, copy its output to the screen and the log, and return its status."""
    print("\n$ farm", *arguments, flush=True)
    farm = subprocess.Popen(
        [*FARM, *arguments],
        cwd=log.parent,
        env=env,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
    )
    assert farm.stdout
    with log.open("wb") as file:
        try:
            for line in farm.stdout:
                file.write(line)
                sys.stdout.buffer.write(line)
                sys.stdout.flush()
        except BaseException:
            farm.terminate()  # it then writes its reports, which the archive must wait for
            file.write(farm.stdout.read())
            raise
        finally:
            farm.wait()
    return farm.returncode


def read_results(run: Path) -> "dict[str, dict[str, Any]]":
    file = run / "results.jsonl"
    if not file.exists():
        return {}
    # What follows the last line end is empty, or a line that a kill tore.
    lines = file.read_bytes().split(b"\n")[:-1]
    return {result["id"]: result for result in map(json.loads, lines)}


def outcome(result: "dict[str, Any]") -> str:
    """Describe a result by its status, and by its verdict where that adds something."""
    if result["verdict"] in ("ok", "none", "new"):
        return str(result["status"])
    return f"{result['status']} ({result['verdict']})"


def not_on_a_gpu(run: Run, jobs: "list[str]") -> str:
    """Say why the run does not count as a test of the GPU, or return "" if it does.

    The farm's exit status lets a skipped job through, and the kit's must not.
    """
    ended = {id for id, got in run.results.items() if got["status"] not in ("skipped", "broken")}
    left = set(jobs) - ended
    if left:
        return f"{len(left)} of {len(jobs)} jobs did not run"
    if not any(result["gpu"] for result in run.results.values()):
        return "no job ran on a GPU"
    return ""


def differences(card: Run, software: Run) -> "list[str]":
    """List the jobs whose status on the card differs from that on the software device."""
    lines = []
    for id, simulated in sorted(software.results.items()):
        job = id.removesuffix("-sim")
        real = card.results.get(job)
        if real and real["status"] != simulated["status"]:
            lines.append(f"  {job}: card {outcome(real)}, software {outcome(simulated)}")
    return lines


if __name__ == "__main__":
    sys.exit(main())
