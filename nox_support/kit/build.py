"""Writes the offline kit. It runs in the pinned environment, whose versions the kit gets."""

import argparse
import importlib.metadata
import json
import platform
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

ROOT = Path(__file__).resolve().parents[2]
MAX_BYTES = 50_000_000
_FARM = [sys.executable, "-P", "-m", "farm"]
_PIP = [sys.executable, "-m", "pip", "--quiet"]
# NumPy is the host's own, and uv only installs other releases, which takes a network.
_LEFT_OUT = ("numpy", "uv")
# Oldest first, which is the order that pip then prefers.
_MANYLINUX = ("manylinux2014", *(f"manylinux_2_{glibc}" for glibc in range(17, 29)))


class Refusal(Exception):
    """The kit cannot be built, for the reason in the message."""


def main() -> None:
    options = _parse_options()
    out = options.out.resolve()
    try:
        if out.exists() and (not out.is_dir() or any(out.iterdir())):
            raise Refusal(f"{out} is in the way: remove it, or give --out a new or empty folder")
        out.parent.mkdir(parents=True, exist_ok=True)
        # Build in a scratch folder, so that an interrupted build leaves no partial kit.
        with tempfile.TemporaryDirectory(dir=out.parent, prefix=".kit-") as scratch:
            draft = Path(scratch, "kit")
            _write(draft, options)
            size = checked_size(draft)
            draft.rename(out)
    except (Refusal, OSError) as reason:
        sys.exit(f"kit: {reason}")
    print(f"\nWrote {out} ({_megabytes(size)}). Copy it to the GPU host, and run there:")
    print(f"  python{options.python} {out.name}/run.py")


def _parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="nox -s kit --", description="Write a folder that checks a GPU host with no network."
    )
    add = parser.add_argument
    add("paths", nargs="*", metavar="PATH", help="suites to pack; default: the shipped ones")
    add("--python", required=True, type=_python, metavar="3.N", help="the GPU host's Python")
    add("--out", type=Path, default=ROOT / "dist/kit", metavar="DIR", help="default: dist/kit")
    add("--arch", default="sm_80", help="the oldest card that must run it; default: sm_80")
    add("--machine", default=platform.machine(), help="the GPU host's `uname -m`; default: ours")
    add("-k", default="", dest="keyword", metavar="EXPR", help="only the ids that match")
    return parser.parse_intermixed_args()


def _python(text: str) -> str:
    found = re.fullmatch(r"3\.(\d+)(\.\d+)?", text)
    if not found or int(found[1]) < 11:
        raise argparse.ArgumentTypeError(f"{text}: name a version from 3.11 on, such as 3.12")
    return f"3.{int(found[1])}"


def _write(kit: Path, options: argparse.Namespace) -> None:
    suites = [*(options.paths or [str(ROOT / "suites")]), "-k", options.keyword]
    selections = {
        "device-fault": [str(ROOT / "proofs/device_fault.yaml"), "--target", "iree-cuda"],
        "suites": [*suites, "--target", "iree-cuda", "--target", "xla-cuda"],
    }
    jobs = {name: _list_jobs(selection) for name, selection in selections.items()}
    for name, selection in selections.items():
        print(f"Packing {name}.farm", flush=True)
        _pack(kit / f"{name}.farm", [*selection, "--arch", options.arch])
    _gather_wheels(kit / "wheels", options.python, options.machine)
    shutil.copy(Path(__file__).with_name("run.py"), kit)
    manifest = {
        "python": f"CPython {options.python} on {options.machine}",
        "glibc": [2, max(map(_oldest_glibc_minor, (kit / "wheels").iterdir()))],
        "jobs": jobs,
    }
    (kit / "kit.json").write_text(json.dumps(manifest, indent=1))


def _list_jobs(selection: list[str]) -> list[str]:
    done = subprocess.run([*_FARM, "list", *selection], stdout=subprocess.PIPE, text=True)
    if done.returncode:
        raise Refusal("there are no CUDA jobs to pack, as the farm says above")
    return done.stdout.splitlines()


def _pack(bundle: Path, options: list[str]) -> None:
    command = [*_FARM, "pack", *options, "-o", str(bundle)]
    done = subprocess.run(command, stdout=subprocess.PIPE, errors="replace")
    unbuilt = re.findall(r"^(?:SKIPPED|BROKEN) .*", done.stdout, re.MULTILINE)
    if unbuilt:
        advice = "these jobs could never run, so the kit could never pass. Leave them out with -k:"
        raise Refusal("\n  ".join([advice, *unbuilt]))
    if done.returncode:
        raise Refusal(f"cannot pack {bundle.name}; the reason is above")


def _gather_wheels(folder: Path, python: str, machine: str) -> None:
    host = [f"--python-version={python}", *(f"--platform={tag}_{machine}" for tag in _MANYLINUX)]
    pins = _pins(python, machine)
    _run(
        [*_PIP, "download", "--no-deps", "--only-binary=:all:", *host, "-d", str(folder), *pins],
        f"cannot get every wheel for Python {python} on {machine}",
    )
    _run([*_PIP, "wheel", "--no-deps", "-w", str(folder), str(ROOT)], "cannot build the farm")


def _pins(python: str, machine: str) -> list[str]:
    """List what the farm and IREE's runtime need on the GPU host, at the versions installed here.

    pip would resolve them for this Python, and take the newest of those that have no pin.
    """
    host = {
        "python_version": python,
        "python_full_version": f"{python}.0",
        "platform_machine": machine,
        "extra": "",
    }
    versions: dict[str, str] = {}
    waiting = ["compiler-farm", "iree-base-runtime"]
    while waiting:
        name = canonicalize_name(waiting.pop())
        if name in versions or name in _LEFT_OUT:
            continue
        try:
            package = importlib.metadata.distribution(name)
        except importlib.metadata.PackageNotFoundError:
            raise Refusal(f"{name} is not installed here: run nox with Python {python}") from None
        versions[name] = package.version
        needs = map(Requirement, package.requires or [])
        waiting += [need.name for need in needs if not need.marker or need.marker.evaluate(host)]
    return [f"{name}=={version}" for name, version in versions.items() if name != "compiler-farm"]


def _oldest_glibc_minor(wheel: Path) -> int:
    """Return N for the oldest glibc 2.N that the wheel runs on. manylinux2014 means 2.17."""
    return min(map(int, re.findall(r"manylinux_2_(\d+)", wheel.name)), default=17)


def checked_size(kit: Path) -> int:
    """Return the kit's size in bytes, or refuse a kit that is too large."""
    sizes = {file: file.stat().st_size for file in kit.rglob("*") if file.is_file()}
    total = sum(sizes.values())
    if total >= MAX_BYTES:
        largest = max(sizes, key=sizes.__getitem__)
        raise Refusal(
            f"it would take {_megabytes(total)}, and must stay under {_megabytes(MAX_BYTES)}."
            f" Its largest file is {largest.name} ({_megabytes(sizes[largest])})."
            " Name fewer suites, or choose jobs with -k"
        )
    return total


def _megabytes(size: int) -> str:
    return f"{size / 1e6:.1f} MB"


def _run(command: list[str], failure: str) -> None:
    if subprocess.run(command).returncode:
        raise Refusal(f"{failure}; the reason is above")


if __name__ == "__main__":
    main()
