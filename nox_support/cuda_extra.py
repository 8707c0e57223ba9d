"""Chooses the extra, `cuda12` or `cuda13`, whose JAX plugin this host's driver and cards run."""

import re
import shutil
import subprocess
from collections.abc import Iterable
from typing import NamedTuple


class Needs(NamedTuple):
    """The oldest driver and card that an extra supports."""

    driver: int  # the major version
    card: int  # the compute capability, as in sm_75


# From JAX's installation guide, the preferred one first.
EXTRAS = {"cuda13": Needs(driver=580, card=75), "cuda12": Needs(driver=525, card=52)}
_OLDEST = EXTRAS["cuda12"]
_SECONDS_TO_ANSWER = 60


class NoneFits(Exception):
    """The host has NVIDIA's tools, and no extra is known to work on it."""


def from_driver() -> str:
    """Return the extra that suits this host, or "" if it has no NVIDIA driver."""
    if not shutil.which("nvidia-smi"):
        return ""
    # Asked apart, since an old nvidia-smi refuses the whole query for not knowing `compute_cap`.
    driver = _ask("driver_version")[0][0]
    if driver < _OLDEST.driver:
        raise NoneFits(
            f"NVIDIA driver {driver} is too old for JAX: update it to {_OLDEST.driver} or later"
        )
    cards = [10 * major + minor for major, minor in _ask("compute_cap")]
    usable = [card for card in cards if card >= _OLDEST.card]
    if not usable:
        raise NoneFits(f"JAX needs a card of sm_{_OLDEST.card} or later, not sm_{max(cards)}")
    return next(
        extra
        for extra, needs in EXTRAS.items()
        if driver >= needs.driver and min(usable) >= needs.card
    )


def of_torch(requirements: Iterable[str]) -> str:
    """Return the extra with the same CUDA as a torch build, or "" for the CPU build."""
    found = re.search(r"nvidia-cudnn-cu(\d+)", " ".join(requirements))
    if not found:
        return ""
    return f"cuda{found[1]}"


def _ask(field: str) -> list[tuple[int, int]]:
    """Ask nvidia-smi for a version field, and return (major, minor) for each card that has it."""
    command = ["nvidia-smi", f"--query-gpu={field}", "--format=csv,noheader"]
    try:
        done = subprocess.run(
            command, capture_output=True, errors="replace", timeout=_SECONDS_TO_ANSWER
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        said = str(error)
    else:
        # One lost card makes it exit with an error, and the others' lines are still good.
        found = re.findall(r"^(\d+)\.(\d+)[\d.]*\s*$", done.stdout, re.MULTILINE)
        if found:
            return [(int(major), int(minor)) for major, minor in found]
        said = " ".join((done.stdout + done.stderr).split()) or f"exit status {done.returncode}"
    raise NoneFits(
        f"nvidia-smi gives no {field} ({said}):"
        f" repair the driver, or set FARM_CUDA to {' or '.join(EXTRAS)}"
    )
